"""Runs a cluster on loopback. As a program: etcd, MinIO and three brokers, until Ctrl-C."""

import contextlib
import json
import secrets
import signal
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from tools.brokers import LOOPBACK, BrokerError, Settings, Varve
from tools.etcd import Etcd
from tools.minio import Minio
from tools.toolbox import ToolboxError

_SETTLE_TIMEOUT_S = 120


class Cluster:
    """Brokers with a bucket and a prefix in etcd of their own. To a client it is like a broker."""

    def __init__(
        self, folder: Path, etcd: Etcd, minio: Minio, settings: Settings | None = None
    ) -> None:
        self.folder = folder
        self.etcd = etcd
        self.minio = minio
        self.bucket = minio.new_bucket()
        self.prefix = f"/{secrets.token_hex(4)}/"
        self.settings = {
            **minio.settings(),
            "bucket.url": f"s3://{self.bucket}/varve",
            "cluster.etcd": etcd.url,
            "cluster.etcd.prefix": self.prefix,
            **(settings or {}),
        }
        self.brokers: list[Varve] = []

    def new_broker(self, settings: Settings | None = None) -> Varve:
        """Returns one that is not started. Its node.id is its place in `brokers`, from 1."""
        number = len(self.brokers) + 1
        own = {"node.id": number, "cluster.peer.listener": f"{LOOPBACK}:0", **(settings or {})}
        self.brokers.append(Varve(self.folder / f"broker-{number}", self.settings | own))
        return self.brokers[-1]

    def add_brokers(self, count: int) -> None:
        for _ in range(count):
            self.new_broker().start()

    @property
    def running(self) -> list[Varve]:
        return [each for each in self.brokers if each.is_started]

    @property
    def bootstrap(self) -> str:
        return ",".join(each.bootstrap for each in self.brokers)

    def broker_of(self, node_id: int) -> Varve:
        return self.brokers[node_id - 1]

    def call(self, method: str, path: str, body: object = None, via: Varve | None = None) -> Any:
        """Calls the admin API of one broker. Raises HTTPError unless that works."""
        request = urllib.request.Request(
            f"http://{LOOPBACK}:{(via or self.running[0]).admin_port}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"},
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=_SETTLE_TIMEOUT_S) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            error.msg = f"{method} {path}: {error.read().decode(errors='replace')}"
            raise

    def leaders(self, topic: str) -> list[int | None]:
        page = self.call("GET", f"/v1/topics/{topic}/partitions?limit=1000")
        return [each["leader"] for each in page["items"]]

    def settle(self) -> None:
        """Waits until the running brokers agree that all logs are led, and evenly spread."""
        deadline = time.monotonic() + _SETTLE_TIMEOUT_S
        while not all(self._is_settled(each) for each in self.running):
            if time.monotonic() > deadline:
                raise BrokerError(f"the cluster does not settle: {self.call('GET', '/v1/cluster')}")
            time.sleep(0.05)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.ExitStack() as stack:
            for each in self.brokers:
                stack.push(each)

    def _is_settled(self, via: Varve) -> bool:
        try:
            status = self.call("GET", "/v1/cluster", via=via)
        except OSError:
            return False
        brokers = status["brokers"]
        if status["leaderless_count"] or status["isolated"] or len(brokers) != len(self.running):
            return False
        serving = [each for each in brokers if each["state"] == "serving"]
        counts = [each["partition_count"] for each in serving]
        return max(counts, default=9) - min(counts, default=0) <= 1 and all(
            each["state"] == "draining" and each["partition_count"] + each["coordinator_count"] == 0
            for each in brokers
            if each not in serving
        )


def _serve(folder: Path) -> None:
    with (
        Etcd(folder / "etcd") as etcd,
        Minio(folder / "minio") as minio,
        Cluster(folder, etcd, minio, {"num.partitions": 6}) as cluster,
    ):
        cluster.add_brokers(3)
        print(f"Clients:  {cluster.bootstrap}")
        for each in cluster.brokers:
            print(f"Broker {each.settings['node.id']}: http://{LOOPBACK}:{each.admin_port}", end="")
            print(f"  (pid {each.pid}, log {each.log_path})")
        print(f"etcd:     {etcd.url}\nMinIO:    {minio.endpoint}")
        print("Ctrl-C stops them, and deletes their data.", flush=True)
        while True:  # signal.pause would miss a signal that came just before it.
            time.sleep(0.5)


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="varve-cluster-") as folder:
            _serve(Path(folder))
    except KeyboardInterrupt:
        return 0
    except (BrokerError, ToolboxError) as error:
        print(f"dev: {error}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
