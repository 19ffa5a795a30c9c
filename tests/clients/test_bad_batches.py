"""A bad batch gets Kafka's error and stores nothing."""

import gzip
import struct

import pytest
import zstandard

from tests.clients.support.batches import CODECS, batch, encode_record, now_ms, varint
from tests.clients.support.raw import Error, produce_fields

MIB = 1 << 20
ONE = encode_record(b"one")


def with_flipped_bit(data):
    return data[:-1] + bytes([data[-1] ^ 1])


BAD_BATCHES = {
    "bad-crc": (lambda: with_flipped_bit(batch([b"one"])), Error.CORRUPT_MESSAGE),
    "cut-short": (lambda: batch([b"one"])[:-1], Error.INVALID_RECORD),
    "no-bytes": (lambda: b"", Error.INVALID_RECORD),
    "two-batches": (lambda: batch([b"one"]) * 2, Error.INVALID_RECORD),
    "old-magic": (lambda: batch([b"one"], magic=1), Error.INVALID_RECORD),
    "base-offset": (lambda: batch([b"one"], base_offset=7), Error.INVALID_RECORD),
    "no-records": (lambda: batch([]), Error.INVALID_RECORD),
    "count-disagrees": (lambda: batch([b"one"], last_offset_delta=5), Error.INVALID_RECORD),
    "missing-record": (lambda: batch([b"one", b"two"], payload=ONE), Error.INVALID_RECORD),
    "spare-bytes": (lambda: batch([b"one"], payload=ONE + b"\0"), Error.INVALID_RECORD),
    "huge-record": (lambda: batch([b""], payload=varint(2**31 - 1) + ONE), Error.INVALID_RECORD),
    "control": (lambda: batch([b"one"], attributes=0x20), Error.INVALID_RECORD),
    "no-sequence": (lambda: batch([b"one"], producer=(5, 0, -1)), Error.INVALID_RECORD),
    "too-large": (lambda: batch([bytes(2 * MIB)]), Error.MESSAGE_TOO_LARGE),
    "future": (lambda: batch([b"one"], timestamp=now_ms() + 10**8), Error.INVALID_TIMESTAMP),
    "compressed-missing-record": (
        lambda: batch([b"one", b"two"], codec="gzip", payload=gzip.compress(ONE)),
        Error.INVALID_RECORD,
    ),
}


def assert_nothing_was_stored(raw, topic):
    raw.append(topic, [b"good"])
    assert raw.read_values(topic) == {0: b"good"}


@pytest.mark.parametrize("fault", BAD_BATCHES)
def test_a_bad_batch_is_refused(raw, topic, fault):
    make, expected = BAD_BATCHES[fault]
    result = raw.produce(topic, make())
    assert (Error(result.error_code), result.base_offset) == (expected, -1)
    assert_nothing_was_stored(raw, topic)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_a_damaged_compressed_stream_is_refused(varve, raw, topic, codec):
    stream = batch([b"value " * 1000], codec=codec)[61:]
    for payload in (b"", b"not compressed at all", stream[: len(stream) // 2]):
        result = raw.produce(topic, batch([b""], codec=codec, payload=payload))
        assert Error(result.error_code) in (Error.INVALID_RECORD, Error.CORRUPT_MESSAGE)
    assert_nothing_was_stored(raw, topic)


def test_a_bad_batch_does_not_fail_its_neighbours(raw, name):
    raw.create_topic(name, 3)
    data = {0: batch([b"a"]), 1: with_flipped_bit(batch([b"b"])), 2: batch([b"c"])}
    results = raw.call("Produce", 9, **produce_fields(name, data)).responses[0].partition_responses
    errors = {each.index: each.error_code for each in results}
    assert errors == {0: Error.NONE, 1: Error.CORRUPT_MESSAGE, 2: Error.NONE}
    assert [raw.read_values(name, at) for at in range(3)] == [{0: b"a"}, {}, {0: b"c"}]


def zeros_batch(mebibytes):
    """Returns a valid zstd batch of one record whose value is that many zeros."""
    front = b"\0\0\0" + varint(-1) + varint(mebibytes * MIB)
    stream = zstandard.ZstdCompressor(level=1).compressobj()
    payload = stream.compress(varint(len(front) + mebibytes * MIB + 1) + front)
    payload += b"".join(stream.compress(bytes(MIB)) for _ in range(mebibytes))
    payload += stream.compress(b"\0") + stream.flush()
    return batch([b""], codec="zstd", payload=payload)


@pytest.mark.settings({"max.decompressed.batch.bytes": 2 * MIB})
@pytest.mark.parametrize("codec", CODECS[1:])
def test_a_batch_may_inflate_only_to_the_setting(raw, topic, codec):
    result = raw.produce(topic, batch([bytes(MIB)] * 3, codec=codec))
    assert Error(result.error_code) == Error.MESSAGE_TOO_LARGE  # On which Java splits the batch.
    assert "max.decompressed.batch.bytes" in result.error_message
    assert raw.append(topic, [bytes(MIB)], codec=codec) == 0


@pytest.mark.release
def test_inflation_is_checked_in_little_memory(varve, raw, topic):
    assert Error(raw.produce(topic, zeros_batch(1000)).error_code) == Error.MESSAGE_TOO_LARGE
    claims_a_gibibyte = b"\x80\x80\x80\x80\x04" + struct.pack("BB", 0, 0)
    result = raw.produce(topic, batch([b""], codec="snappy", payload=claims_a_gibibyte))
    assert Error(result.error_code) in (Error.INVALID_RECORD, Error.MESSAGE_TOO_LARGE)
    assert raw.produce(topic, zeros_batch(250)).base_offset == 0
    assert varve.peak_resident_bytes() < 48 * MIB
