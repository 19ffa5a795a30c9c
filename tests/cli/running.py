"""Runs `varve`, with pipes or on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from dataclasses import dataclass
from enum import IntEnum

from tests.clients.support import PATIENCE_S
from tools.brokers import tied_to_caller, varved_path

HOSTILE = "<b>\"'$(x)`\x1b[2J\x1b]0;title\x07\x9b31m\u202e\n%s é"
HOSTILE_SHOWN = "<b>\"'$(x)`\\x1b[2J\\x1b]0;title\\x07\\u009b31m\\u202e\\n%s é"
_ACTS_ON_A_TERMINAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]")
_PROGRESS = re.compile(rb"\r[^\r\n\x1b]*\x1b\[K")
_SANITIZER_STATUS = 99  # The default, 1, has a meaning here.


class Status(IntEnum):
    DONE = 0
    ANSWER_IS_NO = 1
    BAD_INPUT = 2
    UNREACHABLE = 3
    NOT_FOUND = 4
    DENIED = 5
    CONFLICT = 6
    NOT_CONFIRMED = 7
    FAILED = 8
    INTERRUPTED = 130


def varve_path():
    return varved_path().with_name("varve")


def is_inert(text):
    return not _ACTS_ON_A_TERMINAL.search(text)


@dataclass
class Result:
    output: bytes
    stderr: str

    @property
    def stdout(self):
        return self.output.decode()

    @property
    def lines(self):
        return self.stdout.splitlines()

    @property
    def rows(self):
        """The cells of each line."""
        return [re.split("  +", line.strip()) for line in self.lines]

    @property
    def json(self):
        return json.loads(self.output)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.output.splitlines()]


class Runner:
    """Calling it runs `varve` against `url`, and checks the exit status."""

    def __init__(self, url, variables=None):
        self.url = url
        self.variables = variables or {}

    def with_variables(self, **variables):
        return Runner(self.url, self.variables | variables)

    def environment(self):
        options = {
            name: f"{os.environ.get(name, '')}:exitcode={_SANITIZER_STATUS}"
            for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")
        }
        return {**os.environ, **options, "TZ": "UTC", "VARVE_URL": self.url, **self.variables}

    def start(self, *arguments, prefix=(), **options):
        words = [each if isinstance(each, bytes) else str(each) for each in arguments]
        command = tied_to_caller([*prefix, str(varve_path()), *words])
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # In a session of its own, it cannot prompt on the terminal of whoever runs the tests.
        options = {**pipes, "start_new_session": True, **options}
        return subprocess.Popen(command, env=self.environment(), **options)

    def __call__(self, *arguments, status=Status.DONE, stdin=b""):
        with self.start(*arguments) as process:
            try:
                data = stdin.encode() if isinstance(stdin, str) else stdin
                output, errors = process.communicate(data, PATIENCE_S)
            finally:
                process.kill()
        result = Result(output, errors.decode())
        assert process.returncode == status, f"{arguments}: {output[-2000:]!r}\n{result.stderr}"
        assert is_inert(result.stderr)
        return result

    def on_terminal(self, *arguments):
        return Terminal(self, arguments)


class Terminal:
    """One run on a pseudo-terminal."""

    def __init__(self, runner, arguments):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 100, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self._process = runner.start(
            *arguments, prefix=["setsid", "--ctty"], start_new_session=False, **streams
        )
        os.close(slave)
        self.received = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._master)

    @property
    def text(self):
        """What it has shown, without the lines of progress."""
        return _PROGRESS.sub(b"", self.received).decode().replace("\r\n", "\n")

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._master)[3] & termios.ECHO)

    def _read(self, deadline):
        ready = select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0]
        assert ready, f"it got no further than {self.received!r}"
        try:
            more = os.read(self._master, 65536)
        except OSError:  # The other side has closed.
            more = b""
        self.received += more
        return more

    def expect(self, text):
        deadline = time.monotonic() + PATIENCE_S
        while text.encode() not in self.received:
            assert self._read(deadline), f"it ended with {self.received!r}"

    def type(self, text):
        os.write(self._master, text.encode())

    def answer(self, prompt, line):
        self.expect(prompt)
        self.type(line + "\n")

    def finish(self, status=Status.DONE):
        deadline = time.monotonic() + PATIENCE_S
        while self._read(deadline):
            pass
        assert self._process.wait(PATIENCE_S) == status, self.text
        assert is_inert(self.text)
        return self.text


def runner_of(broker):
    return Runner(f"http://127.0.0.1:{broker.admin_port}")
