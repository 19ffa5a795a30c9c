"""Many readers of 1 MB records through a 5 MiB cache, while segments are uploaded and evicted.

`./dev stress` runs the last variant at 20 GB, by TEST_STRESS_GB.
"""

import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from tests.clients.support import IS_FULL, PATIENCE_S, batches, seeded_random, wait_until
from tests.clients.support.confluent import new_consumer
from tests.clients.support.raw import LATEST, Connection, Error, produce_fields
from tests.clients.support.transactions import TRANSACTIONAL, init_fields
from tests.tiering.support.lean import Reader, Values
from tests.tiering.support.places import evicted_bytes

TOPIC = "stress"
RECORD_BYTES = 1_000_000
CACHE_BYTES = 5 << 20
RECORD_COUNT = int(1000 * float(os.environ.get("TEST_STRESS_GB") or (2 if IS_FULL else 0.096)))
PARTITION_COUNT = 100 if RECORD_COUNT >= 1200 else 8
WRITER_COUNT, RANDOM_READER_COUNT, MEMBER_COUNT = 4, 20, 8
RANDOM_READ_COUNT = max(RECORD_COUNT // 20, 1)  # 1,000 at 20 GB.
REPORT_INTERVAL_S = 20
HEAD_START = 0.25  # The part that is written, and mostly evicted, before anyone reads.
LEAD_MAX = 0.15  # How far the writers may get ahead of the random readers. Eviction paces them too.


@dataclass(eq=False)
class Transaction:
    producer_id: int
    aborts: bool
    first_offsets: dict = field(default_factory=dict)  # By partition, as are the markers'.
    marker_offsets: dict = field(default_factory=dict)


class Run:
    """What the clients share. A log has, for each offset, its Transaction or None."""

    def __init__(self, broker):
        self.broker = broker
        self.values = Values(RECORD_BYTES)
        self.logs = [[] for _ in range(PARTITION_COUNT)]  # An entry comes before its request.
        self.written = [0.0] * WRITER_COUNT  # The part of its work that each has done.
        self.read = [0.0] * RANDOM_READER_COUNT
        self.seen_by_group = set()
        self.is_reading = False
        self.evicted = 0.0
        self._sample_due = self._report_due = 0.0
        self.has_ended = threading.Event()

    def wait(self, condition):
        while not condition():
            if self.has_ended.wait(0.02):
                raise InterruptedError("another client has failed")

    def is_written(self):
        return min(self.written) == 1

    def follow_eviction(self):
        now = time.monotonic()
        if now >= self._sample_due:
            self._sample_due = now + 0.2
            self.evicted = evicted_bytes(self.broker) / (RECORD_COUNT * RECORD_BYTES)
        if now >= self._report_due:
            self._report_due = now + REPORT_INTERVAL_S
            print(
                f"written {min(self.written):.0%}, evicted {self.evicted:.0%}, "
                f"read at random {min(self.read):.0%}",
                flush=True,
            )

    def committed(self):
        return {
            (partition, offset)
            for partition, log in enumerate(self.logs)
            for offset, txn in enumerate(log)
            if txn is None or not (txn.aborts or txn.marker_offsets[partition] == offset)
        }

    def check_read(self, reader, partition, offset, max_bytes):
        """Returns the next offset."""
        deadline = time.monotonic() + PATIENCE_S
        while not (answer := reader.read(partition, offset, max_bytes))[0]:
            assert time.monotonic() < deadline, f"no progress at {partition}, {offset}"
            assert not self.has_ended.is_set()
        found, listed = answer
        log = self.logs[partition]
        for batch in found:
            txn = log[batch.offset]
            assert batch.producer_id == (txn.producer_id if txn else -1)
            assert batch.is_marker == bool(txn and txn.marker_offsets[partition] == batch.offset)

        def aborted_in(entries):
            return {(t.producer_id, t.first_offsets[partition]) for t in entries if t and t.aborts}

        end = found[-1].offset + 1
        assert aborted_in(log[offset:end]) <= listed <= aborted_in(log[offset:])
        return end


class Producer:
    """One of a writer's transactional producers. Its transactions interleave with the others'."""

    def __init__(self, run, raw, name):
        self.run, self.raw, self.name = run, raw, name
        raw.call("FindCoordinator", 2, key=name, key_type=1)
        self._adopt(raw.call("InitProducerId", 4, **init_fields(name, 900_000)))

    def _adopt(self, reply):
        assert reply.error_code == Error.NONE
        self.id, self.epoch = reply.producer_id, reply.producer_epoch
        self.txn, self.sequences = None, {}

    def write(self, partition, aborts):
        self.txn = self.txn or Transaction(self.id, aborts)
        self.txn.first_offsets.setdefault(partition, len(self.run.logs[partition]))
        sequence = self.sequences[partition] = self.sequences.get(partition, -1) + 1
        options = {"producer": (self.id, self.epoch, sequence), "attributes": TRANSACTIONAL}
        write_record(self.run, self.raw, partition, self.txn, self.name, **options)

    def end(self):
        if self.txn is None:
            return
        logs = {each: self.run.logs[each] for each in self.txn.first_offsets}
        for partition, log in logs.items():
            self.txn.marker_offsets[partition] = len(log)
            log.append(self.txn)
        who = {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}
        self._adopt(self.raw.call("EndTxn", 5, committed=not self.txn.aborts, **who))
        ends = [len(each) for each in logs.values()]
        wait_until(lambda: self.raw.list_offsets(TOPIC, list(logs), LATEST) == ends, "the markers")


def write_record(run, raw, partition, txn=None, transactional_id=None, **options):
    offset = len(run.logs[partition])
    run.logs[partition].append(txn)
    data = batches.batch([run.values.at(partition, offset)], **options)
    fields = produce_fields(TOPIC, {partition: data}) | {"transactional_id": transactional_id}
    (result,) = raw.call("Produce", 12, **fields).responses[0].partition_responses
    assert (result.error_code, result.base_offset) == (Error.NONE, offset)


def write(run, index, chance, has_transactions):
    """Each partition has one writer, so its offsets are known beforehand."""
    own = range(index, PARTITION_COUNT, WRITER_COUNT)
    rounds = RECORD_COUNT // PARTITION_COUNT
    with Connection(run.broker) as raw:
        producers = [Producer(run, raw, f"{index}-{n}") for n in range(2 * has_transactions)]
        for number in range(rounds * len(own)):
            done = run.written[index] = number / (rounds * len(own))

            def may_go_on(done=done):
                allowed = min(run.read) * (1 - HEAD_START) + LEAD_MAX if run.is_reading else 0
                return done < HEAD_START + min(allowed, run.evicted)

            if not may_go_on():
                for each in producers:  # Or the readers would wait for it in turn.
                    each.end()
                run.wait(may_go_on)
            partition = own[number % len(own)]
            producer = (
                producers[0] if producers and number == 0 else chance.choice([None, *producers])
            )
            if producer is None:
                write_record(run, raw, partition)
                continue
            producer.write(partition, aborts=number == 0 or chance.random() < 0.4)
            if chance.random() < 0.5 / len(own):  # Most span segments, and some end unaligned.
                producer.end()
        for each in producers:
            each.end()
    run.written[index] = 1


def read_at_random(run, index, chance):
    with Reader(run.broker, TOPIC, run.values) as reader:
        for number in range(1, RANDOM_READ_COUNT + 1):
            due = HEAD_START + run.read[index] * (1 - HEAD_START)
            run.wait(lambda due=due: min(run.written) >= due)
            partition = chance.randrange(PARTITION_COUNT)
            offset = chance.randrange(len(run.logs[partition]))
            run.check_read(reader, partition, offset, RECORD_BYTES + 1000)
            run.read[index] = number / RANDOM_READ_COUNT


def read_in_order(run):
    offsets = [0] * PARTITION_COUNT
    with Reader(run.broker, TOPIC, run.values) as reader:
        while not run.is_written() or offsets != list(map(len, run.logs)):
            run.wait(lambda: run.is_written() or offsets != list(map(len, run.logs)))
            for partition, end in enumerate(list(map(len, run.logs))):
                while offsets[partition] < end:
                    offsets[partition] = run.check_read(
                        reader, partition, offsets[partition], 3 << 20
                    )


def read_as_member(run):
    settings = {
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": True,
        "check.crcs": False,  # Every byte is compared.
        "fetch.wait.max.ms": 500,
        "fetch.queue.backoff.ms": 20,
    }
    consumer = new_consumer(run.broker, "members", settings)
    try:
        consumer.subscribe([TOPIC])
        while not run.has_ended.is_set():
            if (message := consumer.poll(0.1)) is None:
                continue
            assert message.error() is None
            partition, offset = message.partition(), message.offset()
            txn = run.logs[partition][offset]
            assert txn is None or not txn.aborts
            assert len(message) == RECORD_BYTES
            run.values.check(message.value(), 0, partition, offset)
            run.seen_by_group.add((partition, offset))
    finally:
        consumer.close()


def run_clients(run, has_transactions):
    chance, clients = seeded_random(), []

    def wait(condition):
        def has_passed():
            for each in clients:
                if each.done():
                    each.result()
            run.follow_eviction()
            return condition()

        wait_until(has_passed, "the clients", PATIENCE_S + RECORD_COUNT // 5)

    with ThreadPoolExecutor(WRITER_COUNT + RANDOM_READER_COUNT + MEMBER_COUNT + 1) as pool:
        try:
            for index in range(WRITER_COUNT):
                own = random.Random(chance.random())
                clients.append(pool.submit(write, run, index, own, has_transactions))
            wait(lambda: min(run.written) >= HEAD_START)
            wait(lambda: run.evicted > HEAD_START / 2)
            for index in range(RANDOM_READER_COUNT):
                clients.append(
                    pool.submit(read_at_random, run, index, random.Random(chance.random()))
                )
            finite = [*clients, pool.submit(read_in_order, run)]
            clients = finite + [pool.submit(read_as_member, run) for _ in range(MEMBER_COUNT)]
            run.is_reading = True
            wait(lambda: all(each.done() for each in finite))
            committed = run.committed()
            wait(lambda: len(run.seen_by_group) >= len(committed))
        finally:
            run.has_ended.set()
    for each in clients:
        each.result()
    assert run.seen_by_group == committed


@pytest.mark.timeout(300 + RECORD_COUNT // 2)
@pytest.mark.parametrize(
    "variant", ["full-segments", "timed", pytest.param("aborts", marks=pytest.mark.concurrent)]
)
def test_every_reader_gets_every_record(start_broker, tiered, tmp_path, variant):
    total_bytes = RECORD_COUNT * RECORD_BYTES
    assert shutil.disk_usage(tmp_path).free > 2.2 * total_bytes, "the disk is too small for this"
    interval_ms = -1 if variant == "full-segments" else max(200, RECORD_COUNT)
    settings = {"bucket.cache.bytes": CACHE_BYTES, "bucket.upload.interval.ms": interval_ms}
    broker = start_broker(tiered | settings | {"journal.bytes": 64 << 20})
    with Connection(broker) as raw:
        segment_bytes = max(2 << 20, total_bytes // PARTITION_COUNT // 10)
        raw.create_topic(TOPIC, PARTITION_COUNT, {"segment.bytes": segment_bytes})
    run, began = Run(broker), time.monotonic()
    run_clients(run, has_transactions=variant == "aborts")

    wait_until(lambda: evicted_bytes(broker) > total_bytes / 2, "most records to be evicted")
    metrics = broker.metrics()
    print(
        f"{total_bytes / 1e9:g} GB in {time.monotonic() - began:.0f} s, of which "
        f"{len(run.committed()) * RECORD_BYTES / 1e9:.2f} GB committed. The broker took "
        f"{broker.cpu_seconds():.0f} s of CPU and {broker.peak_resident_bytes() >> 20} MiB."
    )
    for name, value in metrics.items():
        if name.startswith(("varve_bucket", "varve_tier")) and "request_seconds" not in name:
            print(f"{name} {value:,.0f}")
    assert metrics["varve_bucket_cache_peak_bytes"] <= CACHE_BYTES
    assert metrics['varve_bucket_bytes_total{kind="get"}'] > HEAD_START * total_bytes / 2
