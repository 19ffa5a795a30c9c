"""Checks that each folder of src/ includes only the folders below it in the stack."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Folders that share an entry may not include each other.
LAYERS = (
    ("base",),
    ("os",),
    ("wire",),
    ("log",),
    ("bucket", "etcd"),
    ("catalog",),
    ("blob",),
    ("journal",),
    ("store",),
    ("partition",),
    ("tier", "clean"),
    ("group", "txn"),
    ("history",),
    ("repair",),
    ("auth",),
    ("cluster",),
    ("api",),
    ("admin",),
    ("server",),
    ("cli",),
)
_HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}
_INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^/">]+)/')


def violations(src: Path) -> Iterator[str]:
    """Yields a message for each include, or file, that breaks the order of LAYERS."""
    for file in sorted(src.rglob("*.[ch]")):
        own = file.relative_to(src).parts[0]
        if own not in _HEIGHT:
            yield f"{file}: `{own}` is not a layer; add it to tools/check_layers.py"
            continue
        for number, line in enumerate(file.read_text().splitlines(), start=1):
            match = _INCLUDE.match(line)
            if match is None or match[2] == own:
                continue
            used = match[2]
            allowed = _HEIGHT[used] < _HEIGHT[own] if used in _HEIGHT else match[1] == "<"
            if not allowed:
                yield f"{file}:{number}: `{own}` may not include `{used}`"


def main() -> int:
    found = list(violations(Path("src")))
    for message in found:
        print(message, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
