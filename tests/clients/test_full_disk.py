"""A disk that is really full: a small tmpfs in a mount namespace of the test's own."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from tests.clients.support import wait_until
from tests.clients.support.batches import Record, batch
from tests.clients.support.raw import Connection, Error
from tools.brokers import tied_to_caller

MIB = 1 << 20
DISK_BYTES = 48 * MIB
VALUE = os.urandom(200_000)
SETTINGS = {"journal.bytes": 4 * MIB, "disk.reserve.bytes": 8 * MIB, "log.segment.bytes": MIB}
SETTINGS["log.cleaner.backoff.ms"] = 50


class SmallDisk:
    def __init__(self, holder_pid, mount_point):
        self.mount_point = mount_point
        self.launcher = ["nsenter", f"--target={holder_pid}", "-U", "-m", "--preserve-credentials"]
        self._ballast = Path(f"/proc/{holder_pid}/root{mount_point}/ballast")

    def fill(self):
        """Takes every free byte, as another program might."""
        try:
            with self._ballast.open("ab", buffering=0) as file:
                while True:
                    file.write(bytes(MIB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def release(self):
        self._ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    script = f'mount -t tmpfs -o size={DISK_BYTES} small "$1" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", str(mount_point)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(tied_to_caller(command), text=True, **pipes) as holder:
        if holder.stdout.readline() != "mounted\n":
            pytest.skip(f"cannot mount a private tmpfs here: {holder.stderr.read().strip()}")
        yield SmallDisk(holder.pid, mount_point)


@pytest.fixture
def broker(disk, new_broker):
    made = new_broker(SETTINGS, launcher=disk.launcher)
    made.data_dir = disk.mount_point / "data"
    made.start()
    return made


def produce_until_refused(raw, topic, offset=0):
    """Returns the offset after the last record that was accepted."""
    while (result := raw.produce(topic, batch([VALUE]))).error_code == Error.NONE:
        assert result.base_offset == offset
        offset += 1
        assert offset * len(VALUE) < DISK_BYTES
    assert Error(result.error_code) == Error.KAFKA_STORAGE_ERROR
    return offset


def await_produce(raw, topic):
    """Returns the offset of the first record that is accepted."""

    def attempt():
        result = raw.produce(topic, batch([VALUE]))
        assert Error(result.error_code) in (Error.NONE, Error.KAFKA_STORAGE_ERROR)
        return result.error_code == Error.NONE and result

    return wait_until(attempt, "the broker to accept records again").base_offset


def delete_records(raw, topic, offset):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "offset": offset}]}]
    (result,) = raw.call("DeleteRecords", 2, topics=topics).topics[0].partitions
    assert (result.error_code, result.low_watermark) == (Error.NONE, offset)


def test_producers_are_refused_until_records_are_deleted(broker, raw, topic):
    end = produce_until_refused(raw, topic)
    assert end * len(VALUE) > DISK_BYTES / 2
    wait_until(lambda: "is full" in broker.log_text(), "the log to say so")

    for offset in range(100):
        raw.commit("group", topic, {0: offset})
    assert raw.read_values(topic) == dict.fromkeys(range(end), VALUE)
    delete_records(raw, topic, end - 1)

    assert await_produce(raw, topic) == end
    assert raw.read_values(topic) == {end - 1: VALUE, end: VALUE}
    assert raw.committed("group", topic) == {0: 99}


def test_deleting_a_topic_frees_the_disk_for_another(raw, topic):
    raw.create_topic("other")
    produce_until_refused(raw, topic)
    raw.delete_topic(topic)
    assert await_produce(raw, "other") == 0


def test_a_topic_can_be_deleted_the_moment_another_program_fills_the_disk(disk, raw, topic):
    disk.fill()
    raw.delete_topic(topic)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_the_broker_starts_on_a_disk_with_no_free_byte(disk, broker, raw, topic, ending):
    for _ in range(30):
        raw.append(topic, [VALUE])
    raw.commit("group", topic, {0: 7})
    disk.fill()
    getattr(broker, ending)()
    disk.fill()
    broker.start()

    with Connection(broker) as again:
        assert again.read_values(topic) == dict.fromkeys(range(30), VALUE)
        assert again.committed("group", topic) == {0: 7}
        disk.release()
        assert await_produce(again, topic) == 30


def test_another_program_may_fill_the_disk_and_free_it(disk, broker, raw, topic):
    raw.create_topic("doomed")
    raw.append(topic, [VALUE])
    raw.commit("group", topic, {0: 0})
    disk.fill()

    end = produce_until_refused(raw, topic, 1)
    raw.commit("group", topic, {0: end})
    raw.delete_topic("doomed")
    delete_records(raw, topic, 1)
    disk.release()
    assert await_produce(raw, topic) == end

    broker.kill()
    broker.start()
    with Connection(broker) as again:
        assert again.read_values(topic) == dict.fromkeys(range(1, end + 1), VALUE)
        assert again.committed("group", topic) == {0: end}


def test_compaction_frees_a_disk_that_has_no_room_for_all_its_key_indexes(broker, raw, topic):
    data = batch([Record(bytes(100), b"%d" % each) for each in range(2000)])
    while (result := raw.produce(topic, data)).error_code == Error.NONE:
        last_offset = result.base_offset
    configs = [{"name": "cleanup.policy", "value": "compact"}]
    resource = {"resource_type": 2, "resource_name": topic, "configs": configs}
    assert raw.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == Error.NONE

    wait_until(lambda: raw.list_offsets(topic, [0], 0)[0] > last_offset - 20_000, "compaction")
    assert set(raw.read_values(topic)) >= set(range(last_offset, last_offset + 2000))
    wait_until(lambda: raw.produce(topic, data).error_code == Error.NONE, "room for producers")
