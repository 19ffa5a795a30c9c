"""What a single broker does, done across three, and asked of each in turn."""

import itertools

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException

from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.confluent import new_producer, produce_all
from tests.cluster.support import create_topic, lose, numbered, read_records, read_values

COUNT = 3
QUICK = {
    "log.retention.check.interval.ms": 100,
    "log.cleaner.backoff.ms": 100,
    "checkpoint.interval.ms": 200,
    "bucket.upload.interval.ms": 200,
}


@pytest.fixture(scope="module")
def shared(open_cluster):
    with open_cluster(3, QUICK) as cluster:
        yield cluster


@pytest.fixture
def call(shared):
    turns = itertools.cycle(reversed(shared.brokers))
    return lambda *arguments: shared.call(*arguments, via=next(turns))


def test_snapshot_fork_rewind_and_cut(shared, call):
    create_topic(shared, "h", COUNT)
    producer = new_producer(shared)
    produce_all(producer, "h", numbered(COUNT, 0, 10))
    call("POST", "/v1/snapshots", {"name": "good", "topics": ["h"]})
    produce_all(producer, "h", numbered(COUNT, 10, 20))
    call("POST", "/v1/topics/h/fork", {"name": "h-now"})
    call("POST", "/v1/topics/h/fork", {"name": "h-then", "snapshot": "good"})
    call("POST", "/v1/topics/h/rewind", {"snapshot": "good"})
    produce_all(producer, "h", numbered(COUNT, 10, 11))
    for partition in range(COUNT):
        cut = {"partition": partition, "first_offset": 0, "last_offset": 4}
        call("POST", "/v1/topics/h-now/cut", cut)

    assert read_values(shared, "h", COUNT) == numbered(COUNT, 0, 11)
    assert {each[-1][0] for each in read_records(shared, "h", COUNT).values()} == {20}
    assert read_values(shared, "h-now", COUNT) == numbered(COUNT, 5, 20)
    assert read_values(shared, "h-then", COUNT) == numbered(COUNT, 0, 10)


def test_delete_undelete_grow_and_trim(shared, call):
    create_topic(shared, "d", COUNT)
    produce_all(new_producer(shared), "d", numbered(COUNT, 0, 10))
    call("DELETE", "/v1/topics/d")
    for each in shared.brokers:
        wait_until(lambda each=each: each.admin_get("/v1/topics/d")[0] == 404, "the deletion")
    call("POST", "/v1/topics/d/undelete", {})
    call("POST", "/v1/topics/d/trim", {"offset": 4})
    call("POST", "/v1/topics/d/grow", {"partition_count": COUNT + 1})
    produce_all(new_producer(shared), "d", {COUNT: [b"new"]})
    assert read_values(shared, "d", COUNT + 1) == numbered(COUNT, 4, 10) | {COUNT: [b"new"]}


def test_any_broker_reads_writes_and_looks_up_records(shared, call):
    create_topic(shared, "r", COUNT, {"cleanup.policy": "compact"})
    for _ in shared.brokers:
        call(
            "POST",
            "/v1/topics/r/records",
            {"partition": 1, "records": [{"key": "k", "value": "v"}]},
        )
    for _ in shared.brokers:
        assert [each["offset"] for each in call("GET", "/v1/topics/r/records")["items"]] != []
        partitions = call("GET", "/v1/topics/r/partitions")["items"]
        assert [each["end_offset"] for each in partitions] == [0, 3, 0]
        assert call("POST", "/v1/topics/r/lookup", {"key": "k"})["record"]["offset"] == 2


def test_compaction_keeps_the_latest_of_each_key(shared):
    config = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    create_topic(shared, "c", COUNT, config)
    producer = new_producer(shared)
    for round_number, partition, key in itertools.product(range(3), range(COUNT), "abc"):
        producer.produce("c", f"{key}{round_number}", key, partition)
        assert producer.flush(PATIENCE_S) == 0
    latest = {each: [b"a2", b"b2", b"c2"] for each in range(COUNT)}
    wait_until(lambda: read_values(shared, "c", COUNT) == latest, "compaction")


@pytest.fixture
def compacted(new_cluster):
    """A takeover would undo this compaction, which no checkpoint has followed."""
    cluster = new_cluster(1, {"log.cleaner.backoff.ms": 100})
    config = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    create_topic(cluster, "c", 1, config)
    producer = new_producer(cluster)
    for value in ("secret", "latest"):
        producer.produce("c", value, "key")
        assert producer.flush(PATIENCE_S) == 0
    wait_until(lambda: read_values(cluster, "c", 1) == {0: [b"latest"]}, "compaction")
    return cluster


def take_over_without_a_cleaner(cluster):
    (broker,) = cluster.brokers
    lose(broker)
    broker.settings["log.cleaner.enable"] = False
    broker.start()


def test_a_cut_of_what_compaction_has_removed_outlasts_a_takeover(compacted):
    cut = {"partition": 0, "first_offset": 0, "last_offset": 0}
    compacted.call("POST", "/v1/topics/c/cut", cut)
    take_over_without_a_cleaner(compacted)
    assert read_values(compacted, "c", 1) == {0: [b"latest"]}


def test_the_snapshot_of_a_deleted_topic_reads_the_same_after_a_takeover(compacted):
    compacted.call("DELETE", "/v1/topics/c")
    (snapshot,) = compacted.call("GET", "/v1/snapshots")["items"]

    def read_fork(name):
        compacted.call("POST", "/v1/topics/c/fork", {"name": name, "snapshot": snapshot["name"]})
        return read_values(compacted, name, 1)

    assert read_fork("before") == {0: [b"latest"]}
    take_over_without_a_cleaner(compacted)
    assert read_fork("after") == {0: [b"latest"]}


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_outlives_its_coordinator(new_cluster, protocol):
    cluster = new_cluster(3)
    create_topic(cluster, "t", COUNT)
    fresh = {"topic.metadata.refresh.interval.ms": 500}  # So that they learn of returning brokers.
    producer = new_producer(cluster, fresh)
    settings = {"bootstrap.servers": cluster.bootstrap, "group.id": "g", "group.protocol": protocol}
    consumer = Consumer(settings | fresh | {"auto.offset.reset": "earliest", "log_level": 2})
    consumer.subscribe(["t"])
    got = []

    def has_read(count):
        got.extend(each.value() for each in consumer.consume(100, 0.05) if not each.error())
        return len(got) >= count

    def has_committed():
        try:
            return not any(each.error for each in consumer.commit(asynchronous=False))
        except KafkaException as failure:
            return failure.args[0].code() == KafkaError._NO_OFFSET  # It has done so by itself.

    for step, victim in enumerate([None, *cluster.brokers]):
        if victim is not None:
            lose(victim)
        produce_all(producer, "t", numbered(COUNT, step, step + 1))
        wait_until(lambda step=step: has_read(COUNT * (step + 1)), "records")
        wait_until(has_committed, "a commit")
        if victim is not None:
            victim.start()
            cluster.settle()
    consumer.close()
    assert sorted(got) == sorted(itertools.chain(*numbered(COUNT, 0, 4).values()))
    for each in cluster.brokers:
        offsets = cluster.call("GET", "/v1/groups/g/offsets", via=each)["items"]
        assert [each["offset"] for each in offsets] == [4] * COUNT


def test_retention_and_deletion_empty_the_bucket(new_cluster):
    settings = {
        "cluster.etcd.compact.interval.ms": -1,
        "snapshot.undo.ms": 0,
        "bucket.restore.point.interval.ms": -1,
    }
    cluster = new_cluster(2, QUICK | settings | {"bucket.sweep.grace.ms": 200})

    def blobs():
        return {key for key in cluster.minio.objects(cluster.bucket) if "/blobs/" in key}

    for topic in ("expired", "deleted"):
        create_topic(cluster, topic, COUNT)
        produce_all(new_producer(cluster), topic, numbered(COUNT, 0, 10))
    # A fork of what is not uploaded yet would keep that for five more minutes.
    wait_until(lambda: len(blobs()) >= 2 * COUNT, "uploads")
    cluster.call("POST", "/v1/topics/deleted/fork", {"name": "fork"})
    cluster.call("PATCH", "/v1/topics/expired/config", {"config": {"retention.ms": "1"}})
    cluster.call("DELETE", "/v1/topics/deleted")
    wait_until(lambda: read_values(cluster, "expired", COUNT) == numbered(COUNT, 0, 0), "retention")
    wait_until(lambda: len(blobs()) == COUNT, "only the fork's blobs to stay")
    lose(cluster.brokers[0])
    assert read_values(cluster, "fork", COUNT) == numbered(COUNT, 0, 10)
    cluster.call("DELETE", "/v1/topics/fork")
    wait_until(lambda: not blobs(), "the last blobs to go")


def test_the_segments_of_many_checkpoints_are_joined(new_cluster):
    cluster = new_cluster(2, {"checkpoint.interval.ms": 10, "cluster.commit.interval.ms": 0})
    create_topic(cluster, "t", 1)
    producer = new_producer(cluster, {"transactional.id": "t"})
    producer.init_transactions(PATIENCE_S)
    committed = []

    def partition():
        return cluster.call("GET", "/v1/topics/t/partitions")["items"][0]

    def is_uploaded():
        return (found := partition())["bucket_bytes"] == found["size_bytes"]

    for number in range(80):
        producer.begin_transaction()
        producer.produce("t", b"%d" % number)
        assert producer.flush(PATIENCE_S) == 0
        if number % 3:
            producer.commit_transaction(PATIENCE_S)
            committed.append(b"%d" % number)
        else:
            producer.abort_transaction(PATIENCE_S)
        wait_until(is_uploaded, "a checkpoint")

    wait_until(lambda: partition()["extent_count"] < 24 and is_uploaded(), "the joins")
    lose(cluster.broker_of(partition()["leader"]))
    cluster.settle()
    assert partition()["extent_count"] < 24
    assert read_values(cluster, "t", 1) == {0: committed}
