"""Clients that are too many, too slow or too greedy hold little, and others are served."""

import os
import resource
import selectors
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.clients.support import IS_FULL, PATIENCE_S, wait_until
from tests.clients.support.batches import batch, parse
from tests.clients.support.raw import LATEST, Error, encode_request, fetch_fields, produce_fields
from tests.security.logins import (
    ADMIN,
    AUTHENTICATE_KEY,
    PASSWORD,
    await_log,
    connect,
    connect_without_tls,
    metric,
)
from tools.brokers import LOOPBACK

MIB = 1 << 20
STALL = "socket.stall.timeout.ms"


def used_bytes(broker, pool):
    return metric(broker, f'memory_used_bytes{{pool="{pool}"}}')


def dropped_count(broker, reason):
    return metric(broker, f'connections_dropped_total{{reason="{reason}"}}')


def trickle_until_closed(client):
    def is_closed():
        try:
            client.socket.sendall(b"\0")
        except ConnectionError:
            return True
        return False

    wait_until(is_closed, "the broker to drop a slow sender")


def is_served_from(broker, source):
    with socket.create_connection((LOOPBACK, broker.port), PATIENCE_S, (source, 0)) as client:
        client.sendall(encode_request("ApiVersions", 0))
        with suppress(ConnectionError):
            return client.recv(1) != b""
        return False


def test_connections_past_a_limit_are_closed_at_once(secure):
    limits = {"max.connections": 4, "max.connections.per.ip": 2}
    broker = secure(limits | {"max.connections.per.ip.overrides": "127.0.0.3:0, [::1]:7"})
    with ExitStack() as stack:
        first = stack.enter_context(connect(broker, "PLAINTEXT"))
        stack.enter_context(connect_without_tls(broker, "SSL"))
        wait_until(lambda: metric(broker, "connections") == 2, "both to be accepted")
        assert not is_served_from(broker, LOOPBACK)
        await_log(broker, "has the 2 connections that max.connections.per.ip allows")
        assert not is_served_from(broker, "127.0.0.3")
        for _ in range(2):
            address = (LOOPBACK, broker.port)
            stack.enter_context(socket.create_connection(address, PATIENCE_S, ("127.0.0.2", 0)))
        assert not is_served_from(broker, "127.0.0.4")
        await_log(broker, "has the 4 connections that max.connections allows")
        assert dropped_count(broker, "limit") == 3
        assert first.is_served()
    wait_until(lambda: is_served_from(broker, LOOPBACK), "the places to be free again")


def test_a_huge_frame_before_a_login_is_refused_by_its_size(secure):
    broker = secure()
    for protocol in ("SASL_PLAINTEXT", "SASL_SSL"):
        for version in (None, 0, 1):
            with connect(broker, protocol) as client:
                if version is not None:
                    client.handshake("PLAIN", version)
                client.socket.sendall(struct.pack(">i", 512 * 1024 + 1))
                assert client.is_closed_without_reply()
    await_log(broker, "larger than sasl.server.max.receive.size")
    with connect(broker, "SASL_PLAINTEXT") as client:
        client.socket.sendall(struct.pack(">ihh", 500_000, 0, 9))
        assert client.is_closed_without_reply()
    await_log(broker, "sent Produce without a login")


def test_a_frame_is_no_larger_than_the_memory_allows(secure):
    broker = secure({"memory.bytes": 16 * MIB})
    with connect(broker, "PLAINTEXT") as client:
        client.socket.sendall(struct.pack(">i", 29 * MIB))
        assert client.is_closed_without_reply()
    await_log(broker, "larger than what memory.bytes allows")


def test_a_client_that_does_not_log_in_is_dropped(secure):
    broker = secure({"connection.login.timeout.ms": 200})
    for protocol in ("SSL", "SASL_PLAINTEXT"):
        with connect_without_tls(broker, protocol) as silent:
            assert silent.is_closed_without_reply()
    with connect_without_tls(broker, "SSL") as slow:
        slow.socket.sendall(b"\x16\x03\x01\x40\x00")
        trickle_until_closed(slow)
    assert broker.log_text().count("connection.login.timeout.ms") == 3


def test_replies_do_not_pile_up_before_a_login(secure):
    broker = secure({"connection.login.timeout.ms": 3_600_000})
    with connect(broker, "SASL_PLAINTEXT") as chatty:
        chatty.socket.sendall(encode_request("ApiVersions", 0) * 100)
        await_log(broker, "over 16 requests without a login")


def test_those_that_stall_in_a_login_give_way(secure, pki):
    broker = secure({"connection.login.timeout.ms": 3_600_000, STALL: 3_600_000})
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        pki.client_context().wrap_bio(ssl.MemoryBIO(), outgoing, False, LOOPBACK).do_handshake()
    large = struct.pack(">ihh", 512 * 1024, AUTHENTICATE_KEY, 1) + bytes(4000)
    starts = [("SASL_PLAINTEXT", large)] * 24 + [("SSL", outgoing.read())] * 100
    with ExitStack() as stack:
        for protocol, start in starts:
            stack.enter_context(connect_without_tls(broker, protocol)).socket.sendall(start)
        with connect(broker, "SASL_SSL") as client:
            assert client.log_in("PLAIN", ADMIN, PASSWORD).error == Error.NONE
        await_log(broker, "others waited to log in")
        assert used_bytes(broker, "logins") <= 16 * MIB
        assert used_bytes(broker, "requests") == 0


def test_a_mere_claim_holds_no_memory(secure):
    broker = secure({STALL: 3_600_000})
    with ExitStack() as stack:
        for _ in range(20):
            claimant = stack.enter_context(connect(broker, "PLAINTEXT"))
            claimant.socket.sendall(struct.pack(">ihh", 100 * MIB, 0, 9) + bytes(500))
        wait_until(lambda: metric(broker, "network_received_bytes_total") >= 20 * 508, "the claims")
        assert used_bytes(broker, "requests") == 0
        with connect(broker, "PLAINTEXT") as client:
            client.create_topic("events")
            assert client.append("events", [bytes(900_000)]) == 0


@pytest.mark.parametrize("start", [b"\0", struct.pack(">ihh", MIB, 0, 9) + bytes(2000)], ids=len)
def test_a_trickle_is_dropped_though_memory_is_ample(secure, start):
    broker = secure({STALL: 100})
    with connect(broker, "PLAINTEXT") as client:
        client.socket.sendall(start)
        if len(start) == 1:
            assert client.is_closed_without_reply()
        else:
            trickle_until_closed(client)
    await_log(broker, "stalled within a request")
    wait_until(lambda: used_bytes(broker, "requests") == 0, "its memory")


def test_steady_progress_does_not_keep_memory_that_others_need(secure):
    """At this pace the frame would take half a minute."""
    broker = secure({STALL: 300, "memory.bytes": 16 * MIB})
    with connect(broker, "PLAINTEXT") as slow, connect(broker, "PLAINTEXT") as other:
        other.create_topic("events")
        slow.socket.sendall(struct.pack(">ihh", 28 * MIB, 0, 9) + bytes(20_000))
        other.send("Produce", 9, **produce_fields("events", {0: batch([b"small"])}))
        other.send("Produce", 9, **produce_fields("events", {0: batch([b"small"])}))

        def is_dropped():
            other.send("Produce", 9, **produce_fields("events", {0: batch([b"x"])}, acks=0))
            with suppress(ConnectionError):
                slow.socket.sendall(bytes(20_000))
            return "closed the connection" in broker.log_text()

        wait_until(is_dropped, "the slow sender to be dropped")
        assert other.receive().responses[0].partition_responses[0].base_offset == 0
    assert dropped_count(broker, "stalled") == 1


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_a_client_that_never_reads_is_dropped(secure, protocol):
    broker = secure({STALL: 300})
    with connect(broker, "PLAINTEXT") as writer, connect(broker, protocol) as deaf:
        writer.create_topic("events")
        writer.append("events", [bytes(900_000)])
        deaf.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        for _ in range(30):
            deaf.send("Fetch", 12, **fetch_fields("events", {0: 0}))
        await_log(broker, "stalled within a reply")
        wait_until(lambda: used_bytes(broker, "replies") == 0, "its memory")


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 14_000:
        pytest.skip("needs `ulimit -Hn` of 14,000")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 14_000), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.release
@pytest.mark.usefixtures("many_files")
def test_10000_idle_connections_take_under_100_mib(secure):
    broker = secure()
    with ExitStack() as stack:
        clients = []
        for _ in range(10_000):
            clients.append(stack.enter_context(connect(broker, "SASL_PLAINTEXT")))
            assert clients[-1].log_in("PLAIN", ADMIN, PASSWORD).error == Error.NONE
        assert metric(broker, "connections") == 10_000
        print(f"peak: {broker.peak_resident_bytes() / MIB:.1f} MiB")
        assert broker.peak_resident_bytes() < 100 * MIB
        assert all(client.is_served() for client in clients[::100])


@pytest.mark.release
@pytest.mark.usefixtures("many_files")
def test_an_idle_tls_connection_holds_no_buffers(secure, pki):
    """OpenSSL's two buffers alone would be 33 KiB."""
    broker, context, count = secure(), pki.client_context(), 10_000 if IS_FULL else 300
    for _ in range(10):  # OpenSSL's own tables fill on first use.
        with connect(broker, "SSL", context) as client:
            assert client.is_served()
    before_bytes = broker.resident_bytes()
    with ExitStack() as stack:
        for _ in range(count):
            assert stack.enter_context(connect(broker, "SSL", context)).is_served()
        each_bytes = (broker.resident_bytes() - before_bytes) / count
    print(f"each: {each_bytes / 1024:.1f} KiB")
    assert each_bytes < 24 * 1024


@pytest.mark.release
def test_the_largest_frames_stay_within_the_budget(secure):
    budget_bytes, value = 16 * MIB, bytes(28 * MIB + 800_000)
    broker = secure({"memory.bytes": budget_bytes, "journal.bytes": 256 * MIB})

    def produce(_):
        with connect(broker, "PLAINTEXT") as client:
            return client.produce("large", batch([value])).error_code

    with connect(broker, "PLAINTEXT") as raw, ThreadPoolExecutor(3) as pool:
        raw.create_topic("large", configs={"max.message.bytes": 40 * MIB})
        assert list(pool.map(produce, range(3))) == [Error.NONE] * 3
    print(f"peak: {broker.peak_resident_bytes() / MIB:.1f} MiB")
    assert broker.peak_resident_bytes() < budget_bytes + 64 * MIB


def flood(clients, frames_of):
    """Sends to all at once, as fast as each socket takes it. The replies wait in the sockets."""
    with selectors.DefaultSelector() as selector:
        for number, client in enumerate(clients):
            client.socket.setblocking(False)
            selector.register(client.socket, selectors.EVENT_WRITE, frames_of(number))
        while selector.get_map():
            ready = selector.select(PATIENCE_S)
            assert ready
            for key, _ in ready:
                with suppress(BlockingIOError, ssl.SSLWantWriteError):
                    while key.data:
                        rest = key.data[0][key.fileobj.send(key.data[0]) :]
                        key.data[:1] = [rest] if rest else []
                if not key.data:
                    selector.unregister(key.fileobj)
                    key.fileobj.settimeout(PATIENCE_S)


@pytest.mark.release
@pytest.mark.usefixtures("many_files")
@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_1000_flooding_producers_stay_within_the_budget_and_lose_nothing(secure, pki, protocol):
    budget_bytes, round_count = (256 * MIB, 10) if IS_FULL else (32 * MIB, 2)
    value = os.urandom(500_000 if IS_FULL else 100_000)
    # This one thread is a slower sender than a thousand real ones.
    broker = secure({"memory.bytes": budget_bytes, "journal.bytes": 64 * MIB, STALL: 100_000})
    data, context = batch([value]), pki.client_context()

    def frames_of(partition):
        frame = encode_request("Produce", 8, **produce_fields("flood", {partition: b""}))
        header = struct.pack(">i", len(frame) - 4 + len(data)) + frame[4:-4]
        return [header + struct.pack(">i", len(data)), memoryview(data)] * round_count

    with connect(broker, "PLAINTEXT") as raw, ExitStack() as stack:
        raw.create_topic("flood", 1000)
        clients = [stack.enter_context(connect(broker, protocol, context)) for _ in range(1000)]
        flood(clients, frames_of)
        for partition, client in enumerate(clients):
            for offset in range(round_count):
                result = struct.unpack_from(">ihq", client.read_frame(), 14 + len("flood"))
                assert result == (partition, Error.NONE, offset)
        print(f"peak: {broker.peak_resident_bytes() / MIB:.1f} MiB")
        assert broker.peak_resident_bytes() < budget_bytes + 64 * MIB
    broker.kill()
    broker.start()
    with connect(broker, "PLAINTEXT") as raw:
        assert raw.list_offsets("flood", range(1000), LATEST) == [round_count] * 1000
        for partition in range(1000):
            batches = parse(raw.fetch("flood", 0, partition, max_bytes=16 * MIB).records)
            assert [record.value == value for each in batches for record in each] == [
                True
            ] * round_count
