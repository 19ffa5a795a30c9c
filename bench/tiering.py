"""The tiering workloads, against MinIO on loopback. Each case has a broker of its own."""

import os
import queue
import socket
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import (  # type: ignore[attr-defined]  # Its documented names.
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
)
from crc32c import crc32c

from bench.compaction import NewBroker, Samples
from bench.driver import BenchError, Load, Shape, run_load, usage_when_quiet
from bench.report import GOAL, PLAIN_DOWNLOAD, VARVE, VARVE_BASELINE
from bench.workloads import MIB, STEADY, seconds_to_first_answer
from tools.brokers import Settings, Varve
from tools.fault_proxy import FaultProxy
from tools.minio import Minio, is_cloud_variable

TOPIC = "history"
HISTORY = Shape("bulk", producers=1, partitions=1, record_bytes=1000)

_DELAY_S = 0.03
_DOWNLOAD_THREAD_COUNT, _DOWNLOAD_RANGE_BYTES = 8, 8 * MIB
_PATIENCE_S = 300
_EVICT_AT_ONCE: Settings = {"log.local.retention.bytes": 0, "bucket.upload.interval.ms": 500}
_GETS, _PUTS = (f'varve_bucket_requests_total{{kind="{kind}"}}' for kind in ("get", "put"))
_ON_DISK, _IN_BOTH, _IN_BUCKET = (
    f'varve_tier_bytes{{place="{place}"}}' for place in ("disk", "both", "bucket")
)
_SMALL_BATCH_BYTES = 69
_MEMORY_FOLDER = Path("/dev/shm")


@dataclass(frozen=True)
class Method:
    record_count: int
    run_count: int
    latency_run_ms: int
    extent_count: int


FULL = Method(1_000_000, 3, 250, 100_000)
QUICK = Method(100_000, 1, 50, 2000)


@contextmanager
def _minio_in(parent: Path) -> Iterator[Minio]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-minio-", dir=parent) as folder,
        Minio(Path(folder).resolve()) as minio,
    ):
        yield minio


def _await_eviction(broker: Varve, least_bytes: float) -> None:
    """The gauges lag, so they must also show `least_bytes` in the bucket."""
    deadline = time.monotonic() + _PATIENCE_S
    while (now := broker.metrics())[_IN_BUCKET] < least_bytes or now[_ON_DISK] + now[_IN_BOTH] > 0:
        if time.monotonic() > deadline:
            raise BenchError(f"varved has not evicted its records in {_PATIENCE_S} s")
        time.sleep(0.1)


def _download(minio: Minio, bucket: str, sizes: dict[str, int]) -> float:
    """Fetches objects in ranges over several connections, drops the bytes, and returns MB/s."""
    ranges: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
    for key, size in sizes.items():
        for pos in range(0, size, _DOWNLOAD_RANGE_BYTES):
            ranges.put((key, pos))

    def work(_: int) -> int:
        total_bytes, buffer = 0, bytearray(MIB)
        with closing(minio.connect()) as connection, suppress(queue.Empty):
            while True:
                key, pos = ranges.get_nowait()
                target, headers = minio.sign("GET", f"/{bucket}/{key}", {}, b"")
                headers["range"] = f"bytes={pos}-{pos + _DOWNLOAD_RANGE_BYTES - 1}"
                connection.request("GET", target, headers=headers)
                reply = connection.getresponse()
                while size := reply.readinto(buffer):
                    total_bytes += size
        return total_bytes

    began = time.monotonic()
    with ThreadPoolExecutor(_DOWNLOAD_THREAD_COUNT) as pool:
        total_bytes = sum(pool.map(work, range(_DOWNLOAD_THREAD_COUNT)))
    if total_bytes != sum(sizes.values()):
        raise BenchError("the plain download did not get every byte")
    return total_bytes / 1e6 / (time.monotonic() - began)


def _configure(broker: Varve, configs: dict[str, str]) -> None:
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in configs.items()
    ]
    admin = AdminClient({"bootstrap.servers": broker.bootstrap})
    resource = ConfigResource(ConfigResource.Type.TOPIC, TOPIC, incremental_configs=entries)
    admin.incremental_alter_configs([resource])[resource].result()


def _lower_priority(pid: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))


def _produce_request(timestamp_ms: int) -> bytes:
    """Version 3, with one record of one byte."""
    covered = struct.pack(">hiqqqhii", 0, 0, timestamp_ms, timestamp_ms, -1, -1, -1, 1)
    covered += bytes([14, 0, 0, 0, 1, 2, 0, 0])
    batch = struct.pack(">qiibI", 0, len(covered) + 9, -1, 2, crc32c(covered)) + covered
    request = struct.pack(">hhihhhiih", 0, 3, 0, -1, -1, -1, 60_000, 1, len(TOPIC))
    request += TOPIC.encode() + struct.pack(">iii", 1, 0, len(batch)) + batch
    return struct.pack(">i", len(request)) + request


def _append_segments(broker: Varve, count: int) -> None:
    """Each record is later than segment.ms allows, so it starts a segment."""
    first_ms, reply_bytes = time.time_ns() // 1_000_000 - 10 * count, 44 + len(TOPIC)
    with (
        socket.create_connection((broker.host, broker.port), timeout=_PATIENCE_S) as connection,
        connection.makefile("rb") as replies,
    ):
        for start in range(0, count, 200):
            numbers = range(start, min(start + 200, count))
            connection.sendall(b"".join(_produce_request(first_ms + 10 * n) for n in numbers))
            for _ in numbers:
                (error,) = struct.unpack_from(">h", replies.read(reply_bytes), 22 + len(TOPIC))
                if error != 0:
                    raise BenchError(f"varved refused a record with error {error}")


class Tiering:
    def __init__(
        self, new_broker: NewBroker, method: Method, folder: Path, notes: list[str]
    ) -> None:
        self._new_broker = new_broker
        self._method = method
        self._folder = folder
        self._notes = notes

    def with_minio(self) -> Samples:
        for variable in [each for each in os.environ if is_cloud_variable(each)]:
            del os.environ[variable]
        with _minio_in(self._folder) as minio:
            yield from self._cold_read(minio)
            yield from self._delayed_cold_read(minio)
        with _minio_in(_MEMORY_FOLDER) as minio:
            _lower_priority(minio.pid)
            yield from self._latency(minio)

    def extents(self) -> Samples:
        """The files are in memory, since making them on a disk would take minutes."""
        count, costs = self._method.extent_count, []
        settings = {"log.roll.ms": 1, "journal.bytes": 16 * MIB, **_EVICT_AT_ONCE}
        with (
            tempfile.TemporaryDirectory(prefix="bench-extents-", dir=_MEMORY_FOLDER) as folder,
            self._new_broker(
                VARVE, {**settings, "bucket.url": f"file://{folder}/bucket"}
            ) as broker,
        ):
            assert isinstance(broker, Varve)
            broker.data_dir = Path(folder) / "data"
            broker.start()
            with run_load(broker, TOPIC, HISTORY):
                pass  # It creates the topic.
            costs.append(self._cost_of_start(broker))
            _append_segments(broker, count)
            _await_eviction(broker, count * _SMALL_BATCH_BYTES)
            if (made := broker.metrics()["varve_tier_uploaded_blobs_total"]) < count:
                raise BenchError(f"the partition has {made:g} extents, not {count}")
            costs.append(self._cost_of_start(broker))
            broker.stop()
        yield VARVE, "extents_start_s", max(costs[1][0] - costs[0][0], 0)
        yield VARVE, "extents_mib", max(costs[1][1] - costs[0][1], 0)
        yield GOAL, "extents_start_s", 0.3
        yield GOAL, "extents_mib", 30

    def _cost_of_start(self, broker: Varve) -> tuple[float, float]:
        """Returns the median of the seconds, and the MiB once it is idle."""
        seconds = []
        for _ in range(self._method.run_count):
            broker.stop()
            seconds.append(seconds_to_first_answer(broker))
        usage_when_quiet(broker)
        return sorted(seconds)[len(seconds) // 2], broker.resident_bytes() / MIB

    @contextmanager
    def _history(self, minio: Minio, settings: Settings) -> Iterator[tuple[Varve, Load, str]]:
        bucket = minio.new_bucket()
        all_settings = {**minio.settings(), "bucket.url": f"s3://{bucket}", **settings}
        with self._new_broker(VARVE, all_settings) as broker:
            assert isinstance(broker, Varve)
            broker.start()
            with run_load(broker, TOPIC, HISTORY) as load:
                yield broker, load, bucket

    def _evict_and_read(self, broker: Varve, load: Load, record_count: int) -> float:
        before = broker.metrics()[_IN_BUCKET]
        load.step("produce", record_count)
        _await_eviction(broker, before + record_count * HISTORY.record_bytes)
        os.sync()
        return record_count * HISTORY.record_bytes / 1e6 / load.step("fetch")["seconds"]

    def _cold_read(self, minio: Minio) -> Samples:
        method, known = self._method, set[str]()
        with self._history(minio, _EVICT_AT_ONCE) as (broker, load, bucket):
            for _ in range(method.run_count):
                yield (
                    VARVE,
                    "cold_mb_per_s",
                    self._evict_and_read(broker, load, method.record_count),
                )
                objects = minio.objects(bucket)
                new = {k: size for k, size in objects.items() if k not in known and "blobs/" in k}
                known.update(new)
                yield PLAIN_DOWNLOAD, "cold_mb_per_s", _download(minio, bucket, new)

    def _delayed_cold_read(self, minio: Minio) -> Samples:
        with FaultProxy(minio.port) as proxy:
            proxy.rule = lambda _: time.sleep(_DELAY_S)
            settings = {**_EVICT_AT_ONCE, "bucket.endpoint": proxy.endpoint}
            with self._history(minio, settings) as (broker, load, _):
                rate = self._evict_and_read(broker, load, self._method.record_count // 2)
        yield VARVE, "delayed_mb_per_s", rate
        yield GOAL, "delayed_mb_per_s", 100

    def _latency(self, minio: Minio) -> Samples:
        """Takes short runs of the steady load: alone, beside uploads, and beside a cold read."""
        method = self._method
        self._notes.append(
            "tiering: for p99, MinIO and the cold reader take only idle CPU, and MinIO no disk."
        )
        with self._history(minio, {}) as (broker, history, _), ThreadPoolExecutor(1) as pool:
            _lower_priority(history.pid)
            segment = {"segment.bytes": str(method.record_count * HISTORY.record_bytes // 16)}
            _configure(broker, {"remote.log.copy.disable": "true", **segment})
            history.step("produce", 2 * method.record_count)
            os.sync()
            with run_load(broker, "steady", STEADY) as load:
                load.step("run", 8 * method.latency_run_ms)
                for _ in range(16):
                    p99_ms = load.step("run", method.latency_run_ms)["p99_ms"]
                    yield VARVE_BASELINE, "upload_p99_ms", p99_ms
                    yield VARVE_BASELINE, "cold_p99_ms", p99_ms
                _configure(
                    broker, {"remote.log.copy.disable": "false", "local.retention.bytes": "0"}
                )
                size = 1.9 * method.record_count * HISTORY.record_bytes
                yield from self._runs(
                    broker,
                    load,
                    "upload_p99_ms",
                    _PUTS,
                    lambda: broker.metrics()[_IN_BUCKET] > size,
                )
                reading = pool.submit(history.step, "fetch")
                yield from self._runs(broker, load, "cold_p99_ms", _GETS, reading.done)
                reading.result()

    def _runs(
        self, broker: Varve, load: Load, figure: str, counter: str, is_done: Callable[[], bool]
    ) -> Samples:
        """Counts only the runs in which `counter` rose."""
        deadline = time.monotonic() + _PATIENCE_S
        while not is_done():
            if time.monotonic() > deadline:
                raise BenchError(f"the work beside {figure} has not ended in {_PATIENCE_S} s")
            before = broker.metrics()[counter]
            p99_ms = load.step("run", self._method.latency_run_ms)["p99_ms"]
            if broker.metrics()[counter] > before:
                yield VARVE, figure, p99_ms


# They take minutes, so they run only when they are named.
WORKLOADS = {"tiering": Tiering.with_minio, "tiering-extents": Tiering.extents}
