"""Administration through the clients' own admin APIs."""

import pytest
from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from tests.clients.drivers import java_command, run
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.batches import now_ms
from tests.clients.support.confluent import new_admin, new_consumer, new_producer, produce_all
from tests.clients.support.raw import Connection, Error


@pytest.fixture
def admin(broker):
    return new_admin(broker)


def only(futures):
    (future,) = futures.values()
    return future.result(PATIENCE_S)


def error_of(futures):
    with pytest.raises(KafkaException) as caught:
        only(futures)
    return Error(caught.value.args[0].code())


def partition_count(admin, topic):
    found = admin.list_topics(timeout=PATIENCE_S).topics.get(topic)
    return len(found.partitions) if found else 0


def own_configs(admin, topic):
    entries = only(admin.describe_configs([ConfigResource("topic", topic)])).values()
    own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    return {each.name: each.value for each in entries if each.source == own}


def alter(admin, topic, operation, key, value=None):
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType[operation])
    return admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[entry])]
    )


def test_a_topic_is_created_grown_and_deleted(broker, admin, raw, name):
    only(admin.create_topics([NewTopic(name, 2)]))
    wait_until(lambda: partition_count(admin, name) == 2, "the topic")
    assert error_of(admin.create_topics([NewTopic(name, 2)])) == Error.TOPIC_ALREADY_EXISTS
    first_id = str(only(admin.describe_topics(TopicCollection([name]))).topic_id)

    only(admin.create_partitions([NewPartitions(name, 5)]))
    wait_until(lambda: partition_count(admin, name) == 5, "more partitions")
    assert error_of(admin.create_partitions([NewPartitions(name, 4)])) == Error.INVALID_PARTITIONS
    produce_all(new_producer(broker), name, {0: [b"old"], 4: [b"new"]})
    assert raw.read_values(name, 4) == {0: b"new"}
    raw.commit(name, name, {0: 1})

    only(admin.delete_topics([name]))
    wait_until(lambda: partition_count(admin, name) == 0, "the topic to go")
    assert error_of(admin.delete_topics([name])) == Error.UNKNOWN_TOPIC_OR_PARTITION
    wait_until(lambda: raw.committed(name, name) == {}, "its offsets to go")

    raw.create_topic(name)
    assert str(only(admin.describe_topics(TopicCollection([name]))).topic_id) != first_id
    assert raw.append(name, [b"afresh"]) == 0


@pytest.mark.parametrize(
    ("topic", "configs", "expected"),
    [
        ("../escape", {}, Error.INVALID_TOPIC_EXCEPTION),
        ("x'); DROP TABLE topics; --", {}, Error.INVALID_TOPIC_EXCEPTION),
        ("n" * 250, {}, Error.INVALID_TOPIC_EXCEPTION),
        ("refused", {"retention.ms": "soon"}, Error.INVALID_CONFIG),
        ("refused", {"no.such.key": "1"}, Error.INVALID_CONFIG),
    ],
    ids=["path", "sql", "long", "bad-value", "bad-key"],
)
def test_a_refused_topic_is_not_created(admin, topic, configs, expected):
    assert error_of(admin.create_topics([NewTopic(topic, 1, config=configs)])) == expected
    assert partition_count(admin, topic) == 0


def test_a_producer_creates_the_topic_that_it_needs(broker, raw, name):
    produce_all(new_producer(broker), name, {0: [b"first"]})
    assert raw.read_values(name) == {0: b"first"}


def test_configs_are_altered_and_take_effect(broker, admin, raw, name):
    raw.create_topic(name, configs={"retention.ms": 86_400_000})
    only(alter(admin, name, "SET", "max.message.bytes", "1000"))
    only(alter(admin, name, "APPEND", "cleanup.policy", "compact"))
    only(alter(admin, name, "DELETE", "retention.ms"))
    assert error_of(alter(admin, name, "SET", "segment.bytes", "-5")) == Error.INVALID_CONFIG

    expected = {"max.message.bytes": "1000", "cleanup.policy": "delete,compact"}
    wait_until(lambda: own_configs(admin, name) == expected, "the new configs")
    producer, errors = new_producer(broker), []
    producer.produce(name, bytes(2000), b"key", on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE_S)
    assert [each.code() for each in errors] == [Error.MESSAGE_TOO_LARGE]


def test_records_are_deleted_and_found_by_time(admin, raw, topic):
    began_ms = now_ms() - 10_000
    for at in range(3):
        raw.append(topic, [b"a", b"b", b"c"], timestamp=began_ms + at * 1000)

    def offset(spec):
        return only(admin.list_offsets({TopicPartition(topic, 0): spec})).offset

    assert offset(OffsetSpec.for_timestamp(began_ms + 1500)) == 6
    assert offset(OffsetSpec.for_timestamp(began_ms + 2001)) == -1
    assert offset(OffsetSpec.max_timestamp()) == 6
    assert only(admin.delete_records([TopicPartition(topic, 0, 4)])).low_watermark == 4
    assert (offset(OffsetSpec.earliest()), offset(OffsetSpec.latest())) == (4, 9)
    assert raw.fetch(topic, 3).error_code == Error.OFFSET_OUT_OF_RANGE
    assert list(raw.read_values(topic)) == [4, 5, 6, 7, 8]
    beyond = admin.delete_records([TopicPartition(topic, 0, 10)])
    assert error_of(beyond) == Error.OFFSET_OUT_OF_RANGE


def test_a_group_is_listed_described_reset_and_deleted(broker, admin, raw, topic):
    def states():
        listed = admin.list_consumer_groups().result(PATIENCE_S).valid
        return {each.group_id: each.state for each in listed}

    group = topic
    raw.append(topic, [b"a", b"b", b"c"])
    consumer = new_consumer(broker, group, {"client.id": "reader"})
    consumer.subscribe([topic])
    assert len(consumer.consume(3, PATIENCE_S)) == 3
    consumer.commit(asynchronous=False)

    assert states()[group] == ConsumerGroupState.STABLE
    (member,) = only(admin.describe_consumer_groups([group])).members
    assert (member.client_id, member.host) == ("reader", "/127.0.0.1")
    assert member.assignment.topic_partitions == [TopicPartition(topic, 0)]
    listed = only(admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    assert [(each.topic, each.offset) for each in listed.topic_partitions] == [(topic, 3)]
    assert error_of(admin.delete_consumer_groups([group])) == Error.NON_EMPTY_GROUP

    consumer.close()
    wait_until(lambda: states()[group] == ConsumerGroupState.EMPTY, "the member to leave")
    reset = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, 1)])
    only(admin.alter_consumer_group_offsets([reset]))
    assert raw.committed(group, topic) == {0: 1}
    only(admin.delete_consumer_groups([group]))
    assert group not in states()
    assert raw.committed(group, topic) == {}


def test_the_java_admin_client_works(broker, name):
    printed = run([*java_command("AdminTour"), broker.bootstrap, name]).decode().splitlines()
    assert printed == [
        f"cluster: [{broker.port}] controller {broker.port}",
        "partitions: 3",
        "retention.ms: 3600000 DYNAMIC_TOPIC_CONFIG",
        "broker's num.partitions: 1",
        "offsets: 2 to 5",
        "committed: 4",
        "group: Empty, listed true",
        "after deletion: UnknownTopicOrPartitionException",
    ]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_what_was_administered_outlasts_the_process(varve, admin, raw, ending):
    def snapshot(client):
        cluster_id = client.describe_cluster().result(PATIENCE_S).cluster_id
        topic_id = str(only(client.describe_topics(TopicCollection(["kept"]))).topic_id)
        counts = partition_count(client, "kept"), partition_count(client, "gone")
        return cluster_id, topic_id, counts, own_configs(client, "kept")

    raw.create_topic("kept", 1, {"retention.ms": -1})
    raw.create_topic("gone")
    raw.append("kept", [b"a", b"b", b"c"])
    raw.commit("kept", "kept", {0: 2})
    raw.commit("gone", "kept", {0: 1})
    only(admin.create_partitions([NewPartitions("kept", 3)]))
    only(alter(admin, "kept", "SET", "segment.ms", "60000"))
    only(admin.delete_records([TopicPartition("kept", 0, 2)]))
    only(admin.delete_topics(["gone"]))
    only(admin.delete_consumer_groups(["gone"]))
    before = snapshot(admin)
    assert before[2:] == ((3, 0), {"retention.ms": "-1", "segment.ms": "60000"})

    getattr(varve, ending)()
    varve.start()

    assert snapshot(new_admin(varve)) == before
    with Connection(varve) as again:
        assert again.read_values("kept") == {2: b"c"}
        assert (again.committed("kept", "kept"), again.committed("gone", "kept")) == ({0: 2}, {})
