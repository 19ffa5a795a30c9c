"""A Kafka Streams application with exactly_once_v2, while it and the broker are killed."""

import random
import shutil
import time

import pytest
from confluent_kafka import TopicPartition

from tests.clients.support import IS_FULL, PATIENCE_S, seeded_random
from tests.clients.support.confluent import Loop, new_consumer, new_producer
from tests.clients.support.raw import EARLIEST, LATEST, Connection
from tests.ecosystem import jvm

PARTITIONS = range(2)
SETTINGS = {"journal.bytes": 4 << 20, "checkpoint.interval.ms": 300}
VICTIMS = ["broker", "application"]
if IS_FULL:
    VICTIMS += 10 * ["broker"] + 2 * ["application", "both", "application and its state"]

pytestmark = pytest.mark.timeout(1800)


class Shop(Loop):
    """Sends orders and their payments all the time, so that every kill interrupts some work."""

    def __init__(self, broker, seed):
        super().__init__()
        self.orders = {}
        self._random = random.Random(seed)
        self._producer = new_producer(broker, {"message.timeout.ms": 0})
        self._errors = []

    def step(self):
        order = len(self.orders)
        customer, amount = f"c{self._random.randrange(20)}", self._random.randrange(1, 1000)
        self.orders[order] = (customer, amount)
        for topic, value in (("orders", customer), ("payments", str(amount))):
            self._producer.produce(topic, value, str(order), on_delivery=self._delivered)
        self._producer.poll(0)
        time.sleep(0.02)

    def finish(self):
        assert self._producer.flush(PATIENCE_S) == 0
        assert self._errors == []

    def _delivered(self, error, _):
        if error:
            self._errors.append(error)


class Auditor(Loop):
    """Checks that each committed total is the one before it, plus an order not counted yet."""

    def __init__(self, broker, orders):
        super().__init__()
        self.counted = set()
        self._orders = orders
        self._totals = {}
        self._consumer = new_consumer(broker, "auditor", {"isolation.level": "read_committed"})
        self._consumer.assign([TopicPartition("totals", each, 0) for each in PARTITIONS])

    def step(self):
        for message in self._consumer.consume(1000, 0.05):
            if message.error() is None:
                self._audit(message.key().decode(), *map(int, message.value().split()))

    def finish(self):
        self._consumer.close()

    def _audit(self, customer, count, total, order):
        assert order not in self.counted, f"order {order} was counted twice"
        buyer, amount = self._orders[order]
        count_before, total_before = self._totals.get(customer, (0, 0))
        assert (customer, count, total) == (buyer, count_before + 1, total_before + amount)
        self._totals[customer] = (count, total)
        self.counted.add(order)


def await_results(application, auditor, orders):
    """Waits for every order that has been placed so far."""
    placed = set(range(len(orders)))
    application.run_until(lambda: auditor.check().counted >= placed, f"{len(placed)} results")


def crash(victim, broker, application, state_dir):
    if victim != "broker":
        application.kill()
    if victim in ("broker", "both"):
        broker.kill()
        broker.start()
    if victim == "application and its state":
        shutil.rmtree(state_dir)
    if victim != "broker":
        application.start()


def is_repartition_topic_purged(raw):
    names = (each.name for each in raw.call("Metadata", 12, topics=None).topics)
    (name,) = (each for each in names if each.endswith("-repartition"))
    return all(raw.list_offsets(name, PARTITIONS, EARLIEST))


def test_results_are_exact_through_kills(start_broker, tmp_path):
    choices = seeded_random()
    broker = start_broker(SETTINGS)
    with Connection(broker) as raw:
        for topic in ("orders", "payments", "totals"):
            raw.create_topic(topic, len(PARTITIONS))
    state_dir = tmp_path / "state"
    class_path = jvm.compiled("Totals.java", jvm.STREAMS)
    application = jvm.Service(tmp_path, class_path, "Totals", broker.bootstrap, state_dir)
    shop = Shop(broker, choices.random())

    with application, Auditor(broker, shop.orders) as auditor:
        with shop:
            for victim in choices.sample(VICTIMS, len(VICTIMS)):
                application.run_until(lambda: shop.check().orders, "an order")
                await_results(application, auditor, shop.orders)
                time.sleep(choices.uniform(0, 0.2))  # Varies the step that is interrupted.
                print(f"Killing {victim} after {len(auditor.counted)} results")
                crash(victim, broker, application, state_dir)
            await_results(application, auditor, shop.orders)
        await_results(application, auditor, shop.orders)

        with Connection(broker) as raw:
            for topic in ("orders", "payments"):
                ends = dict(enumerate(raw.list_offsets(topic, PARTITIONS, LATEST)))
                application.run_until(
                    lambda topic=topic, ends=ends: raw.committed("totals", topic) == ends,
                    f"the offsets of {topic}",
                )
            application.run_until(lambda: is_repartition_topic_purged(raw), "DeleteRecords")

        broker.restart()
        with Auditor(broker, shop.orders) as late_auditor:
            await_results(application, late_auditor, shop.orders)
