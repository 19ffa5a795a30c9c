"""Builds record batches, valid or not, and reads them with kafka-python."""

import struct
import time
from typing import NamedTuple

from crc32c import crc32c
from kafka import codec as codecs
from kafka.record import MemoryRecords

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")  # In the order of their numbers.
_ENCODERS = (bytes, codecs.gzip_encode, codecs.snappy_encode, codecs.lz4_encode, codecs.zstd_encode)


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()


def now_ms():
    return time.time_ns() // 1_000_000


def varint(number):
    rest, out = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def _field(data):
    return varint(-1) if data is None else varint(len(data)) + data


def encode_record(record, offset_delta=0, timestamp_delta=0):
    """Takes a Record, or just a value."""
    value, key, headers = record if isinstance(record, Record) else Record(record)
    body = b"\0" + varint(timestamp_delta) + varint(offset_delta) + _field(key) + _field(value)
    body += varint(len(headers)) + b"".join(_field(n.encode()) + _field(v) for n, v in headers)
    return _field(body)


def compress(codec, data):
    return _ENCODERS[CODECS.index(codec)](data)


def batch(records, *, codec="none", timestamp=None, producer=(-1, -1, -1), **override):
    """Returns a batch of Records or values. `producer` is (id, epoch, first sequence).

    `override` replaces any of the fields named below, and the CRC then covers the replacement.
    """
    timestamp = now_ms() if timestamp is None else timestamp
    plain = b"".join(encode_record(each, delta) for delta, each in enumerate(records))
    fields = {
        "base_offset": 0,
        "magic": 2,
        "attributes": CODECS.index(codec),
        "last_offset_delta": len(records) - 1,
        "max_timestamp": timestamp,
        "count": len(records),
        "payload": compress(codec, plain),
    }
    assert override.keys() <= fields.keys()
    base_offset, magic, attributes, last, max_timestamp, count, payload = (
        fields | override
    ).values()
    covered = struct.pack(">hiqqqhii", attributes, last, timestamp, max_timestamp, *producer, count)
    covered += payload
    return (
        struct.pack(">qiibI", base_offset, len(covered) + 9, -1, magic, crc32c(covered)) + covered
    )


def parse(data):
    """Returns the whole batches in a fetch's bytes, with their CRCs checked."""
    batches = list(MemoryRecords(bytes(data)))
    assert all(each.validate_crc() for each in batches)
    return batches
