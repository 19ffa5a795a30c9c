"""ListOffsets, OffsetForLeaderEpoch and DeleteRecords, request by request."""

import gzip

import pytest

from tests.clients.support import batches
from tests.clients.support.raw import EARLIEST, LATEST, Connection, Error

MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -3, -4, -5
KEEP = {"retention.ms": -1}


def ask(raw, topic, timestamp, version=10, **fields):
    asked = [{"partition_index": 0, "timestamp": timestamp, **fields}]
    topics = [{"name": topic, "partitions": asked}]
    reply = raw.call("ListOffsets", version, replica_id=-1, topics=topics)
    return reply.topics[0].partitions[0]


def find(raw, topic, timestamp, version=10):
    result = ask(raw, topic, timestamp, version)
    assert result.error_code == Error.NONE
    return result.offset, result.timestamp


def append_at(raw, topic, timestamps, codec="none"):
    deltas = [each - timestamps[0] for each in timestamps]
    plain = b"".join(batches.encode_record(b"v", *each) for each in enumerate(deltas))
    payload = gzip.compress(plain) if codec == "gzip" else plain
    records = [b"v"] * len(timestamps)
    raw.append(topic, records, timestamp=timestamps[0], codec=codec, payload=payload)


def delete_records(raw, topic, offset, version=2):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "offset": offset}]}]
    reply = raw.call("DeleteRecords", version, topics=topics, timeout_ms=60_000)
    (result,) = reply.topics[0].partitions
    return Error(result.error_code), result.low_watermark


def test_every_version_gives_both_ends(raw, topic):
    assert find(raw, topic, 0) == find(raw, topic, MAX_TIMESTAMP) == (-1, -1)
    raw.append(topic, [b"a", b"b"])
    for version in range(1, 12):
        assert find(raw, topic, EARLIEST, version) == (0, -1)
        assert find(raw, topic, LATEST, version) == (2, -1)
    assert find(raw, topic, EARLIEST_LOCAL) == (0, -1)
    assert find(raw, topic, LATEST_TIERED) == (-1, -1)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_time_finds_the_first_record_in_offset_order(raw, name, codec):
    raw.create_topic(name, configs=KEEP)
    append_at(raw, name, [100, 300, 200], codec)
    append_at(raw, name, [150, 900, 900], codec)
    append_at(raw, name, [400], codec)
    assert find(raw, name, 0) == (0, 100)
    assert find(raw, name, 200) == (1, 300)
    assert find(raw, name, 301) == (4, 900)
    assert find(raw, name, 901) == (-1, -1)
    assert find(raw, name, MAX_TIMESTAMP) == (4, 900)
    delete_records(raw, name, 2)
    assert find(raw, name, 0) == (2, 200)


def test_list_offsets_refusals(raw, topic):
    for timestamp, version in ((MAX_TIMESTAMP, 6), (EARLIEST_LOCAL, 7), (-6, 10), (-99, 11)):
        assert ask(raw, topic, timestamp, version).error_code == Error.UNSUPPORTED_VERSION
    assert ask(raw, topic + "x", LATEST).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    newer = ask(raw, topic, LATEST).leader_epoch + 1
    result = ask(raw, topic, LATEST, current_leader_epoch=newer)
    assert (result.error_code, result.offset) == (Error.UNKNOWN_LEADER_EPOCH, -1)

    twice = [{"name": topic, "partitions": [{"partition_index": 0, "timestamp": LATEST}] * 2}]
    results = raw.call("ListOffsets", 7, replica_id=-1, topics=twice).topics[0].partitions
    assert [each.error_code for each in results] == [Error.INVALID_REQUEST]


@pytest.mark.parametrize("version", [2, 3, 4])
def test_the_end_of_an_epoch(raw, topic, version):
    def end_of(epoch, partition=0, current=-1):
        asked = {"partition": partition, "leader_epoch": epoch, "current_leader_epoch": current}
        topics = [{"topic": topic, "partitions": [asked]}]
        (result,) = raw.call("OffsetForLeaderEpoch", version, topics=topics).topics[0].partitions
        return result.error_code, result.leader_epoch, result.end_offset

    raw.append(topic, [b"a", b"b"])
    epoch = ask(raw, topic, LATEST).leader_epoch
    assert end_of(epoch) == (Error.NONE, epoch, 2)
    assert end_of(epoch + 1) == end_of(-1) == (Error.NONE, -1, -1)
    assert end_of(epoch, current=epoch + 1) == (Error.UNKNOWN_LEADER_EPOCH, -1, -1)
    assert end_of(epoch, partition=1) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1, -1)


def test_delete_records_moves_the_start_into_a_batch_and_never_back(raw, topic):
    raw.append(topic, [b"a", b"b", b"c"])
    assert delete_records(raw, topic, 2, version=0) == (Error.NONE, 2)
    assert delete_records(raw, topic, 1, version=1) == (Error.NONE, 2)
    assert raw.read_values(topic) == {2: b"c"}
    assert raw.fetch(topic, 1).error_code == Error.OFFSET_OUT_OF_RANGE
    assert raw.produce(topic, batches.batch([b"d"])).log_start_offset == 2
    assert delete_records(raw, topic, -1) == (Error.NONE, 4)


def test_delete_records_refusals(raw, topic):
    raw.append(topic, [b"a"])
    assert delete_records(raw, topic, 2) == (Error.OFFSET_OUT_OF_RANGE, -1)
    assert delete_records(raw, topic, -2) == (Error.OFFSET_OUT_OF_RANGE, -1)
    assert delete_records(raw, topic + "x", 0) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)
    raw.create_topic(topic + "c", configs={"cleanup.policy": "compact"})
    assert delete_records(raw, topic + "c", 0) == (Error.POLICY_VIOLATION, -1)
    raw.commit(topic, topic, {0: 0})
    assert delete_records(raw, "__consumer_offsets", 0) == (Error.INVALID_TOPIC_EXCEPTION, -1)
    assert raw.read_values(topic) == {0: b"a"}


def test_deleted_records_stay_deleted_after_a_crash(varve, raw, topic):
    raw.append(topic, [b"a", b"b"])
    delete_records(raw, topic, 1)
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert again.read_values(topic) == {1: b"b"}
