/* A bucket's metrics. They count what a store bills: each try, and each part of an upload. Zeroed
 * is empty, and any thread may call. */
#pragma once

#include "base/metrics.h"
#include "bucket/bucket.h"

struct verb_stats {
    atomic_uint_fast64_t request_count, failure_count, bytes;
    struct histogram durations;
};

struct request_stats {
    struct verb_stats verbs[BUCKET_DELETE + 1];
};

/* A missing object or a stop is no failure of the bucket. */
void request_stats_add(struct request_stats *stats, enum bucket_verb verb, uint64_t bytes,
                       int64_t duration_us, enum error_code outcome);
void request_stats_write(const struct request_stats *stats, struct writer *page);
