"""The admin port under TLS, with each kind of login."""

import signal
import socket
import ssl
from http.client import HTTPException
from os import kill

import pytest

from tests.admin.support import Api, basic
from tests.clients.support import PATIENCE_S, wait_until
from tests.security.issuer import Key, claims, key_set, token_settings
from tests.security.logins import ADMIN, PASSWORD, Pki, await_log, secured
from tools.brokers import LOOPBACK
from tools.certificates import Authority


@pytest.fixture
def pki(tmp_path):
    return Pki(tmp_path)


@pytest.fixture
def start(new_broker, pki):
    def start_with(settings=None):
        broker = secured(new_broker, pki, settings, start=False)
        broker.admin_tls = pki.client_context()
        broker.start()
        return broker

    return start_with


def principal_of(api):
    return api.get("/v1/whoami")["principal"]


def test_a_password_a_token_and_a_certificate_each_log_in(start, pki, tmp_path):
    key = Key(tmp_path, "first", "ES256")
    (tmp_path / "keys.json").write_text(key_set(key))
    settings = token_settings(f"file://{tmp_path}/keys.json")
    settings["sasl.enabled.mechanisms"] = "PLAIN,OAUTHBEARER"
    settings |= {"ssl.client.auth": "required", "ssl.ca.location": str(pki.authority.certificate)}
    broker = start(settings | {"ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/"})

    def with_token(content):
        return Api(broker, {"Authorization": f"Bearer {key.token(content)}"})

    def with_certificate(authority, subject):
        return Api(broker, tls=pki.client_context(authority.issue(subject)))

    assert principal_of(Api(broker, basic(ADMIN, PASSWORD))) == f"User:{ADMIN}"
    assert principal_of(with_token(claims())) == "User:service"
    assert principal_of(with_certificate(pki.authority, "/CN=robot")) == "User:robot"
    Api(broker).refused(401, "GET", "/v1/whoami")
    with_token(claims(exp=1)).refused(401, "GET", "/v1/whoami")
    with_certificate(pki.authority, "/O=no rule").refused(401, "GET", "/v1/whoami")
    with pytest.raises((OSError, HTTPException)):
        principal_of(with_certificate(Authority(tmp_path), "/CN=robot"))


def test_bad_input_is_explained_and_large_bodies_pass(start):
    broker = start()
    api = Api(broker, basic(ADMIN, PASSWORD))
    with socket.create_connection((LOOPBACK, broker.admin_port), PATIENCE_S) as plain:
        plain.sendall(b"GET /ready HTTP/1.1\r\n\r\n")
        await_log(broker, "TLS failed on the admin port", "plain")

    api.refused(413, "POST", "/v1/topics", b" " * (5 << 20))
    origin = {"Origin": f"http://{LOOPBACK}:{broker.admin_port}"}
    api.refused(403, "POST", "/v1/topics", {"name": "planted"}, headers=origin)
    api.create("events")
    api.produce("events", ["x" * 900_000])
    assert api.values("events", field_bytes_max=1 << 20) == ["x" * 900_000]


def test_a_reload_gives_new_connections_the_new_certificate(start, pki):
    broker = start()
    kept = Api(broker).connect()
    kept.connect()
    renewed = pki.authority.issue("/CN=renewed")
    pki.broker.certificate.write_bytes(renewed.certificate.read_bytes())
    pki.broker.key.write_bytes(renewed.key.read_bytes())

    kill(broker.pid, signal.SIGHUP)

    def served():
        return ssl.get_server_certificate((LOOPBACK, broker.admin_port))

    wait_until(lambda: served() == renewed.certificate.read_text(), "the new certificate")
    kept.request("GET", "/ready")
    assert kept.getresponse().status == 200
    kept.close()
