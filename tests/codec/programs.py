"""Runs the two sides that the tests compare: Varve's probe, and Kafka's own classes."""

import json
import subprocess
from pathlib import Path

from tests.clients.support import choose_seed
from tools import toolbox

SEED = choose_seed() % 2**63

CURRENT_KAFKA = (
    f"org.apache.kafka:kafka-group-coordinator:{toolbox.KAFKA_VERSION}",
    f"org.apache.kafka:kafka-transaction-coordinator:{toolbox.KAFKA_VERSION}",
    f"org.apache.kafka:kafka-clients:{toolbox.KAFKA_VERSION}",
)
# The last release that has the low versions which Kafka 4 dropped.
OLDER_KAFKA = ("org.apache.kafka:kafka-clients:3.9.1",)


def _run(command, lines):
    text = "".join(f"{line}\n" for line in lines)
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def probe(commands):
    """Returns the answer to each command. probe.c lists them."""
    answers = _run([toolbox.ROOT / "build/asan/tests/codec_probe"], commands)
    assert len(answers) == len(commands)
    return [json.loads(answer) for answer in answers]


def oracle(name, *arguments, lines=(), kafka=toolbox.KAFKA_CLIENTS):
    """Returns the lines that one of this folder's Java programs prints."""
    class_path = toolbox.java_program(Path(__file__).parent / f"{name}.java", kafka)
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", class_path]
    return _run(["java", *options, name, *map(str, arguments)], lines)
