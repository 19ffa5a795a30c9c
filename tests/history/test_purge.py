"""When a purge returns, the bytes are in no file of the broker or of its bucket."""

import os

import pytest

from tests.clients.support import wait_until
from tests.clients.support.raw import Connection
from tests.history.support import History

SECRET = b"card 4929-1234-5678-9012"


@pytest.fixture(params=["local", "tiered"])
def varve(request, start_broker, tmp_path):
    tiered = {
        "bucket.url": f"file://{tmp_path}/bucket",
        "bucket.upload.interval.ms": 50,
        "bucket.restore.point.interval.ms": 1000,
        "log.local.retention.bytes": 0,
    }
    (tmp_path / "bucket").mkdir()
    return start_broker(tiered if request.param == "tiered" else {})


@pytest.fixture
def broker(varve):
    return varve


def files_with(root, data):
    found = []
    for folder, _, names in os.walk(root):
        for name in names:
            try:
                with open(f"{folder}/{name}", "rb") as file:  # noqa: PTH123
                    found += [f"{folder}/{name}"] * (data in file.read())
            except FileNotFoundError:
                continue
    return found


def fill(varve, raw, topic):
    """Offset 4 has the secret, in the middle of a batch. Returns what the others hold."""
    raw.append(topic, [b"a", b"b", b"c"])
    raw.append(topic, [b"d", SECRET, b"e"])
    raw.append(topic, [b"f"])
    if "bucket.url" in varve.settings:
        wait_until(lambda: varve.metrics()['varve_tier_bytes{place="bucket"}'] > 0, "eviction")
    assert raw.read_values(topic)[4] == SECRET
    return {0: b"a", 1: b"b", 2: b"c", 3: b"d", 5: b"e", 6: b"f"}


def test_a_purged_cut_leaves_the_bytes_in_no_file(varve, api, raw, topic, tmp_path):
    others = fill(varve, raw, topic)
    assert any("journal" in each for each in files_with(tmp_path, SECRET))

    reply = api.cut(topic, 4, 4, purge=True)

    assert files_with(tmp_path, SECRET) == []
    assert reply["undo_snapshot"] is None
    assert api.snapshots() == {}
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        assert again.read_values(topic) == others


def test_a_purged_topic_leaves_the_bytes_in_no_file(varve, api, raw, topic, tmp_path):
    fill(varve, raw, topic)
    raw.append(topic, [SECRET])
    raw.create_topic("other")
    raw.append("other", [b"kept"])

    api.delete(f"/v1/topics/{topic}", purge=True)

    assert files_with(tmp_path, SECRET) == []
    assert "no deleted topic" in api.refusal(404, topic, "undelete")
    assert raw.read_values("other") == {0: b"kept"}


def test_what_can_read_the_records_is_named_and_the_rest_is_moved(varve, api, raw, topic, tmp_path):
    api.snapshot("empty")
    others = fill(varve, raw, topic)
    api.snapshot("before")
    api.fork(topic, "holds")
    undo = api.cut(topic, 4, 4)["undo_snapshot"]
    api.snapshot("after", topics=[topic])  # These two have the bytes only in a gap.
    api.fork(topic, "shares")
    purge = {"partition": 0, "first_offset": 4, "last_offset": 4, "purge": True}

    message = api.refusal(409, topic, "cut", **purge)

    assert all(each in message for each in ("snapshot before", "topic holds", undo))
    assert not any(each in message for each in ("empty", "after", "shares"))
    assert raw.read_values("holds")[4] == SECRET
    raw.delete_topic("holds")
    for name in api.snapshots().keys() - {"empty", "after"}:
        api.delete(f"/v1/snapshots/{name}")

    api.cut(topic, 4, 4, purge=True)

    assert files_with(tmp_path, SECRET) == []
    api.fork(topic, "again", snapshot="after")
    assert [raw.read_values(each) for each in (topic, "shares", "again")] == [others] * 3


def test_a_dry_run_of_a_purge_erases_nothing(varve, raw, topic):
    fill(varve, raw, topic)
    reply = History(varve).cut(topic, 4, 4, purge=True, dry_run=True)
    assert reply["ranges"] == [{"partition": 0, "start_offset": 4, "end_offset": 5}]
    assert raw.read_values(topic)[4] == SECRET
