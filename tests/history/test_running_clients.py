"""Clients carry on through rewinds and cuts, and skip no record that survives."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import TopicPartition

from tests.clients.drivers import DRIVERS
from tests.clients.support import PATIENCE_S, confluent, wait_until
from tests.clients.support.batches import Record
from tests.history.support import committed_values, numbered

END = 40
# For each partition: where the consumer stands, the cut, and the first offset that is rewound.
CASES = [
    (0, range(13, 27), 33),
    (15, range(13, 27), 30),  # In the cut.
    (35, range(5, 7), 25),  # In what was rewound.
    (32, range(10), 31),  # In the batch that the rewind split.
    (20, range(10), 0),  # Nothing survives.
    (END, range(30, 35), 38),
]
LIVE = len(CASES)  # This one is changed only while the client runs.


@pytest.mark.timeout(900)  # The first test of a driver downloads and builds it.
@pytest.mark.parametrize("client", DRIVERS)
def test_a_consumer_skips_no_surviving_record(varve, api, raw, name, client):
    def record(value):
        return Record(value, b"k", (("h", b"1"),))

    raw.create_topic(name, LIVE + 1)
    for partition in range(LIVE + 1):
        for base in range(0, END, 10):
            values = numbered(range(base, base + 10))
            raw.append(name, [record(each) for each in values], partition, codec="gzip")
    raw.commit(name, name, {at: case[0] for at, case in enumerate(CASES)} | {LIVE: END})
    expected = []
    for partition, (position, cut, rewound) in enumerate(CASES):
        api.cut(name, cut.start, cut.stop - 1, partition)
        api.rewind(name, partition=partition, offset=rewound)
        left = numbered(each for each in range(position, rewound) if each not in cut)
        expected += [(partition, record(each)) for each in [*left, b"after"]]
    expected.append((LIVE, record(b"after")))

    def fetched_bytes():
        return varve.metrics()["varve_fetched_bytes_total"]

    with ThreadPoolExecutor() as pool:
        consumed = pool.submit(DRIVERS[client].consume, varve, name, name, len(expected))
        wait_until(lambda: consumed.done() or fetched_bytes() > 0, "the client's first fetch")
        api.cut(name, 3, 17, LIVE)
        api.rewind(name, partition=LIVE, offset=25)
        for partition in range(LIVE + 1):
            assert raw.append(name, [record(b"after")], partition) == END
        assert sorted(consumed.result(), key=lambda each: each[0]) == expected
    assert raw.committed(name, name) == dict.fromkeys(range(LIVE + 1), END + 1)


class Writer(confluent.Loop):
    """Sends numbers, and notes the offset of each that is acknowledged or committed."""

    def __init__(self, broker, topic, *, is_transactional):
        super().__init__()
        own = {"transactional.id": topic} if is_transactional else {}
        self.producer = confluent.new_producer(broker, own | {"linger.ms": 0})
        self.topic, self.is_transactional = topic, is_transactional
        self.stored, self.sent_count = {}, 0
        if is_transactional:
            self.producer.init_transactions(PATIENCE_S)

    def step(self):
        reports = []
        if self.is_transactional:
            self.producer.begin_transaction()
        for _ in range(3):
            self.sent_count += 1
            self.producer.produce(
                self.topic, b"%d" % self.sent_count, on_delivery=lambda *each: reports.append(each)
            )
            assert self.producer.flush(PATIENCE_S) == 0
        assert [error for error, _ in reports] == [None] * 3
        if self.is_transactional and self.sent_count % 4 == 0:
            self.producer.abort_transaction(PATIENCE_S)
            return
        if self.is_transactional:
            self.producer.commit_transaction(PATIENCE_S)
        self.stored = self.stored | {each.offset(): each.value() for _, each in reports}

    def finish(self):
        pass


class Reader(confluent.Loop):
    def __init__(self, broker, topic):
        super().__init__()
        self.consumer = confluent.new_consumer(broker, topic, {"auto.offset.reset": "error"})
        self.consumer.assign([TopicPartition(topic, 0, 0)])
        self.seen = []

    def step(self):
        if (message := self.consumer.poll(0.05)) is not None:
            assert message.error() is None
            self.seen.append((message.offset(), message.value()))

    def finish(self):
        self.consumer.close()


@pytest.mark.parametrize("kind", ["idempotent", "transactional"])
def test_a_producer_and_a_consumer_run_through_rewinds_and_cuts(varve, api, raw, topic, kind):
    removed = set()

    def remove(reply):
        for each in reply["ranges"]:
            removed.update(range(each["start_offset"], each["end_offset"]))

    with Reader(varve, topic) as reader:
        with Writer(varve, topic, is_transactional=kind == "transactional") as writer:

            def advance():
                count = len(writer.stored)
                wait_until(lambda: len(writer.check().stored) > count + 6, "more records")
                return max(writer.stored)

            for _ in range(3):
                remove(api.rewind(topic, partition=0, offset=advance() - 1))
                last = advance()
                remove(api.cut(topic, last - 4, last - 1))
            advance()
        survivors = {at: each for at, each in writer.stored.items() if at not in removed}
        last = max(survivors.items())
        wait_until(lambda: last in reader.check().seen, "the last record")

    assert len(survivors) < len(writer.stored)
    assert committed_values(raw, topic) == [each for _, each in sorted(survivors.items())]
    assert reader.seen == sorted(set(reader.seen))
    assert survivors.items() <= set(reader.seen) <= writer.stored.items()
