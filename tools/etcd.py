"""Runs etcd on loopback for a test or a benchmark, and talks to it through its JSON gateway."""

import base64
import http.client
import json
import os
import ssl
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tools import toolbox
from tools.brokers import LOOPBACK, free_port, tied_to_caller

_START_TIMEOUT_S = 120


class EtcdError(Exception):
    """etcd did not start, or refused a request."""


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Etcd:
    """One member. Its data stays through `kill` and `start`.

    `flags` are added to its command line. With `tls`, this client's context, it speaks HTTPS.
    """

    def __init__(
        self, folder: Path, flags: Sequence[str] = (), tls: ssl.SSLContext | None = None
    ) -> None:
        self._program = toolbox.require_program("etcd")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        self.name = f"m{self.port}"
        self.peer_url = f"http://{LOOPBACK}:{free_port()}"
        self.members = [self]
        self.token: str | None = None
        self._flags = list(flags)
        self._tls = tls
        self._process: subprocess.Popen[bytes] | None = None

    def launch(self) -> None:
        command = [str(self._program), "--name", self.name, "--data-dir", "data", *self._flags]
        command += ["--listen-client-urls", self.url, "--advertise-client-urls", self.url]
        command += ["--listen-peer-urls", self.peer_url]
        command += ["--initial-advertise-peer-urls", self.peer_url, "--initial-cluster"]
        command += [",".join(f"{each.name}={each.peer_url}" for each in self.members)]
        command += ["--heartbeat-interval", "50", "--election-timeout", "500"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ETCD_")}
        with (self.folder / "etcd.log").open("ab") as log:
            self._process = subprocess.Popen(
                tied_to_caller(command),
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def await_ready(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._is_ready():
            if self._process is None or self._process.poll() or time.monotonic() > deadline:
                self.kill()
                log = (self.folder / "etcd.log").read_text()
                raise EtcdError(f"etcd did not start:\n{log[-4000:]}")
            time.sleep(0.05)

    def start(self) -> None:
        self.launch()
        self.await_ready()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        self._process = None

    def __enter__(self) -> "Etcd":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def call(self, path: str, request: Mapping[str, object]) -> dict[str, Any]:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=10)
        if self._tls is not None:
            connection = http.client.HTTPSConnection(
                LOOPBACK, self.port, timeout=10, context=self._tls
            )
        try:
            headers = {"Authorization": self.token} if self.token else {}
            connection.request("POST", f"/v3/{path}", json.dumps(request), headers)
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        if response.status != http.HTTPStatus.OK:
            raise EtcdError(f"{path}: {response.status} {content!r}")
        reply: dict[str, Any] = json.loads(content)
        return reply

    def pairs(self, prefix: str) -> dict[str, bytes]:
        """Returns the keys that begin with `prefix`, without it, and their values."""
        span = {"key": _encode(prefix.encode()), "range_end": _encode(prefix.encode() + b"\xff")}
        found = {}
        for each in self.call("kv/range", span).get("kvs", []):
            key = base64.b64decode(each["key"]).decode().removeprefix(prefix)
            found[key] = base64.b64decode(each.get("value", ""))
        return found

    def put(self, key: str, value: bytes) -> None:
        self.call("kv/put", {"key": _encode(key.encode()), "value": _encode(value)})

    def revision(self) -> int:
        return int(self.call("maintenance/status", {})["header"]["revision"])

    def _is_ready(self) -> bool:
        try:
            return "leader" in self.call("maintenance/status", {})
        except (OSError, http.client.HTTPException, EtcdError):
            return False
