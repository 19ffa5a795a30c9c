"""Real consumers under the protocol in which the broker assigns (KIP-848).

A member is a process, `PROGRAM BOOTSTRAP NAME PROTOCOL LABEL`, that reads topic NAME in group NAME
until its input ends. It prints `LABEL + PARTITION` after it gains one, and `LABEL - PARTITION`
before it lets one go. All append to one file, so that file shows any overlap.
"""

import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer

from tests.clients import drivers
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.confluent import new_admin
from tests.clients.support.raw import Connection
from tools import toolbox
from tools.brokers import tied_to_caller

PARTITION_COUNT = 12
PROGRAMS = {
    "java": lambda: drivers.java_command("Member"),
    "librdkafka": lambda: [sys.executable, str(drivers.HERE / "member.py")],
    "franz-go": lambda: [
        str(drivers.prepared(toolbox.go_program, drivers.HERE / "go")),
        "franz-go",
        "member",
    ],
}
QUICK = {"group.consumer.heartbeat.interval.ms": 200, "group.consumer.assignment.interval.ms": 100}

pytestmark = [pytest.mark.concurrent, pytest.mark.settings(QUICK)]


class Group:
    def __init__(self, broker, name, path, stack):
        self._broker, self._name, self._path, self._stack = broker, name, path, stack
        self._file = stack.enter_context(path.open("ab", buffering=0))
        self._members = {}

    def join(self, label, client, protocol="consumer"):
        command = [*PROGRAMS[client](), self._broker.bootstrap, self._name, protocol, label]
        member = subprocess.Popen(tied_to_caller(command), stdin=subprocess.PIPE, stdout=self._file)
        self._members[label] = self._stack.enter_context(member)
        self._stack.callback(member.kill)

    def leave(self, label):
        member = self._members.pop(label)
        member.stdin.close()
        assert member.wait(PATIENCE_S) == 0

    def crash(self, label):
        self._file.write(f"{label} crashed -1\n".encode())
        self._members.pop(label).kill()

    def history(self):
        return self._path.read_text().split("\n")[:-1]

    def owners(self):
        owners, crashed = {}, set()
        for label, sign, partition in map(str.split, self.history()):
            if sign == "crashed":
                crashed.add(label)
                owners = {at: owner for at, owner in owners.items() if owner != label}
            elif sign == "+" and label not in crashed:
                assert owners.setdefault(partition, label) == label, self.history()
            elif owners.get(partition) == label:
                del owners[partition]
        return owners

    def await_even_shares(self):
        even = dict.fromkeys(self._members, PARTITION_COUNT // len(self._members))

        def are_even():
            assert all(each.poll() is None for each in self._members.values())
            return Counter(self.owners().values()) == even

        wait_until(are_even, f"shares of {even}")

    def describe(self):
        with Connection(self._broker) as raw:
            return raw.call("ListGroups", 5).groups[0]


@pytest.fixture
def group(broker, raw, name, tmp_path):
    raw.create_topic(name, PARTITION_COUNT)
    with ExitStack() as stack:
        yield Group(broker, name, tmp_path / "history", stack)


@pytest.mark.settings({"group.consumer.session.timeout.ms": 6000})
@pytest.mark.parametrize("crasher", PROGRAMS)
def test_no_partition_has_two_owners_as_members_join_leave_and_crash(group, crasher):
    group.join("first", crasher)
    group.await_even_shares()
    assert group.describe().group_type == "consumer"
    for client in PROGRAMS:
        group.join(client, client)
    group.await_even_shares()
    group.crash("first")
    group.leave(crasher)
    group.await_even_shares()


def test_a_group_keeps_its_assignment_when_the_broker_is_killed(varve, group):
    for client in PROGRAMS:
        group.join(client, client)
    group.await_even_shares()
    wait_until(lambda: group.describe().group_state == "Stable", "the last acknowledgement")
    before = len(group.history())

    varve.kill()
    varve.start()
    group.join("late", "librdkafka")
    group.await_even_shares()

    # Each gave one partition to the newcomer, and nothing else moved.
    assert Counter(line.split()[1] for line in group.history()[before:]) == {"-": 3, "+": 3}


@pytest.mark.parametrize("client", PROGRAMS)
def test_a_live_classic_group_is_converted_and_converted_back(group, client):
    group.join("old", client, "classic")
    group.await_even_shares()
    group.join("new", "librdkafka")
    group.await_even_shares()
    group.join("another", client, "classic")
    group.await_even_shares()
    assert group.describe().group_type == "consumer"

    group.leave("new")
    group.leave("another")
    group.await_even_shares()
    assert group.describe().group_type == "classic"


def test_a_regex_reads_topics_that_appear_later(broker, raw, name):
    settings = {"bootstrap.servers": broker.bootstrap, "group.id": name}
    settings |= {"group.protocol": "consumer", "group.remote.assignor": "range"}
    with Consumer(settings | {"auto.offset.reset": "earliest"}) as consumer:
        consumer.subscribe([f"^{name}-[0-9]+"])
        for topic in (f"{name}-1", f"{name}-2"):
            raw.create_topic(f"{topic}x")
            raw.create_topic(topic)
            raw.append(topic, [b"value"])
            message = wait_until(lambda: consumer.poll(0.1), "a record")
            assert (message.error(), message.topic()) == (None, topic)
            consumer.commit(message, asynchronous=False)
            assert raw.committed(name, topic) == {0: 1}

        admin = new_admin(broker)
        described = admin.describe_consumer_groups([name])[name].result()
        assert described.partition_assignor == "range"
        assigned = described.members[0].assignment.topic_partitions
        assert sorted(each.topic for each in assigned) == [f"{name}-1", f"{name}-2"]
