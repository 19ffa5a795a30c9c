#include "clean/plan.h"

enum {
    TINY_BYTES = 256 * KIB,
    JOINED_BYTES_MAX = 64 * MIB, /* Once its inputs are this large, an edit is made. */
    JOINED_COUNT_MAX = 256,
};

static bool is_too_young(const struct extent *extent, const struct topic_config *config,
                         int64_t wall_ms) {
    int64_t latest_ms = extent->max_timestamp >= 0 ? extent->max_timestamp : extent->last_wall_ms;
    return config->min_compaction_lag_ms > 0 && latest_ms > wall_ms - config->min_compaction_lag_ms;
}

struct compaction_plan compaction_plan(const struct view *view, const struct topic_config *config,
                                       int64_t wall_ms) {
    struct compaction_plan plan = {0};
    if (!(config->cleanup_policy & CLEANUP_COMPACT)) return plan;
    struct compaction_mark mark = version_compaction(view->version);
    plan.is_due = mark.due_wall_ms <= wall_ms;
    for (; plan.extent_count < version_extent_count(view->version); plan.extent_count++) {
        const struct extent *extent = version_extent(view->version, plan.extent_count);
        if (extent->blob == view->active.blob || extent->offsets.end > view->bounds.stable) break;
        if (extent->offsets.end <= mark.offset) {
            plan.clean_bytes += extent_size_bytes(extent);
            continue;
        }
        if (is_too_young(extent, config, wall_ms)) break;
        plan.dirty_bytes += extent_size_bytes(extent);
        plan.is_due |= wall_ms - extent->first_wall_ms > config->max_compaction_lag_ms;
    }
    double total_bytes = (double)(plan.clean_bytes + plan.dirty_bytes);
    plan.is_due |= (double)plan.dirty_bytes > config->min_cleanable_dirty_ratio * total_bytes;
    return plan;
}

static uint64_t small_bytes_max(const struct topic_config *config) {
    return (uint64_t)config->segment_bytes / 8;
}

bool compaction_may_join(const struct extents *inputs, uint64_t made_bytes,
                         const struct extent *next, const struct topic_config *config) {
    uint64_t input_bytes = 0;
    ARRAY_EACH(input, inputs) input_bytes += extent_size_bytes(input);
    if (inputs->count >= JOINED_COUNT_MAX || input_bytes >= JOINED_BYTES_MAX) return false;

    /* Retention drops whole extents, so new records must not keep old ones for long. */
    bool expires = (config->cleanup_policy & CLEANUP_DELETE) && config->retention_ms >= 0;
    int64_t span_ms = next->last_wall_ms - inputs->items[0].first_wall_ms;
    if (expires && made_bytes > 0 && span_ms > config->retention_ms / 8) return false;

    return made_bytes <= small_bytes_max(config) ||
           made_bytes + extent_size_bytes(next) <= (uint64_t)config->segment_bytes;
}

/* An extent grows by half each time that it is copied, so no byte is copied often. */
bool compaction_is_worth_joining(uint64_t size, uint64_t neighbour_bytes,
                                 const struct topic_config *config) {
    return neighbour_bytes > 0 && size <= small_bytes_max(config) &&
           size <= MAX(TINY_BYTES, 2 * neighbour_bytes);
}
