/* One look at every partition: ends the blobs that are due for upload, finds the finished ones that
 * lack an object, and evicts. Only the tier's job may call. Blocks.
 *
 * V1: A blob is uploaded if any topic that holds it allows that, and no log appends to it.
 * V2: It is evicted only if every topic that holds it allows that.
 * V3: One that only snapshots hold is uploaded and evicted at once, as far as their topics
 *     allow. */
#pragma once

#include "partition/topics.h"
#include "tier/backoff.h"
#include "tier/uploads.h"

/* Of the topics that are tiered. */
struct survey_totals {
    uint64_t pending_bytes; /* Not in the bucket. */
    uint64_t both_bytes, evicted_bytes;
    int64_t lag_ms; /* The age of the oldest record that is not in the bucket. */
};

struct survey {
    const struct broker_settings *settings;
    struct topics *topics;
    struct survey_totals totals; /* Of the latest look. */
    uint64_t eviction_count;
    struct backoff backoff;
    size_t partition_count;
    int64_t snapshots_due_ms, key_indexes_due_ms;
};

/* Adds to `waiting`, and sorts it. Without `claims`, as in a cluster, it ends no blob. */
void survey_run(struct survey *survey, const struct tier_context *context, int64_t wall_ms,
                struct claims *claims, struct aged_blobs *waiting);
