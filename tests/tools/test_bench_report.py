"""The benchmark's arithmetic and wording: medians, ratios, verdicts and formats."""

import json

import pytest

from bench import workloads
from bench.report import (
    DURABLE_KAFKA,
    KAFKA,
    QUICK_WARNING,
    TARGETS,
    VARVE,
    Report,
    format_number,
    has_target,
)


def report_of(figure, samples, quick=False):
    report = Report(quick=quick)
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


@pytest.mark.parametrize(
    ("value", "text"), [(None, "-"), (0, "0"), (0.0000123, "0.0000123"), (12345.6, "12,346")]
)
def test_numbers_are_plain(value, text):
    assert format_number(value) == text
