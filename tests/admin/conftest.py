import pytest

pytest.register_assert_rewrite("tests.admin.support")

from tests.admin.support import Api  # noqa: E402


@pytest.fixture
def api(varve):
    return Api(varve)
