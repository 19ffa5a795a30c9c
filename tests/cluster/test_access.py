"""Users and ACLs hold on every broker, also for what one broker passes on to another."""

import base64
import json
import urllib.error
import urllib.request
from http import HTTPStatus

from tests.clients.support import wait_until
from tests.security.access_rig import Client, add_login_listener, password_of

SETTINGS = {
    "authorizer.enable": True,
    "super.users": "User:root",
    "bootstrap.user": f"root:{password_of('root')}",
}
RULE = {"resource_type": "topic", "principal": "User:ann", "operation": "read"}


def status_of(broker, user, method, path, body=None):
    login = base64.b64encode(f"{user}:{password_of(user)}".encode()).decode()
    request = urllib.request.Request(
        f"http://{broker.host}:{broker.admin_port}{path}",
        None if body is None else json.dumps(body).encode(),
        {"Content-Type": "application/json", "Authorization": f"Basic {login}"},
        method=method,
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


def test_users_and_acls_hold_on_every_broker(new_cluster):
    cluster = new_cluster(0, SETTINGS)
    listeners = [add_login_listener(cluster.new_broker()) for _ in range(2)]
    for each in cluster.brokers:
        each.start()
    follower = cluster.brokers[1]
    for method, path, body in [
        ("POST", "/v1/topics", {"name": "open"}),
        ("POST", "/v1/topics", {"name": "secret"}),
        ("PUT", "/v1/users/ann", {"password": password_of("ann")}),
        ("POST", "/v1/acls", {"acls": [RULE | {"resource_name": "open"}]}),
    ]:
        assert status_of(follower, "root", method, path, body) in (200, 201)

    for broker, listener in zip(cluster.brokers, listeners, strict=True):
        with Client(listener, "ann") as ann:
            listed = ann.must("Metadata", 12, topics=None)["topics"]
        assert [each["name"] for each in listed] == ["open"]
        for method, path, body in [
            ("POST", "/v1/topics", {"name": "own"}),
            ("POST", "/v1/topics/secret/fork", {"name": "copy"}),
            ("POST", "/v1/snapshots", {"name": "all"}),
            ("POST", "/v1/cluster/brokers/1/drain", None),
            ("DELETE", "/v1/topics/open", None),
        ]:
            assert status_of(broker, "ann", method, path, body) == HTTPStatus.FORBIDDEN, path

    assert status_of(cluster.brokers[0], "root", "DELETE", "/v1/users/ann") == HTTPStatus.OK
    wait_until(
        lambda: status_of(follower, "ann", "GET", "/v1/topics") == HTTPStatus.UNAUTHORIZED,
        "the user to be gone",
    )
