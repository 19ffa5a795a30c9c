"""What each way of installing leaves, and that it works away from the checkout."""

import re
import shlex
import shutil

import pytest

from tests.package.service import read_unit, run
from tools.toolbox import ROOT


def manual(installed, name):
    """The page's text, with single spaces between its words."""
    (page,) = installed.prefix.glob(f"share/man/man?/{name}*")
    run("mandoc", "-T", "lint", "-W", "warning", page)
    return " ".join(re.sub(".\b", "", run("mandoc", "-T", "utf8", "-O", "width=999", page)).split())


def test_the_broker_serves_a_client_and_keeps_its_records(installed, service):
    service.start(installed)
    service.varve("topic", "produce", "greetings", stdin="hello\nagain\n")
    service.stop()
    service.start(installed)
    assert service.varve("topic", "consume", "greetings") == "hello\nagain\n"
    service.stop()
    assert "WARN" not in service.log().upper()


def test_the_programs_and_packages_have_the_projects_version(deb, deb_file, packages):
    version = re.search(r"project\(varve VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    for program in ("varved", "varve"):
        assert run(deb.prefix / "bin" / program, "--version") == f"{program} {version}\n"
    assert run("dpkg-deb", "--field", deb_file, "Version").strip() == version
    assert all(version in each.name for each in packages.iterdir())


def test_the_unit_starts_the_program_where_it_was_installed(deb, tarball, cmake):
    for installed, prefix in ((deb, "/usr"), (tarball, "/usr/local"), (cmake, cmake.prefix)):
        (command,) = read_unit(installed.unit)["ExecStart"]
        expected = [f"{prefix}/bin/varved", "--config", "/etc/varve/varved.conf"]
        assert shlex.split(command) == expected


def test_the_deb_depends_on_what_the_broker_loads_as_it_runs(deb_file):
    depends = run("dpkg-deb", "--field", deb_file, "Depends").split(", ")
    for start in ("libcurl4", "libssl3", "libcjose0", "libevent-openssl", "librdkafka1", "libisal"):
        assert any(each.startswith(start) for each in depends), start


def test_the_debs_files_are_roots_and_only_the_config_is_private(deb_file):
    rows = [line.split() for line in run("dpkg-deb", "--contents", deb_file).splitlines()]
    assert {row[1] for row in rows} == {"root/root"}
    modes = {row[5]: row[0] for row in rows}
    assert modes.pop("./etc/varve/varved.conf") == "-rw-r-----"
    assert set(modes.values()) == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"}
    assert run("dpkg-deb", "--info", deb_file, "conffiles") == "/etc/varve/varved.conf\n"


def test_the_deb_does_not_own_the_data_directory(deb, deb_file):
    (state,) = read_unit(deb.unit)["StateDirectory"]
    assert f"\nlog.dirs = /var/lib/{state}\n" in deb.config.read_text()
    assert "./var/" not in run("dpkg-deb", "--contents", deb_file)


def test_the_brokers_manuals_have_every_flag_and_setting(installed):
    flags, _, settings = run(installed.prefix / "bin/varved", "--help").partition("\nSettings:\n")
    page = manual(installed, "varved.8")
    assert "--data-dir DIR Where to keep the data." in page
    for line in flags.splitlines():
        if line.startswith("  --"):
            assert " ".join(line.split()) in page
    assert "num.partitions=1" in settings
    assert " ".join(settings.split()) in manual(installed, "varved.conf.5")


def test_the_commands_manual_has_the_help_of_every_command(deb):
    page, varve = manual(deb, "varve.1"), deb.prefix / "bin/varve"
    pending, seen = [[]], []
    while pending:
        words = pending.pop()
        seen.append(words)
        text = run(varve, *words, "--help")
        if "\nCommands:\n" in text:
            offers = run(varve, "__complete", *words, "").splitlines()
            pending += [[*words, each.split("\t")[0]] for each in offers]
            continue
        for line in text.splitlines()[:-1]:
            if line not in ("Arguments:", "Flags:", "Examples:"):
                assert " ".join(line.removeprefix("Usage:").split()) in page, words
    assert ["topic", "rewind"] in seen


def test_bash_completes_commands_and_topics(installed, service):
    service.start(installed)
    service.varve("topic", "create", "orders")
    script = 'source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _varve; echo "${COMPREPLY[@]}"'
    file = installed.prefix / "share/bash-completion/completions/varve"
    for line, expected in (("varve sna", "snapshot\n"), ("varve topic consume or", "orders\n")):
        assert run("bash", "-c", script, file, line, env=service.environment()) == expected


@pytest.mark.parametrize(
    ("way", "shell", "path"),
    [
        ("deb", "zsh", "zsh/vendor-completions/_varve"),
        ("tarball", "zsh", "zsh/site-functions/_varve"),
        ("deb", "fish", "fish/vendor_completions.d/varve.fish"),
    ],
)
def test_other_shells_scripts_are_where_they_look(request, way, shell, path):
    prefix = request.getfixturevalue(way).prefix
    assert (prefix / "share" / path).read_text() == run(prefix / "bin/varve", "completion", shell)
    if shutil.which(shell):
        run(shell, "-n", prefix / "share" / path)
