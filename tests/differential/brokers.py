"""The settings of the two brokers.

`python -m tests.differential.brokers [COMMAND...]` starts a Kafka that test runs can share. It
runs COMMAND with KAFKA_PORT set, or else prints that setting and waits for Ctrl-C.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.brokers import Kafka

GROUP_SIZE_MAX = 4
_NEVER_MS = 2_000_000_000

_SHARED = {
    # With one thread, requests on different connections are taken in the order they were sent.
    "num.network.threads": 1,
    # No timer may act within a sequence, as it would not fire at the same step on both sides.
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.session.timeout.ms": 900_000,
    "log.retention.check.interval.ms": _NEVER_MS,
    "offsets.retention.check.interval.ms": _NEVER_MS,
    "producer.id.expiration.check.interval.ms": _NEVER_MS,
    # Limits low enough to reach.
    "group.max.size": GROUP_SIZE_MAX,
    "group.consumer.max.size": GROUP_SIZE_MAX,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
VARVE_SETTINGS = {**_SHARED, "journal.bytes": 32 << 20, "disk.reserve.bytes": 4 << 20}
KAFKA_SETTINGS = {
    **_SHARED,
    "num.io.threads": 1,
    "group.consumer.max.session.timeout.ms": 900_000,
    "group.consumer.assignor.offload.enable": False,
    "group.coordinator.append.linger.ms": 0,
    "controller.quorum.append.linger.ms": 0,
    "log.cleaner.backoff.ms": _NEVER_MS,
}


class QuickKafka(Kafka):
    """Runs are too short to repay the optimising compiler."""

    _JVM_OPTIONS = ("-Xmx1G", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=FATAL")

    def __exit__(self, *_):
        self.kill()  # A clean stop takes seconds, and its data is not wanted.


def main(command):
    with tempfile.TemporaryDirectory() as folder, QuickKafka(Path(folder), KAFKA_SETTINGS) as kafka:
        if command:
            return subprocess.call(command, env={**os.environ, "KAFKA_PORT": str(kafka.port)})
        print(f"KAFKA_PORT={kafka.port}", flush=True)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        signal.sigwait({signal.SIGINT, signal.SIGTERM})
        return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
