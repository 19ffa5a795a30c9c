"""The details of the requests about topics, configs and the cluster."""

import shutil
import uuid

import pytest

from tests.clients.support.raw import Connection, Error
from tools.brokers import BrokerError

TOPIC, BROKER, GROUP = 2, 4, 32
SET, DELETE, APPEND, SUBTRACT = range(4)


def create(raw, *topics, version=7, **fields):
    filled = [{"num_partitions": -1, "replication_factor": -1, **each} for each in topics]
    return raw.call("CreateTopics", version, topics=filled, timeout_ms=60_000, **fields).topics


def look_up(raw, name):
    asked = [{"name": name}]
    return raw.call("Metadata", 12, topics=asked, allow_auto_topic_creation=False).topics[0]


def describe(raw, kind, name, keys=None, version=4, **fields):
    resource = {"resource_type": kind, "resource_name": name, "configuration_keys": keys}
    return raw.call("DescribeConfigs", version, resources=[resource], **fields).results[0]


def edit(raw, name, *edits, kind=TOPIC, **fields):
    configs = [{"config_operation": op, "name": key, "value": value} for op, key, value in edits]
    resource = {"resource_type": kind, "resource_name": name, "configs": configs}
    return raw.call("IncrementalAlterConfigs", 1, resources=[resource], **fields).responses[0]


def own_configs(raw, name):
    return {c.name: c.value for c in describe(raw, TOPIC, name).configs if c.config_source == 1}


def placed(*brokers_by_partition):
    return [{"partition_index": index, "broker_ids": ids} for index, ids in brokers_by_partition]


def test_metadata_answers_at_every_version(broker, raw, name):
    raw.create_topic(name, 2)
    for version in range(14):
        reply = raw.call("Metadata", version, topics=[{"name": name}, {"name": name}])
        assert [(each.node_id, each.port) for each in reply.brokers] == [(1, broker.port)]
        (topic,) = reply.topics
        assert sorted((p.partition_index, p.leader_id) for p in topic.partitions) == [
            (0, 1),
            (1, 1),
        ]
    assert name in [each.name for each in raw.call("Metadata", 0, topics=[]).topics]
    assert name in [each.name for each in raw.call("Metadata", 1, topics=None).topics]
    assert not raw.call("Metadata", 1, topics=[]).topics


def test_metadata_finds_topics_by_id_and_names_what_is_wrong(raw, name):
    raw.create_topic(name)
    asked = [
        {"name": None, "topic_id": each} for each in (look_up(raw, name).topic_id, uuid.uuid4())
    ]
    reply = raw.call("Metadata", 12, topics=asked, include_topic_authorized_operations=True)
    found = {each.name: each for each in reply.topics}
    assert found[name].error_code == Error.NONE
    assert found[None].error_code == Error.UNKNOWN_TOPIC_ID
    assert look_up(raw, f"{name}-not").error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert look_up(raw, "a b").error_code == Error.INVALID_TOPIC_EXCEPTION


def test_metadata_creates_a_topic_before_it_answers(varve, raw, name):
    reply = raw.call("Metadata", 3, topics=[{"name": each} for each in ("a.b", "..", "a_b", name)])
    assert [each.error_code for each in reply.topics] == [0, 17, 17, 0]
    assert len(reply.topics[3].partitions) == 1


@pytest.mark.settings({"auto.create.topics.enable": False, "delete.topic.enable": False})
def test_creation_and_deletion_can_be_turned_off(raw, name):
    (unknown,) = raw.call("Metadata", 3, topics=[{"name": name}]).topics
    assert unknown.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    raw.create_topic(name)
    for version, expected in (2, Error.INVALID_REQUEST), (3, Error.TOPIC_DELETION_DISABLED):
        reply = raw.call("DeleteTopics", version, topic_names=[name], timeout_ms=60_000)
        assert reply.responses[0].error_code == expected


def test_bad_creations_get_kafkas_errors(raw, topic, name):
    cases = [
        ({"name": topic}, Error.TOPIC_ALREADY_EXISTS),
        ({"name": "x" * 250}, Error.INVALID_TOPIC_EXCEPTION),
        ({"name": ""}, Error.INVALID_TOPIC_EXCEPTION),
        ({"num_partitions": 0}, Error.INVALID_PARTITIONS),
        ({"num_partitions": -2}, Error.INVALID_PARTITIONS),
        ({"num_partitions": 2**31 - 1}, Error.POLICY_VIOLATION),
        ({"replication_factor": 0}, Error.INVALID_REPLICATION_FACTOR),
        ({"configs": [{"name": "retention.ms", "value": None}]}, Error.INVALID_CONFIG),
        ({"configs": [{"name": "segment.bytes", "value": "1"}]}, Error.INVALID_CONFIG),
        ({"assignments": placed((0, [1])), "num_partitions": 1}, Error.INVALID_REQUEST),
        ({"assignments": placed((1, [1]))}, Error.INVALID_REPLICA_ASSIGNMENT),
        ({"assignments": placed((0, [2]))}, Error.INVALID_REPLICA_ASSIGNMENT),
        ({"assignments": placed((0, []))}, Error.INVALID_REPLICA_ASSIGNMENT),
    ]
    new = f"{name}-new"
    for fields, expected in cases:
        (result,) = create(raw, {"name": new, **fields})
        assert result.error_code == expected, fields
        assert result.error_message
    assert [each.error_code for each in create(raw, *[{"name": new}] * 2)] == [
        Error.INVALID_REQUEST
    ]
    assert look_up(raw, new).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_a_dry_run_describes_the_topic_and_creates_nothing(raw, name):
    asked = {"name": name, "assignments": placed((1, [1]), (0, [1]))}
    asked["configs"] = [{"name": "retention.ms", "value": "5"}]
    (result,) = create(raw, asked, validate_only=True)
    assert (result.error_code, result.num_partitions, result.replication_factor) == (0, 2, 1)
    configs = {each.name: (each.value, each.config_source) for each in result.configs}
    assert (configs["retention.ms"], configs["cleanup.policy"]) == (("5", 1), ("delete", 5))
    assert look_up(raw, name).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_topics_are_deleted_by_name_or_by_id(raw, topic):
    def delete(*asked):
        return raw.call("DeleteTopics", 6, topics=list(asked), timeout_ms=60_000).responses

    by_id = {"name": None, "topic_id": look_up(raw, topic).topic_id}
    for asked in [{**by_id, "name": topic}], [{"name": None}], [by_id, by_id]:
        assert [each.error_code for each in delete(*asked)] == [Error.INVALID_REQUEST]
    assert {each.name: each.error_code for each in delete({"name": ""}, {"name": None})} == {
        "": Error.UNKNOWN_TOPIC_OR_PARTITION,
        None: Error.INVALID_REQUEST,
    }
    assert [(each.error_code, each.name) for each in delete(by_id)] == [(Error.NONE, topic)]
    assert delete(by_id)[0].error_code == Error.UNKNOWN_TOPIC_ID
    assert delete({"name": topic})[0].error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_partitions_are_only_added(raw, name):
    def grow(count, assignments=None, topic=name, **fields):
        asked = [{"name": topic, "count": count, "assignments": assignments}]
        reply = raw.call("CreatePartitions", 3, topics=asked, timeout_ms=60_000, **fields)
        return reply.results[0].error_code

    raw.create_topic(name, 2)
    assert grow(1) == grow(2) == Error.INVALID_PARTITIONS
    assert grow(3, topic="absent") == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert grow(3, []) == grow(3, [{"broker_ids": [2]}]) == Error.INVALID_REPLICA_ASSIGNMENT
    assert grow(9, validate_only=True) == grow(3, [{"broker_ids": [1]}]) == Error.NONE
    assert grow(3) == Error.INVALID_PARTITIONS


def test_bad_config_edits_get_kafkas_errors(raw, topic):
    cases = [
        ([(SET, "no.such.key", "1")], Error.INVALID_CONFIG),
        ([(SET, "retention.ms", "soon")], Error.INVALID_CONFIG),
        ([(APPEND, "retention.ms", "1")], Error.INVALID_CONFIG),
        ([(SET, "retention.ms", None)], Error.INVALID_REQUEST),
        ([(SET, "retention.ms", "1"), (DELETE, "retention.ms", None)], Error.INVALID_REQUEST),
        ([(DELETE, "no.such.key", None)], Error.NONE),
    ]
    for edits, expected in cases:
        assert edit(raw, topic, *edits).error_code == expected, edits
    good = (SET, "retention.ms", "1")
    assert edit(raw, topic, good, validate_only=True).error_code == Error.NONE
    assert edit(raw, "absent", good).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert edit(raw, "1", (SET, "node.id", "2"), kind=BROKER).error_code == Error.INVALID_REQUEST
    assert own_configs(raw, topic) == {}


def test_alter_configs_resets_what_it_omits(varve, raw, topic):
    edit(raw, topic, (APPEND, "cleanup.policy", "compact"), (SET, "segment.ms", "9"))
    assert own_configs(raw, topic) == {"cleanup.policy": "delete,compact", "segment.ms": "9"}
    resource = {"resource_type": TOPIC, "resource_name": topic}
    resource["configs"] = [{"name": "retention.ms", "value": "5"}]
    assert raw.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == Error.NONE
    assert own_configs(raw, topic) == {"retention.ms": "5"}


@pytest.mark.settings({"message.max.bytes": 5000})
def test_a_config_is_described_with_its_sources(raw, name):
    raw.create_topic(name, 1, {"max.message.bytes": 7000})
    (config,) = describe(
        raw, TOPIC, name, ["max.message.bytes", "x"], include_synonyms=True
    ).configs
    assert (config.value, config.config_type, config.read_only) == ("7000", 3, False)
    assert [(each.name, each.value, each.source) for each in config.synonyms] == [
        ("max.message.bytes", "7000", 1),
        ("message.max.bytes", "5000", 4),
        ("message.max.bytes", "1048588", 5),
    ]
    (setting,) = describe(raw, BROKER, "1", ["message.max.bytes"]).configs
    assert (setting.value, setting.config_source) == ("5000", 4)
    assert describe(raw, BROKER, "2").error_code == Error.INVALID_REQUEST
    assert (
        describe(raw, BROKER, "").error_code == describe(raw, GROUP, "g").error_code == Error.NONE
    )
    assert describe(raw, TOPIC, "absent").error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert describe(raw, TOPIC, "a b").error_code == Error.INVALID_TOPIC_EXCEPTION


def test_partitions_are_described_a_page_at_a_time(raw, name):
    names = [f"{name}-{each}" for each in "abc"]
    for each, count in zip(names, (3, 1, 2), strict=True):
        raw.create_topic(each, count)
    asked = [{"name": each} for each in reversed(names)]
    pages, cursor = [], None
    while cursor is not None or not pages:
        reply = raw.call(
            "DescribeTopicPartitions", 0, topics=asked, response_partition_limit=2, cursor=cursor
        )
        pages.append(
            [f"{t.name[-1]}{p.partition_index}" for t in reply.topics for p in t.partitions]
        )
        after = reply.next_cursor
        cursor = after and {
            "topic_name": after.topic_name,
            "partition_index": after.partition_index,
        }
    assert pages == [["a0", "a1"], ["a2", "b0"], ["c0", "c1"]]


def test_the_cluster_and_its_disk_are_described(raw, topic):
    raw.append(topic, [b"x" * 1000])
    cluster = raw.call("DescribeCluster", 1, endpoint_type=1)
    assert cluster.cluster_id == raw.call("Metadata", 12, topics=[]).cluster_id
    assert [raw.call("DescribeCluster", 1, endpoint_type=t).error_code for t in (2, 3)] == [
        114,
        115,
    ]
    asked = [{"topic": topic, "partitions": [0, 77]}, {"topic": "absent", "partitions": [0]}]
    (folder,) = raw.call("DescribeLogDirs", 4, topics=asked).results
    ((partition,),) = [each.partitions for each in folder.topics]
    assert 1000 < partition.partition_size < 1100
    assert 0 < folder.usable_bytes <= folder.total_bytes
    listed = raw.call("ListConfigResources", 1, resource_types=[TOPIC, BROKER]).config_resources
    assert {(TOPIC, topic), (BROKER, "1")} <= {(r.resource_type, r.resource_name) for r in listed}
    reply = raw.call("ListConfigResources", 1, resource_types=[3])
    assert reply.error_code == Error.UNSUPPORTED_VERSION
    assert not raw.call("ListPartitionReassignments", 0, topics=None).topics


def test_acl_requests_say_that_security_is_off(raw):
    rights = {"operation": 3, "permission_type": 3}
    matcher = {"resource_type_filter": 1, "pattern_type_filter": 1, **rights}
    acl = {"resource_type": 2, "resource_name": "t", "principal": "User:a", "host": "*", **rights}
    results = [
        raw.call("DescribeAcls", 3, **matcher),
        *raw.call("CreateAcls", 3, creations=[acl]).results,
        *raw.call("DeleteAcls", 3, filters=[matcher]).filter_results,
    ]
    assert [each.error_code for each in results] == [Error.SECURITY_DISABLED] * 3


@pytest.mark.parametrize("fault", ["older than the logs", "belongs to cluster"])
def test_a_wrong_catalog_stops_the_start_and_loses_nothing(varve, start_broker, tmp_path, fault):
    source = varve if fault == "older than the logs" else start_broker({})
    source.stop()
    shutil.copy(source.data_dir / "catalog.db", tmp_path / "wrong")
    source.start()
    with Connection(varve) as raw:
        raw.create_topic("kept")
        raw.append("kept", [b"value"])
    varve.stop()
    catalog = varve.data_dir / "catalog.db"
    shutil.copy(catalog, tmp_path / "right")
    shutil.copy(tmp_path / "wrong", catalog)
    with pytest.raises(BrokerError, match=fault):
        varve.start()
    shutil.copy(tmp_path / "right", catalog)
    varve.start()
    with Connection(varve) as raw:
        assert raw.read_values("kept") == {0: b"value"}
