"""Small programs that produce and consume with each Kafka client.

    DRIVER produce BOOTSTRAP TOPIC CODEC        Sends the records on standard input.
    DRIVER consume BOOTSTRAP TOPIC GROUP COUNT  Prints COUNT records, commits, and leaves GROUP.

A record is a line of fields with spaces between: partition, key, value, then each header's name and
value. Bytes are `x` and their hex digits, and null is `-`. kcat is driven through its own options.
"""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clients.support import PATIENCE_S
from tests.clients.support.batches import CODECS, Record
from tools import toolbox
from tools.brokers import tied_to_caller

HERE = Path(__file__).parent


def format_line(partition, record):
    fields = [record.key, record.value]
    fields += [each for name, value in record.headers for each in (name.encode(), value)]
    return " ".join(
        [str(partition), *("-" if each is None else f"x{each.hex()}" for each in fields)]
    )


def parse_line(line):
    partition, *fields = line.split()
    key, value, *rest = (None if each == "-" else bytes.fromhex(each[1:]) for each in fields)
    headers = tuple((rest[at].decode(), rest[at + 1]) for at in range(0, len(rest), 2))
    return int(partition), Record(value, key, headers)


def prepared(prepare, *arguments):
    """Calls a function of the toolbox. A missing program skips the test, except in CI."""
    try:
        return prepare(*arguments)
    except toolbox.MissingProgramError as missing:
        if os.environ.get("CI"):
            pytest.fail(f"{missing}, and CI must run every client", pytrace=False)
        pytest.skip(str(missing))


def java_command(main_class):
    class_path = prepared(toolbox.java_program, HERE / "java")
    quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m"]
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *quick_start, quiet, "-cp", class_path, main_class]


def run(command, stdin=b""):
    """Returns what a program prints. Its standard error goes to the test's, and to any failure."""
    try:
        ran = subprocess.run(
            tied_to_caller(command),
            input=stdin,
            capture_output=True,
            timeout=PATIENCE_S,
            check=False,
        )
    except subprocess.TimeoutExpired as hang:
        sys.stderr.write((hang.stderr or b"").decode(errors="replace"))
        raise
    sys.stderr.write(ran.stderr.decode(errors="replace"))
    ran.check_returncode()
    return ran.stdout


class Driver:
    """Records are (partition, Record) pairs."""

    def __init__(self, command, codecs=CODECS):
        self._command = command
        self.codecs = codecs

    def sample(self, partition_count):
        """Returns records of every shape, which compress well enough for any client to bother."""
        binary = random.Random(1).randbytes(200)
        shapes = [
            Record(b"plain " * 100),
            Record(None, b"tombstone " * 60),
            Record(bytes(range(256)) * 4, b"\0\xff\n", (("trace", binary), ("größe", b"\0"))),
            Record("значение ".encode() * 50, "ключ".encode(), (("twice", b"1"), ("twice", b"2"))),
            Record(binary * 500, b"longer than a block of any codec's framing"),
        ]
        numbered = [Record(b"value %d " % each * 60, b"%d" % each) for each in range(150)]
        records = shapes * partition_count + numbered
        return [(at % partition_count, each) for at, each in enumerate(records)]

    def produce(self, broker, topic, codec, records):
        lines = "".join(f"{format_line(*each)}\n" for each in records)
        run([*self._command(), "produce", broker.bootstrap, topic, codec], lines.encode())

    def consume(self, broker, topic, group, count):
        output = run([*self._command(), "consume", broker.bootstrap, topic, group, str(count)])
        return [parse_line(line) for line in output.decode().splitlines()]


class Kcat(Driver):
    """One run of kcat sends to one partition, with the same headers on every record."""

    _HEADERS = (("trace", b"abc"), ("größe", "zwölf".encode()))
    _FIELD, _END = "<field>", "<end>"
    _OUTLAST_LOST_CONNECTIONS = "-E"

    def sample(self, partition_count):
        records = super().sample(partition_count)
        return [(partition, each._replace(headers=self._HEADERS)) for partition, each in records]

    def produce(self, broker, topic, codec, records):
        command = [*self._command(), "-P", "-b", broker.bootstrap, "-t", topic, "-z", codec]
        command += [self._OUTLAST_LOST_CONNECTIONS]
        command += ["-Z", "-K", self._FIELD, "-D", self._END]
        command += [f"-H{name}={value.decode()}" for name, value in self._HEADERS]
        field, end = self._FIELD.encode(), self._END.encode()
        for partition in sorted({partition for partition, _ in records}):
            own = (each for at, each in records if at == partition)
            text = b"".join((each.key or b"") + field + (each.value or b"") + end for each in own)
            run([*command, "-p", str(partition)], text)

    def consume(self, broker, topic, group, count):
        layout = self._FIELD.join(["%p", "%K", "%k", "%S", "%s", "%h"]) + self._END
        command = [*self._command(), "-b", broker.bootstrap, "-G", group, "-c", str(count), "-q"]
        command += [self._OUTLAST_LOST_CONNECTIONS]
        output = run([*command, "-X", "auto.offset.reset=earliest", "-f", layout, topic])
        return [self._parse(each) for each in output.split(self._END.encode())[:-1]]

    def _parse(self, text):
        partition, key_size, key, value_size, value, headers = text.split(self._FIELD.encode())
        pairs = (each.split(b"=") for each in headers.split(b","))
        return int(partition), Record(
            None if value_size == b"-1" else value,
            None if key_size == b"-1" else key,
            tuple((name.decode(), value) for name, value in pairs),
        )


def _python(client):
    return Driver(lambda: [sys.executable, str(HERE / "python_clients.py"), client])


def _go(client):
    return Driver(lambda: [str(prepared(toolbox.go_program, HERE / "go")), client])


def _kafkajs_command():
    modules = prepared(toolbox.node_modules, HERE / "node")
    return ["env", f"NODE_PATH={modules}", "node", str(HERE / "node" / "driver.js")]


DRIVERS = {
    "java": Driver(lambda: java_command("Driver")),
    "confluent-kafka": _python("confluent-kafka"),
    "kcat": Kcat(lambda: [prepared(toolbox.require_program, "kcat")]),
    "kafka-python": _python("kafka-python"),
    "aiokafka": _python("aiokafka"),
    "franz-go": _go("franz-go"),
    "sarama": _go("sarama"),
    "kafka-go": _go("kafka-go"),
    "kafkajs": Driver(_kafkajs_command, ("none", "gzip")),  # Its other codecs are plug-ins.
}
