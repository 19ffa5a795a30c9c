"""Restores from MinIO, with the data directory gone or the old broker still running."""

import re
import shutil
import subprocess

import pytest
from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import ConfigResource

from tests.clients.support import IS_FULL, PATIENCE_S, seeded_random, wait_until
from tests.clients.support.confluent import Loop, new_admin, new_consumer, new_producer, produce_all
from tests.clients.support.raw import Connection, Error
from tests.clients.support.transactions import Producer, committed_values, stable_offset
from tests.tiering.support.places import await_eviction
from tools.brokers import BrokerError, varved_path

POINT_COUNT = "varve_restore_points_total"
ACCOUNT_COUNT = 6


@pytest.fixture
def settings(tiered):
    few = {"offsets.topic.num.partitions": 2, "transaction.state.log.num.partitions": 2}
    only_points = {"bucket.upload.interval.ms": -1, "bucket.restore.point.interval.ms": 200}
    return tiered | few | only_points | {"snapshot.undo.ms": 0}


@pytest.fixture
def restore(new_broker):
    def start(settings, *flags):
        broker = new_broker(settings)
        broker.arguments = ["--restore", *flags]
        broker.start()
        return broker

    return start


def await_point(broker):
    """The first one may have begun before the call."""
    count = broker.metrics()[POINT_COUNT]
    wait_until(lambda: broker.metrics()[POINT_COUNT] >= count + 2, "a restore point")


def lose(broker):
    broker.kill()
    shutil.rmtree(broker.data_dir)


def test_a_lost_broker_returns_with_its_topics_settings_records_and_offsets(start_broker, settings):
    broker = start_broker(settings)
    values = [bytes([number]) * 300_000 for number in range(3)]
    with Connection(broker) as raw:
        raw.create_topic("t", 2, {"retention.bytes": 123_456_789})
        raw.append("t", values, partition=1)
        raw.commit("g", "t", {0: 0, 1: 2})
        before = raw.call("Metadata", 12, topics=[{"name": "t"}])
        producer_id = raw.call("InitProducerId", 4, transactional_id=None).producer_id
    await_point(broker)
    lose(broker)
    with pytest.raises(BrokerError, match=r"is empty, but bucket .* start with --restore"):
        broker.start()

    broker.arguments = ["--restore"]
    broker.start()
    assert re.search(r"restore point of 20.*Z, which is 0h\d\dm\d\ds old", broker.log_text())
    for added in ([], [b"new"]):
        with Connection(broker) as raw:
            assert list(raw.read_values("t", 1).values()) == values + added
            assert raw.committed("g", "t") == {0: 0, 1: 2}
            after = raw.call("Metadata", 12, topics=[{"name": "t"}])
            assert raw.call("InitProducerId", 4, transactional_id=None).producer_id > producer_id
            raw.append("t", [b"new"], partition=1)
        broker.kill()
        broker.start()
    (old,), (new,) = before.topics, after.topics
    assert (after.cluster_id, new.topic_id) == (before.cluster_id, old.topic_id)
    assert new.partitions[1].leader_epoch > old.partitions[1].leader_epoch
    admin, resource = new_admin(broker), ConfigResource("topic", "t")
    assert admin.describe_configs([resource])[resource].result()["retention.bytes"].value == (
        "123456789"
    )


@pytest.mark.parametrize("is_v2", [False, True])
def test_a_producer_cannot_commit_the_half_of_a_transaction_that_the_point_has(
    start_broker, restore, settings, is_v2
):
    broker = start_broker(settings | {"bucket.restore.point.interval.ms": 3_600_000})
    with Connection(broker) as raw:
        raw.create_topic("t")
        producer = Producer(broker, raw, "t", is_v2)
        producer.write(b"whole")
        producer.write_offset("g", 1)
        assert producer.end(commit=True) == Error.NONE
        producer.write(b"half")
        producer.write_offset("g", 2)
    broker.stop()
    with Connection(restore(settings)) as raw:
        producer.raw = raw
        raw.call("FindCoordinator", 2, key="t", key_type=1)
        assert producer.end(commit=True) == Error.INVALID_PRODUCER_ID_MAPPING
        assert stable_offset(raw, "t") == raw.offsets("t").stop
        wait_until(lambda: committed_values(raw, "t") == [b"whole"], "the download")
        assert raw.committed("g", "t") == {0: 1}


def test_running_clients_go_on_and_miss_no_new_record(start_broker, settings):
    broker = start_broker(settings | {"bucket.restore.point.interval.ms": 3_600_000})
    with Connection(broker) as raw:
        raw.create_topic("t")
    producer, consumer = new_producer(broker), new_consumer(broker, "g")
    produce_all(producer, "t", {0: [b"kept"]})
    broker.restart()
    wait_until(lambda: broker.metrics()[POINT_COUNT], "the point of the start")
    produce_all(producer, "t", {0: [b"lost"] * 3})
    consumer.assign([TopicPartition("t", 0, 0)])
    assert [each.value() for each in consumer.consume(4, PATIENCE_S)][-1] == b"lost"
    lose(broker)
    broker.arguments = ["--restore"]
    broker.start()
    new = [b"new %d" % number for number in range(5)]
    produce_all(producer, "t", {0: new})
    seen = []
    while new[-1] not in seen:
        message = consumer.poll(PATIENCE_S)
        assert not message.error() or not message.error().fatal()
        seen += [] if message.error() else [message.value()]
    consumer.close()
    assert seen[-len(new) :] == new


class Teller(Loop):
    """Each transaction moves an amount between two partitions, and commits its number + 1."""

    def __init__(self, broker, number):
        super().__init__()
        self.number, self.count, self._random = number, 0, seeded_random()
        self._producer = new_producer(broker, {"transactional.id": f"t{number}", "linger.ms": 0})
        self._producer.init_transactions(PATIENCE_S)
        consumer = new_consumer(broker, "tellers")
        self._group = consumer.consumer_group_metadata()
        consumer.close()

    def step(self):
        producer, amount = self._producer, self._random.randrange(1, 1000)
        producer.begin_transaction()
        for change in (amount, -amount):
            value = f"{self.number} {self.count} {change}"
            producer.produce("bank", value, partition=self._random.randrange(ACCOUNT_COUNT))
            producer.flush(PATIENCE_S)
        done = [TopicPartition("input", self.number, self.count + 1)]
        producer.send_offsets_to_transaction(done, self._group, PATIENCE_S)
        if self._random.random() < 0.2:
            producer.abort_transaction(PATIENCE_S)
        else:
            producer.commit_transaction(PATIENCE_S)
            self.count += 1

    def finish(self):
        pass


def audit(broker):
    """Checks the books, and returns how many transfers each teller has in them."""
    consumer = new_consumer(broker, "audit", {"enable.partition.eof": True})
    consumer.assign([TopicPartition("bank", each, 0) for each in range(ACCOUNT_COUNT)])
    changes, ended = {}, set()
    while len(ended) < ACCOUNT_COUNT:
        message = consumer.poll(PATIENCE_S)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            ended.add(message.partition())
        else:
            teller, number, change = map(int, message.value().split())
            changes.setdefault((teller, number), []).append(change)
    consumer.close()
    with Connection(broker) as raw:
        counts = raw.committed("tellers", "input")
        assert all(
            stable_offset(raw, "bank", each) == raw.offsets("bank", each).stop
            for each in range(ACCOUNT_COUNT)
        )
    assert all(len(pair) == 2 and sum(pair) == 0 for pair in changes.values()), changes
    assert set(changes) == {(teller, n) for teller, count in counts.items() for n in range(count)}
    return counts


@pytest.mark.concurrent
def test_every_restore_point_balances_and_its_offsets_match_its_output(
    start_broker, restore, settings
):
    broker = start_broker(settings)
    with Connection(broker) as raw:
        raw.create_topic("bank", ACCOUNT_COUNT)
        raw.create_topic("input", 2)
    with Teller(broker, 0) as first, Teller(broker, 1) as second:
        wait_until(lambda: first.check().count and second.check().count, "the first transfers")
        for round_number in reversed(range(40 if IS_FULL else 3)):
            least = {each.number: each.check().count for each in (first, second)}
            await_point(broker)
            restored = restore(settings, *(["--read-only"] if round_number else []))
            counts = audit(restored)
            assert all(counts[teller] >= count for teller, count in least.items())
            if round_number:
                restored.stop()
    await_point(restored)
    lose(restored)
    assert audit(restore(settings)) == counts


def test_the_old_broker_can_no_longer_harm_the_bucket(start_broker, restore, settings):
    old = start_broker(settings | {"bucket.sweep.grace.ms": 0, "checkpoint.interval.ms": 100})
    with Connection(old) as raw:
        raw.create_topic("t")
        raw.append("t", [b"kept"])
        await_eviction(raw, "t")
        await_point(old)
        new = restore(settings)
        raw.delete_topic("t")
    wait_until(lambda: "which was restored from it" in old.log_text(), "the old one to notice")
    old.stop()
    with pytest.raises(BrokerError, match="can no longer use it"):
        old.start()
    lose(new)
    with Connection(restore(settings)) as raw:
        assert raw.read_values("t") == {0: b"kept"}


def test_a_drill_only_reads(start_broker, restore, settings, proxy):
    production = start_broker(settings)
    with Connection(production) as raw:
        raw.create_topic("t")
        raw.append("t", [b"a"])
    await_point(production)
    drill = restore(settings | {"bucket.endpoint": proxy.endpoint}, "--read-only")
    with Connection(drill) as raw:
        raw.append("t", [b"b"])
        assert raw.read_values("t") == {0: b"a", 1: b"b"}
        raw.delete_topic("t")
    drill.stop()
    assert {each.method for each in proxy.requests} == {"GET"}
    await_point(production)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--read-only"], "--read-only needs --restore"),
        (["--restore"], "--restore needs a bucket"),
        (["--restore=yes"], "--restore takes no value"),
    ],
)
def test_a_wrong_use_of_the_flags_is_named(tmp_path, flags, message):
    command = [varved_path(), *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr
