"""Writes varve(1), varved(8) and varved.conf(5) from what the programs print for --help.

A help page is blocks with blank lines between them. A block is a paragraph, or a heading such as
"Flags:" over indented lines.
"""

import argparse
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_HEADING = re.compile(r"[A-Z][a-z]+:")
_TERM_INDENT_MAX = 6  # A line that is indented further goes on with a description.

_BROKER_NOTES = r""".SH SIGNALS
.TP
.BR SIGTERM ", " SIGINT
Stop cleanly.
.TP
.B SIGHUP
Read the certificates and the tokens' keys again. Settings are read only at the start.
.SH ENVIRONMENT
.TP
.B NOTIFY_SOCKET
Where to send READY=1 and STOPPING=1, as in
.BR sd_notify (3).
.SH EXIT STATUS
0 after a clean stop, 2 if a flag or setting is wrong, and 1 after any other failure."""

_FILE_NOTES = r""".SH DESCRIPTION
The file that
.B varved \-\-config
reads, which for the service is
.IR /etc/varve/varved.conf .
Each line is KEY = VALUE. A comment starts with # or ;.
After the settings, each section [topic NAME] declares a topic, with
.B partitions
and any of a topic's configs.
.PP
Each setting is shown with its default."""


@dataclass
class Help:
    usage: str = ""
    paragraphs: list[str] = field(default_factory=list)  # The first is the summary.
    lists: dict[str, list[str]] = field(default_factory=dict)  # The lines under each heading.

    def entries(self, heading: str) -> list[tuple[str, str]]:
        """Returns the terms and descriptions of a list in two columns."""
        texts: list[str] = []
        for line in filter(None, self.lists.get(heading, [])):
            if len(line) - len(line.lstrip()) <= _TERM_INDENT_MAX:
                texts.append(line.strip() + "\n")
            else:
                texts[-1] += line.strip() + " "
        parts = (re.split(r"  +|\n", text, maxsplit=1) for text in texts)
        return [(term, " ".join(description.split())) for term, description in parts]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def read_help(*command: str | Path) -> Help:
    page = Help()
    listed: list[str] = []
    for block in output_of(*command, "--help").rstrip().split("\n\n"):
        lines = block.splitlines()
        if block.startswith("Usage: "):
            page.usage = block.removeprefix("Usage: ")
        elif _HEADING.fullmatch(lines[0]):
            listed = page.lists[lines[0].removesuffix(":")] = lines[1:]
        elif block.startswith(" "):
            listed += ["", *lines]
        elif not block.startswith("See `"):  # That points to help which the manual has too.
            page.paragraphs.append(" ".join(lines))
    return page


def escape(text: str) -> str:
    """Keeps each character as it would be typed, and a line from being taken as a request."""
    names = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq"}
    names |= {"^": r"\(ha", "~": r"\(ti"}
    escaped = "".join(
        names.get(each, each) if each.isascii() else rf"\[u{ord(each):04X}]" for each in text
    )
    return rf"\&{escaped}" if escaped.startswith(".") else escaped


def paragraphs(texts: list[str]) -> Iterator[str]:
    for index, text in enumerate(texts):
        yield f".PP\n{escape(text)}" if index > 0 else escape(text)


def definitions(entries: list[tuple[str, str]]) -> Iterator[str]:
    for term, description in entries:
        yield f".TP\n.B {escape(term)}\n{escape(description)}".rstrip()


def examples(page: Help) -> Iterator[str]:
    if lines := page.lists.get("Examples"):
        yield from [".EX", *(escape(line.removeprefix("  ")) for line in lines), ".EE"]


def opening(name: str, page: Help) -> Iterator[str]:
    summary = page.paragraphs[0].removesuffix(".")
    yield f".SH NAME\n{name} \\- {escape(summary[0].lower() + summary[1:])}"
    yield f".SH SYNOPSIS\n.B {escape(page.usage)}\n.SH DESCRIPTION"
    yield from paragraphs(page.paragraphs)
    yield ".SH OPTIONS"
    yield from definitions(page.entries("Flags"))


def commands(varve: Path, words: list[str], parent: Help) -> Iterator[str]:
    for name, _ in parent.entries("Commands"):
        page = read_help(varve, *words, name)
        if "Commands" in page.lists:
            yield f".SH {name.upper()} COMMANDS"
            yield from paragraphs(page.paragraphs)
            yield from commands(varve, [*words, name], page)
            continue
        if not words:
            yield f".SH {name.upper()} COMMAND"
        yield f".SS {escape(page.usage)}"
        yield from paragraphs(page.paragraphs)
        yield from definitions(page.entries("Arguments") + page.entries("Flags"))
        if "Examples" in page.lists:
            yield from [".PP", *examples(page)]


def command_page(varve: Path) -> Iterator[str]:
    page = read_help(varve)
    yield from opening("varve", page)
    yield from commands(varve, [], page)
    yield from [".SH EXAMPLES", *examples(page)]


def settings_page(broker: Help) -> Iterator[str]:
    yield ".SH NAME\nvarved.conf \\- settings of the Varve broker"
    yield from [_FILE_NOTES, ".SH SETTINGS"]
    for line in broker.lists["Settings"]:
        is_name = not line.startswith("   ")
        yield f".TP\n.B {escape(line.strip())}" if is_name else escape(line.strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("varved", "varve", "output"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    version = output_of(arguments.varved, "--version").split()[-1]
    made_at = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH") or time.time()))
    date = time.strftime("%Y-%m-%d", made_at)
    broker = read_help(arguments.varved)
    pages = {
        ("varve", 1): list(command_page(arguments.varve)),
        ("varved.conf", 5): list(settings_page(broker)),
        ("varved", 8): [*opening("varved", broker), _BROKER_NOTES],
    }
    for (name, section), body in pages.items():
        title = f'.TH {name.upper()} {section} {date} "Varve {version}"\n.nh\n.ad l'
        others = ",\n".join(f".BR {each} ({number})" for each, number in pages if each != name)
        text = "\n".join([title, *body, ".SH SEE ALSO", others, ""])
        (arguments.output / f"{name}.{section}").write_text(text)


if __name__ == "__main__":
    main()
