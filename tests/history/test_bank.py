"""Transactions move amounts between accounts, and commit their input offsets. However a snapshot or
a fork falls among them, it balances, and its offsets match its output."""

from collections import Counter
from contextlib import ExitStack

from confluent_kafka import TopicPartition

from tests.clients.support import IS_FULL, PATIENCE_S, confluent, seeded_random, wait_until
from tests.clients.support.raw import Connection
from tests.history.support import committed_values, numbered

TELLER_COUNT = 3
ACCOUNT_COUNT = 6
BOOKS = ("debits", "credits")


class Teller(confluent.Loop):
    """Books the orders of one partition, each in a transaction, and aborts some at first."""

    def __init__(self, broker, index, generator):
        super().__init__()
        self.index, self.generator, self.done_count = index, generator, 0
        self.producer = confluent.new_producer(
            broker, {"transactional.id": f"teller-{index}", "linger.ms": 0}
        )
        self.consumer = confluent.new_consumer(broker, "tellers")
        self.producer.init_transactions(PATIENCE_S)

    def step(self):
        amount = self.generator.randrange(1, 100)
        self.producer.begin_transaction()
        for book in BOOKS:
            entry = f"{self.index} {self.done_count} {amount}"
            self.producer.produce(book, entry, partition=self.generator.randrange(ACCOUNT_COUNT))
            self.producer.flush(PATIENCE_S)
        position = [TopicPartition("orders", self.index, self.done_count + 1)]
        self.producer.send_offsets_to_transaction(
            position, self.consumer.consumer_group_metadata(), PATIENCE_S
        )
        if self.generator.random() < 0.2:
            self.producer.abort_transaction(PATIENCE_S)
        else:
            self.producer.commit_transaction(PATIENCE_S)
            self.done_count += 1

    def finish(self):
        self.consumer.close()


def entries(raw, topic):
    values = [each for at in range(ACCOUNT_COUNT) for each in committed_values(raw, topic, at)]
    return sorted(tuple(map(int, each.split())) for each in values)


def audit(raw, debits, credits_):
    """Returns how many orders each teller has booked."""
    booked = entries(raw, debits)
    assert booked == entries(raw, credits_)
    counts = Counter(teller for teller, _, _ in booked)
    assert [each[:2] for each in booked] == [
        (teller, order) for teller in sorted(counts) for order in range(counts[teller])
    ]
    return dict(counts)


def test_every_snapshot_and_its_forks_balance_and_match_their_offsets(varve, api, raw):
    generator = seeded_random()
    raw.create_topic("orders", TELLER_COUNT)
    for index in range(TELLER_COUNT):
        raw.append("orders", numbered(range(100)), index)
    for book in BOOKS:
        raw.create_topic(book, ACCOUNT_COUNT)
    names = [f"s{each}" for each in range(100 if IS_FULL else 12)]

    with ExitStack() as stack:
        tellers = [
            stack.enter_context(Teller(varve, index, generator)) for index in range(TELLER_COUNT)
        ]

        def total():
            return sum(each.check().done_count for each in tellers)

        wait_until(lambda: all(each.check().done_count for each in tellers), "each teller")
        for name in names:
            wait_until(lambda before=total(): total() > before, "a transaction")  # noqa: B008
            api.snapshot(name)
    varve.kill()
    varve.start()

    with Connection(varve) as again:
        totals = []
        for name in names:
            for book in BOOKS:
                api.fork(book, f"{book}-{name}", snapshot=name)
            booked = audit(again, *(f"{book}-{name}" for book in BOOKS))
            for topic in ("orders", *BOOKS):
                api.rewind(topic, snapshot=name, groups=True)
            assert again.committed("tellers", "orders") == booked
            assert audit(again, *BOOKS) == booked
            totals.append(sum(booked.values()))
    assert totals == sorted(totals)
    assert totals[0] < totals[-1]
