"""Runs a consumer again after the errors that its client leaves to the caller."""

import re
import subprocess

_BROKER_WENT = re.compile(
    rb"not.?coordinat|not the correct coordinator"
    rb"|load in progress|still loading offsets"
    rb"|\bEOF$|closed (network )?connection|connection re(set|fused)|ECONNREFUSED|broken pipe"
    rb"|broker not connected",
    re.IGNORECASE | re.MULTILINE,
)


def consume(driver, cluster, topic, group, count, is_over):
    """A run that begins after the last disturbance has no excuse."""
    while not is_over.is_set():
        try:
            return driver.consume(cluster, topic, group, count)
        except subprocess.CalledProcessError as failure:
            if not _BROKER_WENT.search(failure.stderr):
                raise
        group += "+"  # A new one, which has neither offsets nor a member that never left.
    return driver.consume(cluster, topic, group, count)
