/* The offsets, in order, of the records for whose key a later record is committed. It finds them
 * from key indexes alone. Blocks. */
#pragma once

#include "clean/key_index.h"
#include "clean/sorter.h"

struct superseded {
    int64_t offset; /* The lowest that has not been passed, or INT64_MAX. */
    struct sorter sorter;
};

/* Each of `extents` must have its index. `out` goes on using the workspace's sorting memory, and
 * must be cleaned up even after a failure. */
MUST_USE bool superseded_find(const struct extents *extents, const struct sieve_rules *rules,
                              const struct workspace *workspace, struct pace *pace,
                              struct superseded *out, struct error *err);
void superseded_cleanup(struct superseded *superseded);

/* Passes those below `offset`. */
MUST_USE bool superseded_seek(struct superseded *superseded, int64_t offset, struct error *err);
