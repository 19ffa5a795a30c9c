import socket

import pytest

pytest.register_assert_rewrite("tests.cli.running")

from tests.cli.running import Runner, runner_of  # noqa: E402


@pytest.fixture
def run():
    """Runs `varve` with no broker: its URL is a port that is held, but refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield Runner(f"http://127.0.0.1:{held.getsockname()[1]}")


@pytest.fixture
def cli(varve):
    """Runs `varve` against the test's broker."""
    return runner_of(varve)
