"""Intended differences in topics, configs and the cluster."""

from tests.clients.support.raw import Error
from tests.differential.rules.rule import SERVER_ERROR, rule

_CONFIG = "DescribeConfigs.results.configs."
_ALTER_ERRORS = (
    "AlterConfigs.responses.error_code",
    "IncrementalAlterConfigs.responses.error_code",
)
_TOPIC, _BROKER = 2, 4
_FROM_CLUSTER, _FROM_DEFAULT = 3, 5
_APPEND, _SUBTRACT = 2, 3


@rule("served-apis", "ApiVersions.api_keys")
def _(d):
    return {each["api_key"] for each in d.varve} < {each["api_key"] for each in d.kafka}


@rule(
    "features",
    *(f"ApiVersions.{each}_features" for each in ("supported", "finalized")),
    "ApiVersions.supported_features.max_version",
    "ApiVersions.finalized_features_epoch",
)
def _(d):
    if d.path[-1] == "finalized_features_epoch":
        return d.varve == 0
    if d.path[-1] == "max_version":
        return d.within["name"] == "metadata.version"
    return all(each in d.kafka or each["name"] == "metadata.version" for each in d.varve)


@rule("auto-create", "Metadata.topics.error_code")
def _(d):
    may_create = d.exchange.request.get("allow_auto_topic_creation", True)
    name = d.within["name"] or ""
    may_collide = d.varve == Error.INVALID_TOPIC_EXCEPTION and ("." in name or "_" in name)
    is_missing = d.kafka == Error.UNKNOWN_TOPIC_OR_PARTITION
    return may_create and is_missing and (d.varve == Error.NONE or may_collide)


@rule("replication-factor", "CreateTopics.topics.error_code", parts_states=True)
def _(d):
    asked = next(each for each in d.exchange.request["topics"] if each["name"] == d.within["name"])
    codes = (Error.INVALID_REPLICATION_FACTOR, Error.NONE)
    return (d.kafka, d.varve) == codes and asked["replication_factor"] > 1


@rule("repeated-config", "CreateTopics.topics.error_code", parts_states=True)
def _(d):
    asked = next(each for each in d.exchange.request["topics"] if each["name"] == d.within["name"])
    keys = [each["name"] for each in asked["configs"]]
    blamed = (d.holders[-1][1].get("error_message") or "").partition(" ")[0]
    return d.varve == Error.INVALID_CONFIG and keys.count(blamed) > 1


@rule("not-a-number", "CreateTopics.topics.error_code", *_ALTER_ERRORS, parts_states=True)
def _(d):
    message = d.holders[-1][1].get("error_message") or ""
    is_refused = (d.kafka, d.varve) == (Error.NONE, Error.INVALID_CONFIG)
    return is_refused and message.startswith('min.cleanable.dirty.ratio cannot be "NaN"')


@rule("config-defaults", _CONFIG + "config_source", "CreateTopics.topics.configs.config_source")
def _(d):
    is_made_up = (d.kafka, d.varve) == (_FROM_CLUSTER, _FROM_DEFAULT)
    return is_made_up and d.within["name"] == "min.insync.replicas"


@rule("config-defaults", _CONFIG + "synonyms")
def _(d):
    if d.within["name"] == "min.insync.replicas":
        return d.varve == [each for each in d.kafka if each["source"] != _FROM_CLUSTER]
    return d.varve[:-1] == d.kafka and d.varve[-1]["source"] == _FROM_DEFAULT


@rule("config-defaults", _CONFIG + "value")
def _(d):
    return (d.within["name"], d.kafka, d.varve) == ("log.retention.ms", None, "604800000")


@rule("fixed-settings", _CONFIG + "read_only")
def _(d):
    return d.holders[1][0]["resource_type"] == _BROKER and d.varve


@rule("config-spelling", "CreateTopics.topics.configs.value")
def _(d):
    def plain(text):
        items = [each.strip().lstrip("+").lower() for each in text.split(",")]
        return [float(each) if each[-1:].isdigit() and ":" not in each else each for each in items]

    return plain(d.kafka) == plain(d.varve)


@rule("repeated-resource", "DescribeConfigs.results")
def _(d):
    def keys(results):
        return [(each["resource_type"], each["resource_name"]) for each in results]

    return sorted(set(keys(d.kafka))) == sorted(keys(d.varve))


@rule("repeated-resource", "DeleteTopics.responses")
def _(d):
    def blanks(results):
        return [each for each in results if each["name"] is None and each["topic_id"].int == 0]

    extra_count = len(d.kafka) - len(d.varve)
    return len(blanks(d.varve)) == 1 and len(blanks(d.kafka)) == 1 + extra_count > 1


@rule("own-errors", "DescribeConfigs.results.error_code")
def _(d):
    kinds = {each["resource_type"] for each in d.exchange.request["resources"]}
    return d.kafka == Error.INVALID_REQUEST and not kinds <= {_TOPIC, _BROKER}


@rule("own-errors", "DescribeTopicPartitions.topics.error_code")
def _(d):
    return d.kafka == SERVER_ERROR and {"name": ""} in d.exchange.request["topics"]


@rule(
    "own-errors",
    *(f"Metadata.{each}" for each in ("brokers", "cluster_id", "controller_id", "topics")),
    "Metadata.topics.topic_authorized_operations",
    "Metadata.cluster_authorized_operations",
)
def _(d):
    """Ids are not served before version 12. Kafka then leaves the whole answer blank."""
    has_ids = any(each["name"] is None for each in d.exchange.request["topics"] or [])
    codes = {each["error_code"] for each in d.exchange.kafka["topics"] + d.exchange.varve["topics"]}
    return has_ids and d.exchange.version < 12 and codes == {Error.INVALID_REQUEST}


@rule("own-errors", _ALTER_ERRORS[1], parts_states=True)
def _(d):
    configs = [c for each in d.exchange.request["resources"] for c in each["configs"]]
    return d.kafka == SERVER_ERROR and any(each["config_operation"] > 3 for each in configs)


@rule("first-fault", *_ALTER_ERRORS)
def _(d):
    faults = (Error.INVALID_CONFIG, Error.INVALID_TOPIC_EXCEPTION, Error.INVALID_REQUEST)
    return d.kafka in faults and d.varve == Error.UNKNOWN_TOPIC_OR_PARTITION


@rule("first-fault", _ALTER_ERRORS[1])
def _(d):
    """Of a bad edit and one with an unknown operation, Kafka may come to the bad one first."""
    name = d.within["resource_name"]
    resources = (each for each in d.exchange.request["resources"] if each["resource_name"] == name)
    operations = [c["config_operation"] for each in resources for c in each["configs"]]
    has_both = len(operations) > 1 and max(operations) > 3
    return has_both and (d.kafka, d.varve) == (Error.INVALID_CONFIG, Error.INVALID_REQUEST)


def _is_refused_for_name_and_id(exchange, result):
    asked = [(each["name"], each["topic_id"]) for each in exchange.request.get("topics", [])]
    is_refused = result["error_code"] == Error.INVALID_REQUEST and bool(result["name"])
    return is_refused and (None, result["topic_id"]) in asked and result["name"] in dict(asked)


@rule("name-and-id", "DeleteTopics.responses", parts_states=True)
def _(d):
    return any(_is_refused_for_name_and_id(d.exchange, each) for each in d.kafka)


@rule("name-and-id", "DeleteTopics.responses.error_code", parts_states=True)
def _(d):
    return d.varve == Error.NONE and _is_refused_for_name_and_id(d.exchange, d.within)


@rule("own-errors", "DescribeTopicPartitions.topics", "DescribeTopicPartitions.next_cursor")
def _(d):
    has_failed = {each["error_code"] for each in d.within["topics"]} == {SERVER_ERROR}
    return has_failed and {"name": ""} in d.exchange.request["topics"]


def _lacks_tiering(d):
    is_disabled = "Tiered Storage functionality is disabled" in (d.within["error_message"] or "")
    return is_disabled and d.kafka == Error.INVALID_CONFIG


@rule("remote-storage", *_ALTER_ERRORS, "CreateTopics.topics.error_code", parts_states=True)
def _(d):
    return _lacks_tiering(d) and d.varve == Error.NONE


@rule("remote-storage", "CreateTopics.topics.error_code")
def _(d):
    """Varve goes on to a fault in the topic's layout."""
    asked = next(each for each in d.exchange.request["topics"] if each["name"] == d.within["name"])
    counts = (asked["num_partitions"], asked["replication_factor"])
    layout = sorted((each["partition_index"], each["broker_ids"]) for each in asked["assignments"])
    has_fault = {
        Error.INVALID_PARTITIONS: counts[0] in (0, -2),
        Error.INVALID_REPLICATION_FACTOR: counts[1] in (0, -2),
        Error.INVALID_REQUEST: bool(layout) and counts != (-1, -1),
        Error.INVALID_REPLICA_ASSIGNMENT: layout != [(n, [1]) for n in range(len(layout))],
    }
    return _lacks_tiering(d) and has_fault.get(d.varve, False)


def _list_items(exchange, name):
    """Yields the items that a request appends to, or subtracts from, a topic's lists."""
    resources = exchange.request["resources"] if exchange.api == "IncrementalAlterConfigs" else []
    for config in (
        c for each in resources if each["resource_name"] == name for c in each["configs"]
    ):
        if config["config_operation"] in (_APPEND, _SUBTRACT) and config["value"] is not None:
            yield from config["value"].split(",")


@rule("list-edits", _ALTER_ERRORS[1], parts_states=True)
def _(d):
    has_blank = "" in _list_items(d.exchange, d.within["resource_name"])
    return has_blank and (d.kafka, d.varve) == (Error.INVALID_CONFIG, Error.NONE)


@rule("list-edits", _CONFIG + "value", parts_states=True)
def _(d):
    items = _list_items(d.exchange.previous, d.holders[1][0]["resource_name"])
    padded = {each.strip() for each in items if each != each.strip() or not each}
    differing = set((d.kafka or "").split(",")) ^ set((d.varve or "").split(","))
    return bool(padded) and differing - {""} <= padded
