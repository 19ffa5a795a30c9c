"""Every client of the matrix, and Kafka Streams, while three brokers restart one after another."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.drivers import DRIVERS
from tests.clients.support import IS_FULL, seeded_random, wait_until
from tests.cluster.support import create_topic
from tests.cluster.support.reruns import consume
from tests.ecosystem import jvm
from tests.ecosystem.test_streams import PARTITIONS, Auditor, Shop, await_results

PARTITION_COUNT = 3

pytestmark = pytest.mark.timeout(900)  # The first test of a driver downloads and builds it.


def record_count(cluster, topic):
    try:
        partitions = cluster.call("GET", f"/v1/topics/{topic}/partitions")["items"]
    except OSError:
        return None
    return sum(each["end_offset"] for each in partitions)


@pytest.fixture(scope="module")
def shared(open_cluster):
    with open_cluster(3) as cluster:
        yield cluster


@pytest.mark.parametrize("client", DRIVERS)
def test_a_client_loses_nothing(shared, client):
    """Some of these clients are not idempotent, and a group may read a record again."""
    driver = DRIVERS[client]
    records = driver.sample(PARTITION_COUNT)
    create_topic(shared, client, PARTITION_COUNT)
    driver.produce(shared, client, driver.codecs[-1], records)  # This also builds the driver.
    is_over = threading.Event()

    def round_trips():
        rounds = 1
        while not is_over.is_set():
            rounds += 1
            driver.produce(shared, client, driver.codecs[-1], records)
            count = wait_until(lambda: record_count(shared, client), "the topic's size")
            assert count >= rounds * len(records)
            consumed = consume(driver, shared, client, f"{client}-{rounds}", count, is_over)
            assert len(consumed) >= count
            assert set(consumed) <= set(records)
        return rounds

    with ThreadPoolExecutor() as pool:  # A broker ends with the thread that started it.
        running = pool.submit(round_trips)
        try:
            for each in shared.brokers * (3 if IS_FULL else 1):
                time.sleep(0.5)
                each.restart()
                shared.settle()
        finally:
            is_over.set()
        rounds = running.result()
    # A driver stops at a count, so only one that reads nothing twice is sure to read everything.
    consumed = driver.consume(shared, client, client, record_count(shared, client))
    assert Counter(records * rounds) <= Counter(consumed)
    assert set(consumed) == set(records)


def test_streams_gives_exact_results(shared, tmp_path):
    for topic in ("orders", "payments", "totals"):
        create_topic(shared, topic, len(PARTITIONS))
    class_path = jvm.compiled("Totals.java", jvm.STREAMS)
    application = jvm.Service(tmp_path, class_path, "Totals", shared.bootstrap, tmp_path / "state")
    shop = Shop(shared, seeded_random().random())
    with application, Auditor(shared, shop.orders) as auditor:
        with shop:
            wait_until(lambda: shop.check().orders, "an order")
            for each in shared.brokers:
                await_results(application, auditor, shop.orders)
                each.restart()
        await_results(application, auditor, shop.orders)
        with Auditor(shared, shop.orders) as late_auditor:
            await_results(application, late_auditor, shop.orders)
