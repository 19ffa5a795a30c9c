"""Fixtures for clusters of real brokers, on a real etcd and MinIO, all on loopback."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.clients.drivers import prepared
from tests.clients.support import IS_FULL
from tests.conftest import VARVE_SETTINGS
from tools.cluster import Cluster
from tools.etcd import Etcd
from tools.minio import Minio, is_cloud_variable

pytest.register_assert_rewrite("tests.cluster.support")

MEMORY = "/dev/shm"
SETTINGS = VARVE_SETTINGS | {
    "cluster.lease.ms": 2000,
    "cluster.commit.interval.ms": 10,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}


@pytest.fixture(scope="session", autouse=True)
def _no_inherited_cloud():
    with pytest.MonkeyPatch.context() as patch:
        for each in list(os.environ):
            if is_cloud_variable(each) or each.startswith("VARVE_"):
                patch.delenv(each)
        yield


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """In the short form servers keep their data in memory, since their syncs take most time."""
    has_room = not IS_FULL and Path(MEMORY).is_dir() and shutil.disk_usage(MEMORY).free > 2 << 30
    with TemporaryDirectory(dir=MEMORY if has_room else tmp_path_factory.getbasetemp()) as root:
        folders = (Path(root, str(each)) for each in range(10_000))
        yield lambda: next(folders)


@pytest.fixture(scope="session")
def etcd(new_folder):
    with prepared(Etcd, new_folder()) as started:
        yield started


@pytest.fixture(scope="session")
def minio(new_folder):
    with prepared(Minio, new_folder()) as started:
        yield started


@pytest.fixture(scope="session")
def open_cluster(etcd, minio, new_folder):
    """Gives a context manager, for a fixture of any scope. A failure shows the logs."""

    @contextmanager
    def opened(broker_count=3, settings=None, etcd=etcd, minio=minio):
        cluster = Cluster(new_folder(), etcd, minio, SETTINGS | (settings or {}))
        try:
            with cluster:
                cluster.add_brokers(broker_count)
                yield cluster
        finally:
            for each in cluster.brokers:
                if each.log_path.exists():
                    print(f"{each.log_path}:\n{each.log_text()[-6000:]}")
            shutil.rmtree(cluster.folder, ignore_errors=True)

    return opened


@pytest.fixture
def new_cluster(open_cluster):
    """Gives a function that takes a count of brokers to start, and their settings."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(open_cluster(*arguments, **options))


@pytest.fixture
def cluster(new_cluster):
    """Three serving brokers."""
    return new_cluster()
