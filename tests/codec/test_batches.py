"""Passes record batches of each codec between Varve and Kafka's own classes."""

import json

import pytest
from programs import SEED, oracle, probe

from tests.clients.support import IS_FULL

CODECS = range(5)
HORIZON = 1_800_000_000_000


def read_in_kafka(batches):
    contents = [json.loads(line) for line in oracle("BatchOracle", "read", lines=batches)]
    assert len(contents) == len(batches)
    return contents


@pytest.fixture(scope="module")
def made():
    """Pairs of a batch that Kafka built and its content."""
    print(f"TEST_SEED={SEED}")
    batches = oracle("BatchOracle", "make", SEED, 30 if IS_FULL else 4)
    contents = read_in_kafka(batches)
    assert {content["codec"] for content in contents} == set(CODECS)
    return list(zip(batches, contents, strict=True))


def test_kafkas_batches_are_read(made):
    assert probe([f"read {batch}" for batch, _ in made]) == [c["records"] for _, c in made]


def test_a_good_batch_is_stored_as_it_came(made):
    stored = probe([f"produce {content['codec']} {batch}" for batch, content in made])
    assert stored == [batch for batch, _ in made]


def test_kafka_reads_batches_recompressed_from_each_codec_to_each(made):
    stored = probe([f"produce {codec} {batch}" for batch, _ in made for codec in CODECS])
    assert read_in_kafka(stored) == [c | {"codec": codec} for _, c in made for codec in CODECS]


def test_kafka_reads_filtered_batches(made):
    thinned = read_in_kafka(probe([f"thin 3 {HORIZON} {batch}" for batch, _ in made]))
    for (_, content), actual in zip(made, thinned, strict=True):
        kept = content["records"][::3]
        latest = max(timestamp for _, timestamp, *_ in kept)
        assert actual == content | {"records": kept, "max_timestamp": latest, "horizon": HORIZON}


def test_kafka_reads_emptied_batches(made):
    emptied = read_in_kafka(probe([f"thin 0 {HORIZON} {batch}" for batch, _ in made]))
    assert emptied == [content | {"records": [], "codec": 0} for _, content in made]


def test_markers_are_the_same_bytes_as_kafkas():
    assert probe(["marker 0", "marker 1"]) == oracle("BatchOracle", "markers")
