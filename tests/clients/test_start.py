"""Where settings come from, and the starts that must be refused."""

import socket
import sqlite3
import struct
import subprocess
from contextlib import closing

import pytest
from crc32c import crc32c

from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.raw import Connection, Error
from tools.brokers import LOOPBACK, tied_to_caller

DATABASES = ("catalog.db", "checkpoint.db")
READ_ERRORS = (Error.KAFKA_STORAGE_ERROR, Error.CORRUPT_MESSAGE)


def assert_refused(broker, *words):
    """Asserts that a start fails with one last line that has all the words."""
    command = tied_to_caller(broker.command())
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_S, cwd=broker.folder, check=False
    )
    assert result.returncode in (1, 2), result.stderr
    assert "Sanitizer" not in result.stderr
    assert "runtime error" not in result.stderr
    message = result.stderr.strip().splitlines()[-1]
    assert all(word in message for word in words), result.stderr


def described(broker, *keys):
    resource = {"resource_type": 4, "resource_name": "1", "configuration_keys": list(keys)}
    with Connection(broker) as raw:
        configs = raw.call("DescribeConfigs", 4, resources=[resource]).results[0].configs
    return tuple({each.name: each.value for each in configs}[key] for key in keys)


def with_config(broker, text):
    (broker.folder / "varve.conf").write_bytes(text)
    broker.arguments = ["--config", "varve.conf"]
    return broker


@pytest.mark.parametrize(
    "text",
    [
        b"num.partitions=7\nbroker.rack=east\n",
        b"num.partitions=7\r\nbroker.rack=east\r\n",
        b"\xef\xbb\xbfnum.partitions=7\nbroker.rack=east",
        b"# One comment\n\nnum.partitions=7\n  # num.partitions=8\nbroker.rack=east # Another\n",
        b"num.partitions=\"7\"\nbroker.rack='east'\n",
        b"  num.partitions =\t7 \n\t broker.rack = east  \n",
        b'\xef\xbb\xbf# All at once\r\n  num.partitions = "7" \r\n\r\n  broker.rack = "east"\r\n',
    ],
    ids=["clean", "crlf", "bom", "comments", "quotes", "spaces", "all"],
)
def test_an_untidy_config_file_reads_like_a_clean_one(new_broker, text):
    broker = with_config(new_broker(), text)
    broker.start()
    assert described(broker, "num.partitions", "broker.rack") == ("7", "east")


def test_flags_beat_variables_which_beat_the_file(new_broker, monkeypatch):
    keys = ("num.partitions", "group.max.size", "max.connections")
    broker = with_config(new_broker({keys[0]: 30}), "".join(f"{k}=10\n" for k in keys).encode())
    monkeypatch.setenv("VARVE_NUM_PARTITIONS", "20")
    monkeypatch.setenv("VARVE_GROUP_MAX_SIZE", "20")
    monkeypatch.setenv("VARVE_PORT", "tcp://localhost:9092")
    monkeypatch.setenv("VARVE_PASSWORD", "for the varve command")
    broker.start()
    assert described(broker, *keys) == ("30", "20", "10")
    assert "VARVE_PORT" in broker.log_text()
    assert "VARVE_PASSWORD" not in broker.log_text()


def test_help_names_every_setting_that_is_described(varve, raw):
    printed = subprocess.check_output([varve.binary, "--help"], text=True)
    resource = {"resource_type": 4, "resource_name": "1", "configuration_keys": None}
    names = [
        c.name for c in raw.call("DescribeConfigs", 4, resources=[resource]).results[0].configs
    ]
    assert "memory.bytes" in names
    assert [each for each in names if each not in printed] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "num.partition=3"], ["num.partition", "num.partitions"]),
        (["--set", "num.partitions=many"], ["num.partitions", "many"]),
        (["--set", "num.partitions=0"], ["num.partitions", "1"]),
        (["--set", "durability=maybe"], ["durability", "fsync", "os"]),
        (["--set", "durability"], ["KEY=VALUE"]),
        (["--listen", "127.0.0.1:99999"], ["99999"]),
        (["--config", "missing.conf"], ["missing.conf"]),
        (["--no-such-flag"], ["--help"]),
    ],
    ids="-".join,
)
def test_a_bad_argument_is_named_and_nothing_is_created(new_broker, arguments, words):
    broker = new_broker()
    broker.arguments = arguments
    assert_refused(broker, *words)
    assert not broker.data_dir.exists()


def test_a_bad_line_of_the_file_is_named(new_broker):
    broker = with_config(new_broker(), b"# Fine\nnode.id=1\nlog.retention.hour=1\n")
    assert_refused(broker, "varve.conf", "3", "log.retention.hours")


@pytest.mark.parametrize(("port", "flag"), [("port", "--listen"), ("admin_port", "--admin")])
def test_a_port_in_use_is_named(new_broker, port, flag):
    broker = new_broker()
    with socket.create_server((LOOPBACK, getattr(broker, port))):
        assert_refused(broker, str(getattr(broker, port)), "in use", flag)
    broker.start()


def test_a_data_directory_has_one_broker(varve, raw, topic, new_broker):
    second = new_broker()
    second.data_dir = varve.data_dir
    assert_refused(second, str(varve.data_dir), "another")
    assert raw.append(topic, [b"still served"]) == 0


def test_a_data_directory_that_is_a_file_is_named(new_broker):
    broker = new_broker()
    broker.data_dir.write_text("precious")
    assert_refused(broker, str(broker.data_dir))
    assert broker.data_dir.read_text() == "precious"


VALUES = {offset: b"value %04d " % offset * 1000 for offset in range(20)}


@pytest.fixture
def filled(start_broker):
    """A serving broker that holds VALUES, and has taken no checkpoint since."""
    broker = start_broker({"checkpoint.interval.ms": 3_600_000})
    with Connection(broker) as raw:
        raw.create_topic("events")
        for value in VALUES.values():
            raw.append("events", [value])
    return broker


def file_holding(folder, data):
    return next(each for each in folder.rglob("*") if each.is_file() and data in each.read_bytes())


def assert_refused_without_loss(broker, file, damage, *words):
    """Asserts that the damage stops a start, and that undoing it brings every record back."""
    original = file.read_bytes()
    damage(file)
    assert_refused(broker, *words)
    file.write_bytes(original)
    broker.start()
    with Connection(broker) as raw:
        assert raw.read_values("events") == VALUES


@pytest.mark.parametrize("database", DATABASES)
def test_a_newer_database_is_refused(filled, database):
    def upgrade(file):
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA user_version = 999")

    filled.stop()
    assert_refused_without_loss(filled, filled.data_dir / database, upgrade, database, "newer")


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b"garbage " * 2000),
        lambda file: file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\xa5")),
        lambda file: file.write_bytes(b""),
        lambda file: file.unlink(),
    ],
    ids=["garbage", "pages", "emptied", "missing"],
)
def test_a_damaged_database_is_refused(filled, database, damage):
    filled.stop()
    assert_refused_without_loss(filled, filled.data_dir / database, damage, database)


def test_damage_to_the_synced_journal_is_refused(filled):
    def flip(file):
        file.write_bytes(file.read_bytes().replace(b"value 0005", b"value 0006", 1))

    filled.kill()
    file = file_holding(filled.data_dir / "journal", VALUES[5])
    assert_refused_without_loss(filled, file, flip, file.name, "pos")


def test_a_missing_journal_file_is_refused(filled):
    filled.kill()
    file = file_holding(filled.data_dir / "journal", VALUES[5])
    assert_refused_without_loss(filled, file, lambda each: each.unlink(), "journal")


def test_a_newer_journal_is_refused(filled):
    def upgrade(file):
        old = file.read_bytes()
        new = old[:4] + struct.pack(">I", 999) + old[8:-4]
        file.write_bytes(new + struct.pack(">I", crc32c(new)))

    filled.stop()
    assert_refused_without_loss(filled, filled.data_dir / "journal/pool", upgrade, "pool", "newer")


def test_a_missing_blob_is_refused(filled):
    filled.stop()
    file = file_holding(filled.data_dir / "blobs", VALUES[5])
    assert_refused_without_loss(filled, file, lambda each: each.unlink(), file.name)


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("kept_bytes", [0, -10], ids=["emptied", "cut-short"])
def test_a_shortened_blob_does_not_take_new_records_with_it(filled, kept_bytes, ending):
    """A start reads no blob, so it goes on. An empty file is how one gives up a missing blob."""
    with Connection(filled) as raw:  # So small that no index entry is due after it.
        raw.append("events", [b"last old record"])
    filled.stop()
    file = file_holding(filled.data_dir / "blobs", VALUES[19])
    file.write_bytes(file.read_bytes()[:kept_bytes])
    filled.start()
    with Connection(filled) as raw:
        assert raw.append("events", [b"new record"]) == 21
    getattr(filled, ending)()
    filled.start()
    filled.restart()
    with Connection(filled) as raw:
        assert Error(raw.fetch("events", 20).error_code) in READ_ERRORS
        result = raw.fetch("events", 21)
        assert Error(result.error_code) == Error.NONE
        assert b"new record" in result.records


def test_damage_within_a_blob_is_reported_when_it_is_read(filled):
    filled.stop()
    file = file_holding(filled.data_dir / "blobs", VALUES[5])
    file.write_bytes(file.read_bytes().replace(b"value 0005", b"value 0006", 1))
    filled.start()
    with Connection(filled) as raw:
        result = raw.fetch("events", 5)
        assert Error(result.error_code) in READ_ERRORS
        assert not result.records
        assert VALUES[6] in raw.fetch("events", 6).records
        assert VALUES[4] in raw.fetch("events", 0).records
    wait_until(lambda: file.name in filled.log_text(), "the log to name the file")
