import pytest

pytest.register_assert_rewrite("tests.admin.support", "tests.history.support")

from tests.history.support import History  # noqa: E402


@pytest.fixture
def api(varve):
    return History(varve)
