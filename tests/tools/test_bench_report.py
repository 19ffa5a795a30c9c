"""The benchmark's arithmetic and wording: medians, ratios, verdicts and formats."""

import json

import pytest

from bench import kafka_tools, soak, workloads
from bench.driver import BenchError
from bench.options import chosen_workloads
from bench.report import (
    DURABLE_KAFKA,
    KAFKA,
    QUICK_WARNING,
    VARVE,
    VARVE_BASELINE,
    Report,
    format_number,
)
from bench.targets import ALL_TARGETS, TARGETS, has_target


def report_of(figure, samples, quick=False):
    report = Report(quick, ALL_TARGETS, TARGETS)
    for broker, values in samples.items():
        for value in values:
            report.add(broker, figure, value)
    return report


def test_the_ratio_is_of_the_two_medians():
    (row,) = report_of("steady_p99_ms", {VARVE: [900, 2, 1], KAFKA: [8, 10, 1]}).rows()
    assert (row.varve, row.peer, row.ratio, row.verdict) == (2, 8, 0.25, "met")


@pytest.mark.parametrize(
    ("figure", "varve", "verdict"),
    [
        ("steady_p99_ms", 50, "met"),
        ("steady_p99_ms", 50.001, "missed"),
        ("bulk_produce_mb_per_s", 120, "met"),
        ("bulk_produce_mb_per_s", 119.999, "missed"),
    ],
)
def test_a_bound_is_inclusive_and_is_judged_before_rounding(figure, varve, verdict):
    (row,) = report_of(figure, {VARVE: [varve], KAFKA: [100]}).rows()
    assert row.verdict == verdict


def test_one_figure_is_judged_against_each_kind_of_kafka():
    report = report_of("wide_writes_per_s", {VARVE: [1000], KAFKA: [500], DURABLE_KAFKA: [100]})
    assert [(row.ratio, row.verdict) for row in report.rows()] == [(2, "met"), (10, "missed")]
    assert "Targets met: 1. Missed: 1. Not compared: 18." in report.as_text()
    assert report.as_markdown().splitlines()[4:] == [
        "| wide, writes a second | default | 500 | 1,000 | 2.00 | at least 1.5 | met |",
        "| wide, writes a second | durable | 100 | 1,000 | 10.0 | at least 15 | missed |",
    ]


@pytest.mark.parametrize("samples", [{VARVE: [1]}, {KAFKA: [1]}, {VARVE: [1], KAFKA: [0]}])
def test_there_is_no_verdict_without_a_ratio(samples):
    (row,) = report_of("start_s", samples).rows()
    assert (row.ratio, row.verdict) == (None, None)


@pytest.mark.parametrize(
    ("varve", "before", "verdict"),
    [
        (0.09, 0.001, "met"),
        (0.09, 0, "met"),
        (0.2, 0, "missed"),
        (0.2, 0.001, "missed"),
        (0.2, 0.1, "met"),
    ],
)
def test_negligible_idle_cpu_is_met_at_any_ratio(varve, before, verdict):
    (row,) = report_of("more_bytes_idle_percent", {VARVE: [varve], VARVE_BASELINE: [before]}).rows()
    assert row.verdict == verdict


def test_a_quick_run_is_marked_and_never_judged():
    report = report_of("start_s", {VARVE: [0.01], KAFKA: [4]}, quick=True)
    assert report.as_text().startswith(QUICK_WARNING)
    assert report.as_markdown().startswith(QUICK_WARNING)
    stored = json.loads(report.as_json())
    assert stored["quick"] is True
    assert stored["rows"][0]["verdict"] is None
    assert stored["samples"][KAFKA] == {"start_s": [4]}


def test_every_workload_has_a_target_and_durable_kafka_runs_only_where_it_is_the_peer():
    assert {target.workload for target in TARGETS} == {*workloads.NAMES, "peak"}
    durable = [name for name in workloads.NAMES if has_target(DURABLE_KAFKA, name)]
    assert durable == ["single", "wide", "wide-java", "txn", "txn-java"]


def test_a_plain_run_has_a_target_for_each_workload_and_leaves_the_soak_out():
    usual = chosen_workloads([])
    assert usual == chosen_workloads(["core", "limits", "hard", "growth"])
    assert all(has_target(VARVE, name) for name in usual)
    assert all(has_target(KAFKA, name) for name in chosen_workloads(["hard"]))
    assert not any(
        has_target(KAFKA, name) for name in chosen_workloads(["limits", "growth", "soak"])
    )
    assert soak.NAME not in usual


def test_the_soak_compares_its_last_fifth_with_its_second():
    assert soak.early_and_late(list(range(11))) == ([2, 3], [9, 10])


def test_the_producer_tool_is_read_by_its_summary_and_must_have_sent_all():
    output = (
        "40 records sent, 8.0 records/sec (0.01 MB/sec), 2.0 ms avg latency, 3.0 ms max latency.\n"
        "90 records sent, 9.5 records/sec (0.01 MB/sec), 2 ms 50th, 3 ms 99th, 3 ms 99.9th.\n"
    )
    assert kafka_tools.produced_per_s(output, 90) == 9.5
    with pytest.raises(BenchError, match="did not send 100"):
        kafka_tools.produced_per_s(output, 100)


def test_the_consumer_tool_is_read_without_its_join_and_must_have_read_all():
    output = (
        "start.time, end.time, MB.sec, data.consumed.in.nMsg, nMsg.sec, fetch.time.ms, "
        "fetch.nMsg.sec\n10:00:00, 10:00:09, 0.01, 90, 10.0, 6000, 15.0\n"
    )
    assert kafka_tools.consumed_per_s(output, 90) == 15
    for wrong_output, count in ((output, 100), ("", 90)):
        with pytest.raises(BenchError, match="did not read"):
            kafka_tools.consumed_per_s(wrong_output, count)


@pytest.mark.parametrize(
    ("value", "text"), [(None, "-"), (0, "0"), (0.0000123, "0.0000123"), (12345.6, "12,346")]
)
def test_numbers_are_plain(value, text):
    assert format_number(value) == text
