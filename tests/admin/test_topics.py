"""Topics, their configuration, partitions and logs."""

from tests.admin.support import Api
from tests.clients.support import IS_FULL, batches, wait_until
from tests.clients.support.raw import Connection


def config_of(api, topic):
    return {each["name"]: each for each in api.get(f"/v1/topics/{topic}/config")["items"]}


def test_a_topic_is_created_grown_and_deleted_but_not_by_a_dry_run(api, raw):
    asked = {"name": "orders", "partition_count": 2, "config": {"retention.ms": 1000}}
    assert api.post("/v1/topics", asked, dry_run=True)["partition_count"] == 2
    assert api.names("/v1/topics") == []

    api.post("/v1/topics", asked)
    raw.append("orders", [b"a", b"b"], 1)
    assert api.refused(409, "POST", "/v1/topics", asked, dry_run=True)["code"] == "exists"
    api.post("/v1/topics/orders/grow", {"partition_count": 9}, dry_run=True)
    api.post("/v1/topics/orders/grow", {"partition_count": 3})
    error = api.refused(400, "POST", "/v1/topics/orders/grow", {"partition_count": 2})
    assert error["field"] == "partition_count"
    topic = api.get("/v1/topics/orders")
    assert (topic["partition_count"], topic["record_count"], topic["retention_ms"]) == (3, 2, 1000)

    planned = api.delete("/v1/topics/orders", dry_run=True)
    assert planned["ranges"] == [{"partition": 1, "start_offset": 0, "end_offset": 2}]
    assert api.names("/v1/topics") == ["orders"]
    assert api.delete("/v1/topics/orders")["ranges"] == planned["ranges"]
    api.refused(404, "GET", "/v1/topics/orders")


def test_a_config_change_says_what_it_changes_and_what_that_removes(api, raw, topic):
    path = f"/v1/topics/{topic}/config"
    default = config_of(api, topic)["retention.ms"]["value"]
    raw.append(topic, [b"old"] * 3, timestamp=batches.now_ms() - 3_600_000)

    planned = api.patch(path, {"config": {"retention.ms": 60_000}}, dry_run=True)
    assert planned["changes"] == [{"name": "retention.ms", "before": default, "after": "60000"}]
    assert (planned["discards_data"], planned["removal"]["offset_count"]) == (True, 3)
    assert config_of(api, topic)["retention.ms"]["source"] == "default"

    longer = api.patch(path, {"config": {"retention.ms": -1, "min.cleanable.dirty.ratio": 0.1}})
    assert (longer["discards_data"], longer["undo_ms"]) == (False, 0)
    shown = config_of(api, topic)
    assert (shown["retention.ms"]["source"], shown["retention.ms"]["default"]) == ("topic", default)
    assert shown["min.cleanable.dirty.ratio"]["value"] == "0.1"

    api.patch(path, {"config": {"retention.ms": None, "min.cleanable.dirty.ratio": None}})
    assert [*config_of(api, topic).values()] == api.get("/v1/topic-defaults")["items"]


def test_a_list_is_filtered_sorted_and_paged_without_losing_its_place(api, raw):
    for number, name in enumerate(["b-Orders", "a-orders", "d-users", "c-users"]):
        api.create(name, number + 1)
    api.produce("a-orders", ["x" * 100])
    api.produce("d-users", ["x", "y"])
    raw.await_coordinator("any")

    assert api.names("/v1/topics", contains="ORDER", limit=1) == ["a-orders", "b-Orders"]
    assert api.names("/v1/topics", sort="size", limit=1)[:2] == ["a-orders", "d-users"]
    assert api.names("/v1/topics", sort="records")[:2] == ["d-users", "a-orders"]
    assert api.names("/v1/topics", sort="partitions")[0] == "c-users"
    assert "__consumer_offsets" in api.names("/v1/topics", internal=True)
    assert api.get("/v1/topics", skip=3)["items"][0]["name"] == "d-users"

    first = api.get("/v1/topics", limit=2)
    api.delete("/v1/topics/a-orders")
    rest = api.get("/v1/topics", cursor=first["next"])
    assert (first["total"], rest["next"]) == (4, None)
    assert [each["name"] for each in rest["items"]] == ["c-users", "d-users"]


def test_a_wide_topic_is_paged_read_and_changed_whole(api):
    count = 10_000 if IS_FULL else 300
    api.create("wide", count)
    api.produce("wide", ["last"], count - 1)

    partitions = api.items("/v1/topics/wide/partitions", limit=count // 3)

    assert [each["partition"] for each in partitions] == list(range(count))
    assert api.values("wide", direction="backward") == ["last"]
    api.post("/v1/groups/all/seek", {"topics": ["wide"], "to": "end"})
    assert api.get("/v1/groups/all/offsets")["total"] == count
    assert api.post("/v1/topics/wide/trim", {"to": "end"})["offset_count"] == 1


def test_a_trim_takes_all_that_it_names_or_nothing(api, raw):
    api.create("events", 2)
    now_ms = batches.now_ms()
    for number in range(5):
        raw.append("events", [b"x"], 0, timestamp=now_ms + number)
    raw.append("events", [b"x"] * 2, 1)
    path = "/v1/topics/events/trim"

    assert "partition 1" in api.refused(400, "POST", path, {"offset": 3})["message"]
    api.refused(400, "POST", path, {})
    api.refused(400, "POST", path, {"to": "end", "offset": 1})
    api.refused(400, "POST", path, {"to": "end", "partitions": []})
    api.refused(404, "POST", path, {"to": "end", "partitions": [0, 2]})
    assert api.post(path, {"to": "end"}, dry_run=True)["offset_count"] == 7
    assert (raw.offsets("events", 0), raw.offsets("events", 1)) == (range(5), range(2))

    assert api.post(path, {"offset": 1})["offset_count"] == 2
    done = api.post(path, {"timestamp_ms": now_ms + 3, "partitions": [0]})
    assert done["ranges"] == [{"partition": 0, "start_offset": 1, "end_offset": 3}]
    assert (raw.offsets("events", 0), raw.offsets("events", 1)) == (range(3, 5), range(1, 2))

    api.create("table", config={"cleanup.policy": "compact"})
    api.refused(409, "POST", "/v1/topics/table/trim", {"to": "end"}, dry_run=True)


def test_the_picture_of_a_log_shows_gaps_holes_and_groups(api, raw, topic):
    for _ in range(10):
        raw.append(topic, [b"x"] * 10)
    raw.commit("behind", topic, {0: 5})
    raw.commit("ahead", topic, {0: 90})
    for first in (10, 40, 70):
        cut = {"partition": 0, "first_offset": first, "last_offset": first + 9}
        api.post(f"/v1/topics/{topic}/cut", cut)
    path = f"/v1/topics/{topic}/partitions/0/log"

    log = api.get(path)

    def ranges(spans):
        return [(each["start_offset"], each["end_offset"]) for each in spans]

    batch_bytes = log["spans"][0]["size_bytes"]
    assert ranges(log["spans"]) == [(0, 10), (20, 40), (50, 70), (80, 100)]
    assert [each["gap_bytes"] for each in log["spans"]] == [0] + [batch_bytes] * 3
    assert [(each["name"], each["lag"]) for each in log["groups"]] == [
        ("behind", 95),
        ("ahead", 10),
    ]
    joined = api.get(path, limit=2)["spans"]
    assert ranges(joined) == [(0, 40), (50, 100)]
    assert [each["hole_count"] for each in joined] == [10, 10]
    assert sum(each["size_bytes"] for each in joined) == log["partition"]["size_bytes"]
    assert ranges(api.get(path, start=30, end=51)["spans"]) == [(20, 40), (50, 70)]


def test_records_in_the_bucket_are_shown_there_and_can_be_read(start_broker, tmp_path):
    broker = start_broker({"bucket.url": f"file://{tmp_path}/bucket"})
    api = Api(broker)
    api.create("cold", config={"segment.bytes": 1 << 20, "local.retention.bytes": 0})
    with Connection(broker) as raw:
        for number in range(3):
            raw.append("cold", [str(number).encode() * 600_000])

    def places():
        return [each["place"] for each in api.get("/v1/topics/cold/partitions/0/log")["spans"]]

    wait_until(lambda: places() == ["bucket", "bucket", "disk"], "the eviction")
    topic = api.get("/v1/topics/cold")
    assert topic["bucket_bytes"] == 2 * topic["local_bytes"]
    assert api.values("cold", direction="backward", field_bytes_max=1) == ["2", "1", "0"]
    point = api.post("/v1/restore-point")
    assert point["taken_ms"] is not None
    assert api.get("/v1/restore-point")["taken_ms"] >= point["taken_ms"]
