"""Groups and transactions."""

import pytest
from confluent_kafka import Consumer

from tests.admin.support import HOSTILE
from tests.clients.support import batches, wait_until
from tests.clients.support.raw import Error
from tests.clients.support.transactions import Producer, committed_values, stable_offset


def test_looking_creates_no_internal_topic(api):
    assert api.items("/v1/groups") == api.items("/v1/transactions") == []
    api.refused(404, "GET", "/v1/groups/none")
    api.refused(404, "GET", "/v1/transactions/none")
    assert api.names("/v1/topics", internal=True) == []


def test_lag_counts_from_the_start_of_the_log(api, raw):
    for topic in ("orders", "users"):
        api.create(topic)
        api.produce(topic, ["x"] * 10)
    raw.commit("billing", "orders", {0: 8})
    raw.commit("search", "orders", {0: 1})
    raw.commit("search", "users", {0: 7})
    api.post("/v1/topics/orders/trim", {"offset": 4})

    def lags(**query):
        return [(each["name"], each["lag"]) for each in api.items("/v1/groups", limit=1, **query)]

    assert lags() == [("billing", 2), ("search", 9)]
    assert lags(sort="lag") == [("search", 9), ("billing", 2)]
    assert lags(topic="users") == [("search", 3)]
    offsets = api.items("/v1/groups/search/offsets", limit=1)
    assert [(each["topic"], each["offset"], each["lag"]) for each in offsets] == [
        ("orders", 1, 6),
        ("users", 7, 3),
    ]
    assert api.refused(404, "GET", "/v1/groups/biling")["suggestion"] == "billing"


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_are_shown_and_keep_their_group_from_changing(api, varve, raw, protocol):
    api.create("orders", 2)
    api.produce("orders", ["x"] * 3, 1)
    raw.commit("billing", "orders", {0: 0})
    settings = {"bootstrap.servers": varve.bootstrap, "group.id": "billing", "client.id": HOSTILE}
    settings |= {"group.protocol": protocol, "auto.offset.reset": "earliest"}
    with Consumer(settings | {"enable.auto.commit": False}) as consumer:
        consumer.subscribe(["orders"])
        wait_until(lambda: consumer.poll(0.1), "a record")

        shown = api.get("/v1/groups/billing")
        (member,) = shown["members"]
        assert (shown["group"]["type"], shown["group"]["member_count"]) == (protocol, 1)
        assert (member["client_id"], member["host"]) == (HOSTILE, "127.0.0.1")
        assert member["assignment"] == [{"topic": "orders", "partitions": [0, 1]}]
        offsets = api.items("/v1/groups/billing/offsets")
        assert [(each["offset"], each["lag"]) for each in offsets] == [(0, 0), (None, 3)]
        assert {each["member_id"] for each in offsets} == {member["id"]}
        api.refused(409, "DELETE", "/v1/groups/billing", dry_run=True)
        api.refused(409, "POST", "/v1/groups/billing/seek", {"to": "end"})

    wait_until(lambda: not api.get("/v1/groups/billing")["members"], "the member to leave")
    api.post("/v1/groups/billing/seek", {"to": "end"})
    assert raw.committed("billing", "orders") == {0: 0, 1: 3}


def test_a_seek_stays_within_the_log(api, raw, topic):
    now_ms = batches.now_ms()
    for number in range(10):
        raw.append(topic, [b"x"], timestamp=now_ms + number)
    api.post(f"/v1/topics/{topic}/trim", {"offset": 2})
    path = "/v1/groups/billing/seek"
    api.refused(404, "POST", path, {"to": "start"})
    api.refused(400, "POST", path, {"shift": 1, "topics": [topic]})
    api.refused(404, "POST", path, {"to": "end", "topics": [topic, "missing"]})
    planned = api.post(path, {"offset": 5, "topics": [topic]}, dry_run=True)
    assert planned["changes"] == [{"topic": topic, "partition": 0, "before": None, "after": 5}]
    assert api.items("/v1/groups") == []

    for body, offset in [
        ({"offset": 5, "topics": [topic, topic]}, 5),
        ({"shift": -2}, 3),
        ({"shift": 2**63 - 1}, 10),
        ({"to": "start"}, 2),
        ({"timestamp_ms": now_ms + 7}, 7),
        ({"offset": 0}, 2),
        ({"timestamp_ms": now_ms + 99}, 10),
    ]:
        assert [each["after"] for each in api.post(path, body)["changes"]] == [offset]
        assert raw.committed("billing", topic) == {0: offset}


def test_a_group_of_any_name_is_reached_by_its_ref(api, raw, topic):
    names = [HOSTILE, "", ".", "..", "...", "@", "@..", "a+b c", "nul\0", "ü", "é" * 16_000]
    for name in names:
        raw.commit(name, topic, {0: 0})

    groups = api.items("/v1/groups", limit=1)

    assert sorted(each["name"] for each in groups) == sorted(names)
    for group in groups:
        path = f"/v1/groups/{group['ref']}"
        assert api.get(path)["group"] == api.delete(path, dry_run=True)["group"] == group
        api.delete(path)
    assert api.items("/v1/groups") == []


def test_an_abort_ends_the_transaction_and_fences_its_producer(api, varve, raw, topic):
    producer = Producer(varve, raw, topic, is_v2=True)
    path = f"/v1/transactions/{topic}"
    api.refused(409, "POST", f"{path}/abort")
    producer.write(b"stuck")
    raw.append(topic, [b"behind it"])

    shown = api.get(path)
    assert (shown["state"], shown["topics"]) == ("Ongoing", [{"topic": topic, "partitions": [0]}])
    assert api.items("/v1/transactions", state="Ongoing") == [shown]
    assert api.items("/v1/transactions", state="Empty") == []
    assert api.refused(404, "GET", f"{path}x")["suggestion"] == topic
    api.post(f"{path}/abort", dry_run=True)
    assert stable_offset(raw, topic) == 0

    assert api.post(f"{path}/abort")["transaction"] == shown

    assert committed_values(raw, topic) == [b"behind it"]
    assert producer.end(commit=True) == producer.init() == Error.PRODUCER_FENCED
