"""Logins and TLS; varve user, acl and quota."""

import base64
import json
import subprocess
import time

import pytest

from tests.cli.running import HOSTILE, HOSTILE_SHOWN, Runner, Status, is_inert, runner_of
from tools.brokers import free_port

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


def openssl(*arguments, **options):
    return subprocess.run(
        ["openssl", *arguments], check=True, capture_output=True, **options
    ).stdout


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A folder with `broker` and `ann`, each self-signed, as .pem and .key."""
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("broker", "ann"):
        openssl(
            *["req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"],
            *["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"],
            *["-out", folder / f"{name}.pem", "-keyout", folder / f"{name}.key"],
        )
    return folder


@pytest.fixture
def start_with_tls(new_broker, certificates):
    def start(protocol, settings, client_variables):
        """Returns a runner that trusts the broker. `client_variables` make it able to connect."""
        own = {
            "ssl.certificate.location": certificates / "broker.pem",
            "ssl.key.location": certificates / "broker.key",
        }
        broker = new_broker(own | settings)
        url = f"https://127.0.0.1:{broker.admin_port}"
        broker.arguments += ["--listen", f"{protocol}://{broker.bootstrap}", "--admin", url]
        runner = Runner(url, {"VARVE_CA_FILE": str(certificates / "broker.pem")})

        def is_ready():
            with runner.with_variables(**client_variables).start("topic", "list") as process:
                process.communicate()
            return process.returncode == Status.DONE

        broker._is_ready = is_ready
        broker.start()
        return runner

    return start


def test_tls_with_a_password(start_with_tls, certificates):
    login = {"VARVE_USER": "root", "VARVE_PASSWORD": PASSWORD}
    root = start_with_tls("SASL_SSL", GUARDED, login).with_variables(**login)
    root("topic", "produce", "t", "--value", "x")
    assert root("topic", "consume", "t").lines == ["x"]

    stranger = ["--ca-file", certificates / "ann.pem"]
    assert "--ca-file" in root(*stranger, "topic", "list", status=Status.UNREACHABLE).stderr
    plain = ["--url", root.url.replace("https", "http")]
    assert "https://" in root(*plain, "topic", "list", status=Status.UNREACHABLE).stderr
    address = root("broker", "status", "--json").json["listeners"][0]["address"]
    direct = root(*stranger, "topic", "consume", "t", "-b", address, status=Status.UNREACHABLE)
    assert "certificate" in direct.stderr


def test_tls_with_a_client_certificate(start_with_tls, certificates):
    settings = {"ssl.client.auth": "required", "ssl.ca.location": certificates / "ann.pem"}
    files = {
        "VARVE_CERT_FILE": str(certificates / "ann.pem"),
        "VARVE_KEY_FILE": str(certificates / "ann.key"),
    }
    ann = start_with_tls("SSL", settings, files).with_variables(**files)
    assert ["Principal", "User:CN=ann"] in ann("user", "whoami").rows
    ann("topic", "produce", "t", "--value", "x")
    assert ann("topic", "consume", "t").lines == ["x"]


def test_a_token(new_broker, tmp_path):
    def encode(data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    key, keys, token = tmp_path / "key.pem", tmp_path / "keys.json", tmp_path / "token"
    openssl("genrsa", "-out", key, "2048")
    modulus = openssl("rsa", "-in", key, "-noout", "-modulus").decode().split("=")[1]
    public = {
        "kty": "RSA",
        "kid": "1",
        "alg": "RS256",
        "n": encode(bytes.fromhex(modulus)),
        "e": "AQAB",
    }
    keys.write_text(json.dumps({"keys": [public]}))
    claims = {"sub": "ann", "iss": "test", "aud": "varve", "exp": int(time.time()) + 3600}
    signed = f"{encode({'alg': 'RS256', 'kid': '1'})}.{encode(claims)}"
    signature = openssl("dgst", "-sha256", "-sign", key, input=signed.encode())
    token.write_text(f"{signed}.{encode(signature)}\n")

    broker = new_broker(
        {
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": f"file://{keys}",
            "sasl.oauthbearer.expected.issuer": "test",
            "sasl.oauthbearer.expected.audience": "varve",
        }
    )
    broker.arguments += ["--listen", f"SASL_PLAINTEXT://{broker.bootstrap}"]
    broker.start()
    cli = runner_of(broker)
    assert ["Principal", "User:ann"] in cli("--token-file", token, "user", "whoami").rows
    ann = cli.with_variables(VARVE_TOKEN=token.read_text().strip())
    ann("topic", "produce", "t", "--value", "x")
    assert ann("topic", "consume", "t").lines == ["x"]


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
