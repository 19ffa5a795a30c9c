"""Writes the headers, and the table of APIs."""

from .tables import Field, Message, Struct, Tables, snake_case

NOTICE = "/* Generated from src/wire/messages. Do not edit. */"

C_TYPES = {
    "bool": "bool",
    "int8": "int8_t",
    "int16": "int16_t",
    "int32": "int32_t",
    "int64": "int64_t",
    "float64": "double",
    "uuid": "struct uuid",
    "string": "struct bytes",
    "bytes": "struct bytes",
    "records": "struct bytes",
}


def first_flexible(message: Message) -> str:
    if message.first_flexible is None:
        return "MESSAGE_NEVER_FLEXIBLE"
    return str(message.first_flexible)


def _remark(member: Field, struct: Struct) -> str:
    notes = []
    if member.versions != struct.versions:
        notes.append(f"v{member.versions.first}-{member.versions.last}")
    if member.nullable:
        always = member.nullable == member.versions
        notes.append("nullable" if always else f"nullable from v{member.nullable.first}")
    if member.default:
        notes.append(f"default {member.default}")
    return f" /* {', '.join(notes)} */" if notes else ""


def _declare_struct(struct: Struct) -> list[str]:
    lines = [f"struct {struct.name} {{"]
    if struct.is_nullable:
        lines.append("    bool is_null;")
    for member in struct.fields:
        c_type = f"struct {member.struct.name}" if member.struct else C_TYPES[member.type]
        if member.is_array:
            is_null = " bool is_null;" if member.nullable else ""
            c_type = f"struct {{ {c_type} *items; size_t count;{is_null} }}"
        lines.append(f"    {c_type} {member.name};{_remark(member, struct)}")
    lines += ["};", f"void {struct.name}_init(struct {struct.name} *out);"]
    if struct.is_array_item:
        lines.append(
            f"struct {struct.name} *{struct.name}_array(struct arena *arena, size_t count);"
        )
    return [*lines, ""]


def messages_header(tables: Tables) -> list[str]:
    lines = [
        NOTICE,
        "/* One struct a message. wire/message.h gives the rules that they all follow. */",
        "#pragma once",
        "",
        '#include "base/uuid.h"',
        '#include "wire/message.h"',
        "",
    ]
    for message in tables.messages:
        lines.append(f"/* {message.title} v{message.versions.first}-{message.versions.last} */")
        for struct in message.structs():
            lines += _declare_struct(struct)
        lines += [f"extern const struct message_type {message.name}_type;", ""]
    return lines


def api_keys_header(tables: Tables) -> list[str]:
    keys = [f"    API_{snake_case(api.title).upper()} = {api.key}," for api in tables.apis]
    return [
        NOTICE,
        "#pragma once",
        "",
        "enum api_key {",
        *keys,
        "};",
        "",
        "/* One more than the highest key. */",
        f"enum {{ API_KEY_END = {tables.apis[-1].key + 1} }};",
    ]


def api_table(tables: Tables) -> list[str]:
    lines = [NOTICE, '#include "wire/apis.h"', '#include "wire/messages.h"', ""]
    lines.append("static const struct api_type apis[API_KEY_END] = {")
    for api in tables.apis:
        key = f"API_{snake_case(api.title).upper()}"
        versions = api.request.versions
        lines += [
            f"    [{key}] = {{",
            f"        .key = {key},",
            f'        .name = "{api.title}",',
            f"        .version_min = {versions.first},",
            f"        .version_max = {versions.last},",
            f"        .first_flexible_version = {first_flexible(api.request)},",
            f"        .request = &{api.request.name}_type,",
            f"        .response = &{api.response.name}_type,",
            "    },",
        ]
    return [
        *lines,
        "};",
        "",
        "const struct api_type *api_type_find(int key) {",
        "    return key >= 0 && key < API_KEY_END && apis[key].name ? &apis[key] : NULL;",
        "}",
    ]
