"""Intended differences in records and transactions."""

from tests.clients.support.raw import Error
from tests.differential.records import CONTROL, TRANSACTIONAL
from tests.differential.rules.rule import SERVER_ERROR, rule

_PRODUCED = "Produce.responses.partition_responses."
_PRODUCE_ERROR = _PRODUCED + "error_code"
_LISTED = "ListOffsets.topics.partitions."
_TXN_COMMIT_ERROR = "TxnOffsetCommit.topics.partitions.error_code"
_UNREADABLE = ("damaged payload", "unknown codec", "trailing bytes", "cut record", "high count")
_MALFORMED = (
    *("two batches", "cut batch", "old magic", "no bytes", "base offset", "low count"),
    "last offset delta",
)
_LISTED_FIELDS = (_LISTED + "offset", _LISTED + "timestamp", _LISTED + "leader_epoch")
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


def _topic_configs(d):
    """What the sequence set when it made the topic of a difference in a Produce answer."""
    *_, listing, creation = d.exchange.earlier()
    topic = d.holders[1][0]
    names = {each["topic_id"]: each["name"] for each in listing.kafka["topics"]}
    name = topic.get("name") or names.get(topic.get("topic_id"))
    made = (each for each in creation.request["topics"] if each["name"] == name)
    return {config["name"]: config["value"] for each in made for config in each["configs"]}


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


@rule("renumbering", *_LISTED_FIELDS)
def _(d):
    """Either broker has found a record that the other holds at another offset."""
    place = (d.holders[1][0]["name"], d.within["partition_index"])
    kafka, varve = ((each["offset"], each["timestamp"]) for each in d.holders[-1])
    for each in d.exchange.earlier():
        for _, _, batch in _produced(each):
            if (batch.fault, batch.place) == ("offset deltas", place):
                first = each.kafka["responses"][0]["partition_responses"][0]["base_offset"]
                moved = list(enumerate(batch.times, first))[1:] if first >= 0 else []
                if varve in moved or (kafka[0] - 1, kafka[1]) in moved:
                    return True
    return False


@rule("first-fault", _PRODUCE_ERROR)
def _(d):
    """Both refuse the batch, and each names a fault that the request has."""
    request, batch = d.exchange.request, _batch(d)
    faults = set()
    if batch.codec == "zstd" and d.exchange.version < 7:
        faults.add(Error.UNSUPPORTED_COMPRESSION_TYPE)
    if request["acks"] not in (-1, 0, 1):
        faults.add(Error.INVALID_REQUIRED_ACKS)
    if (
        batch.fault in _MALFORMED
        or batch.flags & CONTROL
        or batch.producer[0] >= 0 > batch.producer[2]
    ):
        faults.add(Error.INVALID_RECORD)
    if batch.fault in ("checksum", "new magic"):
        faults.add(Error.CORRUPT_MESSAGE)
    if len(batch.encode(0)) > int(_topic_configs(d).get("max.message.bytes", 1 << 20)):
        faults.add(Error.MESSAGE_TOO_LARGE)
    if batch.flags & TRANSACTIONAL and request["transactional_id"] is None:
        faults |= {Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, Error.INVALID_RECORD}
        faults |= {Error.UNKNOWN_TOPIC_ID, Error.UNKNOWN_TOPIC_OR_PARTITION}
    if batch.place == ("__consumer_offsets", 0):
        faults.add(Error.INVALID_TOPIC_EXCEPTION)
    return {d.kafka, d.varve} <= faults


def _granted_producer(d):
    """The id and epoch that Kafka last gave for the request's transactional id, if any."""
    name = d.exchange.request["transactional_id"]
    for each in d.exchange.earlier():
        is_grant = each.api in ("InitProducerId", "EndTxn") and not each.kafka["error_code"]
        granted = is_grant and each.kafka.get("producer_id", -1) >= 0
        if granted and each.request["transactional_id"] == name:
            return each.kafka["producer_id"], each.kafka["producer_epoch"]
    return None


def _is_coordinators_refusal(d, producer):
    return producer != _granted_producer(d) and d.varve in _COORDINATOR_REFUSALS


@rule("fenced-init", "InitProducerId.error_code", parts_states=True)
def _(d):
    request = d.exchange.request
    sent = (request.get("producer_id", -1), request.get("producer_epoch", -1))
    fenced = Error.PRODUCER_FENCED if d.exchange.version >= 4 else Error.INVALID_PRODUCER_EPOCH
    is_stale = sent not in ((-1, -1), _granted_producer(d))
    return is_stale and (d.kafka, d.varve) == (Error.CONCURRENT_TRANSACTIONS, fenced)


@rule("overtaken-commit", "EndTxn.error_code")
def _(d):
    request = d.exchange.request
    if (d.kafka, d.varve) != (Error.INVALID_TXN_STATE, Error.PRODUCER_FENCED):
        return False
    endings = [
        each.request["committed"]
        for each in d.exchange.earlier()
        if each.api == "EndTxn"
        and not each.kafka["error_code"]
        and each.request["transactional_id"] == request["transactional_id"]
    ]
    is_one_behind = _granted_producer(d) == (request["producer_id"], request["producer_epoch"] + 1)
    is_v2_commit = d.exchange.version >= 5 and request["committed"]
    return is_v2_commit and is_one_behind and endings[:1] == [False]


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


def _earlier_batches(d):
    """Yields each earlier batch of this producer id for this partition, after its exchange."""
    batch = _batch(d)
    for each in d.exchange.earlier():
        for _, _, other in _produced(each):
            if (other.place, other.producer[0]) == (batch.place, batch.producer[0]):
                yield each, other


def _kafka_result(produce):
    return produce.kafka["responses"][0]["partition_responses"][0]


def _lower_sequences(d):
    """Yields Kafka's result for each earlier batch of this producer with a lower sequence."""
    batch = _batch(d)
    for each, other in _earlier_batches(d):
        if other.producer[1] == batch.producer[1] and other.producer[2] < batch.producer[2]:
            yield _kafka_result(each)


@rule("sequence-after-retry", _PRODUCE_ERROR, parts_states=True)
def _(d):
    if (d.kafka, d.varve) != (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, Error.NONE):
        return False
    results = list(_lower_sequences(d))
    offsets = [each["base_offset"] for each in results]
    has_unstored = -1 in offsets or len(set(offsets)) < len(offsets)
    return bool(_batch(d).flags & TRANSACTIONAL) and has_unstored


@rule("sequence-after-retry", _PRODUCE_ERROR, parts_states=True)
def _(d):
    """What Kafka keeps of an unstored transactional batch also stops plain ones, of any epoch."""
    batch, offsets = _batch(d), []
    codes = (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, Error.NONE)
    if (d.kafka, d.varve) != codes or batch.flags & TRANSACTIONAL:
        return False
    for each, other in _earlier_batches(d):
        if other.flags & TRANSACTIONAL:
            offsets.append(_kafka_result(each)["base_offset"])
    return bool(offsets) and offsets[0] in (-1, *offsets[1:])


@rule("sequence-after-retry", _PRODUCE_ERROR, parts_states=True)
def _(d):
    """So does what it keeps of a refused batch that claimed a later epoch."""
    batch = _batch(d)
    return (d.kafka, d.varve) == (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, Error.NONE) and any(
        other.producer[1] > batch.producer[1]
        and other.flags & TRANSACTIONAL
        and _kafka_result(each)["base_offset"] == -1
        for each, other in _earlier_batches(d)
    )


@rule("sequence-after-retry", _PRODUCE_ERROR, parts_states=True)
def _(d):
    """After a refused batch of transactions v2, it holds one of v1 to v2's first sequence of 0."""
    earlier = [
        (each.version, _kafka_result(each)["base_offset"]) for each, _ in _earlier_batches(d)
    ]
    has_only_refusals = bool(earlier) and all(offset == -1 for _, offset in earlier)
    is_held_to_v2 = has_only_refusals and d.exchange.version < 12 <= max(earlier)[0]
    return is_held_to_v2 and (d.kafka, d.varve) == (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, Error.NONE)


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


def _asked_and_log_start(d):
    """For a difference in a ListOffsets answer."""
    name, index = d.holders[1][0]["name"], d.within["partition_index"]

    def entries(message):
        topics = (each for each in message["topics"] if each["name"] == name)
        return (p for each in topics for p in each["partitions"] if p["partition_index"] == index)

    trims = (each.kafka for each in d.exchange.earlier() if each.api == "DeleteRecords")
    start = max((p["low_watermark"] for each in trims for p in entries(each)), default=0)
    return next(entries(d.exchange.request))["timestamp"], start


@rule("deleted-max-timestamp", *_LISTED_FIELDS)
def _(d):
    asked, start = _asked_and_log_start(d)
    varve_offset = d.holders[-1][1]["offset"]
    return asked == -3 and 0 <= d.within["offset"] < start and not 0 <= varve_offset < start


@rule("stable-offset", "Fetch.partitions.last_stable_offset")
def _(d):
    if "log_start_offset" in d.within:
        return 0 <= d.kafka < d.varve == d.within["log_start_offset"]
    trims = (each.kafka for each in d.exchange.earlier() if each.api == "DeleteRecords")
    topics = (t for each in trims for t in each["topics"] if t["name"] == d.within["topic"])
    results = (p for each in topics for p in each["partitions"])
    start = (d.within["partition_index"], d.varve)  # Version 4 does not give it.
    return 0 <= d.kafka < d.varve and start in {
        (each["partition_index"], each["low_watermark"]) for each in results
    }


@rule("stable-offset", _LISTED + "offset")
def _(d):
    asked, start = _asked_and_log_start(d)
    is_stable_asked = asked == -1 and d.exchange.request.get("isolation_level") == 1
    return is_stable_asked and 0 <= d.kafka < d.varve == start


@rule("partition-size", "DescribeLogDirs.results.topics.partitions.partition_size")
def _(d):
    return d.varve < d.kafka and any(each.api == "DeleteRecords" for each in d.exchange.earlier())
