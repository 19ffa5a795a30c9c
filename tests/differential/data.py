"""Sequences that produce, with and without idempotence, and read back."""

import collections
import dataclasses

from tests.clients.support import batches
from tests.clients.support.raw import Error
from tests.differential import records
from tests.differential.reading import Reading
from tests.differential.sequence import MINUTE_MS, Topic, step

_CONFIGS = (
    {},
    {},
    {"cleanup.policy": "compact"},
    {"cleanup.policy": "compact,delete"},
    {"message.timestamp.type": "LogAppendTime"},
    {"max.message.bytes": 250},
    {"max.decompressed.message.bytes": 60},
    {"message.timestamp.before.max.ms": 60 * MINUTE_MS},
    {"min.insync.replicas": 2},
)
_FAULTS = (
    *("base offset", "old magic", "new magic", "unknown codec", "low count", "high count"),
    *("last offset delta", "no max timestamp", "damaged payload", "offset deltas", "checksum"),
    *("trailing bytes", "cut record", "two batches", "cut batch", "no bytes"),
)
_SEQUENCE_END = 1 << 31


@dataclasses.dataclass
class _Producer:
    id: int
    epoch: int = 0
    sent: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))


class Data(Reading):
    request_count = 300

    def set_up(self):
        codec = self.pick("uncompressed", *batches.CODECS[1:])
        second = self.mostly(self.pick(*_CONFIGS), {"compression.type": codec}, odds=0.25)
        self.create_topics(("a", 2, {}), ("b", self.pick(1, 2), second))
        self.producers = []
        self.init_producer()

    @step(1)
    def init_producer(self):
        answer = self.call("InitProducerId", transactional_id=None, transaction_timeout_ms=-1)
        self.producers = [*self.producers[-2:], _Producer(answer["producer_id"])]

    @step(10)
    def produce(self):
        def entry(index):
            return {"index": index, "records": self.batch()}

        chosen = self.partitions()
        data = [{**t.keys(), "partition_data": [entry(i) for i in each]} for t, each in chosen]
        acks = self.mostly(self.pick(-1, 1), 0, 0, 2, -2, odds=0.1)
        answer = self.call("Produce", acks=acks, timeout_ms=MINUTE_MS, topic_data=data)
        for (topic, _), sent in zip(chosen, data, strict=True):
            for result in (answer or {}).get("responses", []):
                if topic.name == result.get("name") or topic.id == result.get("topic_id"):
                    batch_of = {each["index"]: each["records"] for each in sent["partition_data"]}
                    for each in result["partition_responses"]:
                        self.note_append(topic, each["index"], batch_of[each["index"]], each)

    def send(self, topic, index, batch):
        result = self.produce_one(self.version("Produce"), topic, index, batch)
        self.note_append(topic, index, batch, result)
        return result and result["error_code"] == Error.NONE

    @step(5)
    def produce_odd_batch(self):
        topic, batch = self.pick(*self.topics.values()), self.batch()
        match self.random.randrange(10):
            case 0:
                batch.flags = self.pick(records.CONTROL, records.TRANSACTIONAL, 0x08)
            case 1:
                shift_ms = self.pick(-120, 50, 120) * MINUTE_MS
                batch.times[self.random.randrange(len(batch.times))] += shift_ms
            case 2:
                batch.producer = self.pick((-1, 0, 0), (self.producers[0].id, 0, -1))
            case 3:
                topic = self.mostly(topic, Topic("__consumer_offsets", self.new_uuid()), odds=0.5)
            case _:
                batch.fault = self.pick(*_FAULTS)
        self.send(topic, 0, batch)

    @step(14)
    def produce_idempotent(self):
        producer, topic = self.pick(*self.producers), self.topic()
        index = self.partition(topic)
        if self.chance(0.03):
            producer.epoch += 1
            producer.sent.clear()
        sent = producer.sent[topic.name, index]
        if sent and self.chance(0.2):
            self.send(topic, index, self.pick(*sent[-7:]))
            return
        due = (sent[-1].producer[2] + len(sent[-1].records)) % _SEQUENCE_END if sent else 0
        odd = (0, (due + 1) % _SEQUENCE_END, max(due - 1, 0), _SEQUENCE_END - 2)
        epoch = self.mostly(producer.epoch, max(producer.epoch - 1, 0))
        batch = self.batch(producer=(producer.id, epoch, self.mostly(due, *odd, odds=0.12)))
        if self.send(topic, index, batch) and epoch == producer.epoch:
            sent.append(batch)

    @step(0.5)
    def describe_log_dirs(self):
        if not any("compression.type" in each.configs for each in self.topics.values()):
            topics = [{"topic": t.name, "partitions": each} for t, each in self.partitions()]
            self.call("DescribeLogDirs", topics=topics)
