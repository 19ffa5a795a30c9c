"""Brokers join, drain, stop and die, and their partitions go to the others."""

import signal
from collections import Counter

import pytest

from tests.clients.support import wait_until
from tests.clients.support.batches import Record, batch
from tests.clients.support.confluent import new_producer, produce_all
from tests.clients.support.raw import Connection, produce_fields
from tests.cluster.support import create_topic, lose, numbered, read_values

COUNT = 6
NOT_LEADER_OR_FOLLOWER = 6


def blob_objects(cluster):
    return {key for key in cluster.minio.objects(cluster.bucket) if "/blobs/" in key}


def test_partitions_are_spread_and_served_only_by_their_leaders(cluster):
    create_topic(cluster, "t", COUNT)
    leaders = cluster.leaders("t")
    assert Counter(leaders) == {1: 2, 2: 2, 3: 2}
    produce_all(new_producer(cluster), "t", numbered(COUNT, 0, 50))
    assert read_values(cluster, "t", COUNT) == numbered(COUNT, 0, 50)

    for node_id, broker in enumerate(cluster.brokers, 1):
        with Connection(broker) as raw:
            metadata = raw.call("Metadata", 12, topics=[{"name": "t"}])
            assert {each.node_id: each.port for each in metadata.brokers} == {
                number: each.port for number, each in enumerate(cluster.brokers, 1)
            }
            assert [each.leader_id for each in metadata.topics[0].partitions] == leaders
            assert [raw.fetch("t", 0, each).error_code for each in range(COUNT)] == [
                0 if each == node_id else NOT_LEADER_OR_FOLLOWER for each in leaders
            ]


def test_a_join_and_a_drain_move_partitions_without_copying_data(new_cluster):
    cluster = new_cluster(1)
    create_topic(cluster, "t", COUNT)
    produce_all(new_producer(cluster), "t", numbered(COUNT, 0, 50))
    cluster.call("POST", "/v1/restore-point")
    objects = blob_objects(cluster)
    assert objects

    cluster.add_brokers(1)
    cluster.settle()
    assert Counter(cluster.leaders("t")) == {1: 3, 2: 3}
    cluster.call("POST", "/v1/cluster/brokers/1/drain")
    cluster.settle()
    assert set(cluster.leaders("t")) == {2}
    assert read_values(cluster, "t", COUNT) == numbered(COUNT, 0, 50)
    assert blob_objects(cluster) == objects

    cluster.call("DELETE", "/v1/cluster/brokers/1/drain")
    cluster.settle()
    assert Counter(cluster.leaders("t")) == {1: 3, 2: 3}


def test_sigterm_hands_partitions_over_before_the_lease_ends(new_cluster):
    cluster = new_cluster(2, {"cluster.lease.ms": 600_000})
    create_topic(cluster, "t", COUNT)
    producer = new_producer(cluster)
    produce_all(producer, "t", numbered(COUNT, 0, 10))
    cluster.brokers[0].stop()
    produce_all(producer, "t", numbered(COUNT, 10, 20))
    assert read_values(cluster, "t", COUNT) == numbered(COUNT, 0, 20)


@pytest.mark.parametrize("victims", [[1], [2], [1, 2, 3]], ids=["controller", "other", "all"])
def test_lost_machines_lose_nothing(cluster, victims):
    create_topic(cluster, "t", COUNT)
    producer = new_producer(cluster)
    produce_all(producer, "t", numbered(COUNT, 0, 30))
    for each in victims:
        lose(cluster.broker_of(each))
    if not cluster.running:
        cluster.brokers[0].start()
    produce_all(producer, "t", numbered(COUNT, 30, 60))
    assert read_values(cluster, "t", COUNT) == numbered(COUNT, 0, 60)


def test_a_cluster_that_was_stopped_whole_starts_again(cluster):
    create_topic(cluster, "t", COUNT)
    produce_all(new_producer(cluster), "t", numbered(COUNT, 0, 30))
    for each in cluster.brokers:
        each.stop()
    for each in reversed(cluster.brokers):
        each.start()
    cluster.settle()
    assert read_values(cluster, "t", COUNT) == numbered(COUNT, 0, 30)


def test_a_broker_without_a_node_id_gets_the_first_free_one(new_cluster):
    cluster = new_cluster(2)
    third = cluster.new_broker()
    del third.settings["node.id"]
    third.start()
    assert cluster.call("GET", "/v1/broker", via=third)["node_id"] == 3


def test_a_paused_broker_acknowledges_nothing_and_joins_again(cluster):
    create_topic(cluster, "t", COUNT)
    produce_all(new_producer(cluster), "t", numbered(COUNT, 0, 5))
    paused = cluster.broker_of(2)
    partition = cluster.leaders("t").index(2)
    with Connection(paused) as writing, Connection(paused) as asking:
        assert writing.offsets("t", partition) == asking.offsets("t", partition) == range(5)
        paused.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: not {2, None} & set(cluster.leaders("t")), "a takeover")
            produce_all(new_producer(cluster), "t", numbered(COUNT, 5, 10))
            writing.send("Produce", 9, **stale_write(partition))
            latest = [{"partition_index": partition, "timestamp": -1}]
            asking.send(
                "ListOffsets", 7, replica_id=-1, topics=[{"name": "t", "partitions": latest}]
            )
        finally:
            paused.send_signal(signal.SIGCONT)
        assert writing.is_closed_without_reply()
        assert asking.is_closed_without_reply()

    cluster.settle()
    assert 2 in cluster.leaders("t")
    assert "Starting afresh" in paused.log_text()
    assert read_values(cluster, "t", COUNT) == numbered(COUNT, 0, 10)


def stale_write(partition):
    return produce_fields("t", {partition: batch([Record(b"stale")])})
