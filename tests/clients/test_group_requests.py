"""The group requests on the wire, in every version."""

import struct
import uuid
from contextlib import ExitStack

import pytest

from tests.clients.support import IS_FULL, wait_until
from tests.clients.support.raw import Connection, Error

SUBSCRIPTION = struct.pack(">hii", 0, 0, -1)  # Of no topic.


@pytest.fixture
def group(raw, name):
    raw.await_coordinator(name)
    return name


def join_fields(group, member_id="", **fields):
    return {
        "group_id": group,
        "member_id": member_id,
        "session_timeout_ms": 60_000,
        "rebalance_timeout_ms": 60_000,
        "protocol_type": "consumer",
        "protocols": [{"name": "range", "metadata": SUBSCRIPTION}],
        **fields,
    }


def join_alone(raw, group):
    """Makes a stable group of one member, and returns the fields that name it."""
    joined = raw.call("JoinGroup", 3, **join_fields(group))
    member = {"group_id": group, "member_id": joined.member_id, "generation_id": 1}
    shares = [{"member_id": joined.member_id, "assignment": b"share"}]
    assert raw.call("SyncGroup", 2, assignments=shares, **member).error_code == Error.NONE
    return member


def topic_id_of(raw, topic):
    return raw.call("Metadata", 12, topics=[{"name": topic}]).topics[0].topic_id


def commit_fields(group, topic, offset, **partition):
    partitions = [{"partition_index": 0, "committed_offset": offset, **partition}]
    return {"group_id": group, "topics": [{"name": topic, "partitions": partitions}]}


def error_of(commit):
    return Error(commit.topics[0].partitions[0].error_code)


def test_the_coordinator_is_found_in_every_version(broker, raw, group):
    for version in range(7):
        if version < 4:
            found = raw.call("FindCoordinator", version, key=group)
        else:
            found, _ = raw.call(
                "FindCoordinator", version, coordinator_keys=[group, "other"]
            ).coordinators
        assert (found.error_code, found.port) == (Error.NONE, broker.port)


def test_a_member_joins_syncs_and_leaves_in_every_version(raw, group):
    for version in range(10):
        joined = raw.call("JoinGroup", version, **join_fields(group))
        if version >= 4:
            assert joined.error_code == Error.MEMBER_ID_REQUIRED
            joined = raw.call("JoinGroup", version, **join_fields(group, joined.member_id))
        assert (joined.error_code, joined.generation_id) == (Error.NONE, 2 * version + 1)
        assert (joined.leader, joined.protocol_name) == (joined.member_id, "range")
        assert [each.metadata for each in joined.members] == [SUBSCRIPTION]

        ids = {"group_id": group, "member_id": joined.member_id}
        member = {**ids, "generation_id": joined.generation_id}
        shares = [{"member_id": joined.member_id, "assignment": b"share"}]
        protocol = {"protocol_type": "consumer", "protocol_name": "range"}
        synced = raw.call("SyncGroup", min(version, 5), assignments=shares, **member, **protocol)
        assert (synced.error_code, synced.assignment) == (Error.NONE, b"share")
        assert raw.call("Heartbeat", min(version, 4), **member).error_code == Error.NONE

        leave = {**ids, "members": [{"member_id": joined.member_id}]}
        for expected in (Error.NONE, Error.UNKNOWN_MEMBER_ID):
            left = raw.call("LeaveGroup", min(version, 5), **leave)
            assert (left if version < 3 else left.members[0]).error_code == expected


def test_offsets_round_trip_in_every_version(raw, group, topic):
    named = {"name": topic, "topic_id": topic_id_of(raw, topic)}
    for version in range(2, 11):
        fields = commit_fields(group, topic, version, committed_metadata="é")
        fields["topics"][0] |= named
        fields["topics"][0]["partitions"][0]["committed_leader_epoch"] = 7
        assert error_of(raw.call("OffsetCommit", version, **fields)) == Error.NONE
        for asked in (version - 1, version):
            one = {"name": topic, "partition_indexes": [0, 1]}
            groups = [{"group_id": group, "topics": [one | named]}]
            reply = raw.call("OffsetFetch", asked, group_id=group, topics=[one], groups=groups)
            found, missing = (reply if asked < 8 else reply.groups[0]).topics[0].partitions
            assert (found.committed_offset, found.metadata, found.error_code) == (version, "é", 0)
            assert (missing.committed_offset, missing.metadata, missing.error_code) == (-1, "", 0)
            if asked >= 5:
                assert found.committed_leader_epoch == (7 if version >= 6 else -1)


def test_bad_commits_get_their_errors(raw, group, topic):
    def commit(version, fields):
        return error_of(raw.call("OffsetCommit", version, **fields))

    good = commit_fields(group, topic, 1)
    assert commit(8, commit_fields(group, "absent", 1)) == Error.UNKNOWN_TOPIC_OR_PARTITION
    unknown = {"topic_id": uuid.uuid4(), "partitions": good["topics"][0]["partitions"]}
    assert commit(10, good | {"topics": [unknown]}) == Error.UNKNOWN_TOPIC_ID
    assert commit(8, good | {"generation_id_or_member_epoch": 1}) == Error.ILLEGAL_GENERATION
    assert commit(9, good | {"generation_id_or_member_epoch": 1}) == Error.GROUP_ID_NOT_FOUND
    large = commit_fields(group, topic, 1, committed_metadata="x" * 4097)
    assert commit(8, large) == Error.OFFSET_METADATA_TOO_LARGE
    join_alone(raw, group)
    assert commit(8, good) == Error.UNKNOWN_MEMBER_ID
    assert raw.committed(group, topic) == {}


def test_groups_are_described_listed_and_deleted_in_every_version(raw, group, topic):
    member = join_alone(raw, group)
    for version in range(7):
        live, absent = raw.call("DescribeGroups", version, groups=[group, f"{group}-no"]).groups
        live, absent = sorted((live, absent), key=lambda each: each.group_id)
        assert (live.group_state, live.protocol_data) == ("Stable", "range")
        (shown,) = live.members
        assert (shown.member_id, shown.member_assignment) == (member["member_id"], b"share")
        assert (shown.client_id, shown.client_host) == ("raw", "/127.0.0.1")
        expected = Error.GROUP_ID_NOT_FOUND if version == 6 else Error.NONE
        assert (absent.group_state, absent.error_code) == ("Dead", expected)

    def is_listed(version, **filters):
        return group in [
            each.group_id for each in raw.call("ListGroups", version, **filters).groups
        ]

    assert all(map(is_listed, range(6)))
    assert is_listed(5, states_filter=["sTaBlE"], types_filter=["Classic"])
    assert not is_listed(4, states_filter=["Empty"])
    assert not is_listed(5, types_filter=["consumer"])

    def delete(version):
        return raw.call("DeleteGroups", version, groups_names=[group]).results[0].error_code

    assert delete(0) == Error.NON_EMPTY_GROUP
    raw.call("LeaveGroup", 0, group_id=group, member_id=member["member_id"])
    raw.commit(group, topic, {0: 5})
    assert [delete(1), delete(2)] == [Error.NONE, Error.GROUP_ID_NOT_FOUND]
    assert raw.committed(group, topic) == {}


def test_a_held_join_does_not_outlast_its_connection_or_hold_up_a_stop(varve, raw, group):
    member = join_alone(raw, group)
    with Connection(varve) as gone:
        gone.send("JoinGroup", 3, **join_fields(group))
        wait_until(lambda: raw.call("Heartbeat", 2, **member).error_code, "the rebalance")
    with Connection(varve) as waiting:
        waiting.send("JoinGroup", 3, **join_fields(group))
        wait_until(lambda: varve.metrics()["varve_group_members"] == 3, "the second join")
        varve.stop()


def test_the_first_request_after_a_start_waits_for_the_load(varve, raw, group, topic):
    member = join_alone(raw, group)
    commit = commit_fields(group, topic, 0)
    commit |= {"member_id": member["member_id"], "generation_id_or_member_epoch": 1}
    commit["topics"][0]["partitions"] *= 5000
    for _ in range(5):
        assert error_of(raw.call("OffsetCommit", 8, **commit)) == Error.NONE
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert again.call("Heartbeat", 4, **member).error_code == Error.NONE
        assert again.committed(group, topic) == {0: 0}


def test_the_largest_assignment_is_stored_and_a_larger_one_is_refused(varve, raw, group):
    def sync(size, member_id=""):
        joined = raw.call("JoinGroup", 3, **join_fields(group, member_id))
        member = {"member_id": joined.member_id, "generation_id": joined.generation_id}
        shares = [{"member_id": joined.member_id, "assignment": bytes(size)}]
        return member, raw.call("SyncGroup", 3, group_id=group, assignments=shares, **member)

    member, refused = sync((16 << 20) + 1)
    assert refused.error_code == -1
    assert "refuses assignments" in varve.log_text()
    member, _ = sync(16 << 20, member["member_id"])
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        synced = again.call("SyncGroup", 3, group_id=group, **member)
    assert (synced.error_code, len(synced.assignment)) == (Error.NONE, 16 << 20)


def test_a_recreated_topic_starts_without_offsets(varve, raw, group, topic):
    raw.commit(group, topic, {0: 5})
    raw.delete_topic(topic)
    raw.create_topic(topic)
    assert raw.committed(group, topic) == {}
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert again.committed(group, topic) == {}
    assert varve.metrics()["varve_group_offsets"] == 0


def test_a_commit_is_stored_as_kafka_stores_it(varve, raw, topic):
    raw.commit("test-group", topic, {0: 42})
    ((record,),) = raw.read_batches("__consumer_offsets", 12)
    name = struct.pack(">h", len(topic)) + topic.encode()
    assert record.key == b"\0\1\0\x0atest-group" + name + bytes(4)
    assert struct.unpack_from(">hqi", record.value) == (4, 42, -1)
    assert record.value.endswith(topic_id_of(raw, topic).bytes)


@pytest.mark.release
@pytest.mark.settings({"offsets.retention.check.interval.ms": 100, "memory.bytes": 32 << 20})
def test_memory_levels_off_when_groups_are_used_once(varve, raw, topic):
    def use_groups(prefix, count):
        with ExitStack() as stack:
            connections = [stack.enter_context(Connection(varve)) for _ in range(50)]
            for start in range(0, count, len(connections)):
                for number, each in enumerate(connections, start):
                    group = f"{prefix}-{number:01000}"
                    fields = commit_fields(group, topic, 1, committed_metadata="x" * 1000)
                    each.send("OffsetCommit", 2, retention_time_ms=1, **fields)
                assert {error_of(each.receive()) for each in connections} == {Error.NONE}
        wait_until(lambda: varve.metrics()["varve_groups"] == 0, "the groups to expire")
        return varve.resident_bytes()

    count = 100_000 if IS_FULL else 8000
    warm_bytes = use_groups("warm", 6000)
    assert use_groups("more", count) - warm_bytes < count * 1000  # Keeping them takes twice that.
    assert varve.metrics()["varve_group_offset_removals_total"] == 6000 + count
    assert raw.call("ListGroups", 4).groups == []
