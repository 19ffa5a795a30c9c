"""Kafka's own tools manage ACLs and quotas, and its producer needs only Write."""

import pytest

from tests.ecosystem import jvm
from tests.ecosystem.test_tools import runner, tool  # noqa: F401
from tests.security.access_rig import Rig, password_of


@pytest.fixture
def rig(new_broker):
    with Rig(new_broker) as made:
        yield made


@pytest.fixture
def broker(rig):
    """The tools log in."""
    return rig.logins


@pytest.fixture
def run(tool, tmp_path):  # noqa: F811
    def run_as(user, line, *arguments, **options):
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        login = f'{module} required username="{user}" password="{password_of(user)}";'
        settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
        path = jvm.write_properties(tmp_path / user, settings | {"sasl.jaas.config": login})
        return tool(f"{line} --command-config {path}", *arguments, **options)

    return run_as


def test_acls(rig, run):
    rig.admin.create_topic("team-a")
    assert "ClusterAuthorizationException" in run("ann", "acls --list", fails=True)
    rule = "--allow-principal User:ann --operation Write --topic team-"
    rule += " --resource-pattern-type prefixed"
    run("root", f"acls --add {rule}")
    listed = run("root", "acls --list --topic team-a --resource-pattern-type match")
    assert "name=team-, patternType=PREFIXED" in listed
    assert "(principal=User:ann, host=*, operation=WRITE, permissionType=ALLOW)" in listed

    run("ann", "console-producer --topic team-a --sync", "hello\n")
    (stored,) = rig.admin.read_batches("team-a")
    assert stored.producer_id >= 0
    assert run("ann", "topics --list").split() == ["team-a"]

    run("root", f"acls --remove --force {rule}")
    assert "User:ann" not in run("root", "acls --list")
    assert run("ann", "topics --list").split() == []


def test_quotas(run):
    ann, clients = "--user ann --client app", "--client-defaults"
    run(
        "root",
        f"configs --alter {ann} --add-config producer_byte_rate=1024,consumer_byte_rate=2048",
    )
    run("root", f"configs --alter {clients} --add-config consumer_byte_rate=99")
    run("root", f"configs --alter {ann} --delete-config consumer_byte_rate")
    described = run("root", f"configs --describe {ann}")
    assert "user-principal 'ann', client-id 'app' are producer_byte_rate=1024.0\n" in described
    described = run("root", f"configs --describe {clients}")
    assert "the default client-id are consumer_byte_rate=99.0\n" in described
    refusal = run("ann", f"configs --alter {ann} --delete-config producer_byte_rate", fails=True)
    assert "ClusterAuthorizationException" in refusal
