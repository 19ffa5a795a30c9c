"""Hand-made requests over a plain socket, encoded by kafka-python.

    reply = raw.call("Metadata", 12, topics=[{"name": "events"}])
    assert reply.topics[0].error_code == Error.NONE

Fields have the names of Kafka's message schemas in snake case, and structures are dicts. A field
that is left out has its default.
"""

import collections
import enum
import socket
import struct

from kafka import errors
from kafka.protocol import admin, consumer, metadata, producer

from tests.clients.support import PATIENCE_S, batches, wait_until

_ERROR_NAMES = {code: each.message for code, each in errors.kafka_errors.items() if code} | {
    0: "NONE",  # kafka-python lacks these, or its names are not Kafka's.
    6: "NOT_LEADER_OR_FOLLOWER",
    10: "MESSAGE_TOO_LARGE",
    17: "INVALID_TOPIC_EXCEPTION",
    39: "INVALID_REPLICA_ASSIGNMENT",
    128: "INVALID_REGULAR_EXPRESSION",
}
Error = enum.IntEnum("Error", {name: code for code, name in _ERROR_NAMES.items()})
LATEST, EARLIEST = -1, -2
_LOADING = (
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
)


def _message_class(name):
    modules = (admin, consumer, metadata, producer)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def _build(data_class, values, **extra):
    def convert(name, value):
        if isinstance(value, list):
            return [convert(name, each) for each in value]
        if isinstance(value, dict):
            return _build(data_class.fields[name].data_class, value)
        return value

    return data_class(**{name: convert(name, value) for name, value in values.items()}, **extra)


def encode_request(api, version, correlation_id=0, /, **fields):
    """Returns a request's frame, with its size in front."""
    request = _build(_message_class(f"{api}Request"), fields, version=version)
    request.with_header(correlation_id, "raw")
    return bytes(request.encode(header=True, framed=True))


def produce_fields(topic, data_by_partition, acks=-1):
    partitions = [{"index": index, "records": data} for index, data in data_by_partition.items()]
    topics = [{"name": topic, "partition_data": partitions}]
    return {"transactional_id": None, "acks": acks, "timeout_ms": 60_000, "topic_data": topics}


def fetch_fields(topic, offset_by_partition, max_bytes=1 << 20, **fields):
    """For versions up to 12, which name topics."""
    partitions = [
        {"partition": index, "fetch_offset": offset, "partition_max_bytes": max_bytes}
        for index, offset in offset_by_partition.items()
    ]
    return {"replica_id": -1, "topics": [{"topic": topic, "partitions": partitions}], **fields}


class Connection:
    def __init__(self, broker):
        self.socket = socket.create_connection((broker.host, broker.port), timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._awaited = collections.deque()
        self._correlation_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, api, version, /, **fields):
        """Sends a request. `receive` returns the replies in order."""
        self._correlation_id += 1
        if fields.get("acks") != 0:
            self._awaited.append((api, version, self._correlation_id))
        self.socket.sendall(encode_request(api, version, self._correlation_id, **fields))

    def receive(self):
        api, version, correlation_id = self._awaited.popleft()
        reply = _message_class(f"{api}Response").decode(self.read_frame(), version, header=True)
        assert reply.header.correlation_id == correlation_id
        return reply

    def call(self, api, version, /, **fields):
        self.send(api, version, **fields)
        return self.receive()

    def read_frame(self):
        """Returns the next frame, without its size."""
        return self._read(struct.unpack(">i", self._read(4))[0])

    def is_closed_without_reply(self):
        """Waits for the broker to close the connection or to send something."""
        try:
            return self.socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionResetError:
            return True

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(min(size - len(data), 1 << 20))):
                raise ConnectionError("the broker closed the connection")
            data += more
        return bytes(data)

    def create_topic(self, topic, partition_count=1, configs=None):
        entry = {"name": topic, "num_partitions": partition_count, "replication_factor": 1}
        entry["configs"] = [{"name": k, "value": str(v)} for k, v in (configs or {}).items()]
        (result,) = self.call("CreateTopics", 7, topics=[entry], timeout_ms=60_000).topics
        assert result.error_code == Error.NONE, result

        def has_leaders():  # Kafka answers before it does.
            results = self._list_offsets(topic, range(partition_count), LATEST)
            return not any(each.error_code for each in results)

        wait_until(has_leaders, "the partitions' leaders")

    def delete_topic(self, topic):
        (result,) = self.call("DeleteTopics", 5, topic_names=[topic], timeout_ms=60_000).responses
        assert result.error_code == Error.NONE, result

    def produce(self, topic, data, partition=0, version=9):
        """Sends a batch's bytes, and returns the partition's result whatever its error."""
        reply = self.call("Produce", version, **produce_fields(topic, {partition: data}))
        return reply.responses[0].partition_responses[0]

    def append(self, topic, records, partition=0, **batch_options):
        """Stores Records or values as one batch, and returns the first one's offset."""
        result = self.produce(topic, batches.batch(records, **batch_options), partition)
        assert result.error_code == Error.NONE, result
        return result.base_offset

    def fetch(self, topic, offset, partition=0, version=12, **fields):
        """Returns the partition's result whatever its error."""
        reply = self.call("Fetch", version, **fetch_fields(topic, {partition: offset}, **fields))
        return reply.responses[0].partitions[0]

    def read_batches(self, topic, partition=0):
        """Returns all of a partition's batches."""
        held, found = self.offsets(topic, partition), []
        offset = held.start
        while offset < held.stop:
            result = self.fetch(topic, offset, partition, min_bytes=1, max_wait_ms=1000)
            assert result.error_code == Error.NONE, result
            found += batches.parse(result.records)
            offset = found[-1].next_offset if found else offset
        return found

    def read_values(self, topic, partition=0):
        """Returns each record's value by its offset, from the log's start on."""
        start = self.offsets(topic, partition).start
        records = [record for each in self.read_batches(topic, partition) for record in each]
        assert [each.offset for each in records] == sorted({each.offset for each in records})
        return {each.offset: each.value for each in records if each.offset >= start}

    def list_offsets(self, topic, partitions, timestamp):
        """Returns an offset for each partition, in order."""
        results = self._list_offsets(topic, partitions, timestamp)
        assert {each.error_code for each in results} == {Error.NONE}
        by_partition = {each.partition_index: each.offset for each in results}
        return [by_partition[each] for each in partitions]

    def _list_offsets(self, topic, partitions, timestamp):
        asked = [{"partition_index": each, "timestamp": timestamp} for each in partitions]
        topics = [{"name": topic, "partitions": asked}]
        return self.call("ListOffsets", 7, replica_id=-1, topics=topics).topics[0].partitions

    def offsets(self, topic, partition=0):
        """Returns the range that a partition holds. Empty ranges all compare equal."""
        return range(*(self.list_offsets(topic, [partition], at)[0] for at in (EARLIEST, LATEST)))

    def await_coordinator(self, group):
        def is_loaded():
            found = self.call("FindCoordinator", 2, key=group).error_code
            asked = self.call("OffsetFetch", 5, group_id=group, topics=None).error_code
            return found not in _LOADING and asked not in _LOADING

        wait_until(is_loaded, "the group coordinator")

    def commit(self, group, topic, offset_by_partition):
        """Commits as a consumer that is no member."""
        self.await_coordinator(group)
        partitions = [
            {"partition_index": index, "committed_offset": offset}
            for index, offset in offset_by_partition.items()
        ]
        topics = [{"name": topic, "partitions": partitions}]
        reply = self.call("OffsetCommit", 8, group_id=group, topics=topics)
        assert {each.error_code for each in reply.topics[0].partitions} == {Error.NONE}

    def committed(self, group, topic):
        """Returns a group's committed offsets by partition."""
        self.await_coordinator(group)
        reply = self.call("OffsetFetch", 7, group_id=group, topics=None)
        assert reply.error_code == Error.NONE
        partitions = (each for t in reply.topics if t.name == topic for each in t.partitions)
        return {each.partition_index: each.committed_offset for each in partitions}
