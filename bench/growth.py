"""How Varve's costs grow with ten times the partitions, connections, groups or stored bytes."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace

from bench import probe
from bench.compaction import NewBroker, Samples
from bench.driver import Load, Shape, Usage, run_load, usage_when_quiet
from bench.hard import GROUPS
from bench.report import GOAL, VARVE, VARVE_BASELINE
from bench.workloads import BULK, MIB, seconds_to_first_answer
from tools.brokers import Broker

REQUESTS = Shape("paced", producers=4, partitions=16, record_bytes=200, rate=2000)

_IDLE_PERCENT_MAX = 0.5
_HEARTBEAT_MS = 3000


@dataclass(frozen=True)
class Method:
    """The counts are the smaller of the two sizes."""

    run_count: int
    run_ms: int
    long_idle_ms: int
    partition_count: int
    connection_count: int
    group_count: int
    record_count: int


FULL = Method(3, 1000, 31_000, 1000, 1000, 100, 300_000)  # The long idle spans a checkpoint.
QUICK = Method(1, 500, 2000, 100, 100, 10, 10_000)

# Makes a broker hold some multiple of the smaller size. If that takes clients that can send the
# measured requests too, it yields them.
Ballast = Callable[[Broker, Method, int], AbstractContextManager[Load | None]]


@contextmanager
def _partitions(broker: Broker, method: Method, multiple: int) -> Iterator[None]:
    shape = Shape("waiting", producers=1, partitions=method.partition_count, record_bytes=200)
    for number in range(multiple):
        with run_load(broker, f"held-{number}", shape):
            pass  # It writes a record to each partition, and reads it back.
    yield


@contextmanager
def _connections(broker: Broker, method: Method, multiple: int) -> Iterator[None]:
    with ExitStack() as stack:
        connections = []
        for _ in range(multiple * method.connection_count):
            connections.append(stack.enter_context(probe.connect(broker)))
            probe.ask_api_keys(broker, connections[-1])
        yield
        for connection in connections:  # A broker that had closed them would look cheap.
            probe.ask_api_keys(broker, connection)


def _groups(broker: Broker, method: Method, multiple: int) -> AbstractContextManager[Load]:
    return run_load(broker, "held", replace(GROUPS, consumers=multiple * method.group_count))


@contextmanager
def _stored_bytes(broker: Broker, method: Method, multiple: int) -> Iterator[None]:
    with run_load(broker, "held", BULK) as load:
        for _ in range(multiple):
            load.step("produce", method.record_count)
            load.step("fetch")
    yield


def _idle_percent(broker: Broker, duration_ms: int) -> float:
    """Returns the share of one core that the broker takes meanwhile."""
    before, began = Usage.of(broker), time.monotonic()
    time.sleep(duration_ms / 1000)
    return 100 * Usage.of(broker).since(before).cpu_s / (time.monotonic() - began)


def _request_costs_us(
    broker: Broker, method: Method, members: Load | None, idle_share: float
) -> Iterator[float]:
    """The same requests at the same rate at either size, less what idling costs meanwhile."""
    verb, unit = ("pace", "commits") if members else ("run", "records")
    with ExitStack() as stack:
        load = members or stack.enter_context(run_load(broker, "requests", REQUESTS))
        load.step(verb, method.run_ms // 2)
        for _ in range(method.run_count):
            before = Usage.of(broker)
            answer = load.step(verb, method.run_ms)
            cpu_s = Usage.of(broker).since(before).cpu_s - idle_share * answer["seconds"]
            yield max(cpu_s, 0) * 1e6 / answer[unit]


def _costs(
    broker: Broker, method: Method, ballast: Ballast, multiple: int
) -> Iterator[tuple[str, float]]:
    broker.start()
    with ballast(broker, method, multiple) as members:
        os.sync()
        usage_when_quiet(broker)
        percents = [_idle_percent(broker, method.run_ms) for _ in range(method.run_count)]
        for percent in percents:
            yield "idle_percent", percent
        idle_share = statistics.median(percents) / 100
        for cost_us in _request_costs_us(broker, method, members, idle_share):
            yield "request_us", cost_us
        yield "mib", broker.resident_bytes() / MIB
    broker.kill()
    yield "restart_s", seconds_to_first_answer(broker)


_BALLASTS: dict[str, Ballast] = {
    "partitions": _partitions,
    "connections": _connections,
    "groups": _groups,
    "bytes": _stored_bytes,
}
NAMES = tuple(f"growth-{kind}" for kind in _BALLASTS)


def measure(workload: str, new_broker: NewBroker, method: Method) -> Samples:
    kind = workload.removeprefix("growth-")
    if kind == "groups":  # Heartbeats come in bursts, so each run holds one of every member.
        method = replace(method, run_ms=_HEARTBEAT_MS)
    for side, multiple in ((VARVE_BASELINE, 1), (VARVE, 10)):
        with new_broker(VARVE, {}) as broker:
            for figure, value in _costs(broker, method, _BALLASTS[kind], multiple):
                yield side, f"more_{kind}_{figure}", value
            if kind == "partitions" and side == VARVE:
                broker.restart()  # Or the first checkpoint of the writes would count as idling.
                usage_when_quiet(broker)
                yield (
                    VARVE,
                    "many_partitions_idle_percent",
                    _idle_percent(broker, method.long_idle_ms),
                )
                yield GOAL, "many_partitions_idle_percent", _IDLE_PERCENT_MAX
            broker.kill()  # This fails if it has crashed meanwhile.
