"""A bad frame closes its own connection, with one line in the log, and nothing else."""

import contextlib
import socket
import struct

import pytest

from tests.clients.support import IS_FULL, seeded_random, wait_until
from tests.clients.support.batches import batch
from tests.clients.support.raw import (
    Connection,
    Error,
    encode_request,
    fetch_fields,
    produce_fields,
)


def framed(data):
    return struct.pack(">i", len(data)) + data


def request(api_key, version, body=b""):
    return framed(struct.pack(">hhih", api_key, version, 1, -1) + body)


# Each with a word that its log line must have.
BAD_FRAMES = {
    "negative-size": (struct.pack(">i", -5), "-5"),
    "oversized": (struct.pack(">i", (100 << 20) + 1), "socket.request.max.bytes"),
    "empty": (framed(b""), ""),
    "half-a-header": (framed(b"\0\3\0\1\0"), ""),
    "unknown-api": (request(999, 0), "999"),
    "unknown-version": (request(3, 99), "99"),
    "produce-v0": (request(0, 0, struct.pack(">hii", 1, 1000, 0)), "Produce"),
    "no-body": (request(3, 1), "Metadata"),
    "huge-array": (request(3, 1, struct.pack(">i", 2**31 - 1)), "Metadata"),
    "string-past-the-end": (request(3, 1, struct.pack(">ih", 1, 500) + b"abc"), "Metadata"),
    "endless-varint": (request(3, 9, b"\0" + b"\xff" * 20), "Metadata"),
    "http": (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "HTTP"),
    "tls": (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", "TLS"),
}


def assert_closed_with_one_line(broker, raw, topic, connection, logged_before, word):
    peer = f"127.0.0.1:{connection.socket.getsockname()[1]}"
    assert connection.is_closed_without_reply()
    wait_until(lambda: peer in broker.log_text()[len(logged_before) :], "a line in the log")
    assert raw.append(topic, [b"still served"]) == 0
    (line,) = broker.log_text()[len(logged_before) :].splitlines()
    assert word in line


@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_a_malformed_frame_closes_only_its_connection(varve, raw, topic, fault):
    frame, word = BAD_FRAMES[fault]
    logged_before = varve.log_text()
    with Connection(varve) as bad:
        bad.socket.sendall(frame)
        assert_closed_with_one_line(varve, raw, topic, bad, logged_before, word)


@pytest.mark.parametrize("kept_bytes", [2, 4, 20, -1])
def test_a_truncated_produce_stores_nothing(varve, raw, topic, kept_bytes):
    frame = encode_request("Produce", 9, **produce_fields(topic, {0: batch([b"lost"])}))
    logged_before = varve.log_text()
    with Connection(varve) as bad:
        bad.socket.sendall(frame[:kept_bytes])
        bad.socket.shutdown(socket.SHUT_WR)
        assert_closed_with_one_line(varve, raw, topic, bad, logged_before, "")


def test_a_client_id_cannot_forge_a_log_line(varve, raw, topic):
    client_id = b"x\nERROR forged \x1b[2J %n%s"
    header = struct.pack(">hhih", 3, 1, 1, len(client_id)) + client_id
    logged_before = varve.log_text()
    with Connection(varve) as bad:
        bad.socket.sendall(framed(header))
        assert_closed_with_one_line(varve, raw, topic, bad, logged_before, "Metadata")
    assert "\x1b" not in varve.log_text()


def test_a_frame_may_arrive_a_byte_at_a_time(raw, topic):
    for byte in encode_request("Produce", 9, **produce_fields(topic, {0: batch([b"slow"])})):
        raw.socket.sendall(bytes([byte]))
    raw.read_frame()
    assert raw.read_values(topic) == {0: b"slow"}


@pytest.mark.settings({"memory.bytes": 16 << 20, "socket.stall.timeout.ms": 200})
def test_senders_that_stall_do_not_starve_the_others(broker, raw, topic):
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            stalled = stack.enter_context(Connection(broker))
            stalled.socket.sendall(struct.pack(">ihh", 2 << 20, 0, 9) + bytes(100))
        for offset in range(5):
            assert raw.append(topic, [bytes(900_000)]) == offset


def test_damaged_requests_never_end_the_broker(varve, raw, topic):
    random = seeded_random()
    raw.commit("group", topic, {0: 0})
    join = {"group_id": "g", "session_timeout_ms": 6000, "rebalance_timeout_ms": 100}
    join |= {"protocol_type": "consumer", "protocols": [{"name": "range", "metadata": b"\0\0"}]}
    offsets = [{"name": topic, "partitions": [{"partition_index": 0}]}]
    resources = [{"resource_type": 2, "resource_name": topic, "configuration_keys": None}]
    samples = [
        ("Produce", (3, 9), produce_fields(topic, {0: batch([b"value"], codec="lz4")})),
        ("Fetch", (4, 12), fetch_fields(topic, {0: 0})),
        ("Metadata", (4, 12), {"topics": [{"name": topic}], "allow_auto_topic_creation": False}),
        ("ListOffsets", (1, 7), {"topics": offsets}),
        ("OffsetCommit", (2, 8), {"group_id": "group", "topics": offsets}),
        ("JoinGroup", (3, 9), join),
        ("DescribeConfigs", (1, 4), {"resources": resources}),
    ]
    frames = [encode_request(api, v, **fields) for api, both, fields in samples for v in both]
    for _ in range(20_000 if IS_FULL else 600):
        frame = bytearray(random.choice(frames))
        for _ in range(random.randint(1, 3)):
            frame[random.randrange(6, len(frame))] = random.choice([0, 1, 2, 127, 128, 255])
        with Connection(varve) as bad:
            bad.socket.sendall(frame)
            bad.socket.settimeout(0.05)  # The damage may ask for a long wait.
            with contextlib.suppress(TimeoutError):
                bad.is_closed_without_reply()
    assert raw.produce(topic, batch([b"still served"])).error_code == Error.NONE


def test_a_name_that_is_not_utf8_does_not_spoil_listings(varve, raw, topic):
    good = "é€\ud7ff😀\U0010ffff"
    bad = b"\xff\xc0\x80\xe0\x80\x80\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82"
    raw.await_coordinator("any")
    offsets = [{"name": topic, "partitions": [{"partition_index": 0, "committed_offset": 7}]}]
    for version in (2, 8):
        group = f"{version}{good}" + "#" * len(bad)
        frame = encode_request("OffsetCommit", version, group_id=group, topics=offsets)
        raw.socket.sendall(frame.replace(b"#" * len(bad), bad))
        raw.read_frame()
    listed = sorted(each.group_id for each in raw.call("ListGroups", 0).groups)
    assert listed == [f"{version}{good}" + "?" * len(bad) for version in (2, 8)]
    assert raw.committed(listed[0], topic) == {0: 7}
