"""The client tests trust these checks to notice a broker that ends badly."""

import os
import signal
import subprocess
import sys

import pytest

from tools.brokers import BrokerError, Varve, free_port
from tools.toolbox import ROOT

# Answers /ready as varved does, and runs ON_TERM on SIGTERM.
FAKE = """#!{python}
import http.server, os, signal, sys
class Ready(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
signal.signal(signal.SIGTERM, lambda *_: exec({on_term!r}))
host, port = sys.argv[sys.argv.index("--admin") + 1].split(":")
http.server.HTTPServer((host, int(port)), Ready).serve_forever()
"""


def fake_broker(folder, on_term="os._exit(0)", text=FAKE):
    binary = folder / "fake"
    binary.write_text(text.format(python=sys.executable, on_term=on_term))
    binary.chmod(0o755)
    return Varve(folder, binary=binary)


def test_a_clean_broker_restarts_and_is_gone_afterwards(tmp_path):
    with fake_broker(tmp_path) as broker:
        broker.kill()
        broker.start()
        broker.restart()
        pid = broker.pid
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(
    "report",
    [
        "==1==ERROR: LeakSanitizer: detected memory leaks",
        "WARNING: ThreadSanitizer: data race",
        "a.c:1:2: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizer_report_fails_even_a_clean_exit(tmp_path, report):
    broker = fake_broker(tmp_path, f"print({report!r}, flush=True); os._exit(0)")
    broker.start()
    with pytest.raises(BrokerError, match=report):
        broker.stop()


def test_a_bad_exit_status_fails(tmp_path):
    broker = fake_broker(tmp_path, "os._exit(3)")
    broker.start()
    with pytest.raises(BrokerError, match="ended with status 3"):
        broker.stop()


def test_a_kill_does_not_hide_an_earlier_end(tmp_path):
    broker = fake_broker(tmp_path)
    broker.start()
    os.kill(broker.pid, signal.SIGKILL)
    os.waitid(os.P_PID, broker.pid, os.WEXITED | os.WNOWAIT)
    with pytest.raises(BrokerError, match="had ended by itself"):
        broker.kill()


def test_a_failed_start_shows_the_log(tmp_path):
    broker = fake_broker(tmp_path, text="#!/bin/sh\necho the reason; exit 1")
    with pytest.raises(BrokerError, match=r"(?s)status 1.*the reason"):
        broker.start()


def test_two_processes_are_never_given_the_same_port():
    """A port is unbound until its broker starts, and during a restart."""
    own = {free_port() for _ in range(600)}
    script = "from tools.brokers import free_port; print(*(free_port() for _ in range(600)))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)
    assert len(own | set(map(int, printed.split()))) == 1200
