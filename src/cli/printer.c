#include "cli/printer.h"

#include <errno.h>
#include <unistd.h>

static const char *template_with_key(const char *separator, struct arena *arena) {
    if (strcmp(separator, "\\t") == 0) separator = "\t";
    AUTO(writer) text = {0};
    writer_format(&text, "%%k");
    for (const char *next = separator; *next != '\0'; next++) {
        if (*next == '%' || *next == '\\') writer_u8(&text, (uint8_t)*next);
        writer_u8(&text, (uint8_t)*next);
    }
    writer_format(&text, "%%v\n");
    return (const char *)arena_copy(arena, writer_result(&text)).data;
}

bool printer_init(struct invocation *call, struct printer *out, struct error *err) {
    if (!invocation_at_most_one(call, CHOICES("--json", "--format", "--key-separator"), err)) {
        return false;
    }
    if (call->is_json) return true;
    const char *text =
        invocation_has(call, "--format") ? invocation_text(call, "--format") : "%v\n";
    const char *separator = invocation_text(call, "--key-separator");
    if (separator != NULL) text = template_with_key(separator, &call->arena);
    out->template = (struct record_template){text, isatty(STDOUT_FILENO)};
    return record_template_check(text, err) || error_wrap(err, "--format");
}

void printer_add(struct printer *printer, const struct plain_record *record) {
    if (printer->template.text == NULL) {
        record_json_write(record, &printer->pending);
    } else {
        record_template_write(&printer->template, record, &printer->pending);
    }
}

bool printer_flush(struct printer *printer, struct error *err) {
    struct bytes rest = writer_result(&printer->pending);
    while (rest.size > 0 && !printer->has_lost_reader) {
        ssize_t size = write(STDOUT_FILENO, rest.data, rest.size);
        if (size >= 0) {
            rest = bytes_from(rest, (size_t)size);
        } else if (errno == EPIPE) {
            printer->has_lost_reader = true;
        } else if (errno != EINTR) {
            return error_set(err, ERR_IO, "cannot write the output: %m");
        }
    }
    writer_clear(&printer->pending);
    return true;
}
