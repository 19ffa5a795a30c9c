"""Sample data and traffic for pictures of the web console: the topics of a small shop."""

import http.client
import json
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, Producer

from tools.brokers import LOOPBACK, BrokerError, Settings, Varve

_MIB = 1 << 20
_PATIENCE_S = 120
_TOPICS: dict[str, tuple[int, dict[str, str | int]]] = {
    "orders": (4, {"local.retention.bytes": 3 * _MIB, "retention.ms": 30 * 86_400_000}),
    "customers": (1, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01"}),
    "page-views": (12, {"retention.ms": 86_400_000, "remote.storage.enable": "false"}),
    "payments": (3, {"retention.ms": -1}),
    "shipments": (3, {}),
    "orders-dead-letters": (1, {}),
    "load-test": (2, {}),
}
# How far through the orders each group is.
_GROUPS = {"billing": 1.0, "fulfilment": 0.93, "search-index": 0.68, "analytics": 0.22}

_random = random.Random(1)


def settings(folder: Path) -> Settings:
    return {
        "bucket.url": f"file://{folder}/bucket",
        "authorizer.enable": True,
        "super.users": "User:ANONYMOUS",
        "group.initial.rebalance.delay.ms": 0,
        "journal.bytes": 32 * _MIB,
        "log.cleaner.backoff.ms": 200,
        "log.retention.check.interval.ms": 200,
        "log.segment.bytes": _MIB,
    }


def _call(broker: Varve, method: str, path: str, body: object = None) -> Any:
    connection = http.client.HTTPConnection(LOOPBACK, broker.admin_port, timeout=_PATIENCE_S)
    text = None if body is None else json.dumps(body)
    connection.request(method, f"/v1{path}", text, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = json.load(response)
    connection.close()
    if response.status != http.HTTPStatus.OK:
        raise BrokerError(f"{method} {path}: {reply}")
    return reply


def _await_log(broker: Varve, topic: str, condition: Callable[[Any], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not condition(_call(broker, "GET", f"/topics/{topic}/partitions/0/log")):
        if time.monotonic() > deadline:
            raise BrokerError(f"the log of {topic} was not tiered or compacted")
        time.sleep(0.1)


def _order(number: int) -> dict[str, object]:
    items = [
        {"sku": f"SKU-{_random.randrange(10**5):05}", "quantity": _random.randint(1, 4)}
        for _ in range(_random.randint(1, 4))
    ]
    return {
        "order": number,
        "status": _random.choice(["placed", "paid", "packed", "shipped"]),
        "customer": f"c-{_random.randrange(9000):04}",
        "total": round(_random.uniform(4, 400), 2),
        "gift": _random.random() < 0.1,
        "items": items,
    }


def _page_view() -> str:
    path = f"/products/SKU-{_random.randrange(10**5):05}"
    return json.dumps({"path": path, "status": 200, "duration_ms": _random.randint(8, 240)})


def _produce_records(producer: Producer, numbers: range) -> None:
    for number in numbers:
        producer.produce(
            "orders",
            json.dumps(_order(number)),
            f"order-{number}",
            partition=_random.choices(range(4), weights=(8, 3, 2, 3))[0],
            headers={"source": "checkout", "trace-id": f"{_random.getrandbits(64):016x}"},
        )
        if number % 3 == 0:
            profile = {"points": _random.randrange(5000), "last_order": number}
            producer.produce("customers", json.dumps(profile), f"c-{_random.randrange(30000):05}")
        if number % 20 == 0:
            topic = _random.choice(["payments", "payments", "shipments", "load-test"])
            producer.produce(topic, json.dumps({"order": number}), f"order-{number}")
        if number % 1000 == 0:
            producer.flush()
    producer.flush()


def _place_groups(broker: Varve) -> None:
    for each in _call(broker, "GET", "/topics/orders/partitions")["items"]:
        for group, share in _GROUPS.items():
            offset = round(each["end_offset"] * min(1, share * _random.uniform(1, 1.05)))
            seek = {"topics": ["orders"], "partitions": [each["partition"]], "offset": offset}
            _call(broker, "POST", f"/groups/{group}/seek", seek)
    _call(broker, "POST", "/groups/billing/seek", {"topics": ["payments"], "to": "end"})
    _call(broker, "POST", "/groups/search-index/seek", {"topics": ["customers"], "offset": 21_000})


def _grant_access(broker: Varve) -> None:
    for user, operation in (("checkout", "write"), ("billing", "read"), ("analytics", "read")):
        _call(broker, "PUT", f"/users/{user}", {"password": f"{_random.getrandbits(64):x}"})
        acl = {"principal": f"User:{user}", "operation": operation, "pattern_type": "prefixed"}
        acls = [{**acl, "resource_type": "topic", "resource_name": "orders"}]
        if operation == "read":
            acls.append({**acl, "resource_type": "group", "resource_name": user})
        _call(broker, "POST", "/acls", {"acls": acls})
    _call(broker, "PATCH", "/quotas", {"user": "analytics", "consumer_byte_rate": 20 * _MIB})
    _call(broker, "PATCH", "/quotas", {"client_id": "<default>", "producer_byte_rate": 50 * _MIB})


def fill(broker: Varve) -> None:
    """Leaves topics that are tiered, compacted and cut, with groups, snapshots and users."""
    for name, (count, config) in _TOPICS.items():
        _call(broker, "POST", "/topics", {"name": name, "partition_count": count, "config": config})
    producer = Producer({"bootstrap.servers": broker.bootstrap, "batch.size": 32 << 10})
    _produce_records(producer, range(100_000, 184_000))
    _await_log(broker, "orders", lambda log: log["spans"][0]["place"] == "bucket")
    _await_log(broker, "customers", lambda log: log["compacted_offset"] > 0)
    _call(broker, "POST", "/snapshots", {"name": "before-deploy"})
    for partition, first, last in ((0, 13_400, 15_150), (0, 34_207, 34_207), (3, 9_000, 10_400)):
        cut = {"partition": partition, "first_offset": first, "last_offset": last}
        _call(broker, "POST", "/topics/orders/cut", cut)
    _call(broker, "DELETE", "/topics/load-test")
    _grant_access(broker)
    _produce_records(producer, range(184_000, 190_000))  # These are not uploaded yet.
    _place_groups(broker)


def _run_clients(broker: Varve, stop: threading.Event) -> None:
    common = {"bootstrap.servers": broker.bootstrap}
    payer = Producer(
        {**common, "transactional.id": "payments-0", "transaction.timeout.ms": 900_000}
    )
    payer.init_transactions()
    payer.begin_transaction()
    payer.produce("payments", json.dumps({"order": 190_000}))
    payer.flush()
    producer = Producer(common)
    member = {**common, "group.id": "sessions", "auto.commit.interval.ms": 1000}
    consumers = [Consumer({**member, "client.id": f"sessions-{i}"}) for i in range(2)]
    for consumer in consumers:
        consumer.subscribe(["page-views"])
    while not stop.wait(0.1):
        for _ in range(int((2 + math.sin(time.monotonic() / 7)) * _random.uniform(30, 50))):
            producer.produce("page-views", _page_view(), f"visit-{_random.randrange(10**6):06}")
        producer.poll(0)
        for consumer in consumers:
            consumer.consume(1000, 0)
    producer.flush()
    payer.abort_transaction()
    for consumer in consumers:
        consumer.close()


@contextmanager
def traffic(broker: Varve) -> Iterator[None]:
    """Keeps a producer, a group of two consumers and an open transaction going."""
    stop = threading.Event()
    thread = threading.Thread(target=_run_clients, args=(broker, stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
