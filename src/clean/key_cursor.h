/* Gives the entries of one key in a key index, from the latest back. Hashes are evenly spread, so
 * it reads about three blocks to find the first. Blocks. */
#pragma once

#include "clean/key_index.h"

struct key_cursor {
    bool has_failed;

    struct run entries; /* The rest is private. */
    struct pace *pace;
    uint64_t wanted[RUN_WIDE_WORDS];
    uint64_t left_count; /* The entries before this one have not been passed. */
    uint64_t block_number;
    size_t item_count; /* Of `block`. 0 until one is read. */
    uint64_t block[RUN_BLOCK_WORDS];
};

/* Begins below `end_offset`. Borrows the index. */
MUST_USE bool key_cursor_seek(struct key_cursor *cursor, const struct key_index *index,
                              struct bytes key, int64_t end_offset, struct pace *pace,
                              struct error *err);

/* Valid until the next call. NULL at the end, or after a failure. */
const uint64_t *key_cursor_next(struct key_cursor *cursor, struct error *err);
