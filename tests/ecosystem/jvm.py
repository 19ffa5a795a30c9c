"""Runs the Java programs of Kafka's ecosystem, set for a quick start on a small machine."""

import signal
import subprocess
import time
from pathlib import Path

from tests.clients.drivers import prepared
from tests.clients.support import PATIENCE_S, wait_until
from tools import toolbox
from tools.brokers import tied_to_caller

HERE = Path(__file__).parent
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx256m")

_LOGGER = "org.slf4j:slf4j-simple:1.7.36"
STREAMS = (f"org.apache.kafka:kafka-streams:{toolbox.KAFKA_VERSION}", _LOGGER)
# The newest mirror and file connectors in Maven Central. They do not load in a 4.4 worker.
CONNECT = ("org.apache.kafka:connect-mirror:4.3.2", "org.apache.kafka:connect-file:4.3.1", _LOGGER)


def libraries(coordinates):
    return prepared(toolbox.java_class_path, coordinates)


def compiled(source_name, coordinates):
    return prepared(toolbox.java_program, HERE / source_name, coordinates)


def write_properties(path, properties):
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


class Service:
    """A program that runs from entry to exit, and must not end by itself."""

    def __init__(self, folder, class_path, main_class, *arguments):
        self._name = main_class.rpartition(".")[2]
        self._log_path = folder / f"{self._name}.log"
        self._command = [
            "java",
            *QUICK_START,
            f"-Djava.io.tmpdir={folder}",  # A killed JVM leaves its unpacked libraries there.
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            *("-cp", class_path, main_class, *map(str, arguments)),
        ]
        self._process = None

    def start(self):
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                tied_to_caller(self._command), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def run_until(self, condition, what):
        """As `wait_until`, but it leaves the cores to the JVM, and fails at once if that ends."""

        def check():
            self._check_alive()
            return condition() or time.sleep(0.1)

        return wait_until(check, what, 2 * PATIENCE_S)

    def logged(self, *levels):
        lines = self._log_path.read_text(errors="replace").splitlines()
        return [line for line in lines if any(f"] {level} " in line for level in levels)]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        # pytest shows this only if the test failed.
        print(f"{self._log_path}:", *self.logged("WARN", "ERROR")[-30:], sep="\n")

    def _check_alive(self):
        status = self._process.poll()
        assert status is None, f"{self._name} ended with status {status}: see {self._log_path}"

    def _end(self, signal_number):
        self._check_alive()
        self._process.send_signal(signal_number)
        self._process.wait(PATIENCE_S)
