"""The command line of ./dev bench. Brokers run one after another, so none disturbs the next."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench import compaction, driver, history, machine, probe, tiering, tls, workloads
from bench.driver import BenchError
from bench.report import DURABLE_KAFKA, KAFKA, VARVE, Report, format_number, has_target
from tools import toolbox
from tools.brokers import Broker, BrokerError, Kafka, Settings, Varve, varved_path
from tools.minio import MinioError

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NAMES = (*workloads.NAMES, tls.NAME, *compaction.WORKLOADS, *tiering.WORKLOADS, *history.WORKLOADS)


def _workload(text: str) -> str:
    if text not in _NAMES:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(_NAMES)}")
    return text


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Measures Varve beside Apache Kafka. See docs/benchmarks.md.",
    )
    add = parser.add_argument
    names = f"any of {', '.join(_NAMES)} (default: all but compaction, tiering and history)"
    add("workloads", nargs="*", type=_workload, metavar="WORKLOAD", help=names)
    add("--quick", action="store_true", help="a smoke run of seconds a workload; not a result")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--varve-only", action="store_true", help="leave Kafka out, as for profiling")
    only("--kafka-only", action="store_true", help="leave Varve out")
    add("--varved", type=Path, default=varved_path(), metavar="FILE", help="the binary to measure")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for varved; may be repeated",
    )
    add(
        "--dir",
        type=Path,
        default=toolbox.ROOT / "build",
        help="a folder on the disk to measure (default: build)",
    )
    add("--json", type=Path, metavar="FILE", help="also write the report and every sample to FILE")
    add("--markdown", action="store_true", help="print the report as Markdown")
    return parser.parse_args()


def check_options(options: argparse.Namespace) -> None:
    """Refuses at once what would otherwise spoil a run minutes later."""
    for program in [driver.PROGRAM] + ([] if options.kafka_only else [options.varved]):
        if not program.is_file() or not os.access(program, os.X_OK):
            raise BenchError(f"there is no program {program}")
    for folder in [options.dir] + ([options.json.parent] if options.json else []):
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise BenchError(f"{folder} is not a folder that can be written to")
    if options.json and options.json.is_dir():
        raise BenchError(f"{options.json} is a folder, and --json needs a file")
    if machine.file_system(options.dir) in ("tmpfs", "ramfs"):
        raise BenchError(f"{options.dir} is in memory, where a sync is free; choose another --dir")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def interrupt(*_: object) -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
    raise KeyboardInterrupt


@contextmanager
def temporary_broker(
    name: str, options: argparse.Namespace, settings: Settings
) -> Iterator[Broker]:
    """Yields a broker that is not yet started. Its process and folder end with the block."""
    folder = Path(tempfile.mkdtemp(prefix=f"bench-{name}-", dir=options.dir))
    broker: Broker
    if name == VARVE:
        broker = Varve(folder, {**settings, **dict(options.set)}, binary=options.varved.resolve())
    else:
        flush = {"log.flush.interval.messages": 1} if name == DURABLE_KAFKA else {}
        broker = Kafka(folder, {**settings, **flush})
    try:
        yield broker
    except (BenchError, OSError):
        if broker.log_path.exists():
            say(f"The end of {name}'s log:\n{broker.log_text()[-2000:]}")
        raise
    finally:
        with suppress(BrokerError):  # It may not be running: Ctrl-C reaches it too.
            broker.kill()
        try:
            shutil.rmtree(folder)
        except KeyboardInterrupt:
            shutil.rmtree(folder, ignore_errors=True)
            raise


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._method = workloads.QUICK if options.quick else workloads.FULL
        self._chosen = set(options.workloads or (*workloads.NAMES, tls.NAME))
        self._began = time.monotonic()
        self._report = Report(quick=options.quick)

    def run(self) -> Report:
        options, report = self._options, self._report
        report.facts["Machine"] = machine.describe(options.dir)
        report.facts["Client"] = machine.describe_client()
        say(report.facts["Machine"])
        if self._chosen.intersection(workloads.NAMES) and not self._chosen.issuperset(
            workloads.LOADS
        ):
            report.notes.append("Peak memory and restart follow only the chosen workloads.")
        if options.set:
            settings = " ".join(f"{key}={value}" for key, value in options.set)
            report.notes.append(f"Varve ran with {settings}. The targets are for its defaults.")
        if not options.kafka_only:
            self._measure(VARVE)  # First, since what it cannot run is then spared for Kafka too.
        if not options.varve_only:
            report.facts["Peer"] = machine.describe_kafka()
            self._measure(KAFKA)
            self._measure(DURABLE_KAFKA)
        report.facts["Duration"] = f"{time.monotonic() - self._began:.0f} s"
        return report

    def _measure(self, name: str) -> None:
        wanted = {each for each in self._chosen if has_target(name, each)}
        if wanted.intersection(workloads.NAMES):
            self._measure_loads(name, wanted)
        if tls.NAME in wanted:
            with temporary_broker(name, self._options, {}) as broker:
                self._record(name, tls.NAME, tls.bulk_tls(broker, self._method))
        cases = compaction.Compaction(
            lambda kind, settings: temporary_broker(kind, self._options, settings),
            compaction.QUICK if self._options.quick else compaction.FULL,
            self._report.notes,
        )
        for workload, measure in compaction.WORKLOADS.items():
            if workload in wanted:
                self._record_sides(name, workload, measure(cases, name))
        tiered = tiering.Tiering(
            lambda kind, settings: temporary_broker(kind, self._options, settings),
            tiering.QUICK if self._options.quick else tiering.FULL,
            self._options.dir,
            self._report.notes,
        )
        for workload, measure_tiered in tiering.WORKLOADS.items():
            if workload in wanted:
                self._record_sides(name, workload, measure_tiered(tiered))
        versioned = history.History(
            lambda kind, settings: temporary_broker(kind, self._options, settings),
            history.QUICK if self._options.quick else history.FULL,
            self._options.dir,
            self._report.notes,
        )
        for workload, measure_history in history.WORKLOADS.items():
            if workload in wanted:
                self._record_sides(name, workload, measure_history(versioned))

    def _record_sides(self, name: str, workload: str, samples: compaction.Samples) -> None:
        say(f"[{time.monotonic() - self._began:3.0f} s] {name}: {workload}")
        for side, figure, value in samples:
            self._report.add(side, figure, value)
            say(f"        {side} {figure} {format_number(value)}")

    def _measure_loads(self, name: str, wanted: set[str]) -> None:
        with temporary_broker(name, self._options, {}) as broker:
            if "start" in wanted:
                self._record(name, "start", workloads.start(broker, self._method))
            else:
                broker.start()
            say(f"{name} has pid {broker.pid} and listens on {broker.bootstrap}")
            if "txn" in wanted and not probe.has_transactions(broker):
                self._skip_transactions(name)
                wanted.remove("txn")
            for workload, measure in workloads.LOADS.items():
                if workload in wanted:
                    self._record(name, workload, measure(broker, self._method))
            if has_target(name, "peak"):
                self._report.add(name, "peak_mib", broker.peak_resident_bytes() / workloads.MIB)
            if "restart" in wanted:
                self._record(name, "restart", workloads.restart(broker))
            broker.kill()  # This fails if it has crashed meanwhile.

    def _skip_transactions(self, name: str) -> None:
        self._chosen.remove("txn")
        self._report.notes.append(f"txn was skipped: {name} does not advertise transactions.")
        say(self._report.notes[-1])

    def _record(self, name: str, workload: str, samples: workloads.Samples) -> None:
        say(f"[{time.monotonic() - self._began:3.0f} s] {name}: {workload}")
        for figure, value in samples:
            self._report.add(name, figure, value)
            say(f"        {figure} {format_number(value)}")


def main() -> int:
    options = parse_options()
    for number in _ENDING_SIGNALS:
        signal.signal(number, interrupt)
    try:
        check_options(options)
        report = Benchmark(options).run()
        print(report.as_markdown() if options.markdown else report.as_text(), end="")
        if options.json:
            options.json.write_text(report.as_json())
    except KeyboardInterrupt:
        say("bench: interrupted")
        return 128 + signal.SIGINT
    except (BenchError, BrokerError, MinioError, toolbox.ToolboxError, OSError) as error:
        say(f"bench: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
