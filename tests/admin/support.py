"""A client of the admin API that checks every reply against openapi.yaml."""

import base64
import functools
import http.client
import json
import re
from typing import NamedTuple
from urllib.parse import urlencode

import jsonschema
import yaml

from tests.clients.support import PATIENCE_S
from tools.brokers import LOOPBACK
from tools.toolbox import ROOT

SPEC_TEXT = (ROOT / "src/admin/openapi.yaml").read_text()
SPEC = yaml.safe_load(SPEC_TEXT)
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
HOSTILE = '<script>alert("x")</script> \'\x1b[2J\r\n%2F/../é\u202e?&#'


def _strict(schema):
    """The file says once that a reply has all of its fields and no others."""
    if isinstance(schema, list):
        return [_strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    made = {key: _strict(value) for key, value in schema.items()}
    if "properties" in schema:
        made |= {"type": "object", "required": [*schema["properties"]]}
        made["additionalProperties"] = False
    return made


@functools.cache
def _validator(reference):
    components = _strict(SPEC["components"])
    return jsonschema.Draft202012Validator({"$ref": reference, "components": components})


def _reference(method, path, status):
    if status != http.HTTPStatus.OK:
        return "#/components/schemas/Error"
    (operation,) = (
        operation
        for (its_method, pattern), operation in OPERATIONS.items()
        if its_method == method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path)
    )
    return operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str
    json: dict | None

    @property
    def error(self):
        return self.json["error"]


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def _query_text(value):
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if isinstance(value, list) else value


class Api:
    """`get` and its like return the JSON of a success. Keywords are the query's parameters."""

    def __init__(self, broker, headers=None, tls=None):
        self.broker, self.headers, self.tls = broker, headers or {}, tls or broker.admin_tls

    def connect(self):
        address = (LOOPBACK, self.broker.admin_port)
        if self.tls is None:
            return http.client.HTTPConnection(*address, timeout=PATIENCE_S)
        return http.client.HTTPSConnection(*address, timeout=PATIENCE_S, context=self.tls)

    def send(self, method, path, body=None, /, *, headers=None, **query):
        """A body of bytes is sent as it is."""
        own = {} if body is None else {"Content-Type": "application/json"}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        parameters = urlencode({name: _query_text(value) for name, value in query.items()})
        url = f"{path}?{parameters}" if query else path
        connection = self.connect()
        try:
            connection.request(method, url, data, own | self.headers | (headers or {}))
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        parsed = None
        if response.headers["Content-Type"] == "application/json" and method != "HEAD":
            parsed = json.loads(text)
            _validator(_reference(method, path.partition("?")[0], response.status)).validate(parsed)
        return Reply(response.status, response.headers, text, parsed)

    def call(self, method, path, body=None, /, **query):
        reply = self.send(method, path, body, **query)
        assert reply.status == http.HTTPStatus.OK, f"{method} {path}: {reply.text}"
        return reply.json

    get = functools.partialmethod(call, "GET")
    post = functools.partialmethod(call, "POST")
    put = functools.partialmethod(call, "PUT")
    patch = functools.partialmethod(call, "PATCH")
    delete = functools.partialmethod(call, "DELETE")

    def refused(self, status, method, path, body=None, /, **options):
        """Returns the error."""
        reply = self.send(method, path, body, **options)
        assert reply.status == status, f"{method} {path}: {reply.text}"
        return reply.error

    def items(self, path, **query):
        """Follows a list to its end."""
        page = self.get(path, **query)
        found = page["items"]
        while page["next"] is not None:
            page = self.get(path, **query, cursor=page["next"])
            found += page["items"]
        return found

    def names(self, path, **query):
        return [each["name"] for each in self.items(path, **query)]

    def create(self, topic, partition_count=1, config=None):
        self.post(
            "/v1/topics", {"name": topic, "partition_count": partition_count, "config": config}
        )

    def produce(self, topic, values, partition=0, key=None):
        records = [{"key": key, "value": each} for each in values]
        return self.post(
            f"/v1/topics/{topic}/records", {"partition": partition, "records": records}
        )

    def records(self, topic, **query):
        """Follows the cursor until all is read."""
        found, page = [], self.post(f"/v1/topics/{topic}/records/query", query)
        rest = {k: v for k, v in query.items() if k not in ("from", "offset", "timestamp_ms")}
        while not page["done"]:
            found += page["items"]
            page = self.post(f"/v1/topics/{topic}/records/query", rest | {"cursor": page["next"]})
        return found + page["items"]

    def values(self, topic, **query):
        return [each["value"]["text"] for each in self.records(topic, **query)]


def content(shown):
    """The bytes of a reply's `Bytes`."""
    if shown is None:
        return None
    return shown["text"].encode() if "text" in shown else base64.b64decode(shown["base64"])


def audit_lines(broker, trail):
    path = broker.data_dir / "audit" / f"{trail}.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(each) for each in lines]
