"""The two brokers. KAFKA_PORT names a Kafka that `python -m tests.differential.brokers` keeps."""

import os
import shutil
from types import SimpleNamespace

import pytest

from tests.differential.brokers import KAFKA_SETTINGS, VARVE_SETTINGS, QuickKafka
from tools.brokers import LOOPBACK


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    if port := os.environ.get("KAFKA_PORT"):
        yield SimpleNamespace(host=LOOPBACK, port=int(port))
        return
    with QuickKafka(tmp_path_factory.mktemp("kafka"), KAFKA_SETTINGS) as started:
        yield started
    shutil.rmtree(started.data_dir)


@pytest.fixture
def varve(start_broker):
    return start_broker(VARVE_SETTINGS)
