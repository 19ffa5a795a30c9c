"""What a release stored in etcd and in the bucket opens whole.

Each archive in `released/` is a cluster whose only broker was killed, with a stream to replay.
Never change one. When a format gains a version, add another:

    ADD_SAMPLE=NAME ./dev python -m pytest tests/cluster -k its_own_sample
"""

import io
import os
import tarfile
from http import HTTPStatus
from pathlib import Path

import pytest

from tests.clients.drivers import prepared
from tests.clients.support import samples
from tests.history.test_released_history import SETTINGS, start_and_check, write_sample
from tools.minio import Minio

RELEASED = Path(__file__).parent / "released"
BUCKET = "sample"  # etcd names it.


@pytest.fixture
def cluster(open_cluster, new_folder):
    settings = samples.SETTINGS | SETTINGS | {"bucket.url": f"s3://{BUCKET}/varve"}
    with prepared(Minio, new_folder()) as minio, open_cluster(0, settings, minio=minio) as opened:
        minio.call("PUT", f"/{BUCKET}")
        yield opened


def new_broker(cluster):
    """Its start lasts until it leads all partitions, as a single broker's does."""
    broker = cluster.new_broker()
    start = broker.start

    def start_and_settle():
        start()
        if broker.admin_get("/v1/cluster")[0] != HTTPStatus.UNAUTHORIZED:
            cluster.settle()

    broker.start = start_and_settle
    return broker


def dump(cluster, path):
    pairs = cluster.etcd.pairs(cluster.prefix).items()
    files = {f"etcd/{key}": value for key, value in pairs if not key.startswith("w/alive/")}
    for key in cluster.minio.objects(BUCKET):
        files[f"bucket/{key}"] = cluster.minio.call("GET", f"/{BUCKET}/{key}")[0]
    with tarfile.open(path, "x:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def load(cluster, path, *, has_etcd):
    with tarfile.open(path) as archive:
        for member in archive:
            place, _, key = member.name.partition("/")
            content = archive.extractfile(member).read()
            if place == "bucket":
                cluster.minio.call("PUT", f"/{BUCKET}/{key}", body=content)
            elif has_etcd:
                cluster.etcd.put(cluster.prefix + key, content)


def test_this_release_opens_its_own_sample(cluster):
    broker = new_broker(cluster)
    write_sample(broker)
    if name := os.environ.get("ADD_SAMPLE"):
        dump(cluster, RELEASED / f"{name}.tar.xz")
    assert "late" in start_and_check(broker)


@samples.each_archive(RELEASED)
@pytest.mark.parametrize("has_etcd", [True, False], ids=["whole", "bucket-only"])
def test_a_released_cluster_opens(cluster, archive, has_etcd):
    load(cluster, archive, has_etcd=has_etcd)
    broker = new_broker(cluster)
    broker.arguments = [] if has_etcd else ["--restore"]
    assert ("late" in start_and_check(broker)) == has_etcd
