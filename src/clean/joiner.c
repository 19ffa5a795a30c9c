#include "clean/joiner.h"

#include "base/logger.h"
#include "base/metrics.h"
#include "blob/blob_builder.h"
#include "blob/extent_scan.h"
#include "clean/pace.h"
#include "clean/plan.h"
#include "os/job.h"
#include "partition/partition.h"
#include "store/stored_log.h"

enum {
    RUN_COUNT_MIN = 16,
    RUN_COUNT_MAX = 256,
    RUN_BYTES_MAX = 256 * MIB,
    GROWTH_MIN = 4,
    RETENTION_STEP_COUNT = 8, /* Retention drops whole extents, so each is only a part of it. */
    BUFFER_BYTES = 256 * KIB,
};

struct joiner {
    struct joiner_options options;
    struct job job;
    struct pace_totals totals;
    atomic_bool is_stopping;
    atomic_uint_fast64_t joined_count;
};

struct run_limits {
    uint64_t size_bytes;
    int64_t span_ms;
};

static struct run_limits limits_of(const struct topic_config *config) {
    struct run_limits limits = {MIN(RUN_BYTES_MAX, (uint64_t)config->segment_bytes),
                                topic_roll_ms(config)};
    if ((config->cleanup_policy & CLEANUP_DELETE) == 0) return limits;
    if (config->retention_bytes >= 0) {
        limits.size_bytes =
            MIN(limits.size_bytes, (uint64_t)config->retention_bytes / RETENTION_STEP_COUNT);
    }
    if (config->retention_ms >= 0) {
        limits.span_ms = MIN(limits.span_ms, config->retention_ms / RETENTION_STEP_COUNT);
    }
    return limits;
}

/* The length of the longest run from there that is worth joining, or 0. */
static size_t measure_run(const struct view *view, size_t first, struct run_limits limits) {
    size_t end = MIN(version_extent_count(view->version), first + RUN_COUNT_MAX);
    int64_t first_wall_ms = version_extent(view->version, first)->first_wall_ms;
    uint64_t total_bytes = 0;
    uint64_t largest_bytes = 0;
    size_t best_count = 0;
    for (size_t i = first; i < end; i++) {
        const struct extent *extent = version_extent(view->version, i);
        total_bytes += extent_size_bytes(extent);
        largest_bytes = MAX(largest_bytes, extent_size_bytes(extent));
        if (extent->blob == view->active.blob || total_bytes > limits.size_bytes ||
            extent->last_wall_ms - first_wall_ms > limits.span_ms) {
            break;
        }
        size_t count = i + 1 - first;
        if (count >= RUN_COUNT_MIN && total_bytes >= GROWTH_MIN * largest_bytes) best_count = count;
    }
    return best_count;
}

struct extent_run joiner_plan(const struct view *view, const struct topic_config *config) {
    struct run_limits limits = limits_of(config);
    /* What has been compacted has key indexes, and is joined by the next round. */
    bool is_compacted = (config->cleanup_policy & CLEANUP_COMPACT) != 0;
    size_t first =
        is_compacted ? version_find(view->version, version_compaction(view->version).offset) : 0;
    for (; first + RUN_COUNT_MIN <= version_extent_count(view->version); first++) {
        size_t count = measure_run(view, first, limits);
        if (count > 0) return (struct extent_run){first, count};
    }
    return (struct extent_run){0};
}

static bool copy_extent(const struct extent *input, struct blob_builder *output, struct pace *pace,
                        struct error *err) {
    AUTO(extent_scan) scan = extent_scan_of(input, BUFFER_BYTES);
    while (extent_scan_next(&scan, err)) {
        int64_t wall_ms = 0;
        if (!extent_scan_wall_ms(&scan, &wall_ms, err) ||
            !pace_io(pace, TRAFFIC_DATA_WRITTEN, scan.batch.size, err) ||
            !blob_builder_add(output, scan.batch, wall_ms, err)) {
            return false;
        }
    }
    for (uint32_t i = 0; i < input->aborted_count; i++) {
        extent_add_aborted(&output->extent, &extent_aborted(input)[i]);
    }
    /* The index has the times only to the second. */
    output->extent.last_wall_ms = MAX(output->extent.last_wall_ms, input->last_wall_ms);
    return !scan.has_failed;
}

static bool is_stopping(void *joiner) {
    return ((struct joiner *)joiner)->is_stopping;
}

/* As a compaction, it gives way to cuts. The blob needs no sync: it counts once it is uploaded. */
static bool join(struct joiner *joiner, struct partition *partition, const struct view *view,
                 struct extent_run run, struct error *err) {
    struct pace pace = {joiner->options.store, &joiner->totals, is_stopping, joiner};
    AUTO(edit) edit = {.is_compaction = true, .mark = version_compaction(view->version)};
    AUTO(blob_builder) output = {0};
    blob_builder_init(&output, store_new_blob(joiner->options.store));
    for (size_t i = run.first; i < run.first + run.count; i++) {
        const struct extent *input = version_extent(view->version, i);
        *ARRAY_PUSH(&edit.inputs) = extent_copy(input);
        if (!copy_extent(input, &output, &pace, err)) return false;
    }
    *ARRAY_PUSH(&edit.outputs) = extent_copy(&output.extent);
    if (!blob_flush(blob_of(output.extent.blob), err)) return false;
    AUTO(view) latest = partition_view(partition);
    /* A round may have set it meanwhile. */
    edit.mark.due_wall_ms = version_compaction(latest.version).due_wall_ms;
    if (!partition_edit(partition, &edit, NULL, err)) return false;
    joiner->joined_count += run.count;
    return true;
}

/* One run at a time, since the view shows an edit only once it is durable. */
static void visit(struct joiner *joiner, const struct topic *topic, int32_t index) {
    struct partition *partition = topic->partitions[index];
    AUTO(view) view = partition_view(partition);
    if (view.bounds.is_away || partition_compaction_is_held(partition)) return;
    struct extent_run run = joiner_plan(&view, &topic->config);
    if (run.count == 0) return;
    /* A round joins them too, and would have to begin again. */
    int64_t wall_ms = clock_wall_ms(store_host(joiner->options.store).clock);
    bool has_cleaner = joiner->options.settings->is_cleaner_enabled;
    if (has_cleaner && compaction_plan(&view, &topic->config, wall_ms).is_due) return;
    struct error err;
    if (join(joiner, partition, &view, run, &err)) return;
    if (err.code == ERR_DAMAGED || err.code == ERR_IO || err.code == ERR_NO_SPACE ||
        err.code == ERR_INVALID) {
        logger_warn("cannot join the small segments of %s-%" PRId32 ": %s", topic->name, index,
                    err.text);
    }
}

static void visit_all(void *context) {
    struct joiner *joiner = context;
    AUTO(topic_list) topics = topics_list(joiner->options.topics);
    ARRAY_EACH(topic, &topics) {
        for (int32_t index = 0; index < (*topic)->partition_count && !joiner->is_stopping;
             index++) {
            visit(joiner, *topic, index);
        }
    }
}

struct joiner *joiner_start(const struct joiner_options *options) {
    struct joiner *joiner = MEM_NEW(struct joiner);
    struct host host = store_host(options->store);
    joiner->options = *options;
    job_init(&joiner->job,
             &(struct job_options){.executor = host.executor,
                                   .clock = host.clock,
                                   .place = TASK_ON_WORKER,
                                   .interval_ms = options->settings->checkpoint_interval_ms,
                                   .run = visit_all,
                                   .context = joiner});
    job_start(&joiner->job);
    return joiner;
}

void joiner_stop(struct joiner *joiner, struct task *stopped) {
    joiner->is_stopping = true;
    job_stop(&joiner->job, stopped);
}

void joiner_free(struct joiner *joiner) {
    if (joiner == NULL) return;
    job_deinit(&joiner->job);
    mem_free(joiner);
}

void joiner_write_metrics(struct joiner *joiner, struct writer *page) {
    metrics_counter(page, "varve_cluster_joined_segments_total",
                    "Small segments that were copied into larger ones.",
                    (double)joiner->joined_count);
    metrics_counter(page, "varve_cluster_joined_bytes_total", "Their bytes.",
                    (double)joiner->totals.bytes[TRAFFIC_DATA_WRITTEN]);
}
