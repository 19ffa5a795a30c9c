/* A cut seals the active extent, plans an edit from the view that follows, and submits it. The edit
 * keeps what lies before and after the range where it is, and puts a small patch blob between. */
#include "partition/cut.h"

#include "blob/blob_builder.h"
#include "blob/cursor.h"
#include "blob/log_search.h"
#include "store/stored_log.h"
#include "wire/batch_builder.h"
#include "wire/batch_filter.h"

struct plan {
    struct view view;
    struct offset_range removed;
    struct blob_builder patch;
    struct writer source, rewritten;
    struct extent before, after; /* What is left of the first and last input. May be empty. */
    struct edit edit;
};

static void plan_cleanup(struct plan *plan) {
    edit_deinit(&plan->edit);
    extent_deinit(&plan->before);
    extent_deinit(&plan->after);
    writer_deinit(&plan->source);
    writer_deinit(&plan->rewritten);
    blob_builder_cleanup(&plan->patch);
    view_deinit(&plan->view);
}

static bool add_to_patch(struct plan *plan, const struct cursor *origin, struct bytes batch,
                         struct error *err) {
    uint32_t count = 0;
    struct index_entry entry;
    return extent_search_index(origin->extent, origin->header.base_offset, READ_BLOCKING, &count,
                               &entry, err) &&
           blob_builder_add(&plan->patch, batch, (int64_t)entry.wall_s * 1000, err);
}

static enum record_choice choose(void *context, const struct record *record) {
    const struct offset_range *removed = context;
    bool is_removed = record->offset >= removed->start && record->offset < removed->end;
    return is_removed ? RECORD_DROP : RECORD_KEEP;
}

static bool is_partly_kept(const struct plan *plan, const struct batch_header *header) {
    return header->base_offset < plan->removed.start ||
           batch_end_offset(header) > plan->removed.end;
}

static bool patch_edge(struct plan *plan, const struct cursor *cursor, struct error *err) {
    struct bytes batch;
    struct batch_filter filter = {.choose = choose, .context = &plan->removed, .keeps_empty = true};
    struct batch_filter_result result;
    writer_clear(&plan->rewritten);
    return cursor_read_batch(cursor, &plan->source, &batch, err) &&
           batch_filter(batch, &cursor->header, &filter, &plan->rewritten, &result, err) &&
           add_to_patch(plan, cursor, writer_result(&plan->rewritten), err);
}

/* Without a batch at the log's last offset, a consumer would never reach the end. */
static bool patch_end(struct plan *plan, const struct cursor *last, struct error *err) {
    int64_t end = plan->view.bounds.end;
    if (plan->removed.end < end || plan->patch.extent.offsets.end == end) return true;
    struct batch_header header = batch_header_plain(CODEC_NONE);
    header.base_offset = end - 1;
    header.leader_epoch = last->header.leader_epoch;
    header.max_timestamp = last->header.max_timestamp;
    writer_clear(&plan->rewritten);
    batch_write_empty(&header, &plan->rewritten);
    return add_to_patch(plan, last, writer_result(&plan->rewritten), err);
}

/* A transaction that was aborted in the range, and has records before it, keeps its marker. Else a
 * consumer would take that producer's later transactions for part of it. */
static bool patch_markers(struct plan *plan, const struct extent *input, struct error *err) {
    for (uint32_t i = 0; i < input->aborted_count; i++) {
        const struct aborted_range *range = &extent_aborted(input)[i];
        if (range->first_offset >= plan->removed.start) continue;
        if (range->marker_offset < plan->removed.start) continue;
        if (range->marker_offset >= plan->removed.end) break;
        struct cursor cursor;
        struct bytes marker;
        if (!cursor_seek(&cursor, input, range->marker_offset, READ_BLOCKING, err) ||
            !cursor_read_batch(&cursor, &plan->source, &marker, err) ||
            !add_to_patch(plan, &cursor, marker, err)) {
            return false;
        }
        extent_add_aborted(&plan->patch.extent, range);
    }
    return true;
}

static bool keep(const struct extent *input, struct blob_place start, struct blob_place end,
                 struct extent *out, struct error *err) {
    if (start.pos == end.pos) return true;
    struct offset_range offsets = {start.offset, end.offset};
    int64_t max_timestamp = -1;
    if (!extent_max_timestamp(input, offsets, &max_timestamp, err)) return false;
    *out = extent_slice(input, start.pos, end.pos, offsets, max_timestamp);
    return true;
}

static struct blob_place end_place(const struct extent *extent) {
    return (struct blob_place){extent->end_pos, extent->offsets.end};
}

/* `cursor` is at the last batch that may overlap the range, or at the first after it. */
static bool plan_right(struct plan *plan, struct cursor *cursor, struct error *err) {
    const struct extent *input = cursor->extent;
    if (cursor->header.base_offset < plan->removed.end) {
        bool is_patched = plan->patch.extent.offsets.end > cursor->header.base_offset;
        if (!is_patched && is_partly_kept(plan, &cursor->header)) {
            if (!patch_edge(plan, cursor, err)) return false;
        }
        if (!patch_end(plan, cursor, err)) return false;
        cursor_advance(cursor);
        if (cursor_is_at_end(cursor)) return true;
        if (!cursor_load(cursor, err)) return false;
    }
    struct blob_place start = {cursor->place.pos, cursor->header.base_offset};
    return keep(input, start, end_place(input), &plan->after, err);
}

/* Like cursor_seek, but the place's offset is where the batch before ends. An index entry gives
 * where its own batch begins, and a hole may lie between the two. */
static bool seek_edge(struct cursor *cursor, const struct extent *extent, int64_t offset,
                      struct error *err) {
    if (!cursor_seek(cursor, extent, offset, READ_BLOCKING, err)) return false;
    if (!extent->has_holes || cursor->place.pos == extent->start_pos) return true;
    struct cursor before;
    if (!cursor_seek(&before, extent, cursor->place.offset - 1, READ_BLOCKING, err)) return false;
    if (before.place.pos == cursor->place.pos) cursor->place = before.place;
    return true;
}

static bool plan_parts(struct plan *plan, struct error *err) {
    const struct extents *inputs = &plan->edit.inputs;
    const struct extent *first = &inputs->items[0];
    const struct extent *last = &inputs->items[inputs->count - 1];

    struct cursor cursor;
    if (!seek_edge(&cursor, first, plan->removed.start, err)) return false;
    if (!keep(first, extent_start_place(first), cursor.place, &plan->before, err)) return false;
    if (cursor.header.base_offset < plan->removed.start && !patch_edge(plan, &cursor, err)) {
        return false;
    }
    ARRAY_EACH(input, inputs) {
        if (!patch_markers(plan, input, err)) return false;
    }
    int64_t last_offset = MIN(plan->removed.end, last->offsets.end) - 1;
    return cursor_seek(&cursor, last, last_offset, READ_BLOCKING, err) &&
           plan_right(plan, &cursor, err);
}

static void add_output(struct plan *plan, const struct extent *extent) {
    if (extent_size_bytes(extent) > 0) *ARRAY_PUSH(&plan->edit.outputs) = extent_copy(extent);
}

/* Leaves the edit without inputs if the range is a hole already. */
static bool plan_edit(struct plan *plan, struct store *store, struct error *err) {
    const struct view *view = &plan->view;
    plan->removed.start = MAX(plan->removed.start, view->bounds.start);
    if (plan->removed.start >= plan->removed.end) return true;
    if (plan->removed.end > view->bounds.stable) {
        return error_set(err, ERR_CONFLICT, "a transaction is open from offset %" PRId64,
                         view->bounds.stable);
    }
    for (size_t i = view_find(view, plan->removed.start); i < view_extent_count(view); i++) {
        if (view_extent(view, i)->offsets.start >= plan->removed.end) break;
        *ARRAY_PUSH(&plan->edit.inputs) = extent_copy(view_extent(view, i));
    }
    if (plan->edit.inputs.count == 0) return true;

    blob_builder_init(&plan->patch, store_new_blob(store));
    if (!plan_parts(plan, err)) return false;
    if (extent_size_bytes(&plan->patch.extent) > 0 && !blob_builder_finish(&plan->patch, err)) {
        return false;
    }
    add_output(plan, &plan->before);
    add_output(plan, &plan->patch.extent);
    add_output(plan, &plan->after);
    return true;
}

static void finish(struct task *task) {
    struct cut *cut = CONTAINER_OF(task, struct cut, step);
    struct executor *executor = store_host(partition_store(cut->partition)).executor;
    partition_unref(TAKE(cut->partition));
    executor_post(executor, cut->done);
}

/* The seal is durable, so the range lies in the version's extents. The plan's references go before
 * `done` is posted, since the store may be closed after that. */
static void submit(struct task *task) {
    struct cut *cut = CONTAINER_OF(task, struct cut, step);
    struct store *store = partition_store(cut->partition);
    struct error err;
    {
        AUTO(plan) plan = {.view = partition_view(cut->partition), .removed = cut->offsets};
        if (!plan_edit(&plan, store, &err) ||
            (plan.edit.inputs.count > 0 &&
             !partition_edit(cut->partition, &plan.edit, NULL, &err))) {
            cut->outcome = err;
        }
    }
    cut->step = task_on(TASK_ON_WORKER, finish);
    store_await(store, &cut->step);
}

void partition_cut(struct partition *partition, struct cut *cut) {
    cut->partition = partition_ref(partition);
    cut->offsets.end = MIN(cut->offsets.end, partition_bounds(partition).end);
    cut->outcome = (struct error){0};
    cut->step = task_on(TASK_ON_WORKER, submit);
    if (!partition_seal(partition, &cut->step, &cut->outcome)) finish(&cut->step);
}
