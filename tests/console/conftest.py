"""Fixtures for tests of the web console, in one headless Chromium, against a real `varved`."""

import os

import pytest

from tools import chromium, toolbox

pytest.register_assert_rewrite("tests.console.support")

from tests.console.support import Console  # noqa: E402


@pytest.fixture(scope="session")
def browser():
    try:
        chromium.find()
    except toolbox.ToolboxError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    with chromium.launch() as launched:
        yield launched


@pytest.fixture
def open_console(browser):
    """Gives a function that makes a Console for a broker. A fault in its page fails the test."""
    made = []

    def open_for(broker):
        made.append(Console(browser, broker))
        return made[-1]

    yield open_for
    for each in made:
        each.page.close()
    assert [fault for each in made for fault in each.faults] == []


@pytest.fixture
def console(varve, open_console):
    return open_console(varve)
