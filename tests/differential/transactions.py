"""Sequences of transactions, in the old protocol and in v2."""

import collections
import dataclasses

from tests.clients.support.raw import Error
from tests.differential import records
from tests.differential.offsets import Offsets
from tests.differential.reading import Reading
from tests.differential.sequence import MINUTE_MS, step

_TIMEOUT_MS = 15 * MINUTE_MS
_UNKNOWN_PRODUCER_ID = 1 << 62
_FIRST_V2_VERSIONS = {"Produce": 12, "TxnOffsetCommit": 5, "EndTxn": 5}
_STATES = ("Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareCommit", "Dead", "odd")


@dataclasses.dataclass
class _Producer:
    name: str
    is_v2: bool
    id: int = _UNKNOWN_PRODUCER_ID
    epoch: int = 0
    sequences: dict = dataclasses.field(default_factory=collections.Counter)
    sent: list = dataclasses.field(default_factory=list)  # (topic, index, batch)
    last_end: dict | None = None

    def take_epoch(self, answer):
        self.id, self.epoch = answer["producer_id"], answer["producer_epoch"]
        self.sequences.clear()


class Transactions(Reading, Offsets):
    request_count = 300
    has_clock_times = True

    def set_up(self):
        self.create_topics(("a", 2, {}), ("b", 1, {}))
        self.producers = [_Producer(f"{self.prefix}x{n}", self.chance(0.5)) for n in range(2)]
        for each in self.producers:
            self.init(each, {})

    def version_for(self, producer, api):
        first = _FIRST_V2_VERSIONS[api]
        return (
            self.version(api, least=first) if producer.is_v2 else self.version(api, most=first - 1)
        )

    def identity(self, producer):
        """Returns a producer's fields, of which one may be wrong."""
        other = self.pick(*self.producers)
        epochs = (max(producer.epoch - 1, 0), max(producer.epoch - 2, 0), producer.epoch + 1)
        return {
            "transactional_id": self.mostly(producer.name, self.prefix + "none", "", odds=0.01),
            "producer_id": self.mostly(producer.id, other.id, _UNKNOWN_PRODUCER_ID, odds=0.015),
            "producer_epoch": self.mostly(producer.epoch, *epochs, odds=0.08),
        }

    def init(self, producer, fields):
        fields = {"transactional_id": producer.name, "transaction_timeout_ms": _TIMEOUT_MS} | fields
        answer = self.call("InitProducerId", **fields)
        self.pair.await_markers(producer.name)
        if answer["error_code"] == Error.NONE and fields["transactional_id"] == producer.name:
            producer.take_epoch(answer)
            producer.is_v2 = self.mostly(producer.is_v2, not producer.is_v2, odds=0.2)

    @step(3)
    def init_again(self):
        producer = self.pick(*self.producers)
        fields = self.pick({}, self.identity(producer))
        odd = self.pick(
            {"transaction_timeout_ms": self.pick(0, -1, _TIMEOUT_MS + 1)},
            {self.pick("producer_id", "producer_epoch"): -1},
        )
        self.init(producer, fields | self.mostly({}, odd, odds=0.1))

    def add(self, producer, chosen):
        fields = self.identity(producer)
        fields["topics"] = [{"name": t.name, "partitions": each} for t, each in chosen]
        self.call("AddPartitionsToTxn", **{f"v3_and_below_{k}": v for k, v in fields.items()})

    @step(3)
    def add_partitions(self):
        if not (producer := self.pick(*self.producers)).is_v2:
            self.add(producer, self.mostly(self.partitions(), [], odds=0.03))

    @step(22)
    def produce(self):
        producer, topic = self.pick(*self.producers), self.topic()
        index, fields = self.partition(topic), self.identity(producer)
        if not producer.is_v2 and self.chance(0.7):
            self.add(producer, [(topic, [index])])
        due = producer.sequences[topic.name, index]
        header = (fields["producer_id"], fields["producer_epoch"], self.mostly(due, 0, due + 1))
        flags = self.mostly(records.TRANSACTIONAL, 0, odds=0.02)
        if not flags:  # Kafka would store a forged epoch, and then refuse its own markers for ever.
            header = (producer.id, min(header[1], producer.epoch), header[2])
        batch = self.batch(producer=header, flags=flags)
        name = self.mostly(fields["transactional_id"], None, odds=0.01)
        version = self.version_for(producer, "Produce")
        result = self.produce_one(version, topic, index, batch, transactional_id=name)
        self.note_append(topic, index, batch, result)
        if result["error_code"] == Error.NONE and header[:2] == (producer.id, producer.epoch):
            producer.sequences[topic.name, index] = header[2] + len(batch.records)
            producer.sent.append((topic, index, batch))

    @step(3)
    def produce_late(self):
        """Sends a batch again, or the one after it, whose transaction may have ended."""
        if (producer := self.pick(*self.producers)).sent:
            topic, index, batch = self.pick(*producer.sent[-4:])
            if self.chance(0.5):
                header = (*batch.producer[:2], batch.producer[2] + len(batch.records))
                batch = self.batch(producer=header, flags=batch.flags)
            version = self.version_for(producer, "Produce")
            result = self.produce_one(version, topic, index, batch, transactional_id=producer.name)
            if result["error_code"] == Error.NONE and batch.producer[1] == producer.epoch:
                end = batch.producer[2] + len(batch.records)
                producer.sequences[topic.name, index] = max(
                    producer.sequences[topic.name, index], end
                )

    @step(2)
    def produce_outside(self):
        topic, batch = self.pick(*self.topics.values()), self.batch()
        self.note_append(
            topic, 0, batch, self.produce_one(self.version("Produce"), topic, 0, batch)
        )

    @step(5)
    def commit_in_transaction(self):
        producer, group_id = self.pick(*self.producers), self.group()
        if not producer.is_v2 and self.chance(0.8):
            self.call("AddOffsetsToTxn", group_id=group_id, **self.identity(producer))
        member = self.mostly({}, {"member_id": "stranger"}, {"generation_id_or_member_epoch": 1})
        fields = {"group_id": group_id, "topics": self.commit_topics(), **member}
        version = self.version_for(producer, "TxnOffsetCommit")
        self.pair.call("TxnOffsetCommit", version, **fields, **self.identity(producer))

    def end_with(self, producer, fields):
        answer = self.pair.call("EndTxn", self.version_for(producer, "EndTxn"), **fields)
        self.pair.await_markers(producer.name)
        if answer["error_code"] == Error.NONE:
            producer.last_end = fields
            if producer.is_v2 and answer["producer_epoch"] != producer.epoch:
                producer.take_epoch(answer)

    @step(9)
    def end(self):
        producer = self.pick(*self.producers)
        self.end_with(producer, {**self.identity(producer), "committed": self.chance(0.6)})

    @step(2)
    def end_again(self):
        if (producer := self.pick(*self.producers)).last_end:
            self.end_with(producer, producer.last_end | {"committed": self.chance(0.5)})

    @step(3)
    def describe_transactions(self):
        names = [*(each.name for each in self.producers), self.mostly(self.prefix + "none", "")]
        self.call("DescribeTransactions", transactional_ids=self.some(names))

    @step(1)
    def list_transactions(self):
        pattern = self.pick(self.prefix + ".*", ".*x1", "x1", "(", "")
        self.call(
            "ListTransactions",
            state_filters=self.pick([], self.some(_STATES)),
            producer_id_filters=self.pick([], [each.id for each in self.some(self.producers)]),
            duration_filter=self.mostly(-1, 60 * MINUTE_MS, odds=0.2),
            transactional_id_pattern=self.pick(None, pattern),
        )

    @step(0.3)
    def abort_as_administrator(self):
        producer = self.pick(*self.producers)
        topics = [{"name": t.name, "partition_indexes": each} for t, each in self.partitions(2)]
        marker = {"producer_id": producer.id, "topics": topics}
        marker["producer_epoch"] = self.mostly(producer.epoch, max(producer.epoch - 1, 0), odds=0.3)
        self.call("WriteTxnMarkers", markers=[marker])

    def check_end(self):
        for each in self.producers:
            self.init(each, {})
        super().check_end()
