"""Topics that the config file declares."""

import subprocess

import pytest

from tests.clients.support.raw import Connection

LONG_NAME = "a.long-name_" * 20
CONFIG = f"""\
num.partitions = 2

[topic orders]   # The main one.
partitions = 3
retention.ms = 86400000
segment.bytes = 2MiB

[topic {LONG_NAME}]

[broker]
node.id = 7

[topic "orders"]
cleanup.policy = compact, delete
"""


def configured(new_broker, text):
    broker = new_broker()
    (broker.folder / "varve.conf").write_bytes(text.encode())
    broker.arguments = ["--config", str(broker.folder / "varve.conf")]
    return broker


def topics_of(broker):
    """Returns each topic's id, partition count and own configs."""
    found = {}
    with Connection(broker) as raw:
        for topic in raw.call("Metadata", 12, topics=None).topics:
            resource = {"resource_type": 2, "resource_name": topic.name, "configuration_keys": None}
            configs = raw.call("DescribeConfigs", 4, resources=[resource]).results[0].configs
            own = {each.name: each.value for each in configs if each.config_source == 1}
            found[topic.name] = (topic.topic_id, len(topic.partitions), own)
    return found


@pytest.mark.parametrize(
    "text",
    [CONFIG, "\ufeff[topic orders]\r\n[varve]\r\n" + CONFIG.replace("\n", "\r\n").rstrip()],
    ids=["plain", "windows"],
)
def test_they_exist_once_the_broker_is_ready(new_broker, text):
    broker = configured(new_broker, text)
    broker.start()
    topics = topics_of(broker)
    own = {"retention.ms": "86400000", "segment.bytes": "2097152"}
    own["cleanup.policy"] = "compact,delete"
    assert {name: each[1:] for name, each in topics.items()} == {
        "orders": (3, own),
        LONG_NAME: (2, {}),
    }
    broker.restart()
    assert topics_of(broker) == topics
    assert "WARN" not in broker.log_text()


def test_a_topic_that_differs_is_left_alone_with_a_warning(new_broker):
    broker = configured(new_broker, "[topic t]\npartitions=1\nretention.ms=-1\n[topic gone]")
    broker.start()
    before = topics_of(broker)
    with Connection(broker) as raw:
        raw.delete_topic("gone")
    (broker.folder / "varve.conf").write_text(
        "[topic t]\npartitions=4\nretention.ms=1\n[topic gone]"
    )
    broker.restart()

    after = topics_of(broker)
    assert after["t"] == before["t"]
    assert after["gone"][0] != before["gone"][0]
    assert 'partitions is 1 and not 4, retention.ms is "-1" and not "1"' in broker.log_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[topic t]\nretension.ms=1", 'line 2: unknown topic config "retension.ms": the nearest'),
        ("[topic t]\npartition=1", "the nearest is partitions"),
        ("[topic t]\nnum.partitions=1", "a topic's is partitions"),
        ("[topic t]\nlog.retention.ms=1", "a topic's is retention.ms"),
        ("[topic t]\nnode.id=1", "put it above the first [topic NAME]"),
        ("[topic t]\npartitions=0", "line 2"),
        ("[topic t]\npartitions=100001", "above max.partitions"),
        ("[topic t]\ncleanup.policy=purge", "cleanup.policy"),
        ("[topic t]\nmin.compaction.lag.ms=9\nmax.compaction.lag.ms=5", "line 1: min.compaction"),
        ("\n[topic a/b]", 'line 2: topic name "a/b" may have only'),
        ("[topic __consumer_offsets]", "is internal"),
        ("[topic.t]", "[topic NAME]"),
        ("[topic]", "[topic NAME]"),
        ("[topic t", "lacks its ]"),
    ],
)
def test_a_bad_declaration_stops_the_start_before_it_touches_the_disk(new_broker, text, message):
    broker = configured(new_broker, text)
    result = subprocess.run(broker.command(), capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert not broker.data_dir.exists()


def test_a_topic_that_cannot_be_created_stops_the_start(new_broker):
    broker = configured(new_broker, "[topic a.b]\n[topic a_b]")
    result = subprocess.run(broker.command(), capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert 'cannot create the declared topic "a_b"' in result.stderr
