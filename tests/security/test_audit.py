"""The audit log."""

import json
import stat

import pytest

from tests.clients.support import wait_until
from tests.security.access_rig import Client, Op, Resource, Rig, acl, acl_filter, audit_lines

HOSTILE = 'x"}\n{"event":"change"\x1b[2J\u2028\u202e\0\\'


@pytest.fixture
def rig(new_broker):
    with Rig(new_broker, {"offsets.topic.num.partitions": 1}) as made:
        yield made


def set_retention(client, topic, **fields):
    configs = [{"name": "retention.ms", "value": "86400000"}]
    resources = [{"resource_type": 2, "resource_name": topic, "configs": configs}]
    client.must("IncrementalAlterConfigs", 1, resources=resources, **fields)


def test_destructive_changes_are_recorded_even_without_acls(varve):
    with Client(varve, client_id="janitor") as client:
        client.create_topic("t")
        client.append("t", [b"a", b"b", b"c"])
        client.commit("g", "t", {0: 1})
        client.commit("h", "t", {0: 1})
        trim = [{"name": "t", "partitions": [{"offset": 2}]}]
        for _ in range(2):  # The second removes nothing.
            client.must("DeleteRecords", 2, topics=trim)
        set_retention(client, "t", validate_only=True)
        set_retention(client, "t")
        client.must("OffsetDelete", 0, group_id="g", topics=[{"name": "t", "partitions": [{}]}])
        client.must("DeleteGroups", 2, groups_names=["h"])
        client.must("DeleteTopics", 6, topics=[{"topic_id": client.topic_id("t")}])
        client.ask("DeleteTopics", 6, topics=[{"name": "missing"}])
    varve.stop()
    lines = audit_lines(varve, "changes")
    assert [(each["action"], each["resource_name"]) for each in lines] == [
        ("DeleteRecords", "t"),
        ("IncrementalAlterConfigs", "t"),
        ("OffsetDelete", "g"),
        ("DeleteGroups", "h"),
        ("DeleteTopics", "t"),
    ]
    who = {(each["principal"], each["host"], each["client_id"]) for each in lines}
    assert who == {("User:ANONYMOUS", "127.0.0.1", "janitor")}
    assert lines[0]["detail"] == "deleted offsets 0 to 1 of partition 0"
    assert "retention.ms=86400000" in lines[1]["detail"]
    for path in (varve.data_dir / "audit", varve.data_dir / "audit/changes.jsonl"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_changes_to_acls_are_recorded(rig):
    rule = acl(Resource.TOPIC, "t", Op.READ)
    rig.admin.grant(rule, rule)
    rig.admin.grant(rule)
    rig.admin.must("DeleteAcls", 3, filters=[acl_filter()])
    rig.broker.stop()
    lines = [each for each in audit_lines(rig.broker, "changes") if "Acls" in each["action"]]
    text = 'ACL: allow read to "User:ann" from "*", literal'
    assert [each["detail"] for each in lines] == [f"added {text}", f"removed {text}"]


def test_a_denial_is_one_line_whatever_its_texts_hold(rig):
    ann = rig.client(client_id=HOSTILE)
    ann.must("Metadata", 12, topics=None)  # A filtered list denies nothing.
    ann.ask("DeleteGroups", 2, groups_names=[HOSTILE, "y" * 30_000])
    first, second = audit_lines(rig.broker, "denials", 2)
    shown = HOSTILE.replace("\u2028\u202e", "??????")
    assert first | {"time": ""} == {
        "time": "",
        "event": "denial",
        "principal": "User:ann",
        "host": "127.0.0.1",
        "client_id": shown,
        "action": "DeleteGroups",
        "operation": "delete",
        "resource_type": "group",
        "resource_name": shown,
    }
    assert second["resource_name"] == "y" * 1024 + "..."
    raw = (rig.broker.data_dir / "audit/denials.jsonl").read_bytes()
    assert all(32 <= each < 127 for each in raw.replace(b"\n", b""))


def test_a_flood_of_denials_is_counted_and_hides_nothing_else(rig):
    flood_count = 50_000
    rig.client().ask("DeleteGroups", 2, groups_names=[f"g{n}" for n in range(flood_count)])
    others = ("127.0.0.2", "127.0.0.3", "127.0.0.4")  # One may share the flooder's rate by chance.
    for host in others:
        rig.client_from(host, "bob").ask("DeleteGroups", 2, groups_names=["g"])
    rig.broker.stop()
    lines = audit_lines(rig.broker, "denials")
    written = [each for each in lines if each["event"] == "denial"]
    skipped_count = sum(each["count"] for each in lines if each["event"] == "skipped")
    assert len(written) + skipped_count == flood_count + len(others)
    assert len(written) < 2000
    assert any(each["principal"] == "User:bob" for each in written)


def text_of(path):
    try:
        return path.read_text()
    except FileNotFoundError:  # It is being renamed.
        return ""


def test_a_full_file_is_set_aside_and_a_torn_line_spoils_no_other(new_broker):
    with Rig(new_broker, {"audit.log.bytes": 65536}) as rig:
        path = rig.broker.data_dir / "audit/changes.jsonl"
        for number in range(3):  # Each round is nearly a file's worth.
            rig.admin.grant(
                *(acl(Resource.TOPIC, f"{number}-{n:0900}", Op.READ) for n in range(50))
            )
            wait_until(lambda last=f"{number}-{49:0900}": last in text_of(path), "the lines")
        rig.broker.stop()
        assert sorted(each.name for each in path.parent.iterdir()) == [path.name, f"{path.name}.1"]
        assert max(each.stat().st_size for each in path.parent.iterdir()) <= 65536

        path.write_text('{"time":"20')
        rig.broker.start()
        with Client(rig.broker) as admin:
            admin.grant(acl(Resource.TOPIC, "after", Op.READ))
        rig.broker.stop()
        assert json.loads(path.read_text().splitlines()[1])["resource_name"] == "after"


@pytest.mark.parametrize("is_blocked", [False, True], ids=["asked", "no-file"])
def test_lines_can_go_to_standard_error(start_broker, is_blocked):
    varve = start_broker({} if is_blocked else {"audit.log": "stderr"})
    if is_blocked:
        (varve.data_dir / "audit").touch()
    with Client(varve) as client:
        client.create_topic("t")
        client.delete_topic("t")
    wait_until(lambda: '"action":"DeleteTopics"' in varve.log_text(), "the line")
    assert not (varve.data_dir / "audit").is_dir()
