"""Logins, ACLs, quotas and the audit log."""

import pytest

from tests.admin.support import HOSTILE, OPERATIONS, SPEC, Api, audit_lines, basic
from tests.clients.support import IS_FULL, seeded_random, wait_until
from tests.clients.support.raw import Connection
from tests.clients.support.transactions import Producer
from tools.brokers import LOOPBACK, free_port

# Whatever a stranger must not learn of has this in its name.
SECRET = "payroll"
NAMES = {
    "topic": SECRET,
    "partition": "0",
    "group": f"{SECRET}-group",
    "transaction": SECRET,
    "snapshot": f"{SECRET}-snapshot",
    "user": "other",
    "broker": "1",
}
RULE = {"resource_type": "topic", "resource_name": SECRET, "principal": "User:other"}
# For each route that needs one, a body or a query with which it succeeds.
BODIES = {
    ("POST", "/v1/topics"): {"name": "new"},
    ("PATCH", "/v1/topics/{topic}/config"): {"config": {"retention.ms": 1}},
    ("POST", "/v1/topics/{topic}/grow"): {"partition_count": 2},
    ("POST", "/v1/topics/{topic}/trim"): {"offset": 1},
    ("POST", "/v1/topics/{topic}/records"): {"records": [{"key": "k"}]},
    ("POST", "/v1/topics/{topic}/lookup"): {"key": "k"},
    ("POST", "/v1/topics/{topic}/fork"): {"name": "new"},
    ("POST", "/v1/topics/{topic}/rewind"): {"partition": 0, "offset": 1},
    ("POST", "/v1/topics/{topic}/cut"): {"partition": 0, "first_offset": 0, "last_offset": 0},
    ("POST", "/v1/topics/{topic}/undelete"): {"name": "new"},
    ("POST", "/v1/groups/{group}/seek"): {"to": "start"},
    ("POST", "/v1/snapshots"): {"name": "new"},
    ("PUT", "/v1/users/{user}"): {"password": "new"},
    ("POST", "/v1/acls"): {"acls": [RULE | {"operation": "write"}]},
    ("PATCH", "/v1/quotas"): {"user": "other", "producer_byte_rate": 1},
}
QUERIES = {("DELETE", "/v1/acls"): {"all": True}}
GUARDED = [route for route, each in OPERATIONS.items() if each["x-permission"] != "none"]
OPERATION_NAMES = ["read", "write", "create", "delete", "alter", "describe"]
OPERATION_NAMES += ["describe_configs", "alter_configs"]
IMPLYING = {"describe": OPERATION_NAMES[:6], "describe_configs": OPERATION_NAMES[6:]}


@pytest.fixture
def broker(new_broker, tmp_path):
    """Its first listener needs no login and may do anything. The admin port must not follow it."""
    made = new_broker(
        {
            "authorizer.enable": True,
            "bootstrap.user": "root:secret",
            "super.users": "User:ANONYMOUS",
            "connection.failed.authentication.delay.ms": 0,
            "bucket.url": f"file://{tmp_path}/bucket",
            "offsets.topic.num.partitions": 1,
        }
    )
    listeners = f"PLAINTEXT://{made.bootstrap},SASL_PLAINTEXT://{LOOPBACK}:{free_port()}"
    made.arguments = ["--listen", listeners]
    made.start()
    return made


@pytest.fixture
def root(broker):
    return Api(broker, basic("root", "secret"))


@pytest.fixture
def guest(broker, root):
    root.put("/v1/users/guest", {"password": "pass:word"})
    return Api(broker, basic("guest", "pass:word"))


def allow(root, resource_type, name, *operations):
    rule = {"resource_type": resource_type, "resource_name": name, "principal": "User:guest"}
    root.post("/v1/acls", {"acls": [rule | {"operation": each} for each in operations]})


@pytest.fixture
def _secrets(broker, root):
    root.create(SECRET)
    root.delete(f"/v1/topics/{SECRET}")
    root.create(SECRET, config={"cleanup.policy": "compact,delete"})
    root.produce(SECRET, ["1", "2"], key="k")
    root.post("/v1/snapshots", {"name": NAMES["snapshot"]})
    root.put("/v1/users/other", {"password": "any"})
    root.post("/v1/acls", {"acls": [RULE | {"operation": "read"}]})
    with Connection(broker) as raw:
        raw.commit(NAMES["group"], SECRET, {0: 1})
        Producer(broker, raw, SECRET, is_v2=False, timeout_ms=600_000).add(0)
    root.post("/v1/restore-point")  # Or the upload would change the sizes while a test compares.


def visit(api, route, names=NAMES, **query):
    method, path = route
    query |= QUERIES.get(route, {})
    return api.send(method, path.format(**names), BODIES.get(route), **query)


def parameters_of(route):
    return [each["name"] for each in OPERATIONS[route].get("parameters", [])]


def fields_of(route):
    if "requestBody" not in OPERATIONS[route]:
        return []
    schema = OPERATIONS[route]["requestBody"]["content"]["application/json"]["schema"]
    if "$ref" in schema:
        schema = SPEC["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    return [*schema["properties"]]


def rehearse(api, route):
    return visit(api, route, **({"dry_run": True} if "dry_run" in parameters_of(route) else {}))


def state_of(root):
    lists = ["topics", "snapshots", "groups", "transactions", "users", "acls", "quotas"]
    return [root.items(f"/v1/{each}") for each in [*lists, f"topics/{SECRET}/partitions"]]


@pytest.mark.usefixtures("_secrets")
def test_every_route_works_for_a_super_user_and_no_dry_run_changes_anything(root):
    before = state_of(root)
    produce = ("POST", "/v1/topics/{topic}/records")

    for route in GUARDED:
        if route != produce:
            reply = rehearse(root, route)
            is_for_clusters = route[1].startswith("/v1/cluster/")  # tests/cluster has these work.
            assert reply.status == (409 if is_for_clusters else 200), (route, reply.text)

    assert state_of(root) == before
    assert visit(root, produce).status == 200


@pytest.mark.usefixtures("_secrets")
def test_every_field_in_the_file_is_known_to_its_route(root):
    for route in GUARDED:
        method, path = route[0], route[1].format(**NAMES)
        for name in parameters_of(route):
            reply = root.send(method, path, BODIES.get(route), **{name: "\0"})
            assert reply.status == (200 if name == "key" else 400), (route, name)
            assert "unknown" not in reply.text, route
        for name in fields_of(route):
            error = root.refused(400, method, path, BODIES.get(route, {}) | {name: [[]]})
            assert "unknown" not in error["message"], route


ODD_NAMES = ["@", "%00", "%ff", "%", "-1", "__consumer_offsets", "x" * 40_000]
ODD_VALUES = [0, 1, 2, -1, 2**31 - 1, 2**31, 2**63 - 1, -(2**63), 0.5, True, None, "", "end", "new"]
ODD_VALUES += [HOSTILE, "x" * 300, "AAAA", "backward", SECRET, NAMES["snapshot"], [], [0], [0, 0]]
ODD_VALUES += [[2**31], [SECRET], [""], [{}], [None], {}, {"base64": "/w=="}, {"segment.ms": None}]


@pytest.mark.usefixtures("_secrets")
def test_no_mix_of_odd_values_is_more_than_a_refusal(root):
    random = seeded_random()
    routes = [route for route in GUARDED if route != ("POST", "/v1/restore-point")]
    for _ in range(30_000 if IS_FULL else 300):
        method, path = route = random.choice(routes)
        query = {"dry_run": True} if "dry_run" in parameters_of(route) else {}
        body = {**BODIES.get(route, {})}
        choices = [(query, each) for each in parameters_of(route) if each != "dry_run"]
        choices += [(body, each) for each in fields_of(route)]
        for target, name in random.sample(choices, min(len(choices), random.randint(1, 2))):
            target[name] = random.choice(ODD_VALUES)
        names = NAMES if random.random() < 0.9 else dict.fromkeys(NAMES, random.choice(ODD_NAMES))

        reply = root.send(method, path.format(**names), body or None, **query)

        assert reply.status < 500, (route, query, body, reply.text)


@pytest.mark.usefixtures("_secrets")
def test_every_route_but_ready_is_refused_without_a_login(broker, root):
    before = state_of(root)
    strangers = [{}, basic("root", "wrong"), basic("nobody", "secret"), basic("ANONYMOUS", "")]
    strangers += [{"Authorization": each} for each in ("Bearer a.b.c", "Basic !", "Basic", "")]

    for headers in strangers:
        for route in [*GUARDED, ("GET", "/"), ("GET", "/v1/no/such/route")]:
            reply = visit(Api(broker, headers), route)
            assert reply.status == 401, (route, headers)
            assert "WWW-Authenticate" in reply.headers
            assert SECRET not in reply.text

    assert Api(broker).send("GET", "/ready").status == 200
    assert state_of(root) == before
    assert "secret" not in broker.log_text()


def test_the_console_gets_its_login_form_and_no_dialog(broker):
    def challenges(path, headers=None):
        reply = Api(broker).send("GET", path, headers=headers)
        return {each.split()[0] for each in reply.headers.get_all("WWW-Authenticate")}

    assert Api(broker).send("GET", "/").headers.get_content_type() == "text/html"
    assert challenges("/") == challenges("/v1/whoami", {"X-Requested-With": "x"}) == {"Bearer"}
    assert challenges("/v1/whoami") == {"Basic", "Bearer"}


@pytest.mark.usefixtures("_secrets")
def test_every_route_is_refused_without_its_permission_and_leaks_no_name(root, guest):
    before = state_of(root)
    near_misses = {
        kind: name.replace(SECRET, "payrol_") if SECRET in name else name
        for kind, name in NAMES.items()
    }

    for route in GUARDED:
        exact, near = visit(guest, route), visit(guest, route, near_misses)
        assert SECRET not in near.text, route
        if OPERATIONS[route]["x-permission"] != "login":
            assert exact.status == near.status == 403, route
        if exact.status != 200:  # So it does not even tell whether the name exists.
            assert exact.text.replace(SECRET, "payrol_") == near.text, route

    assert state_of(root) == before


@pytest.mark.usefixtures("_secrets")
def test_no_other_operation_stands_in_for_the_one_that_a_route_needs(root, guest):
    permissions = {OPERATIONS[route]["x-permission"] for route in GUARDED} - {"login"}
    for permission in sorted(permissions):
        needed = permission.partition(":")[2]
        others = [each for each in OPERATION_NAMES if each not in IMPLYING.get(needed, [needed])]
        root.delete("/v1/acls", principal="User:guest")
        for resource in ("topic", "group", "transactional_id"):
            allow(root, resource, "*", *others)
        allow(root, "cluster", None, *others)

        for route in GUARDED:
            if OPERATIONS[route]["x-permission"] == permission:
                assert visit(guest, route).status == 403, route


@pytest.mark.usefixtures("_secrets")
def test_what_mentions_a_hidden_topic_leaves_it_out(root, guest, raw):
    root.create("public")
    root.post("/v1/snapshots", {"name": "both"})
    raw.commit("shared", SECRET, {0: 0})
    raw.commit("shared", "public", {0: 0})
    raw.commit(NAMES["group"], "public", {0: 0})
    root.produce("public", ["x"])
    root.post("/v1/topics/public/fork", {"name": f"{SECRET}-fork"})
    allow(root, "topic", "public", "all")
    allow(root, "group", "shared", "all")
    allow(root, "transactional_id", "*", "describe")

    paths = ["topics", "groups", "groups/shared", "groups/shared/offsets", "deleted-topics"]
    paths += ["snapshots", "snapshots/both/topics", "snapshots/x", "topics/public/partitions/0/log"]
    replies = [guest.send("GET", f"/v1/{each}") for each in paths]
    replies.append(guest.send("DELETE", "/v1/topics/public", purge=True))
    replies.append(guest.send("POST", "/v1/groups/shared/seek", {"to": "end"}))

    assert [each.text for each in replies if SECRET in each.text] == []
    assert guest.names("/v1/topics") == guest.names("/v1/snapshots/both/topics") == ["public"]
    assert guest.get(f"/v1/transactions/{SECRET}")["topics"] == []
    assert raw.committed("shared", SECRET) == {0: 0}


@pytest.mark.usefixtures("_secrets")
def test_history_lets_nobody_read_what_they_could_not(root, guest):
    fork, undelete = f"/v1/topics/{SECRET}/fork", f"/v1/topics/{SECRET}/undelete"
    cut = {"partition": 0, "first_offset": 0, "last_offset": 0}
    undo = root.post(f"/v1/topics/{SECRET}/cut", cut)["undo_snapshot"]
    allow(root, "topic", "mine", "all")
    allow(root, "topic", SECRET, "delete", "write")
    guest.refused(403, "POST", fork, {"name": "mine"})
    guest.refused(403, "POST", undelete, {"name": "mine"})
    error = guest.refused(
        403, "POST", f"/v1/topics/{SECRET}/rewind", {"snapshot": undo, "groups": True}
    )
    assert NAMES["group"] not in error["message"]

    root.delete("/v1/acls", principal="User:guest", resource_name=SECRET)
    allow(root, "topic", SECRET, "read")
    allow(root, "topic", "public", "create")
    guest.refused(403, "POST", fork, {"name": "public"})
    guest.refused(403, "POST", fork, {"name": "mine", "snapshot": undo})
    guest.refused(403, "POST", undelete, {"name": "mine"})

    guest.post(fork, {"name": "mine"})
    assert guest.values("mine") == ["2"]


def test_a_user_loses_access_with_its_password(broker, root, guest):
    assert guest.get("/v1/whoami") == {
        "principal": "User:guest",
        "login_required": True,
        "acls_enabled": True,
        "super_user": False,
    }
    assert root.get("/v1/whoami")["super_user"]
    assert root.refused(400, "PUT", "/v1/users/guest", {"password": ""})["field"] == "password"
    assert root.refused(404, "DELETE", "/v1/users/geust")["suggestion"] == "guest"
    root.refused(400, "PUT", "/v1/users/a%0Ab", {"password": "x"}, dry_run=True)

    assert root.put("/v1/users/guest", {"password": "changed"})["existed"]
    guest.refused(401, "GET", "/v1/whoami")
    changed = Api(broker, basic("guest", "changed"))
    changed.get("/v1/whoami")

    root.delete("/v1/users/guest")
    changed.refused(401, "GET", "/v1/whoami")
    assert root.names("/v1/users") == ["root"]


def test_acls_are_added_whole_listed_and_deleted_by_filter(root):
    rule = {"resource_type": "group", "resource_name": "<b>", "principal": "User:a"}
    rules = [rule | {"operation": each} for each in ("read", "write")]
    rules.append(rules[0] | {"resource_name": "<", "pattern_type": "prefixed"})
    error = root.refused(400, "POST", "/v1/acls", {"acls": [*rules, rule | {"operation": "raed"}]})
    assert (error["field"], error["suggestion"]) == ("acls[3].operation", "read")
    assert root.items("/v1/acls") == []

    added = root.post("/v1/acls", {"acls": rules})["acls"]

    assert root.items("/v1/acls", limit=1) == [added[2], *added[:2]]
    assert len(root.items("/v1/acls", resource_name="<b>", pattern_type="match")) == 3
    root.refused(400, "DELETE", "/v1/acls")
    assert root.delete("/v1/acls", operation="write")["acls"] == [added[1]]
    assert len(root.delete("/v1/acls", all=True)["acls"]) == 2


def test_a_quota_is_set_and_holds_over_http_too(root, guest):
    root.create("events")
    allow(root, "topic", "events", "all")
    rates = {"producer_byte_rate": 1, "consumer_byte_rate": 1}
    root.patch("/v1/quotas", {"user": "<default>"} | rates)
    assert root.items("/v1/quotas") == [{"user": "<default>", "client_id": None} | rates]

    guest.produce("events", ["x" * 50_000])
    guest.records("events")

    guest.refused(429, "POST", "/v1/topics/events/records", {"records": [{}]})
    guest.refused(429, "GET", "/v1/topics/events/records")
    root.patch("/v1/quotas", {"user": "<default>"} | dict.fromkeys(rates))
    assert root.items("/v1/quotas") == []
    guest.produce("events", ["x"])


def test_destructive_and_denied_calls_are_audited(broker, root, guest):
    root.create("orders")
    root.produce("orders", ["a", "b", "c"])
    root.post("/v1/topics/orders/trim", {"offset": 1})
    root.post("/v1/topics/orders/rewind", {"partition": 0, "offset": 2})
    root.patch("/v1/topics/orders/config", {"config": {"retention.ms": 600_000}})
    guest.refused(403, "DELETE", "/v1/topics/orders")
    Api(broker, basic(HOSTILE, "guess")).refused(401, "GET", "/v1/topics")
    root.delete("/v1/topics/orders", dry_run=True)
    root.delete("/v1/topics/orders")

    def lines(trail, count):
        wait_until(lambda: len(audit_lines(broker, trail)) >= count, "the audit log")
        return [(each["principal"], each["action"]) for each in audit_lines(broker, trail)]

    assert lines("changes", 5) == [
        ("User:root", "PUT /v1/users/{user}"),
        ("User:root", "DeleteRecords"),
        ("User:root", "POST /v1/topics/{topic}/rewind"),
        ("User:root", "PATCH /v1/topics/{topic}/config"),
        ("User:root", "DELETE /v1/topics/{topic}"),
    ]
    assert lines("denials", 2) == [
        ("User:guest", "DELETE /v1/topics/{topic}"),
        ("User:ANONYMOUS", "HTTP login"),
    ]
    assert "guess" not in str(audit_lines(broker, "denials"))
