"""The shipped alert rules, run by promtool on made-up series of one sample a minute."""

import json
import re
from typing import NamedTuple

from tests.clients.support.prometheus import ALERTS, CLUSTER_ALERTS, promtool

TARGET = {"instance": "b:9644", "job": "varve"}
GROUP = 'consumergroup="g"'
READER = f'{GROUP},topic="t"'
SYNCS = "varve_journal_sync_duration_seconds_bucket"
PRODUCES = 'varve_request_duration_seconds_bucket{api="Produce",'


class Case(NamedTuple):
    """`bad` replaces some of the `good` series. The alert must fire then, and only then."""

    good: dict
    bad: dict
    labels: dict | None = None


def flag(name, labels=None):
    return Case({name: "0x60"}, {name: "0x30 1x30"}, labels)


def latency(prefix, bounds, labels=None):
    fast, slow, endless = (f'{prefix}le="{each}"}}' for each in (*bounds, "+Inf"))
    return Case(dict.fromkeys((fast, slow, endless), "0+100x60"), {fast: "0+90x60"}, labels)


def reader(lag, committed, members="1x60"):
    return {
        f"kafka_consumergroup_lag_sum{{{READER}}}": lag,
        f"kafka_consumergroup_current_offset_sum{{{READER}}}": committed,
        f"kafka_consumergroup_members{{{GROUP}}}": members,
    }


def position(committed, start):
    return {
        f'kafka_consumergroup_current_offset{{{READER},partition="0"}}': committed,
        'kafka_topic_partition_oldest_offset{topic="t",partition="0"}': start,
        f"kafka_consumergroup_members{{{GROUP}}}": "1x60",
    }


READING = {"consumergroup": "g", "topic": "t"}
CASES = {
    "VarveDown": Case({"up": "1x58 0 1"}, {"up": "1x50 0x10"}),
    "VarveRestarting": Case(
        {"process_start_time_seconds": "1x50 2x10"},
        {"process_start_time_seconds": "1x50 2x2 3x2 4x6"},
    ),
    "VarveStorageFailing": flag("varve_storage_failing"),
    "VarveDiskFull": flag("varve_disk_full"),
    "VarveDiskFillingUp": Case(
        {"varve_disk_free_bytes": "2000x60", "varve_disk_size_bytes": "10000x60"},
        {"varve_disk_free_bytes": "2000-10x60"},
    ),
    "VarveReadsFailing": Case(
        {"varve_failed_reads_total": "0x10 3x50"}, {"varve_failed_reads_total": "0x55 1x5"}
    ),
    "VarveGroupsUnavailable": flag("varve_group_unavailable_partitions"),
    "VarveSyncsSlow": latency(SYNCS + "{", ("0.25", "1")),
    "VarveProducesSlow": latency(PRODUCES, ("0.5", "2.5"), {"api": "Produce"}),
    "VarveMemoryPoolFull": Case(
        {
            'varve_memory_used_bytes{pool="tails"}': "10x57 100x3",
            'varve_memory_limit_bytes{pool="tails"}': "100x60",
        },
        {'varve_memory_used_bytes{pool="tails"}': "95x60"},
        {"pool": "tails"},
    ),
    "VarveConnectionsNearLimit": Case(
        {"varve_connections": "80x60", "varve_connections_max": "100x60"},
        {"varve_connections": "95x60"},
    ),
    "VarveCompactionFailing": flag(
        'varve_compaction_error{topic="t",partition="0",error="damaged"}',
        {"topic": "t", "partition": "0"},
    ),
    "VarveBucketFailing": flag("varve_tier_failing"),
    "VarveUploadsBehind": Case(
        {"varve_tier_upload_lag_seconds": "0+60x60"},
        {"varve_tier_upload_lag_seconds": "10000+60x60"},
    ),
    "VarveRestorePointOld": Case(
        {"varve_restore_point_timestamp_seconds": "0+60x60"},
        {"varve_restore_point_timestamp_seconds": "-20000x60"},
    ),
    "VarveCertificateExpiring": Case(
        {"varve_tls_certificate_expiry_timestamp_seconds": "2000000x60"},
        {"varve_tls_certificate_expiry_timestamp_seconds": "1000000x60"},
    ),
    "VarveSeriesOmitted": flag("varve_metrics_omitted_series"),
    "VarveConsumerStalled": Case(
        reader("5+5x60", "7x60", members="0x60"), reader("5+5x60", "7x60"), READING
    ),
    "VarveConsumerFallingBehind": Case(
        reader("90000-100x60", "0+500x60"), reader("20000+100x60", "0+500x60"), READING
    ),
    "VarveConsumerLostRecords": Case(
        position("50x60", "50x60"), position("50x60", "0+2x60"), READING
    ),
    "VarveCutOffFromEtcd": flag("varve_cluster_isolated"),
    "VarveWritesStalled": flag("varve_stream_stalled"),
    "VarveTakeoverFailing": flag("varve_cluster_takeover_failing"),
    "VarvePartitionsLeaderless": Case(
        {"varve_cluster_leaderless_logs": "0x58 9 0", "varve_cluster_controller": "1x60"},
        {"varve_cluster_leaderless_logs": "0x50 9x10"},
    ),
}


def scraped(series):
    name, _, labels = series.removesuffix("}").partition("{")
    target = ",".join(f'{key}="{value}"' for key, value in TARGET.items())
    return f"{name}{{{target},{labels}}}"


def unit_test(series, alert=None, labels=None):
    """Expects that one alert, and no other, to be firing after an hour."""
    labels = ",".join(f'{key}="{value}"' for key, value in (TARGET | (labels or {})).items())
    samples = [{"labels": f'{{alertname="{alert}",{labels}}}', "value": 1}] if alert else []
    firing = 'count without (severity, alertstate) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": scraped(k), "values": v} for k, v in series.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": "60m", "exp_samples": samples}],
    }


def test_promtool_accepts_the_rules():
    promtool("check", "rules", ALERTS, CLUSTER_ALERTS)


def test_each_alert_fires_on_its_fault_and_not_before(tmp_path):
    rules = ALERTS.read_text() + CLUSTER_ALERTS.read_text()
    assert set(re.findall(r"- alert: (\w+)", rules)) == set(CASES)
    tests = []
    for alert, case in CASES.items():
        tests += [unit_test(case.good), unit_test(case.good | case.bad, alert, case.labels)]
    file = tmp_path / "tests.json"
    file.write_text(json.dumps({"rule_files": [str(ALERTS), str(CLUSTER_ALERTS)], "tests": tests}))
    promtool("test", "rules", file)


def test_the_docs_say_what_to_do_about_each_alert():
    docs = ALERTS.parents[1] / "docs"
    page = (docs / "monitoring.md").read_text() + (docs / "cluster.md").read_text()
    assert [alert for alert in CASES if f"`{alert}`" not in page] == []
