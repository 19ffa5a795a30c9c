"""OAUTHBEARER: which tokens count, and where their keys come from."""

import hmac
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.support.raw import Error
from tests.security.issuer import Key, KeyServer, claims, encode, key_set, token_settings
from tests.security.logins import attempt, await_log, connect
from tools.brokers import BrokerError

FAILED = Error.SASL_AUTHENTICATION_FAILED


@pytest.fixture
def trusting(secure, tmp_path):
    """Gives a function that starts a broker on a file with these keys."""

    def start(*keys, settings=None):
        (tmp_path / "keys.json").write_text(key_set(*keys))
        own = token_settings((tmp_path / "keys.json").as_uri()) | {"log.rate.limit": 0}
        return secure(own | (settings or {}))

    return start


def show(broker, token, name=""):
    return attempt(broker, "OAUTHBEARER", name, token)


def test_tokens_of_each_algorithm_are_accepted(trusting, token_key, tmp_path):
    curves = [Key(tmp_path, each, each) for each in ("ES256", "ES384", "ES512")]
    broker = trusting({"kty": "OKP", "crv": "Ed25519", "x": "AA"}, token_key, *curves)
    tokens = [token_key.token(alg=kind + bits) for kind in ("RS", "PS") for bits in ("256", "512")]
    tokens += [each.token() for each in curves]
    tokens += [token_key.token(kid=None), token_key.token(claims(aud=["x", "varve"]))]
    tokens += [token_key.token(claims(exp=time.time() + 1e15, nbf=time.time() + 10))]
    assert [show(broker, each) for each in tokens] == [Error.NONE] * len(tokens)
    assert show(broker, token_key.token(), "service") == Error.NONE
    with connect(broker, "SASL_SSL") as client:
        answer = client.log_in("OAUTHBEARER", "", token_key.token(claims(groups="x" * 20_000)), 0)
        assert answer.error == Error.NONE
        assert client.is_served()


def test_each_bad_token_is_refused_with_its_cause_in_the_log(trusting, token_key, tmp_path):
    forger = Key(tmp_path, token_key.id, "ES256")
    shared = {"kty": "oct", "kid": "shared", "k": encode(b"k" * 32)}
    pinned = token_key.jwk | {"kid": "pinned", "alg": "RS512"}
    broker = trusting(token_key, Key(tmp_path, "curve", "ES256"), shared, pinned)
    good, now = token_key.token(), time.time()
    header, content, signature = good.split(".")

    def keyed(key_id, secret):
        signed = f"{encode({'alg': 'HS256', 'kid': key_id})}.{content}"
        return f"{signed}.{encode(hmac.digest(secret, signed.encode(), 'sha256'))}"

    def signed(**changes):
        return token_key.token(claims(**changes))

    faults = [
        (f"{encode({'alg': 'none'})}.{content}.", "not a signed JWT"),
        (f"{encode({'alg': 'none'})}.{content}.{signature}", 'algorithm "none"'),
        (f"{encode({'alg': 7})}.{content}.{signature}", 'algorithm ""'),
        (f"{encode([])}.{content}.{signature}", "header is not an object"),
        (f"{good}.{signature}", "not a signed JWT"),
        (keyed(token_key.id, token_key.public_pem), 'algorithm "HS256"'),
        (keyed("shared", b"k" * 32), 'algorithm "HS256"'),
        (f"{header}.{encode(claims(sub='admin'))}.{signature}", "signature is wrong"),
        (forger.token(kid="curve", jwk=forger.jwk), "signature is wrong"),
        (f"{forger.token(kid='curve').rpartition('.')[0]}.{encode(bytes(64))}", "signature is"),
        (token_key.token(kid="pinned"), 'no key "pinned" for RS256'),
        (token_key.token(crit=["b64"]), "critical"),
        (token_key.token(b'{"sub": "a", "sub": "admin"}'), "claims are not an object"),
        (signed(exp=now - 60), "expired"),
        (signed(exp=None), "no exp"),
        (signed(exp="never"), "no exp"),
        (signed(nbf=now + 3000), "not valid yet"),
        (signed(iss="https://issuer.test/"), "issuer"),
        (signed(iss=None), "issuer"),
        (signed(aud="varv"), 'audience "varv"'),
        (signed(aud=None), "audience"),
        (signed(sub=None), "token's sub"),
        (signed(sub="a\nb"), "token's sub"),
        (signed(sub="s" * 1025), "token's sub"),
        (signed(padding="x" * 70_000), "larger than"),
    ]
    for token, cause in faults:
        logged_before = len(broker.log_text())
        assert show(broker, token) == FAILED, cause
        assert cause in broker.log_text()[logged_before:]
    assert show(broker, good, "admin") == FAILED
    assert show(broker, good) == Error.NONE
    assert signature not in broker.log_text()
    assert content not in broker.log_text()


def test_a_token_names_the_user_and_bounds_the_login(trusting, token_key):
    settings = {
        "sasl.oauthbearer.sub.claim.name": "email",
        "sasl.oauthbearer.expected.audience": "",
    }
    settings |= {"authorizer.enable": True, "super.users": "User:ann@example.org"}
    broker = trusting(token_key, settings=settings)
    assert (
        show(broker, token_key.token(claims(email="ann@example.org"))) == FAILED
    )  # It has an aud.
    with connect(broker, "SASL_SSL") as client:
        for seconds in (1000, 2000):
            content = claims(email="ann@example.org", aud=None, exp=time.time() + seconds)
            answer = client.log_in("OAUTHBEARER", "", token_key.token(content))
            assert seconds - 200 < answer.lifetime_ms / 1000 <= seconds + 30
        client.create_topic("allowed")


def test_a_file_without_a_usable_key_stops_the_start(trusting, token_key, tmp_path):
    weak = Key(tmp_path, "weak", bits=1024)
    with pytest.raises(BrokerError, match="has no RSA key of 2048 bits or more"):
        trusting(weak, token_key.jwk | {"use": "enc"}, {"kty": "EC"}, {"kty": "RSA", "n": 5})


def test_keys_in_a_file_rotate_and_survive_its_damage(trusting, token_key, tmp_path):
    broker = trusting(token_key, settings={"sasl.oauthbearer.jwks.endpoint.refresh.ms": 1000})
    second = Key(tmp_path, "second", "ES256")
    (tmp_path / "keys.json").write_text("{")
    await_log(broker, "cannot read the tokens' keys", "not a JWKS")
    assert show(broker, token_key.token()) == Error.NONE
    (tmp_path / "keys.json").write_text(key_set(second))
    assert show(broker, second.token()) == Error.NONE
    assert show(broker, token_key.token()) == FAILED


@pytest.mark.concurrent
def test_keys_at_a_url_are_fetched_when_needed_and_not_too_often(
    secure, pki, token_key, tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "*")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki.broker.certificate, pki.broker.key)
    with KeyServer(context) as server:
        trust = {"sasl.oauthbearer.jwks.endpoint.ca.location": pki.authority.certificate}
        began = time.monotonic()
        broker = secure(token_settings(server.url) | trust)
        await_log(broker, "cannot read the tokens' keys", "status 503")
        server.body = key_set(token_key)
        assert show(broker, token_key.token()) == Error.NONE

        unknown = Key(tmp_path, "unknown", "ES256").token()
        with ThreadPoolExecutor(20) as pool:
            assert set(pool.map(lambda _: show(broker, unknown), range(20))) == {FAILED}
        assert server.request_count <= 1 + time.monotonic() - began
        with connect(broker, "SASL_PLAINTEXT") as waiting:
            waiting.handshake("OAUTHBEARER")
            waiting.send_token(f"n,,\1auth=Bearer {unknown}\1\1".encode())
            broker.stop()

        distrustful = secure(token_settings(server.url))
        await_log(distrustful, "cannot read the tokens' keys", "certificate")
