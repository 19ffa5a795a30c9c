"""Real clients log in over TLS with each mechanism that they have, and write and read a record."""

import time
from pathlib import Path

import kafka
import pytest
from kafka.net.sasl.oauth import AbstractTokenProvider

from tests.clients import drivers
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.confluent import new_consumer, new_producer, produce_all
from tests.security.issuer import key_set, token_settings
from tests.security.logins import ADMIN, BY_PASSWORD, PASSWORD, connect
from tools import toolbox
from tools.brokers import LOOPBACK

MECHANISMS = (*BY_PASSWORD, "OAUTHBEARER")
TOPIC = "logins"


@pytest.fixture
def serve(secure, token_key, tmp_path):
    """Gives a function that starts a broker with the topic, and returns it and its address."""

    def start(settings=None):
        (tmp_path / "keys.json").write_text(key_set(token_key))
        broker = secure(token_settings((tmp_path / "keys.json").as_uri()) | (settings or {}))
        with connect(broker, "PLAINTEXT") as client:
            client.create_topic(TOPIC)
        return broker, f"{LOOPBACK}:{broker.ports['SASL_SSL']}"

    return start


def rdkafka_settings(pki, mechanism):
    settings = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(pki.authority.certificate)}
    if mechanism in BY_PASSWORD:
        settings |= {"sasl.username": ADMIN, "sasl.password": PASSWORD}
    return settings | {"sasl.mechanisms": mechanism}


def test_java(serve, pki, token_key):
    _, address = serve({"connections.max.reauth.ms": 2000})
    class_path = drivers.prepared(toolbox.java_program, Path(__file__).with_name("Logins.java"))
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-cp", class_path]
    java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
    arguments = [address, str(pki.authority.certificate), TOPIC, ADMIN, PASSWORD, token_key.token()]
    lines = drivers.run([*java, "Logins", *arguments]).decode().splitlines()
    assert lines == ["credentials 2", "renewed", *MECHANISMS, "refused"]


def test_franz_go(serve, pki, token_key):
    _, address = serve()
    program = drivers.prepared(toolbox.go_program, drivers.HERE / "go")
    arguments = [address, str(pki.authority.certificate), TOPIC, ADMIN, PASSWORD, token_key.token()]
    output = drivers.run([str(program), "franz-go", "logins", *arguments])
    assert output.decode().split() == list(MECHANISMS)


def test_debians_librdkafka(serve, pki):
    """kcat can make only unsigned tokens, so OAUTHBEARER is left to the next test."""
    _, address = serve()
    for mechanism in BY_PASSWORD:
        settings = rdkafka_settings(pki, mechanism) | {"fetch.wait.max.ms": 20}
        kcat = [drivers.prepared(toolbox.require_program, "kcat"), "-b", address, "-t", TOPIC]
        kcat += [f"-X{name}={value}" for name, value in settings.items()]
        drivers.run([*kcat, "-P"], mechanism.encode())
        assert drivers.run([*kcat, "-C", "-o", "-1", "-c", "1"]).decode().strip() == mechanism


def test_debians_librdkafka_with_a_token(serve, pki, token_key, tmp_path):
    broker, address = serve()
    program = tmp_path / "token_producer"
    source = Path(__file__).with_name("token_producer.c")
    drivers.run(["cc", "-o", str(program), str(source), "-lrdkafka"])
    drivers.run([str(program), address, str(pki.authority.certificate), TOPIC, token_key.token()])
    with connect(broker, "PLAINTEXT") as client:
        assert client.read_values(TOPIC) == {0: b"token"}


def test_the_current_librdkafka(serve, pki, token_key):
    broker, address = serve()
    token = token_key.token()
    for mechanism in MECHANISMS:
        settings = rdkafka_settings(pki, mechanism) | {"bootstrap.servers": address}
        if mechanism == "OAUTHBEARER":
            settings["oauth_cb"] = lambda _: (token, time.time() + 3000)
        produce_all(new_producer(broker, settings), TOPIC, {0: [mechanism.encode()]})
        consumer = new_consumer(broker, "group", settings)
        consumer.subscribe([TOPIC])
        message = consumer.poll(PATIENCE_S)
        assert message.value() == mechanism.encode()
        consumer.commit(message, asynchronous=False)
        consumer.close()


def test_the_current_librdkafka_renews_its_login(serve, pki):
    broker, address = serve({"connections.max.reauth.ms": 500, "log.level": "debug"})
    settings = rdkafka_settings(pki, "SCRAM-SHA-256") | {"bootstrap.servers": address}
    producer = new_producer(broker, settings | {"linger.ms": 0})

    def has_renewed():
        produce_all(producer, TOPIC, {0: [b"x"]})
        return broker.log_text().count("logged in from") > len(ports_that_logged_in(broker))

    wait_until(has_renewed, "a second login on one connection")


def ports_that_logged_in(broker):
    return {line.split()[-1] for line in broker.log_text().splitlines() if "logged in from" in line}


def test_kafka_python(serve, pki, token_key):
    class GivenToken(AbstractTokenProvider):
        def token(self):
            return token_key.token()

    _, address = serve()
    for offset, mechanism in enumerate(MECHANISMS):
        settings = {
            "bootstrap_servers": address,
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(pki.authority.certificate),
            "sasl_mechanism": mechanism,
            "sasl_plain_username": ADMIN,
            "sasl_plain_password": PASSWORD,
            "sasl_oauth_token_provider": GivenToken(),
        }
        producer = kafka.KafkaProducer(**settings)
        assert producer.send(TOPIC, mechanism.encode()).get(PATIENCE_S).offset == offset
        producer.close()
        consumer = kafka.KafkaConsumer(fetch_max_wait_ms=20, **settings)
        consumer.assign([kafka.TopicPartition(TOPIC, 0)])
        consumer.seek(kafka.TopicPartition(TOPIC, 0), offset)
        assert next(consumer).value == mechanism.encode()
        consumer.close()
