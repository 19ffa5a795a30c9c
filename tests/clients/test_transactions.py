"""Transactions, request by request, in the old protocol and in v2."""

import struct
from contextlib import ExitStack

import pytest

from tests.clients.support import IS_FULL, batches, wait_until
from tests.clients.support.raw import Connection, Error, fetch_fields
from tests.clients.support.transactions import (
    TRANSACTIONAL,
    Producer,
    committed_values,
    init_fields,
    stable_offset,
)

INVALID_REGULAR_EXPRESSION = 128


@pytest.fixture
def topic(raw, name):
    """It has two partitions, and its name is also the transactional id."""
    raw.create_topic(name, 2)
    return name


@pytest.fixture(params=["old", "v2"])
def is_v2(request):
    return request.param == "v2"


@pytest.fixture
def producer(broker, raw, topic, is_v2):
    return Producer(broker, raw, topic, is_v2)


def test_v2_is_advertised(raw):
    reply = raw.call("ApiVersions", 4, client_software_name="a", client_software_version="1")
    levels = {each.name: each.max_version_level for each in reply.finalized_features}
    assert levels["transaction.version"] == 2
    assert reply.finalized_features_epoch >= 0


def test_readers_see_only_what_is_committed(raw, topic, producer):
    for value, commit in ((b"a", True), (b"x", False), (b"b", True), (b"y", False)):
        producer.write(value, 0)
        producer.write(value, 1)
        assert producer.end(commit=commit) == Error.NONE
    producer.write(b"open")
    raw.append(topic, [b"behind the open one"])
    assert committed_values(raw, topic, 0) == committed_values(raw, topic, 1) == [b"a", b"b"]
    assert (stable_offset(raw, topic), raw.offsets(topic).stop) == (8, 10)
    for offset, first_offsets in ((0, [2, 6]), (3, [2, 6]), (4, [6]), (8, []), (9, [])):
        result = raw.fetch(topic, offset, isolation_level=1)
        assert [each.first_offset for each in result.aborted_transactions] == first_offsets

    keys = [record.key for each in raw.read_batches(topic, 1) for record in each][1::2]
    assert keys == [struct.pack(">hh", 0, kind) for kind in (1, 0, 1, 0)]


@pytest.mark.concurrent
def test_a_commit_wakes_a_read_committed_long_poll(broker, topic, producer):
    producer.write(b"a")
    with Connection(broker) as reader:
        fields = fetch_fields(topic, {0: 0}, isolation_level=1, min_bytes=1, max_wait_ms=600_000)
        reader.send("Fetch", 12, **fields)
        producer.write(b"b")
        producer.end(commit=True)
        assert len(batches.parse(reader.receive().responses[0].partitions[0].records)) == 3


def test_offsets_commit_with_the_transaction(raw, topic, producer):
    for offset, commit, visible in ((5, True, 5), (6, False, 5), (7, True, 7)):
        producer.write_offset(topic, offset)
        assert raw.committed(topic, topic).get(0) != offset
        assert producer.end(commit=commit) == Error.NONE
        assert raw.committed(topic, topic) == {0: visible}


def test_a_repeated_end_succeeds_and_a_contrary_one_is_refused(raw, topic, producer):
    assert producer.end(commit=True) == Error.INVALID_TXN_STATE
    producer.write(b"a")
    epoch = producer.epoch
    for commit, error in ((True, 0), (True, 0), (False, Error.INVALID_TXN_STATE)):
        producer.epoch = epoch
        assert producer.end(commit=commit) == error
        assert error or producer.epoch == epoch + producer.is_v2
    assert raw.offsets(topic) == range(2)


@pytest.mark.usefixtures("varve")
def test_an_aborted_transaction_cannot_be_committed(producer):
    producer.write(b"x")
    epoch = producer.epoch
    producer.end(commit=False)
    producer.epoch = epoch
    expected = Error.PRODUCER_FENCED if producer.is_v2 else Error.INVALID_TXN_STATE
    assert producer.end(commit=True) == expected


def test_only_v2_aborts_when_nothing_has_begun(producer):
    expected = (Error.NONE, 1) if producer.is_v2 else (Error.INVALID_TXN_STATE, 0)
    assert (producer.end(commit=False), producer.epoch) == expected


def test_a_late_batch_cannot_hang_a_partition(raw, topic, producer):
    producer.write(b"a")
    epoch, sequences = producer.epoch, producer.sequences
    producer.end(commit=False)
    producer.epoch, producer.sequences = epoch, sequences
    expected = Error.INVALID_PRODUCER_EPOCH if producer.is_v2 else Error.INVALID_TXN_STATE
    assert producer.produce(b"late") == expected
    assert stable_offset(raw, topic) == raw.offsets(topic).stop == 2


def test_a_batch_that_its_partition_fences_begins_no_transaction(broker, raw, topic):
    producer = Producer(broker, raw, topic, is_v2=True)
    raw.append(topic, [b"later"], producer=(producer.id, producer.epoch + 1, 0))
    assert producer.produce(b"fenced") == Error.INVALID_PRODUCER_EPOCH
    assert producer.describe().transaction_state == "Empty"


def test_the_old_protocol_must_add_a_partition_first(broker, raw, topic):
    producer = Producer(broker, raw, topic, is_v2=False)
    producer.write(b"a", 0)
    assert producer.add(1, 9) == [Error.OPERATION_NOT_ATTEMPTED, Error.UNKNOWN_TOPIC_OR_PARTITION]
    assert producer.produce(b"x", 1, version=10) == Error.INVALID_TXN_STATE
    assert producer.produce(b"x", 1, version=11) == Error.TRANSACTION_ABORTABLE
    producer.write(b"b", 1)
    assert raw.read_values(topic, 1) == {0: b"b"}


def test_batches_outside_the_transaction_are_refused(raw, topic, producer):
    producer.write(b"a")
    assert producer.produce(b"plain", attributes=0) == Error.INVALID_TXN_STATE
    data = batches.batch([b"x"], producer=(producer.id, 0, 0), attributes=TRANSACTIONAL)
    assert raw.produce(topic, data, 1).error_code == Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    producer.id += 1
    assert producer.produce(b"x", 1) == Error.INVALID_PRODUCER_ID_MAPPING
    assert producer.end(commit=True) == Error.INVALID_PRODUCER_ID_MAPPING
    assert (raw.offsets(topic, 0), raw.offsets(topic, 1)) == (range(1), range(0))


def test_a_new_instance_aborts_and_fences_the_old(broker, raw, topic, producer):
    producer.write(b"x")
    successor = Producer(broker, raw, topic, producer.is_v2)
    assert (successor.id, successor.epoch) == (producer.id, producer.epoch + 2)
    assert producer.produce(b"x") == producer.produce(b"x", 1) == Error.INVALID_PRODUCER_EPOCH
    assert producer.add(0, version=1) == [Error.INVALID_PRODUCER_EPOCH]
    assert producer.add(0, version=2) == [Error.PRODUCER_FENCED]
    assert producer.end(commit=True, version=1) == Error.INVALID_PRODUCER_EPOCH
    assert producer.end(commit=True) == Error.PRODUCER_FENCED
    assert producer.init(version=3) == Error.INVALID_PRODUCER_EPOCH
    assert producer.init(version=4) == Error.PRODUCER_FENCED
    successor.write(b"a")
    successor.end(commit=True)
    assert committed_values(raw, topic) == [b"a"]


def test_init_refusals(broker, raw, topic):
    producer = Producer(broker, raw, topic, is_v2=False)
    for timeout_ms in (0, -1, 900_001):
        assert producer.init(timeout_ms) == Error.INVALID_TRANSACTION_TIMEOUT
    assert raw.call("InitProducerId", 4, **init_fields("")).error_code == Error.INVALID_REQUEST
    producer.epoch = -1
    assert producer.init() == Error.INVALID_REQUEST


def test_a_transaction_that_outlasts_its_timeout_is_aborted(broker, raw, topic, is_v2):
    producer = Producer(broker, raw, topic, is_v2, timeout_ms=1)
    if is_v2:
        producer.produce(b"x")
    else:
        producer.add(0)
    wait_until(lambda: producer.describe().transaction_state == "CompleteAbort", "the timeout")
    assert stable_offset(raw, topic) == raw.offsets(topic).stop > 0
    assert producer.produce(b"x") == Error.INVALID_PRODUCER_EPOCH
    assert producer.init() == Error.NONE
    producer.write(b"a")
    producer.end(commit=True)
    assert committed_values(raw, topic) == [b"a"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_an_open_transaction_goes_on_after_a_restart(varve, topic, producer, ending):
    producer.write(b"x")
    producer.end(commit=False)
    producer.write(b"a")
    producer.write_offset(topic, 5)
    getattr(varve, ending)()
    varve.start()
    with Connection(varve) as producer.raw:
        assert committed_values(producer.raw, topic) == []
        producer.write(b"b")
        assert producer.end(commit=True) == Error.NONE
        assert committed_values(producer.raw, topic) == [b"a", b"b"]
        assert producer.raw.committed(topic, topic) == {0: 5}


def test_a_transaction_left_open_by_a_crash_times_out(varve, raw, topic):
    producer = Producer(varve, raw, topic, is_v2=True, timeout_ms=500)
    producer.write(b"x")
    varve.kill()
    varve.start()
    with Connection(varve) as again:
        wait_until(lambda: stable_offset(again, topic) == 2, "the abort")
        assert committed_values(again, topic) == []


def test_markers_take_no_sync_of_their_own(varve, topic, producer):
    def commit_count():
        return varve.metrics()["varve_journal_commits_total"]

    def syncs_to_end():
        producer.write(b"a", 0)
        producer.write(b"a", 1)
        producer.write_offset(topic, 1)
        before = commit_count()
        producer.end(commit=True)
        return commit_count() - before

    assert min(syncs_to_end() for _ in range(5)) == 1


def test_damaged_state_stops_transactions_and_nothing_else(varve, raw, topic):
    Producer(varve, raw, topic, is_v2=True)
    varve.stop()
    files = (each for each in (varve.data_dir / "blobs").rglob("*") if each.is_file())
    (blob,) = (each for each in files if topic.encode() in each.read_bytes())
    blob.write_bytes(blob.read_bytes().replace(topic.encode(), topic.upper().encode()))
    varve.start()
    with Connection(varve) as again:
        reply = again.call("InitProducerId", 4, **init_fields(topic))
        assert reply.error_code == Error.COORDINATOR_NOT_AVAILABLE
        assert again.append(topic, [b"plain"]) == 0
    assert blob.name in varve.log_text()


def test_a_transaction_ends_though_its_topic_is_gone(raw, topic, producer):
    producer.write(b"a")
    raw.delete_topic(topic)
    assert producer.end(commit=True) == Error.NONE
    assert producer.describe().transaction_state == "CompleteCommit"


def test_a_transaction_is_described_and_listed(raw, topic, producer):
    def is_listed(**filters):
        reply = raw.call("ListTransactions", 2, **filters)
        assert reply.error_code == Error.NONE
        return topic in [each.transactional_id for each in reply.transaction_states]

    raw.append(topic, [b"plain"], 1)
    producer.write(b"a", 1)
    state = producer.describe()
    assert (state.transaction_state, state.producer_id) == ("Ongoing", producer.id)
    assert [(each.topic, each.partitions) for each in state.topics] == [(topic, [1])]

    assert is_listed(state_filters=["Ongoing"], producer_id_filters=[producer.id, -5])
    assert is_listed(transactional_id_pattern="t-[0-9a-f]+")
    assert not is_listed(state_filters=["Empty", "Nonsense"])
    assert not is_listed(producer_id_filters=[-5])
    assert not is_listed(duration_filter=3_600_000)
    assert not is_listed(transactional_id_pattern="t-")
    assert raw.call("ListTransactions", 0, state_filters=["No"]).unknown_state_filters == ["No"]
    bad = raw.call("ListTransactions", 2, transactional_id_pattern="(")
    assert bad.error_code == INVALID_REGULAR_EXPRESSION
    (missing,) = raw.call("DescribeTransactions", 0, transactional_ids=["no"]).transaction_states
    assert missing.error_code == Error.TRANSACTIONAL_ID_NOT_FOUND

    asked = [{"name": topic, "partition_indexes": [1, 2]}]
    known, unknown = raw.call("DescribeProducers", 0, topics=asked).topics[0].partitions
    (active,) = known.active_producers
    assert (active.producer_id, active.last_sequence) == (producer.id, 0)
    assert active.current_txn_start_offset == 1
    assert unknown.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_an_operator_can_abort_a_transaction_in_a_partition(raw, topic, producer):
    def abort(epoch, coordinator_epoch=0):
        marker = {"producer_id": producer.id, "producer_epoch": epoch, "transaction_result": False}
        marker["coordinator_epoch"] = coordinator_epoch
        marker["topics"] = [{"name": topic, "partition_indexes": [0]}]
        reply = raw.call("WriteTxnMarkers", 1, markers=[marker])
        return reply.markers[0].topics[0].partitions[0].error_code

    producer.init()
    producer.write(b"x")
    assert abort(producer.epoch - 1) == Error.INVALID_PRODUCER_EPOCH
    assert abort(producer.epoch) == Error.NONE
    assert (stable_offset(raw, topic), committed_values(raw, topic)) == (2, [])
    assert abort(producer.epoch, coordinator_epoch=-1) == Error.TRANSACTION_COORDINATOR_FENCED


@pytest.mark.settings({"transactional.id.expiration.ms": 100})
def test_an_idle_id_expires_and_its_producer_carries_on(varve, raw, topic):
    producer = Producer(varve, raw, topic, is_v2=True)
    first_id = producer.id
    wait_until(lambda: producer.describe().error_code, "the expiry")
    assert producer.produce(b"x") == Error.INVALID_PRODUCER_ID_MAPPING
    assert producer.init() == Error.NONE
    assert producer.id != first_id


@pytest.mark.release
@pytest.mark.settings({"transactional.id.expiration.ms": 200, "memory.bytes": 32 << 20})
def test_memory_levels_off_when_ids_are_used_once(varve, raw):
    def use_ids(prefix, count):
        with ExitStack() as stack:
            connections = [stack.enter_context(Connection(varve)) for _ in range(50)]
            for start in range(0, count, len(connections)):
                for number, each in enumerate(connections, start):
                    each.send("InitProducerId", 1, **init_fields(f"{prefix}-{number:0200}"))
                assert {each.receive().error_code for each in connections} == {Error.NONE}
        wait_until(lambda: not raw.call("ListTransactions", 0).transaction_states, "the expiry")
        return varve.resident_bytes()

    count = 100_000 if IS_FULL else 30_000
    warm_bytes = use_ids("warm", 20_000)
    assert use_ids("more", count) - warm_bytes < count * 200
