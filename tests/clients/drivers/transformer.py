"""Copies one partition of `input` to every partition of `output`, exactly once.

Some transactions write wrong records and abort. On any failure that cannot be retried it exits,
and the next process recovers.
"""

import itertools
import sys
from types import SimpleNamespace

from confluent_kafka import KafkaException, TopicPartition

from tests.clients.support import PATIENCE_S
from tests.clients.support.confluent import new_consumer, new_producer


def persist(call, *arguments):
    while True:
        try:
            return call(*arguments, PATIENCE_S)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


def write(producer, values):
    producer.begin_transaction()
    for value, partition in itertools.product(values, range(3)):
        producer.produce("output", value, partition=partition)


def main(bootstrap, partition):
    broker = SimpleNamespace(bootstrap=bootstrap)
    producer = new_producer(
        broker, {"transactional.id": f"transformer-{partition}", "linger.ms": 0}
    )
    persist(producer.init_transactions)
    producer.list_topics("output", PATIENCE_S)
    consumer = new_consumer(broker, "transformers", {"isolation.level": "read_committed"})
    consumer.assign([TopicPartition("input", int(partition))])
    for number in itertools.count():
        messages = [each for each in consumer.consume(10, 0.05) if each.error() is None]
        if not messages:
            continue
        if number % 5 == 0:
            write(producer, [b"aborted"])
            producer.flush(PATIENCE_S)
            persist(producer.abort_transaction)
        write(producer, [b"seen " + each.value() for each in messages])
        done = [TopicPartition("input", int(partition), messages[-1].offset() + 1)]
        persist(producer.send_offsets_to_transaction, done, consumer.consumer_group_metadata())
        persist(producer.commit_transaction)


if __name__ == "__main__":
    main(*sys.argv[1:])
