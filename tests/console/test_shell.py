"""What every page shares: the overview, the keyboard, themes, outages and large lists."""

import re

import pytest
from playwright.sync_api import expect

from tests.clients.support import wait_until
from tests.clients.support.raw import Connection

EMPTY_STATES = {
    "/": "There are no topics yet",
    "/topics": "No topics yet",
    "/topics?tab=deleted": "No deleted topics",
    "/groups": "No groups",
    "/transactions": "No transactions",
    "/snapshots": "No snapshots",
    "/cluster": "This is a single broker",
    "/access": "No users",
    "/access/acls": "ACLs are off",
    "/access/quotas": "No quotas",
    "/topics/absent": "Not found",
    "/groups/absent": "Not found",
    "/snapshots/absent": "Not found",
    "/no/such/%zz": "There is no such page",
}


def test_each_page_of_a_new_broker_says_why_it_is_empty(console):
    for route, text in EMPTY_STATES.items():
        console.open(route)
        expect(console.main.get_by_text(text).first).to_be_visible()


def test_the_overview_charts_live_traffic(console, raw, topic):
    console.open("/")
    expect(console.stat("Topics")).to_have_text("1")
    moving = [
        console.page.get_by_role("img", name=re.compile(pattern))
        for pattern in (r"Throughput: In [1-9]", r"Produce latency: Median [1-9]")
    ]

    def charts_move():
        raw.append(topic, [bytes(1000)])
        return all(each.count() for each in moving)

    wait_until(charts_move, "the charts")
    expect(console.rows.first).to_contain_text(topic)


@pytest.mark.settings({"num.partitions": 3, "bootstrap.user": "root:hunter2-secret"})
def test_the_broker_page_shows_settings_but_no_secret(console, varve):
    console.open("/broker")
    expect(console.main).to_contain_text(varve.bootstrap)
    expect(console.rows.filter(has_text="bootstrap.user").first).to_contain_text("secret")
    assert "hunter2" not in console.page.content()
    console.field("Filter settings").fill("num.partitions")
    console.field("Only changed").check()
    expect(console.main.locator(".setting-name")).to_have_text(["num.partitions"])
    expect(console.main.locator("td.setting-value")).to_have_text(["3"])


def test_a_record_is_reached_with_the_keyboard_alone(console, raw):
    for topic in ("apples", "pears"):
        raw.create_topic(topic)
    raw.append("pears", [b"first", b"second"])
    console.open("/")
    expect(console.stat("Topics")).to_have_text("2")

    console.press("g", "t")
    expect(console.field("Filter topics")).to_be_visible()  # The overview has those links too.
    expect(console.main.get_by_role("link", name="pears")).to_be_visible()
    console.press("j", "j", "Enter")
    expect(console.column(5)).to_have_text(["second", "first"])
    console.press("j", "Enter")
    expect(console.dialog.locator("pre")).to_have_text("second")
    console.press("j")
    expect(console.dialog.locator("pre")).to_have_text("first")
    console.press("Escape")
    expect(console.button("1")).to_be_focused()

    console.press("/", "f", "i", "r")
    expect(console.column(5)).to_have_text(["first"])
    console.press("Control+k", "a", "p", "p", "Enter")
    console.expect_route("/topics/apples/records")
    console.press("?")
    expect(console.dialog).to_contain_text("Keyboard shortcuts")


@pytest.mark.parametrize(
    "jump",
    ["""press("g"); press("t")""", """document.querySelector('a[href="#/topics"]').click()"""],
    ids=["keys", "link"],
)
def test_a_key_right_after_a_jump_acts_on_the_new_page(console, jump):
    console.open("/groups")
    expect(console.main).to_contain_text("No groups")
    console.page.evaluate(
        f"""() => {{
            const press = (key) =>
                document.body.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
            {jump};
            press("?");
        }}"""
    )
    expect(console.main).to_contain_text("No topics")
    assert "Keyboard shortcuts" in "".join(console.page.locator("dialog[open]").all_inner_texts())
    console.press("Escape")
    console.page.go_back()
    expect(console.main).to_contain_text("No groups")


def test_the_theme_follows_the_system_until_it_is_switched(console):
    root = console.page.locator("html")
    console.open("/groups")
    expect(root).to_have_attribute("data-theme", "light")
    console.page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("color-scheme", "dark")
    console.click("Switch the theme")
    console.page.reload()
    expect(root).to_have_css("color-scheme", "light")


def test_an_outage_is_shown_and_the_page_recovers_with_its_focus(console, varve):
    with Connection(varve) as raw:
        raw.create_topic("second")
    console.open("/topics")
    kept = console.main.get_by_role("link", name="second")
    kept.focus()
    varve.stop()
    outage = console.page.get_by_role("alert")
    expect(outage).to_contain_text(f"127.0.0.1:{varve.admin_port} does not answer")
    expect(kept).to_be_visible()
    varve.start()
    with Connection(varve) as raw:
        raw.create_topic("first")
    expect(console.column(1)).to_have_text(["first", "second"])
    expect(outage).to_have_count(0)
    expect(kept).to_be_focused()


def test_ten_thousand_partitions_are_fetched_and_drawn_a_page_at_a_time(console, raw):
    raw.create_topic("wide", 10_000)
    raw.append("wide", [b"far out"], 9_999)
    raw.commit("readers", "wide", dict.fromkeys(range(10_000), 0))
    routes = {
        "/topics/wide/records": "far out",
        "/groups/readers?page=200": "9,951 – 10,000 of 10,000 partitions",  # noqa: RUF001
        "/topics/wide/partitions": "16 of 10,000 partitions",
    }
    for route, text in routes.items():
        console.open(route)
        expect(console.main).to_contain_text(text)
        assert console.page.locator("*").count() < 1500
    console.press("]")
    expect(console.column(1).first).to_have_text("16")
    console.press("/", *"9999", "Enter")
    expect(console.main.locator(".log-group")).to_have_text("readers1 behind")
