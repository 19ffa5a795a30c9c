/* A run: items of one or four 64-bit words, in a file, in blocks that each end with a check. Key
 * indexes and scratch files are made of runs. Readers and writers block, and work in memory that
 * they are lent. */
#pragma once

#include "clean/pace.h"

enum {
    RUN_WIDE_WORDS = 4,
    RUN_PAYLOAD_WORDS = 124, /* Small, so that little memory merges many runs at once. */
    RUN_BLOCK_WORDS = RUN_PAYLOAD_WORDS + 1,
    /* A larger buffer would not be faster, and would leave the processor's cache. */
    RUN_BUFFER_BLOCK_COUNT_MAX = 64,
};

struct words {
    uint64_t *items;
    size_t count;
};

/* Takes the first `count` words out of `memory`. */
struct words words_take(struct words *memory, size_t count);

struct run {
    struct file *file;
    uint64_t pos;
    uint64_t count;
    size_t item_words;
    uint32_t salt; /* Of the checks, so that another file's block does not pass. */
};

uint64_t run_end_pos(const struct run *run);

/* The order of wide items. */
static inline bool run_is_before(const uint64_t *a, const uint64_t *b) {
    for (size_t i = 0; i < RUN_WIDE_WORDS; i++) {
        if (a[i] != b[i]) return a[i] < b[i];
    }
    return false;
}

struct run_writer {
    struct run run; /* All that has been added. */

    struct pace *pace; /* The rest is private. */
    struct words buffer;
    size_t block_start, used; /* In words. */
    uint64_t buffer_pos;
};

/* `start` has no items. `buffer` holds at least one block. */
struct run_writer run_writer_of(struct run start, struct words buffer, struct pace *pace);
MUST_USE bool run_writer_add(struct run_writer *writer, const uint64_t *item, struct error *err);
MUST_USE bool run_writer_finish(struct run_writer *writer, struct error *err);

struct run_reader {
    bool has_failed;

    struct run rest; /* The rest is private. */
    struct pace *pace;
    struct words buffer;
    const uint64_t *next, *end;
};

struct run_reader run_reader_of(struct run run, struct words buffer, struct pace *pace);
MUST_USE bool run_reader_fill(struct run_reader *reader, struct error *err); /* Private. */

/* Valid until the next call. NULL at the end, or after a failure such as ERR_DAMAGED. */
static inline const uint64_t *run_reader_next(struct run_reader *reader, struct error *err) {
    if (reader->next == reader->end && !run_reader_fill(reader, err)) return NULL;
    reader->next += reader->rest.item_words;
    return reader->next - reader->rest.item_words;
}
