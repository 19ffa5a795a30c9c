"""Archives of a data directory and a bucket, as a release left them."""

import os
import tarfile

import pytest

FOR_EVER = 2**31 - 1
SETTINGS = {
    "journal.bytes": 4 << 20,
    "disk.reserve.bytes": 0,
    "checkpoint.interval.ms": FOR_EVER,  # Nothing may wait for the timed one.
    "log.retention.ms": -1,
    "offsets.retention.minutes": FOR_EVER,
    "producer.id.expiration.check.interval.ms": FOR_EVER,
    "log.cleaner.backoff.ms": 50,
}


def with_bucket(new_broker, settings=None):
    """A broker that is not started, and on which nothing expires."""
    made = new_broker(SETTINGS | (settings or {}))
    (made.folder / "bucket").mkdir()
    made.settings["bucket.url"] = (made.folder / "bucket").as_uri()
    return made


def _without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def add_if_asked(broker, folder):
    if name := os.environ.get("ADD_SAMPLE"):
        with tarfile.open(folder / f"{name}.tar.xz", "x:xz") as archive:
            for part in ("data", "bucket"):
                archive.add(broker.folder / part, part, filter=_without_owner)


def each_archive(folder):
    archives = sorted(folder.glob("*.tar.xz"))
    return pytest.mark.parametrize("archive", archives, ids=lambda path: path.name)
