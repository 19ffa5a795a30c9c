"""Runs clang-tidy on every core: python -m tools.tidy BUILD_DIR SOURCE..."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_OPTIONS = (
    "--quiet",
    # The build's flags may be another compiler's.
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-ignored-optimization-argument",
    # Clang before 15 takes a variable that only a cleanup reads for unused. The build checks this.
    "--extra-arg=-Wno-unused-variable",
    # A tenth of the analyzer's default budget a function: most of its findings, far sooner.
    *(f"--extra-arg={each}" for each in ("-Xclang", "-analyzer-config", "-Xclang")),
    "--extra-arg=max-nodes=22500",
)


def generate_headers(build_dir: str) -> None:
    """Builds the generated headers, without which the sources do not parse."""
    ninja = ["ninja", "-C", build_dir]
    targets = subprocess.check_output(
        [*ninja, "-t", "targets", "rule", "CUSTOM_COMMAND"], text=True
    )
    headers = [target for target in targets.splitlines() if target.endswith(".h")]
    if headers:
        subprocess.run([*ninja, *headers], check=True, stdout=subprocess.DEVNULL)


def check(build_dir: str, source: str) -> bool:
    command = ["clang-tidy", "-p", build_dir, *_OPTIONS, source]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build_dir, *sources = sys.argv[1:]
    generate_headers(build_dir)
    sources.sort(key=lambda source: Path(source).stat().st_size, reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: check(build_dir, source), sources))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
