"""The metrics page: lag, kafka_exporter's series, and what the dashboard and alerts ask of it."""

import json
import re

import pytest
from confluent_kafka import Consumer

from tests.clients.support import wait_until
from tests.clients.support.batches import batch
from tests.clients.support.prometheus import ALERTS, DASHBOARD, promtool
from tests.clients.support.raw import Connection, Error
from tools.minio import make_certificate
from tools.toolbox import ROOT

METRIC_NAME = re.compile(r"\b(?:varve|kafka|process)_[a-z0-9_]+")


def series(broker, name):
    """Returns a metric's values, by the text of their labels."""
    samples = broker.metrics().items()
    return {k[len(name) + 1 : -1]: v for k, v in samples if k.startswith(name + "{")}


def trim(raw, topic, offset):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "offset": offset}]}]
    (result,) = raw.call("DeleteRecords", 2, topics=topics).topics[0].partitions
    assert result.error_code == Error.NONE


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", [])]


def test_lag_counts_from_the_commit_or_the_log_start(varve, raw):
    raw.create_topic("t", 4)
    for partition in range(4):
        raw.append("t", [b"x"] * 10, partition)
    raw.commit("g", "t", {0: 2, 1: 7, 2: 99})
    trim(raw, "t", 6)

    labels = 'consumergroup="g",topic="t"'
    at = [f'{labels},partition="{each}"' for each in range(3)]
    assert series(varve, "kafka_consumergroup_lag") == {at[0]: 4, at[1]: 3, at[2]: 0}
    assert series(varve, "kafka_consumergroup_lag_sum") == {labels: 7}
    assert series(varve, "kafka_consumergroup_current_offset") == {at[0]: 2, at[1]: 7, at[2]: 99}
    assert series(varve, "kafka_consumergroup_current_offset_sum") == {labels: 108}

    varve.restart()
    wait_until(lambda: series(varve, "kafka_consumergroup_lag_sum") == {labels: 7}, "the groups")


def test_each_partition_has_kafka_exporters_series(varve, raw):
    raw.create_topic("t", 2)
    data = batch([b"x"] * 10)
    assert raw.produce("t", data).error_code == Error.NONE
    trim(raw, "t", 4)

    metrics = varve.metrics()
    expected = {"current_offset": 10, "oldest_offset": 4, "leader": 1, "replicas": 1}
    expected |= {"in_sync_replica": 1, "leader_is_preferred": 1, "under_replicated_partition": 0}
    for name, value in expected.items():
        assert metrics[f'kafka_topic_partition_{name}{{topic="t",partition="0"}}'] == value
    assert metrics['kafka_topic_partition_current_offset{topic="t",partition="1"}'] == 0
    assert metrics['kafka_topic_partitions{topic="t"}'] == 2
    assert metrics['varve_topic_size_bytes{topic="t"}'] == len(data)
    assert metrics["kafka_brokers"] == 1


def test_members_are_counted(varve, topic):
    consumer = Consumer({"bootstrap.servers": varve.bootstrap, "group.id": "g"})
    consumer.subscribe([topic])
    wait_until(lambda: consumer.poll(0.05) or consumer.assignment(), "an assignment")
    assert series(varve, "kafka_consumergroup_members") == {'consumergroup="g"': 1}
    consumer.close()
    wait_until(lambda: not any(series(varve, "kafka_consumergroup_members").values()), "it to go")


def test_a_topic_that_is_made_anew_has_no_lag_from_the_old(varve, raw, topic):
    raw.append(topic, [b"x"] * 3)
    raw.commit("g", topic, {0: 1})
    raw.delete_topic(topic)
    assert series(varve, "kafka_consumergroup_lag") == {}
    raw.create_topic(topic)
    assert series(varve, "kafka_consumergroup_lag") == {}


def test_hostile_group_names_stay_text_and_stay_apart(varve, raw, topic):
    names = ['a"} 1\nevil 2', "a\\", "%0A", "\n", "\x1b[2J", "\u202e", "zamówienia", "", " "]
    names += ["x" * 30_000 + "1", "x" * 30_000 + "2", "\x01" * 30_000]
    for name in names:
        raw.commit(name, topic, {0: 0})

    _, page = varve.admin_get("/metrics")
    promtool("check", "metrics", page=page)
    shown = series(varve, "kafka_consumergroup_members")
    assert len(shown) == len(names)
    assert 'consumergroup="zamówienia"' in shown
    assert all(each.isprintable() and len(each) < 400 for each in shown)


@pytest.mark.settings({"metrics.max.series": 100, "offsets.topic.num.partitions": 1})
def test_past_the_limit_the_sums_are_kept_and_the_rest_is_counted(varve, raw):
    raw.create_topic("t", 60)
    raw.commit("g", "t", dict.fromkeys(range(60), 0))
    assert len(series(varve, "kafka_consumergroup_lag_sum")) == 1
    assert len(series(varve, "kafka_consumergroup_lag")) == 60
    assert series(varve, "kafka_topic_partition_current_offset") == {}
    assert varve.metrics()["varve_metrics_omitted_series"] == 7 * 61 + 60


@pytest.mark.release
def test_ten_thousand_partitions_fit_the_page(varve, raw):
    raw.create_topic("t", 10_000)
    for group in "abc":
        raw.commit(group, "t", dict.fromkeys(range(10_000), 0))
    assert len(series(varve, "kafka_consumergroup_lag")) == 30_000
    assert varve.metrics()["varve_metrics_omitted_series"] == 0


def test_promtool_accepts_a_page_that_has_all_that_the_shipped_files_name(new_broker, tmp_path):
    (tmp_path / "bucket").mkdir()
    settings = {"bucket.url": f"file://{tmp_path}/bucket"}
    settings["ssl.certificate.location"] = make_certificate(tmp_path)
    settings["ssl.key.location"] = tmp_path / "private.key"
    broker = new_broker(settings)
    broker.arguments = ["--listen", f"PLAINTEXT://{broker.bootstrap},SSL://127.0.0.1:0"]
    broker.start()
    with Connection(broker) as raw:
        raw.create_topic("t")
        raw.append("t", [b"x"])
        raw.commit("g", "t", {0: 1})
        assert raw.fetch("t", 5).error_code == Error.OFFSET_OUT_OF_RANGE
    _, page = broker.admin_get("/metrics")
    promtool("check", "metrics", page=page)

    described = set(re.findall(r"^# TYPE (\S+)", page, re.MULTILINE))
    sampled = {name.partition("{")[0] for name in broker.metrics()}
    for file in (ALERTS, DASHBOARD):
        assert set(METRIC_NAME.findall(file.read_text())) - described - sampled == set()
    assert 'varve_request_duration_seconds_count{api="Produce"}' in page

    docs = "".join(each.read_text() for each in (ROOT / "docs").glob("*.md"))
    short = {name: name.removeprefix("varve_compaction_") for name in described}
    assert sorted(name for name in described if f"`{short[name]}`" not in docs) == []


def test_promtool_accepts_each_query_of_the_dashboard(tmp_path):
    queries = [each.replace("$__rate_interval", "1m") for each in dashboard_queries()]
    assert len(queries) > 30
    rules = [{"record": f"query:{index}", "expr": each} for index, each in enumerate(queries)]
    file = tmp_path / "rules.json"
    file.write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", file)
