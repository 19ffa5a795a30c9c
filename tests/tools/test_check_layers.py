import pytest

from tools import toolbox
from tools.check_layers import violations


def check(tmp_path, file, line):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text(f"/* First line. */\n{line}\n")
    return [each.removeprefix(f"{tmp_path}/") for each in violations(tmp_path)]


@pytest.mark.parametrize("header", ['"base/mem.h"', '"log/view.h"', "<sys/uio.h>", "<stdio.h>"])
def test_lower_own_and_system_headers_pass(tmp_path, header):
    assert check(tmp_path, "log/a.c", f"#include {header}") == []


@pytest.mark.parametrize(
    ("own", "line", "used"),
    [
        ("log", '#include "store/store.h"', "store"),
        ("log", "  #  include <store/store.h>", "store"),
        ("log", '#include "../store/store.h"', ".."),
        ("group", '#include "txn/txn.h"', "txn"),
    ],
)
def test_higher_and_sibling_headers_fail(tmp_path, own, line, used):
    expected = f"{own}/a.h:2: `{own}` may not include `{used}`"
    assert check(tmp_path, f"{own}/a.h", line) == [expected]


def test_an_unknown_folder_fails(tmp_path):
    (message,) = check(tmp_path, "misc/a.c", "")
    assert "`misc` is not a layer" in message


def test_the_sources_pass():
    assert list(violations(toolbox.ROOT / "src")) == []
