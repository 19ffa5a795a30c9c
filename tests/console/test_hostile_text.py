"""Whatever clients send stays text. The `console` fixture fails on any script that runs."""

import re
import struct

from playwright.sync_api import expect

from tests.clients.support.batches import Record
from tests.clients.support.raw import Error, encode_request
from tests.clients.support.transactions import Producer

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'&amp;"
HIDDEN = "a\x1b[31m\u202etxt.exe\u200b\r\x7f"
HIDDEN_SHOWN = r"a\x1B[31mU+202Etxt.exeU+200B\r\x7F"


def assert_only_text(console):
    assert console.page.locator("body script, img:not([src='console/icon.svg'])").count() == 0
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f\u200b\u202e]", console.page.content())
    assert console.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_record_contents_stay_text(console, raw, topic):
    family = "\U0001f469\u200d\U0001f467"
    shown_by_bytes = {
        MARKUP.encode(): MARKUP,
        HIDDEN.encode(): HIDDEN_SHOWN,
        b'{"<b>\xe2\x80\xae":"</pre>"}': '{"<b>U+202E":"</pre>"}',
        b"\xff\xfe<b>\x00": "binaryff fe 3c 62 3e 00",
        family.encode(): family,
        b"W" * 20_000: "W" * 240 + "…",
        b"[" * 20_000 + b"]" * 20_000: "[" * 240 + "…",
        b"\x1b" * 20_000: r"\x1B" * 240 + "…",
        b"": "empty",
        None: "null",
    }
    for each in shown_by_bytes:
        raw.append(topic, [Record(each, each, ((MARKUP + HIDDEN, each),))])
    console.open(f"/topics/{topic}/records?from=oldest")
    for column in (4, 5):
        expect(console.column(column)).to_have_text(list(shown_by_bytes.values()))
    assert_only_text(console)

    console.click("0")
    for offset, shown in enumerate(shown_by_bytes.values()):
        expect(console.dialog.locator("dd").nth(1)).to_have_text(str(offset))
        expect(console.dialog.get_by_role("cell")).to_have_text([MARKUP + HIDDEN_SHOWN, shown])
        assert_only_text(console)
        console.press("j")


def test_a_time_outside_the_calendar_is_shown_as_its_number(console, raw):
    raw.create_topic("events", configs={"message.timestamp.after.max.ms": (1 << 63) - 1})
    raw.append("events", [b"late"], timestamp=9 * 10**15)
    raw.append("events", [b"timeless"], timestamp=-1)
    console.open("/topics/events/records?from=oldest")
    expect(console.column(1)).to_have_text([str(9 * 10**15), "\N{EN DASH}"])


def commit_as_bytes(raw, group, topic):
    """For a name that is not UTF-8, which the client's encoder refuses."""
    stand_in = "?" * len(group)
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "committed_offset": 0}]}]
    frame = encode_request("OffsetCommit", 7, group_id=stand_in, topics=topics)
    raw.socket.sendall(frame.replace(stand_in.encode(), group))
    assert raw.read_frame().endswith(struct.pack(">h", Error.NONE))


def test_groups_of_any_name_are_shown_and_opened(console, raw, topic):
    raw.append(topic, [b"unread"])
    shown_by_name = {
        MARKUP: MARKUP,
        HIDDEN: HIDDEN_SHOWN,
        "..": "..",
        "../topics/x?y#z%2F\\": "../topics/x?y#z%2F\\",
        "W" * 2000: "W" * 2000,
    }
    for group in shown_by_name:
        raw.commit(group, topic, {0: 0})
    commit_as_bytes(raw, b"bad\xff", topic)

    for shown in [*shown_by_name.values(), "bad?"]:
        console.open("/groups")
        names = console.column(1).get_by_role("link")
        expect(console.field("Filter groups")).to_be_visible()
        expect(names).to_have_count(len(shown_by_name) + 1)
        names.nth(names.all_text_contents().index(shown)).dispatch_event("click")
        expect(console.page.get_by_role("heading", level=1)).to_have_text(shown)
        expect(console.rows).to_contain_text([topic])
        assert_only_text(console)
    console.click("Delete")
    console.submit("Delete the group")
    expect(console.rows).to_have_count(len(shown_by_name))
    for route in ("/", f"/topics/{topic}/partitions/0"):
        console.open(route)
        expect(console.main).to_contain_text(HIDDEN_SHOWN)
        assert_only_text(console)


def test_transactional_ids_and_addresses_stay_text(console, varve, raw):
    Producer(varve, raw, MARKUP + HIDDEN, is_v2=True)
    console.open("/transactions")
    expect(console.column(1)).to_have_text([MARKUP + HIDDEN_SHOWN])
    assert_only_text(console)
    console.open(f"/transactions?filter={MARKUP[:28]}%E2%80%AE")
    expect(console.main).to_contain_text(f"Nothing has “{MARKUP[:28]}U+202E”")
    console.open(f"/topics/{MARKUP[:28]}")
    expect(console.page.get_by_role("heading", level=1)).to_have_text(MARKUP[:28])
    expect(console.main.get_by_role("alert")).to_be_visible()
    assert_only_text(console)
