"""Walks every request that the broker serves, at each version."""

import re

import pytest

from tests.clients.support.raw import Error
from tests.differential import messages
from tests.security.access_cases import CASES, OPEN_APIS, Names
from tests.security.access_rig import DENIALS, Op, Resource, Rig, acl, acl_filter, error_codes
from tools.toolbox import ROOT

_IMPLIED_BY = {
    Op.DESCRIBE: {Op.READ, Op.WRITE, Op.DELETE, Op.ALTER},
    Op.DESCRIBE_CONFIGS: {Op.ALTER_CONFIGS},
}


@pytest.fixture
def rig(new_broker):
    with Rig(new_broker, {"offsets.topic.num.partitions": 1}) as made:
        yield made


def served_versions(client):
    names = {api.key: name for name, api in messages.APIS.items()}
    return {
        names[each["api_key"]]: range(each["min_version"], each["max_version"] + 1)
        for each in client.must("ApiVersions", 0)["api_keys"]
    }


def populate(admin, stem):
    """Makes a topic with a record, a group with an offset, and a transactional id."""
    topic, group, txn = (f"{stem}-{each}" for each in ("hidden-topic", "group", "txn"))
    admin.create_topic(topic)
    admin.append(topic, [b"confidential"])
    admin.commit(group, topic, {0: 0})
    admin.must("InitProducerId", 4, transactional_id=txn, transaction_timeout_ms=60_000)
    return Names(topic, admin.topic_id(topic), group, txn)


def state_of(admin, names):
    configs = [{"resource_type": 2, "resource_name": names.topic, "configuration_keys": None}]
    return [
        admin.must("Metadata", 12, topics=None),
        admin.must("DescribeConfigs", 4, resources=configs),
        admin.must("DescribeTransactions", 0, transactional_ids=[names.txn]),
        admin.must("DescribeClientQuotas", 1),
        admin.must("DescribeAcls", 3, **acl_filter()),
        admin.read_values(names.topic),
        admin.committed(names.group, names.topic),
    ]


def all_but(case, missing, names):
    """The case's other needs, and each operation on this resource that does not give this one."""
    needed = case.needs[missing]
    stand_ins = {needed, *_IMPLIED_BY.get(needed, ())}
    if case.api == "WriteTxnMarkers":
        stand_ins.add(Op.CLUSTER_ACTION)
    if case.api == "DeleteTopics":  # Describe would rightly show the name for an id.
        stand_ins |= {Op.DESCRIBE, *_IMPLIED_BY[Op.DESCRIBE]}
    useless = [each for each in Op if each > Op.ALL and each not in stand_ins]
    grants = [acl(missing, names.of(missing), each) for each in useless]
    others = (acl(kind, names.of(kind), op) for kind, op in case.needs.items() if kind != missing)
    return [*grants, *others, acl(missing, names.of(missing), Op.ALL, "bob")]


def shows(client, names, resource):
    ids = [names.topic_id.bytes] if resource == Resource.TOPIC else []
    return any(each in client.last_frame for each in [names.of(resource).encode(), *ids])


def check_refusals(rig, ann, case, versions, names):
    for missing in case.needs:
        rig.admin.set_acls(*all_but(case, missing, names))
        before = state_of(rig.admin, names)
        for version in versions:
            where = f"{case.api} v{version} without {missing.name}"
            request = messages.complete_request(case.api, version, case.fields(names))
            answer = ann.ask(case.api, version, **request)
            if missing == case.listed:
                assert not error_codes(answer), where
                assert not shows(ann, names, missing), where
            elif case.api == "DescribeLogDirs" and version < 3:  # It has no field for the error.
                assert answer["results"] == [], where
            else:
                assert error_codes(answer) == {DENIALS[missing]}, where
            sent = messages.encode_request(case.api, version, request)
            for secret in (b"hidden-topic", names.topic_id.bytes, b"confidential"):
                assert secret in sent or secret not in ann.last_frame, where
        assert state_of(rig.admin, names) == before, case.api


def test_every_request_has_a_case(rig):
    assert served_versions(rig.admin).keys() == OPEN_APIS | {each.api for each in CASES}


def test_each_request_is_refused_without_a_login(rig):
    names = populate(rig.admin, "a")
    rig.admin.grant(*(acl(each, names.of(each), Op.ALL, "*") for each in DENIALS))
    before = state_of(rig.admin, names)
    for api, versions in served_versions(rig.admin).items():
        if api in ("ApiVersions", "SaslHandshake"):
            continue
        fields = next((each.fields(names) for each in CASES if each.api == api), {})
        answer = rig.client(None).ask(api, versions[-1], **fields)
        is_told = api == "SaslAuthenticate" and error_codes(answer) == {Error.ILLEGAL_SASL_STATE}
        assert answer is None or is_told, api
    assert state_of(rig.admin, names) == before


def test_each_request_needs_its_permissions_and_no_more(rig):
    served, ann = served_versions(rig.admin), rig.client()
    for number, case in enumerate(CASES):
        names = populate(rig.admin, f"case{number}")
        versions = [each for each in served[case.api] if each >= case.first_version]
        check_refusals(rig, ann, case, versions, names)

        rig.admin.set_acls(*(acl(kind, names.of(kind), op) for kind, op in case.needs.items()))
        for version in versions:
            answer = ann.ask(case.api, version, **case.fields(names))
            assert answer is not None, f"{case.api} v{version}"
            assert not error_codes(answer) & set(DENIALS.values()), f"{case.api} v{version}"
            assert case.listed is None or shows(ann, names, case.listed), f"{case.api} v{version}"
        rig.admin.ask("DeleteTopics", 5, topic_names=[names.topic])


def test_a_refusal_is_the_same_for_what_does_not_exist(rig):
    real = populate(rig.admin, "real")
    made_up = Names("fake-hidden-topic", real.topic_id, "fake-group", "fake-txn")
    served, ann = served_versions(rig.admin), rig.client()
    for case in CASES:
        for version in (each for each in served[case.api] if each >= case.first_version):
            frames = []
            for names in (real, made_up):
                ann.ask(case.api, version, **case.fields(names))
                frames.append(ann.last_frame.replace(b"fake-", b"real-"))
            assert frames[0] == frames[1], f"{case.api} v{version}"


def test_handlers_have_no_way_around_the_checks():
    """Each of these calls has one caller among the handlers, which applies the request's row."""
    callers = {
        r"topics_(find|find_id|list)": {"access.c", "fetch_read.c"},  # That one for the log.
        r"topics_change": {"topic_call.c"},
        r"groups_submit": {"group_relay.c"},
    }
    handlers = {
        each.name: text
        for each in (ROOT / "src/api").glob("*.c")
        if re.search(r"struct (request|fetch_reads) \*", text := each.read_text())
    }
    for call, allowed in callers.items():
        found = {name for name, text in handlers.items() if re.search(rf"\b{call}\(", text)}
        assert found == allowed
