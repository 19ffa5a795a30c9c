"""Parsing, help, completion, and what is said when the broker cannot be reached."""

import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.cli.running import Runner, Status, varve_path
from tools.toolbox import ROOT


def commands_under(run, *path):
    """Yields the words and the help page of each command that can be run."""
    page = run(*path, "--help").stdout
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", page, re.MULTILINE)
    if not listed:
        yield path, page
        return
    for name in re.findall(r"^  (\S+)", listed[1], re.MULTILINE):
        yield from commands_under(run, *path, name)


def test_each_command_has_a_valid_example_and_is_in_the_manual(run):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = dict(commands_under(run))
    assert len(commands) > 35
    for path, page in commands.items():
        text, examples = page.split("Examples:\n")
        assert max(len(line) for line in text.splitlines()) <= 80, path
        assert " ".join(path) in manual
        calls = re.findall(r"varve ((?:'.*?'|[^|>)\n])*)", examples.split("\nSee `")[0])
        assert any(" ".join(path) in each for each in calls), path
        for each in calls:
            run(*shlex.split(each), "--help")  # It parses the rest first, and runs nothing.


def test_help_and_version(run):
    assert run("help", "topic", "cut").stdout == run("topic", "cut", "-h").stdout
    assert "Commands:" in run("topic", status=Status.BAD_INPUT).stderr
    assert re.fullmatch(r"varve \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("topci list", "Did you mean `varve topic`?"),
        ("topic descibe t", "Did you mean `varve topic describe`?"),
        ("consume t", "Did you mean `varve topic consume`?"),
        ("topic consume t --folow", "Did you mean --follow?"),
        ("topic list --sort sise", "Did you mean size?"),
        ("topic describe", "TOPIC is missing"),
        ("topic delete '' --yes", "TOPIC: the name is empty"),
        ("topic describe a b", 'unexpected argument "b"'),
        ("topic cut t --partition 0 --from 1", "--to is missing"),
        ("topic cut t --partition 0 --from 2 --to 1", "--to is below --from"),
        ("topic create t --partitions --json", "--partitions needs a value"),
        ("topic create t -p 0", "too small"),
        ("topic create t -p 1.5", "not a whole number"),
        ("topic create t -p 99999999999999999999", "too large"),
        ("topic create t -p 1 -p 2", "given twice"),
        ("topic create t -c retention.ms", "not KEY=VALUE"),
        ("topic create t -c retention.ms=1M", "use m for minutes"),
        ("topic create t -c retention.bytes=1,5GB", "not a size"),
        ("topic create t -c retention.bytes=99999999TiB", "not a size"),
        ("topic delete t --yes=no", "takes no value"),
        ("topic rewind t", "one of --snapshot, --at or --offset"),
        ("topic rewind t --at -1h --snapshot s", "not both"),
        ("topic rewind t --offset 5", "--partition and --offset go together"),
        ("topic rewind t --at -1h --groups", "--groups needs --snapshot"),
        ("topic rewind t --at 15m", "give -15m"),
        ("topic rewind t --at 1700000000", "looks like seconds"),
        ("topic rewind t --at 01/02/2030", "is not a time"),
        ("topic rewind t --at 2030-02-30", "no such time"),
        ("topic consume t --format %q", "%q means nothing"),
        ("topic consume t --group g --from 1", "not both"),
        ("snapshot create s --expire 7", "not a duration"),
        ("acl delete --yes", "give a filter"),
        ("--url ftp://127.0.0.1:1 topic list", "not the URL of an admin port"),
    ],
)
def test_bad_input_is_explained_before_any_request(run, line, message):
    result = run(*shlex.split(line), status=Status.BAD_INPUT)
    assert message in result.stderr
    assert result.stdout == ""


def test_hostile_words_stay_text(run):
    assert "\\x1b" in run("\x1b[2J", status=Status.BAD_INPUT).stderr
    assert "not UTF-8" in run("topic", "create", b"a\xff", status=Status.BAD_INPUT).stderr


BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


@pytest.mark.parametrize(
    ("typed", "understood"),
    [
        ("2030-01-31T14:05:09Z", "2030-01-31T14:05:09Z"),
        ("2030-01-31t14:05:09.999999-05:30", "2030-01-31T19:35:09Z"),
        ("2030-01-31 14:05:09 +0200", "2030-01-31T12:05:09Z"),
        ("2030-01-31 14:05 UTC", "2030-01-31T14:05:00Z"),
        ("2030-01-31 14:05", "2030-01-31T13:05:00Z"),
        ("2030-07-31 14:05:09", "2030-07-31T12:05:09Z"),
        ("2030-01-31", "2030-01-30T23:00:00Z"),
        ("1896098709000", "2030-01-31T14:05:09Z"),
        ("-15m", "(15m ago)"),
        ("-1.5h", "(1h30m ago)"),
        ("-2 days", "(2d ago)"),
    ],
)
def test_the_instant_that_was_understood_is_shown(run, typed, understood):
    in_berlin = run.with_variables(TZ=BERLIN)
    result = in_berlin("topic", "fork", "a", "b", "--at", typed, status=Status.UNREACHABLE)
    assert understood in result.stderr


@pytest.mark.parametrize("typed", ["2030-03-31 02:30", "2030-10-27 02:30"])
def test_a_local_time_within_a_change_of_the_clock_is_refused(run, typed):
    in_berlin = run.with_variables(TZ=BERLIN)
    result = in_berlin("topic", "fork", "a", "b", "--at", typed, status=Status.BAD_INPUT)
    assert "Add a zone" in result.stderr


@pytest.mark.parametrize("line", ["topic list", "topic produce t", "broker status", "bench"])
def test_a_broker_that_is_down_gets_its_address_and_advice(run, line):
    said = run(*line.split(), status=Status.UNREACHABLE).stderr
    assert run.url in said
    assert "Start it with `varved`" in said


def test_a_kafka_port_that_is_down_gets_its_address(run):
    address = run.url.removeprefix("http://")
    said = run("topic", "consume", "t", "--brokers", address, status=Status.UNREACHABLE).stderr
    assert address in said


def test_the_kafka_port_is_not_taken_for_the_admin_port(cli, varve):
    said = cli("--url", varve.bootstrap, "topic", "list", status=Status.UNREACHABLE).stderr
    assert "Is this the admin port" in said


def test_a_silent_broker_shows_progress_and_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        run = Runner(f"http://127.0.0.1:{silent.getsockname()[1]}")
        said = run("topic", "create", "t", "--timeout", "1s", status=Status.UNREACHABLE).stderr
        assert "cannot reach the broker" in said
        with run.on_terminal("topic", "list") as terminal:
            terminal.expect("Waiting for the broker: ")


def test_a_password_in_the_url_is_refused_and_not_shown(run):
    url = run.url.replace("//", "//ann:hunter2@")
    assert "hunter2" not in run("--url", url, "topic", "list", status=Status.BAD_INPUT).stderr


def test_output_that_cannot_be_written_is_a_failure(run):
    with Path("/dev/full").open("wb") as full, run.start("--help", stdout=full) as process:
        assert b"cannot write the output" in process.communicate()[1]
    assert process.returncode == Status.FAILED


_ASK_TO_COMPLETE = {
    "bash": "source <(varve completion bash); COMP_LINE=$LINE COMP_POINT=${#LINE}; _varve; "
    'for each in "${COMPREPLY[@]}"; do eval "printf \'%s\\n\' $each"; done',
    "zsh": "compdef() {}; _describe() { print -rl -- ${${(P)2}%%:*} }; "
    'source <(varve completion zsh); words=("${(@s: :)LINE}"); CURRENT=$#words; _varve',
    "fish": 'varve completion fish | source; complete -C "$LINE" | cut -f 1',
}


@pytest.mark.parametrize("shell", _ASK_TO_COMPLETE)
def test_completion(cli, raw, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    raw.create_topic("orders")
    raw.create_topic("payments")
    for group in ("a $(touch ran) b", "a\x1b[2J"):
        raw.commit(group, "orders", {0: 0})

    def complete(line):
        environment = cli.environment() | {"LINE": line, "HOME": str(tmp_path)}
        environment["PATH"] = f"{varve_path().parent}:{environment['PATH']}"
        command = [shell, "-c", _ASK_TO_COMPLETE[shell]]
        found = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
        return sorted(found.splitlines())

    assert complete("varve to") == ["topic"]
    assert complete("varve --json topic de") == ["delete", "describe"]
    assert complete("varve topic consume orders --fol") == ["--follow"]
    assert complete("varve topic list --sort r") == ["records"]
    assert complete("varve topic consume ") == ["orders", "payments"]
    assert complete("varve group describe a") == ["a $(touch ran) b"]
    assert not (tmp_path / "ran").exists()
