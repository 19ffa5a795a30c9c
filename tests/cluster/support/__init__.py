"""What the cluster's tests share."""

import shutil
import time

from confluent_kafka import KafkaError, TopicPartition

from tests.clients.support import PATIENCE_S
from tests.clients.support.confluent import new_consumer


def create_topic(cluster, topic, partition_count, config=None):
    body = {"name": topic, "partition_count": partition_count, "config": config or {}}
    cluster.call("POST", "/v1/topics", body)
    cluster.settle()


def lose(broker):
    """As if its machine were gone."""
    broker.kill()
    shutil.rmtree(broker.data_dir)


def read_records(cluster, topic, partition_count, isolation="read_committed"):
    """Returns the (offset, value) pairs of each partition, up to its end."""
    settings = {"enable.partition.eof": True, "isolation.level": isolation}
    consumer = new_consumer(cluster, "unused", settings)
    records = {each: [] for each in range(partition_count)}
    unfinished = set(records)
    deadline = time.monotonic() + PATIENCE_S
    try:
        consumer.assign([TopicPartition(topic, each, -2) for each in records])
        while unfinished:
            assert time.monotonic() < deadline, f"cannot read partitions {unfinished}"
            for message in consumer.consume(10_000, 0.05):
                if message.error() is None:
                    records[message.partition()].append((message.offset(), message.value()))
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
    finally:
        consumer.close()
    return records


def read_values(cluster, topic, partition_count):
    records = read_records(cluster, topic, partition_count)
    return {partition: [value for _, value in each] for partition, each in records.items()}


def numbered(partition_count, start, end):
    return {
        partition: [b"%d of %d" % (each, partition) for each in range(start, end)]
        for partition in range(partition_count)
    }
