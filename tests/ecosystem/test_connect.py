"""Kafka Connect in distributed mode, copying a file to a topic and the topic to another file."""

import http.client
import json

import pytest

from tests.clients.support import IS_FULL, PATIENCE_S
from tests.clients.support.raw import Connection
from tests.ecosystem import jvm
from tools.brokers import LOOPBACK, free_port

STRINGS = "org.apache.kafka.connect.storage.StringConverter"
MODES = {"defaults": {}}
if IS_FULL:
    MODES["exactly-once"] = {"exactly.once.source.support": "enabled"}

pytestmark = pytest.mark.timeout(900)


class Worker(jvm.Service):
    """Has only the settings that Connect requires, and two that the broker never sees."""

    def __init__(self, folder, broker, settings):
        self._port = free_port()
        required = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": "workers",
            "key.converter": STRINGS,
            "value.converter": STRINGS,
            "config.storage.topic": "connect-configs",
            "offset.storage.topic": "connect-offsets",
            "status.storage.topic": "connect-status",
        }
        local = {"listeners": f"http://{LOOPBACK}:{self._port}", "plugin.discovery": "service_load"}
        path = jvm.write_properties(folder / "worker.properties", required | local | settings)
        main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
        super().__init__(folder, jvm.libraries(jvm.CONNECT), main_class, path)

    def rest(self, method, path, body=None):
        """Repeats a request while the worker starts or rebalances. Returns its JSON answer."""

        def attempt():
            connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=PATIENCE_S)
            try:
                headers = {"Content-Type": "application/json"}
                connection.request(method, path, body and json.dumps(body), headers)
                response = connection.getresponse()
                text = response.read()
            except ConnectionError:
                return None
            finally:
                connection.close()
            assert response.status != http.HTTPStatus.BAD_REQUEST, text
            return response.status < 300 and [json.loads(text)]

        return self.run_until(attempt, f"{method} {path}")[0]

    def is_running(self, connector):
        status = self.rest("GET", f"/connectors/{connector}/status")
        return [each["state"] for each in (status["connector"], *status["tasks"])] == 2 * [
            "RUNNING"
        ]


@pytest.mark.parametrize("settings", MODES.values(), ids=MODES)
def test_records_move_once_each_across_restarts(varve, tmp_path, settings):
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    sink.touch()
    lines = []

    def write_and_await(label):
        added = [f"{label} {number}" for number in range(500)]
        lines.extend(added)
        with source.open("a") as file:
            file.writelines(f"{line}\n" for line in added)
        worker.run_until(lambda: sink.read_text().endswith(f"{lines[-1]}\n"), f"the lines {label}")
        assert sink.read_text().splitlines() == lines

    with Worker(tmp_path, varve, settings) as worker:
        source.touch()
        reader = {"connector.class": "FileStreamSource", "file": str(source), "topic": "lines"}
        writer = {"connector.class": "FileStreamSink", "file": str(sink), "topics": "lines"}
        worker.rest("GET", "/health")
        worker.rest("PUT", "/connectors/reader/config", reader)
        worker.rest("PUT", "/connectors/writer/config", writer)
        write_and_await("at first")
        assert worker.logged("ERROR") == []

        varve.kill()
        varve.start()
        write_and_await("after the broker was killed")

        # The new worker finds its connectors and their positions only in the broker.
        worker.stop()
        varve.restart()
        worker.start()
        write_and_await("after both restarted")
        worker.run_until(lambda: all(map(worker.is_running, ("reader", "writer"))), "the statuses")

    with Connection(varve) as raw:
        topics = raw.call("Metadata", 12, topics=None).topics
    counts = {each.name: len(each.partitions) for each in topics if not each.is_internal}
    assert counts == {"connect-configs": 1, "connect-offsets": 25, "connect-status": 5, "lines": 1}
