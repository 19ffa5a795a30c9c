"""What the broker writes to standard error: its formats, and its rate limit."""

import json
import re
import socket
import subprocess

from tests.clients.support import wait_until
from tests.clients.support.raw import Connection


def send_bad_frames(broker, count):
    for _ in range(count):
        with socket.create_connection((broker.host, broker.port)) as connection:
            connection.sendall(b"\xff\xff\xff\xff" + bytes(8))
            assert connection.recv(1) == b""


def json_lines(broker):
    return [json.loads(line) for line in broker.log_path.read_bytes().decode().splitlines()]


def test_every_line_is_json_whatever_it_quotes(new_broker, monkeypatch):
    monkeypatch.setenv("VARVE_PORT", "tcp://10.0.0.1:9092")
    broker = new_broker({"log.format": "json"})
    broker.data_dir = broker.folder / 'da"ta\\ \x1b[2J\n\udc9b é'
    broker.start()
    send_bad_frames(broker, 1)
    broker.stop()

    lines = json_lines(broker)
    assert all(each.keys() == {"time", "level", "message"} for each in lines)
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", each["time"]) for each in lines)
    assert (lines[0]["level"], "VARVE_PORT" in lines[0]["message"]) == ("warn", True)
    assert any(each["message"].endswith('da"ta\\ ?[2J?? é') for each in lines)
    assert lines[-1]["message"] == "stopped"


def test_a_refused_start_is_json_too(new_broker):
    command = new_broker({"log.format": "json", "node.id": "x"}).command()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, json.loads(result.stderr)["level"]) == (2, "error")


def test_a_flood_is_counted_and_hides_no_other_message(start_broker):
    broker = start_broker({"log.format": "json", "log.rate.limit": 2})
    send_bad_frames(broker, 200)
    with Connection(broker) as raw:
        raw.create_topic("after")
    wait_until(lambda: "dropped" in broker.log_text(), "a report while it runs")
    counted = broker.metrics()["varve_log_dropped_lines_total"]
    broker.stop()

    warnings = [each for each in json_lines(broker) if each["level"] == "warn"]
    written = sum("dropped" not in each for each in warnings)
    dropped = sum(each.get("dropped", 0) for each in warnings)
    assert (written + dropped, dropped) == (200, counted)
    assert 2 <= written < 50
    assert "created topic after" in broker.log_text()


def test_without_a_limit_every_line_is_written(start_broker):
    broker = start_broker({"log.rate.limit": 0})
    send_bad_frames(broker, 400)
    broker.stop()
    assert len(re.findall(r"^\S+Z WARN  ", broker.log_text(), re.MULTILINE)) == 400
