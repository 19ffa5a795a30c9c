"""Turns samples into a table of ratios and verdicts."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

VARVE = "varve"
KAFKA = "kafka"
DURABLE_KAFKA = "durable-kafka"
VARVE_BASELINE = "varve-baseline"  # Varve itself, without what the figure's title names.
PLAIN_DOWNLOAD = "plain-download"
READ = "read"  # A consumer's read of 1% of the topic.
SCAN = "scan"  # A consumer's read of all of it.
BARE = "bare"  # The machine, with no broker.
EARLY = "varve-early"  # Varve itself, early in the same run.
GOAL = "goal"  # A fixed number.

QUICK_WARNING = "NOT A RESULT: a quick run only shows that the benchmark works."


@dataclass(frozen=True)
class Target:
    """Bounds Varve's figure divided by the peer's."""

    workload: str
    figure: str
    title: str
    peer: str
    at_most: float | None = None
    at_least: float | None = None
    negligible: float | None = None  # A figure below this meets the target at any ratio.

    def is_met(self, ratio: float) -> bool:
        return (self.at_least or 0) <= ratio <= (self.at_most or math.inf)

    def bound_text(self) -> str:
        text = f"at most {self.at_most:g}" if self.at_most else f"at least {self.at_least:g}"
        return f"{text}, or Varve under {self.negligible:g}" if self.negligible else text

    def verdict(self, varve: float | None, peer: float | None) -> str | None:
        if varve is None or peer is None:
            return None
        if self.negligible and (varve < self.negligible or not peer):
            return "met" if varve < self.negligible else "missed"
        if not peer:
            return None
        return "met" if self.is_met(varve / peer) else "missed"


_PEER_MODES = {
    KAFKA: "default",
    DURABLE_KAFKA: "durable",
    VARVE_BASELINE: "(Varve without)",
    PLAIN_DOWNLOAD: "(plain download)",
    READ: "(reading 1%)",
    SCAN: "(a scan)",
    BARE: "(no broker)",
    EARLY: "(Varve earlier)",
    GOAL: "(fixed goal)",
}


@dataclass(frozen=True)
class Row:
    target: Target
    varve: float | None
    peer: float | None
    ratio: float | None
    verdict: str | None  # "met" or "missed", if it can be judged and is a result.


@dataclass
class Report:
    quick: bool
    targets: Sequence[Target]
    expected: Sequence[Target]  # The summary counts those of them that were not compared.
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # By broker, figure.

    def add(self, broker: str, figure: str, value: float) -> None:
        self.samples.setdefault(broker, {}).setdefault(figure, []).append(value)

    def rows(self) -> list[Row]:
        """Returns a row for each target for which either side was measured."""
        rows = []
        for target in self.targets:
            varve = self._median(VARVE, target.figure)
            peer = self._median(target.peer, target.figure)
            if varve is None and peer is None:
                continue
            ratio = varve / peer if varve is not None and peer else None
            verdict = None if self.quick else target.verdict(varve, peer)
            rows.append(Row(target, varve, peer, ratio, verdict))
        return rows

    def as_json(self) -> str:
        content = {
            "quick": self.quick,
            "facts": self.facts,
            "notes": self.notes,
            "samples": self.samples,
            "rows": list(map(asdict, self.rows())),
        }
        return json.dumps(content, indent=2) + "\n"

    def as_text(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        aligners = (str.ljust, str.ljust, str.rjust, str.rjust, str.rjust, str.ljust, str.ljust)
        lines = [
            "  ".join(
                align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)
            ).rstrip()
            for row in table
        ]
        return self._around(lines, bullet="")

    def as_markdown(self) -> str:
        lines = [f"| {' | '.join(row)} |" for row in self._table()]
        lines.insert(1, "|---|---|--:|--:|--:|---|---|")
        return self._around(lines, bullet="- ")

    def _median(self, broker: str, figure: str) -> float | None:
        values = self.samples.get(broker, {}).get(figure)
        return statistics.median(values) if values else None

    def _table(self) -> list[list[str]]:
        table = [["Figure", "Kafka runs as", "Kafka", "Varve", "Ratio", "Target", "Verdict"]]
        for row in self.rows():
            target = row.target
            mode = _PEER_MODES[target.peer]
            numbers = map(format_number, (row.peer, row.varve, row.ratio))
            table.append([target.title, mode, *numbers, target.bound_text(), row.verdict or "-"])
        return table

    def _around(self, table: list[str], bullet: str) -> str:
        verdicts = [row.verdict for row in self.rows() if row.verdict]
        summary = f"Targets met: {verdicts.count('met')}. Missed: {verdicts.count('missed')}."
        target_count = len({*self.expected, *(row.target for row in self.rows())})
        if len(verdicts) < target_count:
            summary += f" Not compared: {target_count - len(verdicts)}."
        remarks = [*(f"{name}: {fact}" for name, fact in self.facts.items()), *self.notes]
        parts = [[QUICK_WARNING if self.quick else summary], table, [bullet + r for r in remarks]]
        return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def format_number(value: float | None) -> str:
    """Gives three significant digits, or all whole digits, and never an exponent."""
    if value is None:
        return "-"
    if value == 0:
        return "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"
