"""The program's defences against its own bugs, and who may read its files."""

import os
import stat
import subprocess

import pytest

from tests.clients.support import wait_until
from tests.clients.support.batches import Record
from tests.clients.support.raw import Connection
from tools.brokers import varved_path


def read_elf(program, option):
    command = ["readelf", "--wide", option, program]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.release
@pytest.mark.parametrize("name", ["varved", "varve"])
def test_the_release_build_is_hardened(name):
    program = varved_path().with_name(name)
    dynamic = read_elf(program, "--dynamic")
    assert "BIND_NOW" in dynamic
    assert "PIE" in dynamic
    segments = {line.split()[0]: line for line in read_elf(program, "-l").splitlines() if line}
    assert "GNU_RELRO" in segments
    assert " RW " in segments["GNU_STACK"]
    symbols = read_elf(program, "--dyn-syms")
    assert "__stack_chk_fail" in symbols
    assert "__vsnprintf_chk" in symbols


def test_all_that_it_creates_is_private_whatever_the_umask(new_broker, tmp_path):
    bucket = tmp_path / "bucket"
    bucket.mkdir(mode=0o700)
    settings = {"bucket.url": f"file://{bucket}", "bucket.upload.interval.ms": 0}
    broker = new_broker(settings | {"log.cleaner.backoff.ms": 20})
    broker.data_dir = broker.folder / "new" / "data"
    earlier = os.umask(0)
    try:
        broker.start()
    finally:
        os.umask(earlier)
    with Connection(broker) as raw:
        raw.create_topic("t", configs={"cleanup.policy": "compact", "max.compaction.lag.ms": 1})
        for _ in range(3):
            raw.append("t", [Record(bytes(20_000), b"key")])
        raw.commit("g", "t", {0: 1})
    wait_until(lambda: list(bucket.rglob("*.blob")), "an upload")
    broker.kill()

    made = [broker.data_dir.parent, *broker.data_dir.parent.rglob("*"), *bucket.rglob("*")]
    assert {".db", ".db-wal", ".blob", ".claim"} <= {each.suffix for each in made}
    assert [each for each in made if each.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []
