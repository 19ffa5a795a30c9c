"""Data that a release stored opens whole in this one.

Each archive in `released/` is a data directory and a bucket, as `write_sample` left them. Never
change one. When a format gains a version, add another:

    ADD_SAMPLE=NAME ./dev python -m pytest tests/clients -k its_own_sample
"""

import random
import shutil
from pathlib import Path

import pytest

from tests.clients.support import batches, samples, wait_until
from tests.clients.support.batches import Record
from tests.clients.support.raw import Connection, Error
from tests.clients.support.transactions import Producer, committed_values, stable_offset

RELEASED = Path(__file__).parent / "released"
TIME = 1_700_000_000_000
PRODUCER = (77, 3)
VALUES = [random.Random(index).randbytes(8) * 500 for index in range(40)]


def append_values(raw, indexes):
    for index in indexes:
        codec = batches.CODECS[index % len(batches.CODECS)]
        options = {"codec": codec, "timestamp": TIME + index, "producer": (*PRODUCER, index)}
        assert raw.append("plain", [VALUES[index]], **options) == index


def write_checkpointed_part(broker, raw):
    raw.create_topic("plain", 2, {"max.message.bytes": 123456})
    append_values(raw, range(30))
    raw.commit("group", "plain", {0: 5, 1: 0})

    raw.create_topic("keyed", 1, {"cleanup.policy": "compact", "max.compaction.lag.ms": 1})
    raw.append("keyed", [Record(key=b"k%d" % (i % 3), value=b"%d" % i) for i in range(9)])
    wait_until(lambda: len(raw.read_values("keyed")) == 3, "compaction")

    raw.create_topic("tiered", 1, {"segment.ms": 1000, "local.retention.bytes": 0})
    for index in range(2):
        raw.append("tiered", [VALUES[index]], timestamp=TIME + 5000 * index)
    wait_until(lambda: broker.metrics()["varve_tier_evicted_blobs_total"] > 0, "an eviction")

    raw.create_topic("txn")
    producer = Producer(broker, raw, "txn", is_v2=True)
    for value, commit in ((b"kept", True), (b"aborted", False)):
        producer.write(value)
        producer.write_offset("txn-group", 1 if commit else 2)
        assert producer.end(commit=commit) == Error.NONE


def write_journalled_part(broker, raw):
    append_values(raw, range(30, 40))
    topics = [{"name": "plain", "partitions": [{"partition_index": 0, "offset": 2}]}]
    raw.call("DeleteRecords", 2, topics=topics)
    raw.commit("group", "plain", {0: 35})
    raw.create_topic("late")
    raw.append("late", [b"late"])
    Producer(broker, raw, "txn", is_v2=False, timeout_ms=3000).write(b"left open")


def write_sample(broker):
    broker.start()
    with Connection(broker) as raw:
        write_checkpointed_part(broker, raw)
    broker.restart()
    with Connection(broker) as raw:
        write_journalled_part(broker, raw)
    broker.kill()


def check_sample(raw):
    assert raw.read_values("plain") == dict(list(enumerate(VALUES))[2:])
    assert raw.list_offsets("plain", [0, 1], TIME + 21) == [21, -1]
    append_values(raw, [39])  # Known again as a duplicate.
    assert raw.append("plain", [b"next"], producer=(*PRODUCER, 40)) == 40
    asked = {"resource_type": 2, "resource_name": "plain"}
    asked["configuration_keys"] = ["max.message.bytes"]
    assert raw.call("DescribeConfigs", 4, resources=[asked]).results[0].configs[0].value == "123456"

    assert raw.read_values("tiered") == {0: VALUES[0], 1: VALUES[1]}
    assert raw.read_values("late") == {0: b"late"}
    raw.append("keyed", [Record(key=b"k0", value=b"9")])
    wait_until(lambda: raw.read_values("keyed") == {7: b"7", 8: b"8", 9: b"9"}, "compaction")

    assert raw.committed("group", "plain") == {0: 35, 1: 0}
    assert raw.committed("txn-group", "txn") == {0: 1}
    wait_until(lambda: stable_offset(raw, "txn") == 6, "the open transaction's timeout")
    assert committed_values(raw, "txn") == [b"kept"]


def start_and_check(broker):
    broker.start()
    with Connection(broker) as raw:
        check_sample(raw)


@pytest.fixture
def broker(new_broker):
    return samples.with_bucket(new_broker)


def test_this_release_opens_its_own_sample(broker):
    write_sample(broker)
    samples.add_if_asked(broker, RELEASED)
    start_and_check(broker)


@samples.each_archive(RELEASED)
def test_released_data_opens_whole(broker, archive):
    shutil.unpack_archive(archive, broker.folder)
    start_and_check(broker)
