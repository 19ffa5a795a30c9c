"""A broker that must not join says why, and changes nothing."""

import pytest

from tests.cluster.support import create_topic
from tools.brokers import LOOPBACK, BrokerError, Varve, free_port


def refusal(cluster, settings):
    with pytest.raises(BrokerError, match="did not become ready") as caught:
        cluster.new_broker(settings).start()
    return str(caught.value)


def test_a_start_is_refused_by_name(new_cluster):
    cluster = new_cluster(1)
    create_topic(cluster, "t", 1)
    other_bucket = f"s3://{cluster.minio.new_bucket()}/varve"

    assert "node.id 1 is in use" in refusal(cluster, {"node.id": 1})
    text = refusal(cluster, {"bucket.url": other_bucket})
    assert f"bucket.url is {other_bucket}, but the cluster keeps its data in" in text
    assert "start with --restore" in refusal(cluster, {"cluster.etcd.prefix": "/unused/"})
    assert "cluster.etcd needs bucket.url" in refusal(cluster, {"bucket.url": ""})
    assert "a cluster needs S3" in refusal(cluster, {"bucket.url": f"file://{cluster.folder}/b"})
    assert "durability=os is for a single broker" in refusal(cluster, {"durability": "os"})
    nowhere = f"http://{LOOPBACK}:{free_port()}"
    assert nowhere in refusal(cluster, {"cluster.etcd": nowhere, "cluster.join.timeout.ms": 300})

    with Varve(cluster.folder / "single") as single:
        pass
    misplaced = cluster.new_broker()
    misplaced.data_dir = single.data_dir
    with pytest.raises(BrokerError, match="holds a single broker's data"):
        misplaced.start()

    assert cluster.etcd.pairs("/unused/") == {}
    assert [each["node_id"] for each in cluster.call("GET", "/v1/cluster")["brokers"]] == [1]
    assert cluster.leaders("t") == [1]


def test_the_format_rises_only_on_request_and_a_newer_one_is_refused(new_cluster):
    cluster = new_cluster(1)
    key = f"{cluster.prefix}w/format"
    assert cluster.call("POST", "/v1/cluster/upgrade") == {
        "dry_run": False,
        "before": 1,
        "after": 1,
    }
    cluster.brokers[0].stop()
    newer = b"%016x" % 2
    cluster.etcd.put(key, newer)
    assert "the cluster has format 2" in refusal(cluster, {})
    assert cluster.etcd.pairs(key) == {"": newer}
