"""Intended differences in groups."""

import itertools

from tests.clients.support.raw import Error
from tests.differential.brokers import GROUP_SIZE_MAX
from tests.differential.rules.rule import SERVER_ERROR, rule

_DESCRIBED_STATE = (
    *(f"DescribeGroups.groups.{each}" for each in ("group_state", "protocol_data")),
    *(f"DescribeGroups.groups.members.member_{each}" for each in ("metadata", "assignment")),
)


def _described(exchange, api):
    """Kafka's latest description of the request's group."""
    group_id = exchange.request["group_id"]
    answers = (each.kafka for each in exchange.earlier() if each.api == api and each.kafka)
    groups = (group for each in answers for group in each["groups"])
    return next((each for each in groups if each["group_id"] == group_id), {"members": []})


@rule("live-subscriptions", "OffsetDelete.topics.partitions.error_code", parts_states=True)
def _(d):
    is_rebalancing = (
        _described(d.exchange, "DescribeGroups").get("group_state") == "PreparingRebalance"
    )
    return is_rebalancing and {d.kafka, d.varve} == {Error.NONE, Error.GROUP_SUBSCRIBED_TO_TOPIC}


def _is_let_on(d):
    """Whether Varve found no fault with the member. The regex is checked after that."""
    has_regex = bool(d.exchange.request.get("subscribed_topic_regex"))
    return d.varve == Error.NONE or (has_regex and d.varve == Error.INVALID_REGULAR_EXPRESSION)


@rule("static-rejoin", "ConsumerGroupHeartbeat.error_code", parts_states=True)
def _(d):
    request = d.exchange.request
    members = _described(d.exchange, "ConsumerGroupDescribe")["members"]
    ids = [(each["member_id"], each["instance_id"]) for each in members]
    is_own = (request["member_id"], request["instance_id"]) in ids
    return d.kafka == Error.UNRELEASED_INSTANCE_ID and _is_let_on(d) and is_own


@rule("own-errors", "JoinGroup.error_code")
def _(d):
    is_static = d.exchange.request.get("group_instance_id") is not None
    return is_static and (d.kafka, d.varve) == (SERVER_ERROR, Error.UNKNOWN_MEMBER_ID)


@rule(
    "unused-member-id",
    *_DESCRIBED_STATE,
    parts_states=True,
)
def _(d):
    """The request before gave up an id that was handed out, but with which no member had joined."""
    before = d.exchange.previous
    if before.api not in ("LeaveGroup", "JoinGroup"):
        return False
    joins = (each.kafka for each in before.earlier() if each.api == "JoinGroup" and each.kafka)
    given = {each["member_id"] for each in joins if each["error_code"] == Error.MEMBER_ID_REQUIRED}
    members = _described(before, "DescribeGroups")["members"]
    unused = given - {each["member_id"] for each in members}
    named = {each["member_id"] for each in before.request.get("members", [before.request])}
    is_given_up = before.api == "LeaveGroup" or len(members) == GROUP_SIZE_MAX
    is_held_up = d.holders[1][0]["group_state"] == "PreparingRebalance"
    return bool(named & unused) and is_given_up and is_held_up


def _ids(group):
    return {each["member_id"] for each in group["members"]}


def error_of_forgotten_sync(sync, describe):
    """What Varve owes a waiting sync if its member has since synced again or been removed."""
    if sync.api != "SyncGroup":
        return None
    member_id = sync.request["member_id"]
    present = _ids(describe.kafka["groups"][0])
    since = itertools.takewhile(lambda each: each is not sync, describe.earlier())
    for each in reversed(list(since)):
        if each.request.get("group_id") != sync.request["group_id"]:
            continue
        is_waiting = each.api == "SyncGroup" and each.kafka is None
        if is_waiting and each.request["member_id"] == member_id:
            return Error.REBALANCE_IN_PROGRESS
        gone = _ids(_described(each, "DescribeGroups")) - present
        if each.api == "LeaveGroup" and member_id in gone:
            return Error.UNKNOWN_MEMBER_ID
    return None


def _shares(group):
    return {
        member["member_id"]: {
            (topic["topic_name"], index)
            for topic in member["target_assignment"]["topic_partitions"]
            for index in topic["partitions"]
        }
        for member in group["members"]
    }


def are_equally_good(kafka_group, varve_group):
    """Whether two described groups share out the same partitions differently, Varve's as evenly."""
    kafka, varve = _shares(kafka_group), _shares(varve_group)
    if kafka_group["assignor_name"] != "uniform" or kafka == varve or kafka.keys() != varve.keys():
        return False

    def partitions(shares):
        return sorted(partition for each in shares.values() for partition in each)

    def spread(shares):
        return max(map(len, shares.values())) - min(map(len, shares.values()))

    are_subscribed = all(
        name in member["subscribed_topic_names"]
        for member in varve_group["members"]
        for name, _ in varve[member["member_id"]]
    )
    is_complete = partitions(kafka) == partitions(varve)
    return are_subscribed and is_complete and spread(varve) <= spread(kafka)


def _follows_subscriptions(group, partition_counts):
    """Whether each subscribed partition is in the target of one subscriber, and no other is."""
    shares = _shares(group)
    names = {each["member_id"]: each["subscribed_topic_names"] for each in group["members"]}
    wanted = {name for each in names.values() for name in each} & partition_counts.keys()
    due = sorted((name, index) for name in wanted for index in range(partition_counts[name]))
    is_complete = due == sorted(partition for each in shares.values() for partition in each)
    return is_complete and all(name in names[k] for k, v in shares.items() for name, _ in v)


def is_misled_by_empty_join(fields, kafka_group, varve_group, partition_counts):
    """Whether Kafka took a newcomer with no topics to have the same ones as the other members."""
    return (
        (fields["member_epoch"], fields.get("subscribed_topic_names")) == (0, [])
        and not _follows_subscriptions(kafka_group, partition_counts)
        and _follows_subscriptions(varve_group, partition_counts)
    )


def _is_join_of_full_group(join):
    """Whether the join is one that Kafka counts differently: in a rebalance, or a static return."""
    if join.api != "JoinGroup":
        return False
    group = _described(join, "DescribeGroups")
    instance_id = join.request.get("group_instance_id")
    is_return = instance_id and instance_id in [m["group_instance_id"] for m in group["members"]]
    is_full = len(group["members"]) == GROUP_SIZE_MAX
    if is_return:
        return is_full and not join.request["member_id"]
    return is_full and group["group_state"] == "PreparingRebalance"


@rule("full-group", "JoinGroup.error_code", parts_states=True)
def _(d):
    is_refused = Error.GROUP_MAX_SIZE_REACHED in (d.kafka, d.varve)
    return is_refused and _is_join_of_full_group(d.exchange)


@rule("full-group", "DescribeGroups.groups.members", parts_states=True)
def _(d):
    return len(d.kafka) > len(d.varve) and _is_join_of_full_group(d.exchange.previous)


@rule(
    "full-group",
    *_DESCRIBED_STATE,
    *(f"DescribeGroups.groups.members.{each}" for each in ("member_id", "group_instance_id")),
    parts_states=True,
)
def _(d):
    join = d.exchange.previous
    return _is_join_of_full_group(join) and join.request.get("group_instance_id") is not None


@rule("previous-epoch", "ConsumerGroupHeartbeat.error_code", parts_states=True)
def _(d):
    request = d.exchange.request
    epochs = [
        each.kafka["member_epoch"]
        for each in d.exchange.earlier()
        if each.api == d.exchange.api and each.kafka["member_id"] == request["member_id"]
    ]
    previous = next((each for each in epochs if each != epochs[0]), None)
    is_previous = request["member_epoch"] == previous
    return d.kafka == Error.FENCED_MEMBER_EPOCH and _is_let_on(d) and is_previous


@rule("first-fault", "ConsumerGroupHeartbeat.error_code")
def _(d):
    members = _described(d.exchange, "ConsumerGroupDescribe")["members"]
    is_stranger = d.exchange.request["member_id"] not in [each["member_id"] for each in members]
    codes = (Error.GROUP_MAX_SIZE_REACHED, Error.UNKNOWN_MEMBER_ID)
    return (d.kafka, d.varve) == codes and is_stranger and len(members) == GROUP_SIZE_MAX


@rule("refused-join", "DescribeGroups.groups.group_state", parts_states=True)
def _(d):
    join = d.exchange.previous
    is_refused = join.api == "JoinGroup" and join.kafka is not None
    is_refused = is_refused and join.kafka["error_code"] == Error.INCONSISTENT_GROUP_PROTOCOL
    return is_refused and (d.kafka, d.varve) == ("Empty", "Dead")


@rule(
    "hidden-group",
    *(f"DescribeGroups.groups.{each}" for each in ("group_state", "protocol_type", "members")),
    parts_states=True,
)
def _(d):
    """The group began with a commit that stored nothing, and a member has just come to it."""
    join = d.exchange.previous
    if join.api != "JoinGroup" or not join.kafka or d.holders[1][0]["group_state"] != "Dead":
        return False
    commits = (each for each in join.earlier() if each.api == "OffsetCommit")
    had_commit = any(each.request["group_id"] == join.request["group_id"] for each in commits)
    return had_commit and join.kafka["error_code"] in (Error.NONE, Error.MEMBER_ID_REQUIRED)


def _had_commit_that_stored_nothing(exchange, group, api="OffsetCommit"):
    return any(
        each.api == api
        and each.request["group_id"] == group
        and all(p["error_code"] for t in each.kafka["topics"] for p in t["partitions"])
        for each in exchange.earlier()
    )


@rule("hidden-group", "DescribeGroups.groups.group_state", parts_states=True)
def _(d):
    is_hidden = (d.kafka, d.varve) == ("Dead", "Empty")
    group = d.holders[1][0]["group_id"]
    return is_hidden and _had_commit_that_stored_nothing(d.exchange, group, "TxnOffsetCommit")


@rule("refused-commit", "DescribeGroups.groups.group_state", parts_states=True)
def _(d):
    is_left_over = (d.kafka, d.varve) == ("Empty", "Dead")
    return is_left_over and _had_commit_that_stored_nothing(d.exchange, d.holders[1][0]["group_id"])


@rule("refused-commit", "ListGroups.groups", parts_states=True)
def _(d):
    left_over = [each["group_id"] for each in d.kafka if each not in d.varve]
    return len(d.kafka) - len(left_over) == len(d.varve) and all(
        _had_commit_that_stored_nothing(d.exchange, each) for each in left_over
    )


@rule("refused-commit", "OffsetDelete.error_code", parts_states=True)
def _(d):
    is_left_over = (d.kafka, d.varve) == (Error.NONE, Error.GROUP_ID_NOT_FOUND)
    group = d.exchange.request["group_id"]
    return is_left_over and _had_commit_that_stored_nothing(d.exchange, group)


@rule("refused-commit", "DeleteGroups.results.error_code")
def _(d):
    is_left_over = (d.kafka, d.varve) == (Error.NONE, Error.GROUP_ID_NOT_FOUND)
    return is_left_over and _had_commit_that_stored_nothing(d.exchange, d.within["group_id"])


def _turned_static_while_waiting(join):
    if join.api != "ConsumerGroupHeartbeat" or join.kafka["error_code"] != Error.NONE:
        return False
    members = _described(join, "ConsumerGroupDescribe")["members"]
    return bool(join.request.get("instance_id")) and any(
        (each["member_id"], each["instance_id"]) == (join.request["member_id"], None)
        and each["assignment"] != each["target_assignment"]
        for each in members
    )


@rule("turned-static", "ConsumerGroupHeartbeat.assignment", parts_states=True)
def _(d):
    asked = d.exchange.request
    return d.kafka is None and any(
        _turned_static_while_waiting(each)
        and (each.kafka["member_id"], each.kafka["member_epoch"])
        == (asked["member_id"], asked["member_epoch"])
        for each in d.exchange.earlier()
    )
