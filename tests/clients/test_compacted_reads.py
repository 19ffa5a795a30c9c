"""Each client reads a log full of holes, empty batches and trailing markers, from every offset.

The topic has one partition for each start offset. All hold the same log, and the group's committed
offset in each is its index, so that one run of a client covers them all.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.drivers import DRIVERS
from tests.clients.support import batches, wait_until
from tests.clients.support.raw import Error, produce_fields

END = 21
PARTITIONS = range(END + 1)
TRANSACTIONAL = 0x10
SURVIVORS = {0: "a", 2: "c", 6: "b", 7: "d", 8: "e", 12: "f", 13: "g", 15: "h"}
# The base offset, count and kind of each batch that a fetch gives. (5, 0) stands for two in a row.
SHAPE = [(0, 2, "data"), (5, 0, "data"), (6, 3, "data"), (11, 0, "marker"), (12, 2, "data")]
SHAPE += [(15, 1, "data"), (16, 0, "data"), (17, 1, "marker"), (18, 1, "marker"), (20, 1, "marker")]

pytestmark = [
    pytest.mark.timeout(900),  # The first test of a driver downloads and builds it.
    pytest.mark.settings({"log.cleaner.backoff.ms": 20, "offsets.topic.num.partitions": 1}),
]


def record(key, offset):
    value = None if key.isupper() else b"%d " % offset * 20
    return batches.Record(value, key.lower().encode(), (("trace", b"abc"),))


class Writer:
    """Sends each batch to all partitions. A capital letter is a tombstone."""

    def __init__(self, raw, topic):
        self.raw, self.topic, self.offset = raw, topic, 0

    def write(self, keys, transactional_id=None, version=9, **options):
        records = [record(key, self.offset + at) for at, key in enumerate(keys)]
        data = batches.batch(records, **options)
        fields = produce_fields(self.topic, dict.fromkeys(PARTITIONS, data))
        reply = self.raw.call("Produce", version, **fields | {"transactional_id": transactional_id})
        results = reply.responses[0].partition_responses
        assert {(each.error_code, each.base_offset) for each in results} == {(0, self.offset)}
        self.offset += len(keys)

    def begin(self, name, keys, *, is_v2):
        """Returns a function that ends the transaction."""
        self.raw.call("FindCoordinator", 2, key=name, key_type=1)

        def init():
            reply = self.raw.call(
                "InitProducerId", 4, transactional_id=name, transaction_timeout_ms=60_000
            )
            return reply if reply.error_code == Error.NONE else None

        granted = wait_until(init, "the transaction coordinator")
        producer = (granted.producer_id, granted.producer_epoch, 0)
        self.write(keys, name, 12, producer=producer, attributes=TRANSACTIONAL)

        def end(*, commit):
            fields = {"producer_id": producer[0], "producer_epoch": producer[1]}
            reply = self.raw.call(
                "EndTxn", 5 if is_v2 else 3, transactional_id=name, committed=commit, **fields
            )
            assert reply.error_code == Error.NONE
            self.offset += 1
            ends = [self.offset] * len(PARTITIONS)
            wait_until(lambda: self.raw.list_offsets(self.topic, PARTITIONS, -1) == ends, "markers")

        return end


def fill(writer):
    writer.write("abc")
    for keys in ("de", "f"):
        granted = writer.raw.call("InitProducerId", 4, transactional_id=None)
        writer.write(keys, producer=(granted.producer_id, 0, 0))
    writer.write("bdex", codec="gzip")
    writer.begin("superseded", "g", is_v2=True)(commit=True)
    writer.write("fgX")
    end_kept = writer.begin("kept", "h", is_v2=False)
    end_aborted = writer.begin("aborted", "a", is_v2=False)
    end_kept(commit=True)
    end_aborted(commit=False)
    writer.begin("last", "c", is_v2=True)(commit=False)


def shape_of(raw, topic, partition):
    return [
        (each.base_offset, each.records_count, "marker" if each.is_control_batch else "data")
        for each in raw.read_batches(topic, partition)
    ]


@pytest.mark.parametrize("client", DRIVERS)
def test_a_client_gets_every_survivor_and_the_next_record(varve, raw, name, client):
    configs = {"cleanup.policy": "compact", "segment.ms": 200, "delete.retention.ms": 0}
    raw.create_topic(name, len(PARTITIONS), configs | {"min.cleanable.dirty.ratio": 0})
    writer = Writer(raw, name)
    fill(writer)
    for partition in PARTITIONS:
        wait_until(lambda at=partition: shape_of(raw, name, at) == SHAPE, "compaction")
    configs = [{"name": "cleanup.policy", "value": "delete"}]
    resource = {"resource_type": 2, "resource_name": name, "configs": configs}
    assert raw.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == Error.NONE
    raw.commit(name, name, {each: each for each in PARTITIONS})
    held = {offset: record(key, offset) for offset, key in (SURVIVORS | {END: "z"}).items()}
    if client == "kafka-go":  # Its reader does not tell markers from records.
        held |= dict.fromkeys((18, 20), batches.Record(bytes(6), bytes(4)))
        held[17] = batches.Record(bytes(6), b"\0\0\0\1")
    expected = [(start, held[at]) for start in PARTITIONS for at in sorted(held) if at >= start]

    def fetched_bytes():
        return varve.metrics()["varve_fetched_bytes_total"]

    before = fetched_bytes()
    with ThreadPoolExecutor() as pool:
        consumed = pool.submit(DRIVERS[client].consume, varve, name, name, len(expected))
        wait_until(lambda: consumed.done() or fetched_bytes() > before, "the client's first fetch")
        writer.write("z")
        assert sorted(consumed.result(), key=lambda each: each[0]) == expected
