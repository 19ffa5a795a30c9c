"""Compares two answers field by field, after mapping what cannot be the same on two brokers."""

import dataclasses
from typing import Any, NamedTuple

from tests.clients.support import batches
from tests.differential import records
from tests.differential.messages import NO_ID

SILENCE = ""  # In place of an answer that never came.

# Each broker makes these up. The first answer that shows one pairs Kafka's with Varve's.
_ID_KINDS = {
    "topic_id": "topic",
    "producer_id": "producer",
    "producer_id_filters": "producer",
    "v3_and_below_producer_id": "producer",
    "member_id": "member",
    "leader": "member",
    "session_id": "session",
    "cluster_id": "cluster",
    "port": "port",
    "log_dir": "folder",
}
_NO_IDS = {"topic": NO_ID, "producer": -1, "member": "", "session": 0, "port": -1}
_WORDING = {"error_message", "batch_index_error_message", "documentation"}
_CLOCK_TIMES = {
    *("log_append_time_ms", "timestamp", "base_timestamp", "max_timestamp", "last_timestamp"),
    "transaction_start_time_ms",
}
_DISK_SIZES = {"total_bytes", "usable_bytes"}
_ERROR_FIELDS = ("error_code", "partition_error_code")
# The protocol gives the order of these lists a meaning. Any other is sorted by its items' keys.
_ORDERED = {"synonyms", "batches", "record_errors"}
_KEYS = (
    *("name", "topic", "topic_name", "topic_id", "partition_index", "partition", "index", "key"),
    *("group_id", "transactional_id", "member_id", "group_instance_id", "first_offset"),
    *("producer_id", "resource_type", "resource_name", "api_key", "error_code"),
)


@dataclasses.dataclass
class Exchange:
    """A request and its two answers. Where a broker closed the connection, its answer is None."""

    api: str
    version: int
    request: dict
    kafka: dict | None = None
    varve: dict | None = None
    previous: "Exchange | None" = None
    sent_ms: int = dataclasses.field(default_factory=batches.now_ms)

    def earlier(self):
        """Yields the exchanges before this one, the latest first."""
        exchange = self
        while exchange := exchange.previous:
            yield exchange


class Difference(NamedTuple):
    exchange: Exchange
    path: tuple[str, ...]
    kafka: Any
    varve: Any
    holders: tuple[tuple[dict, dict], ...]  # The structs on the path: Kafka's and Varve's.

    @property
    def within(self):
        """Kafka's struct that has the field."""
        return self.holders[-1][0]

    @property
    def where(self):
        return ".".join((self.exchange.api, *self.path))


class Comparison:
    """Lasts for one sequence, which speaks in Kafka's ids."""

    def __init__(self):
        self.began_ms = batches.now_ms()
        self._to_varve = {(kind, none): none for kind, none in _NO_IDS.items()}
        self._to_kafka = dict(self._to_varve)

    def for_kafka(self, _name, value):
        return value.encode(value.producer[0]) if isinstance(value, records.Batch) else value

    def for_varve(self, name, value):
        if isinstance(value, records.Batch):
            return value.encode(self.for_varve("producer_id", value.producer[0]))
        if name not in _ID_KINDS or value is None:
            return value
        key = (_ID_KINDS[name], value)
        if key not in self._to_varve:  # The sequence made it up.
            self._to_varve[key] = self._to_kafka[key] = value
        return self._to_varve[key]

    def differences(self, exchange):
        if exchange.kafka is None or exchange.varve is None:
            if exchange.kafka is exchange.varve:
                return []
            return [Difference(exchange, ("closed",), exchange.kafka, exchange.varve, ())]
        found = []
        self._compare_structs(exchange.kafka, exchange.varve, (), (), found)
        return [Difference(exchange, *each) for each in found]

    def _compare_structs(self, kafka, varve, path, holders, found):
        if kafka == varve:
            return
        holders = (*holders, (kafka, varve))
        for name in _ERROR_FIELDS:  # Other fields follow from the error, so it is reported alone.
            if kafka.get(name) != varve.get(name):
                found.append(((*path, name), kafka[name], varve[name], holders))
                return
        for name, left in kafka.items():
            right = varve[name]
            if isinstance(left, dict) and right is not None:
                self._compare_structs(left, right, (*path, name), holders, found)
            elif isinstance(left, list) and right is not None:
                self._compare_lists(left, right, (*path, name), holders, found)
            elif not self._are_alike(name, left, right):
                found.append(((*path, name), left, right, holders))

    def _compare_lists(self, kafka, varve, path, holders, found):
        if len(kafka) != len(varve) or not kafka or not isinstance(kafka[0], dict):
            if len(kafka) != len(varve) or sorted(kafka) != sorted(varve):
                found.append((path, kafka, varve, holders))
            return
        if len(kafka) > 1 and path[-1] not in _ORDERED:
            keys = [each for each in _KEYS if each in kafka[0]]
            kafka = sorted(kafka, key=lambda item: self._key(item, keys, is_kafka=True))
            varve = sorted(varve, key=lambda item: self._key(item, keys, is_kafka=False))
        for left, right in zip(kafka, varve, strict=True):
            self._compare_structs(left, right, path, holders, found)

    def _key(self, item, names, *, is_kafka):
        key = []
        for name in names:
            value = item[name]
            if kind := _ID_KINDS.get(name):  # An id that is not paired yet sorts as None.
                if is_kafka:
                    value = value if (kind, value) in self._to_varve else None
                else:
                    value = self._to_kafka.get((kind, value))
            key.append((value is None, value))
        return key

    def _are_alike(self, name, kafka, varve):
        if name in _ID_KINDS and kafka is not None and varve is not None:
            left, right = (_ID_KINDS[name], kafka), (_ID_KINDS[name], varve)
            if left not in self._to_varve and right not in self._to_kafka:
                self._to_varve[left], self._to_kafka[right] = varve, kafka
            return self._to_varve.get(left) == varve
        if name in _WORDING or kafka == varve:
            return True
        if kafka is None or varve is None:
            return False
        if name in _CLOCK_TIMES:  # The times that a sequence gives its records are far from now.
            return all(self.began_ms <= each <= batches.now_ms() for each in (kafka, varve))
        return name in _DISK_SIZES and min(kafka, varve) > 0
