#include "auth/audit_line.h"

#include "base/utf8.h"

#include <jansson.h>
#include <stdio.h>
#include <time.h>

enum { TEXT_BYTES_MAX = 1024 };

/* A byte that is no part of a character becomes "?". Controls stay, and the dump escapes them. */
static void put_text(json_t *line, const char *name, struct bytes text) {
    if (bytes_is_null(text)) return;
    AUTO(writer) clean = {0};
    writer_reserve(&clean, 1);
    while (text.size > 0 && clean.size < TEXT_BYTES_MAX) {
        size_t size = text.data[0] < 0x7f ? 1 : utf8_printable_bytes(text);
        writer_bytes(&clean, size == 0 ? BYTES_LITERAL("?") : bytes_slice(text, 0, size));
        text = bytes_from(text, MAX(size, 1));
    }
    if (text.size > 0) writer_bytes(&clean, BYTES_LITERAL("..."));
    json_object_set_new(line, name, json_stringn((const char *)clean.data, clean.size));
}

static json_t *begin(int64_t wall_ms, const char *kind) {
    time_t seconds = wall_ms / 1000;
    struct tm calendar;
    char text[64];
    size_t size = strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &calendar));
    snprintf(text + size, sizeof text - size, ".%03dZ", (int)(wall_ms % 1000));
    json_t *line = json_pack("{ssss}", "time", text, "event", kind);
    CHECK(line != NULL);
    return line;
}

static int take_piece(const char *piece, size_t size, void *out) {
    writer_bytes(out, bytes_at(piece, size));
    return 0;
}

static void end(json_t *line, struct writer *out) {
    CHECK(json_dump_callback(line, take_piece, out, JSON_COMPACT | JSON_ENSURE_ASCII) == 0);
    writer_u8(out, '\n');
    json_decref(line);
}

void audit_line_of_event(int64_t wall_ms, const char *kind, const struct requester *requester,
                         const struct audit_event *event, struct writer *out) {
    json_t *line = begin(wall_ms, kind);
    put_text(line, "principal", bytes_of(requester->principal));
    put_text(line, "host", bytes_of(requester->host));
    put_text(line, "client_id", requester->client_id);
    put_text(line, "action", bytes_of(requester->action));
    put_text(line, "operation", bytes_of(acl_operation_names[event->operation]));
    put_text(line, "resource_type", bytes_of(acl_resource_names[event->resource]));
    put_text(line, "resource_name", event->name);
    put_text(line, "detail", bytes_of(event->detail));
    end(line, out);
}

void audit_line_of_skipped(int64_t wall_ms, uint64_t count, struct writer *out) {
    json_t *line = begin(wall_ms, "skipped");
    json_object_set_new(line, "count", json_integer((json_int_t)count));
    end(line, out);
}
