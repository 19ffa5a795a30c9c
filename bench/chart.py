"""Draws the headline ratios of a benchmark's JSON report as SVG, on standard output."""

import argparse
import json
import math
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from bench.report import KAFKA, format_number

# The figure, its label and its unit.
_HEADLINES = (
    ("bulk_produce_mb_per_s", "Bulk produce", "MB/s"),
    ("bulk_fetch_mb_per_s", "Bulk fetch", "MB/s"),
    ("wide_java_writes_per_s", "1,000 partitions, Java client", "/s"),
    ("txn_java_commits_per_s", "Transactions, Java client", "/s"),
    ("steady_p99_ms", "Latency, p99", "ms"),
    ("bulk_produce_cpu_s_per_gb", "CPU for a GB written", "s"),
    ("steady_cpu_us_per_record", "CPU for a small record", "µs"),
    ("peak_mib", "Peak memory", "MiB"),
    ("restart_s", "Restart after a crash", "s"),
)

_WIDTH, _ROW_HEIGHT, _TOP = 760, 28, 66
_PLOT_START, _PLOT_END = 260, 520
_VARVE_END, _KAFKA_END = 655, 748

# The chart brings its own background: an image cannot learn the colours of the page around it.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 } .faint { fill: #59636e } .end { text-anchor: end }
.card { fill: #fff; stroke: #d1d9e0 } .axis { stroke: #59636e }
.better { fill: #0969da } .worse { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .faint { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d } .axis { stroke: #9198a1 }
  .better { fill: #4493f8 } .worse { fill: #f0883e }
}
"""


@dataclass(frozen=True)
class Bar:
    label: str
    unit: str
    varve: float
    kafka: float
    advantage: float  # How many times better Varve is. Below 1 it is worse.


def bars_of(report: dict[str, Any]) -> list[Bar]:
    """Leaves out a figure only if it was not measured on both brokers."""
    if report["quick"]:
        raise ValueError("a quick run is not a result")
    rows = {
        row["target"]["figure"]: row
        for row in report["rows"]
        if row["target"]["peer"] == KAFKA and row["ratio"]
    }
    bars = []
    for figure, label, unit in _HEADLINES:
        if row := rows.get(figure):
            advantage = row["ratio"] if row["target"]["at_least"] else 1 / row["ratio"]
            bars.append(Bar(label, unit, row["varve"], row["peer"], advantage))
    if not bars:
        raise ValueError("it has no headline figure of both brokers")
    return bars


def _text(x: float, y: float, style: str, content: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(content)}</text>'


def _row(bar: Bar, y: int, axis_x: float, decade_width: float) -> list[str]:
    length = math.log10(bar.advantage) * decade_width
    times = max(bar.advantage, 1 / bar.advantage)
    verdict = "better" if bar.advantage >= 1 else "worse"
    digits = 0 if times >= 10 else 1 if times >= 1.1 else 2
    caption = f"{times:.{digits}f}\N{MULTIPLICATION SIGN}{'' if verdict == 'better' else ' worse'}"
    return [
        _text(12, y + 19, "", bar.label),
        f'<rect x="{axis_x + min(length, 0):.1f}" y="{y + 6}" width="{max(abs(length), 1):.1f}" '
        f'height="17" class="{verdict}"/>',
        _text(axis_x + max(length, 0) + 6, y + 19, "", caption),
        _text(_VARVE_END, y + 19, "end", f"{format_number(bar.varve)} {bar.unit}"),
        _text(_KAFKA_END, y + 19, "end faint", f"{format_number(bar.kafka)} {bar.unit}"),
    ]


def draw(bars: list[Bar]) -> str:
    decades = [0, *(math.log10(bar.advantage) for bar in bars)]
    decade_width = (_PLOT_END - _PLOT_START) / max(max(decades) - min(decades), 1)
    axis_x = _PLOT_START - min(decades) * decade_width
    bottom = _TOP + len(bars) * _ROW_HEIGHT
    title = "Varve, syncing every write, beside Kafka, syncing none"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 12}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 12}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{_WIDTH - 1}" height="{bottom + 11}" rx="6" class="card"/>',
        _text(12, 26, "title", title),
        _text(12, 48, "faint", "How many times better Varve is, on a logarithmic scale"),
        _text(_VARVE_END, 58, "end", "Varve"),
        _text(_KAFKA_END, 58, "end faint", "Kafka"),
    ]
    for number, bar in enumerate(bars):
        parts += _row(bar, _TOP + number * _ROW_HEIGHT, axis_x, decade_width)
    parts += [f'<path d="M{axis_x:.1f} {_TOP}V{bottom}" class="axis"/>', "</svg>", ""]
    return "\n".join(parts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev python -m bench.chart", description=__doc__)
    parser.add_argument("report", type=Path, help="a file from ./dev bench --json")
    path = parser.parse_args().report
    try:
        bars = bars_of(json.loads(path.read_text()))
    except (OSError, ValueError) as error:
        sys.exit(f"chart: {path}: {error}")
    except (KeyError, TypeError):
        sys.exit(f"chart: {path}: it is not a report of ./dev bench")
    sys.stdout.buffer.write(draw(bars).encode())
    return 0


if __name__ == "__main__":
    sys.exit(main())
