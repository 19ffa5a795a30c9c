"""What all kinds of sequence share: seeded choices, and a few topics."""

import dataclasses
import random
import uuid

from tests.clients.support import batches
from tests.clients.support.raw import Error
from tests.differential.records import Batch

MINUTE_MS = 60_000


def step(weight):
    """Marks a method as one that a sequence picks, `weight` times as often as one of weight 1."""

    def mark(method):
        method.weight = weight
        return method

    return mark


@dataclasses.dataclass
class Topic:
    name: str
    id: uuid.UUID
    partition_count: int = 1
    configs: dict = dataclasses.field(default_factory=dict)

    def keys(self, name_field="name"):
        """A request keeps whichever of the two its version has."""
        return {name_field: self.name, "topic_id": self.id}


class Sequence:
    """Picks each request by its seed and Kafka's answers so far, never by a broker's own ids."""

    request_count = 200

    def __init__(self, pair, versions, seed):
        self.pair, self.versions, self.random = pair, versions, random.Random(seed)
        self.prefix = f"s{uuid.uuid4().hex[:6]}-"
        self.topics = {}
        self.missing_topic = Topic(self.prefix + "missing", self.new_uuid())
        self.past_ms = batches.now_ms() - 30 * MINUTE_MS
        pair.begin(self.prefix)

    def run(self):
        members = (getattr(self, name) for name in dir(self))
        steps = [each for each in members if hasattr(each, "weight")]
        weights = [each.weight for each in steps]
        self.set_up()
        while len(self.pair.history) < self.request_count:
            self.random.choices(steps, weights)[0]()
        self.check_end()

    def set_up(self):
        pass

    def check_end(self):
        """Reads the state that the sequence has left, so that no wrong effect goes unseen."""

    def clean_up(self):
        for line in self.pair.lines:
            names = [each["name"] for each in line.ask("Metadata", 1, topics=None)["topics"]]
            ours = [each for each in names if self.prefix in each]
            line.ask("DeleteTopics", 5, topic_names=ours, timeout_ms=MINUTE_MS)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def mostly(self, usual, *odd, odds=0.06):
        return self.pick(*odd) if self.chance(odds) else usual

    def some(self, choices, most=3, least=1):
        choices = list(choices)
        return self.random.sample(choices, min(len(choices), self.random.randint(least, most)))

    def new_uuid(self):
        return uuid.UUID(int=self.random.getrandbits(128))

    def version(self, api, least=0, most=99):
        """Any version that both brokers serve. Clients use the newest most, and so does this."""
        served = [each for each in self.versions[api] if least <= each <= most]
        return served[-1] if self.chance(0.2) else self.pick(*served)

    def call(self, api, /, **fields):
        return self.pair.call(api, self.version(api), **fields)

    def create_topics(self, *shapes):
        """Takes (name, partition count, configs) for each."""
        entries = [
            {
                "name": self.prefix + name,
                "num_partitions": count,
                "replication_factor": 1,
                "configs": [{"name": key, "value": str(value)} for key, value in configs.items()],
            }
            for name, count, configs in shapes
        ]
        answer = self.pair.call("CreateTopics", 4, topics=entries)
        assert {each["error_code"] for each in answer["topics"]} == {Error.NONE}, answer
        self.refresh_topics()
        for name, _, configs in shapes:
            self.topics[self.prefix + name].configs = configs

    def refresh_topics(self):
        """Follows any request that may have changed a topic."""
        self.pair.await_metadata()
        listed = self.pair.call("Metadata", 12, topics=None)["topics"]
        known, self.topics = self.topics, {}
        for each in sorted(listed, key=lambda each: each["name"]):
            if not each["is_internal"]:
                name = each["name"]
                configs = known[name].configs if name in known else {}
                self.topics[name] = Topic(name, each["topic_id"], len(each["partitions"]), configs)

    def topic(self):
        return self.mostly(self.pick(*self.topics.values() or [None]), None) or self.missing_topic

    def partition(self, topic):
        index = self.random.randrange(topic.partition_count)
        return self.mostly(index, topic.partition_count, -1, odds=0.03)

    def partitions(self, most=4):
        """Returns (topic, indexes) for a few partitions, with none twice."""
        chosen = {}
        for _ in range(self.random.randint(1, most)):
            topic = self.topic()
            indexes = chosen.setdefault(topic.name, (topic, []))[1]
            if (index := self.partition(topic)) not in indexes:
                indexes.append(index)
        return list(chosen.values())

    def record(self):
        def data(most):
            return bytes(self.random.choices(b"abc", k=self.random.randint(0, most)))

        headers = tuple((f"h{n}", self.mostly(data(4), None)) for n in range(self.pick(0, 0, 2)))
        return batches.Record(self.mostly(data(60), None), self.mostly(data(4), None), headers)

    def batch(self, **options):
        count = self.pick(1, 1, 2, 3, 6)
        times = [self.past_ms + self.random.randrange(100) for _ in range(count)]
        codec = self.pick("none", "none", *batches.CODECS)
        return Batch([self.record() for _ in range(count)], times, codec, **options)

    def produce_one(self, version, topic, index, batch, **fields):
        """Returns the partition's result."""
        batch.place = (topic.name, index)
        data = [{**topic.keys(), "partition_data": [{"index": index, "records": batch}]}]
        fields = {"acks": -1, "timeout_ms": MINUTE_MS, "topic_data": data, **fields}
        answer = self.pair.call("Produce", version, **fields)
        return answer["responses"][0]["partition_responses"][0] if answer else None
