"""`varve data` on the directory of a real broker. tests/sim/repair_test.c damages one at random."""

import hashlib
import os
import shutil
import sqlite3
import subprocess

import pytest

from tests.clients.support import wait_until
from tests.clients.support.batches import Record, batch
from tests.clients.support.raw import Connection, Error
from tests.clients.support.transactions import Producer, committed_values

VALUE_BYTES = 9000  # Every second batch gets an index entry.
COUNT = 12


def value(offset, tag=b"v"):
    return (b"%s%03d|" % (tag, offset)).ljust(VALUE_BYTES, b".")


def values(offsets, tag=b"v"):
    return {each: value(each, tag) for each in offsets}


def fill(broker, topic="t", offsets=range(COUNT), tag=b"v"):
    with Connection(broker) as raw:
        if offsets.start == 0:
            raw.create_topic(topic)
        for each in offsets:
            assert raw.append(topic, [value(each, tag)]) == each


def overwrite(path, pos, data):
    with path.open("r+b") as file:
        file.seek(pos)
        file.write(data)


def spoil(files, text):
    """Overwrites the first byte of `text` in the one file that has it. Returns that file."""
    (path,) = [each for each in files if text in each.read_bytes()]
    overwrite(path, path.read_bytes().index(text), b"?")
    return path


def blobs(broker, suffix=".data"):
    return sorted((broker.data_dir / "blobs").glob("*" + suffix))


def journal_files(broker):
    return sorted((broker.data_dir / "journal").glob("[0-9][0-9][0-9]"))


def digests(folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return {each: hashlib.sha256(each.read_bytes()).digest() for each in files}


def lost(report):
    keys = ("topic", "snapshot", "first_offset", "last_offset")
    return [tuple(each[key] for key in keys) for each in report["lost"]]


def refusal(broker):
    result = subprocess.run(broker.command(), capture_output=True, text=True, check=False)
    assert result.returncode == 1, result.stderr
    return result.stderr


def served(broker, topic="t", partition=0):
    with Connection(broker) as raw:
        return raw.read_values(topic, partition)


@pytest.fixture
def data(run):
    """Runs `varve data VERB DIR` for a broker."""

    def data(verb, broker, *arguments, **options):
        return run("data", verb, str(broker.data_dir), *arguments, **options)

    return data


@pytest.fixture
def repair(data):
    """Verifies, repairs, verifies again and starts the broker. Returns what was found."""

    def repair(broker, *arguments):
        before = digests(broker.data_dir)
        report = data("verify", broker, "--json", *arguments, status=1).json
        assert digests(broker.data_dir) == before
        repaired = data("repair", broker, "--json", "--yes", *arguments).json
        assert (repaired["damage"], repaired["lost"]) == (report["damage"], report["lost"])
        after = digests(broker.data_dir)
        replaced = [each for each in before if each not in after or each.suffix == ".db"]
        assert {before[each] for each in replaced} <= set(after.values())
        assert data("verify", broker, "--json", *arguments).json["damage"] == []
        broker.start()
        return report

    return repair


@pytest.fixture
def stopped(start_broker):
    """A broker that has stopped cleanly, with COUNT records in topic t."""
    broker = start_broker()
    fill(broker)
    broker.stop()
    return broker


def test_a_sound_directory_is_left_alone(data, stopped):
    before = digests(stopped.data_dir)
    assert "1 blob" in data("verify", stopped).stdout
    assert "Nothing was changed" in data("repair", stopped).stdout
    assert digests(stopped.data_dir) == before


def test_it_refuses_a_running_broker_and_other_directories(run, data, start_broker, tmp_path):
    broker = start_broker()
    for verb in ("inspect", "verify", "repair"):
        assert "stop its broker" in data(verb, broker, status=6).stderr
    (tmp_path / "other").mkdir()
    for name in ("other", "missing"):
        assert "not a broker's data" in run("data", "repair", str(tmp_path / name), status=4).stderr
    assert list((tmp_path / "other").iterdir()) == []


def test_inspect_shows_logs_extents_batches_and_the_journal(data, start_broker):
    broker = start_broker()
    fill(broker)
    broker.kill()
    (log,) = data("inspect", broker, "--json").json["logs"]
    assert (log["topic"], log["end_offset"]) == ("t", COUNT)
    (extent,) = data("inspect", broker, "--json", "--log", log["log"]).json["parts"]
    assert (extent["kind"], extent["last_offset"]) == ("active", COUNT - 1)
    batches = data("inspect", broker, "--json", "--blob", extent["blob"]).json["parts"]
    assert [each["first_offset"] for each in batches] == list(range(COUNT))
    journal = data("inspect", broker, "--json", "--journal").json
    assert [each["kind"] for each in journal["records"]] == ["create"] + ["append"] * COUNT
    assert all(each["intact"] for each in journal["frames"])

    for view in ([], ["--topic", "t"], ["--journal"], ["--blob", f"blobs/{extent['blob']}.data"]):
        assert (extent["blob"] if view else log["log"]) in data("inspect", broker, *view).stdout
    assert "nearest is t" in data("inspect", broker, "--topic", "tt", status=4).stderr
    assert (
        "partitions 0 to 0" in data("inspect", broker, "--topic", "t", "-p", "1", status=4).stderr
    )
    assert "no log refers" in data("inspect", broker, "--blob", "abc", status=4).stderr
    assert "no blob's id" in data("inspect", broker, "--blob", "xyz", status=2).stderr


def test_repair_asks_first_and_has_a_dry_run(data, stopped):
    spoil(blobs(stopped), value(3))
    before = digests(stopped.data_dir)
    assert "t-0: 3\n" in data("repair", stopped, status=7).stdout
    assert "t-0: 3\n" in data("repair", stopped, "--dry-run").stdout
    assert digests(stopped.data_dir) == before
    assert "kept-1" in data("repair", stopped, "--yes").stdout
    assert "t-0: 3\n" in (stopped.data_dir / "repair-1.txt").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_repair_refuses_to_leave_files_that_the_broker_could_not_read(data, stopped):
    os.chown(stopped.data_dir / "checkpoint.db", 12345, -1)
    assert "belongs to user 12345" in data("repair", stopped, "--yes", status=5).stderr


def test_a_bad_batch_costs_only_its_own_offsets(repair, stopped):
    path = spoil(blobs(stopped), value(3))
    stopped.start()
    with Connection(stopped) as raw:
        assert raw.fetch("t", 3).error_code == Error.CORRUPT_MESSAGE
    stopped.stop()
    assert "varve data repair" in stopped.log_text()

    report = repair(stopped)
    assert [each["file"] for each in report["damage"]] == [f"blobs/{path.name}"]
    assert lost(report) == [("t", None, 3, 3)]
    fill(stopped, offsets=range(COUNT, COUNT + 2))
    assert served(stopped) == values({*range(COUNT + 2)} - {3})


def test_a_batch_inside_a_record_is_not_taken_for_one(repair, start_broker):
    broker = start_broker()
    nested = bytearray(batch([b"forged"], base_offset=2))
    nested[12:16] = bytes(4)  # A leader epoch that the log has.
    with Connection(broker) as raw:
        raw.create_topic("t")
        for records in ([b"first"], [b"x", b"before" + nested + b"after", b"y"], [b"last"]):
            raw.append("t", records)
    broker.stop()
    (path,) = blobs(broker)
    overwrite(path, 16 + len(batch([b"first"])), bytes(30))
    assert lost(repair(broker)) == [("t", None, 1, 3)]
    assert served(broker) == {0: b"first", 4: b"last"}


def test_a_garbage_header_on_the_active_blob_loses_nothing(repair, stopped):
    overwrite(blobs(stopped)[0], 0, b"garbage garbage!")
    stopped.start()
    fill(stopped, offsets=range(COUNT, COUNT + 3))
    stopped.kill()
    assert lost(repair(stopped)) == []
    assert served(stopped) == values(range(COUNT + 3))


def test_another_blobs_file_is_not_served_in_its_place(repair, start_broker):
    broker = start_broker()
    fill(broker)
    fill(broker, "other", tag=b"o")
    broker.stop()
    first, second = blobs(broker)
    shutil.copy(second, first)
    assert lost(repair(broker)) == [("t", None, 0, COUNT - 1)]
    assert (served(broker), served(broker, "other")) == ({}, values(range(COUNT), b"o"))


@pytest.mark.parametrize("kept_count", [7, 0, None], ids=["short", "empty", "missing"])
def test_a_short_or_missing_blob_loses_its_end_but_reuses_no_offset(repair, stopped, kept_count):
    (path,) = blobs(stopped)
    if kept_count is None:
        path.unlink()
        assert "varve data repair" in refusal(stopped)
    else:
        os.truncate(path, kept_count * (VALUE_BYTES + 200))
    assert lost(repair(stopped)) == [("t", None, kept_count or 0, COUNT - 1)]
    assert served(stopped) == values(range(kept_count or 0))
    fill(stopped, offsets=range(COUNT, COUNT + 1))


@pytest.mark.parametrize("fault", ["entry", "short", "missing"])
def test_an_index_is_built_again(repair, stopped, fault):
    (path,) = blobs(stopped, ".index")
    if fault == "entry":
        overwrite(path, 50, b"\xff")
    elif fault == "short":
        os.truncate(path, 60)
    else:
        path.unlink()
    assert lost(repair(stopped)) == []
    with Connection(stopped) as raw:
        for offset in range(COUNT):
            assert value(offset) in bytes(raw.fetch("t", offset, max_bytes=1).records)


def test_a_damaged_key_index_is_set_aside(repair, start_broker):
    broker = start_broker({"log.cleaner.backoff.ms": 20})
    with Connection(broker) as raw:
        raw.create_topic("t", configs={"cleanup.policy": "compact", "max.compaction.lag.ms": 1})
        raw.append("t", [Record(b"v", b"%d" % each) for each in range(100)])
        wait_until(lambda: broker.metrics()["varve_compaction_rounds_total"], "a compaction")
    broker.stop()
    overwrite(blobs(broker, ".keys")[0], 1500, b"garbage")
    report = repair(broker)
    assert ([each["file"][-5:] for each in report["damage"]], lost(report)) == ([".keys"], [])


def test_a_lost_abort_marker_does_not_hide_later_transactions(repair, start_broker):
    broker = start_broker({"transaction.state.log.num.partitions": 1})
    with Connection(broker) as raw:
        raw.create_topic("t")
        producer = Producer(broker, raw, "t", is_v2=False)
        for text, commit in ((b"aborted!", False), (b"committed", True)):
            producer.write(text)
            assert producer.end(commit=commit) == Error.NONE
    broker.stop()
    (path,) = [each for each in blobs(broker) if b"aborted!" in each.read_bytes()]
    overwrite(path, 16 + len(batch([b"aborted!"])) + 65, b"\xff")
    assert lost(repair(broker)) == [("t", None, 1, 1)]
    with Connection(broker) as raw:
        assert committed_values(raw, "t") == [b"committed"]


def test_groups_load_again_after_damage_to_their_log(repair, start_broker):
    broker = start_broker({"offsets.topic.num.partitions": 1})
    fill(broker)
    with Connection(broker) as raw:
        raw.commit("unlucky", "t", {0: 1})
        raw.commit("other", "t", {0: 2})
    broker.stop()
    spoil(blobs(broker), b"unlucky")
    assert lost(repair(broker)) == [("__consumer_offsets", None, 0, 0)]
    with Connection(broker) as raw:
        assert (raw.committed("unlucky", "t"), raw.committed("other", "t")) == ({}, {0: 2})


def test_snapshots_and_forks_go_on_sharing_a_repaired_blob(run, data, repair, start_broker):
    broker = start_broker()
    url = ("--url", f"http://127.0.0.1:{broker.admin_port}")
    fill(broker, offsets=range(5))
    run(*url, "snapshot", "create", "early")
    fill(broker, offsets=range(5, COUNT))
    run(*url, "topic", "fork", "t", "copy")
    run(*url, "topic", "cut", "t", "--partition", "0", "--from", "7", "--to", "8", "--yes")
    broker.stop()
    parts = data("inspect", broker, "--json", "--topic", "t").json["parts"]
    assert {"hole", "gap"} <= {each["kind"] for each in parts}
    spoil(blobs(broker), value(4))
    spoil(blobs(broker), value(8))

    found = [each for each in lost(repair(broker)) if not (each[1] or "").startswith("auto-")]
    assert found == [
        ("copy", None, 4, 4),
        ("copy", None, 8, 8),
        ("t", None, 4, 4),
        ("t", "early", 4, 4),
    ]
    assert served(broker) == values({*range(COUNT)} - {4, 7, 8})
    assert served(broker, "copy") == values({*range(COUNT)} - {4, 8})
    assert sum(value(0) in each.read_bytes() for each in blobs(broker)) == 1
    run(*url, "topic", "rewind", "t", "--snapshot", "early", "--yes")
    assert served(broker) == values(range(4))


@pytest.fixture
def killed(start_broker):
    """A broker whose records, in t and u, are only in its journal."""
    broker = start_broker()
    fill(broker, "u", range(2), b"u")
    fill(broker)
    broker.kill()
    return broker


def frame_of(broker, text):
    """Returns the file and position of the frame that has `text`."""
    (path,) = [each for each in journal_files(broker) if text in each.read_bytes()]
    content = path.read_bytes()
    return path, content.rindex(b"VRVF", 0, content.index(text))


def leader_epoch(broker):
    with Connection(broker) as raw:
        return raw.call("Metadata", 12, topics=[{"name": "t"}]).topics[0].partitions[0].leader_epoch


def test_a_bad_byte_in_the_journal_costs_one_batch(repair, killed):
    spoil(journal_files(killed), value(5))
    assert "varve data repair" in refusal(killed)
    assert lost(repair(killed)) == [("t", None, 5, 5)]
    assert served(killed) == values({*range(COUNT)} - {5})
    assert leader_epoch(killed) == 0


@pytest.mark.parametrize("fault", ["header", "list"])
def test_a_bad_frame_header_or_list_of_files_loses_nothing(repair, killed, fault):
    if fault == "header":
        overwrite(*frame_of(killed, value(5)), bytes(44))
    else:
        (killed.data_dir / "journal/pool").unlink()
    assert lost(repair(killed)) == []
    assert served(killed) == values(range(COUNT))


def test_a_frame_that_is_gone_puts_the_ends_of_other_logs_in_doubt(repair, killed):
    overwrite(*frame_of(killed, value(5)), bytes(VALUE_BYTES))
    assert lost(repair(killed)) == [("t", None, 5, 5), ("u", None, 2, None)]
    assert served(killed) == values({*range(COUNT)} - {5})
    assert leader_epoch(killed) == 1


def test_what_had_reached_its_blob_outlives_the_journal(repair, start_broker):
    broker = start_broker()
    fill(broker)
    broker.restart()
    fill(broker, offsets=range(COUNT, 100))
    wait_until(lambda: value(60) in blobs(broker)[0].read_bytes(), "a write to the blob")
    broker.kill()
    shutil.rmtree(broker.data_dir / "journal")
    ((_, _, end, unknown),) = lost(repair(broker))
    assert (end > 60, unknown) == (True, None)
    assert served(broker) == values(range(end))


@pytest.mark.parametrize("name", ["checkpoint.db", "catalog.db"])
def test_a_database_without_its_first_page_loses_nothing(repair, stopped, name):
    overwrite(stopped.data_dir / name, 0, bytes(4096))
    assert "varve data repair" in refusal(stopped)
    assert lost(repair(stopped)) == []
    assert served(stopped) == values(range(COUNT))


def test_a_checkpoint_that_is_gone_is_made_from_the_journal_and_blobs(repair, stopped):
    for each in stopped.data_dir.glob("checkpoint.db*"):
        each.unlink()
    assert lost(repair(stopped)) == []
    assert served(stopped) == values(range(COUNT))


@pytest.mark.parametrize("pattern", ["catalog.db*", "[cj][ho]*"], ids=["catalog", "all but it"])
def test_records_that_have_lost_their_topic_get_a_new_one(repair, stopped, pattern):
    for each in stopped.data_dir.glob(pattern):
        (shutil.rmtree if each.is_dir() else os.remove)(each)
    assert any("recovered-1" in each for each in repair(stopped)["notes"])
    assert served(stopped, "recovered-1") == values(range(COUNT))


def test_a_newer_releases_directory_is_not_taken_for_damaged(data, stopped):
    database = sqlite3.connect(stopped.data_dir / "catalog.db")
    database.execute("PRAGMA user_version = 9")
    database.close()
    assert "newer release" in data("repair", stopped, "--yes", status=8).stderr


@pytest.fixture
def tiered(start_broker, tmp_path):
    """A stopped broker with a file bucket. Topic t is only there, and topic both is also local."""
    bucket = tmp_path / "bucket"
    bucket.mkdir()
    broker = start_broker({"bucket.url": f"file://{bucket}", "bucket.upload.interval.ms": 200})
    with Connection(broker) as raw:
        for topic, tag, configs in (("t", b"v", {"local.retention.ms": 0}), ("both", b"b", {})):
            raw.create_topic(topic, configs=configs)
            for each in range(4):
                raw.append(topic, [value(each, tag)])

    def is_settled():
        places = broker.metrics()
        evicted = places['varve_tier_bytes{place="bucket"}'] > 4 * VALUE_BYTES
        return evicted and places['varve_tier_bytes{place="both"}'] > 4 * VALUE_BYTES

    wait_until(is_settled, "the uploads and the eviction")
    broker.stop()
    broker.bucket, broker.flags = bucket, ("--set", f"bucket.url=file://{bucket}")
    return broker


def test_objects_are_checked_only_with_the_right_bucket(data, tiered, tmp_path):
    assert "went unchecked" in data("verify", tiered).stderr
    assert data("verify", tiered, "--json", *tiered.flags).json["unchecked_object_count"] == 0
    (tmp_path / "wrong").mkdir()
    wrong = data(
        "repair", tiered, "--yes", "--set", f"bucket.url=file://{tmp_path}/wrong", status=2
    )
    assert "lacks the claim" in wrong.stderr


def test_a_sound_copy_replaces_a_damaged_one(data, repair, tiered):
    spoil(blobs(tiered), value(1, b"b"))
    assert "may have what is damaged" in data("repair", tiered, "--yes", status=2).stderr
    assert lost(repair(tiered, *tiered.flags)) == []
    assert served(tiered, "both") == values(range(4), b"b")


def test_a_damaged_object_is_salvaged_or_uploaded_again(data, repair, tiered):
    for text in (value(2)[:5], value(2, b"b")[:5]):
        spoil(list(tiered.bucket.rglob("*.blob")), text)
    assert lost(repair(tiered, *tiered.flags)) == [("t", None, 2, 2)]
    assert served(tiered) == values({0, 1, 3})
    assert served(tiered, "both") == values(range(4), b"b")
    wait_until(lambda: tiered.metrics()["varve_tier_uploaded_blobs_total"] >= 2, "new uploads")
    tiered.stop()
    assert data("verify", tiered, "--json", *tiered.flags).json["damage"] == []


def test_a_lost_checkpoint_finds_its_objects_again(repair, tiered):
    for each in tiered.data_dir.glob("checkpoint.db*"):
        each.unlink()
    assert lost(repair(tiered, *tiered.flags)) == []
    assert served(tiered) == values(range(4))


def test_a_broker_can_go_on_without_a_bucket_that_is_lost(repair, tiered):
    shutil.rmtree(tiered.bucket)
    del tiered.settings["bucket.url"]
    assert lost(repair(tiered, "--bucket-lost")) == [("t", None, 0, 3)]
    assert (served(tiered), served(tiered, "both")) == ({}, values(range(4), b"b"))
