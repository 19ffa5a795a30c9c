import shutil
import subprocess

import pytest

from tools.toolbox import ROOT


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, cwd="/", check=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["tset"], "there is no command 'tset'"), (["test", "unti"], "there is no suite 'unti'")],
)
def test_a_mistyped_word_is_named(arguments, message):
    result = run(ROOT / "dev", *arguments)
    assert result.returncode == 1
    assert message in result.stderr


def test_help_describes_every_suite():
    suites = run(ROOT / "dev", "test", "?").stderr.rpartition(": ")[2].split()
    assert "clients" in suites
    assert set(suites) <= set(run(ROOT / "dev", "help").stdout.split())


@pytest.mark.parametrize("failing", ["nothing", "lint", "test"])
def test_ci_runs_every_step_and_fails_if_one_does(tmp_path, failing):
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    (tmp_path / "dev").write_text(f'#!/bin/sh\necho "ran $1"; [ "$1" != {failing} ]\n')
    (tmp_path / "dev").chmod(0o755)
    result = run("bash", tmp_path / ".ci/run")
    assert {"ran lint", "ran test"} <= set(result.stdout.splitlines())
    assert (result.returncode == 0) == (failing == "nothing")
