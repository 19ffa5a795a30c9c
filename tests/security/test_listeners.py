"""Several listeners: what each advertises, and which protocol it speaks."""

import subprocess
from types import SimpleNamespace

import pytest

from tests.clients.support import PATIENCE_S
from tests.clients.support.batches import batch
from tests.clients.support.raw import Connection, Error
from tests.security.logins import ADMIN, PASSWORD, connect
from tools.brokers import LOOPBACK, free_port


def told_addresses(raw):
    """From every request that tells one."""
    metadata = raw.call("Metadata", 12, topics=[]).brokers[0]
    cluster = raw.call("DescribeCluster", 0).brokers[0]
    raw.await_coordinator("group")
    coordinator = raw.call("FindCoordinator", 2, key="group")
    return {(each.host, each.port) for each in (metadata, cluster, coordinator)}


def test_each_listener_tells_its_own_address_and_serves_the_same_data(start_broker):
    ports = [free_port() for _ in range(3)]
    broker = start_broker(
        {
            "listeners": f"IN://{LOOPBACK}:{ports[0]},OUT://{LOOPBACK}:{ports[1]},"
            f"OTHER://{LOOPBACK}:{ports[2]}",
            "advertised.listeners": "out://edge.example:443, IN://[::1]:1",
        }
    )
    expected = [("::1", 1), ("edge.example", 443), (LOOPBACK, ports[2])]
    for offset, (port, address) in enumerate(zip(ports, expected, strict=True)):
        with Connection(SimpleNamespace(host=broker.host, port=port)) as raw:
            if offset == 0:
                raw.create_topic("shared")
            assert told_addresses(raw) == {address}
            assert raw.produce("shared", batch([b"x"])).base_offset == offset


def test_addresses_without_names_pair_up_in_order(start_broker):
    ports = [free_port(), free_port()]
    listeners = ",".join(f"{LOOPBACK}:{port}" for port in ports)
    start_broker({"listeners": listeners, "advertised.listeners": "a:1,b:2"})
    for port, address in zip(ports, [("a", 1), ("b", 2)], strict=True):
        with Connection(SimpleNamespace(host=LOOPBACK, port=port)) as raw:
            assert told_addresses(raw) == {address}


def test_the_map_gives_a_name_its_protocol(secure):
    broker = secure(
        {"listener.security.protocol.map": "public:sasl_ssl, SSL:PLAINTEXT"}, start=False
    )
    broker.settings["listeners"] = broker.settings["listeners"].replace("SASL_SSL", "PUBLIC")
    broker.start()
    with connect(broker, "SASL_SSL") as client:
        assert client.log_in("PLAIN", ADMIN, PASSWORD).error == Error.NONE
        assert told_addresses(client) == {(LOOPBACK, broker.ports["SASL_SSL"])}
    with Connection(SimpleNamespace(host=LOOPBACK, port=broker.ports["SSL"])) as raw:
        assert told_addresses(raw) == {(LOOPBACK, broker.ports["SSL"])}


A, B = f"{LOOPBACK}:1", f"{LOOPBACK}:2"
MAP = "listener.security.protocol.map"
KEYS_URL = "sasl.oauthbearer.jwks.endpoint.url"
MISTAKES = [
    ({"listeners": f"SSL://{A}"}, "SSL uses TLS: set ssl.certificate.location"),
    ({"admin.listener": f"https://{A}"}, "admin.listener uses TLS"),
    ({"listeners": f"SASL_TLS://{A}"}, "SASL_TLS has no protocol"),
    ({"listeners": f"A://{A},B://{B}", MAP: "A:SASL_PLAINTEXT"}, "B has no protocol"),
    ({"listeners": f"A://{A}", MAP: "A:TLS"}, '"A:TLS" is not a name, a colon'),
    ({"listeners": f"A://{A}", MAP: "A:SSL,a:PLAINTEXT"}, "has A twice"),
    ({"listeners": f"A://{A},A://{B}", "advertised.listeners": "A://a:1"}, "two listeners are"),
    ({"advertised.listeners": "a:1,b:2"}, "more addresses than"),
    ({"advertised.listeners": "PLAINTEXT://a:1,plaintext://b:2"}, "two for PLAINTEXT"),
    ({"bootstrap.user": "hunter2"}, "bootstrap.user must be NAME:PASSWORD"),
    ({"bootstrap.user": "*:hunter2"}, "has a meaning in ACLs"),
    ({"sasl.enabled.mechanisms": "GSSAPI"}, "SCRAM-SHA-512"),
    ({"sasl.enabled.mechanisms": "OAUTHBEARER"}, f"{KEYS_URL}: OAUTHBEARER needs it"),
    ({KEYS_URL: f"https://me:hunter2@{A}/"}, "must not hold a user or a password"),
    ({"max.connections.per.ip.overrides": "host:5"}, "is not ADDRESS:COUNT"),
]


@pytest.mark.parametrize(("settings", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_stops_the_start_and_is_named(new_broker, settings, cause):
    command = new_broker(settings).command()
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert done.returncode in (1, 2)
    assert cause in done.stderr
    assert "hunter2" not in done.stderr
