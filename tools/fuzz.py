"""Runs the libFuzzer targets of tests/fuzz/targets, one on each core, from fresh seeds.

Long runs keep their corpus in build/fuzz/corpus, and go on from it. An input that fails is saved in
build/fuzz/findings, and the command that replays it is printed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.toolbox import ROOT

_BUILD = ROOT / "build/fuzz"
_PROGRAM = _BUILD / "tests/fuzzer"
# A brief run is counted in inputs, so that it does the same work on any machine. These two start a
# broker for each.
_BRIEF_RUNS = {"request": 100, "directory": 30}
_BRIEF_RUNS_OTHERWISE = 3000


def _run(target: str, seconds: int | None, seed: int) -> bool:
    environment = os.environ | {"FUZZ_TARGET": target, "UBSAN_OPTIONS": "print_stacktrace=1"}
    findings = _BUILD / "findings"
    findings.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as seeds:
        subprocess.run([_PROGRAM], env=environment | {"FUZZ_SEEDS": seeds}, check=True)
        command = [str(_PROGRAM), f"-seed={seed}", "-timeout=120", "-malloc_limit_mb=256"]
        command += [f"-artifact_prefix={findings}/{target}-"]
        if seconds is None:
            command += [f"-runs={_BRIEF_RUNS.get(target, _BRIEF_RUNS_OTHERWISE)}"]
        else:
            corpus = _BUILD / "corpus" / target
            corpus.mkdir(parents=True, exist_ok=True)
            command += [f"-max_total_time={seconds}", "-print_funcs=0", str(corpus)]
        result = subprocess.run(
            [*command, seeds], env=environment, capture_output=True, check=False
        )
    log = result.stderr.decode(errors="replace")
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", log, re.MULTILINE)
    if result.returncode == 0 and done:
        print(f"{target}: {done[1]} inputs, {done[2]} edges, no finding", flush=True)
        return True
    report = [line for line in log.splitlines() if not re.match(r"#\d+\t|Base64: ", line)]
    print(f"{target} FAILED:", *(line[:300] for line in report[-80:]), sep="\n")
    for saved in re.findall(r"Test unit written to (\S+)", log):
        print(f"Replay it with: FUZZ_TARGET={target} {_PROGRAM} {Path(saved)}", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--brief", action="store_true", help="a fixed, small number of inputs")
    parser.add_argument("words", nargs="*", metavar="[SECONDS] [TARGET...]")
    arguments = parser.parse_args()
    words = arguments.words
    seconds = int(words.pop(0)) if words and words[0].isdecimal() else 600
    listed = subprocess.run([_PROGRAM], capture_output=True, text=True, check=True).stdout.split()
    if unknown := [each for each in words if each not in listed]:
        parser.error(f"there is no target {unknown[0]}; the targets are: {' '.join(listed)}")
    if seconds == 0:
        parser.error("SECONDS must be above 0")
    is_fixed = arguments.brief and os.environ.get("TEST_FULL") != "1"
    fresh_seed = int.from_bytes(os.urandom(3), "big") + 1
    seed = int(os.environ.get("TEST_SEED") or (1 if is_fixed else fresh_seed))
    print(f"TEST_SEED={seed}", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        limit = None if arguments.brief else seconds
        results = list(pool.map(lambda target: _run(target, limit, seed), words or listed))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
