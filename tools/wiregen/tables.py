"""Reads the message tables. src/wire/messages/README.md describes their format."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

INDENT = 4
FIXED_TYPES = ("bool", "int8", "int16", "int32", "int64", "float64", "uuid")
SIZED_TYPES = ("string", "bytes", "records")


class TableError(Exception):
    """A table breaks the format."""


@dataclass(frozen=True)
class Versions:
    """An inclusive range of versions."""

    first: int
    last: int

    def covers(self, other: Versions) -> bool:
        return self.first <= other.first and other.last <= self.last


@dataclass
class Field:
    name: str
    type: str
    is_array: bool
    versions: Versions
    nullable: Versions | None = None
    tag: int | None = None
    is_classic: bool = False
    default: str | None = None
    struct: Struct | None = None


@dataclass
class Struct:
    name: str
    versions: Versions
    fields: list[Field] = field(default_factory=list)
    is_nullable: bool = False
    is_array_item: bool = False
    is_tagged: bool = False


@dataclass
class Message:
    title: str
    table: str
    versions: Versions
    first_flexible: int | None
    root: Struct
    nested: dict[str, Struct] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.root.name

    def structs(self) -> list[Struct]:
        """Lists each struct once, after those that it holds."""
        ordered: dict[str, Struct] = {}

        def visit(struct: Struct) -> None:
            for member in struct.fields:
                if member.struct:
                    visit(member.struct)
            ordered.setdefault(struct.name, struct)

        visit(self.root)
        return list(ordered.values())


@dataclass
class Api:
    title: str
    key: int
    request: Message
    response: Message


@dataclass
class Tables:
    apis: list[Api] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)


def snake_case(title: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", title).lower()


def parse_versions(text: str, within: Versions) -> Versions:
    match = re.fullmatch(r"(\d+)(?:(\+)|-(\d+))?", text)
    if not match:
        raise TableError(f"'{text}' is not a range of versions")
    first = int(match[1])
    versions = Versions(first, within.last if match[2] else int(match[3] or first))
    if versions.first > versions.last or not within.covers(versions):
        raise TableError(f"versions {text} are not within {within.first}-{within.last}")
    return versions


def parse_field(line: str, within: Versions) -> Field:
    match = re.fullmatch(
        r"(?P<name>\w+) (?P<type>\w+)(?P<array>\[\])?(?: v(?P<versions>\S+))?"
        r"(?P<null> null(?::(?P<nullable>\S+))?)?(?: tag:(?P<tag>\d+))?(?P<classic> classic)?"
        r"(?: = (?P<default>null|true|-?\d+))?",
        line,
    )
    if not match:
        raise TableError(
            "expected: NAME TYPE [vRANGE] [null[:RANGE]] [tag:N] [classic] [= DEFAULT]"
        )
    versions = parse_versions(match["versions"], within) if match["versions"] else within
    member = Field(match["name"], match["type"], bool(match["array"]), versions)
    if match["null"]:
        member.nullable = (
            parse_versions(match["nullable"], versions) if match["nullable"] else versions
        )
    member.tag = int(match["tag"]) if match["tag"] else None
    member.is_classic = bool(match["classic"])
    member.default = match["default"]
    if member.default == "null" and not member.nullable:
        raise TableError(f"{member.name} cannot be null, so that cannot be its default")
    is_struct = member.type not in FIXED_TYPES + SIZED_TYPES and not member.is_array
    if is_struct and member.nullable and member.tag is not None and member.default != "null":
        raise TableError(f"{member.name} is a tagged struct that may be null, so it needs = null")
    if member.nullable and member.type in FIXED_TYPES and not member.is_array:
        raise TableError(f"a {member.type} cannot be null")
    return member


class _Parser:
    """Takes the lines of one file in order."""

    def __init__(self, tables: Tables, table: str) -> None:
        self.tables = tables
        self.table = table
        self.api: Api | None = None
        self.message: Message | None = None
        self.open_structs: list[Struct] = []

    def take(self, line: str) -> None:
        text = line.strip()
        if not text or text.startswith("#"):
            return
        depth, excess = divmod(len(line) - len(line.lstrip(" ")), INDENT)
        if excess or depth > len(self.open_structs):
            raise TableError("bad indentation")
        if depth > 0:
            del self.open_structs[depth:]
            self.take_field(text)
        elif self.api and text in ("request", "response"):
            self.open(self.api.request if text == "request" else self.api.response)
        else:
            self.take_heading(text)

    def open(self, message: Message) -> None:
        self.message = message
        self.open_structs = [message.root]

    def take_heading(self, text: str) -> None:
        match = re.fullmatch(
            r"(?:api (?P<api>\w+) key:(?P<key>\d+)|message (?P<message>\w+))"
            r" v(?P<first>\d+)(?:-(?P<last>\d+))?(?: flexible:(?P<flexible>\d+))?",
            text,
        )
        if not match:
            raise TableError("expected: api NAME key:N vRANGE, or message NAME vRANGE")
        versions = Versions(int(match["first"]), int(match["last"] or match["first"]))
        flexible = int(match["flexible"]) if match["flexible"] else None

        def add_message(title: str) -> Message:
            root = Struct(snake_case(title), versions)
            self.tables.messages.append(Message(title, self.table, versions, flexible, root))
            return self.tables.messages[-1]

        if title := match["api"]:
            request, response = add_message(title + "Request"), add_message(title + "Response")
            self.api = Api(title, int(match["key"]), request, response)
            self.tables.apis.append(self.api)
            self.open_structs = []
        else:
            self.api = None
            self.open(add_message(match["message"]))

    def take_field(self, text: str) -> None:
        assert self.message
        parent = self.open_structs[-1]
        member = parse_field(text, parent.versions)
        flexible = self.message.first_flexible
        if member.tag is not None:
            if flexible is None or member.versions.first < flexible:
                raise TableError(f"{member.name} is tagged in a version that is not flexible")
            if any(other.tag is not None and other.tag >= member.tag for other in parent.fields):
                raise TableError(f"the tag of {member.name} is not above those before it")
        parent.fields.append(member)
        if member.type in FIXED_TYPES + SIZED_TYPES:
            return
        struct = self.message.nested.get(member.type)
        if struct is None:
            struct = Struct(f"{self.message.name}_{member.type}", member.versions)
            self.message.nested[member.type] = struct
            self.open_structs.append(struct)
        elif not struct.versions.covers(member.versions):
            if any(inner.versions != struct.versions for inner in struct.fields):
                raise TableError(f"the fields of {member.type} depend on where it is first used")
            _widen(struct, self.message.versions)
        member.struct = struct
        struct.is_array_item |= member.is_array
        struct.is_nullable |= bool(member.nullable) and not member.is_array
        struct.is_tagged |= member.tag is not None and not member.is_array and not member.nullable


def _widen(struct: Struct, versions: Versions) -> None:
    """Makes a struct whose fields do not vary serve more versions."""
    for member in struct.fields:
        if member.versions == struct.versions:
            member.nullable = versions if member.nullable == member.versions else member.nullable
            member.versions = versions
        if member.struct:
            _widen(member.struct, versions)
    struct.versions = versions


def read_tables(directory: Path) -> Tables:
    tables = Tables()
    for path in sorted(directory.glob("*.msg")):
        parser = _Parser(tables, path.stem)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            try:
                parser.take(line)
            except TableError as error:
                raise TableError(f"{path}:{number}: {error}") from None
    for message in tables.messages:
        for struct in message.nested.values():
            if not struct.fields:
                raise TableError(f"{message.title}: {struct.name} is no type and has no fields")
    tables.apis.sort(key=lambda api: api.key)
    return tables
