"""Sequences in which members join, sync and leave a classic group."""

import dataclasses
import struct

from tests.clients.support.raw import Error
from tests.differential.offsets import Offsets
from tests.differential.pair import PartedError
from tests.differential.rules import FORGOTTEN_SYNC
from tests.differential.rules.groups import error_of_forgotten_sync
from tests.differential.sequence import MINUTE_MS, step

# All members rank these alike, since either broker may break a tied vote either way.
_PROTOCOLS = ("range", "sticky", "other")


@dataclasses.dataclass
class _Member:
    instance_id: str | None
    protocols: list
    id: str = ""
    generation: int = -1


def _text(text):
    return struct.pack(">h", len(text)) + text.encode()


def subscription(names):
    return struct.pack(">hi", 0, len(names)) + b"".join(map(_text, names)) + struct.pack(">i", -1)


class Classic(Offsets):
    def set_up(self):
        self.create_topics(("a", 2, {}), ("b", 1, {}))
        self.protocol_type = self.pick("consumer", "consumer", "connect")
        instance_ids = (None, None, self.pick(None, "i1"), self.pick(None, "i2"), None)
        count = self.pick(2, 3, 3, 5)
        self.members = [_Member(each, self.protocols()) for each in instance_ids[-count:]]
        self.protocol = _PROTOCOLS[0]
        self.leader_id, self.instances = None, {}
        self.held = []  # (member, request)
        self.look()

    def protocols(self):
        metadata = subscription(self.some(self.topics, 2))
        names = [each for each in _PROTOCOLS if self.chance(0.8)]
        return [{"name": each, "metadata": metadata} for each in names]

    def look(self):
        """Takes the answers that are due, and compares the group as it now is."""
        (described,) = self.pair.call("DescribeGroups", 5, groups=[self.group_id])["groups"]
        self.state = described["group_state"]
        ids = self.described_ids = [each["member_id"] for each in described["members"]]
        instances = {each["group_instance_id"]: each["member_id"] for each in described["members"]}
        instances.pop(None, None)
        if self.leader_id not in ids:  # It has left, or has restarted under a new id.
            successors = [
                instances.get(k) for k, v in self.instances.items() if v == self.leader_id
            ]
            self.leader_id = next(filter(None, [*successors, *ids]), None)
        self.instances = instances
        for member, held in list(self.held):
            if held.has_answer():
                self.held.remove((member, held))
                if not self.end_forgotten_sync(held):
                    self.take_answer(member, held.exchange.api, self.pair.collect(held))

    def end_forgotten_sync(self, held):
        """Checks Varve's answer alone, if this is a sync that Kafka will never answer."""
        exchange, (kafka, varve) = held.exchange, held.lines
        error = error_of_forgotten_sync(exchange, self.pair.history[-1])
        if error is None or kafka.has_answer():
            return False
        self.pair.drain_coordinators()
        if kafka.has_answer():
            return False
        exchange.varve = varve.receive(exchange.api, exchange.version)
        assert exchange.varve["error_code"] == error
        self.pair.rules_used[FORGOTTEN_SYNC] += 1
        return True

    def take_answer(self, member, api, answer):
        if api != "JoinGroup" or not answer:
            return
        if answer["error_code"] in (Error.NONE, Error.MEMBER_ID_REQUIRED):
            member.id, member.generation = answer["member_id"], answer["generation_id"]
            self.protocol = answer["protocol_name"] or self.protocol
        elif answer["error_code"] in (Error.UNKNOWN_MEMBER_ID, Error.FENCED_INSTANCE_ID):
            member.id = ""

    def identity(self, member):
        """Returns a member's id, instance id and generation, of which one may be wrong."""
        other = self.pick(*self.members)
        return (
            self.mostly(member.id, "stranger", "", other.id),
            self.mostly(member.instance_id, None, other.instance_id, "i9"),
            self.mostly(member.generation, member.generation - 1, member.generation + 1, -1),
        )

    def committer(self):
        return self.mostly(self.identity(self.pick(*self.members)), ("", None, -1), odds=0.2)

    def idle_member(self):
        busy = [member for member, _ in self.held]
        idle = [each for each in self.members if not any(each is other for other in busy)]
        return self.pick(*idle) if idle else None

    @step(10)
    def join(self):
        if not (member := self.idle_member()):
            return
        if self.chance(0.15):
            member.protocols = self.protocols()
        if member.instance_id and self.chance(0.2):
            member.id = ""  # It has restarted.
        held = self.pair.hold(
            "JoinGroup",
            self.version("JoinGroup", least=5 if member.instance_id else 0),
            group_id=self.mostly(self.group_id, "", odds=0.01),
            session_timeout_ms=self.mostly(20 * MINUTE_MS, 5999, 30 * MINUTE_MS + 1, odds=0.03),
            rebalance_timeout_ms=20 * MINUTE_MS,
            member_id=self.mostly(member.id, "stranger", odds=0.03),
            group_instance_id=member.instance_id,
            protocol_type=self.mostly(self.protocol_type, "", "odd", odds=0.02),
            protocols=member.protocols,
        )
        if self.state in ("Empty", "Dead"):  # A timer answers the first member, without delay.
            self.take_answer(member, "JoinGroup", self.pair.collect(held))
        else:
            self.held.append((member, held))
        self.look()

    @step(7)
    def sync(self):
        if not (member := self.idle_member()):
            return
        member_id, instance_id, generation = self.identity(member)
        assignments = [
            {"member_id": each.id, "assignment": self.random.randbytes(3)}
            for each in self.members
            if self.chance(0.9)
        ]
        held = self.pair.hold(
            "SyncGroup",
            self.version("SyncGroup"),
            group_id=self.group(),
            member_id=member_id,
            group_instance_id=instance_id,
            generation_id=generation,
            protocol_type=self.mostly(self.protocol_type, None, "odd"),
            protocol_name=self.mostly(self.protocol, None, *_PROTOCOLS),
            assignments=assignments,
        )
        self.held.append((member, held))
        self.look()

    @step(5)
    def heartbeat(self):
        member_id, instance_id, generation = self.identity(self.pick(*self.members))
        fields = {"member_id": member_id, "group_instance_id": instance_id}
        self.call("Heartbeat", group_id=self.group(), generation_id=generation, **fields)

    @step(1.5)
    def leave(self):
        # Either broker may pick any of several members to follow a leader that leaves.
        is_free = len(self.described_ids) <= 2
        leaving = self.some(self.members, 2)
        kept = () if is_free else (self.leader_id,)
        entries = []
        for member in leaving:
            member_id, instance_id, _ = self.identity(member)
            member_id = self.pick(member_id, "") if instance_id else member_id
            entries.append({"member_id": member_id, "group_instance_id": instance_id})
        names = [leaving[0].id, *(each["member_id"] for each in entries)]
        names += [self.instances.get(each["group_instance_id"]) for each in entries]
        if any(each in names for each in kept):
            return
        self.call("LeaveGroup", group_id=self.group(), member_id=leaving[0].id, members=entries)
        self.pair.drain_coordinators()
        if any(map(self.awaits_only_an_unused_id, self.pair.lines)):
            raise PartedError  # A timer ends that wait, maybe at once, and the two would race.
        self.look()

    def awaits_only_an_unused_id(self, line):
        joins = (each.kafka for each in self.pair.history if each.api == "JoinGroup" and each.kafka)
        if all(each["error_code"] != Error.MEMBER_ID_REQUIRED for each in joins):
            return False
        (group,) = line.ask("DescribeGroups", 5, groups=[self.group_id])["groups"]
        return not group["members"] and group["group_state"] == "PreparingRebalance"

    @step(0.3)
    def use_consumer_protocol(self):
        member = {"member_id": self.pick(*self.members).id, "member_epoch": self.pick(1, -1)}
        self.call("ConsumerGroupHeartbeat", group_id=self.group(), **member)
