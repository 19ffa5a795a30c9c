/* A record as the commands read and print it: through a template, or as a line of JSON. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/writer.h"

struct plain_header {
    struct bytes key, value;
};

/* It borrows all its bytes. A number that is not known is -1. */
struct plain_record {
    const char *topic;
    int32_t partition;
    int64_t offset, timestamp_ms;
    struct bytes key, value;
    ARRAY(struct plain_header) headers;
};

static inline void plain_record_cleanup(struct plain_record *record) {
    ARRAY_DEINIT(&record->headers);
}

#define TEMPLATE_HELP                                                                              \
    "In a TEMPLATE, %k is the key, %v the value, %K and %V their sizes, %h the headers, %t the "   \
    "topic, %p the partition, %o the offset, %T the timestamp in milliseconds and %d the same as " \
    "a date. It also knows %%, \\n, \\t, \\r, \\0 and \\\\."

struct record_template {
    const char *text;
    bool is_for_terminal; /* Keys, values and headers are then escaped. */
};

MUST_USE bool record_template_check(const char *text, struct error *err);
void record_template_write(const struct record_template *template,
                           const struct plain_record *record, struct writer *out);

/* One line, with its newline. Bytes that are not UTF-8 also go in a field named NAME_base64. */
void record_json_write(const struct plain_record *record, struct writer *out);

/* Reads what record_json_write writes, into a record that holds the defaults. A key or value that
 * is neither a string nor null is taken as it is written. `out` borrows from `line` and `arena`. */
MUST_USE bool record_json_read(struct bytes line, struct arena *arena, struct plain_record *out,
                               struct error *err);
