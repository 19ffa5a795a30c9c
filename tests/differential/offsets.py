"""Requests about committed offsets and groups as a whole, for the sequences that use groups."""

from tests.differential.sequence import Sequence, step

_STATES = ("Stable", "Empty", "PreparingRebalance", "completingrebalance", "Reconciling", "Odd")


class Offsets(Sequence):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.group_id, self.other_group_id = self.prefix + "g", self.prefix + "h"

    def group(self):
        return self.mostly(self.group_id, self.other_group_id, self.other_group_id, odds=0.1)

    def groups(self):
        return self.some(
            [self.group_id, self.other_group_id, self.mostly(self.prefix + "none", "")]
        )

    def committer(self):
        """Returns a member id, an instance id and a generation or epoch."""
        return "", None, -1

    def commit_topics(self):
        def entry(index):
            metadata = self.mostly(self.pick("", "note", None), "m" * 4096, "m" * 4097, odds=0.03)
            return {
                "partition_index": index,
                "committed_offset": self.mostly(self.random.randrange(1000), -1, -2),
                "committed_leader_epoch": self.pick(-1, 0, 5),
                "committed_metadata": metadata,
            }

        return [
            {**t.keys(), "partitions": [entry(i) for i in each]} for t, each in self.partitions()
        ]

    def committer_fields(self):
        member_id, instance_id, epoch = self.committer()
        return {
            "member_id": member_id,
            "group_instance_id": instance_id,
            "generation_id_or_member_epoch": epoch,
        }

    @step(5)
    def commit_offsets(self):
        fields = self.committer_fields()
        self.call("OffsetCommit", group_id=self.group(), topics=self.commit_topics(), **fields)

    @step(4)
    def fetch_offsets(self):
        version = self.version("OffsetFetch")

        def topics(keys):
            asked = [{**keys(t), "partition_indexes": each} for t, each in self.partitions()]
            return None if version > 1 and self.chance(0.4) else asked

        def entry(group_id):
            member_id, _, epoch = self.committer()
            member = self.pick({}, {"member_id": member_id, "member_epoch": epoch})
            return {"group_id": group_id, "topics": topics(lambda each: each.keys()), **member}

        self.pair.call(
            "OffsetFetch",
            version,
            group_id=self.group(),
            topics=topics(lambda each: {"name": each.name}),
            groups=[entry(each) for each in self.groups()],
            require_stable=self.chance(0.5),
        )

    @step(1)
    def delete_offsets(self):
        topics = [
            {"name": topic.name, "partitions": [{"partition_index": each} for each in indexes]}
            for topic, indexes in self.partitions()
        ]
        self.call("OffsetDelete", group_id=self.pick(self.group(), *self.groups()), topics=topics)

    @step(1.5)
    def describe_groups(self):
        fields = {"include_authorized_operations": self.chance(0.3)}
        if self.chance(0.6):
            self.call("DescribeGroups", groups=self.groups(), **fields)
        else:
            self.call("ConsumerGroupDescribe", group_ids=self.groups(), **fields)

    @step(1)
    def list_groups(self):
        states = self.pick([], self.some(_STATES))
        types = self.pick([], self.some(("classic", "Consumer", "share", "odd")))
        self.call("ListGroups", states_filter=states, types_filter=types)

    @step(0.7)
    def delete_groups(self):
        self.call("DeleteGroups", groups_names=self.groups())

    @step(0.7)
    def find_coordinator(self):
        keys = self.groups()
        key_type = self.mostly(self.pick(0, 1), 7)
        self.call("FindCoordinator", key=keys[0], coordinator_keys=keys, key_type=key_type)

    def check_end(self):
        super().check_end()
        group_ids = [self.group_id, self.other_group_id]
        self.pair.call(
            "OffsetFetch", 8, groups=[{"group_id": g, "topics": None} for g in group_ids]
        )
        self.pair.call("DescribeGroups", 6, groups=group_ids)

    def clean_up(self):
        for line in self.pair.lines:
            group_ids = [self.group_id, self.other_group_id]
            for group in line.ask("DescribeGroups", 5, groups=group_ids)["groups"]:
                members = [{"member_id": each["member_id"]} for each in group["members"]]
                line.ask("LeaveGroup", 4, group_id=group["group_id"], members=members)
            for group in line.ask("ConsumerGroupDescribe", 1, group_ids=group_ids)["groups"]:
                for member in group["members"]:
                    fields = {"group_id": group["group_id"], "member_id": member["member_id"]}
                    line.ask("ConsumerGroupHeartbeat", 1, member_epoch=-1, **fields)
            line.ask("DeleteGroups", 2, groups_names=group_ids)
        super().clean_up()
