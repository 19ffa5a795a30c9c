"""Fixtures for tests against a real MinIO on loopback. Nothing here can reach another machine."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.clients.support import IS_FULL
from tools import toolbox
from tools.fault_proxy import FaultProxy
from tools.minio import Minio, is_cloud_variable

pytest.register_assert_rewrite("tests.tiering.support")

from tests.tiering.support.probe import Probe  # noqa: E402

MEMORY = "/dev/shm"


@pytest.fixture(autouse=True)
def _no_inherited_cloud(monkeypatch, tmp_path):
    for variable in [each for each in os.environ if is_cloud_variable(each)]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")  # For a test that names none.


def _minio(folder, **options):
    try:
        return Minio(folder, **options)
    except toolbox.ToolboxError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"MinIO is not available: {error}")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """In the short form its data is in memory if there is room, since its syncs take most time."""
    is_small = not IS_FULL and "TEST_STRESS_GB" not in os.environ
    has_room = is_small and Path(MEMORY).is_dir() and shutil.disk_usage(MEMORY).free > 2 << 30
    with (
        TemporaryDirectory(dir=MEMORY if has_room else tmp_path_factory.getbasetemp()) as folder,
        _minio(Path(folder)) as started,
    ):
        yield started


@pytest.fixture
def tls_minio(tmp_path):
    with _minio(tmp_path / "minio", has_tls=True) as started:
        yield started


@pytest.fixture
def bucket(minio):
    """The name of a new bucket."""
    return minio.new_bucket()


@pytest.fixture
def proxy(minio):
    with FaultProxy(minio.port) as started:
        yield started


@pytest.fixture
def new_probe(tmp_path):
    """Gives a function that takes a bucket's URL and settings, and returns a Probe."""
    with ExitStack() as stack:
        yield lambda url, settings: stack.enter_context(Probe(tmp_path, url, settings))


@pytest.fixture
def tiered(minio, bucket):
    """The settings of a broker that moves each record to `bucket` and off its disk at once."""
    return minio.settings() | {
        "bucket.url": f"s3://{bucket}/varve",
        "bucket.upload.interval.ms": 100,
        "log.local.retention.bytes": 0,
    }
