import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients import drivers
from tools import toolbox


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A Go module, an empty cache, and a `go` that notes each run and fails if main.go is empty."""
    for name in ("main.go", "go.mod", "go.sum"):
        (tmp_path / name).write_text("first")
    script = 'echo >> runs; [ -s main.go ] || { echo no code; exit 1; }; echo built > "$4"'
    (tmp_path / "go").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "go").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


def run_count(module):
    return len((module / "runs").read_text())


def test_a_part_is_built_once_for_each_input(module):
    with ThreadPoolExecutor(4) as pool:
        (program,) = set(pool.map(toolbox.go_program, [module] * 4))
    assert (program.read_text(), run_count(module)) == ("built\n", 1)
    (module / "main.go").write_text("second")
    assert toolbox.go_program(module) != program
    assert run_count(module) == 2


def test_a_failed_build_is_shown_and_not_kept(module):
    (module / "main.go").write_text("")
    for attempt in (1, 2):
        with pytest.raises(toolbox.ToolboxError, match="no code"):
            toolbox.go_program(module)
        assert run_count(module) == attempt


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_program_skips_except_in_ci(module, monkeypatch, ci, outcome):
    (module / "go").unlink()
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="`go`") as caught:
        drivers.prepared(toolbox.go_program, module)
    assert caught.type is outcome.Exception


@pytest.mark.parametrize("file", ["node/package-lock.json", "go/go.mod", "go/go.sum"])
def test_lock_files_name_no_registry(file):
    assert not re.search(r"\w+://", (drivers.HERE / file).read_text())
