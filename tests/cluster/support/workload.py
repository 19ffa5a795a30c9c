"""Real clients that write and read one topic, and record their history."""

import ctypes
import logging
import random
import time
from contextlib import ExitStack

from confluent_kafka import KafkaException, TopicPartition

from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.confluent import Loop, new_consumer, new_producer
from tests.cluster.support import create_topic, read_records
from tests.cluster.support.history import (
    History,
    Transaction,
    Write,
    check,
    durable_writes,
    value_of,
)

TOPIC = "history"
PARTITION_COUNT = 6
# No fault lasts so long, so every write and every transaction has a known outcome.
_TIMEOUT_MS = 600_000
_DEADLOCK_S = 20
_CLIENT_SETTINGS = {"topic.metadata.refresh.interval.ms": 1000, "socket.timeout.ms": 10_000}
# librdkafka waits for a group's coordinator that has left, until any connection opens or closes.
_TRANSACTION_SETTINGS = {"transaction.timeout.ms": _TIMEOUT_MS, "connections.max.idle.ms": 3000}


class _Writer(Loop):
    def __init__(self, cluster, history, name, settings):
        super().__init__()
        self.history = history
        self.name = name
        self.count = 0
        self.producer = new_producer(cluster, _CLIENT_SETTINGS | settings)

    def send(self, partition, acknowledged, failed):
        self.count += 1
        number = self.count

        def on_delivery(error, message):
            if error is None:
                acknowledged(Write(self.name, number, partition, message.offset()))
            else:
                failed(f"{self.name} {number}: {error}")

        value = value_of(self.name, number)
        self.producer.produce(TOPIC, value, partition=partition, on_delivery=on_delivery)
        return value


class IdempotentWriter(_Writer):
    def __init__(self, cluster, history, name):
        log = logging.Logger(name)
        log.addFilter(self._note_log)
        settings = {"message.timeout.ms": _TIMEOUT_MS, "debug": "eos", "log_level": 7}
        super().__init__(cluster, history, name, settings | {"logger": log})

    def step(self):
        for partition in range(PARTITION_COUNT):
            self.send(partition, self._note, self.history.errors.append)
        time.sleep(0.03)
        self.producer.poll(0)

    def finish(self):
        assert self.producer.flush(PATIENCE_S) == 0

    def _note_log(self, record):
        """Under a new epoch, a retry of what was stored but not acknowledged is stored again."""
        if "epoch bump" in record.getMessage():
            self.history.errors.append(f"{self.name}: {record.getMessage()}")
        return False

    def _note(self, write):
        self.history.writes.append(write)
        self.history.progress[self.name, write.partition].append(time.monotonic())


class TransactionalWriter(_Writer):
    """Each transaction also stores a count as a group's offset. One in four is aborted."""

    def __init__(self, cluster, history, name, seed):
        super().__init__(cluster, history, name, _TRANSACTION_SETTINGS | {"transactional.id": name})
        self.random = random.Random(seed)
        self.group = new_consumer(cluster, name, _CLIENT_SETTINGS)
        self.stored = None
        self.producer.init_transactions(PATIENCE_S)

    def step(self):
        writes = []
        self.producer.begin_transaction()
        partitions = self.random.sample(range(PARTITION_COUNT), 3)
        values = [self.send(each, writes.append, lambda _: None) for each in partitions]
        is_committed = self._end(wants_commit=self.random.random() > 0.25)
        self.history.transactions.append(Transaction(writes, values, is_committed))
        self.history.progress[self.name].append(time.monotonic())
        if is_committed:
            self.stored = self.count
        if self.stored is not None:
            self.history.group_offsets.append((self.stored, self._read_offset()))

    def finish(self):
        self.group.close()

    def _end(self, *, wants_commit):
        try:
            self.producer.send_offsets_to_transaction(
                [TopicPartition(TOPIC, 0, self.count)],
                self.group.consumer_group_metadata(),
                PATIENCE_S,
            )
            if wants_commit:
                self.producer.commit_transaction(PATIENCE_S)
                return True
            self.producer.flush(PATIENCE_S)
        except KafkaException as failure:
            if not failure.args[0].txn_requires_abort():
                raise
            print(f"{self.name} must abort: {failure.args[0].str()}")
            wait_until(self._has_nothing_left, "the records of a failed transaction to end")
        self.producer.abort_transaction(PATIENCE_S)
        return False

    def _has_nothing_left(self):
        """librdkafka neither sends nor drops a record whose retry falls into an abort."""
        self.producer.purge(in_queue=True, in_flight=False)
        return self.producer.flush(0.1) == 0

    def _read_offset(self):
        def attempt():
            try:
                (found,) = self.group.committed([TopicPartition(TOPIC, 0)], 5)
            except KafkaException:
                return None
            return None if found.error else [found.offset]

        return wait_until(attempt, "a group's offset")[0]


class Reader(Loop):
    """librdkafka can deadlock on two of its own locks, if a broker leaves while it checks a leader
    epoch there. Its main thread, which never waits for a broker, then sends no more statistics.
    Only such a consumer is replaced: one that a broker keeps waiting is a stall."""

    def __init__(self, cluster, history, name):
        super().__init__()
        self.cluster = cluster
        self.history = history
        self.name = name
        self.records = [history.reads[name, each] for each in range(PARTITION_COUNT)]
        self._open()

    def step(self):
        if time.monotonic() - self.heard_at > _DEADLOCK_S:
            print(f"{self.name} has deadlocked, and is replaced")
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.consumer))  # Freeing it would hang.
            self._open()
        for message in self.consumer.consume(1000, 0.05):
            if message.error() is not None:
                self.history.errors.append(f"{self.name}: {message.error()}")
                continue
            self.records[message.partition()].append((message.offset(), message.value()))
            self.history.progress[self.name, message.partition()].append(time.monotonic())

    def finish(self):
        self.consumer.close()

    def has_reached(self, log):
        return all(
            own and own[-1][0] >= log[partition][-1][0]
            for partition, own in enumerate(self.check().records)
        )

    def _open(self):
        own = {"auto.offset.reset": "error", "statistics.interval.ms": 1000, "stats_cb": self._hear}
        self.consumer = new_consumer(self.cluster, self.name, _CLIENT_SETTINGS | own)
        offsets = [each[-1][0] + 1 if each else 0 for each in self.records]
        self.consumer.assign([TopicPartition(TOPIC, *each) for each in enumerate(offsets)])
        self._hear()

    def _hear(self, *_):
        self.heard_at = time.monotonic()


class Workload(ExitStack):
    """Runs from entry until `finish`."""

    def __init__(self, cluster, seed):
        super().__init__()
        create_topic(cluster, TOPIC, PARTITION_COUNT)
        self.cluster = cluster
        self.history = history = History()
        self.readers = [Reader(cluster, history, f"reader-{each}") for each in range(2)]
        self.writers = [IdempotentWriter(cluster, history, f"plain-{each}") for each in range(2)]
        self.writers += [
            TransactionalWriter(cluster, history, f"txn-{each}", seed + each) for each in range(2)
        ]

    def __enter__(self):
        for each in self.readers + self.writers:
            self.enter_context(each)
        wait_until(lambda: len(self._progress()) == 4 * PARTITION_COUNT + 2, "every client")
        return self

    def await_progress(self):
        """Until each client has got more done on each partition."""
        before = self._progress()
        stuck = []

        def has_moved():
            stuck[:] = [key for key, count in self._progress().items() if count == before[key]]
            return not stuck

        try:
            wait_until(has_moved, "progress")
        except AssertionError as failure:
            raise AssertionError(f"stalled: {stuck}; {self.history.errors[:5]}") from failure

    def finish(self):
        """Returns what the checker finds."""
        for each in self.writers:
            each.stop()
        due = {each.value for each in durable_writes(self.history)}

        def read_if_stable():  # A commit is acknowledged before its markers are written.
            log = read_records(self.cluster, TOPIC, PARTITION_COUNT)
            whole = read_records(self.cluster, TOPIC, PARTITION_COUNT, "read_uncommitted")
            missing = {each for part in whole for each in {*whole[part]}.difference(log[part])}
            return all(value not in due for _, value in missing) and log

        log = wait_until(read_if_stable, "the last stable offsets to reach the end")
        wait_until(lambda: all(each.has_reached(log) for each in self.readers), "the readers")
        for each in self.readers:
            each.stop()
        return check(self.history, log)

    def _progress(self):
        for each in self.readers + self.writers:
            each.check()
        return {key: len(times) for key, times in self.history.progress.copy().items()}
