"""Ends the broker again and again under idempotent producers and committing consumers."""

import os
import signal
import time
from collections import defaultdict
from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaException, TopicPartition

from tests.clients.support import IS_FULL, PATIENCE_S, seeded_random, wait_until
from tests.clients.support.confluent import Loop, new_consumer, new_producer
from tests.clients.support.raw import Connection
from tools.brokers import free_port

TOPIC = "events"
PARTITIONS = range(4)
# Small, so that every round wraps the journal, takes checkpoints and rolls segments.
SETTINGS = {"journal.bytes": 4 << 20, "checkpoint.interval.ms": 300, "log.segment.bytes": 1 << 20}

pytestmark = [pytest.mark.concurrent, pytest.mark.timeout(1800 if IS_FULL else 300)]


def label_of(value):
    """Returns a record's (writer, number), and checks the rest of its bytes."""
    writer, number, filler = value.split(b" ", 2)
    label = int(writer), int(number)
    assert filler == filler_of(*label)
    return label


def filler_of(writer, number):
    size = 70_000 if number % 97 == 0 else number * 37 % 900
    return (b"%d.%d;" % (writer, number)) * (size // 8)


class Writer(Loop):
    def __init__(self, broker, identity, codec):
        super().__init__()
        self.identity = identity
        self.sent_count = 0
        self.acknowledged = {}  # (writer, number) by (partition, offset).
        settings = {"compression.type": codec, "linger.ms": identity, "message.timeout.ms": 0}
        self._producer = new_producer(broker, settings)
        self._producer.list_topics(TOPIC, PATIENCE_S)

    def step(self):
        while len(self._producer) < 200:
            number = self.sent_count
            value = b"%d %d %s" % (self.identity, number, filler_of(self.identity, number))
            partition = number % len(PARTITIONS)
            self._producer.produce(TOPIC, value, partition=partition, on_delivery=self._delivered)
            self.sent_count += 1
        self._producer.poll(0.01)
        time.sleep(0.01)  # Paces the load, so that the readers keep up.

    def finish(self):
        assert self._producer.flush(PATIENCE_S) == 0

    def _delivered(self, error, message):
        assert error is None, error
        place = message.partition(), message.offset()
        assert place not in self.acknowledged
        self.acknowledged[place] = label_of(message.value())


class Reader(Loop):
    def __init__(self, broker, group):
        super().__init__()
        self.group = group
        self.seen = {}  # (writer, number) by (partition, offset).
        self.committed = {}
        self.commit_count = 0
        self._consumer = new_consumer(broker, group, {"session.timeout.ms": 10_000})
        self._consumer.subscribe([TOPIC])

    def step(self):
        ends = {}
        for message in self._consumer.consume(1000, 0.05):
            if (error := message.error()) is not None:
                assert error.code() < 0, error  # Not from the broker, but of its absence.
                assert not error.fatal(), error
                continue
            label = label_of(message.value())
            assert self.seen.setdefault((message.partition(), message.offset()), label) == label
            ends[message.partition()] = message.offset() + 1
        if ends:
            self._commit(ends)

    def finish(self):
        self._consumer.close()

    def _commit(self, ends):
        offsets = [TopicPartition(TOPIC, *each) for each in ends.items()]
        try:
            results = self._consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException:
            return  # Not acknowledged, so nothing is promised.
        self.committed |= {each.partition: each.offset for each in results if not each.error}
        self.commit_count += 1


def await_progress(writers, readers, record_count):
    goals = [(each, len(each.acknowledged) + record_count) for each in writers]
    wait_until(lambda: all(len(w.check().acknowledged) >= n for w, n in goals), "produces")
    goals = [(each, each.commit_count + 1) for each in readers]
    wait_until(lambda: all(r.check().commit_count >= n for r, n in goals), "commits")


def await_a_write_in_progress(broker, random):
    """Returns when records are likely stored but not acknowledged, so that they are sent again."""
    os.kill(broker.pid, signal.SIGSTOP)
    time.sleep(0.05)  # Requests pile up. This only picks the moment.
    goal = broker.written_bytes() + random.randrange(20_000, 200_000)
    deadline = time.monotonic() + 1
    os.kill(broker.pid, signal.SIGCONT)
    while broker.written_bytes() < goal and time.monotonic() < deadline:
        pass


def assert_commits_survived(broker, readers):
    """Starts the broker on another port, where no new commit can hide a lost one, and kills it."""
    known_port, broker.port = broker.port, free_port()
    broker.start()
    with Connection(broker) as raw:
        for reader in readers:
            promised, held = dict(reader.committed), raw.committed(reader.group, TOPIC)
            assert all(held.get(at, -1) >= promised[at] for at in promised), (held, promised)
    broker.kill()
    broker.port = known_port


def assert_log_is_what_was_acknowledged(broker, writers, readers):
    with Connection(broker) as raw:
        stored = {
            (partition, offset): label_of(value)
            for partition in PARTITIONS
            for offset, value in raw.read_values(TOPIC, partition).items()
        }
    acknowledged = {place: label for w in writers for place, label in w.acknowledged.items()}
    assert len(acknowledged) == sum(each.sent_count for each in writers)
    assert not list(stored.items() ^ acknowledged.items())[:10]
    numbers = defaultdict(list)
    for (partition, _), (writer, number) in sorted(stored.items()):
        numbers[writer, partition].append(number)
    for (writer, partition), found in numbers.items():
        assert found == list(range(partition, writers[writer].sent_count, len(PARTITIONS)))
    for reader in readers:
        assert not list(reader.seen.items() ^ stored.items())[:10]


@pytest.mark.parametrize(
    ("ending", "durability", "round_count"),
    [
        ("kill", "fsync", 50 if IS_FULL else 5),
        ("kill", "os", 15 if IS_FULL else 2),  # The kernel outlives the process.
        ("stop", "fsync", 15 if IS_FULL else 2),
    ],
)
def test_nothing_is_lost_doubled_or_reordered(start_broker, ending, durability, round_count):
    random = seeded_random()
    broker = start_broker({**SETTINGS, "durability": durability})
    with Connection(broker) as raw:
        raw.create_topic(TOPIC, len(PARTITIONS))

    with ExitStack() as stack:
        codecs = enumerate(["none", "lz4", "none"])
        writers = [stack.enter_context(Writer(broker, *each)) for each in codecs]
        readers = [stack.enter_context(Reader(broker, group)) for group in ("first", "second")]
        for round_number in range(round_count):
            await_progress(writers, readers, random.randrange(500, 2500))
            if round_number % 3 != 2:
                await_a_write_in_progress(broker, random)
            getattr(broker, ending)()
            assert_commits_survived(broker, readers)
            broker.start()
        await_progress(writers, readers, 100)
        for writer in writers:
            writer.stop()
        total = sum(each.sent_count for each in writers)
        wait_until(lambda: all(len(r.check().seen) >= total for r in readers), "the readers")

    broker.kill()
    assert_commits_survived(broker, readers)
    broker.start()
    assert_log_is_what_was_acknowledged(broker, writers, readers)
