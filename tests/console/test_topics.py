"""The list of topics, creating one, and its settings."""

from playwright.sync_api import expect

from tests.clients.support.batches import Record


def own_settings(console, topic):
    items = console.api(f"/topics/{topic}/config")["items"]
    return {each["name"]: each["value"] for each in items if each["source"] == "topic"}


def test_a_topic_is_created_once_its_form_is_right(console):
    console.open("/topics")
    console.click("New topic")
    console.fill({"Name": "no spaces", "Partitions": "three", "Keep for": "7 fortnights"})
    console.click("Create")
    expect(console.field("Partitions")).to_be_focused()
    expect(console.field("Partitions")).to_have_accessible_description(
        "Give a whole number from 1."
    )
    console.fill({"Partitions": 3})
    console.click("Create")
    expect(console.dialog).to_contain_text("Give a duration such as")
    console.fill({"Keep for": "1d 12h", "Keep at most": "1.5GiB"})
    console.click("Create")
    expect(console.dialog.get_by_role("alert")).to_contain_text("no spaces")
    console.click("Add a setting")
    console.fill(
        {"Name": "events", "Name of the setting": "segmnt.ms", "Value of the setting": "1h"}
    )
    console.click("Create")
    expect(console.dialog.get_by_role("alert")).to_contain_text("segment.ms")
    assert console.topic_names() == []

    console.fill({"Name of the setting": "segment.ms"})
    console.submit("Create")
    expect(console.stat("Partitions")).to_have_text("3")
    assert own_settings(console, "events") == {
        "retention.ms": str(36 * 3_600_000),
        "retention.bytes": str(3 << 29),
        "segment.ms": "3600000",
    }
    console.act("Add partitions")
    console.fill({"Partitions in all": 5})
    console.submit("Add partitions")
    expect(console.stat("Partitions")).to_have_text("5")


def test_topics_are_paged_filtered_and_sorted(console, raw):
    names = [f"topic-{number:02}" for number in range(52)]
    topics = [{"name": each, "num_partitions": 1, "replication_factor": 1} for each in names]
    raw.call("CreateTopics", 7, topics=topics, timeout_ms=60_000)
    raw.append("topic-17", [Record(bytes(5000))])
    console.open("/topics")
    expect(console.column(1)).to_have_text(names[:50])
    console.click("Next page")
    expect(console.column(1)).to_have_text(names[50:])
    console.click("Size")
    expect(console.column(1).first).to_have_text("topic-17")
    console.fill({"Filter topics": "C-4"})
    expect(console.rows).to_have_count(10)
    console.page.reload()
    expect(console.rows).to_have_count(10)
    expect(console.field("Filter topics")).to_have_value("C-4")


def test_a_setting_that_discards_records_is_confirmed_first(console, raw, topic):
    raw.append(topic, [b"kept"])
    console.open(f"/topics/{topic}/settings")
    console.click("Edit max.message.bytes")
    console.fill({"Value": "2MiB"})
    console.submit("Save")
    assert own_settings(console, topic) == {"max.message.bytes": str(2 << 20)}

    console.click("Edit retention.ms")
    console.fill({"Value": "1h"})
    console.click("Save")
    expect(console.dialog).to_contain_text("may be removed")
    assert "retention.ms" not in own_settings(console, topic)
    console.submit("Save anyway")
    console.click("Reset max.message.bytes")
    console.submit("Reset")
    assert own_settings(console, topic) == {"retention.ms": "3600000"}
