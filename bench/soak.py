"""A long mixed run, which shows whether Varve's memory, descriptors and latency stay level."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench import hard
from bench.compaction import Samples
from bench.driver import Shape, Usage, run_load
from bench.report import EARLY, VARVE
from bench.workloads import MIB, TXN
from tools.brokers import Broker, Settings

NAME = "soak"
# What is kept on purpose for longer than the run would look like a leak.
SETTINGS: Settings = {**hard.SETTINGS, "snapshot.undo.ms": 10_000}
SMALL = Shape("paced", producers=10, partitions=16, record_bytes=200, rate=2000, consumers=2)
LARGE = Shape("paced", producers=1, partitions=4, record_bytes=10_000, rate=500)
GROUPS = replace(hard.GROUPS, consumers=50, rate=200)
TIMELINE = "varve-timeline"  # Holds every reading, in order.

_ROUND_S = 10
_PART_COUNT = 5


def early_and_late(values: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
    """Returns the second fifth and the last. In the first, caches and logs are still filling."""
    size = len(values) // _PART_COUNT
    return values[size : 2 * size], values[-size:]


def _descriptors(broker: Broker) -> list[str]:
    """What each one is open on."""
    targets = []
    for link in Path(f"/proc/{broker.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(str(link.readlink()))
    return targets


def _rounds(broker: Broker, duration_s: float) -> Iterator[dict[str, float]]:
    round_count = max(round(duration_s / _ROUND_S), _PART_COUNT)
    round_ms = max(round(duration_s * 1000 / round_count), 1000)
    with (
        ThreadPoolExecutor(3) as pool,  # It ends last, when no step can still be waiting.
        run_load(broker, "small", SMALL, *hard.retention_options(MIB, 2)) as small,
        run_load(broker, "large", LARGE, *hard.retention_options(8 * MIB, 4)) as large,
        run_load(broker, "groups", GROUPS) as groups,
    ):
        began = time.monotonic()
        for _ in range(round_count):
            before, round_began = Usage.of(broker), time.monotonic()
            work = ((small, "run"), (large, "run"), (groups, "pace"))
            steps = [pool.submit(load.step, verb, round_ms) for load, verb in work]
            # A topic, connections and transactional producers that come and go.
            with run_load(broker, "passing", TXN, "--delete-topic") as passing:
                passing.step("run", round_ms // 20)
            latencies, *_ = [step.result() for step in steps]
            cpu_s = Usage.of(broker).since(before).cpu_s
            descriptors = _descriptors(broker)
            yield {
                "soak_elapsed_s": time.monotonic() - began,
                "soak_cpu_percent": 100 * cpu_s / (time.monotonic() - round_began),
                "soak_mib": broker.resident_bytes() / MIB,
                "soak_descriptors": len(descriptors),
                "soak_sockets": sum(each.startswith("socket:") for each in descriptors),
                "soak_p50_ms": latencies["p50_ms"],
                "soak_p99_ms": latencies["p99_ms"],
            }


def measure(broker: Broker, duration_s: float) -> Samples:
    """Starts a Varve that is not yet started."""
    broker.start()
    timeline: dict[str, list[float]] = {}
    for readings in _rounds(broker, duration_s):
        for figure, value in readings.items():
            timeline.setdefault(figure, []).append(value)
            yield TIMELINE, figure, value
    broker.kill()  # This fails if it has crashed meanwhile.
    for figure, values in timeline.items():
        for side, part in zip((EARLY, VARVE), early_and_late(values), strict=True):
            for value in part:
                yield side, figure, value
