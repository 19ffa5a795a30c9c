"""A broker's start with an S3 bucket: wrong settings, secrets, TLS and a prefix that is taken."""

import subprocess
from pathlib import Path

import pytest

from tests.clients.support import wait_until
from tests.clients.support.raw import Connection
from tests.tiering.support.places import await_eviction, blob_keys
from tools.brokers import BrokerError, varved_path

BROKER_RESOURCE = 4


def store_and_evict(broker, value):
    with Connection(broker) as raw:
        raw.create_topic("t")
        raw.append("t", [value])
        await_eviction(raw, "t")


def read_back(broker):
    with Connection(broker) as raw:
        return raw.read_values("t")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"bucket.url": "s3://no-such/a"}, "the bucket does not exist"),
        ({"bucket.url": "s3://id:hunter2@a"}, "s3://BUCKET/PREFIX"),
        ({"bucket.endpoint": "http://id:hunter2@127.0.0.1:1"}, "no user, password"),
        ({"bucket.endpoint": "http://127.0.0.1:1"}, "http://127.0.0.1:1: .*connect"),
        ({"bucket.region": "elsewhere"}, "set bucket.region"),
        ({"bucket.secret.access.key": "hunter2"}, "the secret access key is wrong"),
        ({"bucket.access.key.id": "", "bucket.secret.access.key": ""}, "no credentials"),
    ],
)
def test_a_first_start_names_what_is_wrong(new_broker, tiered, minio, wrong, message):
    broker = new_broker(tiered | wrong | {"log.level": "debug"})
    with pytest.raises(BrokerError, match=rf"(?s)status 1\).*{message}"):
        broker.start()
    assert "hunter2" not in broker.log_text()
    assert minio.secret not in broker.log_text()


@pytest.mark.parametrize("line", ["{} hunter2", '{}="hunter2', "{}=x\nhunter2"])
def test_a_mistyped_secret_is_not_printed(tmp_path, line):
    (tmp_path / "settings").write_text(line.format("bucket.secret.access.key"))
    command = [varved_path(), "--config", "settings"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "settings, line" in result.stderr
    assert "hunter2" not in result.stderr


def test_secrets_are_shown_nowhere(start_broker, tiered, minio):
    broker = start_broker(tiered | {"log.level": "debug"})
    store_and_evict(broker, b"a")
    resource = {"resource_type": BROKER_RESOURCE, "resource_name": "1", "configuration_keys": None}
    with Connection(broker) as raw:
        reply = raw.call("DescribeConfigs", 4, resources=[resource], include_synonyms=True)
    (secret,) = (each for each in reply.results[0].configs if "secret.access" in each.name)
    assert (secret.value, secret.is_sensitive) == (None, True)
    help_text = subprocess.check_output([*broker.command(), "--help"], text=True)
    for text in (str(reply), help_text, broker.admin_get("/metrics")[1], broker.log_text()):
        assert minio.secret not in text


def test_a_broker_without_s3_loads_neither_libcurl_nor_openssl(start_broker, tiered):
    for settings in ({}, tiered):
        libraries = Path(f"/proc/{start_broker(settings).pid}/maps").read_text()
        assert ("libcurl" in libraries, "libcrypto" in libraries) == (bool(settings),) * 2


def test_a_second_broker_on_the_prefix_refuses_to_start(start_broker, tiered, minio, bucket):
    first = start_broker(tiered | {"bucket.sweep.grace.ms": 0})
    store_and_evict(first, b"first")
    stored = blob_keys(minio, bucket)
    for _ in ("while it runs", "while it is stopped"):
        with pytest.raises(BrokerError, match="belongs to another broker"):
            start_broker(first.settings)
        first.__exit__()
    neighbour = start_broker(first.settings | {"bucket.url": f"s3://{bucket}/varve2"})
    store_and_evict(neighbour, b"neighbour")
    first.start()
    assert set(stored) < set(blob_keys(minio, bucket))
    assert (read_back(first), read_back(neighbour)) == ({0: b"first"}, {0: b"neighbour"})


def test_a_deleted_topic_leaves_no_object(start_broker, tiered, minio, bucket):
    own = {"bucket.sweep.grace.ms": 0, "checkpoint.interval.ms": 100, "snapshot.undo.ms": 0}
    broker = start_broker(tiered | own | {"bucket.restore.point.interval.ms": 500})
    store_and_evict(broker, b"a")
    with Connection(broker) as raw:
        raw.delete_topic("t")
    wait_until(lambda: blob_keys(minio, bucket) == [], "the objects to go")


@pytest.mark.concurrent
def test_records_go_over_tls(start_broker, tiered, tls_minio):
    settings = tiered | tls_minio.settings() | {"bucket.url": f"s3://{tls_minio.new_bucket()}"}
    with pytest.raises(BrokerError, match=r"bucket\.ca\.file"):
        start_broker(settings)
    broker = start_broker(settings | {"bucket.ca.file": tls_minio.ca_file})
    store_and_evict(broker, b"a")
    assert read_back(broker) == {0: b"a"}
    broker.stop()
