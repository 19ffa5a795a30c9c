"""TLS on the Kafka listeners: versions, clients' certificates, reloads, and what goes wrong."""

import os
import shutil
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.support import seeded_random, wait_until
from tests.clients.support.batches import batch, parse
from tests.clients.support.raw import Error, encode_request, fetch_fields, produce_fields
from tests.security.logins import await_log, connect, connect_without_tls, metric
from tools.brokers import LOOPBACK, BrokerError
from tools.certificates import Authority, Identity, openssl

VERSIONS = (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3)


def is_served(broker, context):
    try:
        with connect(broker, "SSL", context) as client:
            return client.is_served()
    except (ssl.SSLError, ConnectionError):
        return False


@pytest.mark.parametrize("version", VERSIONS, ids=lambda each: each.name)
def test_records_of_any_size_pass_both_ways(secure, pki, version):
    """The small buffer makes the broker's writes stop within records."""
    random = seeded_random()
    sizes = [1, 16_300, 16_384, 32_768, 900_000, *(random.randrange(200_000) for _ in range(40))]
    values = [random.randbytes(size) for size in sizes]
    with connect(secure(), "SSL", pki.client_context(version=version)) as client:
        assert client.socket.version() == version.name.replace("_", ".")
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        client.create_topic("events")
        for value in values:
            client.send("Produce", 9, **produce_fields("events", {0: batch([value])}))
        results = [client.receive().responses[0].partition_responses[0] for _ in values]
        assert [each.base_offset for each in results] == list(range(len(values)))
        for _ in range(3):
            client.send("Fetch", 12, **fetch_fields("events", {0: 0}, max_bytes=1 << 24))
        for _ in range(3):
            batches = parse(client.receive().responses[0].partitions[0].records)
            assert [record.value for each in batches for record in each] == values


class Tunnel:
    """A TLS client whose ciphertext the test sends itself."""

    def __init__(self, broker):
        self.socket = connect_without_tls(broker, "SSL").socket
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = broker.pki.client_context().wrap_bio(self._in, self._out, False, LOOPBACK)
        self._drive(self._tls.do_handshake)

    def _drive(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                for byte in self._out.read():
                    self.socket.sendall(bytes([byte]))
                received = self.socket.recv(1 << 16)
                assert received
                self._in.write(received)

    def encrypt(self, data):
        self._tls.write(data)
        return self._out.read()

    def goodbye(self):
        with pytest.raises(ssl.SSLWantReadError):
            self._tls.unwrap()
        return self._out.read()

    def read(self):
        return self._drive(self._tls.read)


def test_ciphertext_may_be_cut_anywhere_and_a_goodbye_loses_nothing(secure):
    broker, random = secure(), seeded_random()
    values = [random.randbytes(random.choice([1, 900, 40_000])) for _ in range(60)]
    with connect(broker, "PLAINTEXT") as plain:
        plain.create_topic("events")
        tunnel = Tunnel(broker)
        fields = (produce_fields("events", {0: batch([each])}, acks=0) for each in values)
        frames = b"".join(encode_request("Produce", 9, **each) for each in fields)
        rest = tunnel.encrypt(frames) + tunnel.goodbye()
        while rest:
            size = random.choice([1, 4, 5, 700, 16_406, 70_000])
            tunnel.socket.sendall(rest[:size])
            rest = rest[size:]
        wait_until(lambda: len(plain.offsets("events")) == len(values), "every record")
        assert list(plain.read_values("events").values()) == values
        tunnel.socket.close()
    assert "closed the connection" not in broker.log_text()


def test_a_stall_within_a_record_is_dropped_but_idling_is_not(secure):
    broker = secure({"socket.stall.timeout.ms": 300})
    with connect(broker, "SSL") as idle:
        assert idle.is_served()
        tunnel = Tunnel(broker)
        tunnel.socket.sendall(tunnel.encrypt(encode_request("ApiVersions", 0)))
        assert tunnel.read()
        tunnel.socket.sendall(tunnel.encrypt(bytes(1000))[:100])
        await_log(broker, "stalled within a TLS record")
        tunnel.socket.close()
        assert idle.is_served()


def test_an_altered_record_closes_its_connection(secure):
    broker = secure()
    tunnel = Tunnel(broker)
    tunnel.socket.sendall(tunnel.encrypt(encode_request("ApiVersions", 0)))
    assert tunnel.read()
    record = bytearray(tunnel.encrypt(encode_request("ApiVersions", 0)))
    record[-1] ^= 1
    tunnel.socket.sendall(record)
    await_log(broker, "TLS failed", "bad record mac")
    tunnel.socket.close()


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_each_fault_of_a_client_is_named(secure, pki, tmp_path):
    broker = secure()
    with connect_without_tls(broker, "SSL") as client:
        assert not client.is_served()
    await_log(broker, "plain text to a TLS port", "SSL or SASL_SSL")
    with connect_without_tls(broker, "SASL_SSL") as client:
        client.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert client.is_closed_without_reply()
    await_log(broker, "HTTP request to the Kafka port")

    for protocol in ("PLAINTEXT", "SASL_PLAINTEXT"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            pki.client_context().wrap_socket(
                connect(broker, protocol).socket, server_hostname=LOOPBACK
            )
        await_log(broker, "began a TLS handshake", f"security.protocol to {protocol}")

    old = pki.client_context(version=ssl.TLSVersion.TLSv1_1)
    old.set_ciphers("ALL:@SECLEVEL=0")
    weak = pki.client_context(version=ssl.TLSVersion.TLSv1_2)
    weak.set_ciphers("ECDHE-ECDSA-AES128-SHA")
    distrustful = ssl.create_default_context(cafile=Authority(tmp_path).certificate)
    for context, cause in [
        (old, "neither TLS 1.2 nor 1.3"),
        (weak, "offers no cipher"),
        (distrustful, "does not trust the authority"),
    ]:
        assert not is_served(broker, context)
        await_log(broker, cause)
    assert metric(broker, 'connections_dropped_total{reason="tls"}') == 5
    assert is_served(broker, pki.client_context())


def test_each_fault_of_the_files_is_named_at_the_start(secure, pki, tmp_path):
    locked = tmp_path / "locked.key"
    openssl("pkey", "-in", pki.broker.key, "-aes256", "-passout", "pass:hunter2", "-out", locked)
    key, certificate = "ssl.key.location", "ssl.certificate.location"
    faults = [
        (pki.authority.issue("/CN=old", seconds=-60).settings(), r"certificate in .* expired at"),
        ({key: pki.authority.issue("/CN=other").key}, "key in .* does not match the certificate"),
        ({certificate: tmp_path / "none"}, f"{certificate}: read .*none: No such file"),
        ({certificate: pki.broker.key}, "no usable certificate in PEM form"),
        ({key: pki.broker.certificate}, "no usable private key in PEM form"),
        ({key: locked}, "encrypted, and ssl.key.password is not set"),
        ({key: locked, "ssl.key.password": "hunter3"}, "ssl.key.password is wrong"),
        ({"ssl.ca.location": pki.broker.key}, "ssl.ca.location: .* no usable certificate"),
        ({"ssl.client.auth": "required"}, "ssl.client.auth needs ssl.ca.location"),
        ({"ssl.principal.mapping.rules": "RULE:(/x/"}, r'the pattern "\(" is wrong'),
    ]
    for settings, cause in faults:
        with pytest.raises(BrokerError, match=cause):
            secure(settings)
    assert is_served(secure({key: locked, "ssl.key.password": "hunter2"}), pki.client_context())


def test_a_certificate_that_expires_in_service_is_named(secure, pki, tmp_path):
    own = Identity(tmp_path / "own.pem", tmp_path / "own.key")
    install(pki.broker, own)
    broker = secure(own.settings())
    expiry = "tls_certificate_expiry_timestamp_seconds"
    seconds = 1
    while metric(broker, expiry) > time.time() + 3600:  # A slow reload finds it expired already.
        install(pki.authority.issue("/CN=brief", seconds=seconds), own)
        reload(broker)
        seconds *= 2
    wait_until(lambda: time.time() > metric(broker, expiry) + 1, "the expiry")
    assert not is_served(broker, pki.client_context())
    await_log(broker, "the broker's certificate expired at", "SIGHUP")


def install(identity, target):
    shutil.copy(identity.certificate, target.certificate)
    shutil.copy(identity.key, target.key)


def reload(broker):
    """Returns the line that tells of the outcome."""

    def outcomes():
        lines = broker.log_text().splitlines()
        return [each for each in lines if "reloaded the" in each or "keeping the old" in each]

    count = len(outcomes())
    os.kill(broker.pid, signal.SIGHUP)
    return wait_until(lambda: outcomes()[count:], "the reload")[0]


def shown_name(broker):
    with connect(broker, "SSL") as client:
        return client.socket.getpeercert()["subject"][0][0][1]


def test_a_reload_keeps_connections_and_the_old_certificate_if_the_new_is_bad(
    secure, pki, tmp_path
):
    own = Identity(tmp_path / "own.pem", tmp_path / "own.key")
    install(pki.broker, own)
    broker = secure(own.settings())
    with connect(broker, "SSL") as early:
        renewed = Authority(tmp_path, pki.authority).issue("/CN=renewed", key="rsa")
        shutil.copy(renewed.certificate, own.certificate)
        assert "does not match" in reload(broker)
        assert shown_name(broker) == "broker"
        install(renewed, own)
        assert "reloaded" in reload(broker)
        assert shown_name(broker) == "renewed"
        install(pki.authority.issue("/CN=old", seconds=-60), own)
        assert "expired at" in reload(broker)
        own.certificate.unlink()
        assert "No such file" in reload(broker)
        assert shown_name(broker) == "renewed"
        assert early.is_served()


def test_sighup_does_not_end_a_broker_without_tls(broker, raw):
    os.kill(broker.pid, signal.SIGHUP)
    await_log(broker, "no certificate to reload")
    assert raw.call("Metadata", 4, topics=[]).brokers


def may_create_topics(broker, context):
    with connect(broker, "SSL", context) as client:
        entry = {"name": "t", "num_partitions": 1, "replication_factor": 1}
        reply = client.call("CreateTopics", 7, topics=[entry], validate_only=True)
        return reply.topics[0].error_code == Error.NONE


def client_auth(pki, mode):
    return {"ssl.client.auth": mode, "ssl.ca.location": pki.authority.certificate}


@pytest.mark.parametrize("version", VERSIONS, ids=lambda each: each.name)
def test_a_required_certificate_must_be_good_and_names_the_user(secure, pki, tmp_path, version):
    rights = {"authorizer.enable": True, "super.users": r"User:CN=zoë,O=Shop\, Inc"}
    broker = secure(client_auth(pki, "required") | rights)
    faults = [
        (None, "it sent no certificate"),
        (pki.authority.issue("/CN=old", seconds=-60), "certificate has expired"),
        (Authority(tmp_path).issue("/CN=stranger"), "unable to get local issuer"),
    ]
    for identity, cause in faults:
        assert not is_served(broker, pki.client_context(identity, version))
        await_log(broker, "the TLS handshake failed", cause)
    for subject, is_super in [("/O=Shop, Inc/CN=zoë", True), ("/CN=zoë", False)]:
        context = pki.client_context(pki.authority.issue(subject), version)
        assert may_create_topics(broker, context) == is_super


def test_rules_map_subjects_and_a_requested_certificate_is_optional(secure, pki):
    rules = r"RULE:^CN=([a-z]+),OU=(.*)$/$1@$2/L, RULE:CN=a\/b/slash/U"
    rights = {"authorizer.enable": True, "super.users": "User:ann@ops;User:SLASH"}
    broker = secure(client_auth(pki, "requested") | rights | {"ssl.principal.mapping.rules": rules})
    assert not may_create_topics(broker, pki.client_context())
    for subject in ("/OU=OPS/CN=ann", r"/CN=a\/b"):
        assert may_create_topics(broker, pki.client_context(pki.authority.issue(subject)))
    assert not is_served(broker, pki.client_context(pki.authority.issue(r"/CN=a\/bc")))
    await_log(broker, "rules give no name", "CN=a/bc")


@pytest.mark.concurrent
def test_a_stop_ends_handshakes_in_every_phase(secure, pki):
    broker, context = secure(), pki.client_context()
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, False, LOOPBACK).do_handshake()
    hello = outgoing.read()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: is_served(broker, context), range(32)))
    clients = [connect_without_tls(broker, "SSL") for _ in range(400)]
    for number, client in enumerate(clients):
        client.socket.sendall(hello[: 20 if number % 10 == 0 else None])
    for client in clients[::7]:
        client.socket.close()
    broker.stop()
    for client in clients:
        client.socket.close()
