"""Sends each request to both brokers, and fails on a difference that no rule explains."""

import collections
import select
import time
import uuid

from tests.clients.support import PATIENCE_S
from tests.clients.support.batches import batch
from tests.clients.support.raw import Connection, Error, produce_fields
from tests.differential import messages, records, rules
from tests.differential.comparison import SILENCE, Comparison, Difference, Exchange

_LISTS_OF_ALL = {
    "Metadata": ("topics", "name"),
    "ListGroups": ("groups", "group_id"),
    "ListTransactions": ("transaction_states", "transactional_id"),
    "ListConfigResources": ("config_resources", "resource_name"),
}


class MismatchError(AssertionError):
    def __init__(self, difference):
        self.difference = difference
        super().__init__(difference.where)


class PartedError(Exception):
    """An intended difference has left the brokers in different states, so the sequence ends."""


def settle(condition, what):
    """Like wait_until, but with pauses that start short: there are many thousands of waits."""
    began = time.monotonic()
    while not (result := condition()):
        waited_s = time.monotonic() - began
        assert waited_s < PATIENCE_S, f"waited {PATIENCE_S} s for {what}"
        time.sleep(min(waited_s / 4, 0.05))
    return result


class Line:
    """A connection to one broker that is made again if the broker closes it."""

    def __init__(self, broker):
        self.broker = broker
        self._connect()

    def _connect(self):
        self._connection = Connection(self.broker)
        self.ask("ListGroups", 4, states_filter=["Dead"])  # Now the broker has accepted it.

    def close(self):
        self._connection.socket.close()

    def send(self, frame):
        self._connection.socket.sendall(frame)

    def has_answer(self):
        return bool(select.select([self._connection.socket], [], [], 0)[0])

    def receive(self, api, version):
        try:
            return messages.decode_response(api, version, self._connection.read_frame())
        except (ConnectionError, TimeoutError) as error:
            self.close()
            self._connect()
            return None if isinstance(error, ConnectionError) else SILENCE

    def ask(self, api, version, /, **fields):
        """A request to this broker alone, whose answer is not compared."""
        request = messages.complete_request(api, version, fields)
        self.send(messages.encode_request(api, version, request))
        return self.receive(api, version)


class Held:
    """A request that is out on connections of its own, since its answer may wait for others."""

    def __init__(self, exchange, lines):
        self.exchange, self.lines = exchange, lines

    def has_answer(self):
        return any(each.has_answer() for each in self.lines)


class Pair:
    def __init__(self, kafka, varve):
        self.lines = self.kafka, self.varve = Line(kafka), Line(varve)
        self.counts = collections.Counter()  # Requests by (API, version).
        self.errors = collections.Counter()  # Kafka's error codes by (API, code).
        self.rules_used = collections.Counter()
        self._spare_lines, self._held = [], []
        self._barrier_name, self._barrier = f"barrier-{uuid.uuid4().hex[:8]}", 1 << 40
        for line in self.lines:
            _prepare(line, self._barrier_name)
        self.begin("")

    def close(self):
        self.kafka.ask("DeleteTopics", 5, topic_names=[self._barrier_name], timeout_ms=60_000)
        for lines in (self.lines, *self._spare_lines, *(each.lines for each in self._held)):
            for line in lines:
                line.close()

    def begin(self, prefix):
        """Starts a sequence whose topics, groups and transactional ids start with `prefix`."""
        for line in (line for held in self._held for line in held.lines):
            line.close()
        self.prefix, self.history, self._held = prefix, [], []
        self.comparison = Comparison()

    def call(self, api, version, /, **fields):
        """Returns Kafka's answer, or None if the brokers closed the connection."""
        exchange = self._send(self.lines, api, version, fields)
        return self._finish(self.lines, exchange)

    def hold(self, api, version, /, **fields):
        """Returns once both brokers have taken the request in. `collect` gives the answer."""
        lines = self._spare_lines.pop() if self._spare_lines else None
        lines = lines or tuple(Line(each.broker) for each in self.lines)
        self._held.append(Held(self._send(lines, api, version, fields), lines))
        self.drain_coordinators()
        return self._held[-1]

    def collect(self, held):
        answer = self._finish(held.lines, held.exchange)
        self._held.remove(held)
        self._spare_lines.append(held.lines)
        return answer

    def drain_coordinators(self):
        """Waits until the group coordinators have acted on everything sent so far.

        The first probe is read no earlier than the requests before it, so the second is queued
        behind them.
        """
        for line in self.lines * 2:
            line.ask("OffsetFetch", 7, group_id=self._barrier_name, topics=[], require_stable=True)

    def await_metadata(self):
        """Waits until every part of Kafka has applied the changes to topics made so far.

        A change shows in its answers before the logs and coordinators have it. But it applies
        changes in order, so all is done once a change made after that moment shows too.
        """
        resource = {"resource_type": 2, "resource_name": self._barrier_name}
        asked = [{**resource, "configuration_keys": ["retention.ms"]}]

        def shows():
            (result,) = self.kafka.ask("DescribeConfigs", 1, resources=asked)["results"]
            return result["configs"][0]["value"] == str(self._barrier)

        for _ in range(2):
            self._barrier += 1
            configs = [{"name": "retention.ms", "value": str(self._barrier)}]
            self.kafka.ask("AlterConfigs", 1, resources=[{**resource, "configs": configs}])
            settle(shows, "Kafka's metadata")

    def await_markers(self, transactional_id):
        """Kafka answers EndTxn before it has written the markers."""

        def is_complete():
            answer = self.kafka.ask("DescribeTransactions", 0, transactional_ids=[transactional_id])
            return not answer["transaction_states"][0]["transaction_state"].startswith("Prepare")

        settle(is_complete, "Kafka's markers")

    def _send(self, lines, api, version, fields):
        exchange = Exchange(api, version, messages.complete_request(api, version, fields))
        exchange.previous = self.history[-1] if self.history else None
        self.history.append(exchange)
        self.counts[api, version] += 1
        translators = (self.comparison.for_kafka, self.comparison.for_varve)
        for line, translate in zip(lines, translators, strict=True):
            line.send(messages.encode_request(api, version, exchange.request, translate))
        return exchange

    def _finish(self, lines, exchange):
        exchange.kafka, exchange.varve = (self._receive(line, exchange) for line in lines)
        if SILENCE in (exchange.kafka, exchange.varve):
            raise MismatchError(
                Difference(exchange, ("silent",), exchange.kafka, exchange.varve, ())
            )
        if rules.kafka_asks_for_retry(exchange):
            self.rules_used[rules.NO_BACK_OFF] += 1
            self.await_markers(exchange.request["transactional_id"])
            exchange.kafka = self.kafka.ask(exchange.api, exchange.version, **exchange.request)
        self.errors.update((exchange.api, code) for code in _error_codes(exchange.kafka))
        has_parted = False
        for difference in self.comparison.differences(exchange):
            if not (rule := rules.explain(difference)):
                raise MismatchError(difference)
            self.rules_used[rule.name] += 1
            has_parted |= rule.parts_states
        if has_parted:
            raise PartedError
        return exchange.kafka

    def _receive(self, line, exchange):
        if exchange.request.get("acks") == 0:  # No answer comes, but the broker may close.
            is_open = line.ask("ListGroups", 4, states_filter=["Dead"])
            # Varve shows records once they are synced, which it does in order.
            line.ask("Produce", 9, **produce_fields(self._barrier_name, {0: batch([b""])}))
            return is_open and {}
        answer = line.receive(exchange.api, exchange.version)
        if answer and exchange.api == "Fetch":
            _open_records(answer)
        elif answer and exchange.api in _LISTS_OF_ALL:
            # A Kafka that is kept between runs holds what earlier sequences left.
            field, key = _LISTS_OF_ALL[exchange.api]
            if exchange.api != "Metadata" or not exchange.request["topics"]:
                answer[field] = [each for each in answer[field] if self._is_ours(each[key])]
        return answer

    def _is_ours(self, name):
        return name.startswith((self.prefix, "__")) or name.isdigit()


def _open_records(answer):
    """Lists a fetch's partitions singly, as a topic may be split over several entries."""
    answer["partitions"] = [
        {key: topic[key] for key in topic.keys() - {"partitions"}} | partition
        for topic in answer.pop("responses")
        for partition in topic["partitions"]
    ]
    for each in answer["partitions"]:
        each["batches"], each["partial_bytes"] = records.parse(each.pop("records"))


def _error_codes(value):
    if isinstance(value, list):
        return {code for each in value if isinstance(each, dict) for code in _error_codes(each)}
    if not isinstance(value, dict):
        return set()
    codes = {value[name] for name in ("error_code", "partition_error_code") if name in value}
    return codes.union(*(_error_codes(each) for each in value.values() if isinstance(each, list)))


def _prepare(line, name):
    """Makes the internal topics, and waits for the coordinators to load."""
    topics = [{"name": name, "num_partitions": 1, "replication_factor": 1}]

    def is_ready():
        line.ask("CreateTopics", 4, topics=topics)
        answers = [
            line.ask("FindCoordinator", 2, key=name, key_type=0),
            line.ask("FindCoordinator", 2, key=name, key_type=1),
            line.ask("OffsetFetch", 7, group_id=name, topics=[]),
            line.ask("InitProducerId", 2, transactional_id=None),
            line.ask("InitProducerId", 2, transactional_id=name, transaction_timeout_ms=1),
            line.ask("Metadata", 12, topics=[{"name": name}]),
        ]
        return _error_codes(answers) == {Error.NONE}

    settle(is_ready, "the coordinators")
