"""The record browser: seeking, filtering, the live tail, one record, and producing."""

from playwright.sync_api import expect

from tests.clients.support.batches import Record, now_ms
from tests.clients.support.transactions import Producer

OFFSET, KEY, VALUE = 3, 4, 5


def test_records_are_paged_sought_and_filtered(console, raw):
    raw.create_topic("events", 2)
    began_ms = now_ms() - 3_600_000
    raw.append("events", [f"old {each}".encode() for each in range(60)], timestamp=began_ms)
    raw.append("events", [b"other"], 1, timestamp=began_ms + 1000)
    raw.append("events", [b"new"])
    console.open("/topics/events")
    values = console.column(VALUE)
    newest_first = ["new", "other", *(f"old {each}" for each in reversed(range(60)))]
    expect(values).to_have_text(newest_first[:50])
    console.click("Next page")
    expect(values).to_have_text(newest_first[50:])
    console.click("Previous page")
    expect(values).to_have_text(newest_first[:50])

    console.fill({"Where to start": "From an offset", "Offset": "59"})
    expect(values).to_have_text(["old 59", "new"])
    console.fill({"Where to start": "From a time", "Time": "yesterday"})
    expect(console.main).to_contain_text("Give a time such as")
    console.fill({"Time": "-30m"})
    expect(values).to_have_text(["new"])
    console.fill({"Where to start": "Oldest first", "Partitions": "1"})
    expect(values).to_have_text(["other"])
    console.fill({"Partitions": "", "Filter keys, values and headers": "OLD 5"})
    expect(values).to_have_text(["old 5", *(f"old {each}" for each in range(50, 60))])
    console.fill({"Partitions": "7"})
    expect(console.main.get_by_role("alert")).to_contain_text("7")


def test_the_live_tail_follows_and_keeps_up_with_a_flood(console, raw, topic):
    raw.append(topic, [b"before"])
    console.open(f"/topics/{topic}")
    console.click("Live tail")
    expect(console.main).to_contain_text("The newest 1 record.")
    raw.append(topic, [b"one", b"two"])
    expect(console.column(VALUE)).to_have_text(["two", "one", "before"])
    raw.append(topic, [str(each).encode() for each in range(5000)])
    expect(console.column(VALUE)).to_have_text([str(each) for each in range(4999, 4899, -1)])
    expect(console.main).to_contain_text("some are passed over")
    console.click("Live tail")
    expect(console.main).to_contain_text("Paused")
    expect(console.rows).to_have_count(100)


def test_uncommitted_records_are_shown_only_on_request(console, varve, raw, topic):
    raw.append(topic, [b"plain"])
    Producer(varve, raw, topic, is_v2=True).write(b"pending")
    console.open(f"/topics/{topic}")
    expect(console.column(VALUE)).to_have_text(["plain"])
    console.field("Uncommitted").check()
    expect(console.column(VALUE)).to_have_text(["pending", "plain"])


def test_a_record_is_shown_as_it_was_written_and_downloaded_whole(console, raw, topic):
    large = bytes(range(256)) * 1000
    raw.append(
        topic, [large, Record(b'{"id":9007199254740993,"id":1.0,"a":[]}', None, (("h", b"v"),))]
    )
    console.open(f"/topics/{topic}")
    console.click("1")
    value = console.dialog.get_by_role("region", name="Value").locator("pre")
    assert value.text_content() == '{\n  "id": 9007199254740993,\n  "id": 1.0,\n  "a": []\n}'
    expect(console.dialog.get_by_role("cell")).to_have_text(["h", "v"])
    console.click("Next record")
    expect(value).to_contain_text("000000  00 01 02 03")
    with console.page.expect_download() as download:
        console.click("Download the value")
    assert download.value.path().read_bytes() == large


def test_produced_records_have_the_bytes_that_were_typed(console, raw):
    raw.create_topic("events", 2)
    raw.append("events", [Record(b"line\r\nbreak", b"\xff\n", (("a", b"b"),))], 1)
    console.open("/topics/events")
    console.click("0")
    console.click("Produce a copy")
    console.submit("Produce")
    expect(console.rows).to_have_count(2)

    console.click("Produce")
    console.click("Add a header")
    console.fill({"Key": "ключ", "Value": "two\nlines ", "Partition": 9})
    console.fill({"Name of the header": "from", "Value of the header": "page"})
    console.click("Produce")
    expect(console.dialog.get_by_role("alert")).to_contain_text("9")
    console.fill({"Partition": 1})
    console.submit("Produce")
    expect(console.rows).to_have_count(3)

    console.click("Produce")
    console.fill({"Key": "gone", "Value as": "Null (a tombstone)", "Partition": 1})
    console.submit("Produce")
    stored = [record for batch in raw.read_batches("events", 1) for record in batch]
    assert [(each.key, each.value, each.headers) for each in stored[1:]] == [
        (b"\xff\n", b"line\r\nbreak", [("a", b"b")]),
        ("ключ".encode(), b"two\nlines ", [("from", b"page")]),
        (b"gone", None, []),
    ]
