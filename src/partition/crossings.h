/* The transactions that reach across a place in a log. They are found by reading batch headers near
 * it, in the extents that are not plain. Blocks. */
#pragma once

#include "log/log_state.h"

struct crossing {
    int64_t producer_id;
    int16_t producer_epoch;
    int64_t first_offset;
    int64_t next_offset;   /* Its first offset from the place on, or -1. */
    int64_t marker_offset; /* -1 if the view has none. */
    bool is_aborted;
};

struct crossings {
    ARRAY_FIELDS(struct crossing);
};

static inline void crossings_cleanup(struct crossings *crossings) {
    ARRAY_DEINIT(crossings);
}

/* Fills the empty `out` with those that have records below `offset`, and no marker there. No
 * transaction lasts longer than `timeout_ms`. */
MUST_USE bool crossings_find(const struct view *view, int64_t offset, int64_t timeout_ms,
                             struct crossings *out, struct error *err);

/* Those that are open at the end of `state`. It reads nothing. */
struct crossings crossings_at_end(const struct log_state *state);

/* Learns from `view` how the ones that are open at `offset` go on. */
MUST_USE bool crossings_follow(struct crossings *crossings, const struct view *view, int64_t offset,
                               struct error *err);

/* NULL if the producer has none. */
struct crossing *crossings_of(const struct crossings *crossings, int64_t producer_id);
