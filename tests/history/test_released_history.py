"""Snapshots, forks, cuts, users, ACLs, quotas and restore points that a release stored open whole.

Each archive in `released/` is a data directory and a bucket, as `write_sample` left them. Never
change one. When a format gains a version, add another:

    ADD_SAMPLE=NAME ./dev python -m pytest tests/history -k its_own_sample
"""

import shutil
from pathlib import Path

import pytest

from tests.clients.support import samples, wait_until
from tests.clients.support.raw import Connection
from tests.history.support import History, committed_values, numbered
from tests.security.access_rig import Client, add_login_listener, password_of

RELEASED = Path(__file__).parent / "released"
SETTINGS = {
    "authorizer.enable": True,
    "super.users": "User:ANONYMOUS",
    "snapshot.undo.ms": 100 * 365 * 24 * 3600 * 1000,
    "offsets.topic.num.partitions": 1,
}
RULE = {
    "resource_type": "topic",
    "resource_name": "orders",
    "principal": "User:ann",
    "operation": "read",
}
QUOTA = {"user": "ann", "producer_byte_rate": 123456, "consumer_byte_rate": None}


def write_sample(broker):
    broker.start()
    api = History(broker)
    with Connection(broker) as raw:
        raw.create_topic("orders")
        raw.append("orders", numbered(range(10)), codec="zstd")
        raw.commit("billing", "orders", {0: 4})
        api.snapshot("ten")
        api.fork("orders", "copy")
        api.cut("orders", 3, 5)
        raw.append("copy", [b"own"])
        raw.create_topic("deleted")
        raw.append("deleted", [b"gone"])
        raw.commit("billing", "deleted", {0: 1})
        api.delete("/v1/topics/deleted")
        api.put("/v1/users/ann", {"password": password_of("ann")})
        api.post("/v1/acls", {"acls": [RULE]})
        api.patch("/v1/quotas", QUOTA)
        api.post("/v1/restore-point")
        api.fork("copy", "late")  # Only the data directory has what follows.
        api.rewind("late", partition=0, offset=2)
    broker.kill()


def has_leaders(client):
    topics = client.ask("Metadata", 12, topics=None)["topics"]
    return all(each["leader_id"] >= 0 for topic in topics for each in topic["partitions"])


def start_and_check(broker):
    """Returns the names of the topics."""
    broker.start()
    api = History(broker)
    with Connection(broker) as raw:
        names = set(api.names("/v1/topics"))
        assert committed_values(raw, "orders") == numbered([0, 1, 2, 6, 7, 8, 9])
        assert committed_values(raw, "copy") == [*numbered(range(10)), b"own"]
        api.fork("orders", "as-of-ten", snapshot="ten")
        assert committed_values(raw, "as-of-ten") == numbered(range(10))
        api.undelete("deleted")
        assert committed_values(raw, "deleted") == [b"gone"]
        assert raw.committed("billing", "deleted") == {0: 1}
        assert raw.committed("billing", "orders") == {0: 4}
        if "late" in names:
            assert committed_values(raw, "late") == numbered(range(2))
    assert api.items("/v1/quotas") == [QUOTA | {"client_id": None}]

    broker.stop()
    logins = add_login_listener(broker)
    broker.start()
    with Client(logins, "ann") as ann:
        wait_until(lambda: has_leaders(ann), "a cluster's broker to take its partitions")
        listed = ann.must("Metadata", 12, topics=None)["topics"]
    assert [each["name"] for each in listed] == ["orders"]
    return names


@pytest.fixture
def broker(new_broker):
    return samples.with_bucket(new_broker, SETTINGS)


def test_this_release_opens_its_own_sample(broker):
    write_sample(broker)
    samples.add_if_asked(broker, RELEASED)
    assert "late" in start_and_check(broker)


@samples.each_archive(RELEASED)
def test_a_released_directory_opens_whole(broker, archive):
    shutil.unpack_archive(archive, broker.folder)
    assert "late" in start_and_check(broker)


@samples.each_archive(RELEASED)
def test_a_released_bucket_restores_its_point(broker, archive):
    shutil.unpack_archive(archive, broker.folder)
    shutil.rmtree(broker.data_dir)
    broker.arguments = ["--restore"]
    assert "late" not in start_and_check(broker)
