"""Counts what a cluster asks of etcd and the bucket, at several sizes, and prints a table.

./dev build && ./dev python -m bench.cluster_costs
"""

import re
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import Producer

from bench.driver import BenchError
from bench.report import format_number
from tools.cluster import Cluster
from tools.etcd import Etcd
from tools.fault_proxy import FaultProxy, Request
from tools.minio import Minio

SIZES = ((3, 1000), (3, 10_000), (10, 10_000))  # Brokers, and partitions.
TOPIC_PARTITION_COUNT = 1000
IDLE_S = 10
WRITING_S = 60  # Two checkpoints.
RECORDS_PER_S = 2000

_PATIENCE_S = 300
_ETCD_SERIES = {
    "etcd requests": r'grpc_server_msg_received_total\{[^}]*"etcdserverpb\.(?:KV|Lease)"[^}]*\}',
    "etcd bytes in": r"etcd_network_client_grpc_received_bytes_total",
    "etcd bytes out": r"etcd_network_client_grpc_sent_bytes_total",
}

Counts = dict[str, float]


class Meter:
    """Reads etcd's own counters, and counts the requests that pass a proxy to the bucket."""

    def __init__(self, etcd: Etcd, proxy: FaultProxy) -> None:
        self._etcd = etcd
        self._requests: list[tuple[str, int]] = []
        proxy.rule = self._note

    def measure(self, work: Callable[[], object]) -> Counts:
        before, began = self._read_etcd(), time.monotonic()
        self._requests.clear()
        work()
        counts: Counts = {"seconds": time.monotonic() - began}
        counts |= {name: value - before[name] for name, value in self._read_etcd().items()}
        requests = self._requests.copy()
        counts |= Counter(kind for kind, _ in requests)
        return counts | {"bucket bytes in": sum(size for _, size in requests)}

    def _note(self, request: Request) -> None:
        folder = re.search(r"/(wal|manifests|blobs)/", request.target)
        kind = f"PUT {folder[1]}/" if folder and request.method == "PUT" else "other requests"
        self._requests.append((kind, len(request.body)))

    def _read_etcd(self) -> Counts:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self._etcd.url}/metrics") as response:
            page = response.read().decode()
        return {
            name: sum(map(float, re.findall(rf"(?m)^{pattern} (\S+)$", page)))
            for name, pattern in _ETCD_SERIES.items()
        }


def _create(cluster: Cluster, topics: list[str]) -> None:
    for name in topics:
        cluster.call("POST", "/v1/topics", {"name": name, "partition_count": TOPIC_PARTITION_COUNT})
    cluster.settle()


def _write(cluster: Cluster, topics: list[str]) -> None:
    """Goes round all partitions, at a fixed rate."""
    failures: list[object] = []
    settings = {"bootstrap.servers": cluster.bootstrap, "enable.idempotence": True, "linger.ms": 20}
    reports = {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
    producer = Producer(settings | reports)
    began = time.monotonic()
    for number in range(RECORDS_PER_S * WRITING_S):
        partition, topic = divmod(number, len(topics))
        producer.produce(topics[topic], bytes(200), partition=partition % TOPIC_PARTITION_COUNT)
        producer.poll(max(0.0, began + number / RECORDS_PER_S - time.monotonic()))
    if producer.flush(_PATIENCE_S) or failures:
        raise BenchError(f"writes to the cluster failed: {failures[:1]}")


def _lose_a_broker(cluster: Cluster) -> None:
    cluster.brokers[-1].kill()
    cluster.settle()


def _per_second(counts: Counts) -> Counts:
    return {name: value / counts["seconds"] for name, value in counts.items() if name != "seconds"}


def measure(broker_count: int, partition_count: int) -> Iterator[tuple[str, Counts]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-costs-")))
        etcd = stack.enter_context(Etcd(folder / "etcd"))
        minio = stack.enter_context(Minio(folder / "minio"))
        proxy = stack.enter_context(FaultProxy(minio.port))
        meter = Meter(etcd, proxy)
        cluster = stack.enter_context(Cluster(folder, etcd, minio, minio.settings(proxy.endpoint)))
        cluster.add_brokers(broker_count)
        topics = [f"t{each}" for each in range(partition_count // TOPIC_PARTITION_COUNT)]
        yield "Creating", meter.measure(lambda: _create(cluster, topics))
        yield "Idle, a second", _per_second(meter.measure(lambda: time.sleep(IDLE_S)))
        yield "Writing, a second", _per_second(meter.measure(lambda: _write(cluster, topics)))
        stored = etcd.pairs(cluster.prefix)
        held: Counts = {"etcd bytes": sum(len(key) + len(value) for key, value in stored.items())}
        held["largest broker's MiB"] = max(e.resident_bytes() for e in cluster.running) / 2**20
        yield "Held", held
        yield "Losing a broker", meter.measure(lambda: _lose_a_broker(cluster))
        for each in cluster.running:
            each.kill()


def main() -> int:
    rows: dict[tuple[str, str], dict[tuple[int, int], float]] = {}
    for size in SIZES:
        for phase, counts in measure(*size):
            print(size, phase, counts, file=sys.stderr, flush=True)
            for name, value in counts.items():
                rows.setdefault((phase, name), {})[size] = value
    print("| | |", *(f"{brokers} brokers, {count:,} partitions |" for brokers, count in SIZES))
    print("|---|---|" + "--:|" * len(SIZES))
    for (phase, name), values in rows.items():
        print(f"| {phase} | {name} |", *(f"{format_number(values.get(e, 0))} |" for e in SIZES))
    return 0


if __name__ == "__main__":
    sys.exit(main())
