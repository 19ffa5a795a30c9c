"""The picture of a partition's log."""

import pytest
from playwright.sync_api import expect

from tests.clients.support import wait_until
from tests.clients.support.batches import Record
from tests.clients.support.raw import Connection

MIB = 1 << 20
LARGE = bytes(600_000)  # One to a segment.


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2


def test_extents_are_drawn_by_place_with_gaps_and_groups(start_broker, open_console, tmp_path):
    broker = start_broker({"bucket.url": f"file://{tmp_path}/bucket", "log.segment.bytes": MIB})
    console = open_console(broker)

    def places():
        return [each["place"] for each in console.api("/topics/events/partitions/0/log")["spans"]]

    with Connection(broker) as raw:
        raw.create_topic("events", configs={"local.retention.bytes": MIB})
        for _ in range(3):
            raw.append("events", [LARGE])
        for _ in range(3):
            raw.append("events", [b"small"])
        raw.commit("slow", "events", {0: 1})
        raw.commit("quick", "events", {0: 6})
    wait_until(lambda: places() == ["bucket", "both", "disk"], "the eviction")

    console.open("/topics/events/partitions")
    console.act("Cut offsets")
    console.fill({"First offset": 4, "Last offset": 4})
    console.click("Preview")
    console.submit("Cut")
    expect(console.main.locator(".log-strip .log-hole")).to_have_count(1)
    console.rows.get_by_role("link").click()

    parts = console.main.get_by_role("option")
    expect(parts.first).to_have_accessible_name("In the bucket: offsets 0, 586 KiB")
    expect(parts.nth(1)).to_have_accessible_name("On disk and in the bucket: offsets 1, 586 KiB")
    expect(parts.nth(3)).to_have_accessible_name("Hole: offsets 4")
    groups = console.main.locator(".log-group")
    expect(groups).to_have_text(["slow5 behind", "quickUp to date"])
    pin = groups.first.locator(".log-pin")
    assert middle(pin) == pytest.approx(parts.nth(1).bounding_box()["x"], abs=1)

    console.main.get_by_role("listbox").focus()
    console.press("End")
    expect(console.main).to_contain_text("of dead bytes lie before it in the blob")
    console.press("ArrowLeft")
    expect(console.main.get_by_role("heading", name="Hole")).to_be_visible()
    console.press("+")
    expect(parts).to_have_count(1)
    console.press("-")
    expect(parts).to_have_count(5)
    by_offsets = parts.first.bounding_box()["width"]
    console.click("By bytes")
    assert parts.first.bounding_box()["width"] > 1.5 * by_offsets


def test_what_a_cut_or_a_rewind_leaves_of_a_batch_is_marked(console, raw, topic):
    for _ in range(4):
        raw.append(topic, [b"x"] * 10)
    console.open(f"/topics/{topic}/partitions/0")
    console.act("Cut offsets")
    console.fill({"First offset": 3, "Last offset": 4})
    console.click("Preview")
    console.submit("Cut")
    remnants = console.main.get_by_role("option", name="Partly removed")
    expect(remnants).to_have_count(1)
    console.act("Rewind")
    console.fill({"Back to": "An offset of one partition", "First offset to remove": 30})
    console.dialog.get_by_label("Partition", exact=True).fill("0")
    console.click("Preview")
    console.submit("Rewind")
    expect(remnants).to_have_count(2)


@pytest.mark.settings({"log.cleaner.backoff.ms": 20, "log.segment.bytes": MIB})
def test_the_compacted_range_is_drawn(console, raw):
    raw.create_topic("state", configs={"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0})
    for _ in range(4):
        raw.append("state", [Record(LARGE, b"key")])
    path = "/topics/state/partitions/0/log"
    wait_until(lambda: console.api(path)["compacted_offset"] == 3, "compaction")
    console.open("/topics/state/partitions/0")
    expect(console.main.locator(".log-lane", has_text="Compacted")).to_contain_text("3 offsets")
    expect(console.main.locator(".log-extent.compacted").first).to_be_visible()
    expect(console.main.locator(".log-extent:not(.compacted)")).to_have_count(1)
