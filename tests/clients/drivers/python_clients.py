"""Drives the three Python clients. __init__.py gives the commands and the format.

Each run imports only the client that it uses.
"""

import asyncio
import contextlib
import sys


def read_records():
    for line in sys.stdin:
        partition, *fields = line.split()
        key, value, *rest = (None if each == "-" else bytes.fromhex(each[1:]) for each in fields)
        headers = [(rest[at].decode(), rest[at + 1]) for at in range(0, len(rest), 2)]
        yield {"partition": int(partition), "key": key, "value": value, "headers": headers}


def print_record(partition, key, value, headers):
    fields = [key, value, *(each for name, data in headers or () for each in (name.encode(), data))]
    print(partition, *("-" if each is None else f"x{each.hex()}" for each in fields))


def confluent_produce(bootstrap, topic, codec):
    from confluent_kafka import Producer

    settings = {"compression.type": codec, "enable.idempotence": True}
    producer, errors = Producer({"bootstrap.servers": bootstrap, **settings}), []
    producer.list_topics(topic)
    for record in read_records():
        producer.produce(topic, **record, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert not any(errors), errors


def confluent_consume(bootstrap, topic, group, count):
    from confluent_kafka import Consumer

    settings = {"group.id": group, "auto.offset.reset": "earliest", "check.crcs": True}
    settings["metadata.recovery.strategy"] = "none"  # As in support/confluent.py.
    # If a broker goes amid the Metadata that comes before a join, only this timer asks again.
    settings["topic.metadata.refresh.interval.ms"] = 1000
    consumer = Consumer({"bootstrap.servers": bootstrap, **settings})
    consumer.subscribe([topic])
    for _ in range(int(count)):
        message = consumer.poll()  # A call for many would hold an error back until it had them.
        assert message.error() is None, message.error()
        print_record(message.partition(), message.key(), message.value(), message.headers())
    consumer.commit(asynchronous=False)
    consumer.close()


def kafka_python_produce(bootstrap, topic, codec):
    from kafka import KafkaProducer

    compression = None if codec == "none" else codec
    producer = KafkaProducer(bootstrap_servers=bootstrap, compression_type=compression)
    for sent in [producer.send(topic, **record) for record in read_records()]:
        sent.get()
    producer.close()


def kafka_python_consume(bootstrap, topic, group, count):
    from kafka import KafkaConsumer, errors

    settings = {"group_id": group, "auto_offset_reset": "earliest"}
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, **settings)
    # Without metadata it joins twice, and gets no partitions if the second SyncGroup is cut off.
    partitions = None
    while partitions is None:
        with contextlib.suppress(errors.KafkaConnectionError):
            partitions = consumer.partitions_for_topic(topic)
    consumer.subscribe([topic])
    for _ in range(int(count)):
        message = next(consumer)
        print_record(message.partition, message.key, message.value, message.headers)
    consumer.commit()
    consumer.close()


async def aiokafka_produce(bootstrap, topic, codec):
    from aiokafka import AIOKafkaProducer

    settings = {"compression_type": None if codec == "none" else codec, "enable_idempotence": True}
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, **settings) as producer:
        await asyncio.gather(*[await producer.send(topic, **each) for each in read_records()])


async def aiokafka_consume(bootstrap, topic, group, count):
    from aiokafka import AIOKafkaConsumer

    settings = {"group_id": group, "auto_offset_reset": "earliest"}
    # The automatic commit in `stop` retries for ever if the coordinator has just moved.
    settings["enable_auto_commit"] = False
    # A ListOffsets that went to a former leader is sent there again, until this timer fires.
    settings["metadata_max_age_ms"] = 1000
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=bootstrap, **settings)
    await consumer.start()
    for _ in range(int(count)):
        message = await consumer.getone()
        print_record(message.partition, message.key, message.value, message.headers)
    await consumer.commit()
    # Having left the group, aiokafka cancels its fetches. If one was waiting to try a stopped
    # broker again, it lets that cancellation escape.
    with contextlib.suppress(asyncio.CancelledError):
        await consumer.stop()


COMMANDS = {
    "confluent-kafka": {"produce": confluent_produce, "consume": confluent_consume},
    "kafka-python": {"produce": kafka_python_produce, "consume": kafka_python_consume},
    "aiokafka": {"produce": aiokafka_produce, "consume": aiokafka_consume},
}

if __name__ == "__main__":
    client, command, *arguments = sys.argv[1:]
    if coroutine := COMMANDS[client][command](*arguments):
        asyncio.run(coroutine)
