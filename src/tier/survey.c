#include "tier/survey.h"

#include "partition/partition.h"
#include "partition/snapshot.h"
#include "store/stored_log.h"
#include "tier/idle_keys.h"
#include "tier/offsets.h"

#include <stdlib.h>

#define WORK "evicting from the disk"

enum {
    SAME_AS_RETENTION = -2,
    PRESSED_ROLL_BYTES_MIN = 64 * 1024,
    SNAPSHOT_TICK_COUNT = 5, /* Snapshots that had nothing to move are left alone for so long. */
    KEY_INDEX_TICK_COUNT = 30,
};

/* What some holder of a blob wants for it. Of several wishes, the first here counts. */
enum wish { WISH_NONE, WISH_UPLOAD, WISH_SPARE, WISH_EVICT, WISH_OF_SNAPSHOT };

struct candidate {
    struct aged_blob aged;
    enum wish wish;
};

struct look {
    struct survey *survey;
    const struct tier_context *context;
    struct claims *claims;
    int64_t wall_ms;
    int64_t lacking_bytes; /* If above 0, the disk is short of so much. */
    uint64_t roll_bytes;   /* Then a blob of this size is ended, so that it can go. */
    ARRAY(struct candidate) candidates;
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
    uint64_t safe_generation = files == NULL ? 0 : files->safe_generation;
    if (look->claims != NULL && !claims_reach(look->claims, safe_generation)) return;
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

static void propose(struct look *look, const struct extent *extent, enum wish wish) {
    struct aged_blob aged = {blob_of(blob_handle_ref(extent->blob)), extent->first_wall_ms,
                             extent_size_bytes(extent)};
    *ARRAY_PUSH(&look->candidates) = (struct candidate){aged, wish};
}

static void look_at_partition(struct look *look, const struct topic *topic,
                              struct partition *partition) {
    AUTO(view) view = partition_view(partition);
    struct limits limits = local_limits(&topic->config);
    bool is_tiered = tier_covers(topic);
    bool may_upload = tier_uploads(topic);
    if (view.bounds.is_away) return;
    if (may_upload && look->claims != NULL) roll_if_due(look, partition, &view, limits);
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
            if (extent->blob != view.active.blob) propose(look, extent, WISH_UPLOAD);
            continue;
        } else if (is_tiered && is_beyond(limits, extent, later_bytes, look->wall_ms)) {
            propose(look, extent, WISH_EVICT);
        } else if (is_tiered && look->lacking_bytes > 0) {
            propose(look, extent, WISH_SPARE);
        }
        *(blob_is_evicted(blob) ? &look->totals.evicted_bytes : &look->totals.both_bytes) += size;
    }
}

static void look_at_saved_topic(struct look *look, const struct topic *saved) {
    AUTO(topic) *live = topics_find_id(look->survey->topics, saved->id);
    const struct topic *ruling = live ?: saved;
    for (int32_t index = 0; index < saved->partition_count; index++) {
        AUTO(view) view = partition_view(saved->partitions[index]);
        for (size_t i = 0; i < view_extent_count(&view); i++) {
            const struct extent *extent = view_extent(&view, i);
            struct blob *blob = blob_of(extent->blob);
            if (blob_is_evicted(blob)) {
                if (blob_has_files(blob)) finish_eviction(look, blob);
            } else if (blob_is_uploaded(blob) ? tier_covers(ruling) : tier_uploads(ruling)) {
                propose(look, extent, WISH_OF_SNAPSHOT);
            }
        }
    }
}

static void look_at_snapshots(struct look *look) {
    struct survey *survey = look->survey;
    const struct tier_context *context = look->context;
    if (context->now_ms < survey->snapshots_due_ms && look->lacking_bytes <= 0) return;
    survey->snapshots_due_ms = context->now_ms + SNAPSHOT_TICK_COUNT * context->tick_ms;
    AUTO(snapshot_list) snapshots = topics_list_snapshots(survey->topics);
    ARRAY_EACH(snapshot, &snapshots) {
        ARRAY_EACH(each, &(*snapshot)->topics) look_at_saved_topic(look, each->topic);
    }
    if (snapshots.count == 0 || context->now_ms < survey->key_indexes_due_ms) return;
    survey->key_indexes_due_ms = context->now_ms + KEY_INDEX_TICK_COUNT * context->tick_ms;
    idle_keys_remove(store_host(context->store).disk, survey->settings->data_dir, survey->topics);
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = ((const struct candidate *)left)->aged.blob->handle.id;
    uint64_t b = ((const struct candidate *)right)->aged.blob->handle.id;
    return (a > b) - (a < b);
}

static void merge_candidates(struct look *look) {
    struct candidate *items = look->candidates.items;
    qsort(items, look->candidates.count, sizeof *items, compare_ids);
    size_t count = 0;
    ARRAY_EACH(each, &look->candidates) {
        if (count == 0 || items[count - 1].aged.blob != each->aged.blob) {
            items[count++] = *each;
            continue;
        }
        struct candidate *kept = &items[count - 1];
        kept->wish = MIN(kept->wish, each->wish);
        kept->aged.size_bytes = MAX(kept->aged.size_bytes, each->aged.size_bytes);
        blob_handle_unref(&each->aged.blob->handle);
    }
    look->candidates.count = count;
}

static struct candidate *find_candidate(struct look *look, struct blob_handle *blob) {
    if (blob == NULL) return NULL;
    struct candidate wanted = {{blob_of(blob)}};
    return bsearch(&wanted, look->candidates.items, look->candidates.count, sizeof wanted,
                   compare_ids);
}

static void hear_partition(struct look *look, const struct topic *topic,
                           struct partition *partition) {
    AUTO(view) view = partition_view(partition);
    struct candidate *growing = find_candidate(look, view.active.blob);
    if (growing != NULL) growing->wish = WISH_NONE;
    struct limits limits = local_limits(&topic->config);
    uint64_t later_bytes = view_size_bytes(&view);
    for (size_t i = 0; i < view_extent_count(&view); i++) {
        const struct extent *extent = view_extent(&view, i);
        later_bytes -= extent_size_bytes(extent);
        if (blob_is_evicted(blob_of(extent->blob))) continue;
        struct candidate *candidate = find_candidate(look, extent->blob);
        if (candidate == NULL || candidate->wish <= WISH_UPLOAD) continue;
        if (candidate->wish == WISH_OF_SNAPSHOT || !tier_covers(topic)) {
            candidate->wish = WISH_NONE;
        } else if (!is_beyond(limits, extent, later_bytes, look->wall_ms)) {
            candidate->wish = WISH_SPARE;
        }
    }
}

/* Lets every holder overrule a wish. The views are newer than the candidates, so a blob that is
 * active in none of them has been finished. */
static void hear_topics(struct look *look) {
    AUTO(topic_list) topics = topics_list(look->survey->topics);
    ARRAY_EACH(topic, &topics) {
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            hear_partition(look, *topic, (*topic)->partitions[i]);
        }
    }
}

static void act(struct look *look, struct aged_blobs *waiting) {
    AUTO(aged_blobs) spare = {0};
    ARRAY_EACH(each, &look->candidates) {
        struct blob *blob = each->aged.blob;
        if (each->wish == WISH_OF_SNAPSHOT) {
            look->survey->snapshots_due_ms = 0;
            each->wish = blob_is_uploaded(blob) ? WISH_EVICT : WISH_UPLOAD;
        }
        if (each->wish == WISH_UPLOAD) aged_blobs_add_copy(waiting, &each->aged);
        if (each->wish == WISH_SPARE) aged_blobs_add_copy(&spare, &each->aged);
        if (each->wish == WISH_EVICT) evict_if_safe(look, blob, each->aged.size_bytes);
        blob_handle_unref(&blob->handle);
    }
    aged_blobs_sort(&spare);
    for (size_t i = spare.count; i-- > 0 && look->lacking_bytes > 0;) {
        evict_if_safe(look, spare.items[i].blob, spare.items[i].size_bytes);
    }
}

void survey_run(struct survey *survey, const struct tier_context *context, int64_t wall_ms,
                struct claims *claims, struct aged_blobs *waiting) {
    struct look look = {survey, context, claims, wall_ms};
    measure_pressure(&look);
    AUTO(topic_list) topics = topics_list(survey->topics);
    ARRAY_EACH(topic, &topics) {
        if ((*topic)->is_internal) continue;
        look.partition_count += (size_t)(*topic)->partition_count;
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            look_at_partition(&look, *topic, (*topic)->partitions[i]);
        }
    }
    look_at_snapshots(&look);
    if (look.candidates.count > 0) {
        merge_candidates(&look);
        hear_topics(&look);
        act(&look, waiting);
    }
    ARRAY_DEINIT(&look.candidates);
    aged_blobs_sort(waiting);
    survey->totals = look.totals;
    survey->partition_count = look.partition_count;
}
