"""Runs `varved`, or a one-node Apache Kafka, on loopback for a test or a benchmark.

    with Varve(folder, {"num.partitions": 4}) as broker:
        connect(broker.bootstrap)
        broker.kill()
        broker.start()  # Same ports, same data.

A broker dies with the thread that started it, so an interrupted run leaves nothing behind.
"""

import base64
import fcntl
import functools
import http.client
import os
import random
import re
import signal
import socket
import ssl
import struct
import subprocess
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from tools import toolbox

Settings = Mapping[str, str | int | bool]
_AnyBroker = TypeVar("_AnyBroker", bound="Broker")

LOOPBACK = "127.0.0.1"
_START_TIMEOUT_S = 300
_STOP_TIMEOUT_S = 120
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")
_ports_given: set[int] = set()


class BrokerError(Exception):
    """A broker did not start, ended badly, or logged a sanitizer's report."""


@functools.cache
def _port_locks() -> int:
    """A process holds the byte at each of its ports' numbers, until it ends."""
    toolbox.cache_dir().mkdir(parents=True, exist_ok=True)
    return os.open(toolbox.cache_dir() / "ports.lock", os.O_RDWR | os.O_CREAT, 0o600)


def free_port() -> int:
    """Returns an unused port that neither a client nor a parallel test takes in a restart.

    So it is below the ephemeral range, and locked.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                fcntl.lockf(_port_locks(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        _ports_given.add(port)
        return port


def tied_to_caller(command: Sequence[str]) -> list[str]:
    """Wraps a command so that its process is killed when the thread that starts it ends."""
    return ["setpriv", "--pdeathsig", "KILL", *command]


def varved_path() -> Path:
    """Returns the binary under test: VARVED, or else the release build."""
    return Path(os.environ.get("VARVED") or toolbox.ROOT / "build/release/varved").resolve()


class Broker(ABC):
    """One broker process. `settings` and `data_dir` may be changed while it is stopped."""

    name: str
    _clean_exit_codes: tuple[int, ...] = (0,)

    def __init__(self, folder: Path, settings: Settings | None, host: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()
        self.data_dir = self.folder / "data"
        self.log_path = self.folder / f"{self.name}.log"
        self.settings = dict(settings or {})
        self.host = host
        self.port = free_port()
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def command(self) -> list[str]:
        """Prepares any files that a start needs, and returns its command line."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @property
    def bootstrap(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def send_signal(self, number: int) -> None:
        self._started().send_signal(number)

    def start(self) -> float:
        """Starts the process and waits until it serves. Returns how many seconds that took."""
        if self._process is not None:
            raise BrokerError(f"{self.name} is already started")
        command = tied_to_caller(self.command())
        began = time.monotonic()
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,  # So that Ctrl-C reaches only the caller, who stops it.
            )
        while not self._is_ready():
            waited_s = time.monotonic() - began
            if self._process.poll() is not None or waited_s > _START_TIMEOUT_S:
                raise self._failure(f"did not become ready (status {self._end(signal.SIGKILL)})")
            time.sleep(max(0.001, waited_s / 50))  # Keeps the result within 2%.
        return time.monotonic() - began

    def stop(self) -> None:
        """Sends SIGTERM. Raises BrokerError unless the process was alive and ends cleanly."""
        self._end_expecting(signal.SIGTERM, self._clean_exit_codes)

    def kill(self) -> None:
        """Sends SIGKILL. Raises BrokerError if the process had already ended."""
        self._end_expecting(signal.SIGKILL, (-signal.SIGKILL,))

    def restart(self) -> None:
        self.stop()
        self.start()

    def log_text(self) -> str:
        """Returns all that the broker has logged, over all its starts."""
        return self.log_path.read_text(errors="replace")

    def resident_bytes(self) -> int:
        return self._proc_number("status", "VmRSS") * 1024

    def peak_resident_bytes(self) -> int:
        return self._proc_number("status", "VmHWM") * 1024

    def written_bytes(self) -> int:
        """Returns how much the process has sent, or left to be sent, to storage."""
        return self._proc_number("io", "write_bytes")

    def cpu_seconds(self) -> float:
        """Returns the user and system time of all threads."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def __enter__(self: _AnyBroker) -> _AnyBroker:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self.stop()

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise BrokerError(f"{self.name} is not started")
        return self._process

    def _end(self, signal_number: int) -> int:
        process = self._started()
        self._process = None
        process.send_signal(signal_number)
        try:
            return process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise self._failure(f"did not stop in {_STOP_TIMEOUT_S} s") from None

    def _end_expecting(self, signal_number: int, exit_codes: Sequence[int]) -> None:
        was_alive = self._started().poll() is None
        exit_code = self._end(signal_number)
        if _SANITIZER_REPORT.search(self.log_text()):
            raise self._failure("logged a sanitizer's report")
        if not was_alive:
            raise self._failure(f"had ended by itself with status {exit_code}")
        if exit_code not in exit_codes:
            raise self._failure(f"ended with status {exit_code}")

    def _failure(self, what: str) -> BrokerError:
        text = self.log_text()
        report = _SANITIZER_REPORT.search(text)
        start = text.rfind("\n", 0, report.start()) + 1 if report else max(0, len(text) - 4000)
        return BrokerError(f"{self.name} {what}. From {self.log_path}:\n{text[start:][:8000]}")

    def _proc_number(self, file: str, field: str) -> int:
        lines = Path(f"/proc/{self.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))

    def _setting_lines(self) -> list[str]:
        return [
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in self.settings.items()
        ]


class Varve(Broker):
    name = "varved"

    def __init__(
        self,
        folder: Path,
        settings: Settings | None = None,
        *,
        host: str = LOOPBACK,
        binary: Path | None = None,
        open_files_max: int | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        """`launcher` is a command, such as `nsenter ...`, that replaces itself with the rest."""
        super().__init__(folder, settings, host)
        self.binary = binary or varved_path()
        self.open_files_max = open_files_max
        self.launcher = list(launcher)
        self.arguments: list[str] = []  # Added to the end of the command line.
        self.admin_port = free_port()
        self.admin_tls: ssl.SSLContext | None = None  # Turns on TLS there, and trusts the broker.

    def command(self) -> list[str]:
        if not self.binary.exists():
            raise BrokerError(f"{self.binary} does not exist: run ./dev build, or set VARVED")
        limit = ["prlimit", f"--nofile={self.open_files_max}"] if self.open_files_max else []
        # A launcher that changes credentials undoes the first tie to the caller.
        launcher = [*self.launcher, *tied_to_caller([])] if self.launcher else []
        command = [*launcher, *limit, str(self.binary), "--data-dir", str(self.data_dir)]
        admin = f"{'https://' if self.admin_tls else ''}{LOOPBACK}:{self.admin_port}"
        command += ["--listen", self.bootstrap, "--admin", admin]
        for line in self._setting_lines():
            command += ["--set", line]
        return command + self.arguments

    def admin_get(self, path: str) -> tuple[int, str]:
        """Returns the status and body of a page on the admin port."""
        connection = http.client.HTTPConnection(LOOPBACK, self.admin_port, timeout=30)
        if self.admin_tls is not None:
            connection = http.client.HTTPSConnection(
                LOOPBACK, self.admin_port, timeout=30, context=self.admin_tls
            )
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metrics(self) -> dict[str, float]:
        """Returns each sample of /metrics, by its name with labels as the page writes them."""
        status, page = self.admin_get("/metrics")
        if status != http.HTTPStatus.OK:
            raise self._failure(f"answered /metrics with status {status}")
        samples = (line.rpartition(" ") for line in page.splitlines() if line and line[0] != "#")
        return {name: float(value) for name, _, value in samples}

    def _is_ready(self) -> bool:
        try:
            return self.admin_get("/ready")[0] == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False


class Kafka(Broker):
    """One KRaft node, with the heap and collector of Kafka's own start script."""

    name = "kafka"
    _clean_exit_codes = (0, 128 + signal.SIGTERM)
    _JVM_OPTIONS = (
        "-Xms1G",
        "-Xmx1G",
        "-server",
        "-XX:+UseG1GC",
        "-XX:MaxGCPauseMillis=20",
        "-XX:InitiatingHeapOccupancyPercent=35",
        "-XX:+ExplicitGCInvokesConcurrent",
        "-XX:MaxInlineLevel=15",
        "-Djava.awt.headless=true",
        "-Dlog4j2.level=WARN",
    )

    def __init__(
        self, folder: Path, settings: Settings | None = None, *, host: str = LOOPBACK
    ) -> None:
        super().__init__(folder, settings, host)
        self.controller = f"{LOOPBACK}:{free_port()}"

    def command(self) -> list[str]:
        java = [toolbox.require_program("java"), "-cp"]
        java.append(toolbox.java_class_path(toolbox.KAFKA_BROKER))
        config = self.folder / "server.properties"
        config.write_text("\n".join([*self._one_node_lines(), *self._setting_lines(), ""]))
        if not (self.data_dir / "meta.properties").exists():
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
            subprocess.run([*java, *tool, f"--config={config}"], check=True, stdout=subprocess.PIPE)
        return [*java, *self._JVM_OPTIONS, "kafka.Kafka", str(config)]

    def _one_node_lines(self) -> list[str]:
        return [
            "process.roles=broker,controller",
            "node.id=1",
            f"controller.quorum.voters=1@{self.controller}",
            "controller.listener.names=CONTROLLER",
            f"listeners=PLAINTEXT://{self.bootstrap},CONTROLLER://{self.controller}",
            f"advertised.listeners=PLAINTEXT://{self.bootstrap}",
            f"log.dirs={self.data_dir}",
            "offsets.topic.replication.factor=1",
            "transaction.state.log.replication.factor=1",
            "transaction.state.log.min.isr=1",
            "share.coordinator.state.topic.replication.factor=1",
            "share.coordinator.state.topic.min.isr=1",
        ]

    def _is_ready(self) -> bool:
        api_versions_request = struct.pack(">ihhih", 10, 18, 0, 1, -1)
        try:
            with socket.create_connection((self.host, self.port), timeout=5) as connection:
                connection.sendall(api_versions_request)
                return connection.recv(1) != b""
        except OSError:
            return False
