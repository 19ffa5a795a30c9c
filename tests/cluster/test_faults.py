"""Real clients run through faults of real processes, and a checker reads their history."""

import base64
import json
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from http import HTTPStatus
from urllib.error import HTTPError

import pytest

from tests.clients.drivers import prepared
from tests.clients.support import IS_FULL, seeded_random, wait_until
from tests.clients.support.batches import Record, batch
from tests.clients.support.raw import Connection, produce_fields
from tests.cluster.support import create_topic, lose, read_records
from tests.cluster.support.history import History, Write, check, durable_writes, value_of
from tests.cluster.support.workload import Workload
from tools.etcd import Etcd
from tools.fault_proxy import FaultProxy, Reply
from tools.link import Link
from tools.minio import Minio

DURATION_S = int(os.environ.get("TEST_FAULT_SECONDS") or (1200 if IS_FULL else 0))
LEASE_S = 2
BROKER_COUNT_MAX = 4
# Checkpoints, restore points and sweeps come often, so that faults meet them.
SETTINGS = {"bucket.upload.interval.ms": 1000, "cluster.etcd.compact.interval.ms": 1000}


class Nemesis(ExitStack):
    """Each fault is a method, which returns once it has been undone."""

    FAULTS = ("wipe", "pause", "cut_off", "restart_etcd", "restart_minio", "add", "drain", "stop")

    def __init__(self, cluster, random):
        super().__init__()
        self.cluster = cluster
        self.random = random
        self.links = {}

    def add(self):
        if len(self.cluster.running) == BROKER_COUNT_MAX:
            self._victim_in_touch().stop()
        broker = next((each for each in self.cluster.brokers if not each.is_started), None)
        if broker is None:
            link = self.enter_context(Link(self.cluster.etcd.port))
            broker = self.cluster.new_broker({"cluster.etcd": link.url})
            self.links[broker] = link
        broker.start()

    def wipe(self):
        victims = self.random.sample(self.cluster.running, self.random.choice([1, 1, 2]))
        for each in victims:
            lose(each)
            self._linger(0, 1.5 * LEASE_S)
        for each in victims:
            each.start()

    def pause(self):
        victim = self._victim()
        victim.send_signal(signal.SIGSTOP)
        self._linger(1.5 * LEASE_S, 2.5 * LEASE_S)
        victim.send_signal(signal.SIGCONT)

    def cut_off(self):
        link = self.links[self._victim()]
        link.cut()
        self._linger(0.5 * LEASE_S, 2.5 * LEASE_S)
        link.mend()

    def restart_etcd(self):
        self._restart(self.cluster.etcd)

    def restart_minio(self):
        self._restart(self.cluster.minio)

    def drain(self):
        self.cluster.settle()
        path = f"/v1/cluster/brokers/{self._victim().settings['node.id']}/drain"
        wait_until(lambda: self._is_taken("POST", path), "a drain")
        self.cluster.settle()
        wait_until(lambda: self._is_taken("DELETE", path), "the end of a drain")

    def stop(self):
        self._victim_in_touch().restart()

    def _is_taken(self, method, path):
        """On a loaded machine etcd may be too slow for a while."""
        try:
            return self.cluster.call(method, path)
        except HTTPError as error:
            if error.code != HTTPStatus.SERVICE_UNAVAILABLE:
                raise
            return None

    def _restart(self, server):
        server.kill()
        self._linger(0, 1.5 * LEASE_S)
        server.start()

    def _victim(self):
        return self.random.choice(self.cluster.running)

    def _victim_in_touch(self):
        """One that cannot reach etcd cannot pass its partitions on, and its status says so."""
        victim = self._victim()

        def is_ready():
            with suppress(OSError):
                return victim.admin_get("/ready")[0] == HTTPStatus.OK

        wait_until(is_ready, "a broker to reach etcd")
        return victim

    def _linger(self, least_s, most_s):
        time.sleep(self.random.uniform(least_s, most_s))


@pytest.mark.timeout(DURATION_S + 600)
def test_clients_see_no_fault_in_the_log(open_cluster, new_folder):
    random = seeded_random()
    with (
        prepared(Etcd, new_folder()) as etcd,
        prepared(Minio, new_folder()) as minio,
        ExitStack() as outlasting,
        open_cluster(0, SETTINGS, etcd, minio) as cluster,
    ):
        nemesis = outlasting.enter_context(Nemesis(cluster, random))
        for _ in range(3):
            nemesis.add()
        counts = Counter()
        deadline = time.monotonic() + DURATION_S
        with Workload(cluster, random.getrandbits(32)) as workload:
            while not counts or time.monotonic() < deadline:
                for fault in random.sample(Nemesis.FAULTS, len(Nemesis.FAULTS)):
                    print(time.strftime("%X", time.gmtime()), fault, flush=True)
                    getattr(nemesis, fault)()
                    counts[fault] += 1
                    if random.random() < 0.6:  # Or else the next fault meets the recovery.
                        workload.await_progress()
            cluster.settle()
            workload.await_progress()
            assert workload.finish() == {}
        history = workload.history
        print(f"{dict(counts)}: {len(history.writes)} writes", end=", ")
        print(len(history.transactions), "transactions", end=", ")
        print(sum(each.offset is None for each in durable_writes(history)), "without an offset")
        assert {each.is_committed for each in history.transactions} == {True, False}


def deceiving_rule(cluster, *, has_fence):
    """Tells a broker that its lease goes on, and hides all else that happens in etcd."""
    tail_prefix = f"{cluster.prefix}tail/".encode()

    def rule(request):
        body = json.loads(request.body or "{}")
        if request.target.endswith("/lease/keepalive"):
            result = {"header": {"revision": "1"}, "ID": body["ID"], "TTL": str(LEASE_S)}
            return Reply(200, json.dumps({"result": result}).encode())
        keys = [each.get("request_put", {}).get("key", "") for each in body.get("success", [])]
        if not any(base64.b64decode(each).startswith(tail_prefix) for each in keys):
            return Reply(503)
        if has_fence:
            return None
        body["compare"] = []
        return Reply(200, json.dumps(cluster.etcd.call("kv/txn", body)).encode())

    return rule


def write(raw, history, number):
    data = batch([Record(value_of("writer", number))])
    raw.send("Produce", 9, **produce_fields("t", {0: data}))
    try:
        (result,) = raw.receive().responses[0].partition_responses
    except (OSError, AssertionError):
        return
    if result.error_code == 0:
        history.writes.append(Write("writer", number, 0, result.base_offset))


@pytest.mark.parametrize(
    ("has_fence", "kinds"), [(True, set()), (False, {"lost write", "two values"})]
)
def test_the_checker_catches_a_removed_fence(open_cluster, etcd, has_fence, kinds):
    """The fence is the condition on the transaction that commits a write. A proxy strips it."""
    with Link(etcd.port) as link, FaultProxy(etcd.port) as proxy, open_cluster(0) as cluster:
        proxy.rule = deceiving_rule(cluster, has_fence=has_fence)
        zombie = cluster.new_broker({"cluster.etcd": link.url})
        zombie.start()
        create_topic(cluster, "t", 1)
        heir = cluster.new_broker()
        heir.start()
        cluster.settle()
        assert cluster.leaders("t") == [1]

        def leader():
            return cluster.call("GET", "/v1/topics/t/partitions", via=heir)["items"][0]["leader"]

        history = History()
        with Connection(zombie) as stale, Connection(heir) as fresh:
            write(stale, history, 1)
            link.divert(proxy.server_port)
            wait_until(
                lambda: len(cluster.call("GET", "/v1/cluster", via=heir)["brokers"]) == 1, "a seal"
            )
            wait_until(lambda: leader() == 2 and fresh.fetch("t", 0).error_code == 0, "a takeover")
            write(fresh, history, 2)
            write(stale, history, 3)
        zombie.kill()
        assert [each.number for each in history.writes] == ([1, 2] if has_fence else [1, 2, 3])
        assert check(history, read_records(cluster, "t", 1)).keys() == kinds
