#include "tier/survey.h"

#include "partition/partition.h"
#include "store/stored_log.h"
#include "tier/offsets.h"

#define WORK "evicting from the disk"

enum { SAME_AS_RETENTION = -2, PRESSED_ROLL_BYTES_MIN = 64 * 1024 };

struct look {
    struct survey *survey;
    const struct tier_context *context;
    struct claims *claims;
    int64_t wall_ms;
    int64_t lacking_bytes; /* If above 0, the disk is short of so much. */
    uint64_t roll_bytes;   /* Then a blob of this size is ended, so that it can go. */
    struct aged_blobs *waiting;
    struct aged_blobs spare; /* Those that could go. */
    struct survey_totals totals;
    size_t partition_count;
};

struct limits {
    int64_t ms, bytes; /* Negative for none. */
};

static struct limits local_limits(const struct topic_config *config) {
    struct limits limits = {config->local_retention_ms, config->local_retention_bytes};
    if (limits.ms == SAME_AS_RETENTION) limits.ms = config->retention_ms;
    if (limits.bytes == SAME_AS_RETENTION) limits.bytes = config->retention_bytes;
    return limits;
}

/* The disk should have a tenth free, or 10 GiB, before produce would be refused. */
static void measure_pressure(struct look *look) {
    const struct broker_settings *settings = look->survey->settings;
    struct disk *disk = store_host(look->context->store).disk;
    struct disk_space space;
    struct error err;
    if (!disk_space(disk, settings->data_dir, &space, &err)) return; /* The store reports that. */
    uint64_t wanted_bytes = MIN(space.total_bytes / 10, 10 * GIB) +
                            MIN((uint64_t)settings->disk_reserve_bytes, space.total_bytes) / 4;
    look->lacking_bytes = (int64_t)(wanted_bytes - MIN(space.free_bytes, wanted_bytes));
    uint64_t share = space.free_bytes / 4 / MAX(look->survey->partition_count, 1);
    look->roll_bytes = MAX(share, PRESSED_ROLL_BYTES_MIN);
}

static void finish_eviction(struct look *look, struct blob *blob) {
    struct error err;
    if (blob_evict(blob, &err)) {
        backoff_succeed(&look->survey->backoff, WORK);
    } else {
        backoff_fail(&look->survey->backoff, look->context, WORK, &err);
    }
}

static void evict_if_safe(struct look *look, struct blob *blob, uint64_t size_bytes) {
    if (blob_is_evicted(blob)) return;
    const struct blob_files *files = blob->files; /* Without them, an earlier run uploaded it. */
    look->lacking_bytes -= (int64_t)size_bytes;
    if (!claims_reach(look->claims, files == NULL ? 0 : files->safe_generation)) return;
    look->survey->eviction_count++;
    finish_eviction(look, blob);
}

/* A timestamp in the future does not keep a record on the disk. */
static bool is_beyond(struct limits limits, const struct extent *extent, uint64_t later_bytes,
                      int64_t wall_ms) {
    int64_t latest_ms = extent->last_wall_ms;
    if (extent->max_timestamp >= 0) latest_ms = MIN(latest_ms, extent->max_timestamp);
    return (limits.ms >= 0 && wall_ms - latest_ms > limits.ms) ||
           (limits.bytes >= 0 && later_bytes >= (uint64_t)limits.bytes);
}

static void roll_if_due(struct look *look, struct partition *partition, const struct view *view,
                        struct limits limits) {
    const struct broker_settings *settings = look->survey->settings;
    if (view->active.blob == NULL) return;
    int64_t age_ms_max = INT64_MAX;
    if (settings->bucket_upload_interval_ms >= 0) {
        age_ms_max = MAX(settings->bucket_upload_interval_ms - look->context->tick_ms, 0);
    }
    if (limits.ms >= 0) {
        age_ms_max = MIN(age_ms_max, MAX(limits.ms, settings->retention_check_interval_ms));
    }
    if (look->lacking_bytes > 0 && view->active.end_pos >= look->roll_bytes) age_ms_max = 0;
    if (age_ms_max < look->wall_ms) partition_roll(partition, look->wall_ms - age_ms_max);
}

static void look_at_partition(struct look *look, const struct topic *topic,
                              struct partition *partition) {
    AUTO(view) view = partition_view(partition);
    struct limits limits = local_limits(&topic->config);
    bool is_tiered = tier_covers(topic);
    bool may_upload = is_tiered && !topic->config.is_remote_copy_disabled;
    if (may_upload) roll_if_due(look, partition, &view, limits);
    uint64_t later_bytes = view_size_bytes(&view);
    for (size_t i = 0; i < view_extent_count(&view); i++) {
        const struct extent *extent = view_extent(&view, i);
        struct blob *blob = blob_of(extent->blob);
        uint64_t size = extent_size_bytes(extent);
        later_bytes -= size;
        if (blob_is_evicted(blob)) {
            if (blob_has_files(blob)) finish_eviction(look, blob);
        } else if (!blob_is_uploaded(blob)) {
            if (!may_upload) continue;
            look->totals.pending_bytes += size;
            look->totals.lag_ms = MAX(look->totals.lag_ms, look->wall_ms - extent->first_wall_ms);
            if (extent->blob != view.active.blob) aged_blobs_add(look->waiting, extent);
            continue;
        } else if (is_tiered && is_beyond(limits, extent, later_bytes, look->wall_ms)) {
            evict_if_safe(look, blob, size);
        } else if (is_tiered && look->lacking_bytes > 0) {
            aged_blobs_add(&look->spare, extent);
        }
        *(blob_is_evicted(blob) ? &look->totals.evicted_bytes : &look->totals.both_bytes) += size;
    }
}

void survey_run(struct survey *survey, const struct tier_context *context, int64_t wall_ms,
                struct claims *claims, struct aged_blobs *waiting) {
    struct look look = {survey, context, claims, wall_ms, .waiting = waiting};
    measure_pressure(&look);
    AUTO(topic_list) topics = topics_list(survey->topics);
    ARRAY_EACH(topic, &topics) {
        if ((*topic)->is_internal) continue;
        look.partition_count += (size_t)(*topic)->partition_count;
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            look_at_partition(&look, *topic, (*topic)->partitions[i]);
        }
    }
    aged_blobs_sort(waiting);
    aged_blobs_sort(&look.spare);
    for (size_t i = look.spare.count; i-- > 0 && look.lacking_bytes > 0;) {
        evict_if_safe(&look, look.spare.items[i].blob, look.spare.items[i].size_bytes);
    }
    aged_blobs_cleanup(&look.spare);
    survey->totals = look.totals;
    survey->partition_count = look.partition_count;
}
