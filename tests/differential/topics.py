"""Sequences about topics, their configs and the cluster."""

from tests.clients.support.raw import Error
from tests.differential.sequence import MINUTE_MS, Sequence, step

_TOPIC, _BROKER = 2, 4
_NUMBERS = (
    "0",
    "1",
    "-1",
    "-2",
    "-3",
    "4",
    "17",
    "23",
    "1048576",
    "2147483648",
    " 7 ",
    "+5",
    "0.5",
)
_NOT_NUMBERS = ("", "x", "1e3", "9223372036854775808", "1MiB", "0x10", "NaN", None)
_WORDS = {
    "cleanup.policy": ("compact", "delete", "compact,delete", " delete , compact", "", "Compact"),
    "compression.type": ("producer", "uncompressed", "gzip", "zstd", "none", "LZ4"),
    "message.timestamp.type": ("CreateTime", "LogAppendTime", "createtime"),
    "leader.replication.throttled.replicas": ("", "*", "0:1", "0:1,1:1", "x"),
}
_BOOLEANS = ("true", "false", "TRUE", " false", "1")
_BROKER_KEYS = (
    *("num.partitions", "log.retention.hours", "message.max.bytes", "auto.create.topics.enable"),
    *("group.max.size", "log.cleanup.policy", "compression.type", "log.retention.ms", "nonsense"),
)


class Topics(Sequence):
    request_count = 120

    def set_up(self):
        self.create_topics(("a", 2, {}))
        resources = [{"resource_type": _TOPIC, "resource_name": self.prefix + "a"}]
        resources[0]["configuration_keys"] = None
        (result,) = self.pair.call("DescribeConfigs", 4, resources=resources)["results"]
        self.config_types = dict(sorted((c["name"], c["config_type"]) for c in result["configs"]))

    def name(self):
        good = self.prefix + self.pick("a", "b", "c", "d.e", "d_e")
        longest = self.prefix.ljust(249, "x")
        bad = ("", ".", "..", self.prefix + "a b", self.prefix + "é", longest + "x", longest)
        return self.mostly(good, *bad, odds=0.1)

    def names(self):
        """Of two names that collide in one request, Kafka may take either."""
        names = [self.name() for _ in range(self.pick(1, 1, 2, 3))]
        return [each for each in names if "_" not in each or each.replace("_", ".") not in names]

    def config(self):
        key = self.pick(self.pick(*self.config_types), self.pick(*self.config_types), *_WORDS)
        key = self.pick(key, self.pick(*self.config_types))
        values = _WORDS.get(key) or (_BOOLEANS if self.config_types[key] == 1 else _NUMBERS)
        value = self.mostly(self.pick(*values), *_NOT_NUMBERS)
        return {"name": self.mostly(key, "nonsense", odds=0.03), "value": value}

    def configs(self):
        return [self.config() for _ in range(self.pick(0, 1, 1, 2))]

    def change(self, api, results, /, **fields):
        answer = self.call(api, **fields)
        if answer and any(each["error_code"] == Error.NONE for each in answer[results]):
            self.refresh_topics()

    @step(6)
    def create(self):
        def entry(name):
            topic = {"name": name, "configs": self.configs()}
            topic["num_partitions"] = self.mostly(self.pick(1, 2, -1), 0, -2)
            topic["replication_factor"] = self.mostly(self.pick(1, -1), 0, -2, odds=0.04)
            if self.chance(0.005):
                topic["replication_factor"] = 3
            if self.chance(0.15):
                topic |= self.mostly({"num_partitions": -1, "replication_factor": -1}, {})
                indexes = self.mostly(self.pick([0], [1, 0]), [1], [0, 0], [0, 2], odds=0.2)
                topic["assignments"] = [
                    {"partition_index": each, **self.brokers()} for each in indexes
                ]
            return topic

        topics = [entry(each) for each in self.names()]
        self.change("CreateTopics", "topics", topics=topics, validate_only=self.chance(0.4))

    def brokers(self):
        return {"broker_ids": self.mostly([1], [], [2], [1, 1], [1, 2], odds=0.15)}

    @step(2)
    def delete(self):
        def entry(name):
            topic = self.topic()
            by_name, by_id = {"name": name}, {"topic_id": topic.id}
            return self.mostly(self.pick(by_name, by_id), {}, topic.keys())

        names = self.names()
        topics = [entry(each) for each in names]
        fields = {"topic_names": names, "topics": topics, "timeout_ms": MINUTE_MS}
        self.change("DeleteTopics", "responses", **fields)

    @step(3)
    def create_partitions(self):
        def entry(name):
            now = self.topics[name].partition_count if name in self.topics else 1
            added = self.mostly(self.pick(1, 2), 0, -1, -9, odds=0.3)
            assignments = [self.brokers() for _ in range(self.mostly(added, 0, 1))]
            chosen = self.pick(None, None, assignments)
            return {"name": name, "count": now + added, "assignments": chosen}

        fields = {"timeout_ms": MINUTE_MS, "validate_only": self.chance(0.5)}
        self.change(
            "CreatePartitions", "results", topics=[entry(n) for n in self.names()], **fields
        )

    @step(8)
    def metadata(self):
        version = self.version("Metadata")
        topics = [{"name": each} for each in self.names()]
        if version >= 10 and self.chance(0.3):
            topics = [{"name": None, "topic_id": self.topic().id} for _ in topics]
        may_create = version < 4 or self.chance(0.1)
        if may_create and self.chance(0.9):
            topics = [each for each in topics if each["name"] in self.topics]
        answer = self.pair.call(
            "Metadata",
            version,
            topics=self.mostly(topics, [], None if version else [], odds=0.2),
            allow_auto_topic_creation=may_create,
            include_cluster_authorized_operations=self.chance(0.3),
            include_topic_authorized_operations=self.chance(0.3),
        )
        if may_create and answer and any(each["error_code"] for each in answer["topics"]):
            self.refresh_topics()

    @step(4)
    def describe_partitions(self):
        names = self.names()
        cursor = {"topic_name": self.pick(*names, self.name())}
        cursor["partition_index"] = self.mostly(self.pick(0, 1, 2), -1, 99)
        self.call(
            "DescribeTopicPartitions",
            topics=[{"name": each} for each in names],
            response_partition_limit=self.pick(2000, 1, 2, 3, self.pick(0, -1)),
            cursor=self.pick(None, None, cursor),
        )

    def resource(self):
        kind = self.mostly(_TOPIC, 0, 3, odds=0.02)
        return {"resource_type": kind, "resource_name": self.pick(self.topic().name, self.name())}

    @step(8)
    def describe_configs(self):
        def entry():
            if self.chance(0.1):
                name = self.mostly("1", "", "2", "x", odds=0.3)
                keys = self.some(_BROKER_KEYS)
                return {"resource_type": _BROKER, "resource_name": name, "configuration_keys": keys}
            keys = self.mostly(self.some([*self.config_types, "nonsense"], 6), None, [], odds=0.3)
            return {**self.resource(), "configuration_keys": keys}

        flags = {"include_synonyms": self.chance(0.5), "include_documentation": self.chance(0.1)}
        self.call(
            "DescribeConfigs", resources=[entry() for _ in range(self.pick(1, 1, 2))], **flags
        )

    def alter(self, api, resources):
        if api == "AlterConfigs":  # Kafka never answers if it names a resource twice.
            resources = list({each["resource_name"]: each for each in resources}.values())
        answer = self.call(api, resources=resources, validate_only=self.chance(0.3))
        results = answer["responses"] if answer else []
        if names := [each["resource_name"] for each in results if not each["error_code"]]:
            self.pair.await_metadata()
            self.describe_all_configs(names)

    def describe_all_configs(self, names):
        resources = [
            {"resource_type": _TOPIC, "resource_name": name, "configuration_keys": None}
            for name in sorted(names)
        ]
        self.pair.call("DescribeConfigs", 2, resources=resources)

    @step(4)
    def alter_configs(self):
        count = self.pick(1, 1, 1, 2)
        self.alter(
            "AlterConfigs", [self.resource() | {"configs": self.configs()} for _ in range(count)]
        )

    @step(7)
    def alter_configs_incrementally(self):
        def entry():
            operations = (self.mostly(self.pick(0, 0, 0, 1, 2, 3), 4, odds=0.02) for _ in range(9))
            configs = [
                c | {"config_operation": o}
                for c, o in zip(self.configs(), operations, strict=False)
            ]
            return self.resource() | {"configs": configs}

        self.alter("IncrementalAlterConfigs", [entry() for _ in range(self.pick(1, 1, 1, 2))])

    @step(1)
    def list_config_resources(self):
        types = self.some([_TOPIC, _BROKER, 16, self.mostly(_TOPIC, 8, 3, 0, odds=0.3)], least=0)
        self.call("ListConfigResources", resource_types=types)

    @step(1)
    def describe_cluster(self):
        self.call(
            "DescribeCluster",
            include_cluster_authorized_operations=self.chance(0.5),
            endpoint_type=self.mostly(1, 0, 2, 3, odds=0.3),
            include_fenced_brokers=self.chance(0.5),
        )

    @step(1)
    def list_reassignments(self):
        topics = [{"name": t.name, "partition_indexes": each} for t, each in self.partitions()]
        self.call("ListPartitionReassignments", topics=self.pick(None, topics))

    @step(1)
    def api_versions(self):
        cluster = self.mostly({}, {"node_id": 1}, {"cluster_id": "other", "node_id": 1}, odds=0.3)
        name = self.mostly("a-client", "", "a b", "-a", odds=0.3)
        self.call(
            "ApiVersions", client_software_name=name, client_software_version="1.0", **cluster
        )

    @step(1.5)
    def use_acls(self):
        common = {"operation": 3, "permission_type": 3}
        acl = {"resource_type": _TOPIC, "resource_name": "a", "principal": "User:a", "host": "*"}
        query = {f"{key}_filter": value for key, value in acl.items()} | common
        api, fields = self.pick(
            ("DescribeAcls", query),
            ("CreateAcls", {"creations": [acl | common]}),
            ("DeleteAcls", {"filters": [query]}),
        )
        self.call(api, **fields)

    def check_end(self):
        self.describe_all_configs(self.topics)
