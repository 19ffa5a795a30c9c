"""topic list, create, describe, alter, delete and trim; broker; bench."""

import pytest

from tests.cli.running import Status
from tests.clients.support.batches import now_ms


def names(cli, *flags):
    return [each["name"] for each in cli("topic", "list", "--json", *flags).json]


def own_config(cli, topic):
    items = cli("topic", "describe", topic, "--json").json["config"]
    return {each["name"]: each["value"] for each in items if each["source"] == "topic"}


def test_create_and_list(cli, raw):
    empty = cli("topic", "list")
    assert (empty.stdout, "varve topic create" in empty.stderr) == ("", True)
    created = cli("topic", "create", "orders", "-p3", "-c", "retention.ms=36h")
    assert created.stdout == "Created topic orders, with 3 partitions.\n"
    cli("topic", "create", "accounts", "users", "--compact")
    raw.append("orders", [b"x"] * 1200, partition=2)

    heading, accounts, orders, _ = cli("topic", "list").rows
    assert heading == ["TOPIC", "PARTITIONS", "RECORDS", "SIZE", "CLEANUP", "RETENTION"]
    assert accounts == ["accounts", "1", "0", "0 B", "compact", "forever"]
    assert orders[:3] + orders[4:] == ["orders", "3", "1,200", "delete", "1d12h"]
    assert names(cli, "ers") == ["orders", "users"]
    assert names(cli, "--sort", "SIZE")[0] == "orders"


def test_create_refuses_and_changes_nothing(cli, topic):
    assert topic in cli("topic", "create", topic, status=Status.CONFLICT).stderr
    cli("topic", "create", topic, "--if-not-exists")
    cli("topic", "create", "no spaces", status=Status.BAD_INPUT)
    typo = cli("topic", "create", "t", "-c", "retension.ms=1h", status=Status.BAD_INPUT)
    assert "retention.ms" in typo.stderr
    assert "would create" in cli("topic", "create", "t", "--dry-run").stdout
    assert names(cli) == [topic]


def test_sizes_and_durations_are_taken_as_people_type_them(cli):
    typed = {
        "retention.bytes": ("10GiB", 10 << 30),
        "segment.bytes": ("1.5 gb", 1_500_000_000),
        "max.message.bytes": ("2M", 2 << 20),
        "retention.ms": ("forever", -1),
        "segment.ms": ("1h30m", 5_400_000),
        "delete.retention.ms": ("2w", 14 * 86_400_000),
        "min.compaction.lag.ms": ("250", 250),
    }
    cli("topic", "create", "t", *(f"--config={key}={text}" for key, (text, _) in typed.items()))
    assert own_config(cli, "t") == {key: str(value) for key, (_, value) in typed.items()}
    assert ["retention.bytes", "10737418240 (10 GiB)", "topic"] in cli(
        "topic", "describe", "t"
    ).rows


def test_describe(cli, raw):
    raw.create_topic("orders", 2)
    raw.append("orders", [b"x"] * 5, partition=1)
    raw.commit("billing", "orders", {1: 2})
    rows = cli("topic", "describe", "orders", "--all").rows
    assert ["1", "0", "5", "5", "5"] in [row[:5] for row in rows]
    assert ["billing", "Empty", "3"] in rows
    assert ["cleanup.policy", "delete", "default"] in rows
    extent = cli("topic", "describe", "orders", "--partition", 1).rows[-1]
    assert (extent[:2], extent[3]) == (["0", "4"], "disk")
    assert "orders" in cli("topic", "describe", "ordres", status=Status.NOT_FOUND).stderr
    cli("topic", "describe", "..", status=Status.NOT_FOUND)
    cli("topic", "describe", "orders/config", status=Status.NOT_FOUND)


def test_alter(cli, topic):
    changed = cli("topic", "alter", topic, "-c", "retention.ms=30d", "--partitions", 3)
    assert ["retention.ms", "604800000 (7d)", "2592000000 (30d)"] in changed.rows
    assert len(cli("topic", "describe", topic, "--json").json["partitions"]) == 3

    cli("topic", "alter", topic, "-c", "segment.ms=1h", "-p", 2, status=Status.BAD_INPUT)
    cli("topic", "alter", topic, "--unset", "retention.ms", status=Status.NOT_CONFIRMED)
    assert own_config(cli, topic) == {"retention.ms": "2592000000"}
    cli("topic", "alter", topic, "--unset", "retention.ms", "--yes")
    assert own_config(cli, topic) == {}


@pytest.mark.parametrize("typed", ["\n", "n\n", "yellow\n", "\x04"])
def test_anything_but_yes_keeps_the_topic(cli, topic, typed):
    with cli.on_terminal("topic", "delete", topic) as terminal:
        terminal.expect("[y/N]")
        terminal.type(typed)
        assert "nothing was changed" in terminal.finish(Status.NOT_CONFIRMED)
    assert names(cli) == [topic]


def test_delete_shows_what_goes_and_asks(cli, raw, topic):
    raw.append(topic, [b"x"] * 3)
    refused = cli("topic", "delete", topic, stdin="y\n", status=Status.NOT_CONFIRMED)
    assert "--yes" in refused.stderr
    assert cli("topic", "delete", topic, "--dry-run", "--json").json["offset_count"] == 3
    with cli.on_terminal("topic", "delete", topic) as terminal:
        terminal.expect(f"would delete topic {topic}, which holds 3 offsets")
        terminal.answer(f"Delete topic {topic}? [y/N]", "Y")
        assert f"Deleted topic {topic}" in terminal.finish()
    assert names(cli) == []
    cli("topic", "delete", topic, "--yes", status=Status.NOT_FOUND)
    cli("topic", "delete", topic, "--yes", "--if-exists")


def test_trim(cli, raw):
    raw.create_topic("t", 2)
    for partition in (0, 1):
        raw.append("t", [b"old"] * 4, partition, timestamp=now_ms() - 7_200_000)
        raw.append("t", [b"new"] * 2, partition)
    cli("topic", "trim", "t", "--all", status=Status.NOT_CONFIRMED)
    assert ["1", "0", "2", "3"] in cli("topic", "trim", "t", "-p", 1, "--offset", 3, "-y").rows
    assert [raw.offsets("t", each).start for each in (0, 1)] == [0, 3]
    cli("topic", "trim", "t", "--before", "-1h", "--yes")
    assert [raw.offsets("t", each).start for each in (0, 1)] == [4, 4]
    cli("topic", "trim", "t", "--all", "--yes")
    assert [raw.offsets("t", each).start for each in (0, 1)] == [6, 6]


def test_broker_status(cli, varve, raw, topic):
    raw.append(topic, [b"a", b"b"])
    rows = cli("broker", "status").rows
    assert ["Health", "ok"] in rows
    assert ["Listener", f"PLAINTEXT://{varve.bootstrap}"] in rows
    status = cli("broker", "status", "--json").json
    assert (status["topic_count"], status["stats"]["produced_records"]) == (1, 2)


def test_broker_config(cli):
    assert ["journal.bytes", "8388608 (8 MiB)", "broker"] in cli("broker", "config").rows
    assert "default" not in {
        each["source"] for each in cli("broker", "config", "--changed", "--json").json
    }
    assert ["Value", "1"] in cli("broker", "config", "num.partitions").rows
    assert all("retention" in row[0] for row in cli("broker", "config", "retention").rows[1:])
    typo = cli("broker", "config", "num.partitons", status=Status.NOT_FOUND)
    assert "Did you mean num.partitions?" in typo.stderr


def test_bench_reads_back_what_it_wrote_and_leaves_nothing(cli, varve):
    result = cli("bench", "--size", "1MiB", "--record-size", "512", "--json").json
    assert result["produce"]["record_count"] == result["consume"]["record_count"] == 2048
    latency = result["acknowledgement_ms"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]
    assert cli("bench", "--records", 20, "--rate", 1000, "-z", "zstd").rows[2][:2] == [
        "consume",
        "20",
    ]
    assert names(cli) == names(cli, "--deleted") == []


def test_bench_leaves_an_existing_topic_alone(cli, raw, topic):
    cli("bench", "--topic", topic, status=Status.CONFLICT)
    assert len(raw.offsets(topic)) == 0
