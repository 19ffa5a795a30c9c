"""Where keys come from. MinIO issues and checks them; the services that hand them out are mocks."""

import json
import time
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from tests.clients.support import wait_until
from tests.tiering.support.probe import BucketError
from tools.fault_proxy import FaultProxy, Reply, s3_error
from tools.minio import REGION

LIFE_S = 600  # MinIO's keys live longer than the mocks say, so a moved clock does no harm.
ROLES = "/latest/meta-data/iam/security-credentials/"


@pytest.fixture
def open_bucket(bucket, proxy, new_probe):
    keyless = {"bucket.endpoint": proxy.endpoint, "bucket.region": REGION}
    return lambda settings=None: new_probe(f"s3://{bucket}", keyless | (settings or {}))


@pytest.fixture
def service():
    with FaultProxy() as mock:
        yield mock


def issue(minio):
    """Returns new temporary keys, by the names that STS gives them."""
    body = b"Action=AssumeRole&Version=2011-06-15&DurationSeconds=3600"
    reply = ElementTree.fromstring(minio.call("POST", "/", body=body, service="sts")[0])
    keys = {each.tag.partition("}")[2]: each.text for each in reply.find(".//{*}Credentials")}
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + LIFE_S))
    return keys | {"Expiration": expiry}


def as_json(keys):
    return Reply(200, json.dumps(keys | {"Token": keys["SessionToken"]}).encode())


def as_xml(keys):
    text = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    for name in (
        "Credentials",
        "AssumeRoleWithWebIdentityResult",
        "AssumeRoleWithWebIdentityResponse",
    ):
        text = f"<{name}>{text}</{name}>"
    return Reply(200, text.encode())


def key_in_use(probe, proxy):
    probe.pages()
    return proxy.requests[-1].headers["authorization"].partition("=")[2].partition("/")[0]


@pytest.fixture(params=["web", "container", "instance"])
def leased(request, minio, service, open_bucket, monkeypatch, tmp_path):
    """A probe whose keys come from `service`, which wants the token that is now in a file."""
    token = tmp_path / "token"
    token.write_text("first+token\n")

    def web(asked):
        form = parse_qs(asked.body.decode())
        assert form["Action"] == ["AssumeRoleWithWebIdentity"]
        assert form["RoleArn"] == ["arn:aws:iam::1:role/a"]
        assert form["WebIdentityToken"] == [token.read_text().strip()]
        return as_xml(issue(minio))

    def container(asked):
        assert asked.target == "/v2/keys"
        assert asked.headers["authorization"] == token.read_text().strip()
        return as_json(issue(minio))

    def instance(asked):
        if (asked.method, asked.target) == ("PUT", "/latest/api/token"):
            assert int(asked.headers["x-aws-ec2-metadata-token-ttl-seconds"]) > 0
            return Reply(200, b"session")
        assert asked.headers["x-aws-ec2-metadata-token"] == "session"
        assert asked.target in (ROLES, f"{ROLES}role")
        return Reply(200, b"role\n") if asked.target == ROLES else as_json(issue(minio))

    service.rule = {"web": web, "container": container, "instance": instance}[request.param]
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::1:role/a")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/keys")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(token))
    source = "auto" if request.param == "web" else request.param
    return open_bucket(
        {"bucket.credentials": source, "bucket.credentials.endpoint": service.endpoint}
    )


def test_keys_are_kept_and_then_replaced_before_they_expire(leased, proxy, tmp_path):
    first = key_in_use(leased, proxy)
    assert key_in_use(leased, proxy) == first
    (tmp_path / "token").write_text("second")
    leased.ask("skew", LIFE_S * 600)
    wait_until(lambda: key_in_use(leased, proxy) != first, "new keys")


def test_keys_that_the_store_calls_expired_are_replaced_at_once(leased, proxy):
    first = key_in_use(leased, proxy)
    expired = s3_error(400, "ExpiredToken")
    proxy.rule = lambda request: expired if first in request.headers["authorization"] else None
    assert key_in_use(leased, proxy) != first


def test_keys_outlast_an_outage_of_their_service_until_they_expire(leased, proxy, service):
    first = key_in_use(leased, proxy)
    working, service.rule = service.rule, lambda _: Reply(403)
    service.requests.clear()
    leased.ask("skew", LIFE_S * 600)
    wait_until(lambda: key_in_use(leased, proxy) == first and service.requests, "a refresh")
    assert key_in_use(leased, proxy) == first
    leased.ask("skew", LIFE_S * 1001)
    with pytest.raises(BucketError, match=r"^denied .*get credentials from .*HTTP 403"):
        leased.pages()
    service.rule = working
    assert key_in_use(leased, proxy) != first


def test_variables_give_temporary_keys(minio, open_bucket, proxy, monkeypatch):
    keys = issue(minio)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"] + "\n")
    monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])
    assert key_in_use(open_bucket(), proxy) == keys["AccessKeyId"]
    assert key_in_use(open_bucket(minio.settings(proxy.endpoint)), proxy) == minio.key_id


def test_the_credentials_file_is_read_again(minio, open_bucket, proxy, monkeypatch, tmp_path):
    def save(key_id, secret, token=""):
        lines = [f"aws_access_key_id={key_id}", f"aws_secret_access_key={secret}"]
        (tmp_path / "new").write_text("\n".join(["[work]", *lines, f"aws_session_token={token}"]))
        (tmp_path / "new").replace(tmp_path / "credentials")

    monkeypatch.setenv("AWS_PROFILE", "work")
    probe = open_bucket()
    save(minio.key_id, "revoked")
    with pytest.raises(BucketError, match=r"secret access key is wrong from .*/credentials"):
        probe.pages()
    save(minio.key_id, minio.secret)
    assert key_in_use(probe, proxy) == minio.key_id
    keys = issue(minio)
    save(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
    probe.ask("skew", 61_000)
    wait_until(lambda: key_in_use(probe, proxy) == keys["AccessKeyId"], "the file's new keys")


def test_no_metadata_service_is_asked_unless_the_setting_says_so(open_bucket, service, monkeypatch):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{service.endpoint}/keys")
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.endpoint)
    with pytest.raises(BucketError, match=r"^denied .*no credentials: set bucket\.access\.key\.id"):
        open_bucket({"bucket.credentials.endpoint": service.endpoint}).pages()
    assert service.requests == []


def test_a_refused_token_is_not_printed(open_bucket, service, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("hunter2")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    cause = b"<Code>InvalidIdentityToken</Code><Message>hunter2 is bad</Message>"
    service.rule = lambda _: Reply(400, b"<ErrorResponse><Error>%s</Error></ErrorResponse>" % cause)
    with pytest.raises(BucketError, match=r"^denied .*InvalidIdentityToken: \[hidden\] is bad"):
        open_bucket({"bucket.credentials.endpoint": service.endpoint}).pages()
