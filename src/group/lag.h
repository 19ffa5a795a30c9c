/* How far groups are behind. Any thread may call, under no lock. The work grows with the number of
 * committed offsets, so all groups at once belong on a worker.
 *
 * A lag counts offsets, from the committed one or from the log's start if that is later: records
 * that have been deleted are no work for a consumer. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/uuid.h"
#include "log/view.h"

struct groups;
struct shard;
struct topics;

/* Never negative, though a client may commit past the end. */
static inline int64_t lag_of(struct log_bounds bounds, int64_t committed_offset) {
    return bounds.end - MIN(MAX(committed_offset, bounds.start), bounds.end);
}

struct partition_lag {
    int32_t partition;
    int64_t committed_offset; /* Not negative. */
    int64_t commit_wall_ms;
    struct offset_range held; /* By the log. */
    int64_t lag;
    struct uuid topic_id; /* Private. */
};

/* Only the partitions with a committed offset, in order. There is at least one. */
struct topic_lag {
    struct bytes name;
    int64_t lag;
    struct partition_lag *items;
    size_t count;
};

/* Only the topics that exist, in order of name. */
struct group_lag {
    struct bytes id;
    size_t member_count;
    int64_t lag;
    struct topic_lag *items;
    size_t count;
};

/* In order of id. It owns all that it points to. */
struct group_lags {
    ARRAY_FIELDS(struct group_lag);
    struct arena arena;
};

/* Measures offsets that were copied, here or on other brokers. The logs' ends must be no older than
 * the copy, so that no commit seems to be ahead of its log. */
void group_lags_finish(struct group_lags *lags, struct topics *topics);
void group_lags_cleanup(struct group_lags *lags);

/* For a shard's driver, under its lock. Adds the offsets to `out`, with nothing measured yet. */
void group_lags_copy(const struct shard *shard, struct bytes id, struct group_lags *out);
