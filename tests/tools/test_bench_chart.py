"""The chart of the headline ratios."""

import json
from xml.etree import ElementTree

import pytest

from bench import chart
from bench.report import DURABLE_KAFKA, KAFKA, VARVE, Report
from bench.targets import ALL_TARGETS, TARGETS


def stored(figures, quick=False):
    report = Report(quick, ALL_TARGETS, TARGETS)
    for figure, values in figures.items():
        for broker, value in zip((VARVE, KAFKA, DURABLE_KAFKA), values, strict=False):
            report.add(broker, figure, value)
    return json.loads(report.as_json())


def test_a_win_points_right_and_a_loss_left_whichever_way_the_figure_runs():
    report = stored(
        {
            "bulk_produce_mb_per_s": (100, 200),
            "txn_java_commits_per_s": (400, 100, 1),
            "peak_mib": (50, 100),
            "restart_s": (1,),
        }
    )
    bars = chart.bars_of(report)
    assert [bar.advantage for bar in bars] == [0.5, 4, 2]
    image = ElementTree.fromstring(chart.draw(bars))
    _, loss, large, small = image.findall("{*}rect")
    assert [each.get("class") for each in (loss, large, small)] == ["worse", "better", "better"]
    unit = float(small.get("width"))
    assert float(large.get("width")) == pytest.approx(2 * unit, abs=0.2)
    assert float(loss.get("x")) + unit == pytest.approx(float(small.get("x")), abs=0.2)


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (stored({"peak_mib": (50, 100)}, quick=True), "not a result"),
        (stored({"peak_mib": (50,)}), "no headline figure"),
    ],
)
def test_what_is_no_comparison_is_refused(report, message):
    with pytest.raises(ValueError, match=message):
        chart.bars_of(report)
