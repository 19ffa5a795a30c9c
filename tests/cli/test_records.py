"""topic produce and topic consume."""

import base64
import json
import signal

import pytest
from kafka.partitioner.default import murmur2

from tests.cli.running import HOSTILE, HOSTILE_SHOWN, Status, is_inert, runner_of
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.batches import Record, now_ms
from tests.clients.support.confluent import new_producer


def stored(raw, topic, partition=0):
    return [record for each in raw.read_batches(topic, partition) for record in each]


def pairs(raw, topic):
    return [(each.key, each.value) for each in stored(raw, topic)]


def test_a_line_goes_in_and_comes_out(cli):
    produced = cli("topic", "produce", "greetings", stdin="hello\n")
    assert produced.stdout == "Produced 1 record to greetings, at offset 0 of partition 0.\n"
    assert "the broker created it" in produced.stderr
    assert cli("topic", "consume", "greetings").stdout == "hello\n"
    assert "greetings" in cli("topic", "consume", "greetnigs", status=Status.NOT_FOUND).stderr
    assert len(cli("topic", "list", "--json").json) == 1


@pytest.mark.settings({"auto.create.topics.enable": False})
def test_producing_to_an_unknown_topic_names_the_nearest(cli, raw):
    raw.create_topic("orders")
    assert "orders" in cli("topic", "produce", "ordres", stdin="x", status=Status.NOT_FOUND).stderr


@pytest.mark.parametrize(
    ("flags", "clean"),
    [
        (["-K", "\\t"], "a\t1\nb\tx\ty\n"),
        (["--format", "json"], '{"key":"a","value":"1"}\n{"key":"b","value":"x\\ty"}\n'),
    ],
)
def test_files_from_any_editor_give_the_same_records(cli, raw, topic, tmp_path, flags, clean):
    windows = clean.replace("\n", "\r\n")
    texts = [
        clean,
        windows,
        "\ufeff" + clean,
        clean[:-1],
        "\ufeff" + windows[:-2],
        clean + "\n\r\n",
    ]
    files = [tmp_path / f"{index}.txt" for index in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text.encode())
    cli("topic", "produce", topic, *flags, *files, "-", stdin="\ufeff" + windows)
    assert pairs(raw, topic) == [(b"a", b"1"), (b"b", b"x\ty")] * (len(texts) + 1)
    utf16 = cli("topic", "produce", topic, stdin=clean.encode("utf-16"), status=Status.BAD_INPUT)
    assert "UTF-16" in utf16.stderr


def test_many_and_long_lines_survive(cli, topic):
    data = b"".join(b"%d\n" % each for each in range(50_000)) + b"x" * 700_000 + b"\nlast\n"
    cli("topic", "produce", topic, "--compression", "lz4", stdin=data)
    assert cli("topic", "consume", topic).output == data


@pytest.mark.settings({"log.retention.ms": -1})
def test_keys_headers_and_single_records(cli, raw, topic):
    cli(
        "topic",
        "produce",
        topic,
        "-k",
        "k",
        "-v",
        "",
        "-H",
        "a=1=2",
        "-H",
        "a=",
        "--timestamp",
        5000,
    )
    cli("topic", "produce", topic, "-k", "k", "--tombstone")
    cli("topic", "produce", topic, "--format", "whole", stdin=b"\xff\xfe\r\n\n")
    assert pairs(raw, topic) == [(b"k", b""), (b"k", None), (None, b"\xff\xfe\r\n\n")]
    shown = cli("topic", "consume", topic, "-n", 2, "--format", "%t %p %o %k %K %V [%h] 100%%\\n")
    assert shown.lines == [f"{topic} 0 0 k 1 0 [a=1=2,a=] 100%", f"{topic} 0 1 k 1 -1 [] 100%"]
    assert (
        cli("topic", "consume", topic, "-n1", "--format", "%T %d").stdout
        == "5000 1970-01-01T00:00:05Z"
    )
    assert cli("topic", "consume", topic, "-n1", "-K", "%").stdout == "k%\n"


def test_a_timestamp_of_zero_is_refused_and_not_replaced(cli, raw, topic):
    refused = cli("topic", "produce", topic, "-v", "v", "--timestamp", 0, status=Status.BAD_INPUT)
    assert "a timestamp of 0" in refused.stderr
    assert pairs(raw, topic) == []


def test_keys_go_where_the_java_producer_puts_them(cli, raw):
    raw.create_topic("t", 5)
    keys = [f"key-{each}" for each in range(30)]
    cli("topic", "produce", "t", "-K", ":", stdin="".join(f"{key}:v\n" for key in keys))
    placed = {
        each["key"]: each["partition"] for each in cli("topic", "consume", "t", "--json").json_lines
    }
    assert placed == {key: (murmur2(key.encode()) & 0x7FFFFFFF) % 5 for key in keys}


@pytest.mark.settings({"log.retention.ms": -1})
def test_json_lines_copy_any_record_exactly(cli, raw):
    for each in ("a", "b"):
        raw.create_topic(each, 2)
    binary = bytes(range(256))
    records = [
        Record(key=binary, value=binary, headers=[("h", binary), ("h", None), ("", b"")]),
        Record(key=b"", value=None, headers=[]),
        Record(key=None, value=HOSTILE.encode() + b"\0", headers=[]),
    ]
    raw.append("a", records, partition=1, timestamp=123_456)
    dumped = cli("topic", "consume", "a", "--json")
    assert is_inert(dumped.stdout)
    first, _, last = dumped.json_lines
    assert base64.b64decode(first["value_base64"]) == binary
    assert (last["value"], last["timestamp_ms"]) == (HOSTILE + "\0", 123_456)
    assert cli("topic", "produce", "b", "--json", stdin=dumped.output).json["record_count"] == 3
    copies = stored(raw, "b", 1)
    assert [Record(each.value, each.key, each.headers) for each in copies] == records
    assert {each.timestamp for each in copies} == {123_456}


def test_a_nested_json_value_keeps_its_text(cli, raw, topic):
    value = '{"id": 123456789012345678901234567890, "price": 1.10, "é": [0.1]}'
    line = f'{{"value": {value} , "key": 7, "headers": {{"a": "b"}}}}'
    cli("topic", "produce", topic, "--format", "json", stdin=line)
    assert pairs(raw, topic) == [(b"7", value.encode())]
    assert cli("topic", "consume", topic, "--format", "%h").stdout == "a=b"


def test_a_bad_file_names_its_line_and_produces_nothing(cli, raw, topic, tmp_path):
    faults = {
        '{"vaule": "x"}': "Did you mean value?",
        '{"key": "x"}': "value is missing",
        '{"value": "x"': "bad JSON",
        '{"value": "x"} {"value": "y"}': "its own line",
        '{"value": "x", "partition": 1}': "no partition 1",
        '{"value": "x", "timestamp_ms": "now"}': "timestamp_ms must be",
        '{"value_base64": "!"}': "not a string of base64",
        '{"value": "x", "headers": [{"value": "y"}]}': "headers: one has no key",
        '{"value": ' + "[" * 5000: "bad JSON",
    }
    file = tmp_path / "records.jsonl"
    for line, message in faults.items():
        file.write_text(json.dumps({"value": "good"}) + "\n" + line)
        status = Status.NOT_FOUND if "partition" in line else Status.BAD_INPUT
        said = cli("topic", "produce", topic, "--format", "json", file, status=status).stderr
        assert f"{file}, line 2: " in said
        assert message in said
    assert pairs(raw, topic) == []


def test_a_bad_line_in_a_stream_says_how_much_was_produced(cli, raw, topic):
    said = cli(
        "topic", "produce", topic, "-K:", stdin="a:1\nb\nc:3\n", status=Status.BAD_INPUT
    ).stderr
    assert "standard input, line 2" in said
    assert "1 record was produced" in said
    assert pairs(raw, topic) == [(b"a", b"1")]


def test_what_the_topic_refuses_is_a_failure(cli, raw):
    raw.create_topic("small", configs={"max.message.bytes": 1000})
    cli("topic", "produce", "small", stdin=("x" * 300 + "\n") * 20)  # Each fits, but not all.
    said = cli("topic", "produce", "small", stdin="\n" + "x" * 2000, status=Status.BAD_INPUT).stderr
    assert "line 2: it is larger than the topic's max.message.bytes" in said
    assert len(raw.offsets("small")) == 20
    raw.create_topic("keyed", configs={"cleanup.policy": "compact"})
    assert (
        "needs a key" in cli("topic", "produce", "keyed", stdin="x", status=Status.BAD_INPUT).stderr
    )


def test_a_terminal_gets_hostile_records_as_text_and_a_pipe_gets_the_bytes(cli, raw, topic):
    content = HOSTILE.encode() + b"\xff\0\xed\xa0\x80\xe2\x82"
    raw.append(topic, [Record(key=content, value=content, headers=[(HOSTILE, content)])])
    shown = HOSTILE_SHOWN + "\\xff\\x00\\xed\\xa0\\x80\\xe2\\x82"
    with cli.on_terminal("topic", "consume", topic, "--format", "%k|%v|%h") as terminal:
        assert terminal.finish() == f"{shown}|{shown}|{HOSTILE_SHOWN}={shown}"
    assert cli("topic", "consume", topic).output == content + b"\n"


def test_ranges(cli, raw, varve):
    raw.create_topic("t", 2)
    began = now_ms() - 600_000
    for minute in range(6):
        for partition in (0, 1):
            at = began + minute * 60_000 + partition
            raw.append("t", [b"%d%d" % (partition, minute)], partition, timestamp=at)

    def values(*flags):
        return " ".join(sorted(cli("topic", "consume", "t", *flags).lines))

    assert values("-p", 1, "--from", 2, "--to", 3) == "12 13"
    assert values("--from", -1) == "05 15"
    assert values("--from", "end") == values("--since", "now") == ""
    assert values("--to", 0, "--follow") == "00 10"
    assert values("--from", 5, "--to", 99) == "05 15"
    assert values("--since", began + 60_000, "--until", began + 120_001) == "01 02 11"
    assert values("--last", 3) == "05 14 15"
    assert values("-p", 0, "--count", 2, "--brokers", varve.bootstrap) == "00 01"
    assert "offset 6" in cli("topic", "consume", "t", "--from", 7, status=Status.BAD_INPUT).stderr
    assert "last is 1" in cli("topic", "consume", "t", "-p", 2, status=Status.NOT_FOUND).stderr


def test_only_committed_records_show_and_an_open_transaction_is_no_reason_to_wait(
    cli, varve, topic
):
    producer = new_producer(varve, {"transactional.id": "writer"})
    producer.init_transactions(PATIENCE_S)
    for value, end in (
        ("kept", producer.commit_transaction),
        ("aborted", producer.abort_transaction),
        ("open", None),
    ):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush(PATIENCE_S)
        if end:
            end(PATIENCE_S)
    assert cli("topic", "consume", topic).lines == ["kept"]
    assert cli("topic", "consume", topic, "--last", 1).lines == ["kept"]
    assert cli("topic", "consume", topic, "--uncommitted").lines == ["kept", "aborted", "open"]


def test_follow_goes_on_through_a_restart_until_interrupted(cli, varve, raw, topic):
    raw.append(topic, [b"older", b"old"])
    with cli.on_terminal("topic", "consume", topic, "--last", 1, "--follow") as terminal:
        terminal.expect("old\r\n")
        varve.restart()
        cli("topic", "produce", topic, "--value", "fresh")
        terminal.expect("fresh\r\n")
        terminal.type("\x03")
        assert "older" not in terminal.finish()


def test_a_line_is_sent_without_waiting_for_the_end_of_the_input(cli, raw, topic):
    with cli.start("topic", "produce", topic) as process:
        process.stdin.write(b"first\nunfinished")
        process.stdin.flush()
        wait_until(lambda: len(raw.offsets(topic)) == 1, "the first line")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == Status.INTERRUPTED
    assert pairs(raw, topic) == [(None, b"first")]


def test_a_broker_that_dies_fails_the_producer(start_broker):
    broker = start_broker()
    cli = runner_of(broker)
    cli("topic", "create", "t")
    with cli.start("topic", "produce", "t", "--timeout", "3s") as process:
        process.stdin.write(b"stored\n")
        process.stdin.flush()
        wait_until(lambda: cli("topic", "consume", "t").lines, "the first line")
        broker.kill()
        said = process.communicate(b"lost\n", PATIENCE_S)[1].decode()
    assert process.returncode == Status.UNREACHABLE
    assert f"cannot reach the broker at {broker.bootstrap}" in said


def test_a_group_commits_exactly_what_was_printed(cli, raw, topic):
    raw.append(topic, [b"a", b"b", b"c"])
    assert cli("topic", "consume", topic, "--group", "g", "--count", 2).lines == ["a", "b"]
    assert raw.committed("g", topic) == {0: 2}
    with cli.start("topic", "consume", topic, "--group", "g") as process:
        process.stdout.close()
        assert process.wait(PATIENCE_S) == Status.DONE
    assert cli("topic", "consume", topic, "--group", "g").lines == ["c"]
    assert cli("group", "describe", "g", "--json").json["members"] == []
