"""A broker goes just before a request reaches it, for each request that a client makes.

A rolling restart meets each of these moments too, but by chance and seldom.
"""

import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from tests.clients.drivers import DRIVERS
from tests.clients.support import IS_FULL
from tests.clients.support.raw import Connection, Error
from tests.clients.test_group_requests import join_alone, join_fields
from tests.cluster.support import create_topic, read_values
from tests.cluster.support.reruns import consume
from tests.cluster.support.tripwire import Tripwire

PARTITION_COUNT = 3
POINTS_PER_API = 3 if IS_FULL else 1
ABSENCE_S = 0.3

pytestmark = pytest.mark.timeout(900)  # The first test of a driver downloads and builds it.


def restart(_cluster, broker, released):
    """The request meets a closed connection."""
    broker.stop()
    released.set()
    time.sleep(ABSENCE_S)
    broker.start()


def drain(cluster, broker, released):
    """The request meets a broker that leads nothing."""
    path = f"/v1/cluster/brokers/{broker.settings['node.id']}/drain"
    cluster.call("POST", path)
    cluster.settle()
    released.set()
    time.sleep(ABSENCE_S)
    cluster.call("DELETE", path)


def interrupt_each_request(cluster, tripwire, disturb, run):
    """Calls `run` once to learn its requests, and again for each. Returns how often it did."""
    is_over = threading.Event()
    tripwire.arm(None)
    run("undisturbed", is_over)
    counts = tripwire.counts.copy()
    points = [(key, at + 1) for key in counts for at in range(min(counts[key], POINTS_PER_API))]
    tripped_count = 0
    for point in points:
        print(f"At request {point[1]} with API key {point[0]}")
        tripwire.arm(point)
        is_over.clear()
        with ThreadPoolExecutor() as pool:  # A broker ends with the thread that started it.
            running = pool.submit(run, f"at-{point[0]}-{point[1]}", is_over)
            try:
                wait([running, tripwire.tripped], return_when=FIRST_COMPLETED)
                if tripwire.tripped.done():  # Runs differ a little in their requests.
                    tripped_count += 1
                    disturb(cluster, tripwire.tripped.result(), tripwire.released)
                    cluster.settle()
            finally:
                tripwire.released.set()
                is_over.set()
            running.result()
    assert tripped_count > len(points) / 2
    return 1 + len(points)


@pytest.mark.parametrize("disturb", [restart, drain])
@pytest.mark.parametrize("client", DRIVERS if IS_FULL else ["franz-go"])
def test_a_client_loses_nothing(new_cluster, client, disturb):
    driver, tripwire, cluster = DRIVERS[client], Tripwire(), new_cluster(0)
    records = driver.sample(PARTITION_COUNT)

    def write(*_):
        driver.produce(tripwire, "written", driver.codecs[-1], records)

    def read(group, is_over):
        consumed = consume(driver, tripwire, "read", group, len(records), is_over)
        assert len(consumed) >= len(records)
        assert set(consumed) <= set(records)

    with ExitStack() as links:
        for _ in range(3):
            broker = cluster.new_broker()
            links.enter_context(tripwire.link_to(broker))
            broker.start()
        for topic in ("written", "read"):
            create_topic(cluster, topic, PARTITION_COUNT)
        driver.produce(tripwire, "read", driver.codecs[-1], records)

        interrupt_each_request(cluster, tripwire, disturb, read)
        rounds = interrupt_each_request(cluster, tripwire, disturb, write)
        stored = read_values(cluster, "written", PARTITION_COUNT)
    sent = Counter((partition, each.value) for partition, each in records * rounds)
    assert sent <= Counter((at, each) for at, values in stored.items() for each in values)


def test_a_member_moves_with_its_coordinator_once_it_has_synced(new_cluster):
    """Until then it is stored nowhere, as in Kafka, and must join again."""
    cluster = new_cluster(1)
    with Connection(cluster.brokers[0]) as raw:
        for each in ("synced", "joined"):
            raw.await_coordinator(each)
        synced = join_alone(raw, "synced")
        member_id = raw.call("JoinGroup", 3, **join_fields("joined")).member_id
    cluster.add_brokers(1)
    cluster.brokers[0].stop()

    with Connection(cluster.brokers[1]) as raw:
        for each in ("synced", "joined"):
            raw.await_coordinator(each)
        assert raw.call("Heartbeat", 2, **synced).error_code == Error.NONE
        assert raw.call("SyncGroup", 2, **synced).assignment == b"share"
        late = raw.call("SyncGroup", 2, group_id="joined", member_id=member_id, generation_id=1)
        assert late.error_code == Error.UNKNOWN_MEMBER_ID
        join_alone(raw, "joined")
