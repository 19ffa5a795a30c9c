"""The cluster workload: failover, drain, latency and request cost, on etcd and MinIO."""

import itertools
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaError, Message, Producer

from bench.compaction import Samples
from bench.driver import BenchError, Shape, run_load
from bench.report import GOAL, VARVE, VARVE_BASELINE
from tools.cluster import Cluster
from tools.etcd import Etcd
from tools.minio import Minio

NAME = "cluster"
LEASE_S = 5
COMMIT_INTERVAL_MS = 50
PACED = Shape("paced", producers=4, partitions=10, record_bytes=200, rate=1000)
BULK = Shape("bulk", producers=1, partitions=3, record_bytes=1000)

_PATIENCE_S = 120


@dataclass(frozen=True)
class Method:
    run_count: int
    run_s: int
    record_count: int  # In the large topic.


FULL = Method(3, 10, 1_000_000)
QUICK = Method(1, 1, 20_000)


def _p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


class _Probe:
    """Writes to each of three partitions every 10 ms, and notes when each write is acknowledged."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.latencies_s: list[float] = []
        self._topic = topic
        self._times: list[list[float]] = [[], [], []]
        self._errors: list[KafkaError] = []
        self._stopping = threading.Event()
        self._producer = Producer(
            {
                "bootstrap.servers": cluster.bootstrap,
                "enable.idempotence": True,
                "linger.ms": 0,
                "log_level": 2,
            }
        )

    def longest_pause_s(self) -> float:
        pairs = (pair for times in self._times for pair in itertools.pairwise(times))
        return max(after - before for before, after in pairs)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._write()
        self._flush()
        self.latencies_s.clear()
        thread = threading.Thread(target=self._run)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()
        self._flush()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._write()
            due = time.monotonic() + 0.01
            while (left_s := due - time.monotonic()) > 0:
                self._producer.poll(max(left_s, 0.001))

    def _write(self) -> None:
        for partition in range(len(self._times)):
            noted = partial(self._note, time.monotonic(), partition)
            self._producer.produce(self._topic, b"x" * 200, partition=partition, on_delivery=noted)

    def _note(self, sent: float, partition: int, error: KafkaError | None, _: Message) -> None:
        if error is not None:
            self._errors.append(error)
        self._times[partition].append(time.monotonic())
        self.latencies_s.append(time.monotonic() - sent)

    def _flush(self) -> None:
        if self._producer.flush(_PATIENCE_S) or self._errors:
            raise BenchError(f"writes to the cluster failed: {self._errors[:1]}")


def _pause_s(cluster: Cluster, topic: str, event: Callable[[], object]) -> float:
    probe = _Probe(cluster, topic)
    with probe.running():
        time.sleep(0.5)
        event()
        cluster.settle()
        time.sleep(0.5)
    return probe.longest_pause_s()


def _latency(cluster: Cluster, method: Method) -> Samples:
    for _ in range(method.run_count):
        probe = _Probe(cluster, "small")
        puts_s = []
        end = time.monotonic() + method.run_s
        with probe.running():
            while (began := time.monotonic()) < end:
                cluster.minio.call("PUT", f"/{cluster.bucket}/probe/{began}", body=bytes(1500))
                puts_s.append(time.monotonic() - began)
                time.sleep(COMMIT_INTERVAL_MS / 1000)
        yield VARVE, "cluster_p99_ms", 1000 * _p99(probe.latencies_s)
        yield GOAL, "cluster_p99_ms", COMMIT_INTERVAL_MS + 3000 * _p99(puts_s)


def _journal_puts(cluster: Cluster, method: Method) -> Samples:
    def count() -> float:
        return sum(each.metrics()["varve_stream_puts_total"] for each in cluster.running)

    for side, partition_count in ((VARVE_BASELINE, 10), (VARVE, 1000)):
        shape = replace(PACED, partitions=partition_count)
        with run_load(cluster.running[0], f"paced-{partition_count}", shape) as load:
            before, began = count(), time.monotonic()
            load.step("run", 1000 * method.run_s)
            yield side, "cluster_puts_per_s", (count() - before) / (time.monotonic() - began)


def _drains(cluster: Cluster, method: Method, topic: str, figure: str) -> Samples:
    for run in range(method.run_count):
        path = f"/v1/cluster/brokers/{run % 3 + 1}/drain"
        yield VARVE, figure, _pause_s(cluster, topic, partial(cluster.call, "POST", path))
        yield GOAL, figure, 1
        cluster.call("DELETE", path)
        cluster.settle()


def _failovers(cluster: Cluster, method: Method) -> Samples:
    for run in range(method.run_count):
        victim = cluster.brokers[run % 3]  # The oldest, so it is the controller too.
        yield VARVE, "cluster_failover_s", _pause_s(cluster, "small", victim.kill)
        yield GOAL, "cluster_failover_s", LEASE_S + 2
        victim.start()
        cluster.settle()


def measure(method: Method, parent: Path, varved: Path, settings: dict[str, str]) -> Samples:
    own = {"cluster.lease.ms": LEASE_S * 1000, "cluster.commit.interval.ms": COMMIT_INTERVAL_MS}
    with (
        tempfile.TemporaryDirectory(prefix="bench-cluster-", dir=parent) as folder,
        Etcd(Path(folder, "etcd")) as etcd,
        Minio(Path(folder, "minio")) as minio,
        Cluster(Path(folder), etcd, minio, {**own, **settings}) as cluster,
    ):
        for _ in range(3):
            broker = cluster.new_broker()
            broker.binary = varved
            broker.start()
        cluster.call("POST", "/v1/topics", {"name": "small", "partition_count": 3})
        cluster.settle()
        yield from _latency(cluster, method)
        yield from _failovers(cluster, method)
        yield from _drains(cluster, method, "small", "cluster_drain_s")
        with run_load(cluster.running[0], "large", BULK) as load:
            load.step("produce", method.record_count)
        yield from _drains(cluster, method, "large", "cluster_large_drain_s")
        yield from _journal_puts(cluster, method)
