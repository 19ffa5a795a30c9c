"""Plays systemd: starts an installed `varved`, and hears what it sends to NOTIFY_SOCKET."""

import os
import socket
import subprocess
import uuid
from collections import defaultdict

from tests.clients.support import PATIENCE_S
from tools.brokers import LOOPBACK, free_port, tied_to_caller


def run(*command, **options):
    words = [str(each) for each in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{words}:\n{done.stdout}{done.stderr}"
    return done.stdout


def read_unit(path):
    """Returns the list of values of each key."""
    values = defaultdict(list)
    for line in path.read_text().splitlines():
        if "=" in line and not line.startswith("#"):
            key, _, value = line.partition("=")
            values[key].append(value)
    return values


class Service:
    def __init__(self, folder):
        self.folder = folder
        self.port, self.admin_port = free_port(), free_port()
        self.process = None
        self._prefix = None
        self._socket = None
        self.listen_at(f"@varve-test-{uuid.uuid4().hex}")

    def listen_at(self, name):
        if self._socket is not None:
            self._socket.close()
        self.socket_name = name
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{name[1:]}" if name[0] == "@" else name)
        self._socket.settimeout(PATIENCE_S)

    def launch(self, installed, *flags, launcher=(), variables=None):
        """Flags move the config file's ports and data to places that are the test's own."""
        self._prefix = installed.prefix
        command = [*launcher, installed.prefix / "bin/varved", "--config", installed.config]
        command += ["--data-dir", self.folder / "data", "--listen", f"{LOOPBACK}:{self.port}"]
        command += ["--admin", f"{LOOPBACK}:{self.admin_port}"]
        command += ["--set=journal.bytes=8MiB", "--set=disk.reserve.bytes=4MiB", *flags]
        environment = {"PATH": os.environ["PATH"], "NOTIFY_SOCKET": self.socket_name}
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                tied_to_caller([str(each) for each in command]),
                env=environment | (variables or {}),
                cwd=self.folder,
                stderr=log,
            )

    def start(self, installed, *flags, **options):
        self.launch(installed, *flags, **options)
        assert self._socket.recv(4096) == b"READY=1"

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0
        assert self.unread_states() == ["STOPPING=1"]

    def unread_states(self):
        states = []
        self._socket.setblocking(False)
        try:
            while True:
                states.append(self._socket.recv(4096).decode())
        except BlockingIOError:
            return states
        finally:
            self._socket.settimeout(PATIENCE_S)

    def log(self):
        return (self.folder / "log").read_text()

    def environment(self):
        """For a shell in which `varve` is the installed one, and reaches this broker."""
        return {
            "PATH": f"{self._prefix / 'bin'}:{os.environ['PATH']}",
            "VARVE_URL": f"http://{LOOPBACK}:{self.admin_port}",
        }

    def varve(self, *arguments, stdin="", **variables):
        environment = self.environment() | variables
        return run("varve", *arguments, input=stdin, env=environment, cwd=self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            print(self.log())  # pytest shows it only if the test failed.
