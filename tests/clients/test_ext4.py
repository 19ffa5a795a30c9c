"""A real ext4 on a loop device, in the long form only. It needs root.

The image is the test's own, and is mounted in a mount namespace of its own, so the mount and the
loop device go when the test does. A power cut is the file system's shutdown ioctl without a flush
of its log: from then on nothing more reaches the image.
"""

import errno
import fcntl
import os
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from tests.clients.support import IS_FULL, seeded_random, wait_until
from tests.clients.support.batches import batch
from tests.clients.support.raw import Connection, Error
from tools.brokers import BrokerError, tied_to_caller

pytestmark = [
    pytest.mark.skipif(not IS_FULL, reason="the ext4 tests are part of the long form"),
    pytest.mark.timeout(1800),
]

MIB = 1 << 20
EXT4_IOC_SHUTDOWN = 0x8004587D
NO_LOG_FLUSH = 2
CUT_COUNT = int(os.environ.get("TEST_POWER_CUTS", "30"))
WRITER_COUNT = 3
SETTINGS = {"journal.bytes": 4 * MIB, "disk.reserve.bytes": 8 * MIB, "log.segment.bytes": MIB}
SETTINGS["offsets.topic.num.partitions"] = 1


class Volume:
    def __init__(self, folder, holder_pid):
        self.launcher = ["nsenter", f"--target={holder_pid}", "--mount"]
        self.image, self.mount_point = folder / "ext4.img", folder / "mount"
        self.root = Path(f"/proc/{holder_pid}/root{self.mount_point}")  # As seen from outside.

    def format(self, size):
        self.mount_point.mkdir()
        with self.image.open("wb") as image:
            image.truncate(size)
        self._run("mkfs.ext4", "-q", "-b", "4096", "-m", "0", self.image)

    def mount(self):
        self._run("mount", "-t", "ext4", "-o", "loop", self.image, self.mount_point)

    def unmount(self):
        self._run("umount", self.mount_point)

    def cut_power(self):
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            device = os.fstat(descriptor).st_dev
            backing = Path(
                f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file"
            )
            assert backing.read_text().strip() == str(self.image), "this is not the test's volume"
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        finally:
            os.close(descriptor)

    def fill(self):
        """Takes every free block, as another program might."""
        with (self.root / "ballast").open("ab", buffering=0) as file:
            for size in (MIB, 4096):
                try:
                    while True:
                        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

    def _run(self, *command):
        subprocess.run([*self.launcher, *command], check=True, capture_output=True, text=True)


@pytest.fixture
def volume(request, tmp_path):
    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo ready && exec cat"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(tied_to_caller(command), text=True, **pipes) as holder:
        if holder.stdout.readline() != "ready\n":
            pytest.skip(f"a loop mount needs root: {holder.stderr.read().strip()}")
        made = Volume(tmp_path.resolve(), holder.pid)
        try:
            made.format(request.param)
            made.mount()
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot mount ext4 on a loop device here: {error.stderr.strip()}")
        yield made
    made.image.unlink()


@pytest.fixture
def broker(volume, new_broker):
    made = new_broker(SETTINGS, launcher=volume.launcher)
    made.data_dir = volume.mount_point / "data"
    made.start()
    return made


class Writer(threading.Thread):
    """Produces to one partition, and commits, until the broker fails. Notes what was confirmed."""

    def __init__(self, broker, partition, random):
        super().__init__()
        self.broker, self.partition = broker, partition
        self.values = [random.randbytes(random.choice((10, 900, 30_000))) for _ in range(50)]
        self.acknowledged, self.committed, self.failure = {}, -1, None

    def run(self):
        try:
            with Connection(self.broker) as raw:
                while self._write(raw):
                    pass
        except ConnectionError:
            pass
        except Exception as error:
            self.failure = error

    def _write(self, raw):
        count = len(self.acknowledged)
        value = b"%d:" % count + self.values[count % len(self.values)]
        result = raw.produce("t", batch([value]), self.partition)
        if result.error_code != Error.NONE:
            return False
        self.acknowledged[result.base_offset] = value
        if count % 10 == 0:
            raw.commit("g", "t", {self.partition: result.base_offset})
            self.committed = result.base_offset
        return True


def end_after_cut(broker):
    """It exits by itself if it has met the dead disk by now."""
    try:
        broker.kill()
    except BrokerError as error:
        if "with status 1." not in str(error):
            raise


def write_until_cut(volume, broker, random):
    writers = [Writer(broker, each, random) for each in range(WRITER_COUNT)]
    for writer in writers:
        writer.start()
    wanted = random.randrange(1, 400)
    wait_until(lambda: sum(len(each.acknowledged) for each in writers) >= wanted, "some writes")
    (volume.root / "unsynced").write_bytes(b"x")
    volume.cut_power()
    end_after_cut(broker)
    for writer in writers:
        writer.join()
    assert [each.failure for each in writers] == [None] * WRITER_COUNT
    volume.unmount()
    volume.mount()
    return writers


@pytest.mark.parametrize("volume", [1024 * MIB], indirect=True)
def test_power_cuts_lose_no_acknowledged_write(volume, broker):
    random = seeded_random()
    with Connection(broker) as raw:
        raw.create_topic("t", WRITER_COUNT)
    known = [{} for _ in range(WRITER_COUNT)]
    unsynced_losses = 0
    for _ in range(CUT_COUNT):
        writers = write_until_cut(volume, broker, random)
        witness = volume.root / "unsynced"
        unsynced_losses += not witness.exists() or witness.read_bytes() != b"x"
        witness.unlink(missing_ok=True)
        broker.settings["checkpoint.interval.ms"] = random.choice((20, 200, 30_000))
        broker.settings["journal.bypass.bytes"] = random.choice((0, 20_000))
        broker.start()
        with Connection(broker) as raw:
            committed = raw.committed("g", "t")
            for writer in writers:
                found = raw.read_values("t", writer.partition)
                expected = known[writer.partition] | writer.acknowledged
                assert [each for each in expected if found.get(each) != expected[each]] == []
                assert list(found) == list(range(len(found)))
                assert committed.get(writer.partition, -1) >= writer.committed
                known[writer.partition] = found
    assert unsynced_losses > 0, "the cuts lost nothing that was unsynced, so they prove nothing"


def is_accepted(raw, topic, value):
    error = Error(raw.produce(topic, batch([value])).error_code)
    assert error in (Error.NONE, Error.KAFKA_STORAGE_ERROR)
    return error == Error.NONE


@pytest.mark.parametrize("volume", [96 * MIB], indirect=True)
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_full_volume_restarts_serves_and_takes_writes_again(volume, broker, ending):
    value, count = os.urandom(200_000), 0
    with Connection(broker) as raw:
        raw.create_topic("kept")
        raw.create_topic("bulk")
        raw.append("kept", [b"first"])
        while is_accepted(raw, "bulk", value):
            count += 1
        raw.commit("g", "kept", {0: 1})
    assert count * len(value) > 48 * MIB
    volume.fill()
    getattr(broker, ending)()
    volume.fill()
    broker.start()

    with Connection(broker) as raw:
        assert raw.read_values("bulk") == dict.fromkeys(range(count), value)
        assert raw.committed("g", "kept") == {0: 1}
        raw.delete_topic("bulk")
        for _ in range(100):  # More than the reserve alone could take.
            wait_until(lambda: is_accepted(raw, "kept", value), "the broker to take writes again")
        assert raw.read_values("kept") == {0: b"first"} | dict.fromkeys(range(1, 101), value)
