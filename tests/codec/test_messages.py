"""Compares every version of every message with Kafka's own classes."""

import json
from collections import defaultdict

import pytest
from programs import CURRENT_KAFKA, OLDER_KAFKA, SEED, oracle, probe

from tests.clients.support import IS_FULL

SAMPLE_COUNT = 200 if IS_FULL else 12
TYPES = {
    name: range(first, last + 1)
    for name, first, last in probe(["types"])[0]
    if not name.startswith("Peer")  # Those pass only between Varve's own brokers.
}

# Layouts whose tables use names of their own, for fields too, so only their bytes are compared.
RENAMED = {
    "ConsumerMemberKey": "ConsumerGroupMemberMetadataKey",
    "ConsumerEpochValue": "ConsumerGroupMetadataValue",
    "ConsumerMemberValue": "ConsumerGroupMemberMetadataValue",
    "ConsumerTargetEpochValue": "ConsumerGroupTargetAssignmentMetadataValue",
    "ConsumerTargetValue": "ConsumerGroupTargetAssignmentMemberValue",
    "ConsumerCurrentValue": "ConsumerGroupCurrentMemberAssignmentValue",
    "TransactionLogValue": "TransactionLogValue",
}
# Kafka leaves this value's tag out. In Varve a missing tag means null, so it must be written.
EMPTY_CLASSIC = {"session_timeout_ms": 0, "protocols": []}
OUR_NAMES = {RENAMED.get(name, name): name for name in TYPES}


@pytest.fixture(scope="module")
def samples():
    """Maps a name and version to pairs of Kafka's answer and ours, from the newest jar with it."""
    found = defaultdict(list)
    for kafka in (CURRENT_KAFKA, OLDER_KAFKA):
        wanted = [
            f"{RENAMED.get(n, n)} {v}" for n in TYPES for v in TYPES[n] if (n, v) not in found
        ]
        lines = oracle("MessageOracle", SEED, SAMPLE_COUNT, lines=wanted, kafka=kafka)
        rows = [(OUR_NAMES[name], *rest) for name, *rest in (line.split(" ") for line in lines)]
        answers = probe([f"message {name} {version} {given}" for name, version, given, *_ in rows])
        for (name, version, _, encoded, values), ours in zip(rows, answers, strict=True):
            theirs = {"encoded": encoded, "values": json.loads(values), "kafka": kafka}
            found[name, int(version)].append((theirs, ours))
    return found


def differences(theirs, ours, path=""):
    """Yields each path at which two values differ, with whether only one side has the field."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs.keys() ^ ours.keys():
            yield f"{path}.{key}", True
        for key in theirs.keys() & ours.keys():
            yield from differences(theirs[key], ours[key], f"{path}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for their_item, our_item in zip(theirs, ours, strict=True):
            yield from differences(their_item, our_item, path)
    elif theirs != ours:
        yield f"{path}: {theirs!r} != {ours!r}", False


# Fields that only one side has, most of them in versions that the other lacks.
ONE_SIDED = {
    "DescribeConfigsResponse.results.configs.is_default",  # v0, which Kafka 4 dropped.
    "OffsetCommitRequest.topics.partitions.commit_timestamp",  # v1, likewise.
    "InitProducerIdRequest.enable2_pc",  # v6, which is unstable, as are the next three.
    "InitProducerIdRequest.keep_prepared_txn",
    "InitProducerIdResponse.ongoing_txn_producer_id",
    "InitProducerIdResponse.ongoing_txn_producer_epoch",
    "OffsetCommitValue.expiry_wall_ms",  # A tag of Varve's own.
}


@pytest.mark.parametrize("name", TYPES)
def test_every_version_decodes_and_encodes_as_in_kafka(samples, name):
    print(f"TEST_SEED={SEED}")
    for version in TYPES[name]:
        assert len(samples[name, version]) == SAMPLE_COUNT, f"Kafka has no v{version}"
        for theirs, ours in samples[name, version]:
            assert "error" not in ours
            if name == "ConsumerMemberValue" and ours["values"]["classic"] == EMPTY_CLASSIC:
                continue
            assert ours["encoded"] == theirs["encoded"], f"v{version}"
            if name in RENAMED:
                continue
            unexpected = [
                path
                for path, is_one_sided in differences(theirs["values"], ours["values"], name)
                if not (is_one_sided and (theirs["kafka"] == OLDER_KAFKA or path in ONE_SIDED))
            ]
            assert unexpected == [], f"v{version}"


@pytest.fixture(scope="module")
def protocol():
    return [json.loads(line) for line in oracle("ProtocolOracle")]


def test_each_api_has_all_of_kafkas_versions_with_its_key_and_headers(protocol):
    ours = probe(["apis"])[0]
    keys = {key for key, *_ in ours}
    assert [row for row in protocol[0] if row[0] in keys and row not in ours] == []


def test_error_codes_have_kafkas_names(protocol):
    assert probe(["errors"])[0] == protocol[1]
