"""Many partitions, few descriptors and little memory."""

import os
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from tests.clients.support import IS_FULL, wait_until
from tests.clients.support.batches import batch, parse
from tests.clients.support.confluent import new_consumer, new_producer, produce_all
from tests.clients.support.raw import LATEST, Connection, Error, fetch_fields, produce_fields

MIB = 1 << 20
OUTSIDE_BUDGET_BYTES = 16 * MIB  # Code, stacks, SQLite and each partition's own state.

pytestmark = [pytest.mark.release, pytest.mark.timeout(900)]


def drain(consumer, count, describe):
    """Returns `describe` of each of the next `count` messages."""
    found = []

    def has_all():
        while messages := consumer.consume(min(1000, count - len(found)), 0.1):
            assert not any(each.error() for each in messages), [each.error() for each in messages]
            found.extend(map(describe, messages))
        return len(found) == count

    wait_until(has_all, f"{count} records")
    return found


def test_ten_thousand_partitions_work_with_1024_descriptors(start_broker):
    partitions = range(10_000)
    broker = start_broker({"snapshot.undo.ms": 0}, open_files_max=1024)
    limits = Path(f"/proc/{broker.pid}/limits").read_text().splitlines()
    assert next(each for each in limits if "open files" in each).split()[3:5] == ["1024", "1024"]
    with Connection(broker) as raw:
        raw.create_topic("wide", len(partitions))

    for round_number, end in enumerate((broker.stop, broker.kill)):
        values = {at: [b"%d in %d" % (round_number, at)] for at in partitions}
        produce_all(new_producer(broker), "wide", values)
        end()
        broker.start()

    consumer = new_consumer(broker, "group")
    consumer.subscribe(["wide"])
    found = drain(consumer, 2 * len(partitions), lambda m: (m.partition(), m.offset(), m.value()))
    consumer.commit(asynchronous=False)
    consumer.close()
    assert sorted(found) == [(at, n, b"%d in %d" % (n, at)) for at in partitions for n in (0, 1)]
    broker.restart()
    with Connection(broker) as raw:
        assert raw.committed("group", "wide") == dict.fromkeys(partitions, 2)
        raw.delete_topic("wide")
    blobs = broker.data_dir / "blobs"
    broker.restart()
    wait_until(lambda: sum(len(names) for *_, names in os.walk(blobs)) < 200, "files to go")


def fill(broker, topic, partitions, batch_count, data):
    with Connection(broker) as raw:
        raw.create_topic(topic, len(partitions))
        for _ in range(batch_count):
            for first in range(0, len(partitions), 25):
                fields = produce_fields(topic, dict.fromkeys(partitions[first : first + 25], data))
                results = raw.call("Produce", 9, **fields).responses[0].partition_responses
                assert {each.error_code for each in results} == {Error.NONE}


def test_stalled_consumers_do_not_break_the_budget_or_the_others(start_broker):
    partitions, budget_bytes, batch_count = range(1000), 64 * MIB, 6 if IS_FULL else 2
    broker = start_broker({"memory.bytes": budget_bytes, "journal.bytes": 64 * MIB})
    value = os.urandom(25_000)
    fill(broker, "wide", partitions, batch_count, batch([value, value]))

    def read_everything(_):
        consumer = new_consumer(broker, "unused", {"queued.max.messages.kbytes": 16_000})
        consumer.assign([TopicPartition("wide", at, OFFSET_BEGINNING) for at in partitions])
        count = len(partitions) * batch_count * 2
        found = drain(consumer, count, lambda m: (m.partition(), m.value() == value))
        consumer.close()
        return Counter(found)

    with ExitStack() as stack:
        # Each asks for most of the budget, three times over, and never reads its socket.
        fields = fetch_fields("wide", dict.fromkeys(partitions, 0), min_bytes=1, max_wait_ms=500)
        stalled = [stack.enter_context(Connection(broker)) for _ in range(10)]
        for connection in stalled:
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            for _ in range(3):
                connection.send("Fetch", 12, **fields)
        with ThreadPoolExecutor(10) as pool:
            for found in pool.map(read_everything, range(10)):
                assert found == {(at, True): batch_count * 2 for at in partitions}
        assert broker.peak_resident_bytes() < budget_bytes + OUTSIDE_BUDGET_BYTES


def test_eager_producers_do_not_break_the_budget(start_broker):
    budget_bytes, data = 32 * MIB, batch([os.urandom(900_000)])
    broker = start_broker({"memory.bytes": budget_bytes, "journal.bytes": 32 * MIB})
    with Connection(broker) as raw:
        raw.create_topic("bulk", 30)

    def pipeline(partition):
        with Connection(broker) as raw:
            for _ in range(10):
                raw.send("Produce", 9, **produce_fields("bulk", {partition: data}))
            results = [raw.receive().responses[0].partition_responses[0] for _ in range(10)]
        return [(each.error_code, each.base_offset) for each in results]

    with ThreadPoolExecutor(30) as pool:
        for results in pool.map(pipeline, range(30)):
            assert results == [(Error.NONE, offset) for offset in range(10)]
    assert broker.peak_resident_bytes() < budget_bytes + OUTSIDE_BUDGET_BYTES
    with Connection(broker) as raw:
        assert raw.list_offsets("bulk", range(30), LATEST) == [10] * 30
        assert len(parse(raw.fetch("bulk", 9, 29).records)) == 1


def test_connections_past_the_descriptor_limit_do_not_stop_storage(start_broker):
    broker = start_broker({"checkpoint.interval.ms": 50}, open_files_max=256)
    with Connection(broker) as raw, ExitStack() as stack:
        raw.create_topic("events", 300)
        for _ in range(300):
            stack.enter_context(Connection(broker))
        for partition in range(300):
            assert raw.append("events", [bytes(50_000)], partition) == 0
        for partition in range(300):
            assert raw.read_values("events", partition) == {0: bytes(50_000)}

    def serves():
        with Connection(broker) as raw:
            try:
                return raw.read_values("events") == {0: bytes(50_000)}
            except ConnectionError:
                return False

    wait_until(serves, "a new connection to be served")
