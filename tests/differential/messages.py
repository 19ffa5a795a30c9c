"""Messages as dicts, laid out by Varve's own tables.

kafka-python, which the client tests use, lacks the consumer protocol and the newest versions of
some requests. An error in the tables cannot hide here, since Kafka reads and writes the same bytes.
"""

import functools
import struct
import uuid

from tools.toolbox import ROOT
from tools.wiregen.tables import read_tables

APIS = {api.title: api for api in read_tables(ROOT / "src/wire/messages").apis}
NO_ID = uuid.UUID(int=0)

_FORMATS = {"bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q", "float64": "d"}
_NUMBERS = {name: struct.Struct(f">{code}") for name, code in _FORMATS.items()}
_EMPTY = {"uuid": NO_ID, "string": "", "bytes": b"", "records": b"", "bool": False}
_WORDS = {"null": None, "true": True}


def _default(field):
    if field.default is not None:
        return _WORDS[field.default] if field.default in _WORDS else int(field.default)
    if field.is_array:
        return []
    return {} if field.struct else _EMPTY.get(field.type, 0)


def _varint(number):
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


class _Layout:
    """One version of one struct."""

    def __init__(self, table, version, is_flexible):
        self.is_flexible = is_flexible
        self.known = {each.name for each in table.fields}
        fields = [f for f in table.fields if f.versions.first <= version <= f.versions.last]
        self.plain = [each for each in fields if each.tag is None]
        self.tagged = {each.tag: each for each in fields if each.tag is not None}
        self.inner = {f.name: _Layout(f.struct, version, is_flexible) for f in fields if f.struct}
        self.defaults = {each.name: _default(each) for each in fields}

    def complete(self, values):
        assert values.keys() <= self.known, f"no such fields: {values.keys() - self.known}"
        whole = {name: values.get(name, default) for name, default in self.defaults.items()}
        for name, layout in self.inner.items():
            if isinstance(whole[name], list):
                whole[name] = [layout.complete(each) for each in whole[name]]
            elif whole[name] is not None:
                whole[name] = layout.complete(whole[name])
        return whole

    def write(self, values, translate):
        parts = [self._write_field(f, values[f.name], translate) for f in self.plain]
        if self.is_flexible:
            unset = self.complete({}) if self.tagged else {}
            given = [f for f in self.tagged.values() if values[f.name] != unset[f.name]]
            parts.append(_varint(len(given)))
            for field in given:
                data = self._write_field(field, values[field.name], translate)
                parts += [_varint(field.tag), _varint(len(data)), data]
        return b"".join(parts)

    def _write_length(self, value, width):
        length = -1 if value is None else len(value)
        return _varint(length + 1) if self.is_flexible else _NUMBERS[width].pack(length)

    def _write_field(self, field, value, translate):
        if not field.is_array:
            return self._write_item(field, value, translate)
        items = (self._write_item(field, each, translate) for each in value or ())
        return self._write_length(value, "int32") + b"".join(items)

    def _write_item(self, field, value, translate):
        if field.struct:
            if value is None:
                return b"\xff"
            mark = b"\x01" if field.nullable and not field.is_array else b""
            return mark + self.inner[field.name].write(value, translate)
        value = translate(field.name, value)
        if field.type in _NUMBERS:
            return _NUMBERS[field.type].pack(value)
        if field.type == "uuid":
            return value.bytes
        data = value.encode() if isinstance(value, str) else value
        width = "int16" if field.type == "string" else "int32"
        return self._write_length(data, width) + (data or b"")

    def read(self, source):
        values = {each.name: self._read_field(each, source) for each in self.plain}
        for field in self.tagged.values():
            default, layout = self.defaults[field.name], self.inner.get(field.name)
            values[field.name] = layout.complete({}) if default == {} else default
        for _ in range(source.varint() if self.is_flexible else 0):
            field, _size = self.tagged[source.varint()], source.varint()
            values[field.name] = self._read_field(field, source)
        return values

    def _read_length(self, field, source, width):
        length = source.varint() - 1 if self.is_flexible else source.number(width)
        assert length >= 0 or field.nullable, f"{field.name} cannot be null"
        return length

    def _read_field(self, field, source):
        if not field.is_array:
            return self._read_item(field, source)
        count = self._read_length(field, source, "int32")
        return None if count < 0 else [self._read_item(field, source) for _ in range(count)]

    def _read_item(self, field, source):
        if field.type in _NUMBERS:
            return source.number(field.type)
        if field.struct:
            is_null = field.nullable and not field.is_array and source.number("int8") < 0
            return None if is_null else self.inner[field.name].read(source)
        if field.type == "uuid":
            return uuid.UUID(bytes=source.take(16))
        is_text = field.type == "string"
        if (size := self._read_length(field, source, "int16" if is_text else "int32")) < 0:
            return None
        return source.take(size).decode() if is_text else source.take(size)


class _Source:
    def __init__(self, data, pos):
        self.data, self.pos = data, pos

    def take(self, size):
        self.pos += size
        return self.data[self.pos - size : self.pos]

    def number(self, kind):
        layout = _NUMBERS[kind]
        self.pos += layout.size
        return layout.unpack_from(self.data, self.pos - layout.size)[0]

    def varint(self):
        number = shift = 0
        while (byte := self.take(1)[0]) & 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
        return number | byte << shift


@functools.cache
def _layout(api, version, part):
    message = getattr(APIS[api], part)
    is_flexible = message.first_flexible is not None and version >= message.first_flexible
    return _Layout(message.root, version, is_flexible)


def complete_request(api, version, fields):
    """Drops the fields that the version lacks, and gives the missing ones their defaults."""
    return _layout(api, version, "request").complete(fields)


def encode_request(api, version, request, translate=lambda _name, value: value):
    """Returns the frame of a complete request. Each plain value goes through `translate`."""
    layout = _layout(api, version, "request")
    header = struct.pack(">hhih4s", APIS[api].key, version, 0, 4, b"diff")
    data = header + (b"\0" if layout.is_flexible else b"") + layout.write(request, translate)
    return struct.pack(">i", len(data)) + data


def decode_response(api, version, frame):
    layout = _layout(api, version, "response")
    source = _Source(frame, 5 if layout.is_flexible and api != "ApiVersions" else 4)
    response = layout.read(source)
    assert source.pos == len(frame), f"{api} v{version} has bytes left over"
    return response
