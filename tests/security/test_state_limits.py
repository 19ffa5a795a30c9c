"""Past each limit of docs/limits.md, the newcomer is refused and the others are served."""

import itertools
import re

import pytest

from tests.clients.support import wait_until
from tests.clients.support.batches import batch
from tests.clients.support.raw import Error
from tests.security.access_rig import ACLS_ON, Client, Op, Resource, acl, acl_filter, error_codes
from tools.toolbox import ROOT

KIB, MIB = 1 << 10, 1 << 20
pytestmark = pytest.mark.settings({"offsets.topic.num.partitions": 3})


@pytest.fixture
def client(varve):
    with Client(varve) as made:
        made.create_topic("t", 200)
        yield made


def commit(client, group, indexes=(0,), metadata=""):
    partitions = [{"partition_index": each, "committed_metadata": metadata} for each in indexes]
    topics = [{"name": "t", "partitions": partitions}]
    return error_codes(client.ask("OffsetCommit", 8, group_id=group, topics=topics))


def join(client, group, member="m", **fields):
    fields |= {"rebalance_timeout_ms": 60_000, "topic_partitions": []}
    fields.setdefault("subscribed_topic_names", ["t"])
    return client.ask("ConsumerGroupHeartbeat", 1, group_id=group, member_id=member, **fields)


def test_the_page_gives_each_setting_its_true_default(varve, client):
    resources = [{"resource_type": 4, "resource_name": "1", "configuration_keys": None}]
    (result,) = client.must("DescribeConfigs", 4, resources=resources)["results"]
    values = {each["name"]: each["value"] for each in result["configs"]}
    rows = re.findall(r"\| `([a-z.]+)`: ([\d,]+)( [KMG]iB)?", (ROOT / "docs/limits.md").read_text())
    assert len(rows) > 10
    for name, number, unit in rows:
        scale = 1024 ** " KMG".index(unit[1:2] or " ")
        assert int(values[name]) == int(number.replace(",", "")) * scale, name


@pytest.mark.settings({"max.partitions": 201})
def test_partitions(client):
    client.create_topic("last")
    (refused,) = client.ask("Metadata", 12, topics=[{"name": "more"}])["topics"]
    assert refused["error_code"] == Error.POLICY_VIOLATION


@pytest.mark.settings({"max.groups": 3})
def test_groups(varve, client):
    assert [commit(client, each) for each in "abc"] == [set()] * 3
    varve.restart()
    with Client(varve) as again:
        assert commit(again, "d") == {Error.GROUP_MAX_SIZE_REACHED}
        assert "max.groups" in join(again, "d")["error_message"]
        assert commit(again, "a") == set()
        again.must("DeleteGroups", 2, groups_names=["a"])
        assert commit(again, "d") == set()


@pytest.mark.settings({"group.consumer.max.size": 2})
def test_members(client):
    codes = [join(client, "g", each)["error_code"] for each in "aba"] + [
        error_codes(join(client, "g"))
    ]
    assert codes == [Error.NONE] * 3 + [{Error.GROUP_MAX_SIZE_REACHED}]


@pytest.mark.settings({"group.memory.bytes": MIB})
def test_group_memory_filled_by_offsets(varve, client):
    def used_bytes():
        return varve.metrics()["varve_group_memory_bytes"]

    assert commit(client, "old") == set()
    assert commit(client, "big", range(200), "x" * 4000) == set()
    assert commit(client, "bigger", range(200), "x" * 4000) == set()  # One request may overshoot.
    for group, index in (("new", 0), ("old", 1)):
        assert commit(client, group, [index]) == {Error.GROUP_MAX_SIZE_REACHED}
    assert commit(client, "old") == commit(client, "big", [7], "y" * 4000) == set()

    before = used_bytes()
    assert 1_600_000 < before < 2 * MIB
    varve.restart()
    with Client(varve) as again:
        again.await_coordinator("old")
        assert used_bytes() == before
        again.must("DeleteGroups", 2, groups_names=["old", "big", "bigger"])
        assert used_bytes() == 0
        assert commit(again, "new") == set()


@pytest.mark.settings({"group.memory.bytes": MIB})
def test_group_memory_filled_by_members(varve, client):
    names = [f"{n:0200}" for n in range(500)]
    for count in itertools.count():
        if refusal := error_codes(join(client, "g", f"m{count}", subscribed_topic_names=names)):
            break
    assert (refusal, count) == ({Error.GROUP_MAX_SIZE_REACHED}, 9)
    assert not error_codes(join(client, "g", "m0", subscribed_topic_names=names))
    for number in range(count):
        client.must(
            "ConsumerGroupHeartbeat", 1, group_id="g", member_id=f"m{number}", member_epoch=-1
        )
    assert varve.metrics()["varve_group_memory_bytes"] < 4 * KIB


@pytest.mark.settings({"max.producers": 40})
def test_producers(varve, client):
    def produce(connection, producer_id, sequence=0, partition=0):
        return connection.produce(
            "t", batch([b"v"], producer=(producer_id, 0, sequence)), partition
        )

    assert {produce(client, each).error_code for each in range(40)} == {Error.NONE}
    varve.restart()
    with Client(varve) as again:
        refused = produce(again, 40)
        assert refused.error_code == Error.POLICY_VIOLATION
        assert "max.producers" in refused.error_message
        assert produce(again, 0, sequence=1).error_code == Error.NONE
        assert produce(again, 40, partition=1).error_code == Error.NONE
        again.append("t", [b"from no idempotent producer"])
        again.delete_topic("t")
        again.create_topic("t")
        assert {produce(again, each).error_code for each in range(40)} == {Error.NONE}


def init(client, name):
    return error_codes(
        client.ask("InitProducerId", 4, transactional_id=name, transaction_timeout_ms=1)
    )


@pytest.mark.settings({"max.transactional.ids": 3})
def test_transactional_ids(client):
    assert init(client, "x" * 1000) == {Error.POLICY_VIOLATION}
    assert [init(client, each) for each in "abcad"] == [set()] * 4 + [{Error.POLICY_VIOLATION}]


@pytest.mark.settings({"max.transactional.ids": 1, "transactional.id.expiration.ms": 50})
def test_an_expired_transactional_id_makes_room(client):
    assert init(client, "a") == set()
    wait_until(lambda: not init(client, "b"), "the first id to expire")


@pytest.mark.settings({**ACLS_ON, "max.acls": 2})
def test_acls(client):
    rules = [acl(Resource.TOPIC, each, Op.READ) for each in "abc"]
    results = client.ask("CreateAcls", 3, creations=rules)["results"]
    assert [each["error_code"] for each in results] == [0, 0, Error.POLICY_VIOLATION]
    assert "max.acls" in results[2]["error_message"]
    client.grant(rules[0])
    too_many = client.ask("DeleteAcls", 3, filters=[acl_filter()] * 10_001)
    assert error_codes(too_many) == {Error.POLICY_VIOLATION}
    client.set_acls(rules[2])


@pytest.mark.settings({"max.request.items": 1000})
def test_items_in_a_request(varve, client):
    def offsets(count):
        return {"group_id": "g", "topics": [{"name": "t", "partition_indexes": [0] * (count - 1)}]}

    client.must("OffsetFetch", 7, **offsets(1000))
    assert client.ask("OffsetFetch", 7, **offsets(1001)) is None
    with Client(varve) as other:
        assert other.ask("Metadata", 1, topics=[{"name": "a-topic-of-some-name"}] * 1001) is None
    wait_until(lambda: "max.request.items" in varve.log_text(), "the reason")


def test_repeats_do_not_multiply_a_reply(client):
    assert commit(client, "g", range(20), "x" * 4000) == set()
    assert not error_codes(
        join(client, "c", subscribed_topic_names=["n" * 200 + str(n) for n in range(400)])
    )
    for producer_id in range(300):
        client.produce("t", batch([b"v"], producer=(producer_id, 0, 0)))
    one_offset = [{"name": "t", "partition_indexes": [0] * 5000}]
    requests = [
        ("OffsetFetch", 8, {"groups": [{"group_id": "g", "topics": None}] * 1000}),
        ("OffsetFetch", 7, {"group_id": "g", "topics": one_offset}),
        ("ConsumerGroupDescribe", 1, {"group_ids": ["c"] * 500}),
        ("DescribeProducers", 0, {"topics": one_offset}),
    ]
    for api, version, fields in requests:
        assert error_codes(client.ask(api, version, **fields)) == {Error.INVALID_REQUEST}, api
        assert len(client.last_frame) < 2 * MIB, api
