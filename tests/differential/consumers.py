"""Sequences in which members use the consumer protocol (KIP-848)."""

import dataclasses

from tests.clients.support.raw import Error
from tests.differential.offsets import Offsets
from tests.differential.pair import MismatchError, PartedError, settle
from tests.differential.rules import EMPTY_SUBSCRIPTION, FREE_ASSIGNMENT
from tests.differential.rules.groups import are_equally_good, is_misled_by_empty_join
from tests.differential.sequence import MINUTE_MS, step

_JOIN, _LEAVE, _LEAVE_FOR_NOW = 0, -1, -2
_BAD_PATTERNS = ("(", "[a", "*a", "a{2,1}", "\\", "(?<=a)b", "(a)\\1", "(?=a)")


@dataclasses.dataclass
class _Member:
    id: str
    instance_id: str | None
    topic_names: list
    epoch: int = _JOIN
    assigned: list = dataclasses.field(default_factory=list)


class Consumers(Offsets):
    def set_up(self):
        self.create_topics(("a", self.pick(1, 3, 4), {}), ("b", self.pick(1, 2), {}))
        self.assignor = self.pick("range", "range", "range", "uniform", None)
        count = self.pick(2, 3, 5) if self.assignor == "range" else self.pick(1, 1, 3)
        self.joined_count = 0
        self.is_alike = self.chance(0.5)  # Whether all members subscribe to the same topics.
        self.members = [self.new_member(self.pick(None, None, f"i{n}")) for n in range(count)]

    def subscription(self):
        names = [*self.topics, self.missing_topic.name]
        return names if self.is_alike else self.some(names)

    def new_member(self, instance_id):
        self.joined_count += 1
        return _Member(f"m{self.joined_count}", instance_id, self.subscription())

    def committer(self):
        member = self.pick(*self.members)
        epoch = self.mostly(member.epoch, member.epoch - 1, member.epoch + 1, odds=0.3)
        identity = self.mostly(member.id, "stranger"), member.instance_id, epoch
        return self.mostly(identity, ("", None, -1), odds=0.15)

    def full_fields(self, member):
        return {
            "instance_id": member.instance_id,
            "rack_id": self.mostly(None, "r1"),
            "rebalance_timeout_ms": 20 * MINUTE_MS,
            "subscribed_topic_names": member.topic_names,
            "server_assignor": self.assignor,
            "topic_partitions": member.assigned if member.epoch else [],
        }

    def send(self, member, fields):
        usual = {"group_id": self.group_id, "member_id": member.id, "member_epoch": member.epoch}
        fields = usual | fields
        try:
            self.send_and_describe(member, fields)
        except MismatchError as mismatch:
            asked = {"group_ids": [self.group_id]}
            answers = [line.ask("ConsumerGroupDescribe", 1, **asked) for line in self.pair.lines]
            groups = [each["groups"][0] for each in answers]
            for each in groups[0]["members"]:  # The brokers may have made up the ids.
                each["member_id"] = self.pair.comparison.for_varve("member_id", each["member_id"])
            counts = {name: each.partition_count for name, each in self.topics.items()}
            if mismatch.difference.where.endswith("error_code"):
                raise
            if is_misled_by_empty_join(fields, *groups, counts):
                self.pair.rules_used[EMPTY_SUBSCRIPTION] += 1
            elif are_equally_good(*groups):
                self.pair.rules_used[FREE_ASSIGNMENT] += 1
            else:
                raise
            raise PartedError from None

    def send_and_describe(self, member, fields):
        # Before version 1 the broker makes up a member's id, on which its share would depend.
        version = self.version("ConsumerGroupHeartbeat")
        if not fields["member_id"].strip() and len(self.members) > 1:
            version = 1
        answer = self.pair.call("ConsumerGroupHeartbeat", version, **fields)
        if answer["error_code"] == Error.NONE:
            member.id, member.epoch = answer["member_id"], max(answer["member_epoch"], _JOIN)
            if answer["assignment"]:
                topics = {each.id: name for name, each in self.topics.items()}
                assigned = answer["assignment"]["topic_partitions"]
                member.assigned = sorted(
                    assigned, key=lambda each: topics.get(each["topic_id"], "")
                )
        elif answer["error_code"] in (Error.UNKNOWN_MEMBER_ID, Error.FENCED_MEMBER_EPOCH):
            member.epoch = self.mostly(
                member.epoch, _JOIN, odds=0.05 if member.instance_id else 0.5
            )
        self.pair.call("ConsumerGroupDescribe", 1, group_ids=[self.group_id])

    @step(14)
    def heartbeat(self):
        member = self.pick(*self.members)
        if member.epoch == _JOIN or self.chance(0.15):
            member.topic_names = self.mostly(member.topic_names, self.subscription(), odds=0.4)
            self.send(member, self.full_fields(member))
        else:
            self.send(
                member, {"topic_partitions": self.pick(member.assigned, member.assigned, None)}
            )

    @step(4)
    def send_odd_heartbeat(self):
        member = self.pick(*self.members)
        everything = [
            {"topic_id": each.id, "partitions": list(range(each.partition_count))}
            for each in self.topics.values()
        ]
        odd = self.pick(
            {"member_epoch": max(member.epoch - 1, 0)},
            {"member_epoch": max(member.epoch - 1, 0), "topic_partitions": everything},
            {"member_epoch": member.epoch + 1},
            {"member_epoch": -3},
            {"member_id": self.pick("", " ")},
            {"member_id": "stranger", "member_epoch": self.pick(1, _LEAVE, _LEAVE_FOR_NOW)},
            {"group_id": self.pick("", " ", self.other_group_id), "member_epoch": 1},
            {"instance_id": self.pick("", "i0", "i1", None)},
            {"rack_id": ""},
            {"rebalance_timeout_ms": -1},
            {"server_assignor": self.pick("nonsense", "", "Range")},
            {"subscribed_topic_names": self.pick(None, [])},
            {"subscribed_topic_regex": self.pick(*_BAD_PATTERNS)},
            {"topic_partitions": self.pick(None, everything)},
        )
        self.send(member, self.full_fields(member) | odd)

    @step(1.5)
    def leave(self):
        member = self.pick(*self.members)
        epoch = self.pick(_LEAVE, _LEAVE_FOR_NOW) if member.instance_id else _LEAVE
        self.send(member, {"member_epoch": epoch, "instance_id": member.instance_id})

    @step(0.3)
    def remove_as_administrator(self):
        member = self.pick(*self.members)
        named = {"member_id": member.id}
        if member.instance_id:
            named = {"member_id": self.pick(member.id, ""), "group_instance_id": member.instance_id}
        self.call("LeaveGroup", group_id=self.group_id, member_id=member.id, members=[named])
        self.pair.call("ConsumerGroupDescribe", 1, group_ids=[self.group_id])

    @step(0.7)
    def restart(self):
        index = self.random.randrange(len(self.members))
        if self.members[index].instance_id:
            self.members[index] = self.new_member(self.members[index].instance_id)

    @step(0.2)
    def change_topic(self):
        topic = self.pick(*self.topics.values())
        if len(self.topics) > 1 and self.chance(0.3):
            self.call(
                "DeleteTopics",
                topic_names=[topic.name],
                topics=[{"name": topic.name}],
                timeout_ms=MINUTE_MS,
            )
        else:
            topics = [{"name": topic.name, "count": topic.partition_count + 1, "assignments": None}]
            self.call("CreatePartitions", topics=topics, timeout_ms=MINUTE_MS)
        self.refresh_topics()
        self.pair.drain_coordinators()

    def check_end(self):
        super().check_end()
        pattern = self.prefix + self.pick(".*", "[ab]", "(a|b|c)+", r"\w{1,3}", "(?i:A|B)")
        kafka, varve = (self.match(line, pattern) for line in self.pair.lines)
        assert kafka == varve, f"the partitions that {pattern} matches"

    def match(self, line, pattern):
        """Kafka resolves a regex in the background, so the epochs on the way there differ."""
        group_id = self.prefix + "r"
        member = {"group_id": group_id, "member_id": "m", "member_epoch": _JOIN}
        fields = {"rebalance_timeout_ms": MINUTE_MS, "subscribed_topic_regex": pattern}

        def assigned():
            answer = line.ask("ConsumerGroupHeartbeat", 1, topic_partitions=[], **member, **fields)
            member["member_epoch"] = answer["member_epoch"]
            (group,) = line.ask("ConsumerGroupDescribe", 1, group_ids=[group_id])["groups"]
            topics = group["members"][0]["assignment"]["topic_partitions"]
            return {each["topic_name"]: sorted(each["partitions"]) for each in topics}

        found = settle(assigned, f"the topics of {pattern}")
        line.ask("ConsumerGroupHeartbeat", 1, **member | {"member_epoch": _LEAVE})
        line.ask("DeleteGroups", 2, groups_names=[group_id])
        return found
