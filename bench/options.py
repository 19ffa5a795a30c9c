"""The command line of ./dev bench."""

import argparse
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bench import (
    cluster,
    compaction,
    driver,
    growth,
    hard,
    history,
    limits,
    machine,
    soak,
    tiering,
    tls,
    workloads,
)
from bench.driver import BenchError
from tools import toolbox
from tools.brokers import varved_path

_SETS = {
    "core": (*workloads.NAMES, tls.NAME),
    "hard": tuple(hard.LOADS),
    "growth": growth.NAMES,
}
_USUAL = (*_SETS["core"], limits.NAME, *_SETS["hard"], *_SETS["growth"])
_NAMES = (
    *_USUAL,
    soak.NAME,
    *compaction.WORKLOADS,
    *tiering.WORKLOADS,
    *history.WORKLOADS,
    cluster.NAME,
    *_SETS,
)
_SOAK_MINUTES_MAX = 7 * 24 * 60


def chosen_workloads(names: Sequence[str]) -> set[str]:
    return {each for name in names or _USUAL for each in _SETS.get(name, (name,))}


def _workload(text: str) -> str:
    if text not in _NAMES:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(_NAMES)}")
    return text


def _minutes(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= _SOAK_MINUTES_MAX:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not above 0 and at most {_SOAK_MINUTES_MAX}")


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Measures Varve beside Apache Kafka. See docs/benchmarks.md.",
    )
    add = parser.add_argument
    names = f"any of {', '.join(_NAMES)} (default: core, limits, hard and growth)"
    add("workloads", nargs="*", type=_workload, metavar="WORKLOAD", help=names)
    add("--quick", action="store_true", help="a smoke run of seconds a workload; not a result")
    add(
        "--soak-minutes",
        type=_minutes,
        metavar="N",
        help="the length of soak (default: 30, or 0.25 with --quick)",
    )
    only = parser.add_mutually_exclusive_group().add_argument
    only("--varve-only", action="store_true", help="leave Kafka out, as for profiling")
    only("--kafka-only", action="store_true", help="leave Varve out")
    add("--varved", type=Path, default=varved_path(), metavar="FILE", help="the binary to measure")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for varved; may be repeated",
    )
    add(
        "--dir",
        type=Path,
        default=toolbox.ROOT / "build",
        help="a folder on the disk to measure (default: build)",
    )
    add("--json", type=Path, metavar="FILE", help="also write the report and every sample to FILE")
    add("--markdown", action="store_true", help="print the report as Markdown")
    return parser.parse_args()


def check_options(options: argparse.Namespace) -> None:
    """Refuses at once what would otherwise spoil a run minutes later."""
    for program in [driver.PROGRAM] + ([] if options.kafka_only else [options.varved]):
        if not program.is_file() or not os.access(program, os.X_OK):
            raise BenchError(f"there is no program {program}")
    for folder in [options.dir] + ([options.json.parent] if options.json else []):
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise BenchError(f"{folder} is not a folder that can be written to")
    if options.json and options.json.is_dir():
        raise BenchError(f"{options.json} is a folder, and --json needs a file")
    if machine.file_system(options.dir) in ("tmpfs", "ramfs"):
        raise BenchError(f"{options.dir} is in memory, where a sync is free; choose another --dir")
