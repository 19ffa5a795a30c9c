"""Compaction in a running broker: its schedule, its limits, and the internal logs."""

import struct
from contextlib import suppress

import pytest

from tests.clients.support import IS_FULL, batches, wait_until
from tests.clients.support.batches import CODECS, Record
from tests.clients.support.raw import Connection, Error, encode_request
from tests.clients.support.transactions import Producer

COMPACT = {"cleanup.policy": "compact", "segment.ms": 50, "min.cleanable.dirty.ratio": 0}
ROUNDS = "varve_compaction_rounds_total"
DATA_READ = 'varve_compaction_read_bytes_total{kind="data"}'
DATA_WRITTEN = 'varve_compaction_written_bytes_total{kind="data"}'
WEEK_MS = 7 * 24 * 3600 * 1000
DELETE_HORIZON = 0x40

pytestmark = pytest.mark.settings({"log.cleaner.backoff.ms": 20})


def configure(raw, topic, configs):
    entries = [{"name": key, "value": str(value)} for key, value in configs.items()]
    resource = {"resource_type": 2, "resource_name": topic, "configs": entries}
    assert raw.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == Error.NONE


def await_values(raw, topic, values):
    wait_until(lambda: raw.read_values(topic) == values, f"compaction to leave {len(values)}")


def samples(varve, name):
    return [each for each in varve.metrics() if each.startswith(name)]


def data_files(varve):
    return sorted((varve.data_dir / "blobs").glob("*.data"))


def write_keys(raw, topic, key_count, timestamp):
    """Sends keys of 8 bytes with empty values. Only the keys differ from batch to batch."""
    size = 10_000
    parts = [batches.encode_record(Record(b"", b"<<<<<>>>"), at) for at in range(size)]
    template = b"".join(
        each.replace(b">>>", struct.pack(">I", at)[1:]) for at, each in enumerate(parts)
    )
    for number in range(key_count // size):
        payload = template.replace(b"\x10<<<<<", b"\x10%05d" % number)
        counts = {"count": size, "last_offset_delta": size - 1}
        raw.append(topic, [b""], timestamp=timestamp, payload=payload, **counts)


@pytest.mark.parametrize("codec", CODECS)
def test_a_quiet_log_keeps_the_latest_value_of_each_key(varve, raw, name, codec):
    raw.create_topic(name, configs=COMPACT)
    first = [Record(b"old", b"a"), Record(b"", b"", (("h", b"1"),)), Record(b"gone", b"b")]
    raw.append(name, first, codec=codec)
    raw.append(name, [Record(b"new", b"a"), Record(None, b"b")], codec=codec)

    await_values(raw, name, {1: b"", 3: b"new", 4: None})
    kept, last = raw.read_batches(name)
    assert [CODECS[each.compression_type] for each in (kept, last)] == [codec] * 2
    assert [(each.key, each.headers) for each in kept] == [(b"", [("h", b"1")])]
    assert last.attributes & DELETE_HORIZON
    assert raw.offsets(name) == range(5)


def test_a_tombstone_goes_by_a_timer_even_across_a_restart(varve, raw, name):
    raw.create_topic(name, configs=COMPACT | {"delete.retention.ms": 700})
    sent_ms = batches.now_ms()
    raw.append(name, [Record(b"1", b"a"), Record(None, b"a")])
    raw.append(name, [Record(b"2", b"b")])
    wait_until(lambda: 0 not in raw.read_values(name), "the first round")
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        await_values(again, name, {2: b"2"})
    assert batches.now_ms() >= sent_ms + 700


def test_compaction_can_be_turned_on_and_then_refuses_null_keys(varve, raw, topic):
    raw.append(topic, [Record(b"1", b"a"), b"no key", Record(b"2", b"a")])
    configure(raw, topic, {"cleanup.policy": "compact", "max.compaction.lag.ms": 50})
    await_values(raw, topic, {2: b"2"})
    assert raw.produce(topic, batches.batch([b"no key"])).error_code == Error.INVALID_RECORD


def test_retention_and_compaction_work_together(varve, raw, name):
    policy = {"cleanup.policy": "compact,delete", "retention.ms": WEEK_MS}
    raw.create_topic(name, configs=COMPACT | policy | {"min.compaction.lag.ms": 3_600_000})
    now_ms = batches.now_ms()
    raw.append(name, [Record(b"expired", b"a")], timestamp=now_ms - 2 * WEEK_MS)
    wait_until(lambda: raw.offsets(name).start == 1, "retention")
    raw.append(name, [Record(b"1", b"b"), Record(b"2", b"b")], timestamp=now_ms - WEEK_MS // 2)
    raw.append(name, [Record(b"too young", b"b"), Record(b"to count", b"b")])
    await_values(raw, name, {2: b"2", 3: b"too young", 4: b"to count"})


@pytest.mark.settings({"log.cleaner.dedupe.buffer.size": "256KiB", "journal.bytes": 64 << 20})
@pytest.mark.timeout(900)
@pytest.mark.settings({"snapshot.undo.ms": 0})  # Else turning compaction on keeps the old blobs.
def test_one_round_serves_any_number_of_keys_in_the_least_memory(varve, raw, name):
    key_count = 5_000_000 if IS_FULL else 100_000
    raw.create_topic(name, configs={"retention.ms": -1})
    now_ms = batches.now_ms()
    write_keys(raw, name, key_count, now_ms - 4 * WEEK_MS)  # Each leap begins a segment.
    write_keys(raw, name, key_count, now_ms - 2 * WEEK_MS)
    raw.append(name, [Record(b"", b"last")])
    varve.restart()
    sizes = [each.stat().st_size for each in data_files(varve)]
    assert len(sizes) == 3

    with Connection(varve) as again:
        configure(again, name, {"cleanup.policy": "compact"})
        wait_until(lambda: varve.metrics()[ROUNDS], "the round", timeout_s=800)
        assert again.list_offsets(name, [0], 0) == [key_count]
        done = varve.metrics()
        assert done["varve_compaction_removed_records_total"] == key_count
        assert done[DATA_READ] <= 2 * sum(sizes)
        assert done[DATA_WRITTEN] <= sum(sizes)
        wait_until(lambda: len(data_files(varve)) <= 3, "the old blob's deletion")

        # A round of another log shows that the cleaner has looked again, and left this one alone.
        again.create_topic("other", configs=COMPACT)
        again.append("other", [Record(b"1", b"a"), Record(b"2", b"a")])
        await_values(again, "other", {1: b"2"})
    wait_until(lambda: varve.metrics()["varve_compaction_due_logs"] == 0, "the other round")
    later = varve.metrics()
    assert later[ROUNDS] == 2
    assert sum(later[each] - done[each] for each in later if "compaction_read" in each) < 1000
    assert not list((varve.data_dir / "blobs").glob("*.scratch"))


@pytest.mark.settings({"log.cleaner.io.max.bytes.per.second": 20_000})
def test_a_long_round_delays_neither_small_logs_nor_a_stop(varve, raw, name):
    raw.create_topic("large", configs=COMPACT | {"segment.ms": WEEK_MS})
    write_keys(raw, "large", 200_000, batches.now_ms() - 2 * WEEK_MS)  # Ten minutes' work.
    raw.append("large", [Record(b"", b"last")])
    progress = 'varve_compaction_progress_ratio{topic="large",partition="0"}'
    wait_until(lambda: progress in varve.metrics(), "the long round")
    assert varve.metrics()['varve_compaction_backlog_bytes{topic="large",partition="0"}'] > 3e6

    raw.create_topic(name, configs=COMPACT)
    raw.append(name, [Record(b"1", b"a"), Record(b"2", b"a")])
    await_values(raw, name, {1: b"2"})
    assert progress in varve.metrics()
    varve.restart()
    wait_until(lambda: progress in varve.metrics(), "the long round to begin again")
    with Connection(varve) as again:
        configure(again, "large", {"cleanup.policy": "delete"})
    wait_until(lambda: progress not in varve.metrics(), "the long round to be cancelled")


def test_a_damaged_batch_stops_its_own_log_alone(varve, raw, topic):
    for value in (b"first", b"damaged", b"third"):
        raw.append(topic, [Record(value, b"a")])
    varve.stop()
    (path,) = data_files(varve)
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"damaged", b"dXmaged"))
    varve.start()
    with Connection(varve) as again:
        configure(again, topic, COMPACT)
        (error,) = wait_until(lambda: samples(varve, "varve_compaction_error{"), "the error")
        assert f'topic="{topic}"' in error
        assert f"{path} at pos {16 + len(batches.batch([Record(b'first', b'a')]))}" in error
        assert str(path) in varve.log_text()
        assert [each.value for each in batches.parse(again.fetch(topic, 0).records)[0]] == [
            b"first"
        ]

        again.create_topic("other", configs=COMPACT)
        again.append("other", [Record(b"1", b"a"), Record(b"2", b"a")])
        await_values(again, "other", {1: b"2"})

        with path.open("r+b") as file:
            file.write(sound)
        await_values(again, topic, {2: b"third"})
    wait_until(lambda: not samples(varve, "varve_compaction_error{"), "the error to clear")


@pytest.mark.settings({"offsets.topic.num.partitions": 1})
@pytest.mark.timeout(900)
def test_the_offsets_log_stays_small_however_many_commits(varve, raw, name):
    partitions = range(500)
    raw.create_topic(name, len(partitions))
    last = 20_000 if IS_FULL else 80
    raw.await_coordinator("group")
    items = [{"partition_index": each, "committed_offset": 0} for each in partitions]
    topics = [{"name": name, "partitions": items}]
    frame = encode_request("OffsetCommit", 8, group_id="group", topics=topics)
    for _ in range(last):  # Encoding each afresh would take most of the time.
        raw.socket.sendall(frame)
        raw.read_frame()
    raw.commit("group", name, dict.fromkeys(partitions, last))

    def stored_bytes():
        total = 0
        for each in data_files(varve):
            with suppress(FileNotFoundError):
                total += each.stat().st_size
        return total

    assert raw.offsets("__consumer_offsets").stop > last * len(partitions)
    wait_until(lambda: varve.metrics()[ROUNDS] and stored_bytes() < 3 << 19, "compaction")
    varve.restart()
    assert stored_bytes() < 5 << 19
    with Connection(varve) as again:
        assert again.committed("group", name) == dict.fromkeys(partitions, last)
    print(f"A start read {stored_bytes()} bytes, and took {varve.cpu_seconds()} s of CPU.")


@pytest.mark.settings({"log.roll.ms": 50, "log.cleaner.delete.retention.ms": 0})
@pytest.mark.settings({"offsets.topic.num.partitions": 1, "log.cleaner.min.cleanable.ratio": 0})
@pytest.mark.settings({"transaction.state.log.num.partitions": 1})
def test_groups_and_transactions_load_from_fully_compacted_logs(varve, raw, topic):
    raw.commit("deleted", topic, {0: 1})
    assert raw.call("DeleteGroups", 2, groups_names=["deleted"]).results[0].error_code == 0
    producer = Producer(varve, raw, topic, is_v2=True)
    for offset, commit in ((1, True), (2, True), (3, False)):
        producer.write_offset("group", offset)
        assert producer.end(commit=commit) == Error.NONE
    before = producer.describe()

    def record_count(log):
        return sum(each.records_count for each in raw.read_batches(log))

    wait_until(lambda: record_count("__consumer_offsets") == 3, "one offset and two markers")
    wait_until(lambda: record_count("__transaction_state") == 1, "one state")
    varve.kill()
    varve.start()
    with Connection(varve) as producer.raw:
        assert producer.raw.committed("group", topic) == {0: 2}
        assert producer.raw.committed("deleted", topic) == {}
        wait_until(lambda: producer.describe().error_code == Error.NONE, "the coordinator")
        assert producer.describe().producer_epoch == before.producer_epoch
        producer.write_offset("group", 4)
        assert producer.end(commit=True) == Error.NONE
