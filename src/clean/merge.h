/* Merges sorted runs k ways, with a tree of losers. Items compare word by word. */
#pragma once

#include "base/array.h"
#include "clean/run.h"
#include "log/extent.h"

enum { MERGE_OFFSET_WORD = 2 };

struct merge_source {
    struct run run;
    /* Unless this is empty, items whose word MERGE_OFFSET_WORD lies outside it are passed over. */
    struct offset_range offsets;
};

struct merge_sources {
    ARRAY_FIELDS(struct merge_source);
};

static inline void merge_sources_cleanup(struct merge_sources *sources) {
    ARRAY_DEINIT(sources);
}

/* Zeroed has no items. */
struct merge {
    bool has_failed;

    struct merge_input *inputs; /* The rest is private. */
    struct merge_node *nodes;   /* The winner first, and then the loser of each match. */
    size_t count;
    size_t leaf_count; /* A power of two, so that each item plays as many matches. */
    bool has_begun;
};

/* How many sources `memory` serves. */
size_t merge_width(struct words memory);

/* Borrows the sources' files, and `memory`, which is all that it uses. */
void merge_init(struct merge *merge, const struct merge_sources *sources, struct words memory,
                struct pace *pace);

/* Valid until the next call. NULL at the end, or after a failure. */
const uint64_t *merge_next(struct merge *merge, struct error *err);
