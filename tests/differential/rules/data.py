"""Intended differences in records and transactions."""

from tests.clients.support.raw import Error
from tests.differential.records import TRANSACTIONAL
from tests.differential.rules.rule import SERVER_ERROR, rule

_PRODUCED = "Produce.responses.partition_responses."
_PRODUCE_ERROR = _PRODUCED + "error_code"
_LISTED = "ListOffsets.topics.partitions."
_TXN_COMMIT_ERROR = "TxnOffsetCommit.topics.partitions.error_code"
_UNREADABLE = ("damaged payload", "unknown codec", "trailing bytes", "cut record", "high count")
_COORDINATOR_REFUSALS = (
    *(Error.INVALID_PRODUCER_ID_MAPPING, Error.INVALID_PRODUCER_EPOCH, Error.INVALID_REQUEST),
    *(Error.INVALID_TXN_STATE, Error.TRANSACTION_ABORTABLE),
)


def _produced(exchange):
    """Yields (topic's entry, index, batch) for each partition of a Produce request."""
    for topic in exchange.request["topic_data"] if exchange.api == "Produce" else ():
        for each in topic["partition_data"]:
            yield topic, each["index"], each["records"]


def _batch(d):
    """The batch that a difference in a Produce answer is about."""
    topic, partition = d.holders[1][0], d.holders[2][0]
    key = "name" if "name" in topic else "topic_id"
    place = (topic[key], partition["index"])
    return next(batch for t, index, batch in _produced(d.exchange) if (t[key], index) == place)


@rule("refusal-log-start", _PRODUCED + "log_start_offset")
def _(d):
    return d.within["error_code"] != Error.NONE and d.kafka == -1 and d.varve >= 0


@rule("duplicate-time", _PRODUCED + "log_append_time_ms")
def _(d):
    batch = _batch(d)
    is_record_time = 0 < d.kafka < d.exchange.sent_ms - 60_000 or d.kafka == max(batch.times)
    return batch.producer[0] >= 0 and d.varve == -1 and is_record_time


@rule("unreadable-batch", _PRODUCE_ERROR)
def _(d):
    codes = (SERVER_ERROR, Error.INVALID_RECORD)
    return (d.kafka, d.varve) == codes and _batch(d).fault in _UNREADABLE


@rule("renumbering", "Fetch.partitions.batches.content")
def _(d):
    kafka, varve = d.kafka.records(), d.varve.records()
    first = d.within["base_offset"]
    return varve == [(first + n, *each[1:]) for n, each in enumerate(kafka)]


@rule("renumbering", _PRODUCE_ERROR, parts_states=True)
def _(d):
    return (d.kafka, d.varve) == (SERVER_ERROR, Error.NONE) and _batch(d).fault == "offset deltas"


@rule("first-fault", _PRODUCE_ERROR)
def _(d):
    """Both refuse the batch, and each names a fault that the request has."""
    request, batch = d.exchange.request, _batch(d)
    faults = set()
    if batch.codec == "zstd" and d.exchange.version < 7:
        faults.add(Error.UNSUPPORTED_COMPRESSION_TYPE)
    if request["acks"] not in (-1, 0, 1):
        faults.add(Error.INVALID_REQUIRED_ACKS)
    if batch.fault in ("two batches", "cut batch", "old magic", "no bytes"):
        faults.add(Error.INVALID_RECORD)
    if batch.flags & TRANSACTIONAL and request["transactional_id"] is None:
        faults |= {Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, Error.INVALID_RECORD}
        faults |= {Error.UNKNOWN_TOPIC_ID, Error.UNKNOWN_TOPIC_OR_PARTITION}
    if batch.place == ("__consumer_offsets", 0):
        faults.add(Error.INVALID_TOPIC_EXCEPTION)
    return {d.kafka, d.varve} <= faults


def _is_coordinators_refusal(d, producer):
    """Whether the producer is not the one that Kafka last gave for the request's id."""
    name = d.exchange.request["transactional_id"]
    for each in d.exchange.earlier():
        is_grant = each.api in ("InitProducerId", "EndTxn") and not each.kafka["error_code"]
        granted = is_grant and each.kafka.get("producer_id", -1) >= 0
        if granted and each.request["transactional_id"] == name:
            is_current = producer == (each.kafka["producer_id"], each.kafka["producer_epoch"])
            return not is_current and d.varve in _COORDINATOR_REFUSALS
    return d.varve in _COORDINATOR_REFUSALS


def _is_foreign_batch(d):
    batch = _batch(d)
    return batch.flags & TRANSACTIONAL and _is_coordinators_refusal(d, batch.producer[:2])


@rule("always-verified", _PRODUCE_ERROR)
def _(d):
    by_partition = (Error.INVALID_PRODUCER_EPOCH, Error.OUT_OF_ORDER_SEQUENCE_NUMBER)
    return d.kafka in by_partition and _is_foreign_batch(d)


@rule("always-verified", _PRODUCE_ERROR, parts_states=True)
def _(d):
    return d.kafka == Error.NONE and _is_foreign_batch(d)


def _is_foreign_commit(d):
    request = d.exchange.request
    return _is_coordinators_refusal(d, (request["producer_id"], request["producer_epoch"]))


@rule("always-verified", _TXN_COMMIT_ERROR)
def _(d):
    by_group = (Error.UNKNOWN_MEMBER_ID, Error.ILLEGAL_GENERATION, Error.GROUP_ID_NOT_FOUND)
    return d.kafka in (Error.INVALID_PRODUCER_EPOCH, *by_group) and _is_foreign_commit(d)


@rule("always-verified", _TXN_COMMIT_ERROR, parts_states=True)
def _(d):
    return d.kafka in (Error.NONE, Error.OFFSET_METADATA_TOO_LARGE) and _is_foreign_commit(d)


def _lower_sequences(d):
    """Yields Kafka's result for each earlier batch of this producer with a lower sequence."""
    batch = _batch(d)
    for each in d.exchange.earlier():
        for _, _, other in _produced(each):
            is_same = (other.place, other.producer[:2]) == (batch.place, batch.producer[:2])
            if is_same and other.producer[2] < batch.producer[2]:
                yield each.kafka["responses"][0]["partition_responses"][0]


@rule("sequence-after-retry", _PRODUCE_ERROR, parts_states=True)
def _(d):
    if (d.kafka, d.varve) != (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, Error.NONE):
        return False
    results = list(_lower_sequences(d))
    offsets = [each["base_offset"] for each in results]
    has_unstored = -1 in offsets or len(set(offsets)) < len(offsets)
    return bool(_batch(d).flags & TRANSACTIONAL) and has_unstored


@rule("first-batch-refused", _PRODUCE_ERROR, parts_states=True)
def _(d):
    codes = (Error.NONE, Error.OUT_OF_ORDER_SEQUENCE_NUMBER)
    return (d.kafka, d.varve) == codes and any(r["error_code"] for r in _lower_sequences(d))


@rule("whole-batches", "Fetch.partitions.partial_bytes")
def _(d):
    return d.varve == 0


@rule("aborted-list", "Fetch.partitions.aborted_transactions")
def _(d):
    batches = d.within["batches"]
    if not batches:
        return not d.varve and d.exchange.request["isolation_level"] == 1
    end = batches[-1]["base_offset"] + batches[-1]["last_offset_delta"] + 1
    needed = sorted(each["first_offset"] for each in d.kafka if each["first_offset"] < end)
    return needed == [each["first_offset"] for each in d.varve]


@rule("deleted-max-timestamp", _LISTED + "offset", _LISTED + "timestamp", _LISTED + "leader_epoch")
def _(d):
    name, index = d.holders[1][0]["name"], d.within["partition_index"]

    def entries(message):
        topics = (each for each in message["topics"] if each["name"] == name)
        return (p for each in topics for p in each["partitions"] if p["partition_index"] == index)

    trims = (each.kafka for each in d.exchange.earlier() if each.api == "DeleteRecords")
    start = max((p["low_watermark"] for each in trims for p in entries(each)), default=0)
    is_asked = next(entries(d.exchange.request))["timestamp"] == -3
    varve_offset = d.holders[-1][1]["offset"]
    return is_asked and 0 <= d.within["offset"] < start and not 0 <= varve_offset < start


@rule("partition-size", "DescribeLogDirs.results.topics.partitions.partition_size")
def _(d):
    return d.varve < d.kafka and any(each.api == "DeleteRecords" for each in d.exchange.earlier())
