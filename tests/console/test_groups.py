"""Groups with their lag, and transactions."""

from confluent_kafka import Consumer
from playwright.sync_api import expect

from tests.clients.support import wait_until
from tests.clients.support.transactions import Producer, committed_values, stable_offset


def test_offsets_move_only_as_previewed(console, raw):
    raw.create_topic("events", 2)
    for partition in (0, 1):
        raw.append("events", [b"x"] * 10, partition)
    raw.commit("readers", "events", {0: 4, 1: 9})
    console.open("/groups")
    expect(console.column(6)).to_have_text(["7"])
    console.rows.click()
    expect(console.stat("Lag")).to_have_text("7")
    expect(console.column(6)).to_have_text(["6", "1"])

    console.click("Move offsets")
    console.click("Preview")
    changes = console.dialog.locator("td:last-child")
    expect(changes).to_have_text(["rereads 4", "rereads 9"])
    console.fill({"Move to": "An offset", "Offset": 6})
    expect(changes).to_have_count(0)
    console.press("Enter")
    expect(changes).to_have_text(["skips 2", "rereads 3"])
    expect(console.button("Cancel")).to_be_focused()
    assert raw.committed("readers", "events") == {0: 4, 1: 9}
    console.submit("Move offsets")
    expect(console.stat("Lag")).to_have_text("8")
    assert raw.committed("readers", "events") == {0: 6, 1: 6}


def test_a_group_with_members_is_shown_and_not_deleted(console, varve, raw):
    raw.create_topic("events", 3)
    client = {"bootstrap.servers": varve.bootstrap, "group.id": "readers", "client.id": "<b>one"}
    consumer = Consumer(client)
    try:
        consumer.subscribe(["events"])
        wait_until(lambda: consumer.poll(0.05) or consumer.assignment(), "an assignment")
        console.open("/groups/readers?tab=members")
        expect(console.column(1)).to_have_text(["<b>one"])
        expect(console.column(5)).to_have_text(["events0\N{EN DASH}2"])
        console.click("Delete")
        expect(console.dialog.get_by_role("alert")).to_contain_text("member")
        expect(console.button("Delete the group")).to_have_count(0)
    finally:
        consumer.close()


def test_an_open_transaction_is_aborted(console, varve, raw, topic):
    producer = Producer(varve, raw, topic, is_v2=True, timeout_ms=900_000)
    producer.write(b"stuck")
    console.open(f"/topics/{topic}/partitions/0")
    expect(console.main).to_contain_text("Not yet stable")
    console.open("/transactions")
    console.click("Abort")
    expect(console.dialog).to_contain_text("its producer is fenced")
    assert producer.describe().transaction_state == "Ongoing"
    console.submit("Abort the transaction")
    expect(console.column(2)).to_have_text(["Idle"])
    assert stable_offset(raw, topic) == 2
    assert committed_values(raw, topic) == []
