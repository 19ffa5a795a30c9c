"""Runs promtool, and names the files that are shipped for Prometheus and Grafana."""

import os
import subprocess

import pytest

from tools import toolbox

ALERTS = toolbox.ROOT / "monitoring/alerts.yml"
CLUSTER_ALERTS = toolbox.ROOT / "monitoring/cluster-alerts.yml"
DASHBOARD = toolbox.ROOT / "monitoring/dashboard.json"


def promtool(*arguments, page=None):
    """Fails the test if promtool objects. Without promtool it skips, unless CI is set."""
    try:
        program = toolbox.promtool_program()
    except toolbox.MissingProgramError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    result = subprocess.run(
        [program, *arguments], input=page or "", capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
