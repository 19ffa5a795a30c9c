"""Tiered storage in a directory, through the protocol."""

import pytest

from tests.clients.support import batches, seeded_random, wait_until
from tests.clients.support.raw import Connection, Error
from tools.brokers import BrokerError

MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD = -3, -4, -5, -6


def look_up(raw, topic, timestamp):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "timestamp": timestamp}]}]
    (result,) = raw.call("ListOffsets", 11, replica_id=-1, topics=topics).topics[0].partitions
    assert result.error_code == Error.NONE
    return result.offset


def tier_offsets(raw, topic):
    asked = (EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD)
    return [look_up(raw, topic, each) for each in asked]


def evict(raw, topic, values, first_ms=None):
    raw.create_topic(topic, configs={"local.retention.bytes": 0})
    for offset, value in enumerate(values):
        raw.append(topic, [value], timestamp=(first_ms or batches.now_ms()) + offset)
    wait_until(lambda: look_up(raw, topic, EARLIEST_LOCAL) == len(values), "the eviction")


@pytest.fixture
def bucket(tmp_path):
    return tmp_path / "bucket"


@pytest.fixture
def broker(start_broker, bucket):
    settings = {"bucket.upload.interval.ms": 200, "bucket.cache.bytes": "1MiB"}
    # So that a deleted topic's objects go at once.
    settings |= {"snapshot.undo.ms": 0, "bucket.restore.point.interval.ms": 500}
    return start_broker({"bucket.url": f"file://{bucket}", **settings})


def test_evicted_records_are_read_and_found_by_time_after_a_kill(broker, bucket, name):
    random = seeded_random()
    values = [random.randbytes(size) for size in [10, 20_000, 1_000_000] * 4]
    first_ms = batches.now_ms() - 1000
    with Connection(broker) as raw:
        evict(raw, name, values, first_ms)
    wait_until(lambda: not list(broker.data_dir.glob("blobs/*")), "the files to go")
    broker.kill()
    broker.start()
    with Connection(broker) as raw:
        assert look_up(raw, name, first_ms + 7) == 7
        assert look_up(raw, name, MAX_TIMESTAMP) == 11
        assert raw.read_values(name) == dict(enumerate(values))
        assert tier_offsets(raw, name) == [12, 11, 12]
        assert broker.metrics()["varve_bucket_cache_downloads_total"] > 0
        raw.delete_topic(name)
    wait_until(lambda: not list(bucket.glob("blobs/*/*")), "the objects to go")


def test_topics_are_tiered_unless_they_say_otherwise(raw):
    raw.create_topic("on")
    raw.create_topic("off", configs={"remote.storage.enable": "false"})
    assert tier_offsets(raw, "on") == [0, -1, 0]
    raw.append("off", [b"a", b"b"])
    raw.append("on", [b"a", b"b"])
    wait_until(lambda: tier_offsets(raw, "on") == [0, 1, 2], "the upload")
    assert tier_offsets(raw, "off") == [0, -1, -1]
    keys = ["remote.storage.enable"]
    resource = {"resource_type": 2, "resource_name": "on", "configuration_keys": keys}
    (config,) = raw.call("DescribeConfigs", 4, resources=[resource]).results[0].configs
    assert config.value == "true"


def test_a_lost_object_is_an_error_of_its_partition_alone(broker, raw, bucket):
    evict(raw, "lost", [b"a"])
    (path,) = bucket.glob("blobs/*/*")
    path.unlink()
    evict(raw, "kept", [b"b"])
    result = raw.fetch("lost", 0, min_bytes=1, max_wait_ms=30_000)
    assert result.error_code == Error.CORRUPT_MESSAGE
    assert f"{path}: the object is missing" in broker.log_text()
    assert raw.read_values("kept") == {0: b"b"}


def test_a_second_broker_does_not_start(broker, new_broker, bucket):
    with pytest.raises(BrokerError, match="belongs to another broker"):
        new_broker({"bucket.url": f"file://{bucket}"}).start()
