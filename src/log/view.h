/* A log as it was at one moment: a version, the extent that was still growing, and the bounds.
 * Whatever happens to the log, a view reads the same, byte for byte, until it is released. It is
 * a plain value that owns its references; any thread may use it. blob/log_read.h reads its data. */
#pragma once

#include "log/version.h"

struct log_bounds {
    int64_t start;
    int64_t stable; /* The last stable offset. start <= stable <= end. */
    int64_t end;    /* In a published view, the high watermark. */
    int32_t leader_epoch;
    bool is_away; /* Another broker leads the log, so these may be stale. */
};

enum isolation { READ_UNCOMMITTED, READ_COMMITTED };

static inline int64_t log_visible_end(struct log_bounds bounds, enum isolation isolation) {
    return isolation == READ_COMMITTED ? bounds.stable : bounds.end;
}

struct view {
    struct log_bounds bounds;
    struct version *version;
    struct extent active; /* After the version's extents. May be empty. */
};

struct view view_copy(const struct view *view);
void view_deinit(struct view *view);
static inline void view_cleanup(struct view *view) {
    view_deinit(view);
}

/* The extents, with the active one last unless it is empty. The first may begin below the start. */
size_t view_extent_count(const struct view *view);
const struct extent *view_extent(const struct view *view, size_t index);
uint64_t view_size_bytes(const struct view *view);

/* The index of the first extent that ends after `offset`, or the count. */
size_t view_find(const struct view *view, int64_t offset);

struct aborted_ranges {
    ARRAY_FIELDS(struct aborted_range);
};

/* Fills the empty `out` with the aborted transactions that a reader of `offsets` must know of,
 * sorted by first offset. */
void view_aborted(const struct view *view, struct offset_range offsets, struct aborted_ranges *out);

struct epoch_end {
    int32_t epoch;
    int64_t offset;
};

/* The answer to OffsetForLeaderEpoch. Both are -1 for a negative or future epoch. */
struct epoch_end view_epoch_end(const struct view *view, int32_t epoch);

/* The epoch in which `offset` was, or will be, appended. */
int32_t view_epoch_at(const struct view *view, int64_t offset);
