"""Reads of evicted records: through a small cache, and from a store that is slow or failing."""

import collections
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.support import IS_FULL, PATIENCE_S, batches, seeded_random, wait_until
from tests.clients.support.confluent import new_consumer
from tests.clients.support.raw import Connection, Error, fetch_fields, produce_fields
from tests.tiering.support.lean import Reader, Values
from tests.tiering.support.places import await_eviction, blob_keys, descriptor_count, local_start
from tools.fault_proxy import Fault, s3_error

TOPIC = "cold"
VALUES = Values(10_000)
SEGMENTS = {"segment.bytes": 1 << 20}


def fill(raw, offsets, partition=0):
    for start in offsets[::50]:
        group = range(start, min(start + 50, offsets.stop))
        for offset in group:
            data = batches.batch([VALUES.at(partition, offset)])
            raw.send("Produce", 9, **produce_fields(TOPIC, {partition: data}))
        for offset in group:
            (result,) = raw.receive().responses[0].partition_responses
            assert (result.error_code, result.base_offset) == (Error.NONE, offset)


def check_all(broker, offsets, partition=0):
    with Reader(broker, TOPIC, VALUES) as reader:
        offset, deadline = offsets.start, time.monotonic() + PATIENCE_S
        while offset < offsets.stop:
            offset += len(reader.read(partition, offset, 1 << 20)[0])
            assert time.monotonic() < deadline, f"no progress at offset {offset}"


def consume(broker, group, count):
    """Reads as an application does, which tries again after an error that may pass."""
    consumer, offsets = new_consumer(broker, group, {"fetch.wait.max.ms": 500}), []

    def has_all():
        for message in consumer.consume(1000, 0.1):
            if message.error() is None:
                VALUES.check(message.value(), 0, 0, message.offset())
                offsets.append(message.offset())
        return len(offsets) >= count

    try:
        consumer.subscribe([TOPIC])
        wait_until(has_all, "the records")
    finally:
        consumer.close()
    assert offsets == list(range(count))


def is_blob_read(request):
    return request.method == "GET" and request.target.endswith(".blob")


@pytest.fixture
def broker(start_broker, tiered, proxy):
    """It reaches MinIO through `proxy`."""
    return start_broker(tiered | {"bucket.endpoint": proxy.endpoint})


@pytest.mark.timeout(1800)
def test_random_reads_keep_the_caches_bounds(start_broker, tiered):
    record_count, read_count = (100_000, 100_000) if IS_FULL else (3000, 600)
    cache_bytes, reader_count = 10 << 20, 8
    broker = start_broker(tiered | {"bucket.cache.bytes": cache_bytes})
    with Connection(broker) as raw:
        raw.create_topic(TOPIC, 1, SEGMENTS)
        fill(raw, range(record_count))
        await_eviction(raw, TOPIC, timeout_s=600)
    idle_count = descriptor_count(broker)

    def read(offsets):
        with Reader(broker, TOPIC, VALUES) as reader:
            for offset in offsets:
                wait_until(lambda offset=offset: reader.read(0, offset)[0], "a record")

    offsets = seeded_random().sample(range(record_count), read_count)
    with ThreadPoolExecutor(reader_count) as pool:
        list(pool.map(read, [offsets[index::reader_count] for index in range(reader_count)]))
    metrics = broker.metrics()
    assert metrics['varve_bucket_bytes_total{kind="get"}'] > 2 * cache_bytes
    assert 0 < metrics["varve_bucket_cache_peak_bytes"] <= cache_bytes
    wait_until(lambda: descriptor_count(broker) <= idle_count, "the descriptors to close")


def test_slow_downloads_outlive_fetches_and_are_shared(broker, raw, proxy):
    count = 2000 if IS_FULL else 150
    raw.create_topic(TOPIC, 1, SEGMENTS)
    fill(raw, range(count))
    await_eviction(raw, TOPIC)
    proxy.rule = lambda request: time.sleep(2) if is_blob_read(request) else None
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda group: consume(broker, group, count), "abc"))
    reads = filter(is_blob_read, proxy.requests)
    downloads = collections.Counter((each.target, each.headers["range"]) for each in reads)
    assert set(downloads.values()) == {1}


def test_a_download_that_hangs_holds_up_neither_live_readers_nor_a_stop(broker, raw, proxy):
    raw.create_topic(TOPIC, 1, SEGMENTS)
    raw.create_topic("live", 1, {"local.retention.bytes": -2})
    fill(raw, range(10))
    await_eviction(raw, TOPIC)
    has_ended = threading.Event()
    proxy.rule = lambda request: has_ended.wait(PATIENCE_S) and Fault.RESET
    with Connection(broker) as cold:
        cold.send("Fetch", 12, **fetch_fields(TOPIC, {0: 0}, min_bytes=1, max_wait_ms=600_000))
        wait_until(lambda: any(map(is_blob_read, proxy.requests)), "the download")
        raw.append("live", [b"now"])
        assert raw.read_values("live") == {0: b"now"}
        broker.stop()
    has_ended.set()


@pytest.mark.concurrent
def test_nothing_is_lost_to_503s_resets_and_cut_bodies(broker, raw, proxy):
    chance, count = random.Random(seeded_random().random()), 10_000 if IS_FULL else 600
    faults = [s3_error(503, "SlowDown"), Fault.RESET, Fault.CUT_REPLY, Fault.LOSE_REPLY]
    faults.append(Fault.FLIP_REQUEST)
    proxy.rule = lambda _: chance.choice(faults) if chance.random() < 0.4 else None
    raw.create_topic(TOPIC, 1, SEGMENTS)
    fill(raw, range(count))
    await_eviction(raw, TOPIC)
    consume(broker, "a", count)
    metrics = broker.metrics()
    assert sum(value for name, value in metrics.items() if "request_failures" in name) > 0
    proxy.rule = lambda _: None
    broker.kill()
    broker.start()
    check_all(broker, range(count))


def test_in_an_outage_the_disk_serves_and_uploads_catch_up(broker, raw, proxy):
    raw.create_topic(TOPIC, 1, SEGMENTS)
    fill(raw, range(100))
    await_eviction(raw, TOPIC)
    proxy.rule = lambda _: Fault.RESET
    fill(raw, range(100, 400))
    wait_until(lambda: broker.metrics()["varve_tier_failing"], "the uploads to fail")
    check_all(broker, range(100, 400))
    assert local_start(raw, TOPIC) == 100
    assert broker.metrics()["varve_tier_upload_lag_seconds"] > 0
    assert proxy.endpoint in broker.log_text()
    cold = raw.fetch(TOPIC, 0, min_bytes=1, max_wait_ms=60_000)
    assert (cold.error_code, len(cold.records or b"")) == (Error.KAFKA_STORAGE_ERROR, 0)

    broker.restart()
    with Connection(broker) as again:
        fill(again, range(400, 410))
        check_all(broker, range(100, 410))
        proxy.rule = lambda _: None
        await_eviction(again, TOPIC)
    check_all(broker, range(410))


@pytest.mark.parametrize("harm", ["missing", "short", "flipped", "swapped"])
def test_a_damaged_object_is_an_error_for_its_partition(broker, raw, minio, bucket, harm):
    raw.create_topic(TOPIC, 2, SEGMENTS)
    keys = []
    for partition in range(2):
        raw.append(TOPIC, [VALUES.at(partition, 0)], partition)
        await_eviction(raw, TOPIC, partition)
        keys += [each for each in blob_keys(minio, bucket) if each not in keys]
    fill(raw, range(1, 5))
    path = f"/{bucket}/{keys[0]}"
    sound, other = (minio.call("GET", f"/{bucket}/{each}")[0] for each in keys)
    if harm == "missing":
        minio.call("DELETE", path)
    else:
        flipped = sound[:5000] + bytes([sound[5000] ^ 1]) + sound[5001:]
        harmed = {"short": sound[:8200], "flipped": flipped, "swapped": other}[harm]
        minio.call("PUT", path, body=harmed)

    result = raw.fetch(TOPIC, 0, min_bytes=1, max_wait_ms=60_000)
    assert (result.error_code, len(result.records or b"")) == (Error.CORRUPT_MESSAGE, 0)
    assert keys[0] in broker.log_text()
    check_all(broker, range(1), partition=1)
    check_all(broker, range(1, 5))

    minio.call("PUT", path, body=sound)
    wait_until(lambda: raw.fetch(TOPIC, 0).error_code == Error.NONE, "the mended object")
    check_all(broker, range(5))
