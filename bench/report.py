"""Holds the targets, and turns samples into a table of ratios and verdicts."""

import json
import math
import statistics
from dataclasses import asdict, dataclass, field

VARVE = "varve"
KAFKA = "kafka"
DURABLE_KAFKA = "durable-kafka"
VARVE_BASELINE = "varve-baseline"  # Varve itself, without what the figure's title names.
PLAIN_DOWNLOAD = "plain-download"
READ = "read"  # A consumer's read of 1% of the topic.
SCAN = "scan"  # A consumer's read of all of it.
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

    def is_met(self, ratio: float) -> bool:
        return (self.at_least or 0) <= ratio <= (self.at_most or math.inf)

    def bound_text(self) -> str:
        return f"at most {self.at_most:g}" if self.at_most else f"at least {self.at_least:g}"


TARGETS = (
    Target("bulk", "bulk_produce_cpu_s_per_gb", "bulk produce, CPU s/GB", KAFKA, at_most=0.4),
    Target("bulk", "bulk_fetch_cpu_s_per_gb", "bulk fetch, CPU s/GB", KAFKA, at_most=0.8),
    Target("bulk", "bulk_produce_mb_per_s", "bulk produce, MB/s", KAFKA, at_least=1.2),
    Target("bulk", "bulk_fetch_mb_per_s", "bulk fetch, MB/s", KAFKA, at_least=1.0),
    Target("bulk", "bulk_disk_bytes_per_byte", "bulk, disk bytes a byte", KAFKA, at_most=1.15),
    Target("steady", "steady_cpu_us_per_record", "steady, CPU us a record", KAFKA, at_most=0.25),
    Target("steady", "steady_p99_ms", "steady, p99 ms", KAFKA, at_most=0.5),
    Target("wide", "wide_writes_per_s", "wide, writes a second", KAFKA, at_least=1.5),
    Target("wide-java", "wide_java_writes_per_s", "wide, Java client", KAFKA, at_least=1.5),
    Target("txn", "txn_commits_per_s", "txn, commits a second", KAFKA, at_least=2),
    Target("txn-java", "txn_java_commits_per_s", "txn, Java client", KAFKA, at_least=2),
    Target("start", "idle_mib", "idle memory, MiB", KAFKA, at_most=0.04),
    Target("peak", "peak_mib", "peak memory, MiB", KAFKA, at_most=0.15),
    Target("start", "start_s", "start, s", KAFKA, at_most=0.02),
    Target("restart", "restart_s", "restart, s", KAFKA, at_most=0.02),
    Target("single", "single_writes_per_s", "single, writes a second", DURABLE_KAFKA, at_least=2.5),
    Target("wide", "wide_writes_per_s", "wide, writes a second", DURABLE_KAFKA, at_least=15),
    Target("wide-java", "wide_java_writes_per_s", "wide, Java client", DURABLE_KAFKA, at_least=15),
    Target("txn", "txn_commits_per_s", "txn, commits a second", DURABLE_KAFKA, at_least=10),
    Target("txn-java", "txn_java_commits_per_s", "txn, Java client", DURABLE_KAFKA, at_least=10),
)
TLS_TARGETS = (
    Target("bulk-tls", "tls_bulk_produce_cpu_s_per_gb", "TLS produce, CPU s/GB", KAFKA, 0.6),
    Target("bulk-tls", "tls_bulk_fetch_cpu_s_per_gb", "TLS fetch, CPU s/GB", KAFKA, 0.6),
)
COMPACTION_TARGETS = (
    Target("compaction", "compaction_tight_s", "compaction, tight memory, s", KAFKA, 0.2),
    Target("compaction", "compaction_tight_written_mb", "the same, MB written", KAFKA, 0.1),
    Target("compaction", "compaction_ample_s", "compaction, ample memory, s", KAFKA, 1),
    Target("compaction", "compaction_steady_p50_ms", "in a round, p50 ms", VARVE_BASELINE, 1.25),
    Target("compaction", "compaction_steady_p99_ms", "in a round, p99 ms", VARVE_BASELINE, 2),
    Target("compaction-growth", "growth_s", "10 times the keys, s", VARVE_BASELINE, 13),
    Target("compaction-growth", "growth_cpu_s", "the same, CPU s", VARVE_BASELINE, 13),
    Target("compaction-growth", "growth_peak_mib", "the same, peak MiB", VARVE_BASELINE, 1.1),
)
TIERING_TARGETS = (
    Target("tiering", "cold_mb_per_s", "cold read, MB/s", PLAIN_DOWNLOAD, at_least=0.7),
    Target("tiering", "delayed_mb_per_s", "the same, 30 ms a request", GOAL, at_least=1),
    Target("tiering", "upload_p99_ms", "in an upload, p99 ms", VARVE_BASELINE, 2),
    Target("tiering", "cold_p99_ms", "in a cold read, p99 ms", VARVE_BASELINE, 2),
    Target("tiering-extents", "extents_mib", "100,000 extents, added MiB", GOAL, 1),
    Target("tiering-extents", "extents_start_s", "the same, added to a start, s", GOAL, 1),
)
HISTORY_TARGETS = (
    Target("history", "snapshot_ms", "snapshot of 10 GB, ms", READ, 1),
    Target("history", "snapshot_added_kib", "the same, KiB added", GOAL, 1),
    Target("history", "fork_ms", "fork of 10 GB, ms", READ, 1),
    Target("history", "fork_added_kib", "the same, KiB added", GOAL, 1),
    Target("history-lookup", "lookup_ms", "look-up in 10 million keys, ms", SCAN, 0.001),
    Target("history-restore", "restore_s", "restore, 10 times the data, s", VARVE_BASELINE, 1.5),
)
_ALL_TARGETS = TARGETS + TLS_TARGETS + COMPACTION_TARGETS + TIERING_TARGETS + HISTORY_TARGETS
_PEER_MODES = {
    KAFKA: "default",
    DURABLE_KAFKA: "durable",
    VARVE_BASELINE: "(Varve without)",
    PLAIN_DOWNLOAD: "(plain download)",
    READ: "(reading 1%)",
    SCAN: "(a scan)",
    GOAL: "(fixed goal)",
}


def has_target(broker: str, workload: str) -> bool:
    """Tells whether any target needs this broker's figures for the workload."""
    return any(each.workload == workload and broker in (VARVE, each.peer) for each in _ALL_TARGETS)


@dataclass(frozen=True)
class Row:
    target: Target
    varve: float | None
    peer: float | None
    ratio: float | None
    verdict: str | None  # "met" or "missed", if there is a ratio and it is a result.


@dataclass
class Report:
    quick: bool
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # By broker, figure.

    def add(self, broker: str, figure: str, value: float) -> None:
        self.samples.setdefault(broker, {}).setdefault(figure, []).append(value)

    def rows(self) -> list[Row]:
        """Returns a row for each target for which either side was measured."""
        rows = []
        for target in _ALL_TARGETS:
            varve = self._median(VARVE, target.figure)
            peer = self._median(target.peer, target.figure)
            if varve is None and peer is None:
                continue
            ratio = varve / peer if varve is not None and peer else None
            verdict = None
            if ratio is not None and not self.quick:
                verdict = "met" if target.is_met(ratio) else "missed"
            rows.append(Row(target, varve, peer, ratio, verdict))
        return rows

    def as_json(self) -> str:
        return json.dumps({**asdict(self), "rows": list(map(asdict, self.rows()))}, indent=2) + "\n"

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
        target_count = len({*TARGETS, *(row.target for row in self.rows())})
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
