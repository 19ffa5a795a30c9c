"""What holds for every route: the description, bad input, browsers and stopping."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException

import pytest

from tests.admin.support import OPERATIONS, SPEC_TEXT, Api
from tests.clients.support import PATIENCE_S, wait_until
from tools.brokers import LOOPBACK, BrokerError


def test_the_route_table_is_the_one_that_the_file_describes(api):
    served = {
        (each["method"], each["path"]): each["permission"] for each in api.get("/v1")["items"]
    }
    described = {route: operation["x-permission"] for route, operation in OPERATIONS.items()}

    assert served | {("GET", "/ready"): "none"} == described
    assert api.send("GET", "/v1/openapi.yaml").text == SPEC_TEXT


def test_the_status_gives_the_address_for_clients_and_counts_traffic(api, varve, raw, topic):
    raw.append(topic, [b"a", b"b"])

    status, stats = api.get("/v1/broker"), api.get("/v1/broker/stats")

    assert [each["address"] for each in status["listeners"]] == [varve.bootstrap]
    assert (status["topic_count"], status["partition_count"], status["problems"]) == (1, 1, [])
    assert status["size_bytes"] == stats["produced_bytes"] > 0
    assert (stats["produced_records"], stats["connection_count"]) == (2, 1)
    assert sum(stats["produce_latency"]["counts"]) == 1
    assert len(stats["produce_latency"]["counts"]) == len(stats["latency_bounds_us"]) + 1


@pytest.mark.settings({"bucket.access.key.id": "id", "bucket.secret.access.key": "hunter2"})
def test_settings_show_their_source_and_keep_secrets(api):
    reply = api.send("GET", "/v1/broker/config")
    settings = {each["name"]: each for each in reply.json["items"]}

    assert "hunter2" not in reply.text
    assert settings["bucket.secret.access.key"]["secret"]
    journal = settings["journal.bytes"]
    assert (journal["value"], journal["source"]) == (str(8 << 20), "broker")
    assert journal["default"] not in (None, journal["value"])


BAD_BODIES = [
    (b"{", 400, "body", None),
    (b"[]", 400, "body", None),
    (b'{"name":"a","name":"b"}', 400, "body", None),
    (b'{"name":"\xff"}', 400, "body", None),
    (b'{"name":"a"} x', 400, "body", None),
    (b'{"name":"a","partition_count":99999999999999999999}', 400, "body", None),
    (b"[" * 50_000, 400, "body", None),
    (b'{"name":[' + b"{}," * 200_000 + b"0]}", 413, "body", None),
    (b'{"name":"' + b"x" * (20 << 20) + b'"}', 413, "body", None),
    ({"name": "x" * 100_000}, 413, "name", None),
    ({}, 400, "name", None),
    ({"name": 7}, 400, "name", None),
    ({"name": "a\0b"}, 400, "name", None),
    ({"name": "../a"}, 400, "name", None),
    ({"nmae": "a"}, 400, "nmae", "name"),
    ({"name": "a", "partition_cuont": 1}, 400, "partition_cuont", "partition_count"),
    ({"name": "a", "dry_run": True}, 400, "dry_run", None),
    ({"name": "a", "partition_count": "2"}, 400, "partition_count", None),
    ({"name": "a", "partition_count": 1.5}, 400, "partition_count", None),
    ({"name": "a", "partition_count": 2**32 + 1}, 400, "partition_count", None),
    ({"name": "a", "partition_count": 2**31 - 1}, 422, "partition_count", None),
    ({"name": "a", "config": []}, 400, "config", None),
    ({"name": "a", "config": {"retention.sm": 1}}, 400, "config.retention.sm", "retention.ms"),
    ({"name": "a", "config": {"retention.ms": "soon"}}, 400, "config.retention.ms", None),
    ({"name": "a", "config": {"retention.ms": {}}}, 400, "config.retention.ms", None),
]


def test_bad_json_gets_an_error_that_names_the_field(api):
    for body, status, field, suggestion in BAD_BODIES:
        error = api.refused(status, "POST", "/v1/topics", body)
        assert (error["field"], error["suggestion"]) == (field, suggestion), error
        assert len(error["message"]) < 1000

    assert api.names("/v1/topics") == []
    api.post("/v1/topics", b'\xef\xbb\xbf{"name": "marked"}\r\n')


def test_a_bad_url_gets_the_nearest_good_one(api):
    api.create("orders")
    for url, status, field, suggestion in [
        ("/v1/topic", 404, None, "/v1/topics"),
        ("/v1/topics/orders/partitons", 404, None, "/v1/topics/orders/partitions"),
        ("/v1/topics/ordres", 404, None, "orders"),
        ("/v1/topics/%ff", 400, None, None),
        ("/v1/topics/orders%00", 404, None, "orders"),
        ("/v1/topics?limt=1", 400, "limt", "limit"),
        ("/v1/topics?sort=sise", 400, "sort", "size"),
        ("/v1/topics?limit=0", 400, "limit", None),
        ("/v1/topics?limit=1x", 400, "limit", None),
        ("/v1/topics?limit=1&limit=2", 400, "limit", None),
        ("/v1/topics?cursor=AAAA", 400, "cursor", None),
        ("/v1/topics?%ff%00=1", 400, "\ufffd", None),
        ("/v1/topics/orders/partitions/x/log", 400, "partition", None),
        ("/v1/topics/orders/partitions/1/log", 404, "partition", None),
    ]:
        error = api.refused(status, "GET", url)
        assert (error["field"], error["suggestion"]) == (field, suggestion), error

    reply = api.send("PUT", "/v1/topics")
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, POST")
    assert api.refused(400, "DELETE", "/v1/topics/orders", dryrun=True)["suggestion"] == "dry_run"
    assert api.names("/v1/topics") == ["orders"]


def test_a_huge_body_is_refused_before_it_is_sent(varve):
    with socket.create_connection((LOOPBACK, varve.admin_port), PATIENCE_S) as connection:
        connection.sendall(b"POST /v1/topics HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 413 ")


@pytest.mark.settings({"socket.stall.timeout.ms": 300})
def test_a_client_that_trickles_its_request_is_dropped(varve):
    with socket.create_connection((LOOPBACK, varve.admin_port), PATIENCE_S) as connection:
        connection.sendall(b"POST /v1/topics HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n")

        def is_dropped():
            try:
                connection.sendall(b" ")
            except ConnectionError:
                return True
            return False

        wait_until(is_dropped, "the drop")


@pytest.mark.settings({"admin.allowed.hosts": "varve.example"})
def test_a_page_elsewhere_cannot_drive_the_api(api, varve):
    own = f"{LOOPBACK}:{varve.admin_port}"
    for headers, status in [
        ({"Host": f"rebound.example:{varve.admin_port}"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "rebound"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": f"http://{LOOPBACK}:1"}, 403),
        ({"Origin": f"http://{own}.elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
    ]:
        error = api.refused(status, "POST", "/v1/topics", {"name": "planted"}, headers=headers)
        assert error["field"] in headers
    assert api.names("/v1/topics") == []
    api.refused(403, "GET", "/metrics", headers={"Host": "rebound.example"})
    preflight = api.send("OPTIONS", "/v1/topics", headers={"Origin": "http://elsewhere.example"})
    assert "Access-Control-Allow-Origin" not in preflight.headers

    for headers in [
        {"Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"},
        {"Host": "LocalHost:8080", "Origin": "http://localhost:8080"},
        {"Host": "[::1]:9644"},
        {"Host": "varve.example", "Origin": "https://varve.example"},
    ]:
        api.get("/v1/topics", headers=headers)
    assert api.send("GET", "/ready", headers={"Host": "probe.example"}).status == 200


def test_the_console_is_served_with_its_policy_and_cached_by_its_tag(api):
    page = api.send("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})

    assert (page.status, page.headers.get_content_type()) == (200, "text/html")
    assert "script-src 'self'" in page.headers["Content-Security-Policy"]
    again = api.send("GET", "/", headers={"If-None-Match": page.headers["ETag"]})
    assert (again.status, again.text) == (304, "")
    for reply in (page, api.send("GET", "/v1/topics"), api.send("HEAD", "/console/../../lock")):
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]


def test_off_loopback_it_needs_logins_or_a_setting(new_broker):
    broker = new_broker()
    broker.arguments = ["--admin", f"0.0.0.0:{broker.admin_port}"]
    with pytest.raises(BrokerError, match=r"admin\.allow\.anonymous=true"):
        broker.start()
    assert not broker.data_dir.exists()

    broker.settings["admin.allow.anonymous"] = True
    broker.start()
    Api(broker).get("/v1/topics", headers={"Host": "varve:9644"})
    Api(broker).refused(403, "GET", "/v1/topics", headers={"Host": "rebound.example"})


@pytest.mark.concurrent
@pytest.mark.settings({"num.io.threads": 1})
def test_more_callers_than_threads_or_workers_are_all_served(api):
    names = [f"t{number:02}" for number in range(40)]

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(api.create, names))

    assert api.names("/v1/topics") == names


@pytest.mark.concurrent
def test_a_stop_with_requests_in_flight_keeps_what_was_acknowledged(api, varve):
    api.create("events")
    acknowledged = []

    def produce_until_stopped(writer):
        try:
            while True:
                value = f"{writer}-{len(acknowledged)}"
                reply = api.send(
                    "POST", "/v1/topics/events/records", {"records": [{"value": value}]}
                )
                if reply.status != 200:
                    return reply.status
                acknowledged.append((reply.json["start_offset"], value))
        except (OSError, HTTPException):
            return 503

    with ThreadPoolExecutor(6) as pool:
        endings = pool.map(produce_until_stopped, range(6))
        wait_until(lambda: len(acknowledged) > 30, "some records")
        varve.stop()
        assert set(endings) == {503}

    varve.start()
    assert set(acknowledged) <= set(enumerate(api.values("events", limit=1000)))


def test_busy_connections_do_not_shut_out_another(api):
    is_served = threading.Event()
    answered = set()

    def keep_busy(number):
        with closing(api.connect()) as connection:
            while not is_served.is_set():
                try:
                    connection.request("GET", "/ready")
                    connection.getresponse().read()
                    answered.add(number)
                except (OSError, HTTPException):  # It was slow, and has made room.
                    connection.close()

    with ThreadPoolExecutor(30) as pool:
        try:
            results = pool.map(keep_busy, range(30))
            wait_until(lambda: len(answered) == 30, "an answer on each connection")
        finally:
            is_served.set()
        list(results)


def test_callers_that_hang_up_leave_nothing_behind(api, varve):
    for number in range(30):
        connection = api.connect()
        body = f'{{"name": "t{number}"}}'
        connection.request("POST", "/v1/topics", body, {"Content-Type": "application/json"})
        connection.close()

    wait_until(lambda: api.get("/v1/topics")["total"] == 30, "the topics")
    varve.stop()
