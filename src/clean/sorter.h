/* Sorts any number of items in a fixed amount of memory. What does not fit goes to scratch files,
 * which have no name and so vanish when they are closed. They take at most twice the items' size.
 * Blocks. */
#pragma once

#include "clean/merge.h"

struct sorter {
    bool has_failed; /* Of sorter_next. */

    struct pace *pace; /* The rest is private. */
    size_t item_words;
    struct words memory, output;
    size_t used, given; /* Words of `memory`, while it holds items. */
    struct file *scratch;
    uint64_t scratch_bytes, run_count;
    struct merge merge;
};

/* Borrows `memory`, which must hold at least four blocks. */
struct sorter sorter_of(size_t item_words, struct words memory, struct pace *pace);
void sorter_cleanup(struct sorter *sorter);

/* A sorter takes either items, or runs that are sorted already: up to its width in each call. */
MUST_USE bool sorter_add(struct sorter *sorter, const uint64_t *item, struct error *err);
MUST_USE bool sorter_add_runs(struct sorter *sorter, const struct merge_sources *sources,
                              struct error *err);
size_t sorter_width(const struct sorter *sorter);

/* Ends the input. The second is for a sorter that has none but `sources`. It writes nothing, and
 * borrows their files. */
MUST_USE bool sorter_finish(struct sorter *sorter, struct error *err);
void sorter_finish_with(struct sorter *sorter, const struct merge_sources *sources);

/* Valid until the next call. NULL at the end, or after a failure. */
const uint64_t *sorter_next(struct sorter *sorter, struct error *err);
