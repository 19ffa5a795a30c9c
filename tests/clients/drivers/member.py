"""A librdkafka consumer that reports what it owns. test_consumer_protocol.py gives the format."""

import os
import select
import sys

from confluent_kafka import Consumer


def main(bootstrap, name, protocol, label):
    def report(sign):
        def write(_, partitions):
            os.write(1, "".join(f"{label} {sign} {at.partition}\n" for at in partitions).encode())

        return write

    settings = {"bootstrap.servers": bootstrap, "group.id": name, "group.protocol": protocol}
    settings |= {"reconnect.backoff.max.ms": 200, "log_level": 2}
    if protocol == "classic":
        settings["heartbeat.interval.ms"] = 200
    consumer = Consumer(settings)
    consumer.subscribe([name], on_assign=report("+"), on_revoke=report("-"))
    while not select.select([sys.stdin], [], [], 0)[0]:
        consumer.poll(0.1)
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
