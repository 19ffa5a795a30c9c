"""Well-formed requests of every API and version, with extreme values, from several clients."""

import contextlib
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from tests.clients.support import IS_FULL, seeded_random
from tests.clients.support.extremes import APIS, TOPICS, Client
from tests.clients.support.raw import Connection

CLIENT_COUNT = 4
REQUEST_COUNT = 20_000 if IS_FULL else 700  # Of each client.
PARKED_S = 0.1  # After this a client hangs up, which must end any wait.
# Requests that build state are sent more often than the rest, and those that destroy it less.
WEIGHTS = {"Produce": 8, "Fetch": 3, "JoinGroup": 5, "SyncGroup": 6, "InitProducerId": 3}
WEIGHTS |= {"ConsumerGroupHeartbeat": 30, "EndTxn": 3, "AddPartitionsToTxn": 3, "CreateTopics": 2}
WEIGHTS |= {"DeleteTopics": 0.1, "LeaveGroup": 0.5}
SETTINGS = {
    "max.partitions": 200,
    "num.partitions": 2,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "group.min.session.timeout.ms": 0,
    "group.max.session.timeout.ms": 2**31 - 1,
    "group.consumer.assignment.interval.ms": 0,
    "transaction.max.timeout.ms": 2**31 - 1,
    "offsets.retention.check.interval.ms": 200,
    "checkpoint.interval.ms": 200,
    "log.cleaner.backoff.ms": 50,
}


def served_versions(raw):
    ranges = raw.call("ApiVersions", 0).api_keys
    return [
        (APIS[each.api_key], version)
        for each in ranges
        for version in range(each.min_version, each.max_version + 1)
        if APIS[each.api_key].title != "Produce" or version >= 3  # The rest are only advertised.
    ]


def send_all(broker, client, requests):
    """Each request must be answered, or its connection closed. Returns how many were answered."""
    answered_count, left = 0, list(enumerate(requests))
    while left:
        with Connection(broker) as raw, contextlib.suppress(ConnectionError):
            is_open = True
            while left and is_open:
                number, (api, version) = left.pop()
                raw.socket.sendall(client.request(api, version, number))
                is_open = bool(select.select([raw.socket], [], [], PARKED_S)[0])
                if not is_open:
                    with contextlib.suppress(OSError):  # The broker may just have closed it.
                        raw.socket.shutdown(socket.SHUT_WR)
                assert client.learn(api, version, raw.read_frame()) == number
                answered_count += 1
    return answered_count


@pytest.mark.concurrent
@pytest.mark.timeout(3600 if IS_FULL else 600)
@pytest.mark.settings(SETTINGS)
def test_extreme_values_never_harm_the_broker(varve):
    random, topic_ids = seeded_random(), []
    with Connection(varve) as raw:
        served = served_versions(raw)
        for topic in TOPICS:
            raw.create_topic(topic.decode(), 2)
    weights = [WEIGHTS.get(api.title, 1) for api, _ in served]

    def run(seed):
        own = Random(seed)
        requests = served + own.choices(served, weights, k=REQUEST_COUNT - len(served))
        own.shuffle(requests)
        return send_all(varve, Client(own, topic_ids), requests)

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        counts = list(pool.map(run, [random.getrandbits(32) for _ in range(CLIENT_COUNT)]))
    assert min(counts) > 0.9 * REQUEST_COUNT
    metrics = varve.metrics()
    assert metrics["varve_produced_records_total"] > 0
    assert metrics["varve_group_rebalances_total"] > 0
    assert metrics["varve_transactions_aborted_total"] > 0

    # What they stored must load again, from the journal or from a checkpoint.
    random.choice([varve.stop, varve.kill])()
    varve.start()
    with Connection(varve) as raw:
        assert raw.call("ListGroups", 0).error_code == 0
        assert raw.call("ListTransactions", 0).error_code == 0
    lines = varve.log_text().splitlines()
    assert not [each for each in lines if " ERROR " in each]
    assert not [each for each in lines if "malformed" in each and "too many items" not in each]
