"""Snapshots, forks, rewinds, cuts and undeletes, as the API presents them."""

import pytest

from tests.clients.support import batches, wait_until
from tests.clients.support.transactions import Producer

CUT = {"partition": 0, "first_offset": 1, "last_offset": 1}


@pytest.fixture(autouse=True)
def _orders(api):
    api.create("orders")
    api.produce("orders", ["a", "b", "c"])


def test_a_snapshot_is_taken_described_and_deleted(api):
    api.create("users")
    asked = {"name": "before", "topics": ["orders"], "expire_after_ms": 60_000}
    api.post("/v1/snapshots", asked, dry_run=True)
    assert api.items("/v1/snapshots") == []

    taken = api.post("/v1/snapshots", asked)["snapshot"]
    assert taken == api.get("/v1/snapshots/before")
    assert taken["expires_ms"] == taken["created_ms"] + 60_000
    assert taken["size_bytes"] == api.get("/v1/topics/orders")["size_bytes"]
    assert api.names("/v1/snapshots/before/topics") == ["orders"]
    assert api.names("/v1/snapshots", topic="users") == []
    assert api.refused(409, "POST", "/v1/snapshots", asked)["field"] == "name"
    assert api.refused(404, "GET", "/v1/snapshots/befor")["suggestion"] == "before"
    error = api.refused(404, "POST", "/v1/snapshots", {"name": "x", "topics": ["ordres"]})
    assert error["suggestion"] == "orders"

    api.post("/v1/topics/orders/trim", {"to": "end"})
    planned = api.delete("/v1/snapshots/before", dry_run=True)["snapshot"]
    assert planned["exclusive_bytes"] == taken["size_bytes"]
    api.delete("/v1/snapshots/before")
    assert api.items("/v1/snapshots") == []


def test_a_fork_takes_the_present_a_snapshot_or_a_time(api):
    api.post("/v1/snapshots", {"name": "before"})
    second_ms = (batches.now_ms() // 1000 + 1) * 1000
    wait_until(lambda: batches.now_ms() >= second_ms, "the next second")
    api.produce("orders", ["d"])
    path = "/v1/topics/orders/fork"
    api.post(path, {"name": "planned"}, dry_run=True)

    api.post(path, {"name": "now"})
    api.post(path, {"name": "saved", "snapshot": "before"})
    wait_until(lambda: batches.now_ms() > second_ms + 1, "a later instant")
    assert api.post(path, {"name": "timed", "at_ms": second_ms + 1})["at_ms"] == second_ms

    assert api.values("now") == ["a", "b", "c", "d"]
    assert api.values("saved") == api.values("timed") == ["a", "b", "c"]
    error = api.refused(404, "POST", path, {"name": "x", "snapshot": "yesterday"})
    assert "Available: before" in error["message"]
    api.refused(409, "POST", path, {"name": "now"})
    api.refused(400, "POST", path, {"name": "x", "snapshot": "before", "at_ms": 0})
    assert api.names("/v1/topics") == ["now", "orders", "saved", "timed"]


def test_a_rewind_and_a_cut_can_be_previewed_and_undone(api, raw):
    raw.commit("billing", "orders", {0: 1})
    planned = api.post("/v1/topics/orders/cut", CUT, dry_run=True)
    assert (planned["offset_count"], planned["undo_snapshot"]) == (1, None)
    assert planned["undo_ms"] == 86_400_000
    assert api.values("orders") == ["a", "b", "c"]

    undo = api.post("/v1/topics/orders/cut", CUT)["undo_snapshot"]
    assert api.values("orders") == ["a", "c"]
    assert api.get(f"/v1/snapshots/{undo}")["reason"] == "cut"
    api.post("/v1/topics/orders/rewind", {"partition": 0, "offset": 2})
    assert api.values("orders") == ["a"]
    raw.commit("billing", "orders", {0: 3})

    undone = api.post("/v1/topics/orders/rewind", {"snapshot": undo, "groups": True})

    assert api.values("orders") == ["a", "b", "c"]
    assert (undone["groups"], raw.committed("billing", "orders")) == (["billing"], {0: 1})
    assert undone["warnings"]


def test_a_bad_range_changes_nothing(api):
    for verb, body, status, field in [
        ("rewind", {}, 400, "snapshot"),
        ("rewind", {"offset": 1}, 400, "partition"),
        ("rewind", {"at_ms": 1, "partition": 0}, 400, "partition"),
        ("rewind", {"offset": 1, "partition": 0, "groups": True}, 400, "groups"),
        ("rewind", {"offset": 1, "partition": 4}, 404, "partition"),
        ("rewind", {"offset": 99, "partition": 0}, 400, None),
        ("cut", CUT | {"last_offset": 0}, 400, "last_offset"),
        ("cut", CUT | {"last_offset": 2**63 - 1}, 400, None),
        ("cut", CUT | {"purge": "yes"}, 400, "purge"),
    ]:
        assert api.refused(status, "POST", f"/v1/topics/orders/{verb}", body)["field"] == field
    assert (api.values("orders"), api.items("/v1/snapshots")) == (["a", "b", "c"], [])


def test_a_deleted_topic_comes_back_under_its_name_or_another(api):
    api.delete("/v1/topics/orders")
    assert api.names("/v1/deleted-topics") == ["orders"]
    assert api.refused(404, "POST", "/v1/topics/ordres/undelete")["suggestion"] == "orders"
    api.post("/v1/topics/orders/undelete", dry_run=True)
    api.post("/v1/topics/orders/undelete")
    api.delete("/v1/topics/orders")
    api.create("orders")

    api.refused(409, "POST", "/v1/topics/orders/undelete")
    api.post("/v1/topics/orders/undelete", {"name": "rescued"})

    assert (api.values("orders"), api.values("rescued")) == ([], ["a", "b", "c"])


def test_a_purge_names_what_holds_the_records(api):
    api.post("/v1/snapshots", {"name": "kept"})
    api.post("/v1/topics/orders/fork", {"name": "copy"})

    message = api.refused(409, "DELETE", "/v1/topics/orders", purge=True)["message"]

    assert "snapshot kept" in message
    assert "topic copy" in message
    api.delete("/v1/snapshots/kept")
    api.post("/v1/topics/copy/trim", {"to": "end"})
    purged = api.delete("/v1/topics/orders", purge=True)
    assert (purged["undo_ms"], purged["undo_snapshot"]) == (0, None)
    assert api.items("/v1/deleted-topics") == []


def test_a_call_that_waits_for_a_transaction_does_not_hold_up_a_stop(api, varve, raw):
    Producer(varve, raw, "orders", is_v2=True, timeout_ms=600_000).write(b"open")
    connection = api.connect()
    body = '{"partition": 0, "offset": 0}'
    connection.request(
        "POST", "/v1/topics/orders/rewind", body, {"Content-Type": "application/json"}
    )
    assert api.values("orders") == ["a", "b", "c"]

    varve.stop()

    assert connection.getresponse().status == 503
    connection.close()
    varve.start()
    assert api.values("orders") == ["a", "b", "c"]


def test_restore_points_need_a_bucket(api):
    assert not api.get("/v1/restore-point")["enabled"]
    assert api.refused(409, "POST", "/v1/restore-point")["code"] == "disabled"
