"""For each request: what it needs by Kafka's rules, and an example that changes little."""

import dataclasses
import uuid
from collections.abc import Callable

from tests.clients.support.batches import batch, now_ms
from tests.security.access_rig import CLUSTER, Op, Pattern, Resource, acl, acl_filter

TOPIC, GROUP, TXN = Resource.TOPIC, Resource.GROUP, Resource.TXN
OPEN_APIS = {"ApiVersions", "DescribeCluster", "SaslHandshake", "SaslAuthenticate"}
_NO_PRODUCER = {"producer_id": 1 << 50, "producer_epoch": 0}
_TOPIC_CONFIG = 2
_TIME = now_ms()  # Kafka checks retention once, soon after its start, whatever the interval.


@dataclasses.dataclass
class Names:
    topic: str
    topic_id: uuid.UUID
    group: str
    txn: str

    def of(self, resource):
        return {TOPIC: self.topic, GROUP: self.group, TXN: self.txn}.get(resource, CLUSTER)

    def topics(self, name_field="name", **fields):
        """A request keeps whichever of the name and the id its version has."""
        return [{name_field: self.topic, "topic_id": self.topic_id, **fields}]

    def named(self, name_field="name", **fields):
        return [{name_field: self.topic, **fields}]


@dataclasses.dataclass
class Case:
    api: str
    needs: dict
    fields: Callable
    listed: Resource | None = None  # Without its permission, this is left out with no error.
    first_version: int = 0


def _produce(n):
    data = n.topics(partition_data=[{"index": 0, "records": batch([b"v"], timestamp=_TIME)}])
    return {"acks": -1, "timeout_ms": 60_000, "topic_data": data}


def _produce_in_txn(n):
    records = batch([b"v"], timestamp=_TIME, producer=(*_NO_PRODUCER.values(), 0), attributes=0x10)
    data = n.topics(partition_data=[{"index": 0, "records": records}])
    return {"transactional_id": n.txn, "acks": -1, "timeout_ms": 60_000, "topic_data": data}


def _fetch(n):
    return {"topics": n.topics("topic", partitions=[{"partition_max_bytes": 1 << 20}])}


def _configs(n, resource_type=_TOPIC_CONFIG, **fields):
    name = n.topic if resource_type == _TOPIC_CONFIG else "1"
    return {"resources": [{"resource_type": resource_type, "resource_name": name, **fields}]}


def _new_configs(n):
    return _configs(n, configs=[{"name": "retention.ms", "value": "-1"}])


def _offsets(n):
    return {"group_id": n.group, "topics": n.topics(partitions=[{"committed_offset": 1}])}


def _offset_fetch(n, *, is_all=False):
    old = None if is_all else n.named(partition_indexes=[0])
    new = None if is_all else n.topics(partition_indexes=[0])
    return {"group_id": n.group, "topics": old, "groups": [{"group_id": n.group, "topics": new}]}


def _member(n, **fields):
    return {"group_id": n.group, "member_id": "stranger", **fields}


def _join(n):
    timeouts = {"session_timeout_ms": 30_000, "rebalance_timeout_ms": 30_000}
    return _member(n, protocol_type="consumer", protocols=[{"name": "range"}], **timeouts)


def _find(key, key_type):
    return {"key": key, "coordinator_keys": [key], "key_type": key_type}


def _add_partitions(n):
    fields = {"transactional_id": n.txn, **_NO_PRODUCER, "topics": n.named(partitions=[0])}
    return {f"v3_and_below_{name}": value for name, value in fields.items()}


def _markers(n):
    return {"markers": [{**_NO_PRODUCER, "topics": n.named(partition_indexes=[7])}]}


def _quota(_):
    entity = [{"entity_type": "user", "entity_name": "nobody"}]
    return {"entries": [{"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 1e9}]}]}


def _on_cluster(api, operation, fields=lambda _: {}, **others):
    return Case(api, {Resource.CLUSTER: operation}, fields, **others)


_ASK_OPERATIONS = {"include_authorized_operations": True}
_METADATA = {"allow_auto_topic_creation": False, "include_topic_authorized_operations": True}
_NOBODYS_ACL = acl(TOPIC, "nothing", Op.READ, "nobody")

CASES = [
    Case("Produce", {TOPIC: Op.WRITE}, _produce, first_version=3),
    Case("Produce", {TXN: Op.WRITE, TOPIC: Op.WRITE}, _produce_in_txn, first_version=3),
    Case("Fetch", {TOPIC: Op.READ}, _fetch),
    Case(
        "ListOffsets",
        {TOPIC: Op.DESCRIBE},
        lambda n: {"replica_id": -1, "topics": n.named(partitions=[{"timestamp": -1}])},
    ),
    Case(
        "OffsetForLeaderEpoch",
        {TOPIC: Op.DESCRIBE},
        lambda n: {"topics": n.named("topic", partitions=[{}])},
    ),
    Case("DeleteRecords", {TOPIC: Op.DELETE}, lambda n: {"topics": n.named(partitions=[{}])}),
    Case("Metadata", {TOPIC: Op.DESCRIBE}, lambda n: {"topics": n.named(), **_METADATA}, None, 4),
    Case(
        "Metadata",
        {TOPIC: Op.DESCRIBE},
        lambda n: {"topics": [{"name": None, "topic_id": n.topic_id}], **_METADATA},
        first_version=12,
    ),
    Case(
        "Metadata",
        {TOPIC: Op.DESCRIBE},
        lambda _: {"topics": None, "include_cluster_authorized_operations": True, **_METADATA},
        TOPIC,
        first_version=1,
    ),
    Case("DescribeTopicPartitions", {TOPIC: Op.DESCRIBE}, lambda n: {"topics": n.named()}),
    Case("DescribeTopicPartitions", {TOPIC: Op.DESCRIBE}, lambda _: {}, TOPIC),
    Case(
        "CreateTopics",
        {TOPIC: Op.CREATE},
        lambda n: {"topics": n.named(num_partitions=1, replication_factor=1)},
    ),
    Case(
        "DeleteTopics",
        {TOPIC: Op.DELETE},
        lambda n: {"topics": n.named(), "topic_names": [n.topic], "timeout_ms": 60_000},
    ),
    Case(
        "DeleteTopics",
        {TOPIC: Op.DELETE},
        lambda n: {"topics": [{"topic_id": n.topic_id}], "timeout_ms": 60_000},
        first_version=6,
    ),
    Case(
        "CreatePartitions",
        {TOPIC: Op.ALTER},
        lambda n: {"topics": n.named(count=2, assignments=None), "timeout_ms": 60_000},
    ),
    Case(
        "DescribeConfigs",
        {TOPIC: Op.DESCRIBE_CONFIGS},
        lambda n: _configs(n, configuration_keys=["retention.ms"]),
    ),
    _on_cluster(
        "DescribeConfigs",
        Op.DESCRIBE_CONFIGS,
        lambda n: _configs(n, 4, configuration_keys=["delete.topic.enable"]),
    ),
    _on_cluster("ListConfigResources", Op.DESCRIBE_CONFIGS, lambda _: {"resource_types": [2]}),
    Case("AlterConfigs", {TOPIC: Op.ALTER_CONFIGS}, _new_configs),
    Case("IncrementalAlterConfigs", {TOPIC: Op.ALTER_CONFIGS}, _new_configs),
    _on_cluster("DescribeLogDirs", Op.DESCRIBE, lambda _: {"topics": []}),
    _on_cluster("ListPartitionReassignments", Op.DESCRIBE),
    _on_cluster("DescribeAcls", Op.DESCRIBE, lambda _: acl_filter()),
    _on_cluster("CreateAcls", Op.ALTER, lambda _: {"creations": [_NOBODYS_ACL]}),
    _on_cluster(
        "DeleteAcls",
        Op.ALTER,
        lambda _: {
            "filters": [
                acl_filter(principal_filter="User:nobody", pattern_type_filter=Pattern.LITERAL)
            ]
        },
    ),
    _on_cluster("DescribeClientQuotas", Op.DESCRIBE_CONFIGS),
    _on_cluster("AlterClientQuotas", Op.ALTER_CONFIGS, _quota),
    _on_cluster("DescribeUserScramCredentials", Op.DESCRIBE, lambda _: {"users": [{"name": "x"}]}),
    _on_cluster(
        "AlterUserScramCredentials",
        Op.ALTER,
        lambda _: {"deletions": [{"name": "nobody", "mechanism": 1}]},
    ),
    Case("FindCoordinator", {GROUP: Op.DESCRIBE}, lambda n: _find(n.group, 0)),
    Case("FindCoordinator", {TXN: Op.DESCRIBE}, lambda n: _find(n.txn, 1), first_version=1),
    Case("JoinGroup", {GROUP: Op.READ}, _join),
    Case(
        "SyncGroup",
        {GROUP: Op.READ},
        lambda n: _member(n, protocol_type="consumer", protocol_name="range"),
    ),
    Case("Heartbeat", {GROUP: Op.READ}, _member),
    Case("LeaveGroup", {GROUP: Op.READ}, lambda n: _member(n, members=[{"member_id": "stranger"}])),
    Case("OffsetCommit", {GROUP: Op.READ, TOPIC: Op.READ}, _offsets),
    Case("OffsetFetch", {GROUP: Op.DESCRIBE, TOPIC: Op.DESCRIBE}, _offset_fetch),
    Case(
        "OffsetFetch",
        {GROUP: Op.DESCRIBE, TOPIC: Op.DESCRIBE},
        lambda n: _offset_fetch(n, is_all=True),
        TOPIC,
        first_version=2,
    ),
    Case(
        "OffsetDelete",
        {GROUP: Op.DELETE, TOPIC: Op.READ},
        lambda n: {"group_id": n.group, "topics": n.named(partitions=[{}])},
    ),
    Case(
        "DescribeGroups", {GROUP: Op.DESCRIBE}, lambda n: {"groups": [n.group], **_ASK_OPERATIONS}
    ),
    Case("ListGroups", {GROUP: Op.DESCRIBE}, lambda _: {}, GROUP),
    Case("DeleteGroups", {GROUP: Op.DELETE}, lambda n: {"groups_names": [n.group]}),
    Case(
        "ConsumerGroupHeartbeat",
        {GROUP: Op.READ, TOPIC: Op.DESCRIBE},
        lambda n: _member(n, member_epoch=5, subscribed_topic_names=[n.topic]),
    ),
    Case(
        "ConsumerGroupDescribe",
        {GROUP: Op.DESCRIBE},
        lambda n: {"group_ids": [n.group], **_ASK_OPERATIONS},
    ),
    _on_cluster("InitProducerId", Op.IDEMPOTENT_WRITE, lambda _: {"transactional_id": None}),
    Case(
        "InitProducerId",
        {TXN: Op.WRITE},
        lambda n: {"transactional_id": n.txn, "transaction_timeout_ms": 60_000},
    ),
    Case("AddPartitionsToTxn", {TXN: Op.WRITE, TOPIC: Op.WRITE}, _add_partitions),
    Case(
        "AddOffsetsToTxn",
        {TXN: Op.WRITE, GROUP: Op.READ},
        lambda n: {"transactional_id": n.txn, **_NO_PRODUCER, "group_id": n.group},
    ),
    Case(
        "TxnOffsetCommit",
        {TXN: Op.WRITE, GROUP: Op.READ, TOPIC: Op.READ},
        lambda n: {"transactional_id": n.txn, **_NO_PRODUCER, **_offsets(n)},
    ),
    Case("EndTxn", {TXN: Op.WRITE}, lambda n: {"transactional_id": n.txn, **_NO_PRODUCER}),
    _on_cluster("WriteTxnMarkers", Op.ALTER, _markers),
    Case(
        "DescribeProducers", {TOPIC: Op.READ}, lambda n: {"topics": n.named(partition_indexes=[0])}
    ),
    Case("DescribeTransactions", {TXN: Op.DESCRIBE}, lambda n: {"transactional_ids": [n.txn]}),
    Case("ListTransactions", {TXN: Op.DESCRIBE}, lambda _: {}, TXN),
]
