/* The templates of `topic consume --format`. */
#include "cli/plain_record.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

bool record_template_check(const char *text, struct error *err) {
    if (strchr(text, '%') == NULL) {
        return error_set(
            err, ERR_INVALID,
            "%s shows nothing of a record. Give a template such as '%%k %%v\\n', or use --json",
            QUOTED(bytes_of(text)));
    }
    for (const char *next = strpbrk(text, "%\\"); next != NULL; next = strpbrk(next + 2, "%\\")) {
        if (next[1] == '\0' || strchr(*next == '%' ? "kvsKVhtpoTd%" : "ntr0\\", next[1]) == NULL) {
            return error_set(err, ERR_INVALID, "%.2s means nothing. %s", next, TEMPLATE_HELP);
        }
    }
    return true;
}

static void write_content(const struct record_template *template, struct bytes content,
                          struct writer *out) {
    if (template->is_for_terminal) {
        terminal_escape(content, out);
    } else {
        writer_bytes(out, content);
    }
}

static void write_size(struct bytes content, struct writer *out) {
    writer_format(out, "%" PRId64, bytes_is_null(content) ? -1 : (int64_t)content.size);
}

static void write_field(const struct record_template *template, char letter,
                        const struct plain_record *record, struct writer *out) {
    switch (letter) {
    case 'k': write_content(template, record->key, out); break;
    case 's': /* As kcat has it. */
    case 'v': write_content(template, record->value, out); break;
    case 'K': write_size(record->key, out); break;
    case 'V': write_size(record->value, out); break;
    case 't': write_content(template, bytes_of(record->topic), out); break;
    case 'p': writer_format(out, "%d", record->partition); break;
    case 'o': writer_format(out, "%" PRId64, record->offset); break;
    case 'T': writer_format(out, "%" PRId64, record->timestamp_ms); break;
    case 'd': writer_format(out, "%s", TIME_TEXT(record->timestamp_ms)); break;
    case 'h':
        ARRAY_EACH(header, &record->headers) {
            if (header != record->headers.items) writer_u8(out, ',');
            write_content(template, header->key, out);
            if (!bytes_is_null(header->value)) writer_u8(out, '=');
            write_content(template, header->value, out);
        }
        break;
    default: writer_u8(out, '%');
    }
}

void record_template_write(const struct record_template *template,
                           const struct plain_record *record, struct writer *out) {
    static const char escapes[] = "ntr0\\";
    static const char meanings[] = "\n\t\r\0\\";
    for (const char *next = template->text; *next != '\0'; next++) {
        if (*next == '%') {
            write_field(template, *++next, record, out);
        } else if (*next == '\\') {
            writer_u8(out, (uint8_t)meanings[strchr(escapes, *++next) - escapes]);
        } else {
            writer_u8(out, (uint8_t)*next);
        }
    }
}
