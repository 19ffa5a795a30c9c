"""Produce and InitProducerId, request by request. test_bad_batches.py covers validation."""

import os
import uuid

import pytest

from tests.clients.support import batches, wait_until
from tests.clients.support.raw import Connection, Error, produce_fields

LAST_SEQUENCE = 2**31 - 1


def new_producer_id(raw):
    def ask():
        reply = raw.call("InitProducerId", 4, transactional_id=None, transaction_timeout_ms=-1)
        return reply if reply.error_code == Error.NONE else None

    reply = wait_until(ask, "a producer id")
    assert reply.producer_epoch == 0
    return reply.producer_id


def send(raw, topic, producer, count=1):
    result = raw.produce(topic, batches.batch([b"v"] * count, producer=producer))
    return Error(result.error_code), result.base_offset


def results_of(reply):
    return [each for topic in reply.responses for each in topic.partition_responses]


def test_every_version_appends(raw, topic):
    topic_id = raw.call("Metadata", 12, topics=[{"name": topic}]).topics[0].topic_id
    for version in range(3, 14):
        fields = produce_fields(topic, {0: batches.batch([b"%d" % version])})
        fields["topic_data"][0]["topic_id"] = topic_id
        (result,) = results_of(raw.call("Produce", version, **fields))
        assert (result.error_code, result.base_offset) == (Error.NONE, version - 3)
        assert result.log_append_time_ms == -1
    assert list(raw.read_values(topic).values()) == [b"%d" % each for each in range(3, 14)]


def test_unknown_and_internal_targets_are_refused(raw, topic, name):
    data = batches.batch([b"v"])
    assert raw.produce(topic, data, partition=1).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert raw.produce(name + "x", data).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    fields = produce_fields(topic, {0: data})
    fields["topic_data"][0]["topic_id"] = uuid.uuid4()
    assert results_of(raw.call("Produce", 13, **fields))[0].error_code == Error.UNKNOWN_TOPIC_ID
    raw.commit(name, topic, {0: 0})
    assert raw.produce("__consumer_offsets", data).error_code == Error.INVALID_TOPIC_EXCEPTION


@pytest.mark.parametrize("acks", [-2, 2])
def test_bad_acks_store_nothing(raw, topic, acks):
    reply = raw.call("Produce", 9, **produce_fields(topic, {0: batches.batch([b"v"])}, acks))
    assert results_of(reply)[0].error_code == Error.INVALID_REQUIRED_ACKS
    assert raw.append(topic, [b"first"]) == 0


def test_acks_0_gets_no_reply_and_a_failure_closes_the_connection(broker, raw, topic):
    raw.send("Produce", 9, **produce_fields(topic, {0: batches.batch([b"quiet"])}, acks=0))
    assert raw.append(topic, [b"next"]) == 1
    with Connection(broker) as other:
        other.send("Produce", 9, **produce_fields(topic, {7: batches.batch([b"v"])}, acks=0))
        assert other.is_closed_without_reply()


def test_log_append_time_is_stored_and_repeated_for_a_duplicate(raw, name):
    raw.create_topic(name, configs={"message.timestamp.type": "LogAppendTime"})
    data = batches.batch([b"v"], timestamp=5, producer=(new_producer_id(raw), 0, 0))
    before = batches.now_ms()
    stamped = raw.produce(name, data).log_append_time_ms
    assert before <= stamped <= batches.now_ms()
    assert [record.timestamp for record in raw.read_batches(name)[0]] == [stamped]
    wait_until(lambda: batches.now_ms() > stamped, "the clock")
    assert raw.produce(name, data).log_append_time_ms == stamped


@pytest.mark.parametrize("codec", batches.CODECS)
def test_a_topics_codec_replaces_the_producers(raw, name, codec):
    setting = "uncompressed" if codec == "none" else codec
    raw.create_topic(name, configs={"compression.type": setting})
    for sent in batches.CODECS:
        raw.append(name, [sent.encode() * 100], codec=sent)
    assert {each.compression_type for each in raw.read_batches(name)} == {
        batches.CODECS.index(codec)
    }
    assert list(raw.read_values(name).values()) == [each.encode() * 100 for each in batches.CODECS]


@pytest.mark.concurrent
def test_pipelined_batches_keep_their_order_wherever_they_are_validated(raw, topic):
    shapes = [
        ("none", b"small"),
        ("gzip", os.urandom(100_000)),
        ("lz4", b"a"),
        ("zstd", bytes(10**6)),
    ]
    sent = shapes * 8
    producer_id = new_producer_id(raw)
    for sequence, (codec, value) in enumerate(sent):
        data = batches.batch([value], codec=codec, producer=(producer_id, 0, sequence))
        raw.send("Produce", 9, **produce_fields(topic, {0: data}))
    assert [results_of(raw.receive())[0].base_offset for _ in sent] == list(range(len(sent)))
    assert list(raw.read_values(topic).values()) == [value for _, value in sent]


@pytest.mark.settings({"memory.bytes": 16 << 20, "compression.type": "uncompressed"})
def test_a_request_may_hold_more_than_the_memory_for_unwritten_batches(raw, name):
    raw.create_topic(name, 24)
    values = {index: bytes([index]) * 900_000 for index in range(24)}
    data = {index: batches.batch([value], codec="zstd") for index, value in values.items()}
    results = results_of(raw.call("Produce", 9, **produce_fields(name, data)))
    assert {each.error_code for each in results} == {Error.NONE}
    assert all(raw.read_values(name, index) == {0: value} for index, value in values.items())


def test_the_last_five_batches_are_known_as_duplicates(raw, topic):
    producer_id = new_producer_id(raw)
    for sequence in range(0, 12, 2):
        assert send(raw, topic, (producer_id, 0, sequence), 2) == (Error.NONE, sequence)
    for sequence in range(2, 12, 2):
        assert send(raw, topic, (producer_id, 0, sequence), 2) == (Error.NONE, sequence)
    for sequence, count in ((0, 2), (10, 1), (13, 1)):
        refusal = send(raw, topic, (producer_id, 0, sequence), count)
        assert refusal == (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    assert raw.offsets(topic) == range(12)


def test_a_higher_epoch_starts_at_0_and_fences_the_lower(raw, topic):
    producer_id = new_producer_id(raw)
    assert send(raw, topic, (producer_id, 0, 0)) == (Error.NONE, 0)
    assert send(raw, topic, (producer_id, 1, 1))[0] == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert send(raw, topic, (producer_id, 1, 0)) == (Error.NONE, 1)
    assert send(raw, topic, (producer_id, 0, 1))[0] == Error.INVALID_PRODUCER_EPOCH
    assert send(raw, topic, (producer_id, 0, 0))[0] == Error.INVALID_PRODUCER_EPOCH


def test_an_unknown_producer_starts_anywhere_and_sequences_wrap(raw, topic):
    raw.append(topic, [b"v"])
    producer_id = new_producer_id(raw)
    assert send(raw, topic, (producer_id, 0, LAST_SEQUENCE - 1), 3) == (Error.NONE, 1)
    assert send(raw, topic, (producer_id, 0, LAST_SEQUENCE - 1), 3) == (Error.NONE, 1)
    assert send(raw, topic, (producer_id, 0, 1)) == (Error.NONE, 4)


def test_a_refused_first_batch_is_not_overtaken(varve, raw, topic):
    producer_id = new_producer_id(raw)
    damaged = batches.batch([b"v"], producer=(producer_id, 0, 0))[:-1] + b"?"
    assert raw.produce(topic, damaged).error_code == Error.CORRUPT_MESSAGE
    assert send(raw, topic, (producer_id, 0, 1))[0] == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert send(raw, topic, (producer_id, 0, 0)) == (Error.NONE, 0)
    assert send(raw, topic, (producer_id, 0, 1)) == (Error.NONE, 1)


def test_producer_state_outlives_its_records_and_a_crash(varve, raw, topic):
    first_id = new_producer_id(raw)
    send(raw, topic, (first_id, 0, 0))
    trim = [{"name": topic, "partitions": [{"partition_index": 0, "offset": -1}]}]
    raw.call("DeleteRecords", 2, topics=trim, timeout_ms=60_000)
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert new_producer_id(again) != first_id
        assert send(again, topic, (first_id, 0, 0)) == (Error.NONE, 0)
        assert send(again, topic, (first_id, 0, 5))[0] == Error.OUT_OF_ORDER_SEQUENCE_NUMBER


@pytest.mark.settings(
    {"producer.id.expiration.ms": 50, "producer.id.expiration.check.interval.ms": 20}
)
def test_a_producer_whose_state_expired_carries_on(raw, topic):
    producer_id = new_producer_id(raw)
    send(raw, topic, (producer_id, 0, 0))
    wait_until(lambda: send(raw, topic, (producer_id, 0, 7))[0] == Error.NONE, "the expiry")
    assert raw.offsets(topic) == range(2)
