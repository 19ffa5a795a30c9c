"""The workloads. Each yields, run by run, the name and value of each of its figures."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bench import machine, probe
from bench.driver import BenchError, Shape, Usage, run_load, usage_when_quiet
from tools.brokers import Broker, Kafka

Samples = Iterator[tuple[str, float]]

MIB = 2**20
_REMOVAL_WAIT_S_MAX = 120

BULK = Shape("bulk", producers=1, partitions=16, record_bytes=1000)
STEADY = Shape("paced", producers=50, partitions=100, record_bytes=200, rate=5000)
SINGLE = Shape("waiting", producers=1, partitions=1, record_bytes=1000)
WIDE = Shape("waiting", producers=16, partitions=1000, record_bytes=200, write_records=50)
WIDE_JAVA = replace(WIDE, is_java=True)
TXN = Shape("transaction", producers=8, partitions=16, record_bytes=200, write_records=10)
TXN_JAVA = replace(TXN, is_java=True)


@dataclass(frozen=True)
class Method:
    """How long and how often to measure."""

    run_count: int
    run_ms: int
    kafka_warm_up_ms: int
    varve_warm_up_ms: int  # It has no compiler to wait for, only caches and buffers to fill.
    idle_ms: int
    bulk_records: int
    touch_bytes: int
    group_count: int

    def warm_up_ms(self, broker: Broker) -> int:
        return self.kafka_warm_up_ms if isinstance(broker, Kafka) else self.varve_warm_up_ms

    def after_bulk(self) -> "Method":
        """A virtual disk stalls for a while after gigabytes of writes, or of freed memory.

        Kafka's warm-up outlasts that. So must Varve's, or only its runs would meet the stalls.
        """
        return replace(self, varve_warm_up_ms=self.kafka_warm_up_ms)


FULL = Method(
    run_count=3,
    run_ms=4000,
    kafka_warm_up_ms=25_000,
    varve_warm_up_ms=2000,
    idle_ms=1000,
    bulk_records=1_000_000,
    touch_bytes=3072 * MIB,
    group_count=1000,
)
QUICK = Method(
    run_count=1,
    run_ms=1000,
    kafka_warm_up_ms=300,
    varve_warm_up_ms=300,
    idle_ms=200,
    bulk_records=100_000,
    touch_bytes=256 * MIB,
    group_count=100,
)


def seconds_to_first_answer(broker: Broker) -> float:
    """Starts a stopped broker. Every kind is held to the same test: an answered Kafka request."""
    ready_s = broker.start()
    began = time.monotonic()
    probe.api_keys(broker)
    return ready_s + time.monotonic() - began


def start(broker: Broker, method: Method) -> Samples:
    """Starts a stopped broker on an empty folder, and leaves it running after the last run."""
    for run in range(method.run_count):
        if run > 0:
            broker.kill()
            shutil.rmtree(broker.data_dir)
        yield "start_s", seconds_to_first_answer(broker)
        time.sleep(method.idle_ms / 1000)
        yield "idle_mib", broker.resident_bytes() / MIB


def restart(broker: Broker) -> Samples:
    """Runs once: a second kill would hit a broker that has already recovered, and flatter it."""
    broker.kill()
    yield "restart_s", seconds_to_first_answer(broker)


def _warm_up_bulk(broker: Broker, method: Method, *options: str) -> None:
    # The topic is deleted, so that Kafka's longer warm-up adds nothing to its restart.
    with run_load(broker, "bulk-warm-up", BULK, "--delete-topic", *options) as load:
        deadline = time.monotonic() + method.warm_up_ms(broker) / 1000
        while time.monotonic() < deadline:
            load.step("produce", method.bulk_records // 4)
            load.step("fetch")
    # Kafka removes the files later. To free so many blocks must not slow a timed run.
    deadline = time.monotonic() + _REMOVAL_WAIT_S_MAX
    while any(broker.data_dir.glob("bulk-warm-up-*")):
        if time.monotonic() > deadline:
            raise BenchError(f"{broker.name} has not removed the files of a deleted topic")
        time.sleep(0.1)


def prepare_bulk_run(broker: Broker, method: Method) -> None:
    os.sync()  # Or the kernel would write the last run's pages out during this one.
    usage_when_quiet(broker)
    machine.touch_memory(method.touch_bytes)


def bulk(broker: Broker, method: Method, *options: str) -> Samples:
    """`options` are for the load program."""
    _warm_up_bulk(broker, method, *options)
    size_bytes = method.bulk_records * BULK.record_bytes
    with run_load(broker, "bulk", BULK, *options) as load:
        for _ in range(method.run_count):
            prepare_bulk_run(broker, method)
            for verb, amount in (("produce", method.bulk_records), ("fetch", 0)):
                before = Usage.of(broker)
                answer = load.step(verb, amount)
                spent = usage_when_quiet(broker).since(before)
                yield f"bulk_{verb}_cpu_s_per_gb", spent.cpu_s / (size_bytes / 1e9)
                yield f"bulk_{verb}_mb_per_s", size_bytes / 1e6 / answer["seconds"]
                if verb == "produce":
                    yield "bulk_disk_bytes_per_byte", spent.written_bytes / size_bytes


def timed_runs(
    broker: Broker, method: Method, topic: str, shape: Shape
) -> Iterator[tuple[dict[str, float], Usage]]:
    os.sync()
    with run_load(broker, topic, shape) as load:
        # A Java client needs the long warm-up, whichever the broker.
        load.step("run", method.kafka_warm_up_ms if shape.is_java else method.warm_up_ms(broker))
        for _ in range(method.run_count):
            before = Usage.of(broker)
            answer = load.step("run", method.run_ms)
            yield answer, Usage.of(broker).since(before)


def steady(broker: Broker, method: Method) -> Samples:
    for answer, spent in timed_runs(broker, method.after_bulk(), "steady", STEADY):
        yield "steady_cpu_us_per_record", spent.cpu_s * 1e6 / answer["records"]
        yield "steady_p50_ms", answer["p50_ms"]
        yield "steady_p99_ms", answer["p99_ms"]


def _rate_of_writes(topic: str, shape: Shape, figure: str) -> Callable[[Broker, Method], Samples]:
    def workload(broker: Broker, method: Method) -> Samples:
        for answer, _ in timed_runs(broker, method, topic, shape):
            yield figure, answer["writes"] / answer["seconds"]

    return workload


# Those that need a running broker, in the order in which they run.
LOADS: dict[str, Callable[[Broker, Method], Samples]] = {
    "bulk": bulk,
    "steady": steady,
    "single": _rate_of_writes("single", SINGLE, "single_writes_per_s"),
    "wide": _rate_of_writes("wide", WIDE, "wide_writes_per_s"),
    "wide-java": _rate_of_writes("wide-java", WIDE_JAVA, "wide_java_writes_per_s"),
    "txn": _rate_of_writes("txn", TXN, "txn_commits_per_s"),
    "txn-java": _rate_of_writes("txn-java", TXN_JAVA, "txn_java_commits_per_s"),
}
NAMES = ("start", *LOADS, "restart")
