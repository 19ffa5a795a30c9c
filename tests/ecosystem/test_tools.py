"""Kafka's command-line tools, and what they print. With --kafka, the same holds of Kafka."""

import json
import re
import subprocess

import pytest
from confluent_kafka import Consumer

from tests.clients.support import PATIENCE_S, batches, wait_until
from tests.clients.support.confluent import new_producer
from tests.clients.support.raw import Error
from tests.ecosystem import jvm
from tools import toolbox
from tools.brokers import tied_to_caller

CLASSES = {
    "acls": "AclCommand",
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "delete-records": "DeleteRecordsCommand",
    "features": "FeatureCommand",
    "get-offsets": "GetOffsetShell",
    "groups": "GroupsCommand",
    "log-dirs": "LogDirsCommand",
    "reassign-partitions": "reassign.ReassignPartitionsCommand",
    "streams-application-reset": "StreamsResetter",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
}
PROTOCOLS = ("classic", "consumer")


@pytest.fixture(scope="module")
def runner():
    class_path = jvm.compiled("ToolRunner.java", toolbox.KAFKA_BROKER)
    command = tied_to_caller(["java", *jvm.QUICK_START, "-cp", class_path, "ToolRunner"])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process
        process.kill()


@pytest.fixture
def tool(runner, broker):
    """Gives a function that runs a command line, checks its status, and returns what it printed.

    Several tools report a failure and still end with status 0, so a success may name no exception.
    """

    def run(line, stdin="", *, fails=False):
        name, *arguments = line.split()
        at = 1 if name == "cluster" else 0  # Its options follow its verb.
        arguments[at:at] = ["--bootstrap-server", broker.bootstrap]
        call = {"tool": CLASSES[name], "arguments": arguments, "input": stdin}
        runner.stdin.write(json.dumps(call).encode() + b"\n")
        runner.stdin.flush()
        answer = json.loads(runner.stdout.readline())
        everything = answer["output"] + answer["errors"]
        print(f"$ {line}\n{everything}")
        if fails:
            assert answer["status"] != 0 or "error" in everything.lower()
            return everything
        assert answer["status"] == 0
        assert "Exception" not in everything
        return answer["output"]

    return run


def table(text, *columns):
    """Returns the named columns of a printed table, whose cells start below their headings."""
    heading, *rows = (line.expandtabs() for line in text.splitlines() if line.strip())
    while columns[0] not in heading:  # Remarks come first.
        heading, *rows = rows
    starts = [re.search(rf"(?<!\S){re.escape(each)}(?!\S)", heading).start() for each in columns]
    return sorted(tuple(row[start:].split(" ")[0] for start in starts) for row in rows)


def await_output(tool, line, text):
    """Kafka's changes show a moment after their answers."""
    wait_until(lambda: text in tool(line), f"`{line}` to print {text}")


def test_topics(tool, name):
    create = f"topics --create --topic {name} --partitions 2 --config retention.ms=1234567"
    assert tool(create) == f"Created topic {name}.\n"
    assert f"Topic '{name}' already exists." in tool(create, fails=True)
    await_output(tool, "topics --list", name)

    tool(f"topics --alter --topic {name} --partitions 3")
    await_output(tool, f"topics --describe --topic {name}", "PartitionCount: 3")
    summary, *partitions = tool(f"topics --describe --topic {name}").splitlines()
    assert re.match(rf"Topic: {name}\tTopicId: [\w-]{{22}}\t.*\tReplicationFactor: 1\t", summary)
    assert "retention.ms=1234567" in summary
    assert [each.split("\t")[2:6] for each in partitions] == [
        [f"Partition: {at}", "Leader: 1", "Replicas: 1", "Isr: 1"] for at in range(3)
    ]
    for trouble in ("under-replicated", "unavailable", "under-min-isr"):
        assert tool(f"topics --describe --topic {name} --{trouble}-partitions") == ""
    shrink = f"topics --alter --topic {name} --partitions 2"
    assert "has 3 partition" in tool(shrink, fails=True)

    tool(f"topics --delete --topic {name}")
    wait_until(lambda: name not in tool("topics --list").split(), "the deletion")
    assert "does not exist" in tool(f"topics --describe --topic {name}", fails=True)


def test_configs(tool, topic):
    alter, describe = f"configs --alter --topic {topic}", f"configs --describe --topic {topic}"
    added = tool(f"{alter} --add-config retention.ms=7654321,cleanup.policy=[compact,delete]")
    assert added == f"Completed updating config for topic {topic}.\n"
    await_output(tool, describe, "synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=7654321")
    own = re.findall(r"^  (\S+) sensitive=false", tool(describe), re.MULTILINE)
    assert own == ["cleanup.policy=compact,delete", "retention.ms=7654321"]
    assert "retention.ms=7654321" in tool("configs --describe --entity-type topics")

    tool(f"{alter} --delete-config retention.ms")
    await_output(tool, f"{describe} --all", " retention.ms=604800000 ")
    for bad, named in (("retention.ms=soon", "soon"), ("no.such.key=1", "no.such.key")):
        refusal = tool(f"{alter} --add-config {bad}", fails=True)
        assert re.search(f"InvalidConfigurationException: .*{named}", refusal)

    assert " num.partitions=1 " in tool("configs --describe --broker 1 --all")
    assert tool("configs --describe --broker 1") == "Dynamic configs for broker 1 are:\n"
    assert tool("configs --describe --broker-defaults").startswith("Default configs for brokers")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_console_producer_and_consumer(tool, raw, topic, protocol):
    lines = "trace:1\tgröße\tzwölf\ntrace:2\tkey\ttwo words\ntrace:3\tkey\tlast\n"
    parse = "--reader-property parse.key=true --reader-property parse.headers=true"
    tool(f"console-producer --topic {topic} --compression-codec zstd {parse}", lines)

    consume = f"console-consumer --topic {topic} --group {topic} --from-beginning"
    consume += f" --command-property group.protocol={protocol} --timeout-ms {PATIENCE_S * 1000}"
    consume += " --formatter-property print.key=true --formatter-property print.headers=true"
    first = tool(f"{consume} --max-messages 2")
    assert raw.committed(topic, topic) == {0: 2}
    assert first + tool(f"{consume} --max-messages 1") == lines


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_consumer_groups_with_a_member(tool, broker, raw, name, protocol):
    raw.create_topic(name, 2)
    raw.append(name, 10 * [b"value"])
    raw.commit(name, name, {0: 4, 1: 0})
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": name, "client.id": "reader"}
    member = Consumer(settings | {"group.protocol": protocol, "enable.auto.commit": False})
    member.subscribe([name])
    wait_until(lambda: [member.poll(0.05)] and member.assignment(), "an assignment")
    group = f"consumer-groups --group {name}"

    await_output(tool, f"{group} --describe --state", "Stable")
    assignor = "range" if protocol == "classic" else "uniform"
    state = tool(f"{group} --describe --state")
    assert table(state, "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS") == [(assignor, "Stable", "1")]
    columns = ("PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "HOST", "CLIENT-ID")
    assert table(tool(f"{group} --describe"), *columns) == [
        ("0", "4", "10", "6", "/127.0.0.1", "reader"),
        ("1", "0", "0", "0", "/127.0.0.1", "reader"),
    ]
    members = tool(f"{group} --describe --members --verbose")
    assert table(members, "#PARTITIONS", "CURRENT-ASSIGNMENT") == [("2", f"{name}:0,1")]
    listed = tool(f"consumer-groups --list --state stable --type {protocol}")
    assert (name, protocol.title(), "Stable") in table(listed, "GROUP", "TYPE", "STATE")
    listed = tool("groups --list")
    assert (name, protocol.title(), "consumer") in table(listed, "GROUP", "TYPE", "PROTOCOL")

    reset = f"{group} --reset-offsets --topic {name} --to-earliest --execute"
    assert "can only be reset if the group" in tool(reset, fails=True)
    assert "subscribed" in tool(f"{group} --delete-offsets --topic {name}", fails=True)
    assert "GroupNotEmptyException" in tool(f"{group} --delete", fails=True)
    assert raw.committed(name, name) == {0: 4, 1: 0}

    member.close()
    await_output(tool, f"{group} --describe --state", "Empty")
    assert table(tool(reset), "PARTITION", "NEW-OFFSET") == [("0", "0"), ("1", "0")]
    assert raw.committed(name, name) == {0: 0, 1: 0}
    deleted = tool(f"{group} --delete-offsets --topic {name}:1")
    assert table(deleted, "PARTITION", "STATUS") == [("1", "Successful")]
    assert raw.committed(name, name) == {0: 0}
    assert "was successful" in tool(f"{group} --delete")
    assert name not in tool("consumer-groups --list").split()
    assert "GroupIdNotFoundException" in tool(f"{group} --describe", fails=True)


def test_consumer_groups_resets(tool, raw, topic):
    raw.append(topic, 5 * [b"old"], timestamp=batches.now_ms() - 7_200_000)
    raw.append(topic, 5 * [b"new"])
    reset = f"consumer-groups --group {topic} --reset-offsets --topic {topic}"
    raw.await_coordinator(topic)
    steps = {"--to-latest": 10, "--shift-by -3": 7, "--by-duration PT1H": 5, "--to-offset 2": 2}
    for option, offset in steps.items():
        assert table(tool(f"{reset} {option} --execute"), "NEW-OFFSET") == [(str(offset),)]
        assert raw.committed(topic, topic) == {0: offset}
    assert table(tool(f"{reset} --to-earliest --dry-run"), "NEW-OFFSET") == [("0",)]
    assert raw.committed(topic, topic) == {0: 2}
    lags = tool("consumer-groups --describe --all-groups")
    assert re.search(rf"^{topic} +{topic} +0 +2 +10 +8 ", lags, re.MULTILINE)


def test_streams_application_reset(tool, raw, topic):
    raw.append(topic, [b"value"])
    raw.commit(topic, topic, {0: 1})
    changelog = f"{topic}-counts-changelog"
    raw.create_topic(changelog)
    output = tool(f"streams-application-reset --application-id {topic} --input-topics {topic}")
    assert f"Topic: {topic} Partition: 0 Offset: 0\n" in output
    assert raw.committed(topic, topic) == {0: 0}
    wait_until(lambda: changelog not in tool("topics --list").split(), "the changelog's deletion")


def test_get_offsets_and_delete_records(tool, raw, topic, tmp_path):
    now_ms = batches.now_ms()
    for age_ms, count in ((3000, 4), (1000, 1), (2000, 5)):
        raw.append(topic, count * [b"value"], timestamp=now_ms - age_ms)

    def offset_at(time):
        return (
            tool(f"get-offsets --topic {topic} --time {time}").removeprefix(f"{topic}:0:").strip()
        )

    times = {"earliest": "0", "latest": "10", "max-timestamp": "4", "earliest-local": "0"}
    times |= {now_ms - 2500: "4", now_ms: "", "latest-tiered": ""}
    assert {each: offset_at(each) for each in times} == times

    def delete_below(offset, **options):
        path = tmp_path / "offsets.json"
        partitions = [{"topic": topic, "partition": 0, "offset": offset}]
        path.write_text(json.dumps({"version": 1, "partitions": partitions}))
        return tool(f"delete-records --offset-json-file {path}", **options)

    assert f"partition: {topic}-0\tlow_watermark: 6\n" in delete_below(6)
    assert "OffsetOutOfRangeException" in delete_below(11, fails=True)
    assert offset_at("earliest") == "6"


def test_log_dirs(tool, broker, raw, name):
    raw.create_topic(name, 2)
    data = batches.batch([bytes(5000)])
    assert raw.produce(name, data).error_code == Error.NONE
    report = json.loads(tool(f"log-dirs --describe --topic-list {name}").splitlines()[-1])
    ((directory,),) = (each["logDirs"] for each in report["brokers"])
    assert (directory["logDir"], directory["error"]) == (str(broker.data_dir), None)
    sizes = {each["partition"]: each["size"] for each in directory["partitions"]}
    assert sizes == {f"{name}-0": len(data), f"{name}-1": 0}


def test_cluster_tools(tool, broker, raw):
    cluster_id = raw.call("Metadata", 12, topics=[]).cluster_id
    assert tool("cluster cluster-id") == f"Cluster ID: {cluster_id}\n"
    endpoints = table(tool("cluster list-endpoints"), "ID", "HOST", "PORT", "STATE")
    assert endpoints == [("1", broker.host, str(broker.port), "unfenced")]

    versions = tool("broker-api-versions")
    assert versions.startswith(f"{broker.bootstrap} (id: 1 rack: null")
    assert "Fetch(1): 4 to 18 [usable: 18]" in versions
    assert "ConsumerGroupHeartbeat(68): 0 to 1 [usable: 1]" in versions

    levels = dict(
        re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", tool("features describe"))
    )
    assert (levels["transaction.version"], levels["group.version"]) == ("2", "1")
    assert tool("reassign-partitions --list") == "No partition reassignments found.\n"
    assert "SecurityDisabledException" in tool("acls --list", fails=True)


@pytest.fixture
def open_transaction(broker, raw, topic):
    """A producer named as the topic. Its transaction has offsets 1 and 2, dated an hour ago."""
    raw.append(topic, [b"before"])
    producer = new_producer(broker, {"transactional.id": topic, "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    for value in (b"one", b"two"):
        producer.produce(topic, value, timestamp=batches.now_ms() - 3_600_000)
    assert producer.flush(PATIENCE_S) == 0
    return producer


def read_committed(tool, topic, count):
    line = (
        f"console-consumer --topic {topic} --partition 0 --offset earliest --max-messages {count}"
    )
    return tool(f"{line} --isolation-level read_committed --timeout-ms {PATIENCE_S * 1000}").split()


def test_transactions_are_listed_and_described(tool, topic, open_transaction):
    describe = f"transactions describe --transactional-id {topic}"
    columns = ("ProducerId", "TransactionState", "TransactionTimeoutMs", "TopicPartitions")
    ((producer_id, *state),) = table(tool(describe), *columns)
    assert state == ["Ongoing", "600000", f"{topic}-0"]
    listed = table(tool("transactions list"), "TransactionalId", "ProducerId", "TransactionState")
    assert (topic, producer_id, "Ongoing") in listed
    assert topic not in tool("transactions list --duration-filter 3600000")

    producers = f"transactions describe-producers --topic {topic} --partition 0"
    columns = ("ProducerId", "LastSequence", "CurrentTransactionStartOffset")
    assert table(tool(producers), *columns) == [(producer_id, "1", "1")]
    # Its records are old enough to be suspect, so the tool asks the coordinator, which knows it.
    assert table(tool(f"transactions find-hanging --topic {topic}"), "ProducerId") == []
    assert table(tool("transactions find-hanging --broker-id 1"), "ProducerId") == []

    open_transaction.commit_transaction(PATIENCE_S)
    await_output(tool, describe, "CompleteCommit")
    assert table(tool(producers), *columns) == [(producer_id, "1", "None")]
    assert read_committed(tool, topic, 3) == ["before", "one", "two"]
    unknown = tool("transactions describe --transactional-id unknown", fails=True)
    assert "could not be found" in unknown


@pytest.mark.usefixtures("open_transaction")
@pytest.mark.parametrize(
    "command",
    [
        "abort --topic {0} --partition 0 --start-offset 1",
        "forceTerminateTransaction --transactionalId {0}",
    ],
    ids=["abort", "terminate"],
)
def test_transactions_are_aborted(tool, raw, topic, command):
    raw.append(topic, [b"after"])
    assert raw.fetch(topic, 0).last_stable_offset == 1
    tool(f"transactions {command.format(topic)}")
    assert read_committed(tool, topic, 2) == ["before", "after"]
