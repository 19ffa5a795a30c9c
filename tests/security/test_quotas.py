"""Quotas. Only lower bounds are put on times, and rates are tiny, so load cannot fail a test."""

import time

import pytest
from confluent_kafka import TopicPartition

from tests.clients.support import PATIENCE_S
from tests.clients.support.batches import batch
from tests.clients.support.confluent import new_consumer, new_producer, produce_all
from tests.clients.support.raw import Error, fetch_fields, produce_fields
from tests.security.access_rig import Client, Rig, audit_lines

PRODUCE, FETCH = "producer_byte_rate", "consumer_byte_rate"
DEFAULT, ABSENT = None, ...
OPEN = {"authorizer.enable": False, "quota.window.num": 2}  # A burst of one second.


@pytest.fixture
def rig(new_broker):
    with Rig(new_broker, OPEN) as made:
        made.admin.create_topic("t")
        yield made


def entry(user, client_id, **rates):
    sides = {"user": user, "client-id": client_id}
    entity = [{"entity_type": k, "entity_name": v} for k, v in sides.items() if v is not ABSENT]
    ops = [{"key": k, "value": v or 0, "remove": v is None} for k, v in rates.items()]
    return {"entity": entity, "ops": ops}


def set_quota(rig, user, client_id, **rates):
    rig.admin.must("AlterClientQuotas", 1, entries=[entry(user, client_id, **rates)])


def throttle_s(rig, user, client_id, size):
    """Produces on a new connection, which no earlier throttle has muted."""
    fields = produce_fields("t", {0: batch([bytes(size)])})
    with Client(rig.logins, user, client_id) as client:
        return client.must("Produce", 9, **fields)["throttle_time_ms"] / 1000


def test_the_most_specific_quota_binds(rig):
    entities = [(u, c) for u in ("ann", DEFAULT, ABSENT) for c in ("app", DEFAULT, ABSENT)][:-1]
    for rank, entity in enumerate(entities):
        set_quota(rig, *entity, **{PRODUCE: 2**rank})
    set_quota(rig, "ann", "app", **{FETCH: 1})  # It stays, and binds no producer.
    rig.kill_and_start()
    for rank, entity in enumerate(entities):
        # Earlier rounds may have filled the same meter, so the rate shows in what one more adds.
        first, second = (throttle_s(rig, "ann", "app", 100_000) for _ in range(2))
        assert second - first == pytest.approx(100_000 / 2**rank, rel=0.2)
        set_quota(rig, *entity, **{PRODUCE: None})
    assert throttle_s(rig, "ann", "app", 500_000) == 0


@pytest.mark.parametrize(
    ("entity", "sharers"),
    [
        ((DEFAULT, ABSENT), {("ann", "b")}),
        ((ABSENT, DEFAULT), {("bob", "")}),
        ((DEFAULT, DEFAULT), set()),
    ],
)
def test_clients_share_a_quota_as_far_as_it_does_not_tell_them_apart(rig, entity, sharers):
    set_quota(rig, *entity, **{PRODUCE: 1000})
    assert throttle_s(rig, "ann", "", 900_000) > 800
    others = [("ann", "b"), ("bob", ""), ("bob", "b")]
    assert {each for each in others if throttle_s(rig, *each, 1) > 0} == sharers


def test_a_client_that_ignores_its_throttle_is_held_back(rig):
    set_quota(rig, "ann", ABSENT, **{PRODUCE: 100_000})
    ann, began = rig.client(), time.monotonic()
    for _ in range(3):
        ann.append("t", [bytes(75_000)])
    assert time.monotonic() - began >= 0.5


def test_a_consumer_past_its_quota_gets_nothing_on_a_new_connection(rig):
    rig.admin.append("t", [bytes(900_000)])
    rig.admin.append("t", [b"next"])
    set_quota(rig, "ann", ABSENT, **{FETCH: 1000})
    first = rig.client().must("Fetch", 12, **fetch_fields("t", {0: 0}, session_epoch=0))
    records = first["responses"][0]["partitions"][0]["records"]
    assert first["throttle_time_ms"] > 800_000
    assert len(records) > 900_000
    assert b"next" not in records

    session = {"session_id": first["session_id"], "session_epoch": 1}
    for fields in ({}, session):
        again = rig.client().must("Fetch", 12, **fetch_fields("t", {0: 1}, **fields))
        assert (again["responses"], again["throttle_time_ms"] > 0) == ([], True)
    set_quota(rig, "ann", ABSENT, **{FETCH: None})
    ann = rig.client()
    ann.must("Fetch", 12, **session | {"session_epoch": 2})
    assert b"next" in ann.last_frame


def test_real_clients_are_slowed_and_lose_nothing(rig):
    rate, values = 200_000, [b"%d" % n + bytes(10_000) for n in range(40)]
    set_quota(rig, "ann", ABSENT, **{PRODUCE: rate, FETCH: rate})
    least_s = (40 * 10_000 - 60_000) / rate - 1  # But for the burst, and the last request.
    settings = rig.librdkafka_settings()

    began = time.monotonic()
    produce_all(new_producer(rig.logins, settings | {"batch.size": 30_000}), "t", {0: values})
    assert time.monotonic() - began >= least_s

    began = time.monotonic()
    consumer = new_consumer(rig.logins, "g", settings | {"max.partition.fetch.bytes": 30_000})
    consumer.assign([TopicPartition("t", 0, 0)])
    assert [each.value() for each in consumer.consume(len(values), PATIENCE_S)] == values
    assert time.monotonic() - began >= least_s
    consumer.close()


def test_bad_quotas_fail_alone_and_say_why(rig):
    faults = {
        "whole number": entry("a", ABSENT, **{PRODUCE: 1.5}),
        "from 1": entry("b", ABSENT, **{PRODUCE: float("nan")}),
        "the only quotas": entry("c", ABSENT, request_percentage=50),
        "needs a user": entry(ABSENT, ABSENT, **{PRODUCE: 1}),
        "longer than": entry("x" * 3000, ABSENT, **{PRODUCE: 1}),
        "only a user or": {"entity": [{"entity_type": "ip", "entity_name": "10.0.0.1"}]},
    }
    entries = [*faults.values(), entry("good", DEFAULT, **{FETCH: 7})]
    *bad, good = rig.admin.ask("AlterClientQuotas", 1, entries=entries)["entries"]
    for cause, each in zip(faults, bad, strict=True):
        assert each["error_code"] == Error.INVALID_REQUEST
        assert cause in each["error_message"]
    assert good["error_code"] == Error.NONE
    (kept,) = rig.admin.must("DescribeClientQuotas", 1)["entries"]
    assert kept["values"] == [{"key": FETCH, "value": 7}]
    rig.broker.stop()
    detail = audit_lines(rig.broker, "changes")[-1]["detail"]
    assert detail == 'quota of user "good" default client id: consumer_byte_rate=7'
