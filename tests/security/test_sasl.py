"""Logins with a password, their renewal, and the stored users."""

import base64
import hashlib
import hmac
import time
from contextlib import ExitStack

import pytest

from tests.clients.support import IS_FULL, seeded_random, wait_until
from tests.clients.support.raw import Error
from tests.security.logins import (
    ADMIN,
    BY_PASSWORD,
    PASSWORD,
    SCRAMS,
    admin_page,
    attempt,
    await_log,
    connect,
    metric,
    scram_attributes,
    upsertion,
)
from tools.certificates import openssl

FAILED = Error.SASL_AUTHENTICATION_FAILED
DELAY = "connection.failed.authentication.delay.ms"


@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL"])
def test_each_mechanism_works_after_either_handshake(secure, protocol):
    broker = secure()
    for mechanism in BY_PASSWORD:
        for version in (0, 1):
            with connect(broker, protocol) as client:
                assert client.call("ApiVersions", 0).error_code == Error.NONE
                answer = client.log_in(mechanism, ADMIN, PASSWORD, version)
                assert (answer.error, answer.lifetime_ms) == (Error.NONE, 0)
                assert client.is_served()
            with connect(broker, protocol) as client:
                assert client.log_in(mechanism, ADMIN, PASSWORD + "x", version).error == FAILED
                assert client.is_closed_without_reply()
    assert metric(broker, 'logins_total{result="refused"}') == 6
    await_log(broker, "refused a login from 127.0.0.1", 'the password of "admin" is wrong')


def test_requests_out_of_turn_are_refused(secure):
    broker = secure({"sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN"})
    with connect(broker, "SASL_PLAINTEXT") as client:
        assert not client.is_served()
    await_log(broker, "sent Metadata without a login", "security.protocol")
    with connect(broker, "SASL_PLAINTEXT") as client:
        client.handshake("PLAIN")
        assert not client.is_served()
    with connect(broker, "SASL_PLAINTEXT") as client:
        assert client.authenticate(b"\0admin\0x").error == Error.ILLEGAL_SASL_STATE
        assert client.is_closed_without_reply()
    with connect(broker, "SASL_PLAINTEXT") as client:
        client.handshake("PLAIN")
        assert client.handshake("PLAIN")[0] == Error.ILLEGAL_SASL_STATE
        assert client.is_closed_without_reply()
    with connect(broker, "SASL_PLAINTEXT") as client:
        expected = (Error.UNSUPPORTED_SASL_MECHANISM, ["PLAIN", "SCRAM-SHA-512"])
        assert client.handshake("SCRAM-SHA-256") == expected
        assert client.is_closed_without_reply()

    with connect(broker, "SASL_PLAINTEXT") as logged_in, connect(broker, "PLAINTEXT") as plain:
        logged_in.log_in("PLAIN", ADMIN, PASSWORD)
        for client in (logged_in, plain):
            assert client.handshake("PLAIN")[0] == Error.ILLEGAL_SASL_STATE
            assert client.authenticate(b"\0admin\0x").error == Error.ILLEGAL_SASL_STATE
            assert client.is_served()


def test_a_request_sent_behind_a_login_runs_only_if_that_succeeds(secure):
    broker = secure()
    for name, password in [("refused", "wrong"), ("created", PASSWORD)]:
        with connect(broker, "SASL_PLAINTEXT") as client:
            client.handshake("PLAIN")
            client.send_token(f"\0{ADMIN}\0{password}".encode())
            entry = {"name": name, "num_partitions": 1, "replication_factor": 1}
            client.send("CreateTopics", 7, topics=[entry], timeout_ms=60_000)
            if client.receive_answer().error == Error.NONE:
                assert client.receive().topics[0].error_code == Error.NONE
            else:
                assert client.is_closed_without_reply()
    with connect(broker, "PLAINTEXT") as client:
        assert [each.name for each in client.call("Metadata", 4, topics=None).topics] == ["created"]


MALFORMED = {
    "PLAIN": [b"", b"admin", b"\0admin\0", b"\0\0x", b"\0admin\0x\0", b"other\0admin\0hunter2"],
    "SCRAM-SHA-256": [
        b"",
        b"p=tls-unique,,n=admin,r=x",
        b"n,a=other,n=admin,r=x",
        b"n,,m=must,n=admin,r=x",
        b"n,,n=ad=min,r=x",
        b"n,,n=admin,r=",
        b"n,,n=admin,r=" + b"x" * 5000,
    ],
}


def test_a_malformed_message_is_explained(secure):
    broker = secure()
    for mechanism, messages in MALFORMED.items():
        for message in messages:
            with connect(broker, "SASL_PLAINTEXT") as client:
                client.handshake(mechanism)
                answer = client.authenticate(message)
                assert answer.error == FAILED, message
                assert "Invalid username" not in answer.message, message
                assert client.is_closed_without_reply()
    assert "hunter2" not in broker.log_text()


def test_damaged_messages_never_log_in_or_end_the_broker(secure):
    broker, random = secure({DELAY: 0}), seeded_random()
    for _ in range(5000 if IS_FULL else 150):
        with connect(broker, "SASL_PLAINTEXT") as client:
            client.handshake("SCRAM-SHA-256", random.randrange(2))
            message = b"n,a=admin,n=admin,r=abc,x=y"
            if random.random() < 0.5:
                nonce = scram_attributes(client.authenticate(message).data)["r"]
                message = f"c=bixhPWFkbWluLA==,r={nonce},p=".encode() + base64.b64encode(bytes(32))
            at = random.randrange(len(message))
            patch = random.choice([b",", b"=", b"\0", b"\xff", b"=2C", b",,"])
            answer = client.authenticate(message[:at] + patch + message[at + random.randrange(9) :])
            assert answer.error == FAILED or answer.data.startswith(b"r=")
            assert not client.is_served()


def test_the_final_nonce_must_be_the_one_given(secure):
    broker = secure()
    forms = [
        (lambda own, whole: own + whole, Error.NONE),  # As librdkafka before 2.6.1 sends it.
        (lambda own, whole: "x" * len(own) + whole, FAILED),
        (lambda own, whole: own, FAILED),
    ]
    for bend, expected in forms:
        with connect(broker, "SASL_PLAINTEXT") as client:
            answer = client.log_in("SCRAM-SHA-512", ADMIN, PASSWORD, bend_nonce=bend)
            assert answer.error == expected


def challenge(broker, name):
    with connect(broker, "SASL_PLAINTEXT") as client:
        client.handshake("SCRAM-SHA-256")
        given = scram_attributes(client.authenticate(f"n,,n={name},r=x".encode()).data)
    return base64.b64decode(given["s"]), given["i"]


def test_an_unknown_user_looks_like_a_known_one(secure):
    broker = secure()
    for mechanism in BY_PASSWORD:
        answers = set()
        for name in (ADMIN, "nobody"):
            with connect(broker, "SASL_PLAINTEXT") as client:
                answers.add(client.log_in(mechanism, name, "wrong"))
        assert len(answers) == 1
    with connect(broker, "PLAINTEXT") as client:
        client.alter_users(
            [upsertion(ADMIN, "SCRAM-SHA-256", "new", 8192, b"salt0of0kafkas0tools")]
        )
    salt, iterations = challenge(broker, "nobody")
    assert (len(salt), salt.isalnum(), iterations) == (20, True, "8192")
    assert challenge(broker, "somebody")[0] != salt
    broker.restart()
    assert challenge(broker, "nobody") == (salt, iterations)


def send_guess(stack, broker, name, password):
    client = stack.enter_context(connect(broker, "SASL_PLAINTEXT"))
    client.handshake("PLAIN")
    client.send_token(f"\0{name}\0{password}".encode())
    return client


def test_guessing_in_parallel_is_no_faster(secure):
    broker = secure({DELAY: 100})
    began = time.monotonic()
    with ExitStack() as stack:
        clients = [send_guess(stack, broker, ADMIN, f"guess{number}") for number in range(5)]
        assert {client.receive_answer().error for client in clients} == {FAILED}
    assert time.monotonic() - began >= 0.5


def test_hanging_up_does_not_skip_the_wait_and_other_users_are_served(secure):
    broker = secure({DELAY: 10_000, "log.rate.limit": 0, "bootstrap.user": "ann:secret"})
    with connect(broker, "PLAINTEXT") as client:
        client.alter_users([upsertion(ADMIN, "SCRAM-SHA-256", PASSWORD)])

    def guess_and_leave():
        with connect(broker, "SASL_PLAINTEXT") as client:
            client.handshake("SCRAM-SHA-256")
            nonce = scram_attributes(client.authenticate(b"n,,n=ann,r=x").data)["r"]
            client.send_token(f"c=biws,r={nonce},p=AAAA".encode())
        return "too many logins" in broker.log_text()

    wait_until(guess_and_leave, "the limit on failures")
    assert attempt(broker, "PLAIN", ADMIN, PASSWORD) == Error.NONE
    assert metric(broker, 'logins_total{result="refused"}') > 50


def test_a_login_expires_unless_it_is_renewed(secure):
    broker = secure({"connections.max.reauth.ms": 300})
    with connect(broker, "SASL_SSL") as client:
        assert client.log_in("SCRAM-SHA-256", ADMIN, PASSWORD).lifetime_ms == 300
        wait_until(lambda: not client.is_served(), "the expiry")
    await_log(broker, 'the login of "User:admin" has expired')


def test_a_renewal_must_be_of_the_same_user_and_mechanism(secure):
    broker = secure({"connections.max.reauth.ms": 3_600_000})

    def logged_in():
        client = connect(broker, "SASL_PLAINTEXT")
        assert client.log_in("PLAIN", ADMIN, PASSWORD).lifetime_ms == 3_600_000
        return client

    with logged_in() as client:
        client.alter_users([upsertion("ann", "SCRAM-SHA-256", "secret")])
        assert client.log_in("PLAIN", ADMIN, PASSWORD).lifetime_ms == 3_600_000
        assert client.is_served()
    for name, password in [("ann", "secret"), (ADMIN, "wrong")]:
        with logged_in() as client:
            assert client.log_in("PLAIN", name, password).error == FAILED
            assert client.is_closed_without_reply()
    for mechanism, version in [("SCRAM-SHA-256", 1), ("PLAIN", 0)]:
        with logged_in() as client:
            assert client.handshake(mechanism, version)[0] == Error.ILLEGAL_SASL_STATE
            assert client.is_closed_without_reply()
    with logged_in() as client:
        client.handshake("PLAIN")
        assert not client.is_served()


def described(client, names=None):
    users = None if names is None else [{"name": each} for each in names]
    return {
        each.user: each.error_code or [(c.mechanism, c.iterations) for c in each.credential_infos]
        for each in client.call("DescribeUserScramCredentials", 0, users=users).results
    }


def test_users_are_made_changed_and_deleted_durably(secure):
    broker, name = secure(), "zoë,x=y"
    with connect(broker, "PLAINTEXT") as client:
        both = [upsertion(name, each, "öld", 8192) for each in SCRAMS]
        assert client.alter_users(both) == {name: Error.NONE}
        assert described(client) == {ADMIN: [(1, 4096), (2, 4096)], name: [(1, 8192), (2, 8192)]}
        assert {attempt(broker, each, name, "öld") for each in BY_PASSWORD} == {Error.NONE}
        drop_256 = [{"name": name, "mechanism": 1}]
        client.alter_users([upsertion(name, "SCRAM-SHA-512", "new")], drop_256)
        assert {attempt(broker, each, name, "öld") for each in BY_PASSWORD} == {FAILED}
    broker.kill()
    broker.start()
    results = [attempt(broker, each, name, "new") for each in BY_PASSWORD]
    assert results == [Error.NONE, FAILED, Error.NONE]
    with connect(broker, "PLAINTEXT") as client:
        assert client.alter_users([], [{"name": name, "mechanism": 2}]) == {name: Error.NONE}
        assert attempt(broker, "PLAIN", name, "new") == FAILED
        expected = {name: Error.RESOURCE_NOT_FOUND, ADMIN: Error.DUPLICATE_RESOURCE}
        assert described(client, [ADMIN, name, ADMIN]) == expected


def test_each_bad_change_is_refused_alone(secure):
    def good(name, **changes):
        return upsertion(name, "SCRAM-SHA-256", "secret") | changes

    unacceptable = [
        good(""),
        good("*"),
        good("a\nb"),
        good("n" * 256),
        good("few", iterations=4095),
    ]
    unacceptable += [good("many", iterations=16385), good("bland", salt=b"")]
    unacceptable += [good("salty", salt=bytes(129)), good("short", salted_password=b"x")]
    others = [good("fine"), good("twice"), good("twice"), good("odd", mechanism=3), good("half")]
    deletions = [{"name": "nobody", "mechanism": 1}, {"name": "half", "mechanism": 2}]
    with connect(secure(), "PLAINTEXT") as client:
        assert client.alter_users(unacceptable + others, deletions) == {
            **{each["name"]: Error.UNACCEPTABLE_CREDENTIAL for each in unacceptable},
            "fine": Error.NONE,
            "twice": Error.DUPLICATE_RESOURCE,
            "odd": Error.UNSUPPORTED_SASL_MECHANISM,
            "nobody": Error.RESOURCE_NOT_FOUND,
            "half": Error.RESOURCE_NOT_FOUND,
        }
        assert described(client).keys() == {ADMIN, "fine"}


def test_the_bootstrap_user_stays_super_and_keeps_a_changed_password(secure):
    broker = secure({"authorizer.enable": True})

    def change_password(old, new):
        with connect(broker, "SASL_SSL") as client:
            assert client.log_in("PLAIN", ADMIN, old).error == Error.NONE
            changes = [upsertion(ADMIN, each, new) for each in SCRAMS]
            assert client.alter_users(changes) == {ADMIN: Error.NONE}

    change_password(PASSWORD, "second")
    broker.restart()
    await_log(broker, "keeps its stored password")
    assert attempt(broker, "PLAIN", ADMIN, PASSWORD) == FAILED
    del broker.settings["bootstrap.user"]
    broker.restart()
    change_password("second", "third")


def test_no_secret_is_shown_or_stored(secure, pki, tmp_path):
    locked = tmp_path / "locked.key"
    openssl("pkey", "-in", pki.broker.key, "-aes256", "-passout", "pass:key-secret", "-out", locked)
    settings = {"ssl.key.location": locked, "ssl.key.password": "key-secret"}
    broker = secure(settings | {"log.level": "debug"})
    change = upsertion("ann", "SCRAM-SHA-256", "ann-secret")
    with connect(broker, "PLAINTEXT") as client:
        client.alter_users([change])
        resources = [{"resource_type": 4, "resource_name": "1", "configuration_keys": None}]
        reply = client.call("DescribeConfigs", 4, resources=resources, include_synonyms=True)
    configs = {each.name: each for each in reply.results[0].configs}
    for name in ("bootstrap.user", "ssl.key.password"):
        assert (configs[name].is_sensitive, configs[name].value) == (True, None)
    for mechanism in BY_PASSWORD:
        assert attempt(broker, mechanism, ADMIN, PASSWORD) == Error.NONE
        assert attempt(broker, mechanism, "ann", "wrong-secret") == FAILED
    shown = (repr(reply) + admin_page(broker, "/metrics")).encode()
    broker.stop()
    files = [broker.log_path, *(each for each in broker.data_dir.rglob("*") if each.is_file())]
    everything = shown + b"".join(each.read_bytes() for each in files)
    secrets = [PASSWORD, "key-secret", "ann-secret", "wrong-secret"]
    for secret in [*(each.encode() for each in secrets), change["salted_password"]]:
        assert secret not in everything
    client_key = hmac.digest(change["salted_password"], b"Client Key", "sha256")
    assert hashlib.sha256(client_key).digest() in everything  # So the search does see the catalog.
