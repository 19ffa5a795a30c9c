"""Varve and a Kafka with its StandardAuthorizer permit, refuse and hide the same things."""

import os
from types import SimpleNamespace

import pytest

from tests.clients.support import IS_FULL, choose_seed
from tests.clients.support.raw import Error
from tests.differential.access import AccessPair, Management, Permissions
from tests.differential.brokers import KAFKA_SETTINGS, VARVE_SETTINGS, QuickKafka
from tests.differential.test_answers import _run
from tests.security.access_cases import CASES
from tests.security.access_rig import DENIALS, USERS, Rig, password_of
from tools.brokers import LOOPBACK, free_port

_REQUEST_COUNTS = {Permissions: (1200, 20_000), Management: (150, 3000)}  # Short and long form.


class GuardedKafka(QuickKafka):
    """Its listeners and users are those of a Rig."""

    def __init__(self, folder, settings):
        super().__init__(folder, settings)
        self.logins = SimpleNamespace(host=LOOPBACK, port=free_port())
        both = f"PLAINTEXT://{self.bootstrap},SASL_PLAINTEXT://{LOOPBACK}:{self.logins.port}"
        users = " ".join(f'user_{each}="{password_of(each)}"' for each in USERS)
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        self.settings |= {
            "listeners": f"{both},CONTROLLER://{self.controller}",
            "advertised.listeners": both,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": f"{module} required {users};",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }


@pytest.fixture(scope="module", params=[False, True] if IS_FULL else [False], ids="open={}".format)
def shared_settings(request):
    return {"allow.everyone.if.no.acl.found": request.param}


@pytest.fixture(scope="module")
def guarded_kafka(tmp_path_factory, shared_settings):
    with GuardedKafka(tmp_path_factory.mktemp("kafka"), KAFKA_SETTINGS | shared_settings) as kafka:
        yield kafka


@pytest.fixture
def pair(guarded_kafka, new_broker, shared_settings):
    with Rig(new_broker, VARVE_SETTINGS | shared_settings) as rig:
        logins = (guarded_kafka.logins, rig.logins)
        made = AccessPair(guarded_kafka, rig.broker, logins)
        rig.callback(made.close)
        yield made


@pytest.mark.timeout(3600 if IS_FULL else 600)
@pytest.mark.parametrize("kind", _REQUEST_COUNTS, ids=lambda kind: kind.__name__.lower())
def test_answers_agree_under_acls(pair, kind):
    replayed = os.environ.get("TEST_SEED")
    if reports := _run(pair, kind, choose_seed(), _REQUEST_COUNTS[kind][IS_FULL]):
        pytest.fail("\n".join(reports), pytrace=False)
    if replayed:
        return
    if kind is Management:
        assert ("CreateAcls", Error.INVALID_REQUEST) in pair.errors
    else:
        refused = {api for api, code in pair.errors if code in DENIALS.values()}
        assert refused == {each.api for each in CASES if not each.listed}
