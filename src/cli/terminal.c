#include "cli/terminal.h"

#include "base/utf8.h"
#include "cli/progress.h"

#include <stdarg.h>
#include <unistd.h>
#include <wchar.h>

enum { NOT_UTF8 = -1 };

static FILE *print_stream;

/* Takes one character off the front of `text`, which is not empty, or else one invalid byte. */
static int32_t take_character(struct bytes *text) {
    const uint8_t *data = text->data;
    size_t size = data[0] < 0x80 ? 1 : data[0] < 0xe0 ? 2 : data[0] < 0xf0 ? 3 : 4;
    int32_t code = size == 1 ? data[0] : data[0] & (0x7f >> size);
    bool is_valid = size <= text->size && (size == 1 || (data[0] >= 0xc2 && data[0] <= 0xf4));
    for (size_t i = 1; is_valid && i < size; i++) {
        is_valid = (data[i] & 0xc0) == 0x80;
        code = code << 6 | (data[i] & 0x3f);
    }
    if (size == 3) is_valid = is_valid && code >= 0x800 && (code < 0xd800 || code > 0xdfff);
    if (size == 4) is_valid = is_valid && code >= 0x10000 && code <= 0x10ffff;
    *text = bytes_from(*text, is_valid ? size : 1);
    return is_valid ? code : NOT_UTF8;
}

/* Tells whether the character that has just been taken, from `start` to `rest`, may be shown. */
static bool is_printable(const uint8_t *start, struct bytes rest) {
    return utf8_printable_bytes(bytes_at(start, (size_t)(rest.data - start))) > 0;
}

static bool write_short_escape(int32_t code, struct writer *out) {
    if (code != '\n' && code != '\r' && code != '\t') return false;
    writer_format(out, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
    return true;
}

bool terminal_is_utf8(struct bytes text) {
    while (text.size > 0) {
        if (take_character(&text) == NOT_UTF8) return false;
    }
    return true;
}

void terminal_escape(struct bytes text, struct writer *out) {
    while (text.size > 0) {
        const uint8_t *start = text.data;
        int32_t code = take_character(&text);
        if (is_printable(start, text)) {
            writer_bytes(out, bytes_at(start, (size_t)(text.data - start)));
        } else if (code >= 0x80) {
            writer_format(out, "\\u%04x", (unsigned)code);
        } else if (!write_short_escape(code, out)) {
            writer_format(out, "\\x%02x", *start);
        }
    }
}

const char *terminal_safe(struct bytes text, struct arena *arena) {
    AUTO(writer) escaped = {0};
    terminal_escape(text, &escaped);
    return escaped.size == 0 ? "" : (const char *)arena_copy(arena, writer_result(&escaped)).data;
}

size_t terminal_width(const char *text) {
    size_t width = 0;
    for (struct bytes rest = bytes_of(text); rest.size > 0;) {
        int columns = wcwidth(take_character(&rest));
        width += columns < 0 ? 1 : (size_t)columns;
    }
    return width;
}

void terminal_quote_json(struct bytes text, struct writer *out) {
    writer_u8(out, '"');
    while (text.size > 0) {
        const uint8_t *start = text.data;
        int32_t code = take_character(&text);
        if (code == '"' || code == '\\') writer_u8(out, '\\');
        if (is_printable(start, text)) {
            writer_bytes(out, bytes_at(start, (size_t)(text.data - start)));
        } else if (!write_short_escape(code, out)) {
            writer_format(out, "\\u%04x", code == NOT_UTF8 ? 0xfffd : (unsigned)code);
        }
    }
    writer_u8(out, '"');
}

json_t *terminal_json_text(struct bytes text) {
    if (bytes_is_null(text)) return json_null();
    AUTO(writer) quoted = {0};
    terminal_quote_json(text, &quoted);
    return json_loadb((const char *)quoted.data, quoted.size, JSON_DECODE_ANY | JSON_ALLOW_NUL,
                      NULL);
}

static void write_out(FILE *stream, const struct writer *text) {
    progress_erase();
    if (stream == stderr) fflush(stdout); /* Keeps their order where both go to one place. */
    fwrite(text->data, 1, text->size, stream);
}

void terminal_print_json(const json_t *value) {
    size_t layout = isatty(STDOUT_FILENO) ? JSON_INDENT(2) : JSON_COMPACT;
    AUTO_FREE char *dumped = json_dumps(value, layout | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    CHECK(dumped != NULL);
    /* jansson escapes only what JSON demands. The rest can stand nowhere but in a string. */
    AUTO(writer) out = {0};
    for (struct bytes rest = bytes_of(dumped); rest.size > 0;) {
        const uint8_t *start = rest.data;
        int32_t code = take_character(&rest);
        if (code >= 0x7f && !is_printable(start, rest)) {
            writer_format(&out, "\\u%04x", (unsigned)code);
        } else {
            writer_bytes(&out, bytes_at(start, (size_t)(rest.data - start)));
        }
    }
    writer_u8(&out, '\n');
    write_out(stdout, &out);
}

__attribute__((format(printf, 3, 0))) static void
print_lines(FILE *stream, const char *prefix, const char *format, va_list arguments) {
    AUTO_FREE char *text = NULL;
    CHECK(vasprintf(&text, format, arguments) >= 0);
    AUTO(writer) out = {0};
    writer_bytes(&out, bytes_of(prefix));
    for (const char *line = text;; line++) {
        size_t size = strcspn(line, "\n");
        terminal_escape(bytes_at(line, size), &out);
        writer_u8(&out, '\n');
        line += size;
        if (*line == '\0') break;
    }
    write_out(stream, &out);
}

void terminal_print_to(FILE *stream) {
    print_stream = stream;
}

void terminal_print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_lines(print_stream == NULL ? stdout : print_stream, "", format, arguments);
    va_end(arguments);
}

void terminal_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_lines(stderr, "", format, arguments);
    va_end(arguments);
}

void terminal_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_lines(stderr, "Warning: ", format, arguments);
    va_end(arguments);
}
