/* A borrowed run of bytes. Where a format has nulls, `data == NULL` is null, and empty is not. */
#pragma once

#include "base/check.h"

#include <string.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

#define BYTES_LITERAL(text) ((struct bytes){(const uint8_t *)"" text, sizeof(text) - 1})

static inline struct bytes bytes_at(const void *data, size_t size) {
    return (struct bytes){data, size};
}

/* NULL gives null. */
static inline struct bytes bytes_of(const char *text) {
    return bytes_at(text, text == NULL ? 0 : strlen(text));
}

static inline bool bytes_is_null(struct bytes bytes) {
    return bytes.data == NULL;
}

/* Null equals empty here. */
static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline struct bytes bytes_slice(struct bytes bytes, size_t pos, size_t size) {
    CHECK(pos <= bytes.size && size <= bytes.size - pos);
    return bytes_at(pos == 0 ? bytes.data : bytes.data + pos, size);
}

static inline struct bytes bytes_from(struct bytes bytes, size_t pos) {
    return bytes_slice(bytes, pos, bytes.size - pos);
}

int bytes_compare(struct bytes a, struct bytes b);

/* A heap copy, with a NUL after its end. Null stays null. Release it with bytes_free. */
struct bytes bytes_copy(struct bytes bytes);
void bytes_free(struct bytes *bytes);

/* Makes `*owned` a heap copy of `value`, and frees what it was. True if that changed it. */
bool bytes_assign(struct bytes *owned, struct bytes value);

/* Users' text, made safe for a log line or message: in double quotes, with anything but printable
 * ASCII escaped, and cut short if long. Use as `logger_info("group %s", QUOTED(id))`. */
struct quoted {
    char text[272];
};
const char *bytes_quote(struct bytes bytes, struct quoted *out);
#define QUOTED(bytes) bytes_quote(bytes, &(struct quoted){{0}})
