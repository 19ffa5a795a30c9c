"""Follows docs/migration.md: MirrorMaker 2 copies a real Kafka into Varve, and a group moves."""

import re

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition

from tests.clients.support import PATIENCE_S, batches, wait_until
from tests.clients.support.batches import Record
from tests.clients.support.confluent import new_consumer, new_producer
from tests.clients.support.raw import LATEST, Connection, Error
from tests.ecosystem import jvm
from tools import toolbox
from tools.brokers import Kafka

PAGE = (toolbox.ROOT / "docs" / "migration.md").read_text()
TOPIC_RESOURCE, SET_ON_TOPIC = 2, 1
PARTITION_COUNTS = {"events": 3, "profiles": 1, "ledger": 1}
CONFIGS = {
    "events": {"retention.ms": "864000000", "max.message.bytes": "2000000"},
    "profiles": {"cleanup.policy": "compact", "min.compaction.lag.ms": "3600000"},
    "ledger": {},
}
NOT_CARRIED = {"message.timestamp.type": "LogAppendTime", "min.insync.replicas": "1"}

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    jvm.libraries(toolbox.KAFKA_BROKER)
    settings = {
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        "log.retention.ms": -1,  # A default of the broker's, which is not carried.
    }
    with Kafka(tmp_path / "kafka", settings) as kafka:
        yield kafka
        kafka.kill()


def mirror_maker(folder, source, target):
    """Has the page's properties and arguments. Only the addresses differ."""
    (properties,) = re.findall(r"```properties\n(.*?)```", PAGE, re.DOTALL)
    (arguments,) = re.findall(r"connect-mirror-maker.sh mirror.properties (.*)", PAGE)
    properties = properties.replace("kafka-host:9092", source.bootstrap)
    path = folder / "mirror.properties"
    path.write_text(properties.replace("varve-host:9092", target.bootstrap))
    main_class = "org.apache.kafka.connect.mirror.MirrorMaker"
    return jvm.Service(folder, jvm.libraries(jvm.CONNECT), main_class, path, *arguments.split())


def add_events(raw, label):
    for partition, codec in enumerate(("none", "lz4", "zstd")):
        headers = (("trace", bytes([partition, 255])),)
        records = [Record(b"%s %d" % (label, at), b"key %d" % at, headers) for at in range(100)]
        raw.append("events", records, partition, codec=codec, timestamp=batches.now_ms() - 60_000)


def fill(kafka, raw):
    """Leaves holes in Kafka's offsets, so that the copy's differ."""
    for topic, count in PARTITION_COUNTS.items():
        raw.create_topic(topic, count, NOT_CARRIED if topic == "ledger" else CONFIGS[topic])
    add_events(raw, b"early")
    trimmed = [{"name": "events", "partitions": [{"partition_index": 0, "offset": 40}]}]
    raw.call("DeleteRecords", 2, topics=trimmed, timeout_ms=60_000)
    raw.append("profiles", [Record(b"old", b"a"), Record(b"new", b"a"), Record(None, b"b")])

    producer = new_producer(kafka, {"transactional.id": "clerk"})
    producer.init_transactions(PATIENCE_S)
    for value in (b"kept", b"aborted", b"also kept"):
        producer.begin_transaction()
        producer.produce("ledger", value)
        producer.flush(PATIENCE_S)
        end = producer.abort_transaction if value == b"aborted" else producer.commit_transaction
        end(PATIENCE_S)
    wait_until(lambda: raw.offsets("ledger").stop == 6, "the last marker")


def read_to_end(consumer: Consumer, partition_count):
    """Returns all that a copy must keep of each record, in order within each partition."""
    found, ended = [], set()

    def poll():
        for each in consumer.consume(1000, 0.05):
            if each.error() is None:
                fields = (each.key(), each.value(), each.headers(), each.timestamp()[1])
                found.append((each.topic(), each.partition(), *fields))
            elif each.error().code() == KafkaError._PARTITION_EOF:
                ended.add((each.topic(), each.partition()))
        return len(ended) == partition_count

    wait_until(poll, "the end of each partition")
    consumer.close()
    return sorted(found, key=lambda record: record[:2])


def contents(broker):
    consumer = new_consumer(broker, "checker", {"enable.partition.eof": True})
    partitions = [(t, at) for t, count in PARTITION_COUNTS.items() for at in range(count)]
    consumer.assign([TopicPartition(*each, 0) for each in partitions])
    return read_to_end(consumer, len(partitions))


def resume(broker, group):
    """Returns the partition and value of each event that a new member of the group is given."""
    consumer = new_consumer(broker, group, {"enable.partition.eof": True})
    consumer.subscribe(["events"])
    return [(each[1], each[3]) for each in read_to_end(consumer, PARTITION_COUNTS["events"])]


def partition_counts(raw):
    topics = raw.call("Metadata", 12, topics=None).topics
    return {each.name: len(each.partitions) for each in topics if not each.is_internal}


def own_configs(raw, topic):
    asked = {"resource_type": TOPIC_RESOURCE, "resource_name": topic, "configuration_keys": None}
    (result,) = raw.call("DescribeConfigs", 4, resources=[asked]).results
    return {each.name: each.value for each in result.configs if each.config_source == SET_ON_TOPIC}


def set_config(raw, topic, name, value):
    change = {"name": name, "config_operation": 0, "value": value}
    asked = {"resource_type": TOPIC_RESOURCE, "resource_name": topic, "configs": [change]}
    (result,) = raw.call("IncrementalAlterConfigs", 1, resources=[asked]).responses
    assert result.error_code == Error.NONE


def ends(raw, topic):
    return dict(enumerate(raw.list_offsets(topic, range(PARTITION_COUNTS[topic]), LATEST)))


def test_the_recipe_moves_topics_configs_and_groups(source, varve, tmp_path):
    with Connection(source) as old, Connection(varve) as new:
        fill(source, old)
        old.commit("behind", "events", {0: 70, 1: 70, 2: 70})
        old.commit("paused", "events", ends(old, "events"))
        old.commit("current", "events", ends(old, "events"))
        old.commit("current", "ledger", ends(old, "ledger"))

        with mirror_maker(tmp_path, source, varve) as mirror:
            backlog = {0: 60, 1: 100, 2: 100}
            mirror.run_until(lambda: new.committed("paused", "events") == backlog, "the backlog")

            # The applications go on using Kafka during the copy, and then stop.
            add_events(old, b"late")
            set_config(old, "profiles", "delete.retention.ms", "1234567")
            configs = CONFIGS | {
                "profiles": CONFIGS["profiles"] | {"delete.retention.ms": "1234567"}
            }
            old.commit("current", "events", ends(old, "events"))

            expected = {"events": {0: 160, 1: 200, 2: 200}, "ledger": {0: 2}}
            mirror.run_until(
                lambda: {each: new.committed("current", each) for each in expected} == expected,
                "the offsets of a group with no lag",
            )
            mirror.run_until(
                lambda: {each: own_configs(new, each) for each in configs} == configs, "the configs"
            )
            mirror.run_until(lambda: ends(new, "profiles") == {0: 3}, "the profiles")
            assert mirror.logged("ERROR") == []
            mirror.stop()

        assert partition_counts(old) == PARTITION_COUNTS, "something was written to Kafka"
        copy = contents(varve)
        assert copy == contents(source)
        assert [each[3] for each in copy if each[0] == "ledger"] == [b"kept", b"also kept"]

        (pattern,) = re.findall(r"--topic '(.*)'", PAGE)
        for topic in partition_counts(new):
            if re.fullmatch(pattern, topic):
                new.delete_topic(topic)
        assert partition_counts(new) == PARTITION_COUNTS

        new.append("events", [b"after the move"], 1)
    assert resume(varve, "current") == [(1, b"after the move")]
    late = [(partition, b"late %d" % at) for partition in range(3) for at in range(100)]
    assert [each for each in resume(varve, "paused") if each[1] != b"after the move"] == late
    # A group that was behind may have no offsets, so this rests on auto.offset.reset=earliest.
    early = [(partition, b"early %d" % at) for partition in range(3) for at in range(70, 100)]
    assert set(resume(varve, "behind")) >= {*early, *late}
