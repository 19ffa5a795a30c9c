"""varve group and varve txn."""

import pytest
from confluent_kafka import KafkaException

from tests.cli.running import HOSTILE, HOSTILE_SHOWN, Status, is_inert
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.batches import now_ms
from tests.clients.support.confluent import new_producer


@pytest.fixture
def orders(raw):
    """Two partitions of ten records, of which the last four are recent. `billing` is behind."""
    raw.create_topic("orders", 2)
    for partition in (0, 1):
        raw.append("orders", [b"old"] * 6, partition, timestamp=now_ms() - 7_200_000)
        raw.append("orders", [b"new"] * 4, partition)
    raw.commit("billing", "orders", {0: 3, 1: 9})


def test_list_and_describe_show_lag(cli, orders):
    assert cli("group", "list").rows[1:] == [["billing", "Empty", "0", "8", "orders"]]
    rows = cli("group", "describe", "billing").rows
    assert rows[-2:] == [["orders", "0", "3", "10", "7", "-"], ["orders", "1", "9", "10", "1", "-"]]
    described = cli("group", "describe", "billing", "--json").json
    assert (described["lag"], len(described["offsets"])) == (8, 2)
    assert "billing" in cli("group", "describe", "biling", status=Status.NOT_FOUND).stderr


def test_seek(cli, raw, orders):
    def seek(*flags):
        cli("group", "seek", "billing", *flags, "--yes")
        return raw.committed("billing", "orders")

    cli("group", "seek", "billing", "--to", "end", status=Status.NOT_CONFIRMED)
    assert ["orders", "0", "3", "10"] in cli(
        "group", "seek", "billing", "--to", "end", "--dry-run"
    ).rows
    assert seek("--by", -2) == {0: 1, 1: 7}
    assert seek("--to", "end", "--topic", "orders", "-p", 1) == {0: 1, 1: 10}
    assert seek("--at", "-1h") == {0: 6, 1: 6}
    assert seek("--to", 4) == {0: 4, 1: 4}
    assert seek("--to", "start") == {0: 0, 1: 0}
    cli("group", "seek", "fresh", "--topic", "orders", "--to", "end")  # It has nothing to lose.
    assert raw.committed("fresh", "orders") == {0: 10, 1: 10}


def test_a_group_with_members_is_shown_and_left_alone(cli, orders):
    member = ["topic", "consume", "orders", "-f", "-g", "billing", "-X", f"client.id={HOSTILE}"]
    with cli.on_terminal(*member) as terminal:
        terminal.expect("new")
        shown = cli("group", "describe", "billing")
        assert is_inert(shown.stdout)
        assert (shown.rows[-1][1], shown.rows[-1][3]) == (HOSTILE_SHOWN, "orders: 0-1")
        cli("group", "seek", "billing", "--to", "start", "--yes", status=Status.CONFLICT)
        cli("group", "delete", "billing", "--yes", status=Status.CONFLICT)
        terminal.type("\x03")
        terminal.finish()


@pytest.mark.parametrize("group", [HOSTILE, "a/b?c#d%2F+ e", "..", "@", "-x"])
def test_any_group_name_can_be_shown_and_deleted(cli, raw, topic, group):
    raw.commit(group, topic, {0: 0})
    shown = HOSTILE_SHOWN if group == HOSTILE else group
    assert cli("group", "list").rows[1][0] == shown
    assert cli("group", "describe", "--", group).rows[0] == ["Group", shown]
    listed = cli("group", "list", "--json")
    assert is_inert(listed.stdout)
    assert listed.json[0]["name"] == group
    with cli.on_terminal("group", "delete", "--", group) as terminal:
        terminal.answer("[y/N]", "yes")
        assert f"Deleted group {shown}, and its offsets in {topic}." in terminal.finish()
    assert cli("group", "list", "--json").json == []


def test_a_transaction_is_listed_described_and_aborted(cli, varve, raw, topic):
    producer = new_producer(varve, {"transactional.id": HOSTILE, "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce(topic, "held")
    producer.flush(PATIENCE_S)
    raw.append(topic, [b"behind it"])

    row = cli("txn", "list", "--state", "ongoing").rows[1]
    assert (row[0], row[1], row[-1]) == (HOSTILE_SHOWN, "Ongoing", topic)
    rows = cli("txn", "describe", HOSTILE).rows
    assert ["Timeout", "10m"] in rows
    assert rows[-1] == [topic, "0"]
    cli("txn", "abort", HOSTILE, status=Status.NOT_CONFIRMED)
    assert cli("topic", "consume", topic).lines == []

    assert HOSTILE_SHOWN in cli("txn", "abort", HOSTILE, "--yes").stdout
    assert wait_until(lambda: cli("topic", "consume", topic).lines, "the marker") == ["behind it"]
    with pytest.raises(KafkaException):
        producer.commit_transaction(PATIENCE_S)
    assert cli("txn", "list", "--state", "ongoing", "--json").json == []
    cli("txn", "describe", "nobody", status=Status.NOT_FOUND)
