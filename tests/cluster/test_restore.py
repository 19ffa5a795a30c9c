"""A restore point carries data into a cluster, into a new etcd, and back to a single broker."""

from confluent_kafka import TopicPartition

from tests.clients.support import PATIENCE_S
from tests.clients.support.confluent import new_consumer, new_producer, produce_all
from tests.cluster.support import create_topic, lose, numbered, read_values
from tools.brokers import Varve


def single_broker(cluster, name):
    settings = {k: v for k, v in cluster.settings.items() if not k.startswith("cluster.")}
    return Varve(cluster.folder / name, settings)


def fill(cluster, broker):
    cluster.call("POST", "/v1/topics", {"name": "t", "partition_count": 4}, via=broker)
    produce_all(new_producer(broker), "t", numbered(4, 0, 10))
    consumer = new_consumer(broker, "g")
    consumer.commit(offsets=[TopicPartition("t", 1, 7)], asynchronous=False)
    consumer.close()
    cluster.call("POST", "/v1/snapshots", {"name": "early"}, via=broker)
    produce_all(new_producer(broker), "t", numbered(4, 10, 20))


def assert_whole(cluster, broker):
    consumer = new_consumer(broker, "g")
    assert consumer.committed([TopicPartition("t", 1)], PATIENCE_S)[0].offset == 7
    consumer.close()
    produce_all(new_producer(broker), "t", numbered(4, 20, 30))
    assert read_values(broker, "t", 4) == numbered(4, 0, 30)
    cluster.call("POST", "/v1/topics/t/fork", {"name": "f", "snapshot": "early"}, via=broker)
    assert read_values(broker, "f", 4) == numbered(4, 0, 10)


def restore_two_brokers(cluster):
    for _ in range(2):
        broker = cluster.new_broker()
        broker.arguments = ["--restore"]
        broker.start()
    cluster.settle()
    return broker


def test_a_single_broker_becomes_a_cluster(new_cluster):
    cluster = new_cluster(0)
    with single_broker(cluster, "single") as single:
        fill(cluster, single)
    assert_whole(cluster, restore_two_brokers(cluster))
    assert len(set(cluster.leaders("t"))) == 2


def test_a_cluster_comes_back_without_its_etcd(new_cluster):
    cluster = new_cluster(2)
    fill(cluster, cluster.brokers[1])
    cluster.call("POST", "/v1/restore-point")
    create_topic(cluster, "after-the-point", 1)
    for each in cluster.running:
        lose(each)
    cluster.settings["cluster.etcd.prefix"] = cluster.prefix.rstrip("/") + "-new/"
    assert_whole(cluster, restore_two_brokers(cluster))
    assert [each["name"] for each in cluster.call("GET", "/v1/topics")["items"]] == ["f", "t"]


def test_a_cluster_becomes_a_single_broker(new_cluster):
    cluster = new_cluster(2)
    fill(cluster, cluster.brokers[1])
    cluster.call("POST", "/v1/restore-point")
    for each in cluster.running:
        each.stop()
    single = single_broker(cluster, "single")
    single.arguments = ["--restore"]
    with single:
        assert_whole(cluster, single)
