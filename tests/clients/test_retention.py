"""Old records go by time and by size, and nothing else does."""

import pytest

from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.batches import Record, batch, now_ms
from tests.clients.support.confluent import new_consumer
from tests.clients.support.raw import Connection, Error

MIB = 1 << 20
HOUR_MS = 3_600_000
LARGE = bytes(300_000)  # Three fit in the smallest segment.


def await_start(raw, topic, offset):
    wait_until(lambda: raw.offsets(topic).start >= offset, f"{topic} to start at {offset}")


def await_a_whole_check(raw, name):
    """Lets two more topics expire, one after the other, so every older one has been looked at."""
    for witness in (f"{name}-first", f"{name}-second"):
        raw.create_topic(witness, configs={"retention.ms": 1})
        raw.append(witness, [b"doomed"])
        await_start(raw, witness, 1)


def test_only_segments_past_their_time_go(broker, raw, name):
    raw.create_topic(name, configs={"retention.ms": -1, "segment.bytes": MIB})
    for age_ms in [2 * HOUR_MS] * 6 + [0] * 4:
        raw.append(name, [LARGE], timestamp=now_ms() - age_ms)
    # Only now, since expiring the active segment would move the later ones' bounds.
    configs = [{"name": "retention.ms", "config_operation": 0, "value": str(HOUR_MS)}]
    resource = {"resource_type": 2, "resource_name": name, "configs": configs}
    raw.call("IncrementalAlterConfigs", 1, resources=[resource])
    await_start(raw, name, 6)
    await_a_whole_check(raw, name)

    assert raw.read_values(name) == dict.fromkeys(range(6, 10), LARGE)
    assert raw.fetch(name, 5).error_code == Error.OFFSET_OUT_OF_RANGE
    raw.commit(name, name, {0: 2})
    consumer = new_consumer(broker, name)
    consumer.subscribe([name])
    assert consumer.poll(PATIENCE_S).offset() == 6
    consumer.close()


def test_size_retention_keeps_at_least_its_limit(raw, name):
    raw.create_topic(name, configs={"retention.bytes": 2 * MIB, "segment.bytes": MIB})
    for _ in range(20):
        raw.append(name, [LARGE])
    await_start(raw, name, 12)
    await_a_whole_check(raw, name)
    assert raw.read_values(name) == dict.fromkeys(range(12, 20), LARGE)


def test_a_quiet_topic_expires(raw, name):
    raw.create_topic(name, configs={"retention.ms": 500})
    raw.append(name, [b"a", b"b", b"c"])
    await_start(raw, name, 3)
    assert raw.read_values(name) == {}
    assert raw.append(name, [b"d"]) == 3


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_an_emptied_log_keeps_its_offsets(varve, raw, name, ending):
    raw.create_topic(name, configs={"retention.ms": HOUR_MS})
    raw.append(name, [b"a", b"b", b"c"], timestamp=now_ms() - 2 * HOUR_MS)
    await_start(raw, name, 3)

    getattr(varve, ending)()
    varve.start()

    with Connection(varve) as again:
        held = again.offsets(name)
        assert (held.start, held.stop) == (3, 3)
        again.append(name, [b"d"])
        assert again.read_values(name) == {3: b"d"}


@pytest.mark.settings({"checkpoint.interval.ms": 100, "snapshot.undo.ms": 0})
def test_expired_records_give_their_space_back(varve, raw, name):
    def stored_bytes():
        try:
            return sum(each.stat().st_size for each in (varve.data_dir / "blobs").rglob("*"))
        except FileNotFoundError:
            return stored_bytes()

    raw.create_topic(name, configs={"segment.bytes": MIB})
    for _ in range(20):
        raw.append(name, [LARGE], timestamp=now_ms() - HOUR_MS)
    wait_until(lambda: stored_bytes() > 5 * MIB, "the records to reach their files")
    configs = [{"name": "retention.ms", "value": "1000"}]
    resource = {"resource_type": 2, "resource_name": name, "configs": configs}
    assert raw.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == Error.NONE
    wait_until(lambda: stored_bytes() < MIB, "the files to go")


def test_a_compacted_topic_is_exempt_and_needs_keys(raw, name):
    raw.create_topic(name, configs={"cleanup.policy": "compact", "retention.ms": 1})
    raw.append(name, [Record(b"value", b"key"), Record(b"value of an empty key", b"")])
    keyless = batch([Record(b"fine", b"other"), Record(b"keyless")])
    assert raw.produce(name, keyless).error_code == Error.INVALID_RECORD
    await_a_whole_check(raw, name)
    assert raw.read_values(name) == {0: b"value", 1: b"value of an empty key"}


def test_a_topic_with_both_policies_expires(raw, name):
    raw.create_topic(name, configs={"cleanup.policy": "compact,delete", "retention.ms": 1})
    raw.append(name, [Record(b"value", b"key")])
    await_start(raw, name, 1)
    assert raw.read_values(name) == {}


@pytest.mark.settings({"log.retention.ms": 1})
def test_committed_offsets_outlast_the_brokers_retention(varve, raw, topic):
    raw.append(topic, [b"doomed"])
    raw.commit("group", topic, {0: 1})
    await_start(raw, topic, 1)
    await_a_whole_check(raw, topic)
    varve.restart()
    with Connection(varve) as again:
        assert again.committed("group", topic) == {0: 1}
