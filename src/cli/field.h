/* Reads the admin API's replies. A field that is null or missing reads as "", -1 or false. */
#pragma once

#include "base/arena.h"

#include <jansson.h>

const char *field_text(const json_t *object, const char *name);
struct bytes field_bytes(const json_t *object, const char *name); /* It may hold a NUL. */
int64_t field_number(const json_t *object, const char *name);
bool field_is_true(const json_t *object, const char *name);
bool field_is_null(const json_t *object, const char *name);

/* The items of an array, escaped for a terminal and with commas between them. Runs of whole
 * numbers are shortened, as in "0-3, 7". */
const char *field_join(const json_t *object, const char *name, struct arena *arena);

/* A `break` does not leave these loops. */
// NOLINTBEGIN(bugprone-macro-parentheses): a declaration.
#define ITEMS_EACH(item, array)                                                                    \
    for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index++)           \
        for (json_t *item = json_array_get(array, item##_index); item != NULL; item = NULL)
// NOLINTEND(bugprone-macro-parentheses)
#define FIELD_EACH(item, object, name) ITEMS_EACH(item, json_object_get(object, name))
