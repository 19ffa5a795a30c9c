"""The loads that break brokers. They follow one another on one broker of each kind."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bench import kafka_tools, machine, workloads
from bench.driver import BenchError, Load, Shape, Usage, run_load, usage_when_quiet
from bench.targets import CODECS
from bench.workloads import BULK, MIB, STEADY, Method, Samples
from tools.brokers import Broker, Settings

TEXT = replace(BULK, is_compressible=True)
TEN_READERS = replace(BULK, consumers=10)
TEN_FOLLOWERS = Shape(
    "paced", producers=5, partitions=16, record_bytes=200, rate=2000, consumers=10
)
EXPIRING = Shape("paced", producers=4, partitions=8, record_bytes=10_000, rate=5000)
GROUPS = Shape("groups", producers=1, partitions=4, record_bytes=200, rate=1000, consumers=1000)

SETTINGS: Settings = {"log.retention.check.interval.ms": 1000}  # The default is five minutes.

_COMPRESSED_SHARE_MAX = 0.8
_COLD_SHARE_MIN = 0.5  # A broker may hold the newest records in its own memory.
_PATIENCE_S = 120


def retention_options(segment_bytes: int, segment_count: int) -> list[str]:
    """Options of the load program, for a topic whose partitions each keep that many segments."""
    return [
        f"--topic-setting=segment.bytes={segment_bytes}",
        f"--topic-setting=retention.bytes={segment_count * segment_bytes}",
    ]


def _warm_up_transfers(load: Load, record_count: int, duration_ms: int) -> None:
    deadline = time.monotonic() + duration_ms / 1000
    while time.monotonic() < deadline:
        load.step("produce", record_count)
        load.step("fetch")


def _transfer(broker: Broker, load: Load, verb: str, count: int, gigabytes: float) -> Samples:
    before = Usage.of(broker)
    answer = load.step(verb, count)
    yield f"{verb}_cpu_s_per_gb", usage_when_quiet(broker).since(before).cpu_s / gigabytes
    yield f"{verb}_mb_per_s", gigabytes * 1000 / answer["seconds"]


def _codec(broker: Broker, method: Method, codec: str) -> Samples:
    count = method.bulk_records // 5
    size_bytes = count * TEXT.record_bytes
    options = [f"--client-setting=compression.type={codec}"]
    if codec == "gzip":  # At its default level the run would time only the client.
        options.append("--client-setting=compression.level=1")
    with run_load(broker, codec, TEXT, *options) as load:
        # The codecs share all but their decoder, and so share the time to warm up.
        _warm_up_transfers(load, count // 4, method.warm_up_ms(broker) // len(CODECS))
        for _ in range(method.run_count):
            workloads.prepare_bulk_run(broker, replace(method, touch_bytes=3 * size_bytes))
            before_bytes = machine.log_bytes(broker)
            yield from _transfer(broker, load, "produce", count, size_bytes / 1e9)
            share = (machine.log_bytes(broker) - before_bytes) / size_bytes
            # The client silently drops a codec that it takes to be unsupported.
            if share > _COMPRESSED_SHARE_MAX:
                raise BenchError(f"{broker.name} stored {share:.0%} of the bytes sent with {codec}")
            yield from _transfer(broker, load, "fetch", 0, size_bytes / 1e9)


def codecs(broker: Broker, method: Method) -> Samples:
    for codec in CODECS:
        for figure, value in _codec(broker, method, codec):
            yield f"{codec}_{figure}", value


def backlog(broker: Broker, method: Method) -> Samples:
    size_bytes = method.bulk_records * BULK.record_bytes
    with (
        ThreadPoolExecutor(1) as pool,  # It ends last, when no step can still be waiting.
        run_load(broker, "backlog", BULK) as load,
        run_load(broker, "beside-backlog", STEADY) as writes,
    ):
        _warm_up_transfers(load, method.bulk_records // 10, method.warm_up_ms(broker) // 10)
        writes.step("run", method.warm_up_ms(broker))
        for _ in range(method.run_count):
            load.step("produce", method.bulk_records)
            os.sync()  # Only clean pages can be dropped.
            usage_when_quiet(broker)
            machine.drop_from_page_cache(broker.data_dir)
            before = Usage.of(broker)
            draining = pool.submit(load.step, "fetch")
            answers = [writes.step("run", method.run_ms // 2)]
            while not draining.done():
                answers.append(writes.step("run", method.run_ms // 2))
            seconds = draining.result()["seconds"]
            spent = Usage.of(broker).since(before)
            if spent.read_bytes < _COLD_SHARE_MIN * size_bytes:
                raise BenchError(f"{broker.name} read only {spent.read_bytes} bytes from the disk")
            yield "backlog_mb_per_s", size_bytes / 1e6 / seconds
            yield "backlog_cpu_s_per_gb", spent.cpu_s / (size_bytes / 1e9)
            yield "backlog_p99_ms", max(answer["p99_ms"] for answer in answers)


def fan_out(broker: Broker, method: Method) -> Samples:
    for answer, spent in workloads.timed_runs(broker, method, "followed", TEN_FOLLOWERS):
        yield "fan_out_cpu_us_per_record", spent.cpu_s * 1e6 / answer["records"]
        yield "fan_out_p99_ms", answer["p99_ms"]
    count = method.bulk_records // 5
    gigabytes = TEN_READERS.consumers * count * TEN_READERS.record_bytes / 1e9
    with run_load(broker, "fan-out", TEN_READERS) as load:
        _warm_up_transfers(load, count // 4, method.warm_up_ms(broker) // 5)
        for _ in range(method.run_count):
            load.step("produce", count)
            os.sync()
            usage_when_quiet(broker)
            for figure, value in _transfer(broker, load, "fetch", 0, gigabytes):
                yield f"fan_out_{figure}", value


def retention(broker: Broker, method: Method) -> Samples:
    os.sync()
    with run_load(broker, "expiring", EXPIRING, *retention_options(4 * MIB, 8)) as load:
        load.step("run", method.after_bulk().warm_up_ms(broker))
        deadline = time.monotonic() + _PATIENCE_S
        while not (expired_before := load.step("expired")["records"]):
            if time.monotonic() > deadline:
                raise BenchError(f"{broker.name} has not begun retention in {_PATIENCE_S} s")
            load.step("run", 1000)
        for _ in range(method.run_count):
            before = Usage.of(broker)
            answer = load.step("run", max(method.run_ms, 3000))  # Holds a few checks.
            gigabytes = answer["records"] * EXPIRING.record_bytes / 1e9
            yield "retention_cpu_s_per_gb", Usage.of(broker).since(before).cpu_s / gigabytes
            yield "retention_p99_ms", answer["p99_ms"]
        if load.step("expired")["records"] == expired_before:
            raise BenchError(f"{broker.name} removed no records during the runs")


def groups(broker: Broker, method: Method) -> Samples:
    os.sync()
    with run_load(broker, "groups", replace(GROUPS, consumers=method.group_count)) as load:
        load.step("run", method.after_bulk().warm_up_ms(broker))
        for _ in range(method.run_count):
            answer = load.step("run", method.run_ms // 2)
            yield "groups_commits_per_s", answer["commits"] / answer["seconds"]
            before = Usage.of(broker)
            answer = load.step("pace", method.run_ms // 2)
            cpu_s = Usage.of(broker).since(before).cpu_s
            yield "groups_cpu_us_per_commit", cpu_s * 1e6 / answer["commits"]
            yield "groups_p99_ms", answer["p99_ms"]


# In the order in which they run. Those that time single requests come before those that write
# gigabytes, since a disk is slow for a while after that.
LOADS: dict[str, Callable[[Broker, Method], Samples]] = {
    "groups": groups,
    "fan-out": fan_out,
    "retention": retention,
    "backlog": backlog,
    "codecs": codecs,
    "kafka-tools": kafka_tools.bulk,
}
