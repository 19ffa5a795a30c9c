"""Kafka and Varve give the same answers to the same seeded sequences of requests."""

import contextlib
import itertools
import os

import pytest

from tests.clients.support import IS_FULL, choose_seed
from tests.clients.support.raw import Error
from tests.differential import messages, report
from tests.differential.brokers import VARVE_SETTINGS
from tests.differential.classic import Classic
from tests.differential.consumers import Consumers
from tests.differential.data import Data
from tests.differential.pair import MismatchError, Pair, PartedError
from tests.differential.topics import Topics
from tests.differential.transactions import Transactions

# Each kind's share of the long form's 100,000 requests. Changes to topics are slow in Kafka.
_REQUEST_COUNTS = {
    Topics: 8_000,
    Transactions: 28_000,
    Data: 28_000,
    Classic: 16_000,
    Consumers: 20_000,
}
# A run in which Kafka did not give each of these has not tested what it should.
_REFUSALS = {
    Topics: {("CreateTopics", Error.TOPIC_ALREADY_EXISTS), ("AlterConfigs", Error.INVALID_CONFIG)},
    Transactions: {
        ("Produce", Error.INVALID_PRODUCER_EPOCH),
        ("Produce", Error.INVALID_TXN_STATE),
        ("EndTxn", Error.INVALID_TXN_STATE),
        ("EndTxn", Error.PRODUCER_FENCED),
    },
    Data: {("Produce", Error.OUT_OF_ORDER_SEQUENCE_NUMBER), ("Fetch", Error.OFFSET_OUT_OF_RANGE)},
    Classic: {("Heartbeat", Error.REBALANCE_IN_PROGRESS), ("SyncGroup", Error.ILLEGAL_GENERATION)},
    Consumers: {
        ("ConsumerGroupHeartbeat", Error.FENCED_MEMBER_EPOCH),
        ("ConsumerGroupHeartbeat", Error.INVALID_REGULAR_EXPRESSION),
        ("ConsumerGroupHeartbeat", Error.UNSUPPORTED_ASSIGNOR),
    },
}
_SHORT_FORM_DIVISOR = 20
_FAILED_SEQUENCES_MAX = 30


def _versions(line):
    listed = line.ask("ApiVersions", 0)["api_keys"]
    ranges = {each["api_key"]: (each["min_version"], each["max_version"]) for each in listed}
    return {
        name: set(range(ranges[api.key][0], ranges[api.key][1] + 1))
        for name, api in messages.APIS.items()
        if api.key in ranges
    }


def _shared_versions(pair):
    kafka, varve = map(_versions, pair.lines)
    varve["Produce"] -= {0, 1, 2}  # Both list these, and neither serves them.
    return {name: sorted(kafka[name] & varve[name]) for name in varve}


def _run(pair, kind, first_seed, request_count):
    """Returns a report for each kind of difference, and prints the sequence that led to it."""
    versions, reports, failed_count = _shared_versions(pair), {}, 0
    for seed in itertools.count(first_seed):
        sequence = kind(pair, versions, seed)
        try:
            with contextlib.suppress(PartedError):
                sequence.run()
        except Exception as error:
            is_mismatch = isinstance(error, MismatchError)
            headline = report.headline(error.difference) if is_mismatch else None
            if headline not in reports:
                print(f"The sequence of TEST_SEED={seed}:\n{report.transcript(pair.history)}")
            if not is_mismatch:
                raise
            text = f"{headline}, at TEST_SEED={seed}\n{report.describe(error.difference)}"
            print(text, flush=True)  # A long run may be cut short.
            reports.setdefault(headline, text)
            failed_count += 1
        sequence.clean_up()
        if pair.counts.total() >= request_count or failed_count == _FAILED_SEQUENCES_MAX:
            break
    print(f"{pair.counts.total()} requests, from seeds {first_seed} to {seed}")
    print(f"Intended differences: {dict(pair.rules_used)}")
    return list(reports.values())


@pytest.mark.timeout(3600 if IS_FULL else 600)
@pytest.mark.parametrize("kind", _REQUEST_COUNTS, ids=lambda kind: kind.__name__.lower())
def test_answers_agree(kafka, varve, kind):
    replayed = os.environ.get("TEST_SEED")
    request_count = _REQUEST_COUNTS[kind] // (1 if IS_FULL else _SHORT_FORM_DIVISOR)
    with contextlib.closing(Pair(kafka, varve)) as pair:
        if reports := _run(pair, kind, choose_seed(), request_count):
            pytest.fail("\n".join(reports), pytrace=False)
        assert replayed or _REFUSALS[kind] <= pair.errors.keys()


def test_a_difference_is_reported_with_its_seed_field_and_sequence(kafka, start_broker, capsys):
    unlike = start_broker({**VARVE_SETTINGS, "message.max.bytes": 50})
    with contextlib.closing(Pair(kafka, unlike)) as pair:
        (text,) = _run(pair, Data, first_seed=7, request_count=1)
    assert text.startswith("Produce.responses.partition_responses.error_code: ")
    assert "Varve MESSAGE_TOO_LARGE, at TEST_SEED=7" in text
    assert "0 CreateTopics v4" in capsys.readouterr().out
