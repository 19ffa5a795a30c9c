"""Sequences under random ACLs, and of the requests that manage ACLs and quotas."""

import contextlib

from tests.clients.support.raw import Connection
from tests.differential.pair import Line, Pair
from tests.differential.sequence import MINUTE_MS, Sequence, Topic, step
from tests.security.access_cases import CASES, Names
from tests.security.access_rig import (
    CLUSTER,
    USERS,
    Op,
    Pattern,
    Permission,
    Resource,
    acl,
    acl_filter,
    log_in,
)

_STEMS = ("a", "ab", "b")
_HOSTS = (
    "127.0.0.1",
    "127.0.0.0/8",
    "127.0.0.0/31",
    "127.0.0.2/31",
    "10.0.0.1",
    "::/0",
    "localhost",
)
_CHANGES_METADATA = ("Create", "DeleteTopics", "DeleteAcls", "Alter", "IncrementalAlter")
_RATES = ("producer_byte_rate", "consumer_byte_rate")


class UserLine(Line):
    def __init__(self, address, user):
        self.user = user
        super().__init__(address)

    def _connect(self):
        self._connection = Connection(self.broker)
        log_in(self._connection, self.user)


def _sort_deeply(value):
    if isinstance(value, dict):
        return {name: _sort_deeply(each) for name, each in value.items()}
    return sorted(map(_sort_deeply, value), key=repr) if isinstance(value, list) else value


class AccessPair(Pair):
    """`user_lines` has, for each user, a line to Kafka and one to Varve."""

    def __init__(self, kafka, varve, logins):
        super().__init__(kafka, varve)
        self.user_lines = {user: tuple(UserLine(each, user) for each in logins) for user in USERS}

    def close(self):
        super().close()
        for line in (line for lines in self.user_lines.values() for line in lines):
            line.close()

    def _receive(self, line, exchange):
        """ACLs and quotas come in any order, and have no one field to be sorted by."""
        answer = super()._receive(line, exchange)
        if answer and exchange.api in ("DescribeAcls", "DescribeClientQuotas", "AlterClientQuotas"):
            return _sort_deeply(answer)
        if answer and exchange.api == "DeleteAcls":
            answer["filter_results"] = [_sort_deeply(each) for each in answer["filter_results"]]
        return answer


class _WithAcls(Sequence):
    def name(self):
        return self.prefix + self.pick(*_STEMS)

    def random_acl(self):
        resource = self.pick(*[Resource.TOPIC] * 2, Resource.GROUP, Resource.TXN, Resource.CLUSTER)
        name, pattern = self.pick(
            (self.name(), Pattern.LITERAL),
            (self.name(), Pattern.PREFIXED),
            (self.prefix, Pattern.PREFIXED),
            ("*", self.mostly(Pattern.LITERAL, Pattern.PREFIXED, odds=0.2)),
        )
        return acl(
            resource,
            CLUSTER if resource == Resource.CLUSTER else name,
            Op(self.random.randint(Op.ALL, Op.IDEMPOTENT_WRITE)),
            self.pick(*USERS, "*"),
            resource_pattern_type=pattern,
            host=self.mostly("*", *_HOSTS, odds=0.3),
            permission_type=self.mostly(Permission.ALLOW, Permission.DENY, odds=0.2),
        )

    def clean_up(self):
        super().clean_up()
        for line in self.pair.lines:
            line.ask("DeleteAcls", 3, filters=[acl_filter()])
            quotas = line.ask("DescribeClientQuotas", 1)["entries"]
            removals = [{"key": each, "remove": True} for each in _RATES]
            entries = [{"entity": each["entity"], "ops": removals} for each in quotas]
            line.ask("AlterClientQuotas", 1, entries=entries)
        self.pair.await_metadata()


class Permissions(_WithAcls):
    request_count = 400

    def set_up(self):
        self.create_topics(*((each, 1, {}) for each in _STEMS))
        for stem in _STEMS[:2]:
            name = self.prefix + stem
            topics = [{"name": name, "partitions": [{"committed_offset": 0}]}]
            self.pair.call("OffsetCommit", 8, group_id=name, topics=topics)
            self.pair.call("InitProducerId", 4, transactional_id=name, transaction_timeout_ms=1)
        self.replace_acls()

    @contextlib.contextmanager
    def as_a_user(self):
        admin, self.pair.lines = self.pair.lines, self.pair.user_lines[self.pick(*USERS)]
        try:
            yield
        finally:
            self.pair.lines = admin

    def topic(self):
        name = self.name()
        return self.topics.get(name) or Topic(name, self.missing_topic.id)

    @step(2)
    def replace_acls(self):
        self.pair.call("DeleteAcls", 3, filters=[acl_filter()])
        creations = [self.random_acl() for _ in range(self.pick(4, 15, 40, 80))]
        self.pair.call("CreateAcls", 3, creations=creations)
        self.pair.await_metadata()

    @step(80)
    def ask_as_a_user(self):
        case, topic = self.pick(*CASES), self.topic()
        fields = case.fields(Names(topic.name, topic.id, self.name(), self.name()))
        with self.as_a_user():
            self.pair.call(case.api, self.version(case.api, case.first_version), **fields)
        if case.api.startswith(_CHANGES_METADATA):
            self.refresh_topics()

    @step(2)
    def fetch_as_a_replica(self):
        """Only the refusal is compared: Kafka knows its replicas, and Varve has none."""
        ask = {"include_cluster_authorized_operations": True}
        topics = [{**self.topic().keys("topic"), "partitions": [{"partition_max_bytes": 1}]}]
        with self.as_a_user():
            allowed = self.pair.call("DescribeCluster", 1, **ask)["cluster_authorized_operations"]
            if allowed and not allowed & 1 << Op.CLUSTER_ACTION:
                self.call("Fetch", replica_id=2, replica_state={"replica_id": 2}, topics=topics)

    @step(3)
    def use_several_topics(self):
        topics = [self.topics[each] for each in sorted(self.topics)]
        offsets = [{**each.keys(), "partitions": [{"committed_offset": 2}]} for each in topics]
        names = [{"name": each} for each in (*self.topics, self.name() + "-new", self.prefix + "/")]
        with self.as_a_user():
            self.call("OffsetCommit", group_id=self.name(), topics=offsets)
            self.call("DescribeTopicPartitions", topics=names)
            self.pair.call("Metadata", self.pick(4, 9, 13), topics=names)
        self.pair.await_metadata()
        for line in self.pair.lines:  # Kafka makes a topic some time after it answers.
            entry = {**names[-2], "num_partitions": 1, "replication_factor": 1}
            line.ask("CreateTopics", 4, topics=[entry], timeout_ms=MINUTE_MS)
            line.ask("DeleteTopics", 5, topic_names=[entry["name"]], timeout_ms=MINUTE_MS)
        self.pair.await_metadata()


class Management(_WithAcls):
    request_count = 150

    def random_filter(self):
        rule = self.random_acl()
        narrow = {
            "resource_type_filter": rule["resource_type"],
            "resource_name_filter": rule["resource_name"],
            "pattern_type_filter": self.pick(*Pattern),
            "principal_filter": rule["principal"],
            "host_filter": rule["host"],
            "operation": rule["operation"],
            "permission_type": rule["permission_type"],
        }
        keys = self.some(narrow, 3) + self.pick([], ["resource_name_filter", "pattern_type_filter"])
        return acl_filter(**{key: narrow[key] for key in keys})

    @step(4)
    def create_acls(self):
        faults = [
            {"resource_name": ""},
            {"principal": "ann"},
            {"principal": "Group:x"},
            {"resource_type": Resource.CLUSTER, "resource_name": "other"},
            {"resource_type": self.pick(Resource.TOKEN, Resource.USER)},
            {"operation": self.pick(Op.CREATE_TOKENS, Op.TWO_PHASE_COMMIT)},
            {"host": self.pick("", "10.0.0.0/33", "x/8", "10.0.0.1/8", "fe80::/10", "10.0.0.0/")},
        ]
        count = self.random.randint(0, 8)
        creations = [self.random_acl() | self.mostly({}, *faults, odds=0.2) for _ in range(count)]
        self.call("CreateAcls", creations=creations + creations[:1])
        self.pair.await_metadata()

    @step(6)
    def describe_acls(self):
        self.call("DescribeAcls", **self.random_filter())

    @step(2)
    def delete_acls(self):
        self.call("DeleteAcls", filters=[self.random_filter() for _ in range(self.pick(1, 1, 3))])
        self.pair.await_metadata()

    def entity_types(self, *faults):
        return self.mostly(self.some(("user", "client-id"), 2), [], ["other"], *faults)

    @step(3)
    def alter_quotas(self):
        entity = [
            {"entity_type": each, "entity_name": self.pick(None, "q1", "q/2")}
            for each in self.entity_types()
        ]
        ops = [
            {
                "key": self.mostly(each, "unknown"),
                "value": self.mostly(self.pick(1e9, 2e9), 0, -1, 1e9 + 0.5, 1e20, odds=0.15),
                "remove": self.chance(0.3),
            }
            for each in self.some(_RATES, 2)
        ]
        entries = [{"entity": entity, "ops": ops}]
        self.call("AlterClientQuotas", entries=entries, validate_only=self.chance(0.1))
        self.pair.await_metadata()

    @step(4)
    def describe_quotas(self):
        matches = ((0, "q1"), (0, "q/2"), (1, None), (2, None))
        components = []
        for each in self.entity_types(["user", "user"], ["ip"], ["ip", "user"]):
            match_type, match = self.mostly(self.pick(*matches), (0, None), (1, "q1"), (3, None))
            components.append({"entity_type": each, "match_type": match_type, "match": match})
        self.call("DescribeClientQuotas", components=components, strict=self.chance(0.5))

    def check_end(self):
        self.call("DescribeAcls", **acl_filter())
        self.call("DescribeClientQuotas")
