"""A small request must not cost the broker much, nor keep other clients waiting."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.codec import zstd_encode

from tests.clients.support import wait_until
from tests.clients.support.batches import batch, encode_record
from tests.clients.support.raw import Connection, Error, fetch_fields, produce_fields

MIB = 1 << 20
FOREVER_MS = 2**31 - 1
SMALL_POOLS = {"memory.bytes": 16 * MIB, "socket.stall.timeout.ms": 200}


def repeated_fetch(topic, count, **fields):
    fields = fetch_fields(topic, {0: 0}, **fields)
    fields["topics"][0]["partitions"] *= count
    return fields


def test_a_session_answers_a_repeated_partition_once(varve, raw, topic):
    raw.append(topic, [bytes(10_000)])
    reply = raw.call("Fetch", 12, **repeated_fetch(topic, 100, session_epoch=0))
    assert reply.session_id != 0
    assert [len(each.records) // 10_000 for each in reply.responses[0].partitions] == [1]


def test_a_session_does_not_keep_a_huge_name_for_each_partition(varve, raw):
    fields = fetch_fields("x" * 32767, dict.fromkeys(range(500), 0), session_epoch=0)
    results = raw.call("Fetch", 12, **fields).responses[0].partitions
    assert [each.error_code for each in results] == [Error.UNKNOWN_TOPIC_OR_PARTITION] * 500
    assert 0 < varve.metrics()["varve_fetch_session_bytes"] < MIB


def test_a_reply_lists_a_limited_number_of_bad_records(varve, raw, name):
    raw.create_topic(name, 5, {"cleanup.policy": "compact"})
    without_keys = batch([b""] * 600, codec="zstd")
    reply = raw.call("Produce", 9, **produce_fields(name, dict.fromkeys(range(5), without_keys)))
    results = reply.responses[0].partition_responses
    assert [each.error_code for each in results] == [Error.INVALID_RECORD] * 5
    assert [len(each.record_errors) for each in results] == [600, 400, 0, 0, 0]


def produce_inflating(broker, topic, inflated_bytes, count):
    """Sends batches at once that must be rewritten, as their one record has a wrong offset."""
    payload = zstd_encode(encode_record(bytes(inflated_bytes), offset_delta=1))

    def produce(_):
        with Connection(broker) as raw:
            return raw.produce(topic, batch([b""], codec="zstd", payload=payload)).base_offset

    with ThreadPoolExecutor(count) as pool:
        assert sorted(pool.map(produce, range(count))) == list(range(count))


@pytest.mark.concurrent
def test_batches_that_inflate_hugely_all_get_their_turn(varve, topic):
    produce_inflating(varve, topic, 17 * MIB, 4)


@pytest.mark.release
def test_batches_that_inflate_hugely_are_not_held_together(varve, topic):
    produce_inflating(varve, topic, 60 * MIB, 12)
    assert varve.peak_resident_bytes() < 4 * 60 * MIB


def await_request_bytes(broker, size):
    name = 'varve_memory_used_bytes{pool="requests"}'
    wait_until(lambda: broker.metrics()[name] >= size, "the requests to be read")


@pytest.mark.settings({**SMALL_POOLS, "message.max.bytes": 8 * MIB})
def test_a_parked_fetch_gives_way_to_the_produce_that_it_waits_for(varve, raw, topic):
    with Connection(varve) as parked:
        parked.send("Fetch", 12, **repeated_fetch(topic, 300, min_bytes=1, max_wait_ms=FOREVER_MS))
        await_request_bytes(varve, 1)
        assert raw.append(topic, [bytes(6 * MIB)]) == 0  # It needs the whole pool.
        assert parked.receive().error_code == Error.NONE


@pytest.mark.settings({**SMALL_POOLS, "group.initial.rebalance.delay.ms": FOREVER_MS})
def test_produces_behind_a_parked_join_do_not_stop_other_producers(varve, raw, topic):
    join = {"group_id": "g", "session_timeout_ms": 6000, "rebalance_timeout_ms": FOREVER_MS}
    join |= {"protocol_type": "consumer", "protocols": [{"name": "range", "metadata": b""}]}
    raw.await_coordinator("g")
    with Connection(varve) as parked:
        parked.send("JoinGroup", 3, **join)
        for _ in range(5):
            parked.send("Produce", 9, **produce_fields(topic, {0: batch([bytes(900_000)])}))
        await_request_bytes(varve, 5 * 900_000)
        assert raw.produce(topic, batch([bytes(900_000)])).error_code == Error.NONE
        assert parked.receive().error_code == Error.COORDINATOR_NOT_AVAILABLE
