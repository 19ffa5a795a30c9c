"""Snapshots, forks, rewinds, cuts, undeletes and look-ups. Nothing goes before its dry run."""

import pytest
from playwright.sync_api import expect

from tests.clients.support.batches import Record
from tests.clients.support.raw import Connection


def values(raw, topic):
    return list(raw.read_values(topic).values())


def test_a_snapshot_is_forked_rewound_to_and_deleted(console, raw, topic):
    raw.append(topic, [b"good"])
    console.open(f"/topics/{topic}/history")
    console.act("Take a snapshot")
    console.fill({"Name": "before", "Expires after": "7d"})
    console.submit("Take the snapshot")
    expect(console.rows).to_contain_text(["in 6d 23h"])
    raw.append(topic, [b"bad", b"worse"])

    console.click("Fork")
    console.fill({"Name of the new topic": "copy"})
    console.submit("Fork")
    console.expect_route("/topics/copy/records")
    assert values(raw, "copy") == [b"good"]

    console.open("/snapshots/before")
    console.click("Rewind")
    expect(console.dialog).to_contain_text("2 offsets in 1 partition")
    assert values(raw, topic) == [b"good", b"bad", b"worse"]
    console.submit("Rewind")
    assert values(raw, topic) == [b"good"]

    console.click("Delete")
    console.submit("Delete the snapshot")
    console.expect_route("/snapshots")
    assert [each["kind"] for each in console.api("/snapshots")["items"]] == ["undo"]


def test_a_record_is_cut_from_its_view_and_a_topic_trimmed(console, raw, topic):
    raw.append(topic, [b"old", b"poison", b"fine"], codec="zstd")
    console.open(f"/topics/{topic}")
    console.click("1")
    console.click("Cut")
    expect(console.dialog).to_contain_text("It can undo this for 1d")
    console.fill({"Last offset": 99})
    console.click("Preview")
    expect(console.dialog.get_by_role("alert")).to_be_visible()
    console.fill({"Last offset": 1})
    console.button("Preview").dblclick(delay=100)
    expect(console.dialog).to_contain_text("1 offset in 1 partition")
    assert values(raw, topic) == [b"old", b"poison", b"fine"]
    console.submit("Cut")
    expect(console.column(5)).to_have_text(["fine", "old"])

    console.act("Trim old records")
    console.fill({"Remove all before": "An offset", "First offset to keep": 2})
    console.click("Preview")
    expect(console.dialog).to_contain_text("cannot be undone")
    console.submit("Trim")
    assert values(raw, topic) == [b"fine"]


def test_a_deleted_topic_comes_back_unless_it_was_purged(console, raw):
    for topic in ("events", "secrets"):
        raw.create_topic(topic)
        raw.append(topic, [topic.encode()])
    console.open("/topics/secrets")
    console.act("Delete the topic")
    expect(console.button("Delete the topic")).to_be_visible()
    console.field("Purge").check()
    console.click("Preview")
    expect(console.dialog).to_contain_text("cannot be undone")
    console.submit("Delete the topic")
    console.expect_route("/topics")

    console.open("/topics/events")
    console.act("Delete the topic")
    expect(console.dialog).to_contain_text("1 offset in 1 partition")
    assert console.topic_names() == ["events"]
    console.submit("Delete the topic")
    console.main.get_by_role("link", name="Recently deleted").click()
    expect(console.column(1)).to_have_text(["events"])
    raw.create_topic("events")
    console.click("Undelete")
    console.click("Undelete")
    expect(console.dialog.get_by_role("alert")).to_contain_text("events")
    console.fill({"Name": "events-old"})
    console.submit("Undelete")
    expect(console.column(5)).to_have_text(["events"])
    assert console.topic_names() == ["events", "events-old"]


@pytest.mark.settings({"snapshot.undo.ms": 0})
def test_no_undo_is_promised_where_it_is_turned_off(console, topic):
    console.open(f"/topics/{topic}")
    console.act("Delete the topic")
    expect(console.dialog).to_contain_text("cannot be undone")


def test_a_key_is_looked_up(console, raw):
    raw.create_topic("state", configs={"cleanup.policy": "compact"})
    raw.append("state", [Record(b"old", b"a"), Record(b"new", b"a"), Record(None, b"b")])
    console.open("/topics/state")
    console.click("Look up a key")
    console.dialog.get_by_role("textbox").fill("a")
    console.click("Look up")
    expect(console.dialog.locator("pre")).to_have_text(["a", "new"])
    console.dialog.get_by_role("textbox").fill("b")
    console.click("Look up")
    expect(console.dialog).to_contain_text("That key has no value")


def test_the_latest_restore_point_is_shown(start_broker, open_console, tmp_path):
    settings = {
        "bucket.url": f"file://{tmp_path}/bucket",
        "bucket.restore.point.interval.ms": 3600000,
    }
    broker = start_broker(settings)
    with Connection(broker) as raw:
        raw.create_topic("events")
    console = open_console(broker)
    console.open("/snapshots")
    expect(console.stat("Written every")).to_have_text("1h")
    console.click("Write one now")
    expect(console.toasts).to_contain_text("Wrote a restore point.")
    expect(console.stat("Latest restore point").locator("time")).to_be_visible()
