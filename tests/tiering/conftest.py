"""Fixtures for tests against a real MinIO on loopback. Nothing here can reach another machine."""

import os
from contextlib import ExitStack

import pytest

from tools import toolbox
from tools.fault_proxy import FaultProxy
from tools.minio import Minio, is_cloud_variable

pytest.register_assert_rewrite("tests.tiering.support")

from tests.tiering.support.probe import Probe  # noqa: E402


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
    with _minio(tmp_path_factory.mktemp("minio")) as started:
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
