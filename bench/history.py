"""The history workloads: snapshot and fork, look-up by key, and a restore from MinIO."""

import http.client
import json
import os
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.compaction import KEYED, NewBroker, Samples
from bench.driver import BenchError, Shape, run_load, usage_when_quiet
from bench.report import GOAL, READ, SCAN, VARVE, VARVE_BASELINE
from bench.workloads import seconds_to_first_answer
from tools.brokers import LOOPBACK, Settings, Varve
from tools.minio import Minio, is_cloud_variable

TOPIC = "history"
BULK = Shape("bulk", producers=1, partitions=1, record_bytes=1000)
LARGE_KEYED = Shape("keyed", producers=1, partitions=1, record_bytes=1000)

_PATIENCE_S = 600
_POLL_S = 0.1


@dataclass(frozen=True)
class Method:
    record_count: int
    key_count: int
    lookup_count: int
    restored_key_count: int  # Each is written twice. The smaller size has a tenth of them.
    run_count: int


FULL = Method(10_000_000, 10_000_000, 1000, 1_000_000, 5)
QUICK = Method(100_000, 100_000, 50, 50_000, 1)


class _Admin:
    """The admin API, on a connection that stays open."""

    def __init__(self, broker: Varve) -> None:
        self._connection = http.client.HTTPConnection(LOOPBACK, broker.admin_port, _PATIENCE_S)

    def close(self) -> None:
        self._connection.close()

    def post(self, path: str, body: dict[str, str]) -> tuple[float, Any]:
        """Returns the seconds that it took, and the reply."""
        content = json.dumps(body).encode()
        began = time.monotonic()
        self._connection.request("POST", path, content, {"Content-Type": "application/json"})
        reply = self._connection.getresponse()
        text = reply.read()
        seconds = time.monotonic() - began
        if reply.status != http.HTTPStatus.OK:
            raise BenchError(f"POST {path} gave status {reply.status}: {text!r}")
        return seconds, json.loads(text)


def _stored_bytes(broker: Varve) -> int:
    """Of a stopped broker, so that the databases hold all. The journal's files only get reused."""
    files = (each for each in broker.data_dir.rglob("*") if each.parent.name != "journal")
    return sum(each.stat().st_size for each in files if each.is_file())


class History:
    def __init__(
        self, new_broker: NewBroker, method: Method, folder: Path, notes: list[str]
    ) -> None:
        self._new_broker = new_broker
        self._method = method
        self._folder = folder
        self._notes = notes

    @contextmanager
    def _broker(self, settings: Settings) -> Iterator[Varve]:
        with self._new_broker(VARVE, settings) as broker:
            assert isinstance(broker, Varve)
            broker.start()
            yield broker

    def snapshot_and_fork(self) -> Samples:
        method = self._method
        with self._broker({}) as broker:
            with run_load(broker, TOPIC, BULK) as load:
                load.step("produce", method.record_count)
                os.sync()
                usage_when_quiet(broker)
                read_ms = load.step("fetch")["seconds"] * 1000 / 100
            self._notes.append("history: reading 1% is a hundredth of a read of the whole topic.")
            for verb, path in (("snapshot", "/v1/snapshots"), ("fork", f"/v1/topics/{TOPIC}/fork")):
                broker.stop()
                before = _stored_bytes(broker)
                broker.start()
                usage_when_quiet(broker)
                with closing(_Admin(broker)) as admin:
                    for run in range(method.run_count):
                        seconds, _ = admin.post(path, {"name": f"{verb}{run}"})
                        yield VARVE, f"{verb}_ms", seconds * 1000
                broker.stop()
                added_bytes = max(_stored_bytes(broker) - before, 0) / method.run_count
                broker.start()
                yield READ, f"{verb}_ms", read_ms
                yield VARVE, f"{verb}_added_kib", added_bytes / 1024
                yield GOAL, f"{verb}_added_kib", 1024

    def lookup(self) -> Samples:
        key_count = self._method.key_count
        with self._broker({"log.cleaner.backoff.ms": 100}) as broker:
            with run_load(broker, TOPIC, KEYED) as load:
                load.step("fill", key_count)
                load.step("compact")
                deadline = time.monotonic() + _PATIENCE_S
                while load.step("first")["offset"] != key_count:
                    if time.monotonic() > deadline:
                        raise BenchError(f"varved has not compacted the log in {_PATIENCE_S} s")
                    time.sleep(_POLL_S)
                os.sync()
                usage_when_quiet(broker)
                scans_s = []
                for _ in range(2):  # The faster one counts.
                    began = time.monotonic()
                    load.step("check", key_count)
                    scans_s.append(time.monotonic() - began)
                yield SCAN, "lookup_ms", min(scans_s) * 1000
            with closing(_Admin(broker)) as admin:
                first_s, *later_s = (
                    self._look_up(admin) for _ in range(1 + self._method.lookup_count)
                )
        yield VARVE, "lookup_ms", statistics.median(later_s) * 1000
        self._notes.append(
            f"history-lookup: the first look-up took {first_s * 1000:.1f} ms, and the slowest "
            f"later one {max(later_s) * 1000:.1f} ms."
        )

    def _look_up(self, admin: _Admin) -> float:
        key_count = self._method.key_count
        number = random.SystemRandom().randrange(key_count)
        seconds, reply = admin.post(f"/v1/topics/{TOPIC}/lookup", {"key": f"{number:010}"})
        if not reply["record"] or reply["record"]["offset"] != key_count + number:
            raise BenchError(f"the look-up of key {number} gave {reply}")
        return seconds

    def restore(self) -> Samples:
        for variable in [each for each in os.environ if is_cloud_variable(each)]:
            del os.environ[variable]
        count = self._method.restored_key_count
        with (
            tempfile.TemporaryDirectory(prefix="bench-minio-", dir=self._folder) as folder,
            Minio(Path(folder).resolve()) as minio,
        ):
            for side, key_count in ((VARVE_BASELINE, count // 10), (VARVE, count)):
                for seconds in self._restores(minio, key_count):
                    yield side, "restore_s", seconds

    def _restores(self, minio: Minio, key_count: int) -> Iterator[float]:
        """The topic has three segments at any size, so the metadata is the same."""
        settings = {**minio.settings(), "bucket.url": f"s3://{minio.new_bucket()}"}
        with self._broker(settings) as broker:
            with run_load(broker, TOPIC, LARGE_KEYED) as load:
                load.step("fill", key_count)
            with closing(_Admin(broker)) as admin:
                admin.post("/v1/restore-point", {})
            broker.arguments = ["--restore"]
            for _ in range(self._method.run_count):
                broker.kill()
                shutil.rmtree(broker.data_dir)
                os.sync()
                yield seconds_to_first_answer(broker)
            with run_load(broker, TOPIC, LARGE_KEYED) as load:
                load.step("check", key_count)


# They take minutes, so they run only when they are named.
WORKLOADS = {
    "history": History.snapshot_and_fork,
    "history-lookup": History.lookup,
    "history-restore": History.restore,
}
