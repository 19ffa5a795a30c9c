"""Look-up by key across partitions, beside real clients."""

import time

import pytest

from tests.admin.support import Api
from tests.clients.support import PATIENCE_S, seeded_random, wait_until
from tests.clients.support.batches import Record
from tests.clients.support.confluent import new_producer

COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.ms": 50}


def look_up(api, topic, key, **fields):
    return api.post(f"/v1/topics/{topic}/lookup", {"key": key, **fields})


@pytest.mark.concurrent
@pytest.mark.settings({"log.cleaner.backoff.ms": 20})
def test_each_key_has_its_latest_committed_value_while_the_cleaner_runs(varve, raw, name):
    raw.create_topic(name, 3, COMPACTED)
    api, random, latest = Api(varve), seeded_random(), {}
    settings = {"transactional.id": name, "partitioner": "fnv1a", "compression.type": "lz4"}
    producer = new_producer(varve, settings)
    producer.init_transactions(PATIENCE_S)

    def check(expected):
        for key in random.sample(sorted(expected), 8):
            record = look_up(api, name, key)["record"]
            assert (record and record["value"]["text"]) == expected[key]

    for round_number in range(6):
        keys = (f"k{random.randrange(2000)}" for _ in range(1500))
        changes = {
            key: None if random.random() < 0.1 else random.randbytes(30).hex() for key in keys
        }
        producer.begin_transaction()
        for key, value in changes.items():
            producer.produce(name, value, key)
        assert producer.flush(PATIENCE_S) == 0
        check(dict.fromkeys(changes) | latest)
        if round_number % 3 == 1:
            producer.abort_transaction(PATIENCE_S)
        else:
            producer.commit_transaction(PATIENCE_S)
            latest |= changes
        check(dict.fromkeys(changes) | latest)
    wait_until(lambda: varve.metrics()["varve_compaction_removed_records_total"], "compaction")
    check(latest)


def test_of_two_partitions_the_later_append_wins_whatever_the_timestamps(varve, raw, name):
    raw.create_topic(name, 3, {"cleanup.policy": "compact"})
    raw.append(name, [Record(b"old", b"k")], partition=2)
    second = int(time.time())
    wait_until(lambda: int(time.time()) > second, "the next second")
    raw.append(name, [Record(b"new", b"k")], partition=1, timestamp=1000)
    api = Api(varve)
    found = look_up(api, name, "k")
    assert (found["record"]["partition"], found["holder_count"]) == (1, 2)
    assert look_up(api, name, "k", partition=2)["record"]["value"]["text"] == "old"
    assert look_up(api, name, "k", partition=0)["record"] is None
