"""What the walk of the request table does not reach: sessions, regexes, hosts and restarts."""

import uuid

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.confluent import new_consumer, new_producer, produce_all
from tests.clients.support.raw import Error, fetch_fields
from tests.security.access_rig import (
    CLUSTER,
    Op,
    Pattern,
    Permission,
    Resource,
    Rig,
    acl,
    acl_filter,
    error_codes,
)
from tools.brokers import BrokerError

TOPIC, GROUP, TXN = Resource.TOPIC, Resource.GROUP, Resource.TXN
PREFIXED = {"resource_pattern_type": Pattern.PREFIXED}
DENY = {"permission_type": Permission.DENY}
SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.consumer.assignment.interval.ms": 0,
}


@pytest.fixture
def rig(new_broker):
    with Rig(new_broker, SETTINGS) as made:
        made.admin.create_topic("t")
        yield made


def listed_topics(client):
    return {each["name"] for each in client.must("Metadata", 12, topics=None)["topics"]}


def test_write_on_one_topic_is_enough_for_an_idempotent_producer(rig):
    rig.admin.grant(acl(TOPIC, "t", Op.WRITE))
    produce_all(new_producer(rig.logins, rig.librdkafka_settings()), "t", {0: [b"a", b"b"]})
    stored = rig.admin.read_batches("t")
    assert [record.value for each in stored for record in each] == [b"a", b"b"]
    assert all(each.producer_id >= 0 for each in stored)


def test_a_transaction_needs_only_the_documented_acls(rig):
    rig.admin.create_topic("out")
    rig.admin.append("t", [b"in"])
    rig.admin.grant(acl(TOPIC, "t", Op.READ), acl(TOPIC, "out", Op.WRITE), acl(GROUP, "g", Op.READ))
    settings = rig.librdkafka_settings() | {"transactional.id": "x"}
    with pytest.raises(KafkaException) as refusal:
        new_producer(rig.logins, settings).init_transactions(PATIENCE_S)
    assert refusal.value.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED

    rig.admin.grant(acl(TXN, "x", Op.WRITE))
    producer = new_producer(rig.logins, settings)
    consumer = new_consumer(rig.logins, "g", rig.librdkafka_settings())
    consumer.subscribe(["t"])
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("out", consumer.poll(PATIENCE_S).value())
    offsets = [TopicPartition("t", 0, 1)]
    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE_S)
    producer.commit_transaction(PATIENCE_S)
    consumer.close()
    assert rig.admin.fetch("out", 0).high_watermark >= 1
    wait_until(lambda: rig.admin.committed("g", "t") == {0: 1}, "the transaction's offsets")


def test_acls_and_their_removal_survive_a_kill(rig):
    rig.admin.create_topic("u")
    rig.admin.grant(acl(TOPIC, "t", Op.READ), acl(TOPIC, "u", Op.READ), acl(GROUP, "é\0\n", Op.ALL))
    rig.admin.must("DeleteAcls", 3, filters=[acl_filter(resource_name_filter="u")])
    before = rig.admin.must("DescribeAcls", 3, **acl_filter())
    rig.kill_and_start()
    assert rig.admin.must("DescribeAcls", 3, **acl_filter()) == before
    assert listed_topics(rig.client()) == {"t"}


def test_super_users_pass_a_deny(rig):
    rig.admin.grant(acl(TOPIC, "*", Op.ALL, "*", **DENY))
    assert listed_topics(rig.admin) == listed_topics(rig.client("root")) == {"t"}
    assert listed_topics(rig.client()) == set()


def test_a_super_user_without_its_type_stops_the_start(new_broker):
    with pytest.raises(BrokerError, match='"admin" must have the form User:NAME'):
        new_broker({"super.users": "User:ann; admin"}).start()


def test_hosts_are_addresses_or_ranges(rig):
    rig.admin.grant(
        acl(TOPIC, "t", Op.READ, host="127.0.1.0/24"),
        acl(TOPIC, "t", Op.ALL, host="127.0.1.128/25", **DENY),
        acl(TOPIC, "t", Op.READ, host="127.0.0.3"),
        acl(TOPIC, "t", Op.READ, host="::/0"),
    )
    hosts = ("127.0.0.1", "127.0.0.3", "127.0.1.127", "127.0.1.128")
    assert [each for each in hosts if listed_topics(rig.client_from(each))] == list(hosts[1:3])


def test_a_resource_without_acls_can_be_left_open(new_broker):
    with Rig(new_broker, {"allow.everyone.if.no.acl.found": True}) as rig:
        for topic in ("open", "bobs", "team-a"):
            rig.admin.create_topic(topic)
        rig.admin.grant(
            acl(TOPIC, "bobs", Op.READ, "bob"), acl(TOPIC, "team-", Op.READ, "bob", **PREFIXED)
        )
        assert listed_topics(rig.client()) == {"open"}
        assert listed_topics(rig.client("bob")) == {"open", "bobs", "team-a"}


def test_a_topic_is_made_on_first_use_only_with_create(rig):
    ann = rig.client()
    rig.admin.grant(acl(TOPIC, "*", Op.DESCRIBE), acl(TOPIC, "mine", Op.CREATE, **PREFIXED))
    asked = [{"name": each} for each in ("mine-1", "other", "mine/bad")]
    answers = ann.ask("Metadata", 12, topics=asked)["topics"]
    expected = [Error.NONE, Error.TOPIC_AUTHORIZATION_FAILED, Error.INVALID_TOPIC_EXCEPTION]
    assert [each["error_code"] for each in answers] == expected
    assert listed_topics(rig.admin) == {"t", "mine-1"}
    rig.admin.grant(acl(Resource.CLUSTER, CLUSTER, Op.CREATE))
    ann.must("Metadata", 12, topics=[{"name": "other"}])


def test_a_fetch_session_follows_the_acls_and_serves_only_its_owner(rig):
    ann = rig.client()
    rig.admin.grant(acl(TOPIC, "t", Op.READ))
    session = ann.must("Fetch", 12, **fetch_fields("t", {0: 0}, session_epoch=0))["session_id"]

    def poll(client, epoch):
        return client.ask("Fetch", 12, session_id=session, session_epoch=epoch)

    rig.admin.set_acls()
    rig.admin.append("t", [b"confidential"])
    assert error_codes(poll(ann, 1)) == {Error.TOPIC_AUTHORIZATION_FAILED}
    assert b"confidential" not in ann.last_frame
    rig.admin.grant(acl(TOPIC, "t", Op.READ))
    assert not error_codes(poll(ann, 2))
    assert b"confidential" in ann.last_frame

    stolen = poll(rig.client("bob"), 3)
    assert (stolen["error_code"], stolen["responses"]) == (Error.FETCH_SESSION_ID_NOT_FOUND, [])


class RegexMember:
    def __init__(self, client, regex):
        self.client, self.partitions = client, []
        self.fields = {"group_id": "g", "member_id": uuid.uuid4().hex, "member_epoch": 0}
        self.beat(rebalance_timeout_ms=60_000, subscribed_topic_regex=regex)

    def beat(self, **fields):
        answer = self.client.must(
            "ConsumerGroupHeartbeat", 1, **self.fields, topic_partitions=self.partitions, **fields
        )
        self.fields["member_epoch"] = answer["member_epoch"]
        if answer["assignment"]:
            self.partitions = answer["assignment"]["topic_partitions"]
        return {each["topic_id"] for each in self.partitions}


def test_a_regex_matches_only_what_its_member_may_describe(rig):
    ids = {}
    for topic in ("r-ann", "r-bob", "r-none"):
        rig.admin.create_topic(topic, 2)
        ids[topic] = rig.admin.topic_id(topic)
    rig.admin.grant(acl(GROUP, "g", Op.READ, "*"))
    rig.admin.grant(acl(TOPIC, "r-ann", Op.READ), acl(TOPIC, "r-bob", Op.READ, "bob"))
    members = [RegexMember(rig.client(user), "r-.*") for user in ("ann", "bob")]

    def settled():
        return [[each.beat() for each in members] for _ in range(4)][-1]

    assert settled() == [{ids["r-ann"]}, {ids["r-bob"]}]
    described = members[0].client.ask("ConsumerGroupDescribe", 1, group_ids=["g"])
    assert error_codes(described) == {Error.TOPIC_AUTHORIZATION_FAILED}
    assert b"r-bob" not in members[0].client.last_frame

    rig.kill_and_start()
    members[0].client, members[1].client = rig.client("ann"), rig.client("bob")
    assert [each.beat() for each in members] == [{ids["r-ann"]}, {ids["r-bob"]}]

    rig.admin.grant(acl(TOPIC, "r-none", Op.READ), acl(TOPIC, "r-bob", Op.ALL, "bob", **DENY))
    assert settled() == [{ids["r-ann"], ids["r-none"]}, set()]


def test_a_costly_regex_tells_nothing_of_hidden_topics(rig):
    rig.admin.create_topic("a" * 60 + "b")
    rig.admin.grant(acl(GROUP, "g", Op.READ))
    join = {"group_id": "g", "member_id": "m", "rebalance_timeout_ms": 1, "topic_partitions": []}
    join["subscribed_topic_regex"] = "(a|aa)+"
    told = rig.admin.ask("ConsumerGroupHeartbeat", 1, **join)
    assert error_codes(told) == {Error.INVALID_REGULAR_EXPRESSION}
    rig.client().must("ConsumerGroupHeartbeat", 1, **join)


def test_a_transaction_is_described_without_its_hidden_topics(rig):
    rig.admin.create_topic("u")
    rig.admin.grant(acl(TXN, "x", Op.DESCRIBE), acl(TOPIC, "u", Op.DESCRIBE))
    init = rig.admin.must("InitProducerId", 4, transactional_id="x", transaction_timeout_ms=600_000)
    fields = {key: init[key] for key in ("producer_id", "producer_epoch")}
    fields |= {"transactional_id": "x", "topics": [{"name": t, "partitions": [0]} for t in "tu"]}
    rig.admin.must("AddPartitionsToTxn", 3, **{f"v3_and_below_{k}": v for k, v in fields.items()})
    answer = rig.client().must("DescribeTransactions", 0, transactional_ids=["x"])
    assert answer["transaction_states"][0]["topics"] == [{"topic": "u", "partitions": [0]}]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"principal": "ann"}, "must have the form User:NAME"),
        ({"host": "10.0.0.0/33"}, "is not a range"),
        ({"resource_name": "x" * 2049}, "longer than 2048 bytes"),
        ({"resource_type": Resource.CLUSTER}, "kafka-cluster"),
        ({"operation": 99}, "99 is no operation"),
    ],
)
def test_a_bad_acl_fails_alone_and_says_why(rig, fault, cause):
    good = acl(TOPIC, "t", Op.READ)
    bad, kept = rig.admin.ask("CreateAcls", 3, creations=[good | fault, good])["results"]
    assert (bad["error_code"], kept["error_code"]) == (Error.INVALID_REQUEST, Error.NONE)
    assert cause in bad["error_message"]
    assert len(rig.admin.must("DescribeAcls", 3, **acl_filter())["resources"]) == 1
