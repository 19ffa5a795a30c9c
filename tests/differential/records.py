"""Record batches: as a sequence asks for them, and as they are compared."""

import dataclasses
import struct

from kafka.record import MemoryRecords

from tests.clients.support import batches

_HEADER = struct.Struct(">qiibIhiqqqhii")
_HEADER_FIELDS = (
    *("base_offset", "size", "leader_epoch", "magic", "crc", "attributes", "last_offset_delta"),
    *("base_timestamp", "max_timestamp", "producer_id", "producer_epoch", "base_sequence", "count"),
)
TRANSACTIONAL, CONTROL, DELETE_HORIZON = 0x10, 0x20, 0x40


@dataclasses.dataclass
class Batch:
    """Built once for each broker, since a producer's id differs between them."""

    records: list
    times: list[int]
    codec: str = "none"
    producer: tuple[int, int, int] = (-1, -1, -1)
    flags: int = 0
    fault: str | None = None
    place: tuple[str, int] | None = None  # The topic and partition that it was sent to alone.

    def encode(self, producer_id):
        deltas = range(len(self.records))
        if self.fault == "offset deltas":
            deltas = [0, *(each + 1 for each in deltas[1:])]
        plain = b"".join(
            batches.encode_record(record, delta, time - self.times[0])
            for record, delta, time in zip(self.records, deltas, self.times, strict=True)
        )
        plain = {"trailing bytes": plain + b"\1\2\3", "cut record": plain[:-1]}.get(
            self.fault, plain
        )
        payload = batches.compress(self.codec, plain)
        count = len(self.records)
        fields = {
            "attributes": batches.CODECS.index(self.codec) | self.flags,
            "max_timestamp": max(self.times),
            "payload": payload,
        }
        fields |= {
            "base offset": {"base_offset": 7},
            "old magic": {"magic": 1},
            "new magic": {"magic": 3},
            "unknown codec": {"attributes": 7},
            "low count": {"count": count - 1, "last_offset_delta": count - 2},
            "high count": {"count": count + 1, "last_offset_delta": count},
            "last offset delta": {"last_offset_delta": count},
            "no max timestamp": {"max_timestamp": -1},
            "damaged payload": {"payload": b"\x7f" * len(payload)},
        }.get(self.fault, {})
        producer = (producer_id, *self.producer[1:])
        data = batches.batch(self.records, timestamp=self.times[0], producer=producer, **fields)
        return {
            "checksum": data[:-1] + bytes([data[-1] ^ 1]),
            "two batches": data + data,
            "cut batch": data[:-1],
            "no bytes": b"",
        }.get(self.fault, data)


def parse(data):
    """Returns a fetch's whole batches as dicts, and the size of the partial one that follows."""
    found, pos = [], 0
    while pos + _HEADER.size <= len(data):
        batch = dict(zip(_HEADER_FIELDS, _HEADER.unpack_from(data, pos), strict=True))
        end = pos + 12 + batch.pop("size")
        if end > len(data):
            break
        assert batch.pop("crc") == batches.crc32c(data[pos + 21 : end]), f"bad CRC: {batch}"
        batch["content"] = _Content(data[pos:end])
        found.append(batch)
        pos = end
    return found, len(data) - pos


class _Content:
    """A batch's records. Two compressors may give different bytes for the same ones."""

    __hash__ = None

    def __init__(self, data):
        self.data = data

    def records(self):
        (batch,) = MemoryRecords(self.data)
        is_stamped = batch.timestamp_type == 1 or batch.is_control_batch
        return [
            (
                each.offset,
                None if is_stamped else each.timestamp,
                each.key,
                each.value,
                each.headers,
            )
            for each in batch
        ]

    def __eq__(self, other):
        if not isinstance(other, _Content):
            return NotImplemented
        is_same = self.data[_HEADER.size :] == other.data[_HEADER.size :]
        return is_same or self.records() == other.records()

    def __repr__(self):
        return repr(self.records())
