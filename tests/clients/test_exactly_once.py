"""Consume-transform-produce loops, while they and the broker are killed.

librdkafka speaks the old transaction protocol, and the Java client v2. They write side by side.
"""

import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

from tests.clients.drivers import java_command
from tests.clients.support import IS_FULL, PATIENCE_S, seeded_random, wait_until
from tests.clients.support.confluent import Loop, new_consumer
from tests.clients.support.raw import Connection
from tools.brokers import tied_to_caller

PARTITIONS = range(3)
SETTINGS = {"journal.bytes": 4 << 20, "checkpoint.interval.ms": 300}
ROOT = Path(__file__).parents[2]

pytestmark = [pytest.mark.concurrent, pytest.mark.timeout(1800 if IS_FULL else 300)]


class Transformer:
    """Keeps a process running on one partition of the input."""

    def __init__(self, command, broker, partition):
        self._command = [*command, broker.bootstrap, str(partition)]
        self._start()

    def _start(self):
        self._process = subprocess.Popen(tied_to_caller(self._command), cwd=ROOT)

    def revive(self):
        if self._process.poll() is not None:
            self._start()

    def kill(self):
        self._process.kill()
        self._process.wait()


class Reader(Loop):
    """Counts what a read_committed consumer sees of the output, as it comes."""

    def __init__(self, broker):
        super().__init__()
        self.counts = Counter()
        self._consumer = new_consumer(broker, "reader", {"isolation.level": "read_committed"})
        self._consumer.assign([TopicPartition("output", each, 0) for each in PARTITIONS])

    def step(self):
        for message in self._consumer.consume(1000, 0.05):
            if message.error() is None:
                self.counts[message.partition(), message.value()] += 1

    def finish(self):
        self._consumer.close()


def feed(broker, expected, round_number, count):
    """Adds input. Each record must come out once in each partition of the output."""
    with Connection(broker) as raw:
        for partition in PARTITIONS:
            values = [b"%d %d %d" % (partition, round_number, each) for each in range(count)]
            raw.append("input", values, partition)
            expected.update((out, b"seen " + value) for value in values for out in PARTITIONS)


def is_drained(broker):
    with Connection(broker) as raw:
        ends = dict(enumerate(raw.list_offsets("input", PARTITIONS, -1)))
        return raw.committed("transformers", "input") == ends


def test_results_are_exact(start_broker):
    random = seeded_random()
    broker = start_broker(SETTINGS)
    with Connection(broker) as raw:
        raw.create_topic("input", len(PARTITIONS))
        raw.create_topic("output", len(PARTITIONS))
    expected = Counter()
    librdkafka = [sys.executable, "-m", "tests.clients.drivers.transformer"]
    commands = (librdkafka, librdkafka, java_command("Transformer"))
    transformers = [Transformer(command, broker, at) for at, command in enumerate(commands)]

    def run_until(condition, what):
        def check():
            for each in transformers:
                each.revive()
            return condition()

        wait_until(check, what, 2 * PATIENCE_S)

    try:
        with Reader(broker) as reader:
            feed(broker, expected, 0, 1)
            for number in range(1, 60 if IS_FULL else 5):
                # All are running when the next input comes, so that the kills meet transactions.
                run_until(lambda: is_drained(broker), "the end of the input")
                seen_count = len(expected)
                feed(broker, expected, number, 300)
                run_until(lambda n=seen_count: len(reader.check().counts) > n, "output")
                time.sleep(random.uniform(0, 0.05))  # Varies the step that is interrupted.
                for victim in random.sample([broker, broker, *transformers], 2):
                    victim.kill()
                    if victim is broker:
                        broker.start()
            run_until(lambda: is_drained(broker), "the end of the input")
            run_until(lambda: expected.keys() <= reader.check().counts.keys(), "all output")
    finally:
        for each in transformers:
            each.kill()
    assert reader.counts == expected

    with Reader(broker) as late_reader:
        wait_until(lambda: expected.keys() <= late_reader.check().counts.keys(), "all output")
    assert late_reader.counts == expected
