"""Drives the load program, varve-load, and samples the broker around each of its steps."""

import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bench import machine
from tools import toolbox
from tools.brokers import Broker, tied_to_caller

PROGRAM = toolbox.ROOT / "build/release/bench/varve-load"

_QUIET_WINDOW_S = 0.5
_QUIET_CPU_S = 0.05
_QUIET_WRITTEN_BYTES = 256 * 1024  # An idle Kafka writes a little metadata twice a second.
_QUIET_WAIT_S_MAX = 10


class BenchError(Exception):
    """The run cannot give a true figure."""


@dataclass(frozen=True)
class Shape:
    """A pattern of the load program, and its dimensions."""

    pattern: str
    producers: int
    partitions: int
    record_bytes: int
    write_records: int = 1
    rate: int = 1
    consumers: int = 1
    is_compressible: bool = False
    is_java: bool = False  # Then JavaLoad.java runs it, on Kafka's own client.

    def program(self) -> list[str]:
        if not self.is_java:
            return [str(PROGRAM)]
        class_path = toolbox.java_program(toolbox.ROOT / "bench/JavaLoad.java")
        options = ["-Xms512m", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        return ["java", *options, "-XX:+UseSerialGC", "-cp", class_path, "JavaLoad"]

    def arguments(self) -> list[str]:
        return [
            f"--producers={self.producers}",
            f"--partitions={self.partitions}",
            f"--record-bytes={self.record_bytes}",
            f"--write-records={self.write_records}",
            f"--rate={self.rate}",
            *([f"--consumers={self.consumers}"] if self.consumers != 1 else []),
            *(["--compressible"] if self.is_compressible else []),
            self.pattern,
        ]


@dataclass(frozen=True)
class Usage:
    """What a broker has spent."""

    cpu_s: float
    written_bytes: int
    read_bytes: int  # From the disk, so not from the page cache.

    @staticmethod
    def of(broker: Broker) -> "Usage":
        return Usage(
            machine.cpu_seconds(broker.pid), broker.written_bytes(), machine.read_bytes(broker.pid)
        )

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.cpu_s - earlier.cpu_s,
            self.written_bytes - earlier.written_bytes,
            self.read_bytes - earlier.read_bytes,
        )


def usage_when_quiet(broker: Broker) -> Usage:
    """Waits out the work that a broker put off, so that it counts with the step that caused it.

    The quiet spell that ends the wait is left out, since its cost is that of idling.
    """
    deadline = time.monotonic() + _QUIET_WAIT_S_MAX
    usage = Usage.of(broker)
    while time.monotonic() < deadline:
        time.sleep(_QUIET_WINDOW_S)
        later = Usage.of(broker)
        spent = later.since(usage)
        if spent.cpu_s <= _QUIET_CPU_S and spent.written_bytes <= _QUIET_WRITTEN_BYTES:
            break
        usage = later
    return usage


class Load:
    """A running load program. It reports its own errors, and gives up on a silent broker."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.pid = process.pid
        self._process = process
        self._steps = process.stdin
        self._answers = process.stdout

    def step(self, verb: str, amount: int = 0) -> dict[str, float]:
        with suppress(BrokenPipeError):  # The missing answer tells of it.
            self._steps.write(f"{verb} {amount}\n")
            self._steps.flush()
        return self.read_answer()

    def read_answer(self) -> dict[str, float]:
        line = self._answers.readline()
        if not line:
            raise self._failure()
        return {name: float(value) for name, value in json.loads(line).items()}

    def finish(self) -> None:
        """Has the program read back and check every record that it has not yet seen."""
        self._steps.close()
        if self._process.wait() != 0:
            raise self._failure()

    def _failure(self) -> BenchError:
        return BenchError(f"the load program ended with status {self._process.wait()}")


@contextmanager
def run_load(broker: Broker, topic: str, shape: Shape, *extra: str) -> Iterator[Load]:
    """Yields a load that is set up on a new topic. At the end its records are checked."""
    command: Sequence[str] = [
        *shape.program(),
        f"--bootstrap={broker.bootstrap}",
        f"--topic={topic}",
        *extra,
        *shape.arguments(),
    ]
    process = subprocess.Popen(
        tied_to_caller(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    try:
        load = Load(process)
        load.read_answer()
        yield load
        load.finish()
    finally:
        process.kill()
        process.wait()
