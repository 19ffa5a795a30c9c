"""The command line, which src/wire/generate.cmake runs."""

import argparse
import sys
from pathlib import Path

from .codecs import codecs_source
from .declarations import api_keys_header, api_table, messages_header
from .printers import printers_source
from .tables import TableError, read_tables


def write_if_changed(path: Path, lines: list[str]) -> None:
    """Leaves an unchanged file alone, so that what includes it is not rebuilt."""
    text = "\n".join(lines) + "\n"
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="wiregen")
    parser.add_argument("tables", type=Path, help="the directory of .msg files")
    parser.add_argument("output", type=Path, help="the directory to write C files to")
    arguments = parser.parse_args()
    try:
        tables = read_tables(arguments.tables)
    except TableError as error:
        sys.exit(str(error))

    files = {
        "messages.h": messages_header(tables),
        "api_keys.h": api_keys_header(tables),
        "api_table.c": api_table(tables),
        "printers.c": printers_source(tables),
    }
    for table in {message.table for message in tables.messages}:
        messages = [message for message in tables.messages if message.table == table]
        files[f"{table}_messages.c"] = codecs_source(messages)
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        write_if_changed(arguments.output / name, lines)


if __name__ == "__main__":
    main()
