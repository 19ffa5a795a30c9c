"""Writes the functions of each struct, in terms of the primitives of wire/field.h."""

from .declarations import NOTICE, first_flexible
from .tables import FIXED_TYPES, SIZED_TYPES, Field, Message, Struct, Versions

WIRE_BYTES = {"bool": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8, "float64": 8, "uuid": 16}


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def block(heading: str, body: list[str]) -> list[str]:
    return [f"{heading} {{", *indent(body), "}"]


def _function(signature: str, body: list[str]) -> list[str]:
    return [*block(signature, body), ""]


def _test(versions: Versions, within: Versions, codec: str) -> list[str]:
    """Gives the conditions that, all together, select `versions` out of `within`."""
    tests = []
    if versions.first > within.first:
        tests.append(f"{codec}->version >= {versions.first}")
    if versions.last < within.last:
        tests.append(f"{codec}->version <= {versions.last}")
    return tests


def _when(tests: list[str], body: list[str]) -> list[str]:
    return block(f"if ({' && '.join(tests)})", body) if tests else body


def _may_be_null(member: Field, codec: str) -> str:
    if not member.nullable:
        return "false"
    return " && ".join(_test(member.nullable, member.versions, codec)) or "true"


def _default(member: Field) -> str:
    if member.type == "int64" and member.default:
        return f"INT64_C({member.default})"
    return member.default or "0"


def _init(struct: Struct) -> list[str]:
    body = ["memset(out, 0, sizeof *out);"]
    for member in struct.fields:
        place = f"out->{member.name}"
        if member.struct and not member.is_array:
            body.append(f"{member.struct.name}_init(&{place});")
        if member.struct or member.is_array:
            if member.default == "null":
                body.append(f"{place}.is_null = true;")
        elif member.type in SIZED_TYPES:
            if member.default != "null":
                body.append(f"{place} = field_empty();")
        elif member.default:
            body.append(f"{place} = {_default(member)};")
    return _function(f"void {struct.name}_init(struct {struct.name} *out)", body)


def _array(struct: Struct) -> list[str]:
    name = struct.name
    return _function(
        f"struct {name} *{name}_array(struct arena *arena, size_t count)",
        [
            f"struct {name} *items = ARENA_ARRAY(arena, struct {name}, count);",
            f"for (size_t i = 0; i < count; i++) {name}_init(&items[i]);",
            "return items;",
        ],
    )


def _is_set(member: Field) -> str:
    """Gives the condition that a field differs from its default."""
    place = f"in->{member.name}"
    is_null_by_default = member.default == "null"
    if member.is_array:
        if is_null_by_default:
            return f"!{place}.is_null"
        return f"({place}.is_null || {place}.count)" if member.nullable else f"{place}.count != 0"
    if member.struct:
        if is_null_by_default:
            return f"!{place}.is_null"
        return f"is_set_{member.struct.name}(&{place})"
    if member.type in SIZED_TYPES:
        return f"{place}.data != NULL" if is_null_by_default else f"{place}.size != 0"
    if member.type == "uuid":
        return f"!uuid_is_zero({place})"
    return f"{place} != {_default(member)}"


def _is_set_function(struct: Struct) -> list[str]:
    return _function(
        f"static bool is_set_{struct.name}(const struct {struct.name} *in)",
        [f"return {' || '.join(_is_set(member) for member in struct.fields)};"],
    )


def _sized_kind(member: Field) -> str:
    return "classic_string" if member.is_classic else member.type


def _decode_value(member: Field, place: str, may_be_null: str) -> str:
    if member.struct:
        return f"decode_{member.struct.name}(in, &{place});"
    if member.type in FIXED_TYPES:
        return f"{place} = field_read_{member.type}(in);"
    return f'{place} = field_read_{_sized_kind(member)}(in, "{member.name}", {may_be_null});'


def _decode_field(member: Field) -> list[str]:
    place = f"out->{member.name}"
    may_be_null = _may_be_null(member, "in")
    if not member.is_array:
        value = _decode_value(member, place, may_be_null)
        if member.struct and member.nullable:
            # Kafka marks a null with -1, but with 0 inside a tagged field.
            test = "< 0" if member.tag is None else "<= 0"
            return [
                f"{place}.is_null = field_read_int8(in) {test};",
                f"if (!{place}.is_null) {value}",
            ]
        return [value]
    item_bytes_min = WIRE_BYTES.get(member.type, 1)
    lines = [
        f'array = field_read_array(in, "{member.name}", {may_be_null}, {item_bytes_min}, '
        f"sizeof *{place}.items);",
        f"{place}.items = array.items;",
        f"{place}.count = array.count;",
    ]
    if member.nullable:
        lines.append(f"{place}.is_null = array.is_null;")
    item = _decode_value(member, f"{place}.items[i]", "false")
    return [*lines, f"for (size_t i = 0; i < {place}.count; i++) {item}"]


def _decode_tags(struct: Struct) -> list[str]:
    tagged = [member for member in struct.fields if member.tag is not None]
    if not tagged:
        return ["field_skip_tags(in);"]
    body = ["struct field_tag tag = field_enter_tag(in);"]
    for member in tagged:
        tests = [f"tag.number == {member.tag}", *_test(member.versions, struct.versions, "in")]
        body += _when(tests, _decode_field(member))
    body.append("field_leave_tag(in, &tag);")
    return block("for (size_t left = field_read_tag_count(in); left > 0; left--)", body)


def _decode(struct: Struct) -> list[str]:
    body = [f"{struct.name}_init(out);"]
    if any(member.is_array for member in struct.fields):
        body.insert(0, "struct field_array array;")
    for member in struct.fields:
        if member.tag is None:
            body += _when(_test(member.versions, struct.versions, "in"), _decode_field(member))
    return _function(
        f"static void decode_{struct.name}(struct decoder *in, struct {struct.name} *out)",
        body + _decode_tags(struct),
    )


def _encode_value(member: Field, place: str, may_be_null: str) -> str:
    if member.struct:
        return f"encode_{member.struct.name}(out, &{place});"
    if member.type in FIXED_TYPES:
        return f"field_write_{member.type}(out, {place});"
    return f"field_write_{_sized_kind(member)}(out, {place}, {may_be_null});"


def _encode_field(member: Field) -> list[str]:
    place = f"in->{member.name}"
    may_be_null = _may_be_null(member, "out")
    if not member.is_array:
        value = _encode_value(member, place, may_be_null)
        if member.struct and member.nullable:
            return [
                f"field_write_int8(out, {place}.is_null ? -1 : 1);",
                f"if (!{place}.is_null) {value}",
            ]
        return [value]
    item = _encode_value(member, f"{place}.items[i]", "false")
    lines = [
        f"field_write_count(out, {place}.count);",
        f"for (size_t i = 0; i < {place}.count; i++) {item}",
    ]
    if not member.nullable:
        return lines
    null = [f"field_write_null_array(out, {may_be_null});"]
    return [f"if ({place}.is_null) {{", *indent(null), "} else {", *indent(lines), "}"]


def _encode_tags(struct: Struct) -> list[str]:
    tagged = [member for member in struct.fields if member.tag is not None]
    if not tagged:
        return ["field_write_tag_count(out, 0);"]
    lines = []
    for member in tagged:
        tests = [*_test(member.versions, struct.versions, "out"), _is_set(member)]
        lines.append(f"bool has_{member.name} = {' && '.join(tests)};")
    count = " + ".join(f"(size_t)has_{member.name}" for member in tagged)
    lines.append(f"field_write_tag_count(out, {count});")
    for member in tagged:
        body = [
            "struct field_tag_value value;",
            "field_begin_tag(out, &value);",
            *_encode_field(member),
            f"field_end_tag(out, &value, {member.tag});",
        ]
        lines += _when([f"has_{member.name}"], body)
    return lines


def _encode(struct: Struct) -> list[str]:
    body = []
    for member in struct.fields:
        if member.tag is None:
            body += _when(_test(member.versions, struct.versions, "out"), _encode_field(member))
    return _function(
        f"static void encode_{struct.name}(struct encoder *out, const struct {struct.name} *in)",
        body + _encode_tags(struct),
    )


def _message_type(message: Message) -> list[str]:
    name = message.name
    return [
        f"static void init_any_{name}(void *out) {{ {name}_init(out); }}",
        f"static void decode_any_{name}(struct decoder *in, void *out) "
        f"{{ decode_{name}(in, out); }}",
        f"static void encode_any_{name}(struct encoder *out, const void *in) "
        f"{{ encode_{name}(out, in); }}",
        "",
        f"const struct message_type {name}_type = {{",
        f'    .name = "{message.title}",',
        f"    .size = sizeof(struct {name}),",
        f"    .version_min = {message.versions.first},",
        f"    .version_max = {message.versions.last},",
        f"    .first_flexible_version = {first_flexible(message)},",
        f"    .init = init_any_{name},",
        f"    .decode = decode_any_{name},",
        f"    .encode = encode_any_{name},",
        "};",
        "",
    ]


def codecs_source(messages: list[Message]) -> list[str]:
    lines = [NOTICE, '#include "wire/field.h"', '#include "wire/messages.h"', ""]
    for message in messages:
        for struct in message.structs():
            lines += _init(struct)
            lines += _array(struct) if struct.is_array_item else []
            lines += _is_set_function(struct) if struct.is_tagged else []
            lines += _decode(struct) + _encode(struct)
        lines += _message_type(message)
    return lines
