"""Addresses, stopping, and the admin port."""

import os
import signal
import socket
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.clients.drivers import DRIVERS
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.batches import batch
from tests.clients.support.raw import Connection, Error, fetch_fields, produce_fields
from tools.brokers import LOOPBACK


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
@pytest.mark.parametrize("client", ["java", "confluent-kafka"])
def test_clients_work_over_ipv6(start_broker, client):
    broker, driver = start_broker(host="::1"), DRIVERS[client]
    records = driver.sample(1)
    driver.produce(broker, "events", "none", records)
    assert driver.consume(broker, "events", "group", len(records)) == records
    with Connection(broker) as raw:
        (node,) = raw.call("Metadata", 12, topics=[]).brokers
    assert (node.host, node.port) == ("::1", broker.port)


@pytest.mark.settings({"advertised.listeners": "PLAINTEXT://localhost:1234"})
def test_the_advertised_address_is_what_clients_are_told(raw):
    (node,) = raw.call("Metadata", 12, topics=[]).brokers
    raw.await_coordinator("group")
    coordinator = raw.call("FindCoordinator", 3, key="group")
    assert (node.host, node.port) == (coordinator.host, coordinator.port) == ("localhost", 1234)


@pytest.mark.concurrent
@pytest.mark.settings({"group.initial.rebalance.delay.ms": 600_000})
def test_sigterm_does_not_wait_for_clients(broker, raw, topic):
    raw.await_coordinator("group")
    join = {"group_id": "group", "session_timeout_ms": 600_000, "rebalance_timeout_ms": 600_000}
    join |= {"protocol_type": "consumer", "protocols": [{"name": "range", "metadata": b""}]}
    for _ in range(10):
        raw.append(topic, [bytes(900_000)])
    with ExitStack() as stack:
        fetching, joining, deaf, mid_frame = (
            stack.enter_context(Connection(broker)) for _ in range(4)
        )
        fetching.send("Fetch", 12, **fetch_fields(topic, {0: 10}, min_bytes=1, max_wait_ms=600_000))
        joining.send("JoinGroup", 3, **join)
        for _ in range(3):
            deaf.send("Fetch", 12, **fetch_fields(topic, {0: 0}, max_bytes=10_000_000))
        mid_frame.socket.sendall(b"\0\0\1\0\0\0")
        wait_until(lambda: raw.call("DescribeGroups", 5, groups=["group"]).groups[0].members, "it")
        deaf.socket.recv(1, socket.MSG_PEEK)
        broker.stop()


@pytest.mark.concurrent
@pytest.mark.parametrize("durability", ["fsync", "os"])
def test_what_was_acknowledged_during_a_stop_is_kept(start_broker, durability):
    broker = start_broker({"durability": durability})
    acknowledged = {}
    with Connection(broker) as raw:
        raw.create_topic("events")
        for number in range(300):
            raw.send("Produce", 9, **produce_fields("events", {0: batch([b"%d" % number])}))
        raw.socket.recv(1, socket.MSG_PEEK)
        broker.stop()
        for number in range(300):
            try:
                result = raw.receive().responses[0].partition_responses[0]
            except ConnectionError:
                break
            if result.error_code == Error.NONE:
                acknowledged[result.base_offset] = b"%d" % number
    broker.start()
    with Connection(broker) as raw:
        assert raw.read_values("events").items() >= acknowledged.items()
    assert acknowledged


@pytest.mark.parametrize(
    ("durability", "ending", "rises"),
    [("os", "kill", True), ("os", "stop", False), ("fsync", "kill", False)],
)
def test_the_epoch_rises_when_records_may_have_been_lost(start_broker, durability, ending, rises):
    def epoch(raw):
        reply = raw.call("Metadata", 12, topics=[{"name": "events"}])
        return reply.topics[0].partitions[0].leader_epoch

    broker = start_broker({"durability": durability})
    with Connection(broker) as raw:
        raw.create_topic("events")
        raw.append("events", [b"before"])
        before = epoch(raw)
    getattr(broker, ending)()
    broker.start()
    with Connection(broker) as raw:
        raw.append("events", [b"after"])
        assert (epoch(raw) > before) == rises
        assert [each.leader_epoch for each in raw.read_batches("events")] == [before, epoch(raw)]


def test_a_broken_pipe_signal_is_ignored(varve, raw, topic):
    os.kill(varve.pid, signal.SIGPIPE)
    assert raw.append(topic, [b"still served"]) == 0


@pytest.mark.settings({"connections.max.idle.ms": 300})
def test_an_idle_connection_is_closed(raw):
    assert raw.is_closed_without_reply()


def test_metrics_parse_and_count_what_happened(varve, raw, topic):
    raw.append(topic, [b"a", b"b", b"c"])
    raw.commit('quote" slash\\ line\n', topic, {0: 1})
    assert raw.fetch(topic, 99).error_code == Error.OFFSET_OUT_OF_RANGE

    status, page = varve.admin_get("/metrics")

    assert status == 200
    families = list(text_string_to_metric_families(page))
    for family in families:
        assert family.name.startswith(("varve_", "process_", "kafka_"))
        assert family.documentation
        # kafka_exporter's names, which promtool refuses for a gauge.
        assert family.type != "unknown" or family.name.endswith("_sum")
    assert len({each.name for each in families}) == len(families)
    samples = [sample for family in families for sample in family.samples]
    assert len({(each.name, *each.labels.items()) for each in samples}) == len(samples)

    def total(name, *label_values):
        named = (each for each in samples if each.name == name)
        return sum(each.value for each in named if set(label_values) <= {*each.labels.values()})

    assert total("varve_requests_total", "Produce") == 1
    assert total("varve_produced_records_total") == 3
    assert total("varve_request_errors_total", "OFFSET_OUT_OF_RANGE") == 1
    limits = "varve_memory_limit_bytes"
    assert total(limits) - total(limits, "logins") == 256 << 20


@pytest.mark.parametrize(
    "sent",
    [
        b"GET /no/such/page HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /../../lock HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"\0\0\0\x0a\0\x12\0\0\0\0\0\1\xff\xff\r\n\r\n",
        b"GET /ready HTTP/1.1\r\nLong: " + b"x" * 1_000_000 + b"\r\n\r\n",
    ],
    ids=["unknown", "dots", "kafka", "long-header"],
)
def test_a_bad_http_request_leaves_the_admin_port_serving(varve, sent):
    with socket.create_connection((LOOPBACK, varve.admin_port), PATIENCE_S) as connection:
        try:
            connection.sendall(sent)
            reply = connection.recv(100)
        except ConnectionError:
            reply = b""
    assert reply == b"" or reply.split()[1].startswith(b"4")
    assert varve.admin_get("/ready")[0] == 200


def test_idle_admin_connections_stop_neither_storage_nor_probes(start_broker):
    broker = start_broker({"checkpoint.interval.ms": 50}, open_files_max=256)
    with Connection(broker) as raw, ExitStack() as stack:
        raw.create_topic("events", 20)
        for number in range(300):
            idle = socket.create_connection((LOOPBACK, broker.admin_port), PATIENCE_S)
            stack.enter_context(idle).sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * (number % 3))
        wait_until(lambda: broker.admin_get("/metrics")[0] == 200, "the scrapes to drain")
        assert broker.metrics()["process_open_fds"] < 100
        for partition in range(20):
            assert raw.append("events", [bytes(900_000)], partition) == 0
        assert broker.admin_get("/ready")[0] == 200
    assert " ERROR " not in broker.log_text()
