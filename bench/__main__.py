"""Runs ./dev bench. Brokers run one after another, so none disturbs the next."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from bench import (
    cluster,
    compaction,
    growth,
    hard,
    history,
    limits,
    machine,
    probe,
    soak,
    tiering,
    tls,
    workloads,
)
from bench.driver import BenchError
from bench.options import check_options, chosen_workloads, parse_options
from bench.report import DURABLE_KAFKA, KAFKA, VARVE, Report, format_number
from bench.targets import ALL_TARGETS, TARGETS, has_target
from tools import toolbox
from tools.brokers import Broker, BrokerError, Kafka, Settings, Varve
from tools.etcd import EtcdError
from tools.minio import MinioError

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# By default Kafka removes files a minute after it is done with them, amid some later workload.
_KAFKA_SETTINGS: Settings = {"log.segment.delete.delay.ms": 1000, "log.initial.task.delay.ms": 1000}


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
        broker = Kafka(folder, {**_KAFKA_SETTINGS, **settings, **flush})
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
        self._chosen = chosen_workloads(options.workloads)
        self._began = time.monotonic()
        self._report = Report(options.quick, ALL_TARGETS, TARGETS)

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

    def _new_broker(self, name: str, settings: Settings) -> AbstractContextManager[Broker]:
        return temporary_broker(name, self._options, settings)

    def _measure(self, name: str) -> None:
        wanted = {each for each in self._chosen if has_target(name, each)}
        if wanted.intersection(workloads.NAMES):
            self._measure_loads(name, wanted)
        if tls.NAME in wanted:
            with self._new_broker(name, {}) as broker:
                self._record(name, tls.NAME, tls.bulk_tls(broker, self._method))
        if limits.NAME in wanted:
            with self._new_broker(name, {}) as broker:
                self._record_sides(name, limits.NAME, limits.measure(broker, self._method))
        if wanted.intersection(hard.LOADS):
            self._measure_hard_loads(name, wanted)
        self._measure_growth(name, wanted)
        self._measure_features(name, wanted)

    def _measure_hard_loads(self, name: str, wanted: set[str]) -> None:
        with self._new_broker(name, hard.SETTINGS) as broker:
            broker.start()
            say(f"{name} has pid {broker.pid} and listens on {broker.bootstrap}")
            for workload, measure in hard.LOADS.items():
                if workload in wanted:
                    self._record(name, workload, measure(broker, self._method))
            broker.kill()  # This fails if it has crashed meanwhile.

    def _measure_growth(self, name: str, wanted: set[str]) -> None:
        options = self._options
        method = growth.QUICK if options.quick else growth.FULL
        for workload in growth.NAMES:
            if workload in wanted:
                self._record_sides(
                    name, workload, growth.measure(workload, self._new_broker, method)
                )
        if soak.NAME in wanted:
            minutes = options.soak_minutes or (0.25 if options.quick else 30)
            self._report.notes.append(f"The soak ran for {minutes:g} minutes.")
            with self._new_broker(name, soak.SETTINGS) as broker:
                self._record_sides(name, soak.NAME, soak.measure(broker, 60 * minutes))

    def _measure_features(self, name: str, wanted: set[str]) -> None:
        cases = compaction.Compaction(
            self._new_broker,
            compaction.QUICK if self._options.quick else compaction.FULL,
            self._report.notes,
        )
        for workload, measure in compaction.WORKLOADS.items():
            if workload in wanted:
                self._record_sides(name, workload, measure(cases, name))
        tiered = tiering.Tiering(
            self._new_broker,
            tiering.QUICK if self._options.quick else tiering.FULL,
            self._options.dir,
            self._report.notes,
        )
        for workload, measure_tiered in tiering.WORKLOADS.items():
            if workload in wanted:
                self._record_sides(name, workload, measure_tiered(tiered))
        versioned = history.History(
            self._new_broker,
            history.QUICK if self._options.quick else history.FULL,
            self._options.dir,
            self._report.notes,
        )
        for workload, measure_history in history.WORKLOADS.items():
            if workload in wanted:
                self._record_sides(name, workload, measure_history(versioned))
        if cluster.NAME in wanted:
            options = self._options
            method = cluster.QUICK if options.quick else cluster.FULL
            samples = cluster.measure(
                method, options.dir, options.varved.resolve(), dict(options.set)
            )
            self._record_sides(name, cluster.NAME, samples)

    def _record_sides(self, name: str, workload: str, samples: compaction.Samples) -> None:
        say(f"[{time.monotonic() - self._began:3.0f} s] {name}: {workload}")
        for side, figure, value in samples:
            self._report.add(side, figure, value)
            say(f"        {side} {figure} {format_number(value)}")

    def _measure_loads(self, name: str, wanted: set[str]) -> None:
        with self._new_broker(name, {}) as broker:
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
        machine.raise_open_file_limit()
        report = Benchmark(options).run()
        print(report.as_markdown() if options.markdown else report.as_text(), end="")
        if options.json:
            options.json.write_text(report.as_json())
    except KeyboardInterrupt:
        say("bench: interrupted")
        return 128 + signal.SIGINT
    except (BenchError, BrokerError, EtcdError, MinioError, toolbox.ToolboxError, OSError) as error:
        say(f"bench: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
