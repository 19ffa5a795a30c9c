/* When a log is compacted, how much of it, and which extents are joined. No I/O. */
#pragma once

#include "catalog/topic_config.h"
#include "log/view.h"

struct compaction_plan {
    /* The leading extents that may be compacted: those before the active blob, the last stable
     * offset, and the first one with a record younger than min.compaction.lag.ms. */
    size_t extent_count;
    uint64_t clean_bytes, dirty_bytes; /* Of those. */
    bool is_due;
};

struct compaction_plan compaction_plan(const struct view *view, const struct topic_config *config,
                                       int64_t wall_ms);

/* Whether `next` may go in the same blob as the `made_bytes` that were made of `inputs`. */
bool compaction_may_join(const struct extents *inputs, uint64_t made_bytes,
                         const struct extent *next, const struct topic_config *config);

/* Whether an extent with nothing to remove is worth copying, to join it to a neighbour. */
bool compaction_is_worth_joining(uint64_t size, uint64_t neighbour_bytes,
                                 const struct topic_config *config);
