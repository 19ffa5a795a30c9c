/* Works out what a removal makes of each partition. See removal.h. */
#include "blob/cursor.h"
#include "clean/retention.h"
#include "history/removal.h"

#include <stdlib.h>

static int32_t index_of(const struct removal *removal, size_t part_index) {
    return removal->first + (int32_t)part_index;
}

/* Whether it aborts the transactions that were open at the moment that it goes back to. */
static bool goes_back_in_time(const struct history_call *call) {
    return call->verb == HISTORY_REWIND && call->point.kind != POINT_OFFSET;
}

static bool fail_outside(const struct removal *removal, struct offset_range held,
                         struct error *err) {
    if (held.start == held.end) {
        return error_set(err, ERR_INVALID, "partition %" PRId32 " of topic %s is empty",
                         removal->first, removal->topic->name);
    }
    return error_set(err, ERR_INVALID,
                     "that is outside the log: partition %" PRId32 " of topic %s has offsets "
                     "%" PRId64 " to %" PRId64,
                     removal->first, removal->topic->name, held.start, held.end - 1);
}

static bool plan_cut(struct removal *removal, struct error *err) {
    struct offset_range held = removal->drafts.items[0].offsets;
    struct offset_range asked = removal->call->offsets;
    if (asked.start >= asked.end) {
        return error_set(err, ERR_INVALID, "the range ends before it begins");
    }
    if (asked.start < held.start || asked.end > held.end) return fail_outside(removal, held, err);
    removal->parts[0].removed = asked;
    return true;
}

static bool plan_offset(struct removal *removal, struct error *err) {
    const struct log_state *draft = &removal->drafts.items[0];
    int64_t offset = removal->call->point.offset;
    if (offset < draft->offsets.start || offset >= draft->offsets.end) {
        return fail_outside(removal, draft->offsets, err);
    }
    int64_t compacted_end = version_compaction(draft->version).offset;
    if (offset > draft->offsets.start && offset < compacted_end) {
        return error_set(err, ERR_INVALID,
                         "compaction may have removed values that the log had before offset "
                         "%" PRId64 "; use a snapshot, or an offset from %" PRId64 " on",
                         offset, compacted_end);
    }
    removal->parts[0].removed.start = offset;
    return true;
}

static bool plan_time(struct removal *removal, struct error *err) {
    size_t count = removal->drafts.count;
    AUTO_FREE int64_t *offsets = mem_alloc_array(count, sizeof *offsets);
    if (!history_find_time(removal->history, removal->call, &removal->drafts, offsets, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) removal->parts[i].removed.start = offsets[i];
    return true;
}

/* The bytes of `saved` that `current` lacks. */
static uint64_t count_missing(const struct version *saved, const struct version *current) {
    uint64_t missing_bytes = version_size_bytes(saved);
    for (size_t i = 0; i < version_extent_count(saved); i++) {
        const struct extent *wanted = version_extent(saved, i);
        for (size_t j = version_find(current, wanted->offsets.start);
             j < version_extent_count(current); j++) {
            const struct extent *held = version_extent(current, j);
            if (held->offsets.start >= wanted->offsets.end) break;
            uint64_t start_pos = MAX(held->start_pos, wanted->start_pos);
            uint64_t end_pos = MIN(held->end_pos, wanted->end_pos);
            if (held->blob == wanted->blob && end_pos > start_pos) {
                missing_bytes -= end_pos - start_pos;
            }
        }
    }
    return missing_bytes;
}

static bool copy_saved(const struct removal *removal, size_t index, struct log_state *out,
                       struct error *err) {
    AUTO(drafts) drafts = {0};
    int32_t first = (int32_t)index;
    if (history_copy(removal->history, removal->saved->topic, first, first + 1, COPY_ONLY, &drafts,
                     err)) {
        *out = TAKE(drafts.items[0]);
        return true;
    }
    if (err->code != ERR_CONFLICT) return false;
    return error_set(err, ERR_NOT_FOUND, "snapshot %s was deleted meanwhile",
                     removal->snapshot->name);
}

static bool plan_saved(struct removal *removal, size_t index, struct error *err) {
    struct history_call *call = removal->call;
    const struct log_state *current = &removal->drafts.items[index];
    struct part *part = &removal->parts[index];
    AUTO(log_state) saved = {0};
    if (!copy_saved(removal, index, &saved, err)) return false;
    if (MIN(log_state_shared_end(current, &saved), current->offsets.end) < saved.offsets.end) {
        return error_set(err, ERR_INVALID,
                         "snapshot %s holds an earlier topic that was named %s; fork it instead",
                         removal->snapshot->name, removal->topic->name);
    }
    uint64_t missing_bytes = count_missing(saved.version, current->version);
    call->restored_bytes += missing_bytes;
    part->removed.start = MAX(saved.offsets.end, current->offsets.start);
    part->start = START_REPLACED;
    part->is_changed = missing_bytes > 0 || saved.offsets.start != current->offsets.start ||
                       version_size_bytes(saved.version) != version_size_bytes(current->version);

    AUTO(view) view = log_state_view(&saved);
    int64_t wall_ms = clock_wall_ms(removal->history->clock);
    if (retention_plan(&view, &removal->topic->config, wall_ms) > view.bounds.start) {
        history_warn(call, "The topic's retention will drop some of the snapshot's records again. "
                           "To keep them, raise it first.");
    }
    return true;
}

/* Partitions that were added after the snapshot lose all their records. */
static bool plan_snapshot(struct removal *removal, struct error *err) {
    size_t saved_count = (size_t)removal->saved->topic->partition_count;
    if (saved_count > removal->drafts.count) {
        return error_set(err, ERR_INVALID,
                         "snapshot %s has more partitions than topic %s; fork it instead",
                         removal->snapshot->name, removal->topic->name);
    }
    for (size_t i = 0; i < saved_count; i++) {
        if (!plan_saved(removal, i, err)) return false;
    }
    return true;
}

static bool measure(const struct version *version, struct offset_range offsets, uint64_t *size,
                    struct error *err) {
    if (offsets.start >= offsets.end) return true;
    for (size_t i = version_find(version, offsets.start); i < version_extent_count(version); i++) {
        const struct extent *extent = version_extent(version, i);
        if (extent->offsets.start >= offsets.end) break;
        uint64_t start_pos = extent->start_pos;
        uint64_t end_pos = extent->end_pos;
        struct cursor cursor;
        if (offsets.start > extent->offsets.start) {
            if (!cursor_seek(&cursor, extent, offsets.start, READ_BLOCKING, err)) return false;
            start_pos = cursor.place.pos;
        }
        if (offsets.end < extent->offsets.end) {
            if (!cursor_seek(&cursor, extent, offsets.end - 1, READ_BLOCKING, err)) return false;
            if (cursor.header.base_offset < offsets.end) cursor_advance(&cursor);
            end_pos = cursor.place.pos;
        }
        *size += end_pos - start_pos;
    }
    return true;
}

static bool plan_ranges(struct removal *removal, struct error *err) {
    const struct history_call *call = removal->call;
    for (size_t i = 0; i < removal->drafts.count; i++) {
        removal->parts[i] = (struct part){.removed = removal->drafts.items[i].offsets};
    }
    if (call->verb == HISTORY_DELETE) return true;
    if (call->verb == HISTORY_CUT) return plan_cut(removal, err);
    if (call->point.kind == POINT_OFFSET) return plan_offset(removal, err);
    return call->point.kind == POINT_TIME ? plan_time(removal, err) : plan_snapshot(removal, err);
}

bool reshape_plan(struct removal *removal, struct error *err) {
    struct history_call *call = removal->call;
    ARRAY_DEINIT(&call->removed);
    call->size_bytes = call->restored_bytes = 0;
    if (!plan_ranges(removal, err)) return false;
    for (size_t i = 0; i < removal->drafts.count; i++) {
        struct part *part = &removal->parts[i];
        struct removed_range range = {index_of(removal, i), part->removed};
        const struct version *version = removal->drafts.items[i].version;
        if (call->verb == HISTORY_DELETE) { /* It must work on data that cannot be read. */
            if (range.offsets.start < range.offsets.end) {
                range.size_bytes = version_size_bytes(version);
            }
        } else if (!measure(version, part->removed, &range.size_bytes, err)) {
            return false;
        }
        if (range.size_bytes == 0) continue;
        part->is_changed = true;
        call->size_bytes += range.size_bytes;
        *ARRAY_PUSH(&call->removed) = range;
    }
    return true;
}

/* One partition, while its draft is changed. */
struct work {
    struct removal *removal;
    size_t index;
    struct log_state *draft;
    struct offset_range removed;
    struct view view; /* The log as it is now, with the markers that have come since the freeze. */
    struct crossings left, right; /* At the two ends of the range. */
};

static void work_cleanup(struct work *work) {
    view_deinit(&work->view);
    crossings_cleanup(&work->left);
    crossings_cleanup(&work->right);
}

static bool find_crossings(struct work *work, int64_t offset, struct crossings *out,
                           struct error *err) {
    int64_t timeout_ms = work->removal->history->options.settings->transaction_max_timeout_ms;
    return crossings_find(&work->view, offset, timeout_ms, out, err);
}

static bool find_right(struct work *work, struct error *err) {
    if (work->removed.end < work->draft->offsets.end) {
        return find_crossings(work, work->removed.end, &work->right, err);
    }
    work->right = crossings_at_end(work->draft);
    return crossings_follow(&work->right, &work->view, work->removed.end, err);
}

static void note_split(struct work *work, const struct crossing *crossing) {
    struct history_call *call = work->removal->call;
    if (crossing->is_aborted) return;
    if (crossing->marker_offset < 0) {
        if (call->is_dry_run) history_warn(call, "It will wait for open transactions to end.");
        return;
    }
    *ARRAY_PUSH(&call->splits) = (struct split_txn){index_of(work->removal, work->index),
                                                    crossing->producer_id, crossing->first_offset};
}

/* One that commits after a rewind began may have kept records in any partition. */
static void note_splits(struct work *work) {
    const struct history_call *call = work->removal->call;
    ARRAY_EACH(crossing, &work->left) {
        bool loses_some = crossing->next_offset >= 0 && crossing->next_offset < work->removed.end;
        if (loses_some && !goes_back_in_time(call)) note_split(work, crossing);
    }
    ARRAY_EACH(crossing, &work->right) {
        if (crossing->first_offset < work->removed.start) continue;
        if (call->verb == HISTORY_REWIND || crossing->next_offset >= 0 ||
            crossing->marker_offset < 0) {
            note_split(work, crossing);
        }
    }
}

static int compare_next_offsets(const void *left, const void *right) {
    int64_t a = ((const struct crossing *)left)->next_offset;
    int64_t b = ((const struct crossing *)right)->next_offset;
    return (a > b) - (a < b);
}

/* A producer's marker must lie before the first offset of its transaction that outlasts the range,
 * or a consumer would take it for the end of that one. In this order they all do, as the markers
 * that they stand for did. */
static void order_aborts(struct work *work) {
    ARRAY_EACH(crossing, &work->left) {
        const struct crossing *later = crossings_of(&work->right, crossing->producer_id);
        crossing->next_offset = later != NULL ? later->first_offset : INT64_MAX;
    }
    if (work->left.count > 1) {
        qsort(work->left.items, work->left.count, sizeof(struct crossing), compare_next_offsets);
    }
}

static bool go_back(struct work *work, struct error *err) {
    const struct removal *removal = work->removal;
    struct store *store = removal->history->options.store;
    int64_t end = work->draft->offsets.end;
    int64_t wall_ms = 0;
    if (!draft_last_time(work->draft, store, &wall_ms, err)) return false;
    if (removal->parts[work->index].start == START_REPLACED) {
        log_state_deinit(work->draft);
        if (!copy_saved(removal, work->index, work->draft, err)) return false;
        work->left = crossings_at_end(work->draft);
    } else if (!find_crossings(work, work->removed.start, &work->left, err) ||
               !draft_truncate(work->draft, work->removed.start, err)) {
        return false;
    }
    if ((int64_t)work->left.count > end - work->draft->offsets.end) {
        return error_set(err, ERR_CONFLICT, "a transaction that was open then has no marker");
    }
    order_aborts(work);
    return draft_abort(work->draft, store, &work->left, err) &&
           draft_reach(work->draft, store, end, wall_ms, err);
}

static bool run_part(struct removal *removal, size_t index, struct error *err) {
    const struct history_call *call = removal->call;
    struct partition *partition = removal->topic->partitions[index_of(removal, index)];
    AUTO(work) work = {removal, index, &removal->drafts.items[index], removal->parts[index].removed,
                       partition_view(partition)};
    if (work.view.bounds.is_away) {
        if (!call->is_dry_run) return error_set(err, ERR_UNAVAILABLE, "the partition has moved");
        view_deinit(&work.view);
        work.view = log_state_view(work.draft);
    }
    if (!find_right(&work, err)) return false;
    if (goes_back_in_time(call)) {
        note_splits(&work);
        return call->is_dry_run || go_back(&work, err);
    }
    /* The draft, not the view, decides which markers it has: retention may have run meanwhile. */
    AUTO(view) frozen = log_state_view(work.draft);
    int64_t timeout_ms = removal->history->options.settings->transaction_max_timeout_ms;
    if (!crossings_find(&frozen, work.removed.start, timeout_ms, &work.left, err) ||
        !crossings_follow(&work.left, &work.view, work.removed.start, err)) {
        return false;
    }
    note_splits(&work);
    return call->is_dry_run ||
           draft_cut(work.draft, removal->history->options.store, work.removed, &work.left, err);
}

bool reshape_run(struct removal *removal, struct error *err) {
    struct history_call *call = removal->call;
    if (call->verb == HISTORY_DELETE) return true;
    for (size_t i = 0; i < removal->drafts.count; i++) {
        if (removal->parts[i].is_changed && !run_part(removal, i, err)) return false;
    }
    if (call->verb == HISTORY_REWIND) {
        history_warn(call, "What consumers have done with the removed records is not undone.");
    }
    if (call->splits.count > 0) {
        history_warn(call, "Committed transactions lose some of their records, and keep others.");
    }
    return true;
}
