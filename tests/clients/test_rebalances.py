"""Real consumers share partitions as members come and go."""

from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaError

from tests.clients.support import wait_until
from tests.clients.support.confluent import Loop, new_consumer
from tests.clients.support.raw import Connection

PARTITIONS = range(6)

pytestmark = pytest.mark.concurrent


class Member(Loop):
    """Commits what it has read whenever it gives up partitions."""

    def __init__(self, broker, name, settings=None):
        super().__init__()
        self.owned = frozenset()
        self.change_count = 0
        self.values = []
        self.errors = []
        self._consumer = new_consumer(
            broker, name, {"enable.auto.commit": True, **(settings or {})}
        )
        self._consumer.subscribe([name], on_assign=self._assigned, on_revoke=self._revoked)

    def step(self):
        if (message := self._consumer.poll(0.05)) is None:
            return
        if message.error():
            self.errors.append(message.error())
        else:
            self.values.append(message.value())

    def finish(self):
        self._consumer.close()

    def _assigned(self, _, partitions):
        self.owned |= {each.partition for each in partitions}
        self.change_count += 1

    def _revoked(self, _, partitions):
        self.owned -= {each.partition for each in partitions}
        self.change_count += 1


@pytest.fixture
def join(broker, raw, name):
    raw.create_topic(name, len(PARTITIONS))
    with ExitStack() as stack:
        yield lambda settings=None: stack.enter_context(Member(broker, name, settings))


def await_even_shares(*members, partitions=PARTITIONS):
    def are_even():
        shares = [each.check().owned for each in members]
        is_whole = sorted(at for share in shares for at in share) == list(partitions)
        return is_whole and len({len(share) for share in shares}) == 1

    wait_until(are_even, "an even assignment")


def send_and_await(raw, topic, label, *members):
    values = [b"%s %d" % (label, at) for at in PARTITIONS]
    for at, value in enumerate(values):
        raw.append(topic, [value], at)
    wait_until(lambda: {v for m in members for v in m.check().values} >= set(values), "records")
    return values


def generation_of(raw, group):
    """Finds the generation at which a member's heartbeat is accepted."""
    member = raw.call("DescribeGroups", 5, groups=[group]).groups[0].members[0]
    fields = {"group_id": group, "member_id": member.member_id}
    tries = (
        n for n in range(50) if not raw.call("Heartbeat", 2, generation_id=n, **fields).error_code
    )
    return next(tries)


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_each_record_is_read_once_as_members_come_and_go(join, raw, name, strategy):
    members, sent = [], []
    for count in range(3):
        members.append(join({"partition.assignment.strategy": strategy}))
        await_even_shares(*members)
        sent += send_and_await(raw, name, b"joined %d" % count, *members)
    for count in (1, 2):
        members[count - 1].stop()
        await_even_shares(*members[count:])
        sent += send_and_await(raw, name, b"left %d" % count, *members[count:])
    members[2].stop()

    assert sorted(value for each in members for value in each.values) == sorted(sent)
    assert raw.committed(name, name) == dict.fromkeys(PARTITIONS, 5)


def test_new_partitions_are_assigned(join, raw, name):
    members = [join({"topic.metadata.refresh.interval.ms": 200}) for _ in range(2)]
    await_even_shares(*members)
    grown = {"name": name, "count": 8, "assignments": None}
    assert (
        not raw.call("CreatePartitions", 3, topics=[grown], timeout_ms=9000).results[0].error_code
    )
    await_even_shares(*members, partitions=range(8))


def test_a_static_member_returns_without_a_rebalance(join, raw, name):
    staying, leaving = join({"group.instance.id": "a"}), join({"group.instance.id": "b"})
    await_even_shares(staying, leaving)
    share, change_count, generation = leaving.owned, staying.change_count, generation_of(raw, name)

    leaving.stop()
    returned = join({"group.instance.id": "b"})
    send_and_await(raw, name, b"later", staying, returned)

    assert (returned.owned, staying.change_count) == (share, change_count)
    assert generation_of(raw, name) == generation


def test_a_second_holder_of_an_instance_id_fences_the_first(join):
    first = join({"group.instance.id": "a"})
    await_even_shares(first)
    second = join({"group.instance.id": "a"})
    await_even_shares(second)
    (error, *_) = wait_until(lambda: first.errors, "the first to be fenced")
    assert error.code() == KafkaError._FATAL
    assert "fenced" in error.str()


@pytest.mark.settings({"group.min.session.timeout.ms": 100})
def test_a_silent_member_loses_its_partitions(join):
    staying, silent = join(), join({"group.instance.id": "b", "session.timeout.ms": 3000})
    await_even_shares(staying, silent)
    silent.stop()  # A static member does not say that it leaves.
    await_even_shares(staying)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_stable_group_outlasts_the_process(varve, join, raw, name, ending):
    members = [join(), join()]
    await_even_shares(*members)
    sent = send_and_await(raw, name, b"before", *members)
    generation = generation_of(raw, name)

    getattr(varve, ending)()
    varve.start()

    with Connection(varve) as again:
        sent += send_and_await(again, name, b"after", *members)
        again.await_coordinator(name)
        assert generation_of(again, name) == generation
    assert sorted(value for each in members for value in each.values) == sorted(sent)
