"""A transactional producer and a read_committed reader, request by request."""

from tests.clients.support import batches, wait_until
from tests.clients.support.raw import Error, produce_fields
from tools.brokers import Varve

TRANSACTIONAL = 0x10
# Kafka answers so while it loads or writes markers. Varve holds the request.
RETRIABLE = (
    Error.CONCURRENT_TRANSACTIONS,
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
    Error.NOT_ENOUGH_REPLICAS,
)


def init_fields(transactional_id, timeout_ms=60_000):
    return {"transactional_id": transactional_id, "transaction_timeout_ms": timeout_ms}


class Producer:
    """Each request returns its error. Against Varve, none may be retriable."""

    def __init__(self, broker, raw, topic, is_v2, timeout_ms=60_000):
        self.raw, self.topic, self.is_v2 = raw, topic, is_v2
        self.may_retry = not isinstance(broker, Varve)
        self.id = self.epoch = -1
        self.sequences = {}
        self._settle(lambda: raw.call("FindCoordinator", 2, key=topic, key_type=1))
        assert self.init(timeout_ms) == Error.NONE

    def _settle(self, call, field="error_code"):
        def attempt():
            result = call()
            return [result] if not self.may_retry or getattr(result, field) not in RETRIABLE else []

        return wait_until(attempt, "the transaction coordinator")[0]

    def _identity(self, prefix=""):
        fields = {"transactional_id": self.topic, "producer_id": self.id}
        return {prefix + k: v for k, v in (fields | {"producer_epoch": self.epoch}).items()}

    def _adopt(self, reply):
        if reply.error_code == Error.NONE:
            self.id, self.epoch, self.sequences = reply.producer_id, reply.producer_epoch, {}
        return Error(reply.error_code)

    def init(self, timeout_ms=60_000, version=4):
        fields = self._identity() | init_fields(self.topic, timeout_ms)
        return self._adopt(self._settle(lambda: self.raw.call("InitProducerId", version, **fields)))

    def add(self, *partitions, version=3):
        fields = self._identity("v3_and_below_")
        fields["v3_and_below_topics"] = [{"name": self.topic, "partitions": list(partitions)}]
        errors = {}

        def call():
            reply = self.raw.call("AddPartitionsToTxn", version, **fields)
            results = reply.results_by_topic_v3_and_below[0].results_by_partition
            errors.update({each.partition_index: each.partition_error_code for each in results})
            return results[0]

        self._settle(call, "partition_error_code")
        return [Error(errors[each]) for each in partitions]

    def produce(self, value, partition=0, version=None, attributes=TRANSACTIONAL):
        producer = (self.id, self.epoch, self.sequences.get(partition, 0))
        data = batches.batch([value], producer=producer, attributes=attributes)
        fields = produce_fields(self.topic, {partition: data}) | {"transactional_id": self.topic}
        version = version or (12 if self.is_v2 else 9)
        result = self._settle(
            lambda: self.raw.call("Produce", version, **fields).responses[0].partition_responses[0]
        )
        self.sequences[partition] = producer[2] + (result.error_code == Error.NONE)
        return Error(result.error_code)

    def write(self, value, partition=0):
        assert self.is_v2 or self.add(partition) == [Error.NONE]
        assert self.produce(value, partition) == Error.NONE

    def write_offset(self, group, offset):
        self.raw.await_coordinator(group)
        fields = self._identity() | {"group_id": group}
        if not self.is_v2:
            added = self._settle(lambda: self.raw.call("AddOffsetsToTxn", 3, **fields))
            assert added.error_code == Error.NONE
        partitions = [{"partition_index": 0, "committed_offset": offset}]
        fields["topics"] = [{"name": self.topic, "partitions": partitions}]
        version = 5 if self.is_v2 else 3
        result = self._settle(
            lambda: self.raw.call("TxnOffsetCommit", version, **fields).topics[0].partitions[0]
        )
        assert result.error_code == Error.NONE

    def end(self, *, commit, version=None):
        version = version or (5 if self.is_v2 else 3)
        fields = self._identity() | {"committed": commit}
        reply = self._settle(lambda: self.raw.call("EndTxn", version, **fields))
        if self.may_retry and reply.error_code == Error.NONE:
            wait_until(lambda: "Prepare" not in self.describe().transaction_state, "the markers")
        return self._adopt(reply) if version >= 5 else Error(reply.error_code)

    def describe(self):
        reply = self.raw.call("DescribeTransactions", 0, transactional_ids=[self.topic])
        return reply.transaction_states[0]


def committed_values(raw, topic, partition=0, offset=0):
    """Reads as a read_committed consumer does."""
    result = raw.fetch(topic, offset, partition, isolation_level=1)
    aborted = {(each.producer_id, each.first_offset) for each in result.aborted_transactions}
    aborting, values = set(), []
    for batch in batches.parse(result.records):
        begun = {each for each in aborted if each[1] < batch.next_offset}
        aborted -= begun
        aborting |= {producer_id for producer_id, _ in begun}
        if batch.is_control_batch:
            aborting.discard(batch.producer_id)
        elif batch.producer_id not in aborting:
            values += [record.value for record in batch]
    return values


def stable_offset(raw, topic, partition=0):
    asked = [{"name": topic, "partitions": [{"partition_index": partition, "timestamp": -1}]}]
    reply = raw.call("ListOffsets", 7, replica_id=-1, isolation_level=1, topics=asked)
    return reply.topics[0].partitions[0].offset
