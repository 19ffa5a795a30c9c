"""A broker with ACLs on, and clients that log in to it.

Its first listener has no login, and its anonymous user is a super user. Users log in to the second.
"""

import contextlib
import enum
import hashlib
import json
import socket
import struct
import uuid
from types import SimpleNamespace

from tests.clients.support import wait_until
from tests.clients.support.raw import Connection, Error
from tests.differential import messages
from tools.brokers import LOOPBACK, free_port

Resource = enum.IntEnum("Resource", "ANY TOPIC GROUP CLUSTER TXN TOKEN USER")
Pattern = enum.IntEnum("Pattern", "ANY MATCH LITERAL PREFIXED")
Permission = enum.IntEnum("Permission", "ANY DENY ALLOW")
Op = enum.IntEnum(
    "Op",
    "ANY ALL READ WRITE CREATE DELETE ALTER DESCRIBE CLUSTER_ACTION DESCRIBE_CONFIGS ALTER_CONFIGS "
    "IDEMPOTENT_WRITE CREATE_TOKENS DESCRIBE_TOKENS TWO_PHASE_COMMIT",
)
CLUSTER = "kafka-cluster"
USERS = ("ann", "bob")
DENIALS = {
    Resource.TOPIC: Error.TOPIC_AUTHORIZATION_FAILED,
    Resource.GROUP: Error.GROUP_AUTHORIZATION_FAILED,
    Resource.CLUSTER: Error.CLUSTER_AUTHORIZATION_FAILED,
    Resource.TXN: Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
ACLS_ON = {"authorizer.enable": True, "super.users": "User:ANONYMOUS"}


def password_of(user):
    return f"{user}-password"


def acl(resource, name, operation, user="ann", **others):
    """Returns an entry of CreateAcls."""
    return {
        "resource_type": resource,
        "resource_name": name,
        "resource_pattern_type": Pattern.LITERAL,
        "principal": f"User:{user}",
        "host": "*",
        "operation": operation,
        "permission_type": Permission.ALLOW,
        **others,
    }


def acl_filter(**others):
    """Returns a filter that passes every ACL, unless `others` narrow it."""
    texts = dict.fromkeys(("resource_name_filter", "principal_filter", "host_filter"))
    numbers = ("resource_type_filter", "pattern_type_filter", "operation", "permission_type")
    return texts | dict.fromkeys(numbers, 1) | others


def error_codes(value):
    """Returns every error code in an answer but NONE."""
    if isinstance(value, list):
        return set().union(*map(error_codes, value))
    if not isinstance(value, dict):
        return set()
    own = {value.get("error_code", 0), value.get("partition_error_code", 0)}
    return own.union(*map(error_codes, value.values())) - {Error.NONE}


def log_in(connection, user):
    token = f"\0{user}\0{password_of(user)}".encode()
    steps = {"SaslHandshake": {"mechanism": "PLAIN"}, "SaslAuthenticate": {"auth_bytes": token}}
    for api, request in steps.items():
        connection.socket.sendall(messages.encode_request(api, 1, request))
        assert not error_codes(messages.decode_response(api, 1, connection.read_frame()))


class Client(Connection):
    """Speaks every version of every request, in dicts."""

    def __init__(self, address, user=None, client_id="rig"):
        super().__init__(address)
        self.client_id, self.last_frame = client_id, b""
        if user:
            log_in(self, user)

    def ask(self, api, version, /, **fields):
        """Returns the answer, or None if the broker closes the connection."""
        request = messages.complete_request(api, version, fields)
        frame = messages.encode_request(api, version, request)
        (old_size,) = struct.unpack_from(">h", frame, 12)
        name = self.client_id.encode(errors="surrogateescape")
        frame = frame[4:12] + struct.pack(">h", len(name)) + name + frame[14 + old_size :]
        try:
            self.socket.sendall(struct.pack(">i", len(frame)) + frame)
            self.last_frame = self.read_frame()
        except ConnectionError:
            return None
        return messages.decode_response(api, version, self.last_frame)

    def must(self, api, version, /, **fields):
        answer = self.ask(api, version, **fields)
        assert answer is not None
        assert not error_codes(answer), answer
        return answer

    def grant(self, *acls):
        self.must("CreateAcls", 3, creations=list(acls))

    def set_acls(self, *acls):
        self.must("DeleteAcls", 3, filters=[acl_filter()])
        self.grant(*acls)

    def topic_id(self, name):
        (topic,) = self.must("Metadata", 12, topics=[{"name": name}])["topics"]
        return topic["topic_id"]

    def add_user(self, user):
        salt = uuid.uuid4().bytes
        salted = hashlib.pbkdf2_hmac("sha256", password_of(user).encode(), salt, 4096)
        entry = {"name": user, "mechanism": 1, "iterations": 4096, "salt": salt}
        self.must("AlterUserScramCredentials", 0, upsertions=[entry | {"salted_password": salted}])


def add_login_listener(broker):
    """Call it before the start. Returns where users log in."""
    port = free_port()
    both = f"PLAINTEXT://{broker.bootstrap},SASL_PLAINTEXT://{LOOPBACK}:{port}"
    broker.arguments += ["--listen", both]
    return SimpleNamespace(host=LOOPBACK, port=port, bootstrap=f"{LOOPBACK}:{port}")


class Rig(contextlib.ExitStack):
    def __init__(self, new_broker, settings=None):
        super().__init__()
        self.broker = new_broker(
            {**ACLS_ON, "bootstrap.user": "root:root-password"} | (settings or {})
        )
        self.logins = add_login_listener(self.broker)
        self.broker.start()
        self.admin = self.enter_context(Client(self.broker))
        for user in USERS:
            self.admin.add_user(user)

    def client(self, user="ann", client_id="rig"):
        return self.enter_context(Client(self.logins, user, client_id))

    def client_from(self, host, user="ann"):
        """`host` is an address of the loopback interface."""
        client = self.client(None)
        client.socket.close()
        client.socket = socket.create_connection((LOOPBACK, self.logins.port), None, (host, 0))
        log_in(client, user)
        return client

    def kill_and_start(self):
        self.broker.kill()
        self.broker.start()
        self.admin = self.enter_context(Client(self.broker))

    def librdkafka_settings(self, user="ann"):
        return {
            "bootstrap.servers": self.logins.bootstrap,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": user,
            "sasl.password": password_of(user),
        }


def audit_lines(broker, name, least=0):
    """Returns the lines of changes or denials, once there are at least so many."""
    path = broker.data_dir / "audit" / f"{name}.jsonl"

    def read():
        return path.read_text().split("\n")[:-1] if path.exists() else []

    wait_until(lambda: len(read()) >= least, f"{least} lines in {path}")
    return [json.loads(each) for each in read()]
