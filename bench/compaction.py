"""The compaction workloads. Each case has a broker of its own, as the cleaner's memory is fixed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bench import machine
from bench.driver import BenchError, Load, Shape, Usage, run_load, usage_when_quiet
from bench.report import KAFKA, VARVE, VARVE_BASELINE
from bench.workloads import MIB, STEADY
from tools.brokers import Broker, Settings, Varve

NewBroker = Callable[[str, Settings], AbstractContextManager[Broker]]
Samples = Iterator[tuple[str, str, float]]  # The broker, the figure and its value.

TOPIC = "keyed"
KEYED = Shape("keyed", producers=1, partitions=1, record_bytes=100)
SMALL_KEYED = Shape("keyed", producers=1, partitions=1, record_bytes=16)

_POLL_S = 0.05
_KAFKA_BYTES_FOR_EACH_KEY = 32  # Its map takes 24, and is filled to 90% at most.
_SCRATCH_BYTES_FOR_EACH_KEY = 160  # Two indexes, and two passes of one.
_ROUNDS = "varve_compaction_rounds_total"


@dataclass(frozen=True)
class Method:
    key_count: int
    small_budget_bytes: int
    time_limit_s: float  # Kafka is stopped then, and its figures are lower bounds.
    latency_run_ms: int
    growth_key_count: int


FULL = Method(10_000_000, 8 * MIB, 120, 500, 5_000_000)
QUICK = Method(500_000, 2 * MIB, 20, 50, 100_000)


def _settings(budget_bytes: int) -> Settings:
    return {"log.cleaner.dedupe.buffer.size": budget_bytes, "log.cleaner.backoff.ms": 100}


def _fill(broker: Broker, shape: Shape, key_count: int) -> None:
    broker.start()
    with run_load(broker, TOPIC, shape) as load:
        load.step("fill", key_count)
    os.sync()
    usage_when_quiet(broker)


def _is_complete(broker: Broker, load: Load, key_count: int) -> bool:
    if isinstance(broker, Varve) and broker.metrics()[_ROUNDS] == 0:
        return False
    return load.step("first")["offset"] == key_count


def _compact(broker: Broker, load: Load, key_count: int, limit_s: float) -> tuple[float, bool]:
    """Returns how many seconds it took, and whether it was complete by then."""
    load.step("compact")
    began = time.monotonic()
    while not (is_complete := _is_complete(broker, load, key_count)):
        if time.monotonic() - began > limit_s:
            if isinstance(broker, Varve):
                raise BenchError(f"varved has not compacted the log in {limit_s:g} s")
            break
        time.sleep(_POLL_S)
    return time.monotonic() - began, is_complete


class Compaction:
    def __init__(self, new_broker: NewBroker, method: Method, notes: list[str]) -> None:
        self._new_broker = new_broker
        self._method = method
        self._notes = notes

    def beside_kafka(self, name: str) -> Samples:
        method = self._method
        yield from self._timed(name, "tight", method.small_budget_bytes)
        yield from self._timed(name, "ample", method.key_count * _KAFKA_BYTES_FOR_EACH_KEY)
        if name == VARVE:
            yield from self._latency()

    def growth(self, name: str) -> Samples:
        key_count = self._method.growth_key_count
        for side, count in ((VARVE_BASELINE, key_count), (name, 10 * key_count)):
            with self._new_broker(name, _settings(MIB // 4)) as broker:
                _fill(broker, SMALL_KEYED, count)
                broker.restart()  # These three leave only the round in the peak of its memory.
                usage_when_quiet(broker)
                Path(f"/proc/{broker.pid}/clear_refs").write_text("5")
                with run_load(broker, TOPIC, SMALL_KEYED) as load:
                    machine.touch_memory(count * _SCRATCH_BYTES_FOR_EACH_KEY)
                    before = Usage.of(broker)
                    seconds, _ = _compact(broker, load, count, 30 * self._method.time_limit_s)
                    yield side, "growth_s", seconds
                    yield side, "growth_cpu_s", Usage.of(broker).since(before).cpu_s
                    yield side, "growth_peak_mib", broker.peak_resident_bytes() / MIB
                    load.step("check", count)

    def _timed(self, name: str, case: str, budget_bytes: int) -> Samples:
        key_count, limit_s = self._method.key_count, self._method.time_limit_s
        with self._new_broker(name, _settings(budget_bytes)) as broker:
            _fill(broker, KEYED, key_count)
            with run_load(broker, TOPIC, KEYED) as load:
                before = Usage.of(broker)
                seconds, is_complete = _compact(broker, load, key_count, limit_s)
                spent = (usage_when_quiet if is_complete else Usage.of)(broker).since(before)
                yield name, f"compaction_{case}_s", seconds
                yield name, f"compaction_{case}_cpu_s", spent.cpu_s
                yield name, f"compaction_{case}_written_mb", spent.written_bytes / 1e6
                if is_complete:
                    load.step("check", key_count)
                else:
                    self._notes.append(
                        f"compaction, {case}: {KAFKA} was stopped unfinished after {limit_s:g} s, "
                        "so its figures are lower bounds, and the ratios upper bounds."
                    )

    def _latency(self) -> Samples:
        """Takes short runs of the steady load, before a round and wholly within one."""
        method = self._method
        with self._new_broker(VARVE, _settings(method.small_budget_bytes)) as broker:
            assert isinstance(broker, Varve)
            _fill(broker, KEYED, method.key_count)
            with (
                run_load(broker, "steady", STEADY) as load,
                run_load(broker, TOPIC, KEYED) as keyed,
            ):
                load.step("run", 4 * method.latency_run_ms)
                for _ in range(10):
                    yield from self._percentiles(VARVE_BASELINE, self._run(load))
                keyed.step("compact")
                deadline = time.monotonic() + method.time_limit_s
                while time.monotonic() < deadline:
                    was_running = broker.metrics()["varve_compaction_due_logs"] > 0
                    answer = self._run(load)
                    if broker.metrics()[_ROUNDS] > 0:
                        return
                    if was_running:
                        yield from self._percentiles(VARVE, answer)
                raise BenchError("varved has not compacted the log beside the steady load")

    def _run(self, load: Load) -> dict[str, float]:
        return load.step("run", self._method.latency_run_ms)

    @staticmethod
    def _percentiles(side: str, answer: dict[str, float]) -> Samples:
        yield side, "compaction_steady_p50_ms", answer["p50_ms"]
        yield side, "compaction_steady_p99_ms", answer["p99_ms"]


# They take minutes, so they run only when they are named.
WORKLOADS = {"compaction": Compaction.beside_kafka, "compaction-growth": Compaction.growth}
