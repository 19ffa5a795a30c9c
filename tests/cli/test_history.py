"""varve snapshot; topic fork, rewind, cut, undelete and get; restore points; the demo."""

import base64
import re
import shlex
import subprocess
import sys

from tests.cli.running import HOSTILE, HOSTILE_SHOWN, Status, runner_of
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.batches import Record, now_ms
from tools.toolbox import ROOT


def values(cli, topic):
    return cli("topic", "consume", topic, "--format", "%o=%v ").stdout.strip()


def undo(cli, result):
    """Runs the command that the output offers."""
    offered = shlex.split(re.search("To undo: varve (.*)", result.stdout)[1])
    cli(*offered, *(["--yes"] if "rewind" in offered else []))


def next_second():
    instant = (now_ms() // 1000 + 1) * 1000
    wait_until(lambda: now_ms() >= instant, "the next second")
    return instant


def test_snapshots(cli, raw):
    for each in "abc":
        raw.create_topic(each)
    raw.append("a", [b"x"] * 3)
    taken = cli("snapshot", "create", "first", "--topics", "a,b", "--expire", "7d")
    assert re.match(r"Took snapshot first of 2 topics .* expires in 7d", taken.stdout)
    cli("snapshot", "create", "all")
    cli("snapshot", "create", "all", status=Status.CONFLICT)
    cli("snapshot", "create", "none", "--topics", " ", status=Status.NOT_FOUND)

    listed = {row[0]: row for row in cli("snapshot", "list").rows[1:]}
    assert listed.keys() == {"first", "all"}
    assert listed["all"][3:5] == ["never", "3"]
    assert [each["name"] for each in cli("snapshot", "list", "--topic", "c", "--json").json] == [
        "all"
    ]
    assert [row[:3] for row in cli("snapshot", "describe", "first").rows[-2:]] == [
        ["a", "1", "3"],
        ["b", "1", "0"],
    ]
    assert "first" in cli("snapshot", "describe", "frist", status=Status.NOT_FOUND).stderr

    cli("snapshot", "delete", "first", status=Status.NOT_CONFIRMED)
    cli("snapshot", "delete", "first", "all", "--yes")
    assert cli("snapshot", "list", "--json").json == []


def test_fork_and_rewind_by_time(cli, raw, topic):
    raw.append(topic, [b"good"])
    deploy = next_second()
    raw.append(topic, [b"bad", b"worse"], timestamp=1000)  # The producer's clock does not count.

    cli("topic", "fork", topic, "now")
    assert re.search(
        r"--at is \d{4}-.*Z", cli("topic", "fork", topic, "then", "--at", deploy).stderr
    )
    cli("topic", "fork", topic, "now", status=Status.CONFLICT)
    plan = cli("topic", "rewind", topic, "--at", deploy, "--dry-run")
    assert ["0", "1", "2", "2"] in plan.rows
    cli("topic", "rewind", topic, "--at", deploy, status=Status.NOT_CONFIRMED)
    assert values(cli, topic) == "0=good 1=bad 2=worse"

    with cli.on_terminal("topic", "rewind", topic, "--at", deploy) as terminal:
        terminal.answer("[y/N]", "y")
        assert len(re.findall("Warning: .*onsumers", terminal.finish())) == 1
    assert values(cli, topic) == values(cli, "then") == "0=good"
    assert cli("topic", "consume", topic, "--last", 1).lines == ["good"]
    assert values(cli, "now") == "0=good 1=bad 2=worse"


def test_rewind_to_a_snapshot_with_groups(cli, raw, topic):
    raw.append(topic, [b"a", b"b"])
    raw.commit("billing", topic, {0: 1})
    cli("snapshot", "create", "before")
    raw.append(topic, [b"c"])
    raw.commit("billing", topic, {0: 3})
    cli("topic", "fork", topic, "copy", "--snapshot", "before")
    missing = cli("topic", "rewind", topic, "--snapshot", "befor", "-y", status=Status.NOT_FOUND)
    assert "before" in missing.stderr

    done = cli("topic", "rewind", topic, "--snapshot", "before", "--groups", "--yes")
    assert "Restored the offsets of: billing." in done.stdout
    assert values(cli, topic) == values(cli, "copy") == "0=a 1=b"
    assert raw.committed("billing", topic) == {0: 1}


def test_a_cut_and_a_rewind_by_offset_can_be_undone(cli, raw, topic):
    raw.append(topic, [b"a", b"b", b"c", b"d"], codec="zstd")
    cli("topic", "cut", topic, "-p", 0, "--from", 3, "--to", 9, "-y", status=Status.BAD_INPUT)
    cut = cli("topic", "cut", topic, "--partition", 0, "--from", 1, "--to", 2, "--yes")
    assert values(cli, topic) == "0=a 3=d"
    undo(cli, cut)
    rewound = cli("topic", "rewind", topic, "--partition", 0, "--offset", 2, "--yes")
    assert values(cli, topic) == "0=a 1=b"
    undo(cli, rewound)
    assert values(cli, topic) == "0=a 1=b 2=c 3=d"


def test_undelete(cli, raw, topic):
    raw.append(topic, [b"a"])
    raw.commit("billing", topic, {0: 1})
    undo(cli, cli("topic", "delete", topic, "--yes"))
    assert (values(cli, topic), raw.committed("billing", topic)) == ("0=a", {0: 1})

    raw.delete_topic(topic)
    raw.create_topic(topic)
    assert cli("topic", "list", "--deleted").rows[1][0] == topic
    assert "--as" in cli("topic", "undelete", topic, status=Status.CONFLICT).stderr
    cli("topic", "undelete", topic, "--as", "old")
    assert (values(cli, "old"), values(cli, topic)) == ("0=a", "")
    cli("topic", "undelete", "never-was", status=Status.NOT_FOUND)


def test_purge_names_what_holds_the_bytes_and_then_erases_them(cli, varve, raw, topic):
    def is_on_disk(text):
        files = [each for each in varve.data_dir.rglob("*") if each.is_file()]
        return any(text in each.read_bytes() for each in files)

    raw.append(topic, [b"personal-one", b"personal-two"])
    cli("snapshot", "create", "holder")
    purge = ["topic", "cut", topic, "-p", 0, "--from", 0, "--to", 0, "--purge", "--yes"]
    assert "holder" in cli(*purge, status=Status.CONFLICT).stderr
    assert is_on_disk(b"personal-one")
    cli("snapshot", "delete", "holder", "--yes")
    assert "To undo" not in cli(*purge).stdout
    assert (is_on_disk(b"personal-one"), values(cli, topic)) == (False, "1=personal-two")

    assert "cannot be undone" in cli("topic", "delete", topic, "--purge", "--dry-run").stdout
    cli("topic", "delete", topic, "--purge", "--yes")
    assert not is_on_disk(b"personal-two")
    cli("topic", "undelete", topic, status=Status.NOT_FOUND)


def test_get(cli, raw, topic):
    raw.create_topic("kv", 2, {"cleanup.policy": "compact"})
    latest = {b"a": b"2", b"gone": None, b"\xff\0": b"\xfe", b"-1": b"", b"\xff": HOSTILE.encode()}
    raw.append("kv", [Record(key=key, value=b"1") for key in latest])
    raw.append("kv", [Record(key=key, value=value) for key, value in latest.items()])

    assert cli("topic", "get", "kv", "a").stdout == "2\n"
    assert cli("topic", "get", "kv", "a", "--json").json["offset"] == 5
    assert cli("topic", "get", "kv", "-1").stdout == "\n"
    encoded = base64.b64encode(b"\xff\0")
    assert cli("topic", "get", "kv", encoded, "--base64", "--format", "%v").output == b"\xfe"
    with cli.on_terminal("topic", "get", "kv", b"\xff") as terminal:
        assert terminal.finish() == HOSTILE_SHOWN + "\n"
    for key in ("gone", "absent"):
        assert cli("topic", "get", "kv", key, status=Status.ANSWER_IS_NO).stdout == ""
    cli("topic", "get", "no-such-topic", "a", status=Status.NOT_FOUND)
    assert "compact" in cli("topic", "get", topic, "a", status=Status.BAD_INPUT).stderr

    raw.append("kv", [Record(key=b"a", value=b"elsewhere")], partition=1)
    assert "2 partitions hold this key" in cli("topic", "get", "kv", "a").stderr
    assert cli("topic", "get", "kv", "a", "--partition", 0).stdout == "2\n"


def test_a_restore_point_is_written_and_shown(start_broker, tmp_path):
    cli = runner_of(start_broker({"bucket.url": f"file://{tmp_path}/bucket"}))
    cli("topic", "produce", "t", "--value", "x")
    began_ms = now_ms()
    assert cli("broker", "restore-point", "--json").json["taken_ms"] >= began_ms
    assert "The bucket has a restore point" in cli("broker", "restore-point").stdout
    assert re.search(r"Restore point +\d{4}-.* ago", cli("broker", "status").stdout)


def test_the_demo_tells_its_story():
    command = [sys.executable, "-m", "tools.demo"]
    told = subprocess.check_output(command, cwd=ROOT, text=True, timeout=PATIENCE_S)
    before, after = told.split("$ varve topic rewind")
    assert "NaN" in before
    assert "Removed 300 offsets" in after
    assert "NaN" not in after
