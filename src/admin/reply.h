/* Makes the JSON values of replies. Each function returns a new reference, and takes those that it
 * is given. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

struct reply_field {
    const char *name; /* NULL ends a list of them. */
    json_t *value;
};

/* `REPLY_OBJECT({"name", reply_string(name)}, {"count", json_integer(3)})` */
#define REPLY_OBJECT(...) reply_object((const struct reply_field[]){__VA_ARGS__, {0}})
json_t *reply_object(const struct reply_field *fields);

void reply_set(json_t *object, const char *name, json_t *value);
void reply_append(json_t *array, json_t *value);

/* Null gives null. In text that is not UTF-8, each byte outside ASCII becomes U+FFFD. */
json_t *reply_text(struct bytes text);
static inline json_t *reply_string(const char *text) {
    return reply_text(bytes_of(text));
}

static inline json_t *reply_size(uint64_t size) {
    return json_integer((json_int_t)MIN(size, (uint64_t)INT64_MAX));
}

/* Null if `number` is negative. */
static inline json_t *reply_if_known(int64_t number) {
    return number < 0 ? json_null() : json_integer(number);
}

/* The schema `Bytes`, with at most `size_max` of them. */
json_t *reply_bytes(struct bytes bytes, size_t size_max);

/* The schema `Ref`: `name` as a segment of a path. */
json_t *reply_ref(struct bytes name);
