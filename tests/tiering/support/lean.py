"""Writes and checks large records at little cost, so that a test's time goes to the broker."""

import random
import struct
from typing import NamedTuple

from tests.clients.support.raw import Connection

_LABEL = struct.Struct(">iq")
_BATCH = struct.Struct(">qi9xh20xq10x")  # Offset, length, attributes and producer id.
_CONTROL = 0x20
_SHIFT_COUNT = 1_000_003


class Values:
    """Gives each offset of each partition its own value: a label, and a slice of one noise."""

    def __init__(self, size):
        self.size = size
        self._noise = memoryview(random.Random(size).randbytes(size + _SHIFT_COUNT))

    def _parts(self, partition, offset):
        shift = (partition * 7919 + offset * 104_729) % _SHIFT_COUNT
        return _LABEL.pack(partition, offset), self._noise[shift : shift + self.size - _LABEL.size]

    def at(self, partition, offset):
        return b"".join(self._parts(partition, offset))

    def check(self, data, pos, partition, offset):
        label, noise = self._parts(partition, offset)
        if not (data.startswith(label, pos) and data.startswith(noise, pos + len(label))):
            raise AssertionError(f"wrong bytes at offset {offset} of partition {partition}")


class Batch(NamedTuple):
    offset: int
    producer_id: int
    is_marker: bool


class Reader(Connection):
    """For a topic whose batches each hold one of `values`, or a marker."""

    def __init__(self, broker, topic, values):
        super().__init__(broker)
        self._topic, self._values = topic.encode(), values
        self._reply = bytearray()

    def read(self, partition, offset, max_bytes=1):
        """Checks and returns the next committed batches, with the aborted transactions listed."""
        request = struct.pack(">hhihiiiib", 1, 4, 0, -1, -1, 500, 1, max_bytes, 1)
        request += struct.pack(">ih", 1, len(self._topic)) + self._topic
        request += struct.pack(">iiqi", 1, partition, offset, max_bytes)
        self.socket.sendall(struct.pack(">i", len(request)) + request)
        end = self._receive_reply()

        pos = 22 + len(self._topic)
        error, aborted_count = struct.unpack_from(">h16xi", self._reply, pos)
        assert error == 0, f"error {error} at offset {offset} of partition {partition}"
        pos += 22
        aborted = {
            struct.unpack_from(">qq", self._reply, pos + 16 * i) for i in range(aborted_count)
        }
        return self._check_batches(pos + 16 * len(aborted) + 4, end, partition, offset), aborted

    def _check_batches(self, pos, end, partition, offset):
        found = []
        while pos + _BATCH.size <= end:
            base_offset, length, attributes, producer_id = _BATCH.unpack_from(self._reply, pos)
            pos += 12 + length
            if pos > end:
                break
            assert base_offset == offset + len(found)
            found.append(Batch(base_offset, producer_id, bool(attributes & _CONTROL)))
            if not found[-1].is_marker:  # Only the count of headers follows the value.
                self._values.check(self._reply, pos - 1 - self._values.size, partition, base_offset)
        return found

    def _receive_reply(self):
        (size,) = struct.unpack(">i", self._read(4))
        if len(self._reply) < size:
            self._reply = bytearray(size)
        rest = memoryview(self._reply)[:size]
        while rest:
            count = self.socket.recv_into(rest)
            assert count > 0, "the broker closed the connection"
            rest = rest[count:]
        return size
