"""Each client round-trips records through a consumer group, with each codec that it has."""

from collections import Counter

import pytest

from tests.clients.drivers import DRIVERS
from tests.clients.support.batches import CODECS

PARTITION_COUNT = 3

pytestmark = pytest.mark.timeout(900)  # The first test of a driver downloads and builds it.


def by_partition(records):
    return sorted(records, key=lambda each: each[0])


@pytest.mark.parametrize(
    ("client", "codec"), [(name, codec) for name, each in DRIVERS.items() for codec in each.codecs]
)
def test_records_come_back_exactly(broker, raw, name, client, codec):
    driver = DRIVERS[client]
    records = driver.sample(PARTITION_COUNT)
    raw.create_topic(name, PARTITION_COUNT)

    driver.produce(broker, name, codec, records)
    consumed = driver.consume(broker, name, name, len(records))

    assert by_partition(consumed) == by_partition(records)
    assert raw.committed(name, name) == Counter(partition for partition, _ in records)
    stored = [each for at in range(PARTITION_COUNT) for each in raw.read_batches(name, at)]
    assert {CODECS[each.compression_type] for each in stored} == {codec}
    assert sum(each.records_count for each in stored) == len(records)


@pytest.mark.parametrize("client", DRIVERS)
def test_a_client_reads_what_the_broker_compressed(varve, raw, name, client):
    driver = DRIVERS[client]
    records = driver.sample(1)
    raw.create_topic(name)
    expected = []
    for codec in driver.codecs:
        value = "uncompressed" if codec == "none" else codec
        configs = [{"name": "compression.type", "value": value}]
        resource = {"resource_type": 2, "resource_name": name, "configs": configs}
        assert raw.call("AlterConfigs", 2, resources=[resource]).responses[0].error_code == 0
        raw.append(name, [each for _, each in records], codec="gzip" if codec == "none" else "none")
        expected += records

    assert driver.consume(varve, name, name, len(expected)) == expected
    assert tuple(CODECS[each.compression_type] for each in raw.read_batches(name)) == driver.codecs
