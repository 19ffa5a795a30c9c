"""Brokers join, drain, stop and die, and their partitions go to the others."""

import base64
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.support import wait_until
from tests.clients.support.batches import Record, batch
from tests.clients.support.confluent import new_producer, produce_all
from tests.clients.support.raw import Connection, produce_fields
from tests.cluster.support import create_topic, lose, numbered, read_values
from tools.link import Link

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


def test_a_second_batch_waits_for_a_first_that_went_to_the_old_leader(new_cluster):
    """Or else the first could never be stored, and Java's producer would retry it for minutes."""
    cluster = new_cluster(2)
    create_topic(cluster, "t", 1)
    (old,) = cluster.leaders("t")
    cluster.call("POST", f"/v1/cluster/brokers/{old}/drain")
    wait_until(lambda: cluster.leaders("t") == [3 - old], "the move")
    first, second = (batch([b"v"], producer=(7, 0, each)) for each in range(2))
    with Connection(cluster.brokers[2 - old]) as raw:
        wait_until(lambda: raw.fetch("t", 0).error_code == 0, "the new leader")
        assert raw.produce("t", second).error_code == NOT_LEADER_OR_FOLLOWER
        assert [raw.produce("t", each).base_offset for each in (first, second)] == [0, 1]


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


def is_listening(broker):
    try:
        with Connection(broker):
            return True
    except ConnectionError:
        return False


def test_a_stopping_broker_steers_its_clients_to_the_others(new_cluster):
    """Some clients pass a connection that closes amid a call on to their caller, as an error."""
    cluster = new_cluster(2, {"cluster.stop.linger.ms": 30_000})
    create_topic(cluster, "t", COUNT)
    first, last = cluster.brokers
    with ThreadPoolExecutor() as pool, Connection(first) as raw:
        raw.call("Metadata", 12, topics=[])
        stopping = pool.submit(first.stop)
        wait_until(lambda: not is_listening(first), "the listener to close")
        for each in range(COUNT):
            assert raw.fetch("t", 0, each).error_code == NOT_LEADER_OR_FOLLOWER
        with Connection(last) as elsewhere:
            wait_until(lambda: len(elsewhere.call("Metadata", 12).brokers) == 1, "the news", 20)
            for asked in (raw, elsewhere):
                metadata = asked.call("Metadata", 12, topics=[{"name": "t"}])
                assert {each.leader_id for each in metadata.topics[0].partitions} == {2}
                assert (
                    [each.node_id for each in metadata.brokers] == [metadata.controller_id] == [2]
                )
    stopping.result()
    assert "clients have not moved" not in first.log_text()

    with Connection(last) as raw:  # It has nowhere to send them.
        raw.call("Metadata", 12, topics=[])
        last.stop()
    assert "clients have not moved" not in last.log_text()


def test_a_stopping_broker_does_not_wait_long_for_its_clients(new_cluster):
    first = new_cluster(2).brokers[0]
    with Connection(first) as raw:
        raw.call("Metadata", 12, topics=[])
        first.stop()
    assert "clients have not moved" in first.log_text()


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


@pytest.mark.parametrize("point_interval_ms", [900_000, -1], ids=["points", "no points"])
def test_a_cluster_that_was_stopped_whole_starts_again(new_cluster, point_interval_ms):
    cluster = new_cluster(3, {"bucket.restore.point.interval.ms": point_interval_ms})
    create_topic(cluster, "t", COUNT)
    for at, each in enumerate(cluster.brokers):
        produce_all(new_producer(cluster), "t", numbered(COUNT, at * 10, at * 10 + 10))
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


def test_a_broker_that_is_shut_out_while_it_stops_ends_cleanly(new_cluster, etcd):
    cluster = new_cluster(1)
    with Link(etcd.port) as link:
        broker = cluster.new_broker({"cluster.etcd": link.url, "cluster.lease.ms": 600_000})
        broker.start()
        link.cut()
        folder = f"{cluster.prefix}w/open/"
        key = folder + max(etcd.pairs(folder))
        etcd.call("kv/deleterange", {"key": base64.b64encode(key.encode()).decode()})
        with ThreadPoolExecutor() as pool:
            stopping = pool.submit(broker.stop)
            wait_until(lambda: "stopping on SIGTERM" in broker.log_text(), "the stop")
            link.mend()
            stopping.result()
    assert "Nothing is left to stop" in broker.log_text()


def stale_write(partition):
    return produce_fields("t", {partition: batch([Record(b"stale")])})
