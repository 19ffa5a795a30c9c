"""The command line, the console and `./dev cluster`."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.cli.running import Status, runner_of
from tests.clients.support.prometheus import CLUSTER_ALERTS
from tests.cluster.support import create_topic
from tests.console.conftest import browser, open_console  # noqa: F401
from tools.brokers import tied_to_caller
from tools.toolbox import ROOT


def test_status_drain_and_upgrade(new_cluster):
    cluster = new_cluster(2)
    create_topic(cluster, "t", 4)
    cli = runner_of(cluster.brokers[1])
    text = cli("cluster", "status").stdout
    assert re.search(rf"1 +serving, controller +{cluster.brokers[0].bootstrap} +- +2 ", text)
    assert re.search(rf"2 +serving +{cluster.brokers[1].bootstrap} +- +2 ", text)

    assert "would pass on the" in cli("cluster", "drain", "1", "--dry-run").stdout
    assert set(cluster.leaders("t")) == {1, 2}
    reply = json.loads(cli("cluster", "drain", "1", "--json").stdout)
    assert reply["cluster"]["brokers"][0]["partition_count"] == 0
    cluster.settle()
    assert re.findall(r"(?m)^ +\d .* B +(\d)$", cli("topic", "describe", "t").stdout) == ["2"] * 4
    assert "no other" in cli("cluster", "drain", "2", status=Status.CONFLICT).stderr
    assert "9" in cli("cluster", "drain", "9", status=Status.NOT_FOUND).stderr

    assert "takes partitions again" in cli("cluster", "drain", "1", "--undo").stdout
    cluster.settle()
    assert set(cluster.leaders("t")) == {1, 2}
    assert "The format stays 1" in cli("cluster", "upgrade").stdout


def test_the_console_shows_and_drains_brokers(new_cluster, open_console):  # noqa: F811
    cluster = new_cluster(2)
    create_topic(cluster, "t", 4)
    console = open_console(cluster.brokers[1])
    console.open("/cluster")
    expect(console.column(2)).to_have_text(["Serving", "Serving"])
    expect(console.column(5)).to_have_text(["2", "2"])
    console.main.get_by_role("button", name="Drain").first.click()
    console.submit("Drain the broker")
    expect(console.column(2)).to_have_text(["Drained", "Serving"])
    expect(console.column(5)).to_have_text(["0", "4"])
    console.click("Resume")
    console.submit("Resume the broker")
    expect(console.column(5)).to_have_text(["2", "2"])
    console.page.goto("about:blank")


def test_the_alerts_and_the_docs_name_the_metrics_that_there_are(new_cluster):
    page = new_cluster(1).brokers[0].admin_get("/metrics")[1]
    described = set(re.findall(r"(?m)^# TYPE (varve_(?:cluster|stream)_\S+)", page))
    assert set(re.findall(r"varve_\w+", CLUSTER_ALERTS.read_text())) < described
    documented = re.findall(r"`(varve_\w+)`", (ROOT / "docs/cluster.md").read_text())
    assert set(documented) == described


@pytest.mark.usefixtures("minio")  # To skip like the others where there is none.
def test_the_trial_cluster_starts_and_leaves_nothing_behind():
    command = tied_to_caller([sys.executable, "-m", "tools.cluster"])
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as trial:
        text = ""
        while "Ctrl-C" not in text and (line := trial.stdout.readline()):
            text += line
        brokers = re.findall(r"pid (\d+), log (\S+)\)", text)
        trial.send_signal(signal.SIGTERM)
        assert trial.wait() == 0
    assert len(brokers) == 3
    assert not any(Path("/proc", pid).exists() or Path(log).exists() for pid, log in brokers)
