/* Named, typed values that are given as text. A table of `struct setting` describes the fields of
 * a plain struct. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/writer.h"

/* Each gives the type of the field, and then what the text may be. */
enum setting_type {
    SETTING_BOOLEAN, /* bool: true or false, in any case. */
    SETTING_INT,     /* int32_t, from `least` to `most`. */
    SETTING_LONG,    /* int64_t, from `least` to `most`. */
    SETTING_DOUBLE,  /* double, from `least` to `most`. */
    SETTING_STRING,  /* const char *. */
    SETTING_CHOICE,  /* An enum: the index of one of `choices`. */
    SETTING_CHOICES, /* unsigned: a list of `choices`, as a bit for each index. */
    SETTING_LIST,    /* const char *: any items, with commas between them. */
};

enum { SETTING_TEXT_BYTES_MAX = INT16_MAX };

/* The `pos` of a setting that is checked, but has no field. */
#define SETTING_NO_FIELD SIZE_MAX

struct setting {
    const char *name;
    enum setting_type type;
    size_t pos;               /* Of its field. */
    const char *default_text; /* NULL leaves the field zeroed. */
    int64_t least, most;
    const char *const *choices; /* Ends with NULL. */
    bool has_units;             /* A number of bytes, which may end in KiB, MiB, GiB or TiB. */
    bool is_secret;             /* A string that is never shown. It has no `check`. */
    bool (*check)(struct bytes text, struct error *err); /* A further rule, or NULL. */
    const char *help;
};

/* Parses `text`, less the spaces around it, into its field of `target`, which may be NULL to check
 * only. Strings are copied to `arena`. Fails with ERR_INVALID, and says what is allowed. */
MUST_USE bool setting_parse(const struct setting *setting, struct bytes text, struct arena *arena,
                            void *target, struct error *err);

/* The plain form of a valid `text`: no spaces or units, and booleans in lower case. */
const char *setting_normalize(const struct setting *setting, struct bytes text,
                              struct arena *arena);

/* Says what is allowed, such as "a whole number from 1 to 9". */
void setting_write_allowed(const struct setting *setting, struct writer *out);

struct bytes setting_trim(struct bytes text);

/* Takes the quotes and any comment off a value in a file. Outside quotes, a comment starts after a
 * space. False if the quotes do not enclose the whole value. */
MUST_USE bool setting_unwrap(const char *text, struct bytes *out);

/* Walks the items of a list, each trimmed. Blank text has none. */
struct setting_items {
    struct bytes rest;
    bool has_more;
};

struct setting_items setting_items_of(struct bytes list);
MUST_USE bool setting_items_next(struct setting_items *items, struct bytes *out);
