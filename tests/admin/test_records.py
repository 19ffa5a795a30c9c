"""Reading and producing records."""

import base64

from kafka.partitioner import murmur2

from tests.admin.support import HOSTILE, content
from tests.clients.support import IS_FULL, batches, seeded_random
from tests.clients.support.batches import Record
from tests.clients.support.transactions import Producer

AWKWARD = [None, b"", b"\0", b"\xff\xfe", b"\xed\xa0\x80", bytes(range(256)), HOSTILE.encode()]


def encoded(data):
    return None if data is None else {"base64": base64.b64encode(data).decode()}


def test_any_bytes_survive_both_ways(api, raw, topic):
    path = f"/v1/topics/{topic}/records"
    sent = [
        {"key": data, "value": data, "headers": [{"key": "h", "value": data}]}
        for data in map(encoded, AWKWARD)
    ]
    assert api.post(path, {"records": sent}) == {"partition": 0, "start_offset": 0, "end_offset": 7}

    shown = api.get(path)["items"]
    assert [content(each["value"]) for each in shown] == AWKWARD
    assert shown[-1]["key"]["text"] == HOSTILE
    copies = [{name: each[name] for name in ("key", "value", "headers")} for each in shown]
    api.post(path, {"records": copies})

    stored = [(r.key, r.value, r.headers) for each in raw.read_batches(topic) for r in each]
    assert stored == [(each, each, [("h", each)]) for each in AWKWARD] * 2


def test_a_long_value_is_truncated_between_characters_and_cannot_be_copied(api, topic):
    path = f"/v1/topics/{topic}/records"
    api.produce(topic, ["€" * 100])

    value = api.get(path, field_bytes_max=8)["items"][0]["value"]

    assert value == {"text": "€€", "size_bytes": 300, "truncated": True}
    error = api.refused(400, "POST", path, {"records": [{"value": value}]})
    assert error["field"] == "records[0].value"


def test_keys_go_where_java_puts_them(api):
    api.create("keyed", 7)
    for size in range(12):
        key = bytes(range(0xF0, 0xF0 + size))
        placed = api.post("/v1/topics/keyed/records", {"records": [{"key": encoded(key)}]})
        assert placed["partition"] == (murmur2(key) & 0x7FFFFFFF) % 7


def test_one_bad_record_keeps_all_out(api):
    api.create("table", 7, {"cleanup.policy": "compact", "max.message.bytes": 1000})
    for bad, status, field in [
        ({"key": "a", "valeu": "x"}, 400, "records[1].valeu"),
        ({"key": "a", "value": 7}, 400, "records[1].value"),
        ({"key": {"base64": "!"}}, 400, "records[1].key.base64"),
        ({"key": "a", "headers": [{"value": "x"}]}, 400, "records[1].headers[0].key"),
        ("text", 400, "records[1]"),
        ({"value": "no key"}, 400, "records[1]"),
        ({"key": "another"}, 400, "records[1].key"),
        ({"key": "a", "value": "x" * 2000}, 413, "records"),
    ]:
        body = {"records": [{"key": "a"}, bad]}
        assert api.refused(status, "POST", "/v1/topics/table/records", body)["field"] == field
    assert api.records("table") == []


def test_pages_agree_with_a_plain_list_in_both_directions(api, raw):
    random = seeded_random()
    api.create("events", 3)
    stored, timestamp = [], batches.now_ms()
    for _ in range(60):
        partition, timestamp = random.randrange(3), timestamp + 1
        values = [f"v{random.randrange(100)}" for _ in range(random.randint(1, 9))]
        options = {"codec": random.choice(batches.CODECS), "timestamp": timestamp}
        base = raw.append("events", [each.encode() for each in values], partition, **options)
        stored += [(timestamp, partition, base + i, each) for i, each in enumerate(values)]
    api.post("/v1/topics/events/trim", {"offset": 7, "partitions": [0]})
    api.post("/v1/topics/events/cut", {"partition": 1, "first_offset": 5, "last_offset": 24})
    stored = [r for r in stored if r[2] not in (range(7), range(5, 25), ())[r[1]]]

    for _ in range(300 if IS_FULL else 12):
        is_backward = random.random() < 0.5
        query = {"limit": random.choice([7, 30, 1000]), "contains": random.choice(["", "V1", "7"])}
        query["partitions"] = random.sample(range(3), random.randint(1, 3))
        query["direction"] = "backward" if is_backward else "forward"
        wanted = [r for r in stored if r[1] in query["partitions"]]
        wanted = [r for r in wanted if query["contains"].lower() in r[3]]
        if random.random() < 0.4:
            offset = query["offset"] = random.randrange(120)
            wanted = [r for r in wanted if (r[2] <= offset if is_backward else r[2] >= offset)]
        elif random.random() < 0.5:
            time = query["timestamp_ms"] = timestamp - random.randrange(60)
            wanted = [r for r in wanted if (r[0] < time) == is_backward]

        found = [
            (each["timestamp_ms"], each["partition"], each["offset"], each["value"]["text"])
            for each in api.records("events", **query)
        ]
        assert found == sorted(wanted, reverse=is_backward), query


def test_filters_see_keys_and_headers(api, raw, topic):
    raw.append(topic, [Record(b"1", b"Key"), Record(b"2", b"key2", (("trace", b"AbC"),)), b"3"])

    assert api.values(topic, contains="key") == ["1", "2"]
    assert api.values(topic, contains="abc") == ["2"]
    assert api.values(topic, key="Key") == ["1"]
    assert api.values(topic, key="") == []


def test_a_dense_run_of_matches_after_a_long_search_is_paged_whole(api, raw, topic):
    raw.append(topic, [b"hay"] * 500 + [b"needle"] * 40 + [b"hay"] * 500)

    for direction, order in [("forward", 1), ("backward", -1)]:
        found = api.records(topic, contains="needle", limit=3, direction=direction)
        assert [each["offset"] for each in found] == list(range(500, 540))[::order]


def test_a_search_of_much_data_goes_on_over_pages(api, raw, topic):
    for number in range(5):
        raw.append(topic, [bytes(2 << 20)] * 10 + [f"needle {number}".encode()], codec="zstd")

    first = api.get(f"/v1/topics/{topic}/records", contains="needle")

    assert not first["done"]
    assert len(api.values(topic, contains="needle")) == 5


def test_the_tail_follows_new_records_and_partitions_but_not_a_new_topic(api, topic):
    path = f"/v1/topics/{topic}/records"
    api.produce(topic, ["old", "newest"])
    page = api.get(path, direction="backward", limit=1)
    assert page["items"][0]["value"]["text"] == "newest"
    assert api.values(topic, cursor=page["tail"]) == []

    api.produce(topic, ["later"])
    api.post(f"/v1/topics/{topic}/grow", {"partition_count": 2})
    api.produce(topic, ["elsewhere"], 1)

    assert sorted(api.values(topic, cursor=page["tail"])) == ["elsewhere", "later"]
    assert [each["offset"] for each in api.get(path, partitions=[1])["items"]] == [0]
    api.refused(400, "GET", path, cursor=page["next"])
    api.refused(400, "GET", path, cursor=page["tail"] + "____")
    api.delete(f"/v1/topics/{topic}")
    api.create(topic)
    api.refused(409, "GET", path, cursor=page["tail"])


def test_only_committed_records_are_read_unless_asked(api, varve, raw, topic):
    producer = Producer(varve, raw, topic, is_v2=True)
    for value, commit in [(b"lost", False), (b"kept", True), (b"lost too", False)]:
        producer.write(value)
        raw.append(topic, [b"plain"])
        producer.end(commit=commit)
    producer.write(b"open")

    committed = ["plain", "kept", "plain", "plain"]
    assert api.values(topic, limit=1) == committed
    assert api.values(topic, direction="backward") == committed[::-1]
    everything = api.values(topic, isolation="read_uncommitted")
    assert [each for each in everything if each != "plain"] == ["lost", "kept", "lost too", "open"]


def test_a_look_up_gives_the_latest_value(api, topic):
    api.create("table", 2, {"cleanup.policy": "compact"})
    api.produce("table", ["old", "new"], 1, key="kept")
    api.produce("table", ["old", None], key="deleted")

    def look_up(key):
        return api.post("/v1/topics/table/lookup", {"key": key})

    found = look_up("kept")["record"]
    assert (found["value"]["text"], found["partition"], found["offset"]) == ("new", 1, 1)
    assert look_up("deleted") == {"record": None, "deleted": True, "holder_count": 1}
    assert look_up("never") == {"record": None, "deleted": False, "holder_count": 0}
    api.refused(400, "POST", f"/v1/topics/{topic}/lookup", {"key": "kept"})
