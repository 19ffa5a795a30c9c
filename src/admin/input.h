/* Reads the fields of a JSON object, or the parameters of a query. Like a `struct reader`, it has a
 * sticky failure, which is its call's: a bad field gives its fallback, and input_check tells.
 *
 * A null counts as absent. What is returned lasts as long as the call. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

struct admin_call;

enum { INPUT_FIELD_COUNT_MAX = 16, INPUT_TEXT_BYTES_MAX = INT16_MAX };

struct input {
    struct admin_call *call;
    json_t *object;     /* NULL is empty. */
    const char *prefix; /* Of its fields' names in messages, such as "records[2].". Or NULL. */
    bool is_query;      /* Its values are all strings, which stand for numbers and lists too. */
    bool is_checked;
    const char *asked[INPUT_FIELD_COUNT_MAX];
    size_t asked_count;
};

/* These fill the call's `query` and `body`. `text` may be NULL, and `body` empty. */
MUST_USE bool input_parse_query(struct admin_call *call, const char *text);
MUST_USE bool input_parse_body(struct admin_call *call, struct bytes body);

/* False if the call has failed. A field that was never asked for is a failure that goes before all
 * others, since it is the likely reason why another is missing. */
MUST_USE bool input_check(struct input *in);

json_t *input_value(struct input *in, const char *name); /* Borrowed. NULL if it is absent. */
bool input_is_null(struct input *in, const char *name);  /* True only if it is present. */

/* Fails if the field is absent. Returns `name`: `input_text(in, input_required(in, "name"))`. */
const char *input_required(struct input *in, const char *name);

/* Which of `names`, a list that ends with NULL, is present, or -1. Fails if several are, and the
 * second also if none is. */
int input_at_most_one(struct input *in, const char *const *names);
int input_one_of(struct input *in, const char *const *names);

bool input_flag(struct input *in, const char *name);
int64_t input_integer(struct input *in, const char *name, int64_t least, int64_t most,
                      int64_t fallback);

/* `text` must have a NUL after its end. */
MUST_USE bool input_parse_integer(struct bytes text, int64_t *out);

/* Null if it is absent. It has a NUL after its end, and none inside. */
struct bytes input_text(struct input *in, const char *name);

/* The schema `BytesIn`. */
struct bytes input_bytes(struct input *in, const char *name);

/* The index in `choices`, which ends with NULL. */
int input_choice(struct input *in, const char *name, const char *const *choices, int fallback);

/* Lists. One that is present must not be empty, so that a script's empty list never means "all". */
struct input_numbers {
    int32_t *items;
    size_t count;
};

struct input_texts {
    struct bytes *items;
    size_t count;
};

struct input_numbers input_numbers(struct input *in, const char *name);
struct input_texts input_texts(struct input *in, const char *name);

/* For a list of objects. Read each with input_item, and input_check it. */
size_t input_count(struct input *in, const char *name, size_t count_max);
struct input input_item(struct input *in, const char *name, size_t index);
