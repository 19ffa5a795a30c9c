"""The bulk workload again, driven by Kafka's own ProducerPerformance and ConsumerPerformance."""

import base64
import os
import re
import subprocess
from pathlib import Path

from bench import workloads
from bench.driver import BenchError, Usage, run_load, usage_when_quiet
from bench.workloads import BULK, Method, Samples
from tools import toolbox
from tools.brokers import Broker, tied_to_caller

_PRODUCER_SETTINGS = ("acks=all", "enable.idempotence=true", "batch.size=1000000", "linger.ms=100")
_PAYLOAD_COUNT = 128
_WARM_UP_RECORDS_PER_S = 50_000  # At full speed the warm-up would fill a small disk.
_PATIENCE_S = 600


def _run_tool(name: str, broker: Broker, topic: str, count: int, *options: str) -> str:
    command = [
        toolbox.require_program("java"),
        *("-Xms512m", "-Xmx512m", "-Dlog4j2.level=ERROR"),
        *("-cp", toolbox.java_class_path(toolbox.KAFKA_BROKER)),
        f"org.apache.kafka.tools.{name}",
        *("--bootstrap-server", broker.bootstrap, "--topic", topic, "--num-records", str(count)),
        *options,
    ]
    try:
        result = subprocess.run(
            tied_to_caller(command),
            capture_output=True,
            text=True,
            timeout=_PATIENCE_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BenchError(f"{name} has not ended in {_PATIENCE_S} s") from None
    if result.returncode != 0:
        raise BenchError(f"{name} failed:\n{(result.stdout + result.stderr)[-2000:]}")
    return result.stdout


def produced_per_s(output: str, count: int) -> float:
    """Reads the closing summary. The tool succeeds even if records failed, but leaves them out."""
    summary = re.search(r"^(\d+) records sent, ([\d.]+) records/sec.* 99\.9th", output, re.M)
    if not summary or int(summary[1]) != count:
        raise BenchError(f"ProducerPerformance did not send {count} records:\n{output[-2000:]}")
    return float(summary[2])


def consumed_per_s(output: str, count: int) -> float:
    """Reads the rate that leaves out the time to join the group."""
    rows = [line.split(", ") for line in output.splitlines() if line.count(", ") > 5]
    fields = dict(zip(rows[0], rows[-1], strict=False)) if len(rows) > 1 else {}
    if fields.get("data.consumed.in.nMsg") != str(count):
        raise BenchError(f"ConsumerPerformance did not read {count} records:\n{output[-2000:]}")
    return float(fields["fetch.nMsg.sec"])


def _payload_file(folder: Path) -> Path:
    """Without one, the tool spends most of its time in making random letters."""
    size = BULK.record_bytes
    path = folder / "payloads.txt"
    path.write_bytes(
        b"\n".join(base64.b64encode(os.urandom(size))[:size] for _ in range(_PAYLOAD_COUNT))
    )
    return path


def _create_topic(broker: Broker, topic: str) -> None:
    """Leaves one record in each partition."""
    with run_load(broker, topic, BULK):
        pass


def _produce(broker: Broker, topic: str, count: int, records_per_s: int = -1) -> float:
    output = _run_tool(
        "ProducerPerformance",
        broker,
        topic,
        count,
        *("--throughput", str(records_per_s), "--payload-file", str(_payload_file(broker.folder))),
        *("--command-property", *_PRODUCER_SETTINGS),
    )
    return produced_per_s(output, count)


def _consume(broker: Broker, topic: str, count: int) -> float:
    count += BULK.partitions
    options = ("--group", topic, "--timeout", "60000")
    return consumed_per_s(_run_tool("ConsumerPerformance", broker, topic, count, *options), count)


def bulk(broker: Broker, method: Method) -> Samples:
    warm_up_count = _WARM_UP_RECORDS_PER_S * method.warm_up_ms(broker) // 1000
    _create_topic(broker, "tools-warm-up")
    _produce(broker, "tools-warm-up", warm_up_count, _WARM_UP_RECORDS_PER_S)
    _consume(broker, "tools-warm-up", warm_up_count)
    gigabytes = method.bulk_records * BULK.record_bytes / 1e9
    for run in range(method.run_count):
        topic = f"tools-{run}"
        _create_topic(broker, topic)
        workloads.prepare_bulk_run(broker, method)
        for verb, tool in (("produce", _produce), ("fetch", _consume)):
            before = Usage.of(broker)
            records_per_s = tool(broker, topic, method.bulk_records)
            spent = usage_when_quiet(broker).since(before)
            yield f"tools_{verb}_cpu_s_per_gb", spent.cpu_s / gigabytes
            yield f"tools_{verb}_mb_per_s", records_per_s * BULK.record_bytes / 1e6
