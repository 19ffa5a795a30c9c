"""Requests that read partitions or trim them, for the sequences that write."""

import collections

from tests.clients.support.raw import Error
from tests.differential.sequence import MINUTE_MS, Sequence, step

_LARGE = 1 << 20


class Reading(Sequence):
    has_clock_times = False  # Whether a broker's clock stamps any batch.

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.ends = collections.Counter()  # About where each partition ends.
        self.session_id, self.session_epoch, self.session_version = 0, 0, 0
        self.session_isolation = 0

    def note_append(self, topic, index, batch, result):
        if result and result["error_code"] == Error.NONE:
            end = result["base_offset"] + len(batch.records)
            self.ends[topic.name, index] = max(self.ends[topic.name, index], end)

    def offset(self, topic, index):
        end = self.ends[topic.name, index]
        return self.mostly(self.pick(end, self.random.randint(0, end)), end + 1, end + 50, -1, -5)

    def leader_epoch(self):
        return self.mostly(self.pick(-1, 0), 1, -2)

    def byte_limit(self):
        # Sizes differ where each broker has compressed with its own library.
        is_exact = not any("compression.type" in each.configs for each in self.topics.values())
        return self.mostly(_LARGE, 0, 1, 100, 300, 1000, odds=0.3) if is_exact else _LARGE

    def fetch_fields(self, chosen, limit):
        def entry(topic, index):
            return {
                "partition": index,
                "fetch_offset": self.offset(topic, index),
                "current_leader_epoch": self.leader_epoch(),
                "last_fetched_epoch": self.mostly(-1, 0, 0, 0, 1, odds=0.15),
                "partition_max_bytes": limit(),
            }

        return {
            "topics": [
                {**topic.keys("topic"), "partitions": [entry(topic, each) for each in indexes]}
                for topic, indexes in chosen
            ],
            "max_wait_ms": self.mostly(0, 1, -1),
            "min_bytes": self.pick(0, 1, _LARGE),
            "max_bytes": limit(),
            "isolation_level": self.pick(0, 1),
        }

    @step(12)
    def fetch(self):
        self.call(
            "Fetch",
            **self.fetch_fields(self.mostly(self.partitions(), [], odds=0.02), self.byte_limit),
        )

    @step(8)
    def fetch_in_session(self):
        if not self.session_id or self.chance(0.05):
            self.session_version, self.session_epoch = self.version("Fetch", least=7), 0
        is_full = self.session_epoch == 0
        chosen = self.partitions() if is_full or self.chance(0.6) else []
        forgotten = [] if chosen or self.chance(0.6) else self.partitions(2)
        epoch = self.mostly(self.session_epoch, self.session_epoch + 1, -1, odds=0.04)
        answer = self.pair.call(
            "Fetch",
            self.mostly(self.session_version, 12, 13, odds=0.02),
            session_id=self.mostly(self.session_id, 12345, odds=0.02),
            session_epoch=epoch,
            forgotten_topics_data=[{**t.keys("topic"), "partitions": p} for t, p in forgotten],
            **self.fetch_fields(chosen, lambda: _LARGE),
        )
        if answer and answer["error_code"] == Error.NONE:
            self.session_id, self.session_epoch = answer["session_id"], epoch + 1

    @step(8)
    def list_offsets(self):
        def entry(topic, index):
            # Which of two batches has the later clock time may differ between the brokers.
            is_stamped = self.has_clock_times or "message.timestamp.type" in topic.configs
            named = self.pick(-1, -1, -2, -2 if is_stamped else -3, self.pick(-4, -5, -6, -7))
            time = self.past_ms + self.random.randrange(-5, 110)
            return {
                "partition_index": index,
                "timestamp": self.pick(named, named, time, self.mostly(time, 0, 1 << 62)),
                "current_leader_epoch": self.leader_epoch(),
            }

        topics = [
            {"name": topic.name, "partitions": [entry(topic, each) for each in indexes]}
            for topic, indexes in self.partitions()
        ]
        topics += self.mostly([], topics[:1], odds=0.02)
        fields = {"replica_id": -1, "isolation_level": self.pick(0, 1), "timeout_ms": MINUTE_MS}
        self.call("ListOffsets", topics=topics, **fields)

    @step(2)
    def offset_for_leader_epoch(self):
        def entry(index):
            epochs = {"current_leader_epoch": self.leader_epoch()}
            return {"partition": index, "leader_epoch": self.pick(0, 0, -1, 1), **epochs}

        topics = [
            {"topic": topic.name, "partitions": [entry(each) for each in indexes]}
            for topic, indexes in self.partitions()
        ]
        self.call("OffsetForLeaderEpoch", replica_id=-1, topics=topics)

    @step(1)
    def delete_records(self):
        def entry(topic, index):
            return {"partition_index": index, "offset": self.offset(topic, index)}

        topics = [
            {"name": topic.name, "partitions": [entry(topic, each) for each in indexes]}
            for topic, indexes in self.partitions(2)
        ]
        self.call("DeleteRecords", topics=topics, timeout_ms=MINUTE_MS)

    @step(2)
    def describe_producers(self):
        topics = [{"name": t.name, "partition_indexes": each} for t, each in self.partitions()]
        self.call("DescribeProducers", topics=topics)

    def check_end(self):
        super().check_end()
        for topic in self.topics.values():
            for index in range(topic.partition_count):
                asked = [{"partition_index": index, "timestamp": -2}]
                topics = [{"name": topic.name, "partitions": asked}]
                answer = self.pair.call("ListOffsets", 7, replica_id=-1, topics=topics)
                start = answer["topics"][0]["partitions"][0]["offset"]
                asked = [{"partition": index, "fetch_offset": start, "partition_max_bytes": _LARGE}]
                topics = [{"topic": topic.name, "partitions": asked}]
                self.pair.call("Fetch", 12, topics=topics, isolation_level=1)

    def clean_up(self):
        for line, name in zip(self.pair.lines, ("for_kafka", "for_varve"), strict=True):
            session_id = getattr(self.pair.comparison, name)("session_id", self.session_id)
            line.ask("Fetch", 12, session_id=session_id, session_epoch=-1)
        super().clean_up()
