"""Fetch, request by request: limits, long polls, sessions, epochs and damage."""

import os
import select
import uuid

import pytest

from tests.clients.support import batches, wait_until
from tests.clients.support.raw import Connection, Error, fetch_fields

# Longer than a connection's patience, so a fetch that wrongly waits fails its test.
FOREVER = {"min_bytes": 1, "max_wait_ms": 600_000}


def results_of(reply):
    assert reply.error_code == Error.NONE
    return {each.partition_index: each for topic in reply.responses for each in topic.partitions}


def values_of(result):
    return [record.value for each in batches.parse(result.records) for record in each]


def is_parked(connection):
    return not select.select([connection.socket], [], [], 0.1)[0]


def id_of(raw, topic):
    return raw.call("Metadata", 12, topics=[{"name": topic}]).topics[0].topic_id


def fetch_one(raw, topic, offset, version=12, **partition_fields):
    fields = fetch_fields(topic, {0: offset})
    fields["topics"][0]["partitions"][0] |= partition_fields
    return results_of(raw.call("Fetch", version, **fields))[0]


class Session:
    """Sends fetches at the next epoch. Each names only the offsets that it is given."""

    def __init__(self, connection, topic):
        self.connection, self.topic = connection, topic
        self.id = self.epoch = 0

    def send(self, offsets=None, forget=(), reply_bytes=1 << 30, **fields):
        fields = fetch_fields(self.topic, offsets or {}, **fields) | {"max_bytes": reply_bytes}
        fields["forgotten_topics_data"] = [{"topic": self.topic, "partitions": list(forget)}]
        self.connection.send("Fetch", 12, session_id=self.id, session_epoch=self.epoch, **fields)
        self.epoch += 1

    def receive(self):
        reply = self.connection.receive()
        self.id = reply.session_id
        return results_of(reply)

    def poll(self, *arguments, **fields):
        self.send(*arguments, **fields)
        return self.receive()


@pytest.fixture
def other(broker):
    with Connection(broker) as connection:
        yield connection


def test_every_version_reads(raw, topic):
    raw.append(topic, [b"a", b"b"])
    fields = fetch_fields(topic, {0: 1})
    fields["topics"][0]["topic_id"] = id_of(raw, topic)
    for version in range(4, 19):
        reply = raw.call("Fetch", version, **fields)
        result = reply.responses[0].partitions[0]
        assert values_of(result) == [b"a", b"b"]
        assert (result.high_watermark, result.last_stable_offset) == (2, 2)
        assert result.aborted_transactions is None
        assert version < 11 or result.preferred_read_replica == -1


def test_the_end_is_empty_and_beyond_it_is_out_of_range(raw, topic):
    raw.append(topic, [b"a"])
    at_end = raw.fetch(topic, 1)
    assert (at_end.error_code, at_end.records) == (Error.NONE, b"")
    for offset in (2, -1, 2**63 - 1):
        result = raw.fetch(topic, offset, **FOREVER)
        assert (result.error_code, result.high_watermark) == (Error.OFFSET_OUT_OF_RANGE, -1)
        assert result.records == b""


def test_an_error_or_an_empty_request_is_answered_at_once(varve, raw, topic):
    results = results_of(raw.call("Fetch", 12, **fetch_fields(topic, {0: 0, 1: 0}, **FOREVER)))
    assert [results[each].error_code for each in (0, 1)] == [0, Error.UNKNOWN_TOPIC_OR_PARTITION]
    fields = fetch_fields(topic, {0: 0}, **FOREVER)
    fields["topics"][0]["topic_id"] = uuid.uuid4()
    assert results_of(raw.call("Fetch", 13, **fields))[0].error_code == Error.UNKNOWN_TOPIC_ID
    assert results_of(raw.call("Fetch", 12, topics=[], **FOREVER)) == {}


def test_only_the_first_batch_passes_the_limits(raw, name):
    raw.create_topic(name, 3)
    for partition in (1, 1, 2):
        raw.append(name, [bytes(1000)], partition)
    for partition_bytes, reply_bytes in ((1, 1 << 20), (1 << 20, 1), (0, 0)):
        fields = fetch_fields(name, {0: 0, 1: 0, 2: 0}, partition_bytes, **FOREVER)
        results = results_of(raw.call("Fetch", 12, **fields | {"max_bytes": reply_bytes}))
        assert [len(values_of(results[each])) for each in range(3)] == [0, 1, 0]
        assert results[2].high_watermark == 1


@pytest.mark.concurrent
def test_a_long_poll_waits_for_min_bytes(raw, other, topic):
    raw.send("Fetch", 12, **fetch_fields(topic, {0: 0}, min_bytes=1500, max_wait_ms=600_000))
    other.append(topic, [b"a" * 1000])
    assert is_parked(raw)
    other.append(topic, [b"b" * 1000])
    assert values_of(results_of(raw.receive())[0]) == [b"a" * 1000, b"b" * 1000]


def test_a_long_poll_ends_with_what_there_is(raw, topic):
    raw.append(topic, [b"a"])
    assert values_of(raw.fetch(topic, 0, min_bytes=10**6, max_wait_ms=50)) == [b"a"]


@pytest.mark.concurrent
@pytest.mark.parametrize("session_epoch", [-1, 0])
def test_deleting_the_topic_wakes_a_long_poll(raw, other, topic, session_epoch):
    raw.send("Fetch", 12, **fetch_fields(topic, {0: 0}, session_epoch=session_epoch, **FOREVER))
    assert is_parked(raw)
    other.delete_topic(topic)
    gone = (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.NOT_LEADER_OR_FOLLOWER)
    assert results_of(raw.receive())[0].error_code in gone


@pytest.mark.concurrent
def test_a_long_poll_does_not_hold_up_a_stop(varve, raw, other, topic):
    Session(raw, topic).send({0: 0}, **FOREVER)
    other.send("Fetch", 12, **fetch_fields(topic, {0: 0}, **FOREVER))
    assert is_parked(raw)
    varve.restart()


def test_an_incremental_reply_lists_only_what_changed(raw, name):
    raw.create_topic(name, 3)
    session = Session(raw, name)
    assert session.poll({0: 0, 1: 0, 2: 0}).keys() == {0, 1, 2}
    assert session.id != 0
    assert session.poll() == {}

    raw.append(name, [b"a"], 1)
    for _ in range(2):  # Until the client moves on, it gets the same records.
        assert {k: values_of(v) for k, v in session.poll().items()} == {1: [b"a"]}
    assert session.poll({1: 1}) == {}

    trim = [{"name": name, "partitions": [{"partition_index": 1, "offset": 1}]}]
    raw.call("DeleteRecords", 2, topics=trim, timeout_ms=60_000)
    assert {k: v.log_start_offset for k, v in session.poll().items()} == {1: 1}

    raw.append(name, [b"b"], 2)
    assert session.poll(forget=[2]) == {}
    assert session.poll({2: 1}).keys() == {2}


def test_an_error_is_repeated_until_the_client_acts(raw, topic):
    session = Session(raw, topic)
    session.poll({0: 0})
    for offsets in ({0: 9}, None):
        assert session.poll(offsets, **FOREVER)[0].error_code == Error.OFFSET_OUT_OF_RANGE
    assert session.poll({0: 0})[0].high_watermark == 0


def test_a_session_follows_a_name_to_a_new_topic(varve, raw, topic):
    session = Session(raw, topic)
    session.poll({0: 0})
    raw.delete_topic(topic)
    assert session.poll(**FOREVER)[0].error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    raw.create_topic(topic)
    raw.append(topic, [b"new"])
    assert values_of(session.poll(**FOREVER)[0]) == [b"new"]


@pytest.mark.concurrent
def test_a_parked_fetch_advances_its_session_once(raw, other, name):
    raw.create_topic(name, 50)
    session = Session(raw, name)
    session.poll(dict.fromkeys(range(50), 0))
    session.send(min_bytes=2500, max_wait_ms=600_000)
    for partition in (7, 8, 9):
        assert is_parked(raw)
        other.append(name, [bytes(1000)], partition)
    assert session.receive().keys() == {7, 8, 9}
    assert session.poll({7: 1, 8: 1, 9: 1}) == {}


def test_session_errors(raw, topic):
    def error_of(session_id, epoch, version=12):
        reply = raw.call("Fetch", version, session_id=session_id, session_epoch=epoch, topics=[])
        return reply.error_code

    session = Session(raw, topic)
    session.poll({0: 0})
    assert error_of(session.id, 2) == Error.INVALID_FETCH_SESSION_EPOCH
    assert error_of(session.id, 1, version=13) == Error.FETCH_SESSION_TOPIC_ID_ERROR
    assert error_of(0, 1) == Error.FETCH_SESSION_ID_NOT_FOUND
    assert error_of(session.id, 1) == Error.NONE
    assert error_of(session.id, -1) == Error.NONE
    assert error_of(session.id, 2) == Error.FETCH_SESSION_ID_NOT_FOUND


def test_a_session_ends_when_it_is_replaced_or_emptied(raw, topic):
    session = Session(raw, topic)
    session.poll({0: 0})
    replaced, session.epoch = session.id, 0
    session.poll({0: 0})
    reply = raw.call("Fetch", 12, session_id=replaced, session_epoch=1, topics=[])
    assert reply.error_code == Error.FETCH_SESSION_ID_NOT_FOUND
    session.poll(forget=[0], **FOREVER)
    assert session.id == 0


@pytest.mark.settings({"max.incremental.fetch.session.cache.slots": 0})
def test_without_room_for_a_session_the_fetch_is_full(raw, topic):
    session = Session(raw, topic)
    assert session.poll({0: 0}).keys() == {0}
    assert session.id == 0


def test_a_session_takes_its_partitions_in_turn(varve, raw, name):
    raw.create_topic(name, 3)
    for partition in (0, 1, 2) * 2:
        raw.append(name, [bytes(1000)], partition)
    session, offsets, served = Session(raw, name), {0: 0, 1: 0, 2: 0}, []
    for _ in range(3):
        results = session.poll(offsets, reply_bytes=1)
        (partition,) = (index for index, each in results.items() if each.records)
        served.append(partition)
        offsets = {partition: 1}
    assert served == [0, 1, 2]


@pytest.mark.settings({"memory.bytes": 16 << 20})
def test_a_reply_cut_short_for_memory_starves_no_partition(raw, name):
    raw.create_topic(name, 6)
    for partition in range(6):
        raw.append(name, [bytes(900_000)], partition)  # More than a reply's share.
    served = set()

    def has_served_all():
        fields = fetch_fields(name, dict.fromkeys(range(6), 0), **FOREVER)
        results = results_of(raw.call("Fetch", 12, **fields))
        (partition,) = (index for index, each in results.items() if each.records)
        served.add(partition)
        return len(served) == 6

    wait_until(has_served_all, "every partition's turn")


def test_the_current_leader_epoch_is_checked(raw, topic):
    raw.append(topic, [b"a"])
    epoch = raw.read_batches(topic)[0].leader_epoch
    for offset in (0, 1):
        assert fetch_one(raw, topic, offset, current_leader_epoch=epoch).error_code == Error.NONE
        newer = fetch_one(raw, topic, offset, current_leader_epoch=epoch + 1)
        assert newer.error_code == Error.UNKNOWN_LEADER_EPOCH


@pytest.mark.settings({"durability": "os"})
def test_a_client_past_the_end_of_its_epoch_is_told_where_it_diverged(varve, raw, topic):
    raw.append(topic, [b"a", b"b"])
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        again.append(topic, [b"c", b"d"])
        old, new = (each.leader_epoch for each in again.read_batches(topic))
        assert new > old
        assert values_of(fetch_one(again, topic, 2, last_fetched_epoch=old)) == [b"c", b"d"]
        for offset in (3, 4, 9):
            result = fetch_one(again, topic, offset, last_fetched_epoch=old)
            assert (result.error_code, result.records) == (Error.NONE, b"")
            assert (result.diverging_epoch.epoch, result.diverging_epoch.end_offset) == (old, 2)
        for offset in (0, 4):
            stale = fetch_one(again, topic, offset, current_leader_epoch=old)
            assert stale.error_code == Error.FENCED_LEADER_EPOCH
        future = fetch_one(again, topic, 2, last_fetched_epoch=new + 1)
        assert future.error_code == Error.OFFSET_OUT_OF_RANGE

        asked = [{"partition": 0, "leader_epoch": old, "current_leader_epoch": new}]
        reply = again.call(
            "OffsetForLeaderEpoch", 4, topics=[{"topic": topic, "partitions": asked}]
        )
        (end,) = reply.topics[0].partitions
        assert (end.leader_epoch, end.end_offset) == (old, 2)


def test_records_that_left_the_page_cache_are_read(varve, raw, topic):
    values = [bytes([number]) * 200_000 for number in range(10)]
    for value in values:
        raw.append(topic, [value])
    varve.restart()
    with Connection(varve) as again:
        for offset in (0, 7, 3):
            for path in (varve.data_dir / "blobs").rglob("*"):
                if path.is_file():
                    with path.open("rb") as file:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert values_of(again.fetch(topic, offset))[:3] == values[offset : offset + 3]


def test_damage_is_reported_and_never_skipped(varve, raw, topic):
    for value in (b"before", b"soon-to-be-damaged", b"after"):
        raw.append(topic, [value])
    varve.stop()
    files = (each for each in (varve.data_dir / "blobs").rglob("*") if each.is_file())
    (blob,) = (each for each in files if b"soon-to-be" in each.read_bytes())
    blob.write_bytes(blob.read_bytes().replace(b"soon-to-be", b"now-truly-"))
    varve.start()
    with Connection(varve) as again:
        assert values_of(again.fetch(topic, 0)) == [b"before"]
        result = again.fetch(topic, 1, **FOREVER)
        assert (result.error_code, result.records) == (Error.CORRUPT_MESSAGE, b"")
        assert values_of(again.fetch(topic, 2)) == [b"after"]
    (line,) = (each for each in varve.log_text().splitlines() if "cannot read" in each)
    assert topic in line
    assert blob.name in line
