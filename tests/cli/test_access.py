"""Logins and TLS; varve user, acl and quota."""

import pytest

from tests.cli.running import HOSTILE, HOSTILE_SHOWN, Runner, Status, is_inert, runner_of
from tests.security.issuer import Key, key_set, token_settings
from tests.security.logins import Pki
from tools.brokers import free_port
from tools.certificates import Authority
from tools.fault_proxy import FaultProxy, Reply

PASSWORD = "s3cret: é"
GUARDED = {"bootstrap.user": f"root:{PASSWORD}", "authorizer.enable": True}


def as_user(runner, name, password=PASSWORD):
    return runner.with_variables(VARVE_USER=name, VARVE_PASSWORD=password)


@pytest.fixture
def guarded(new_broker):
    """A runner with no login, for a broker that needs one and has ACLs."""
    broker = new_broker(GUARDED)
    broker.arguments += ["--listen", f"SASL_PLAINTEXT://{broker.bootstrap}"]
    broker.start()
    return runner_of(broker)


@pytest.fixture
def root(guarded):
    return as_user(guarded, "root")


def test_the_password_comes_from_a_variable_a_file_or_a_prompt(guarded, root, tmp_path):
    assert "--user" in guarded("topic", "list", status=Status.DENIED).stderr
    assert ["Principal", "User:root"] in root("user", "whoami").rows

    file = tmp_path / "password"
    file.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    guarded("--user", "root", "--password-file", file, "topic", "produce", "t", "--value", "x")
    with guarded.on_terminal("topic", "consume", "t", "--user", "root") as terminal:
        terminal.answer("Password of root: ", PASSWORD)
        assert terminal.finish() == "Password of root: \nx\n"
    assert (
        "VARVE_PASSWORD" in guarded("-u", "root", "topic", "list", status=Status.BAD_INPUT).stderr
    )
    assert (
        "hunter2"
        not in as_user(guarded, "root", "hunter2")("topic", "list", status=Status.DENIED).stderr
    )


def test_an_interrupted_prompt_turns_the_echo_on_again(run):
    with run.on_terminal("topic", "list", "--user", "root") as terminal:
        terminal.expect("Password of root: ")
        assert not terminal.echoes
        terminal.type("\x03")
        terminal.finish(-2)
        assert terminal.echoes


def test_a_wrong_password_on_the_kafka_port_is_named(guarded, root):
    address = root("broker", "status", "--json").json["listeners"][0]["address"]
    wrong = as_user(guarded, "root", "wrong")
    assert (
        "cannot log in"
        in wrong("topic", "consume", "t", "-b", address, status=Status.DENIED).stderr
    )


def test_users(guarded, root):
    with root.on_terminal("user", "create", "ann") as terminal:
        terminal.answer("New password of ann: ", "one")
        terminal.answer("The same again: ", "other")
        assert "differ" in terminal.finish(Status.BAD_INPUT)
    with root.on_terminal("user", "create", "ann") as terminal:
        terminal.answer("New password of ann: ", "first")
        terminal.answer("The same again: ", "first")
        assert "first" not in terminal.finish()
    as_user(guarded, "ann", "first")("user", "list", status=Status.DENIED)
    root("user", "create", "ann", status=Status.CONFLICT)
    root("user", "alter", "bob", status=Status.NOT_FOUND)

    root("user", "alter", "ann", "--new-password-file", "-", stdin="second\n")
    assert ["Super user", "no"] in as_user(guarded, "ann", "second")("user", "whoami").rows
    assert [row[0] for row in root("user", "list").rows] == ["USER", "ann", "root"]
    root("user", "delete", "ann", status=Status.NOT_CONFIRMED)
    root("user", "delete", "ann", "--yes")
    as_user(guarded, "ann", "second")("user", "whoami", status=Status.DENIED)


def test_acls_let_a_producer_and_a_consumer_do_just_that(guarded, root):
    root("topic", "create", "shop.orders", "secret")
    for name in ("shop", "billing"):
        root.with_variables(VARVE_NEW_PASSWORD=PASSWORD)("user", "create", name)
    shop, billing = as_user(guarded, "shop"), as_user(guarded, "billing")
    shop("topic", "produce", "shop.orders", "-v", "x", status=Status.DENIED)

    added = root(
        "acl", "create", "--principal", "shop", "--topic", "shop.", "--prefix", "--producer"
    )
    assert added.rows[-1] == ["User:shop", "allow", "write", "topic", "shop.", "prefixed", "*"]
    root("acl", "create", "--principal", "billing", "-t", "shop.orders", "-g", "g", "--consumer")
    shop("topic", "produce", "shop.orders", "-v", "x")
    shop("topic", "consume", "shop.orders", status=Status.DENIED)
    assert billing("topic", "consume", "shop.orders").lines == ["x"]
    assert billing("topic", "consume", "shop.orders", "--group", "g").lines == ["x"]
    billing("topic", "consume", "shop.orders", "--group", "other", status=Status.DENIED)
    billing("topic", "produce", "shop.orders", "-v", "y", status=Status.DENIED)
    assert billing("topic", "describe", "shop.orders", "--json").json["config"] is None
    assert "secret" not in billing("topic", "list").stdout
    billing("broker", "status")

    assert len(root("acl", "list", "--json").json) == 3
    assert len(root("acl", "list", "-t", "shop.orders", "--pattern", "match", "--json").json) == 2
    root("acl", "delete", "--principal", "billing", status=Status.NOT_CONFIRMED)
    assert "Deleted 2 ACLs" in root("acl", "delete", "--principal", "billing", "--yes").stdout
    billing("topic", "consume", "shop.orders", status=Status.DENIED)
    root(
        "acl",
        "create",
        "--principal",
        "*",
        "--cluster",
        "-o",
        "alter",
        "--deny",
        "--host",
        "127.0.0.1",
    )
    assert "Deleted 2 ACLs" in root("acl", "delete", "--all", "--yes").stdout


def test_an_acl_that_appears_after_an_empty_plan_is_not_deleted_unasked(new_broker):
    broker = new_broker({"authorizer.enable": True, "super.users": "User:ANONYMOUS"})
    broker.start()
    direct = runner_of(broker)
    delete = ("acl", "delete", "--principal", "late", "--json")

    def add_after_plan(request):
        if "dry_run" not in request.target:
            return None
        plan = direct(*delete, "--dry-run").output
        direct("acl", "create", "--principal", "late", "--topic", "t", "--producer")
        return Reply(200, plan)

    with FaultProxy(broker.admin_port) as proxy:
        proxy.rule = add_after_plan
        reply = Runner(proxy.endpoint)(*delete).json
    assert reply == {"dry_run": False, "acls": []}
    assert len(direct("acl", "list", "--json").json) == 1


def test_quotas(cli):
    cli("quota", "set", "--for-user", "shop", "--produce", "10MiB/s", "--consume", "1K")
    cli("quota", "set", "--for-user", "shop", "--consume", "none")
    assert is_inert(cli("quota", "set", "--for-client", HOSTILE, "--consume", "2KiB").stdout)
    assert sorted(cli("quota", "list").rows[1:]) == [
        ["-", HOSTILE_SHOWN, "-", "2 KiB/s"],
        ["shop", "-", "10 MiB/s", "-"],
    ]
    cli("quota", "delete", "--for-client", HOSTILE)
    cli("quota", "delete", "--for-client", "shop", status=Status.NOT_FOUND)
    assert [each["producer_byte_rate"] for each in cli("quota", "list", "--json").json] == [
        10 << 20
    ]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("pki"))


def start_with_tls(new_broker, pki, protocol, settings, identity=None):
    """Returns a runner that trusts the broker's authority."""
    broker = new_broker(pki.broker.settings() | settings)
    broker.arguments += ["--listen", f"{protocol}://{broker.bootstrap}"]
    broker.admin_tls = pki.client_context(identity)
    broker.start()
    trust = {"VARVE_CA_FILE": str(pki.authority.certificate)}
    return Runner(f"https://127.0.0.1:{broker.admin_port}", trust)


def test_tls_with_a_password(new_broker, pki, tmp_path):
    root = as_user(start_with_tls(new_broker, pki, "SASL_SSL", GUARDED), "root")
    root("topic", "produce", "t", "--value", "x")
    assert root("topic", "consume", "t").lines == ["x"]

    stranger = ["--ca-file", Authority(tmp_path).certificate]
    assert "--ca-file" in root(*stranger, "topic", "list", status=Status.UNREACHABLE).stderr
    plain = ["--url", root.url.replace("https", "http")]
    assert "https://" in root(*plain, "topic", "list", status=Status.UNREACHABLE).stderr
    address = root("broker", "status", "--json").json["listeners"][0]["address"]
    direct = root(*stranger, "topic", "consume", "t", "-b", address, status=Status.UNREACHABLE)
    assert "certificate" in direct.stderr


def test_tls_with_a_client_certificate(new_broker, pki):
    identity = pki.authority.issue("/CN=ann")
    settings = {"ssl.client.auth": "required", "ssl.ca.location": pki.authority.certificate}
    nobody = start_with_tls(new_broker, pki, "SSL", settings, identity)
    ann = nobody.with_variables(
        VARVE_CERT_FILE=str(identity.certificate), VARVE_KEY_FILE=str(identity.key)
    )
    assert ["Principal", "User:CN=ann"] in ann("user", "whoami").rows
    ann("topic", "produce", "t", "--value", "x")
    assert ann("topic", "consume", "t").lines == ["x"]


def test_a_token(new_broker, tmp_path):
    key, keys, token = Key(tmp_path, "first", "ES256"), tmp_path / "keys.json", tmp_path / "token"
    keys.write_text(key_set(key))
    token.write_text(key.token() + "\n")
    settings = {"sasl.enabled.mechanisms": "OAUTHBEARER", **token_settings(f"file://{keys}")}
    broker = new_broker(settings)
    broker.arguments += ["--listen", f"SASL_PLAINTEXT://{broker.bootstrap}"]
    broker.start()
    cli = runner_of(broker)
    assert ["Principal", "User:service"] in cli("--token-file", token, "user", "whoami").rows
    service = cli.with_variables(VARVE_TOKEN=key.token())
    service("topic", "produce", "t", "--value", "x")
    assert service("topic", "consume", "t").lines == ["x"]


def test_the_listener_that_suits_the_login_is_chosen(new_broker):
    broker = new_broker(GUARDED)
    listeners = f"PLAINTEXT://{broker.bootstrap},SASL_PLAINTEXT://127.0.0.1:{free_port()}"
    broker.arguments += ["--listen", listeners]
    broker.start()
    root = as_user(runner_of(broker), "root")
    root("topic", "produce", "t", "--value", "x")
    root("topic", "consume", "t", "--listener", "plaintext", status=Status.DENIED)
    typo = root("topic", "consume", "t", "--listener", "PLAINTXT", status=Status.NOT_FOUND)
    assert "Did you mean PLAINTEXT?" in typo.stderr
