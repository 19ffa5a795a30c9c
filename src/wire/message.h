/* Decodes and encodes the structs of wire/messages.h, which is generated from wire/messages/.
 *
 * M1: `NAME_init` sets Kafka's defaults, and `NAME_array` gives arena items that have them. Start
 *     every struct that way: many defaults are -1, not 0.
 * M2: A field that a version lacks decodes as its default, and is left out when encoding.
 * M3: A string is a `struct bytes` with no NUL after it, and is null when `data` is NULL. An array
 *     or struct is null when `is_null` is set, which some are by default.
 * M4: A null is encoded as empty where the version allows no null. A string longer than
 *     MESSAGE_STRING_BYTES_MAX is cut to that. So encoding cannot fail.
 * M5: Unknown tagged fields are skipped. A string's bytes that are not UTF-8 decode as "?". */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/writer.h"

enum {
    MESSAGE_NEVER_FLEXIBLE = INT16_MAX,
    MESSAGE_STRING_BYTES_MAX = INT16_MAX,
    /* The arrays of a decoded message may take BASE + RATIO * its size, and never more than MAX. */
    MESSAGE_ARENA_BYTES_BASE = 16 * 1024,
    MESSAGE_ARENA_RATIO = 16,
    MESSAGE_ARENA_BYTES_MAX = 64 * 1024 * 1024,
};

struct decoder;
struct encoder;

/* Describes one struct: `fetch_request_type` is that of `struct fetch_request`. */
struct message_type {
    const char *name;
    size_t size;
    int16_t version_min, version_max; /* Both included. */
    int16_t first_flexible_version;
    void (*init)(void *out);
    void (*decode)(struct decoder *in, void *out);
    void (*encode)(struct encoder *out, const void *in);
};

/* Reads one message and leaves `in` after it. Strings and records borrow from the input. Arrays,
 * and strings changed by M5, are in `arena`. Fails with ERR_UNSUPPORTED for a version outside the
 * type's range, ERR_LIMIT if the arrays would take too much, and otherwise ERR_INVALID. */
MUST_USE bool message_decode(const struct message_type *type, int version, struct reader *in,
                             struct arena *arena, void *out, struct error *err);

/* The same, with ERR_LIMIT also if all its arrays together have more than `item_count_max`
 * items. */
MUST_USE bool message_decode_within(const struct message_type *type, int version,
                                    size_t item_count_max, struct reader *in, struct arena *arena,
                                    void *out, struct error *err);

/* Appends a message in a version that the type has. Fields of type `records` are borrowed (see
 * writer_borrow), and all else is copied. */
void message_encode(const struct message_type *type, int version, const void *message,
                    struct writer *out);
