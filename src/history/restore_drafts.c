#include "history/restore_drafts.h"

#include "base/ids.h"
#include "history/capture.h"
#include "history/restore_state.h"
#include "partition/partition.h"
#include "partition/snapshot.h"
#include "store/stored_log.h"
#include "tier/offsets.h"
#include "tier/point_source.h"
#include "tier/tier.h"

struct restore_drafts {
    struct restore_drafts_options options;
    struct point_source source;

    struct point_draft *draft; /* The rest is of the one under way. */
    struct task step;
    struct capture capture;
    struct topic_list earlier_topics;
    struct restore_ids barred_log_ids; /* Their records may not be uploaded. */
};

static bool has_id(const struct restore_ids *sorted, uint64_t id) {
    return ids_have(sorted->items, sorted->count, id);
}

static void sort_ids(struct restore_ids *ids) {
    ids_sort(ids->items, ids->count);
}

static bool is_barred(const struct topic *topic) {
    return !topic->is_internal && !tier_uploads(topic);
}

static void bar_logs(struct restore_drafts *drafts, const struct topic *topic) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        *ARRAY_PUSH(&drafts->barred_log_ids) = partition_log_id(topic->partitions[i]);
    }
}

/* Both before and after the capture, since topics and snapshots come and go meanwhile. */
static void find_barred_logs(struct restore_drafts *drafts, const struct topic_list *topics) {
    ARRAY_EACH(topic, topics) {
        if (is_barred(*topic)) bar_logs(drafts, *topic);
    }
    AUTO(snapshot_list) snapshots = topics_list_snapshots(drafts->options.topics);
    ARRAY_EACH(snapshot, &snapshots) {
        ARRAY_EACH(saved, &(*snapshot)->topics) {
            AUTO(topic) *live = topics_find_id(drafts->options.topics, saved->topic->id);
            if (is_barred(live ?: saved->topic)) bar_logs(drafts, saved->topic);
        }
    }
    sort_ids(&drafts->barred_log_ids);
}

static void end_blobs(const struct restore_drafts *drafts, const struct topic_list *topics) {
    ARRAY_EACH(topic, topics) {
        if (strcmp((*topic)->name, TOPIC_TRANSACTION_STATE) == 0) continue;
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            struct partition *partition = (*topic)->partitions[i];
            if (has_id(&drafts->barred_log_ids, partition_log_id(partition))) continue;
            partition_roll(partition, INT64_MAX);
        }
    }
}

/* Whether a log that ended here would hold no record of an open or aborted transaction without the
 * means to tell. */
static bool may_end_at(const struct view *view, int64_t offset) {
    struct aborted_ranges aborted = {0};
    view_aborted(view, (struct offset_range){offset, offset}, &aborted);
    bool is_torn = aborted.count > 0;
    ARRAY_DEINIT(&aborted);
    return offset <= view->bounds.stable && !is_torn;
}

/* Keeps the leading extents that are in the bucket. With none, the log is empty at its end. */
static void shorten(struct log_state *state) {
    AUTO(view) view = log_state_view(state);
    size_t count = 0;
    while (count < view_extent_count(&view) &&
           blob_is_uploaded(blob_of(view_extent(&view, count)->blob))) {
        count++;
    }
    if (count == view_extent_count(&view)) return;
    while (count > 0 && !may_end_at(&view, view_extent(&view, count - 1)->offsets.end)) count--;

    uint64_t id = state->id;
    struct lineage lineage = TAKE(state->lineage);
    log_state_deinit(state);
    log_state_init(state, id, view.bounds.leader_epoch);
    state->lineage = lineage;
    state->offsets = (struct offset_range){view.bounds.end, view.bounds.end};
    for (size_t i = 0; i < count; i++) {
        AUTO(version) *shorter = state->version;
        state->version = version_add_extent(shorter, view_extent(&view, i));
        state->offsets =
            (struct offset_range){view.bounds.start, view_extent(&view, i)->offsets.end};
    }
    lineage_shorten(&state->lineage, state->offsets.end);
}

static void add_log(struct point_draft *draft, struct log_state *log, bool is_local,
                    struct restore_state *out) {
    CHECK(log->active.blob == NULL);
    for (size_t i = 0; i < version_extent_count(log->version); i++) {
        const struct extent *extent = version_extent(log->version, i);
        aged_blobs_add(&draft->blobs, extent);
        if (is_local) *ARRAY_PUSH(&out->local_blob_ids) = extent->blob->id;
    }
    draft->epoch_max = MAX(draft->epoch_max, log_state_epoch(log));
    log->applied_seq = 0; /* A restore begins a new journal. */
    AUTO(writer) encoded = {0};
    log_state_encode(log, &encoded);
    *ARRAY_PUSH(&out->logs) =
        (struct log_row){log->id, arena_copy(&out->arena, writer_result(&encoded))};
}

static void fill(struct point_draft *draft, struct capture *capture,
                 const struct restore_ids *barred_log_ids) {
    AUTO(restore_state) state = {capture->catalog};
    struct restore_ids local_log_ids = {0};
    state.catalog.topics.count = 0;
    ARRAY_EACH(topic, &capture->catalog.topics) {
        if (strcmp(topic->name, TOPIC_TRANSACTION_STATE) == 0) continue;
        state.catalog.topics.items[state.catalog.topics.count++] = *topic;
        if (!topic_name_is_internal(bytes_of(topic->name))) continue;
        for (int32_t i = 0; i < topic->partition_count; i++) {
            *ARRAY_PUSH(&local_log_ids) = topic->log_ids[i];
        }
    }
    sort_ids(&local_log_ids);
    ARRAY_EACH(log, &capture->logs) {
        if (has_id(barred_log_ids, log->id)) shorten(log);
        add_log(draft, log, has_id(&local_log_ids, log->id), &state);
    }
    ARRAY_DEINIT(&local_log_ids);
    draft->wall_ms = capture->wall_ms;
    restore_state_encode(&state, &draft->state);
}

void restore_draft_fill(struct point_draft *draft, struct capture *capture) {
    fill(draft, capture, &(struct restore_ids){0});
}

static void finish_draft(struct task *task) {
    struct restore_drafts *drafts = CONTAINER_OF(task, struct restore_drafts, step);
    drafts->draft->outcome = drafts->capture.outcome;
    if (drafts->capture.outcome.code == ERR_NONE) {
        AUTO(topic_list) topics = topics_list(drafts->options.topics);
        find_barred_logs(drafts, &topics);
        end_blobs(drafts, &drafts->earlier_topics);
        end_blobs(drafts, &topics);
        fill(drafts->draft, &drafts->capture, &drafts->barred_log_ids);
    }
    capture_deinit(&drafts->capture);
    topic_list_cleanup(&drafts->earlier_topics);
    ARRAY_DEINIT(&drafts->barred_log_ids);
    store_await(drafts->options.store, TAKE(drafts->draft)->done);
}

static void begin_draft(struct point_source *source, struct point_draft *draft) {
    struct restore_drafts *drafts = CONTAINER_OF(source, struct restore_drafts, source);
    const struct restore_drafts_options *options = &drafts->options;
    drafts->draft = draft;
    drafts->earlier_topics = topics_list(options->topics);
    find_barred_logs(drafts, &drafts->earlier_topics);
    drafts->step = (struct task){finish_draft, TASK_ON_WORKER, .is_urgent = true};
    drafts->capture = (struct capture){store_host(options->store), options->store, options->topics,
                                       options->txns, &drafts->step};
    capture_begin(&drafts->capture);
}

struct restore_drafts *restore_drafts_start(const struct restore_drafts_options *options) {
    struct restore_drafts *drafts = MEM_NEW(struct restore_drafts);
    *drafts = (struct restore_drafts){*options, {begin_draft}};
    tier_begin_points(options->tier, &drafts->source);
    return drafts;
}

void restore_drafts_stop(struct restore_drafts *drafts, struct task *stopped) {
    tier_end_points(drafts->options.tier, stopped);
}

void restore_drafts_free(struct restore_drafts *drafts) {
    mem_free(drafts);
}
