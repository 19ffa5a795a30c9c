"""Certificates and keys, made once for all the tests of a process."""

import pytest

pytest.register_assert_rewrite("tests.security.logins")

from tests.security.issuer import Key  # noqa: E402
from tests.security.logins import Pki, secured  # noqa: E402


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="session")
def token_key(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("issuer"), "first")


@pytest.fixture
def secure(new_broker, pki):
    """Gives a function that takes settings, and starts a broker with a listener of each kind."""
    return lambda settings=None, **options: secured(new_broker, pki, settings, **options)
