"""What each operation does to records, settings, transactions and groups."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.support import confluent, transactions, wait_until
from tests.clients.support.batches import CODECS, Record
from tests.clients.support.raw import Connection
from tests.history.support import History, committed_values, next_second_ms, numbered, set_config

COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.ms": 10}
QUICK_CLEANER = {"log.cleaner.backoff.ms": 20}


def config_of(api, topic, key):
    (found,) = (
        each for each in api.get(f"/v1/topics/{topic}/config")["items"] if each["name"] == key
    )
    return found["value"]


def test_a_fork_and_its_source_change_apart(varve, api, raw, name):
    raw.create_topic(name, 2, {"max.message.bytes": 5000})
    raw.append(name, numbered(range(3)), 1)
    api.fork(name, "fork")
    assert raw.append("fork", [b"of the fork"], 1) == 3
    assert raw.append(name, [b"of the source"], 1) == 3
    api.cut("fork", 0, 0, 1)
    assert list(raw.read_values(name, 1).values()) == [b"0", b"1", b"2", b"of the source"]
    raw.delete_topic(name)
    api.drop_snapshots()
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert again.read_values("fork", 1) == {1: b"1", 2: b"2", 3: b"of the fork"}
    assert config_of(api, "fork", "max.message.bytes") == "5000"


def test_a_snapshot_and_a_fork_copy_no_data(varve, api, raw, topic):
    for _ in range(20):
        raw.append(topic, [bytes(100_000)])
    varve.restart()

    def blob_bytes():
        return sum(each.stat().st_size for each in (varve.data_dir / "blobs").iterdir())

    before = blob_bytes()
    api.snapshot("s")
    api.fork(topic, "fork")
    varve.restart()
    assert blob_bytes() == before > 2_000_000


def test_a_snapshot_shows_the_bytes_that_only_it_holds(api, raw, topic):
    def exclusive_bytes():
        return {name: each["exclusive_bytes"] for name, each in api.snapshots().items()}

    raw.append(topic, [bytes(1000)])
    raw.append(topic, [bytes(5000)])
    size = api.snapshot("s")["size_bytes"]
    assert exclusive_bytes() == {"s": 0}
    removal = api.cut(topic, 0, 0)
    assert exclusive_bytes() == {"s": 0, removal["undo_snapshot"]: 0}
    api.delete(f"/v1/snapshots/{removal['undo_snapshot']}")
    assert exclusive_bytes() == {"s": removal["size_bytes"]}
    assert 1000 < removal["size_bytes"] < 1100 < 6000 < size


def test_snapshots_are_taken_on_a_schedule_and_expire(start_broker):
    varve = start_broker({"snapshot.interval.ms": 100, "snapshot.retention.ms": 1000})
    api = History(varve)
    api.create("t")
    api.snapshot("short", expire_after_ms=1)
    api.snapshot("lasting")

    def scheduled():
        return {name for name, each in api.snapshots().items() if each["kind"] == "scheduled"}

    first = wait_until(scheduled, "a scheduled snapshot")
    wait_until(lambda: (now := scheduled()) and not first <= now, "it to expire, and others")
    assert {name for name in api.snapshots() if not name.startswith("auto-")} == {"lasting"}


@pytest.mark.parametrize("codec", CODECS)
def test_a_cut_inside_a_batch_keeps_its_other_records(api, raw, topic, codec):
    raw.append(topic, numbered(range(10)), codec=codec)
    api.cut(topic, 3, 6)
    assert list(raw.read_values(topic)) == [0, 1, 2, 7, 8, 9]


def test_a_time_is_when_the_broker_appended(api, raw, name):
    raw.create_topic(name, 2)
    raw.append(name, [b"good"])
    moment_ms = next_second_ms()
    for partition in range(2):
        raw.append(name, [b"bad"], partition, timestamp=1)

    api.fork(name, "fork", at_ms=moment_ms + 999)
    reply = api.rewind(name, at_ms=moment_ms + 999)

    assert reply["at_ms"] == moment_ms
    for topic in (name, "fork"):
        assert [raw.read_values(topic, each) for each in range(2)] == [{0: b"good"}, {}]
    assert [raw.append(each, [b"next"]) for each in (name, "fork")] == [2, 1]
    assert "the earliest time" in api.refusal(400, name, "rewind", at_ms=1000)
    assert "future" in api.refusal(400, name, "rewind", at_ms=moment_ms + 10**9)


def test_going_back_aborts_what_was_open_then(varve, api, raw, name):
    raw.create_topic(name, 2)
    producer = transactions.Producer(varve, raw, name, is_v2=True)
    producer.write(b"whole")
    producer.end(commit=True)
    producer.write(b"first half")
    api.snapshot("s")
    api.fork(name, "now")
    moment_ms = next_second_ms()
    producer.write(b"second half", 1)
    producer.end(commit=True)

    api.fork(name, "saved", snapshot="s")
    api.fork(name, "timed", at_ms=moment_ms)
    api.rewind(name, at_ms=moment_ms)
    producer.write(b"later")
    producer.end(commit=True)

    for topic in ("now", "saved", "timed"):
        assert [committed_values(raw, topic, each) for each in range(2)] == [[b"whole"], []]
        assert transactions.stable_offset(raw, topic) == raw.offsets(topic).stop
    assert [committed_values(raw, name, each) for each in range(2)] == [[b"whole", b"later"], []]


def test_a_cut_waits_for_a_transaction_and_reports_that_it_splits_it(varve, api, raw, topic):
    producer = transactions.Producer(varve, raw, topic, is_v2=True)
    for value in numbered(range(3)):
        producer.write(value)
    assert "wait" in " ".join(api.cut(topic, 1, 1, dry_run=True)["warnings"])

    with ThreadPoolExecutor() as pool:
        cut = pool.submit(api.cut, topic, 1, 1)
        api.snapshot("is-not-held-up")
        assert not cut.done()
        producer.end(commit=True)
        split = cut.result()["split_transactions"]

    assert split == [{"partition": 0, "producer_id": producer.id, "first_offset": 0}]
    assert committed_values(raw, topic) == [b"0", b"2"]


@pytest.mark.settings(QUICK_CLEANER)
def test_only_a_snapshot_goes_back_past_compaction(api, raw, name):
    raw.create_topic(name, configs=COMPACTED | {"max.compaction.lag.ms": 10})
    raw.append(name, [Record(b"stays", b"other"), Record(b"old", b"key")])
    api.snapshot("s")
    moment_ms = next_second_ms()
    raw.append(name, [Record(b"new", b"key")])
    wait_until(lambda: list(raw.read_values(name)) == [0, 2], "compaction")

    assert "use a snapshot" in api.refusal(400, name, "rewind", partition=0, offset=2)
    assert "use a snapshot" in api.refusal(400, name, "rewind", at_ms=moment_ms)
    assert "use a snapshot" in api.refusal(400, name, "fork", name="f", at_ms=moment_ms)
    assert api.rewind(name, snapshot="s")["restored_bytes"] > 0
    assert raw.read_values(name) == {0: b"stays", 1: b"old"}
    raw.append(name, [Record(b"newer", b"key")])
    wait_until(lambda: list(raw.read_values(name)) == [0, 3], "compaction of what returned")


def test_a_setting_that_discards_records_can_be_undone(api, raw, topic):
    raw.append(topic, numbered(range(3)))
    set_config(raw, topic, retention_ms=10**10, max_message_bytes=5000)
    assert api.snapshots() == {}

    set_config(raw, topic, retention_ms=1)
    wait_until(lambda: raw.offsets(topic).start == 3, "retention")

    (undo,) = api.snapshots().values()
    assert (undo["kind"], undo["reason"]) == ("undo", "alter")
    assert undo["expires_ms"] - undo["created_ms"] == 24 * 3600 * 1000
    warnings = api.rewind(topic, snapshot=undo["name"], dry_run=True)["warnings"]
    assert "retention" in " ".join(warnings)
    set_config(raw, topic, retention_ms=-1)
    api.rewind(topic, snapshot=undo["name"])
    assert raw.read_values(topic) == {0: b"0", 1: b"1", 2: b"2"}


def test_a_rewind_restores_the_offsets_of_groups_without_members(varve, api, raw, topic):
    raw.append(topic, numbered(range(5)))
    raw.commit("g", topic, {0: 2})
    api.snapshot("s")
    raw.append(topic, [b"bad"])
    raw.commit("g", topic, {0: 5})
    member = confluent.new_consumer(varve, "g")
    member.subscribe([topic])
    wait_until(lambda: member.poll(0.05), "the member to read")

    assert "has members" in api.refusal(409, topic, "rewind", snapshot="s", groups=True)

    assert len(raw.read_values(topic)) == 6
    member.close()
    assert api.rewind(topic, snapshot="s", groups=True)["groups"] == ["g"]
    assert (len(raw.read_values(topic)), raw.committed("g", topic)) == (5, {0: 2})


def test_a_topic_that_a_client_deleted_comes_back_whole(varve, api, raw, name):
    raw.create_topic(name, 2, {"retention.ms": 10**9})
    raw.append(name, numbered(range(3)), 1)
    raw.commit("g", name, {1: 2})
    old_id = api.get(f"/v1/topics/{name}")["id"]
    raw.delete_topic(name)
    raw.create_topic(name)
    varve.kill()
    varve.start()

    assert "another name" in api.refusal(409, name, "undelete")
    api.undelete(name, name="back")

    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert again.read_values("back", 1) == {0: b"0", 1: b"1", 2: b"2"}
        assert (again.committed("g", "back"), again.committed("g", name)) == ({1: 2}, {})
    assert config_of(api, "back", "retention.ms") == str(10**9)
    assert api.get("/v1/topics/back")["id"] != old_id


def test_a_snapshot_serves_an_undeleted_topic_but_not_one_made_anew(api, raw, topic):
    raw.append(topic, [b"good"])
    api.snapshot("s")
    raw.append(topic, [b"bad"])
    raw.delete_topic(topic)
    api.undelete(topic)
    api.rewind(topic, snapshot="s")
    assert raw.read_values(topic) == {0: b"good"}

    raw.delete_topic(topic)
    raw.create_topic(topic)
    raw.append(topic, numbered(range(3)))
    assert "fork it" in api.refusal(400, topic, "rewind", snapshot="s")
    assert len(raw.read_values(topic)) == 3


@pytest.mark.settings({"max.snapshot.partitions": 4})
def test_undo_snapshots_give_way_at_the_limit(api, raw):
    for topic in ("a", "b", "c"):
        raw.create_topic(topic, 2)
    api.snapshot("one", topics=["a"])
    raw.delete_topic("b")
    api.snapshot("two", topics=["a"])
    wait_until(lambda: api.snapshots().keys() == {"one", "two"}, "the undo snapshot to go")
    reply = api.send("POST", "/v1/snapshots", {"name": "three"})
    assert "max.snapshot.partitions" in reply.error["message"]


def test_a_stop_ends_a_call_that_waits(varve, api, raw, topic):
    transactions.Producer(varve, raw, topic, is_v2=True).write(b"open")
    with ThreadPoolExecutor() as pool:
        pool.submit(api.cut, topic, 0, 0)
        api.snapshot("after-the-cut-began")
        varve.restart()
    with Connection(varve) as again:
        assert again.read_values(topic) == {0: b"open"}
