"""Writes functions that print each message as JSON, so that tests can compare every value."""

from .codecs import block
from .declarations import NOTICE
from .tables import Field, Struct, Tables


def _print_field(member: Field) -> list[str]:
    place = f"in->{member.name}"

    def value(where: str) -> str:
        if member.struct:
            return f"print_{member.struct.name}(out, &{where});"
        return f"print_{member.type}(out, {where});"

    lines = [value(place)]
    if member.is_array:
        item = ["if (i > 0) fputc(',', out);", value(f"{place}.items[i]")]
        loop = block(f"for (size_t i = 0; i < {place}.count; i++)", item)
        lines = ["fputc('[', out);", *loop, "fputc(']', out);"]
    if member.nullable and (member.is_array or member.struct):
        return block(f'if ({place}.is_null) fputs("null", out); else', lines)
    return lines


def _print_struct(struct: Struct) -> list[str]:
    body = [f"const struct {struct.name} *in = value;"]
    for index, member in enumerate(struct.fields):
        opening = "," if index else "{"
        body += [f'fputs("{opening}\\"{member.name}\\":", out);', *_print_field(member)]
    body.append("fputc('}', out);")
    return [*block(f"static void print_{struct.name}(FILE *out, const void *value)", body), ""]


def printers_source(tables: Tables) -> list[str]:
    lines = [NOTICE, '#include "codec/printers.h"', '#include "wire/messages.h"', ""]
    for message in tables.messages:
        for struct in message.structs():
            lines += _print_struct(struct)
    return [
        *lines,
        "const struct printer printers[] = {",
        *(f"    {{&{message.name}_type, print_{message.name}}}," for message in tables.messages),
        "};",
        f"const size_t printer_count = {len(tables.messages)};",
    ]
