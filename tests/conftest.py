"""Fixtures for tests against a real `varved`: the one that VARVED names, or the release build.

Each test has brokers of its own. It fails if one of them logs a sanitizer's report, leaks, ends by
itself, or does not stop cleanly on SIGTERM. With --kafka, the tests that need nothing but `broker`
run against one shared Apache Kafka instead, which checks what they expect.
"""

import os
import shutil
import uuid
from contextlib import ExitStack

import pytest

from tools.brokers import Kafka, Varve

pytest.register_assert_rewrite("tests.clients.support")

from tests.clients.support.raw import Connection  # noqa: E402

KAFKA_SETTINGS = {"group.initial.rebalance.delay.ms": 0, "log.retention.check.interval.ms": 100}
# Zeroing a journal of the default size would take most of a short test's time.
VARVE_SETTINGS = {**KAFKA_SETTINGS, "journal.bytes": 8 << 20, "disk.reserve.bytes": 4 << 20}


def pytest_addoption(parser):
    parser.addoption("--kafka", action="store_true", help="test Apache Kafka in place of varved")


@pytest.fixture(autouse=True)
def _no_inherited_settings(monkeypatch):
    for variable in [each for each in os.environ if each.startswith("VARVE_")]:
        monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    settings = {**KAFKA_SETTINGS, "log.initial.task.delay.ms": 0, "offsets.topic.num.partitions": 1}
    with Kafka(tmp_path_factory.mktemp("kafka"), settings) as started:
        yield started


@pytest.fixture
def new_broker(request, tmp_path):
    """Gives a function that takes `Varve`'s settings and options, and returns one not started."""
    if request.config.getoption("--kafka"):
        pytest.skip("needs a broker of its own")
    with ExitStack() as stack:

        def new(settings=None, **options):
            folder = tmp_path / uuid.uuid4().hex[:6]
            made = Varve(folder, {**VARVE_SETTINGS, **(settings or {})}, **options)
            made.log_path.touch()
            # Run in reverse. pytest shows what is printed only if the test failed.
            stack.callback(lambda: shutil.rmtree(made.data_dir, ignore_errors=True))
            stack.callback(lambda: print(f"{made.log_path}:\n{made.log_text()[-4000:]}"))
            return stack.push(made)

        yield new


@pytest.fixture
def start_broker(new_broker):
    """As `new_broker`, but the broker is serving."""

    def start(settings=None, **options):
        made = new_broker(settings, **options)
        made.start()
        return made

    return start


@pytest.fixture
def broker(request):
    """A serving broker. `@pytest.mark.settings({...})` gives it settings."""
    settings = {}
    for mark in reversed(list(request.node.iter_markers("settings"))):
        settings |= mark.args[0]
    if request.config.getoption("--kafka") and not settings:
        return request.getfixturevalue("kafka")
    return request.getfixturevalue("start_broker")(settings)


@pytest.fixture
def varve(broker):
    """`broker`, for a test that restarts it or expects something that only Varve does."""
    if not isinstance(broker, Varve):
        pytest.skip("tests Varve's own behaviour")
    return broker


@pytest.fixture
def raw(broker):
    """A connection to `broker` for hand-made requests."""
    with Connection(broker) as connection:
        yield connection


@pytest.fixture
def name():
    """A name for a topic or a group that no other test uses."""
    return f"t-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def topic(raw, name):
    """The name of a new topic with one partition."""
    raw.create_topic(name)
    return name
