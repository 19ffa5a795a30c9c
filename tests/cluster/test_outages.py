"""etcd and the bucket as they are run in earnest, and when they are away."""

import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.clients.drivers import prepared
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.confluent import new_producer, produce_all
from tests.cluster.support import create_topic, numbered, read_values
from tools.brokers import BrokerError
from tools.certificates import Authority
from tools.etcd import Etcd
from tools.link import Link
from tools.minio import Minio

BUDGET = 32 << 20


@pytest.mark.parametrize("away", ["etcd", "minio"])
def test_writes_wait_in_bounded_memory_and_then_resume(open_cluster, new_folder, away):
    with (
        prepared(Etcd, new_folder()) as etcd,
        prepared(Minio, new_folder()) as minio,
        open_cluster(1, {"memory.bytes": BUDGET}, etcd, minio) as cluster,
    ):
        create_topic(cluster, "t", 16)
        values = {each: [b"%7d" % at * 100_000 for at in range(6)] for each in range(16)}
        outcomes = []
        producers = [new_producer(cluster) for _ in values]
        for partition, producer in enumerate(producers):
            produce_all(producer, "t", {partition: [b"first"]})
        getattr(cluster, away).kill()
        for partition, producer in enumerate(producers):
            for value in values[partition]:
                producer.produce(
                    "t", value, partition=partition, on_delivery=lambda e, _: outcomes.append(e)
                )
        broker = cluster.brokers[0]
        deadline = time.monotonic() + 4  # Two leases.
        while time.monotonic() < deadline:
            assert sum(each.poll(0.01) for each in producers) == 0
            assert broker.metrics()['varve_memory_used_bytes{pool="requests"}'] <= BUDGET
        assert (
            "waiting for etcd" if away == "etcd" else "wait for the bucket"
        ) in broker.log_text()

        getattr(cluster, away).start()
        assert sum(each.flush(PATIENCE_S) for each in producers) == 0
        assert outcomes == [None] * 16 * 6
        assert read_values(cluster, "t", 16) == {at: [b"first", *values[at]] for at in values}


def test_the_loss_of_any_etcd_member_is_outlived(open_cluster, new_folder):
    members = [prepared(Etcd, new_folder()) for _ in range(3)]
    with ExitStack() as stack:
        for each in members:
            each.members = members
            each.launch()
            stack.callback(each.kill)
        for each in members:
            each.await_ready()
        urls = ",".join(each.url for each in members)
        settings = {"cluster.etcd": urls, "cluster.lease.ms": 10_000}
        cluster = stack.enter_context(open_cluster(2, settings, members[0]))
        create_topic(cluster, "t", 2)
        producer = new_producer(cluster)
        for at, each in enumerate(members):
            each.kill()
            produce_all(producer, "t", numbered(2, at, at + 1))
            create_topic(cluster, f"made-without-{at}", 1)
            each.start()
        assert read_values(cluster, "t", 2) == numbered(2, 0, 3)


def test_a_watch_that_missed_a_compaction_catches_up(open_cluster, etcd):
    with Link(etcd.port) as link, open_cluster(1, {"cluster.lease.ms": 60_000}) as cluster:
        behind = cluster.new_broker({"cluster.etcd": link.url})
        behind.start()
        cluster.call("POST", "/v1/cluster/brokers/2/drain")
        cluster.settle()
        link.divert(1)  # No server has that port.
        cluster.call("POST", "/v1/topics", {"name": "missed", "partition_count": 1})
        etcd.put("/elsewhere", b"")
        etcd.call("kv/compaction", {"revision": str(etcd.revision())})
        link.divert(etcd.port)

        def names():
            return [each["name"] for each in cluster.call("GET", "/v1/topics", via=behind)["items"]]

        wait_until(lambda: "missed" in names(), "the topic")
        assert "Starting afresh" not in behind.log_text()


def test_etcd_with_tls_and_a_login(open_cluster, new_folder, tmp_path):
    authority = Authority(tmp_path)
    server = authority.issue("/CN=etcd")
    client = authority.issue("/O=Varve")  # etcd's gateway refuses a common name beside a login.
    flags = ["--cert-file", server.certificate, "--key-file", server.key, "--client-cert-auth"]
    flags += ["--trusted-ca-file", authority.certificate, "--bcrypt-cost", "4"]
    context = ssl.create_default_context(cafile=authority.certificate)
    context.load_cert_chain(client.certificate, client.key)
    settings = {
        "cluster.etcd.ca.file": authority.certificate,
        "cluster.etcd.certificate.file": client.certificate,
        "cluster.etcd.key.file": client.key,
        "cluster.etcd.user": "root",
        "cluster.etcd.password": "sesame-42",
    }
    with prepared(Etcd, new_folder(), list(map(str, flags)), context) as etcd:
        etcd.call("auth/user/add", {"name": "root", "password": "sesame-42"})
        etcd.call("auth/user/grant", {"user": "root", "role": "root"})
        etcd.call("auth/enable", {})
        with open_cluster(1, settings, etcd) as cluster:
            create_topic(cluster, "t", 1)
            producer = new_producer(cluster)
            produce_all(producer, "t", numbered(1, 0, 1))
            etcd.kill()  # It forgets the tokens that it gave.
            etcd.launch()
            produce_all(producer, "t", numbered(1, 1, 2))
            assert read_values(cluster, "t", 1) == numbered(1, 0, 2)

            for wrong, cause in [
                ({"cluster.etcd.password": "guessed-17"}, "invalid user ID or password"),
                ({"cluster.etcd.ca.file": Authority(tmp_path).certificate}, "certificate"),
            ]:
                with pytest.raises(BrokerError, match=cause) as caught:
                    cluster.new_broker(wrong | {"cluster.join.timeout.ms": 300}).start()
                assert "guessed-17" not in str(caught.value)
                assert "sesame-42" not in str(caught.value)


def test_a_broker_that_stops_without_a_handover_loses_nothing(open_cluster, new_folder):
    with (
        prepared(Minio, new_folder()) as minio,
        open_cluster(2, minio=minio) as cluster,
        ThreadPoolExecutor() as pool,
    ):
        create_topic(cluster, "t", 4)
        producer = new_producer(cluster)
        produce_all(producer, "t", numbered(4, 0, 10))
        minio.kill()
        producing = pool.submit(produce_all, producer, "t", numbered(4, 10, 20))
        broker = cluster.brokers[1]
        wait_until(lambda: broker.metrics()["varve_stream_stalled"], "the writes to stall")
        stopping = pool.submit(broker.stop)
        wait_until(lambda: "cannot pass all" in broker.log_text(), "the handover to fail")
        minio.start()
        stopping.result()
        producing.result()
        assert read_values(cluster, "t", 4) == numbered(4, 0, 20)
