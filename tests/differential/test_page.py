"""docs/compatibility.md says what the broker serves, and gives a reason for each rule."""

import contextlib
import re

import pytest

from tests.clients.support.batches import batch
from tests.clients.support.raw import Error, produce_fields
from tests.differential import messages, rules
from tests.differential.pair import Line
from tools.toolbox import ROOT


def rows(heading):
    """Returns the cells of the table under a heading."""
    page = (ROOT / "docs/compatibility.md").read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    lines = [each for each in section.splitlines() if each.startswith("|")]
    return [[cell.strip() for cell in each.strip("|").split("|")] for each in lines[2:]]


def test_the_page_lists_the_versions_that_are_served(varve):
    listed = {}
    for _, entries in rows("Requests"):
        for name, first, last in re.findall(r"(\w+) (\d+)(?:-(\d+))?", entries):
            listed[name] = (int(first), int(last or first))
    names = {api.key: name for name, api in messages.APIS.items()}
    with contextlib.closing(Line(varve)) as line:
        served = line.ask("ApiVersions", 0)["api_keys"]
    assert listed == {names[e["api_key"]]: (e["min_version"], e["max_version"]) for e in served}


@pytest.mark.parametrize("version", [3, 9, 12])
def test_null_records_are_refused_as_the_page_says(varve, version):
    topics = [{"name": "t", "num_partitions": 1, "replication_factor": 1}]
    with contextlib.closing(Line(varve)) as line:
        line.ask("CreateTopics", 4, topics=topics)
        for data, expected in ((None, Error.INVALID_RECORD), (batch([b"v"]), Error.NONE)):
            answer = line.ask("Produce", version, **produce_fields("t", {0: data}))
            (result,) = answer["responses"][0]["partition_responses"]
            assert result["error_code"] == expected
    assert result["base_offset"] == 0


def test_the_page_explains_each_rule_and_no_other():
    explained = rows("Intended differences")
    assert sorted(name.strip("`") for name, *_ in explained) == sorted(rules.NAMES)
    for name, kafka, varve, reason in explained:
        assert kafka, name
        assert varve, name
        assert len(reason.split()) >= 4, f"{name} needs a reason"
