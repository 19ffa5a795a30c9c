"""The console's calculations, called in the browser, and rules that its source keeps."""

import re
from datetime import datetime

import pytest

from tools.toolbox import ROOT

CALL = """async ([module, name, args]) => {
    const found = (await import(`/console/${module}.js`))[name];
    try { return found(...args); } catch (error) { return "refused"; }
}"""


def epoch_ms(text):
    return datetime.fromisoformat(text).timestamp() * 1000


# The browser's zone is Berlin's.
CASES = [
    ("core/parse", "size", ["1.5 GiB"], 3 << 29),
    ("core/parse", "size", ["10mb"], 10**7),
    ("core/parse", "size", ["10G"], "refused"),
    ("core/parse", "size", ["1GiB!"], "refused"),
    ("core/parse", "duration", ["1h30m"], 5_400_000),
    ("core/parse", "duration", ["9" * 20 + "d"], "refused"),
    ("core/parse", "wholeNumber", ["1,234,567"], 1_234_567),
    ("core/parse", "wholeNumber", ["1,5"], "refused"),
    ("core/parse", "wholeNumber", [str(2**53 + 1)], "refused"),
    ("core/parse", "settingValue", ["retention.ms", str(2**63 - 1)], str(2**63 - 1)),
    ("core/parse", "time", ["2026-03-01 14:05"], epoch_ms("2026-03-01T14:05+01:00")),
    ("core/parse", "time", ["2026-07-01"], epoch_ms("2026-07-01T00:00+02:00")),
    ("core/parse", "time", ["2026-03-01t14:05:09.5z"], epoch_ms("2026-03-01T14:05:09.500+00:00")),
    ("core/parse", "time", ["2026-02-30 10:00"], "refused"),
    ("core/parse", "time", ["-15"], "refused"),
    ("core/format", "bytes", [1536], "1.5 KiB"),
    ("core/format", "duration", [90_061_000], "1d 1h"),
    (
        "core/stats",
        "quantile",
        [0.5, [100, 200], {"counts": [9, 0, 0]}, {"counts": [9, 4, 0]}],
        15e-5,
    ),
    (
        "core/stats",
        "quantile",
        [0.99, [100, 200], {"counts": [0] * 3}, {"counts": [1, 0, 9]}],
        2e-4,
    ),
    ("core/stats", "quantile", [0.5, [100], {"counts": [3, 1]}, {"counts": [3, 1]}], None),
    ("core/stats", "sampleBetween", [{"uptime_ms": 9}, {"uptime_ms": 5, "now_ms": 1}], {"at": 1}),
]


def test_calculations(console):
    console.open("/groups")
    for *call, expected in CASES:
        assert console.page.evaluate(CALL, call) == expected, call

    spans = [
        {"start_offset": 0, "end_offset": 10**9},
        {"start_offset": 10**9 + 1, "end_offset": 2 * 10**9},
    ]
    call = ["pages/log/layout", "layOut", [spans, {"start": 0, "end": 2 * 10**9}, "offsets"]]
    widths = [each["width"] for each in console.page.evaluate(CALL, call)["parts"]]
    assert sum(widths) == pytest.approx(1)
    assert widths[1] > 0.005, "one missing offset among billions can be seen"


def test_the_source_parses_no_markup_and_names_no_other_site():
    forbidden = re.compile(
        r"(inner|outer|Adjacent)HTML|\beval\(|https?://(?!www\.w3\.org/2000/svg)"
    )
    folder = ROOT / "src/admin/console"
    files = [each for each in folder.rglob("*") if each.suffix in (".js", ".css", ".html", ".svg")]
    assert files
    assert [each for each in files if forbidden.search(each.read_text())] == []
