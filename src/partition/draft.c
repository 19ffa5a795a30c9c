#include "partition/draft.h"

#include "blob/blob_builder.h"
#include "blob/cursor.h"
#include "blob/log_search.h"
#include "store/stored_log.h"
#include "wire/batch_builder.h"
#include "wire/batch_filter.h"

enum { NO_ONES_PRODUCER_ID = 0 }; /* Those that are issued are positive. */

/* A change in the making: `before`, the patch and `after` take the place of some extents. */
struct plan {
    struct log_state *draft;
    struct offset_range removed;
    struct blob_builder patch;
    struct extent before, after; /* Each may be empty. */
    struct writer source, rewritten;
};

static struct plan plan_of(struct log_state *draft, struct store *store) {
    struct plan plan = {.draft = draft};
    blob_builder_init(&plan.patch, store_new_blob(store));
    return plan;
}

static void plan_cleanup(struct plan *plan) {
    extent_deinit(&plan->before);
    extent_deinit(&plan->after);
    writer_deinit(&plan->source);
    writer_deinit(&plan->rewritten);
    blob_builder_cleanup(&plan->patch);
}

static size_t extent_count(const struct log_state *draft) {
    return version_extent_count(draft->version);
}

static bool apply(struct plan *plan, size_t first, size_t end, struct error *err) {
    if (extent_size_bytes(&plan->patch.extent) > 0 && !blob_builder_finish(&plan->patch, err)) {
        return false;
    }
    struct extent parts[] = {plan->before, plan->patch.extent, plan->after};
    struct extents outputs = {.items = parts};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (extent_size_bytes(&parts[i]) > 0) parts[outputs.count++] = parts[i];
    }
    AUTO(version) *retired = plan->draft->version;
    plan->draft->version = version_splice(retired, first, end, &outputs);
    return true;
}

/* It counts as appended when the batch at `origin` was. */
static bool add_to_patch(struct plan *plan, const struct cursor *origin, struct bytes batch,
                         struct error *err) {
    int64_t wall_s = 0;
    plan->patch.extent.has_holes = true; /* Perhaps only within a batch. The console shows it. */
    return extent_second_at(origin->extent, origin->header.base_offset, &wall_s, err) &&
           blob_builder_add(&plan->patch, batch, wall_s * 1000, err);
}

static enum record_choice choose(void *context, const struct record *record) {
    const struct offset_range *removed = context;
    bool is_removed = record->offset >= removed->start && record->offset < removed->end;
    return is_removed ? RECORD_DROP : RECORD_KEEP;
}

static bool patch_edge(struct plan *plan, const struct cursor *cursor, struct error *err) {
    struct bytes batch;
    struct batch_filter filter = {.choose = choose, .context = &plan->removed};
    struct batch_filter_result result;
    writer_clear(&plan->rewritten);
    return cursor_read_batch(cursor, &plan->source, &batch, err) &&
           batch_filter(batch, &cursor->header, &filter, &plan->rewritten, &result, err) &&
           (result.kept_count == 0 ||
            add_to_patch(plan, cursor, writer_result(&plan->rewritten), err));
}

static bool patch_marker(struct plan *plan, int64_t offset, struct error *err) {
    const struct version *version = plan->draft->version;
    const struct extent *input = version_extent(version, version_find(version, offset));
    struct cursor cursor;
    struct bytes marker;
    if (!cursor_seek(&cursor, input, offset, READ_BLOCKING, err) ||
        !cursor_read_batch(&cursor, &plan->source, &marker, err) ||
        !add_to_patch(plan, &cursor, marker, err)) {
        return false;
    }
    for (uint32_t i = 0; i < input->aborted_count; i++) {
        const struct aborted_range *range = &extent_aborted(input)[i];
        if (range->marker_offset == offset) extent_add_aborted(&plan->patch.extent, range);
    }
    return true;
}

static bool patch_markers(struct plan *plan, const struct crossings *crossings, struct error *err) {
    for (int64_t from = plan->removed.start;;) {
        int64_t next = plan->removed.end;
        ARRAY_EACH(crossing, crossings) {
            if (crossing->marker_offset >= from) next = MIN(next, crossing->marker_offset);
        }
        if (next == plan->removed.end) return true;
        if (!patch_marker(plan, next, err)) return false;
        from = next + 1;
    }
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

/* Seeks `offset`, and keeps what lies before that batch. An index entry gives where its own batch
 * begins, and a hole may lie between that and the end of the one before. */
static bool keep_before(struct cursor *cursor, const struct extent *extent, int64_t offset,
                        struct extent *out, struct error *err) {
    if (!cursor_seek(cursor, extent, offset, READ_BLOCKING, err)) return false;
    if (extent->has_holes && cursor->place.pos != extent->start_pos) {
        struct cursor before;
        if (!cursor_seek(&before, extent, cursor->place.offset - 1, READ_BLOCKING, err)) {
            return false;
        }
        if (before.place.pos == cursor->place.pos) cursor->place = before.place;
    }
    return keep(extent, extent_start_place(extent), cursor->place, out, err);
}

static bool plan_right(struct plan *plan, const struct extent *input, struct error *err) {
    struct cursor cursor;
    int64_t last_offset = MIN(plan->removed.end, input->offsets.end) - 1;
    if (!cursor_seek(&cursor, input, last_offset, READ_BLOCKING, err)) return false;
    const struct batch_header *header = &cursor.header;
    if (header->base_offset < plan->removed.end) {
        bool is_left_edge = header->base_offset < plan->removed.start;
        if (!is_left_edge && batch_end_offset(header) > plan->removed.end &&
            !patch_edge(plan, &cursor, err)) {
            return false;
        }
        cursor_advance(&cursor);
        if (cursor_is_at_end(&cursor)) return true;
        if (!cursor_load(&cursor, err)) return false;
    }
    return keep(input, (struct blob_place){cursor.place.pos, header->base_offset},
                (struct blob_place){input->end_pos, input->offsets.end}, &plan->after, err);
}

bool draft_cut(struct log_state *draft, struct store *store, struct offset_range offsets,
               const struct crossings *crossings, struct error *err) {
    const struct version *version = draft->version;
    size_t first = version_find(version, offsets.start);
    size_t end = first;
    while (end < extent_count(draft) && version_extent(version, end)->offsets.start < offsets.end) {
        end++;
    }
    if (end == first || offsets.start >= offsets.end) return true;
    bool reaches_end = end == extent_count(draft);

    AUTO(plan) plan = plan_of(draft, store);
    plan.removed = offsets;
    struct cursor cursor;
    int64_t wall_ms = 0;
    if (reaches_end && !draft_last_time(draft, store, &wall_ms, err)) return false;
    if (!keep_before(&cursor, version_extent(version, first), offsets.start, &plan.before, err) ||
        (cursor.header.base_offset < offsets.start && !patch_edge(&plan, &cursor, err)) ||
        !patch_markers(&plan, crossings, err) ||
        !plan_right(&plan, version_extent(version, end - 1), err) ||
        !apply(&plan, first, end, err)) {
        return false;
    }
    return !reaches_end || extent_size_bytes(&plan.after) > 0 ||
           draft_reach(draft, store, draft->offsets.end, wall_ms, err);
}

/* Drops the batch that holds or follows `offset`, and all after it. */
static bool drop_from(struct log_state *draft, int64_t offset, struct error *err) {
    size_t first = version_find(draft->version, offset);
    if (first == extent_count(draft)) return true;
    AUTO(plan) plan = {.draft = draft};
    struct cursor cursor;
    return keep_before(&cursor, version_extent(draft->version, first), offset, &plan.before, err) &&
           apply(&plan, first, extent_count(draft), err);
}

bool draft_truncate(struct log_state *draft, int64_t offset, struct error *err) {
    if (!drop_from(draft, offset, err)) return false;
    AUTO(version) *retired = draft->version;
    draft->version = version_end_at(retired, offset);
    draft->offsets = (struct offset_range){MIN(draft->offsets.start, offset), offset};
    return true;
}

/* Stands for the batch before those that are added at the end. */
struct last_batch {
    bool exists;
    int64_t wall_ms;
    struct cursor cursor; /* Only its header is set unless it exists. */
};

static bool find_last(const struct log_state *draft, struct store *store, struct last_batch *out,
                      struct error *err) {
    out->exists = extent_count(draft) > 0;
    out->wall_ms = clock_wall_ms(store_host(store).clock);
    out->cursor.header = (struct batch_header){.leader_epoch = log_state_epoch(draft)};
    out->cursor.header.max_timestamp = -1;
    if (!out->exists) return true;
    const struct extent *extent = version_extent(draft->version, extent_count(draft) - 1);
    int64_t wall_s = 0;
    if (!cursor_seek(&out->cursor, extent, extent->offsets.end - 1, READ_BLOCKING, err) ||
        !extent_second_at(extent, out->cursor.header.base_offset, &wall_s, err)) {
        return false;
    }
    out->wall_ms = wall_s * 1000;
    return true;
}

bool draft_last_time(const struct log_state *draft, struct store *store, int64_t *wall_ms,
                     struct error *err) {
    struct last_batch last;
    if (!find_last(draft, store, &last, err)) return false;
    *wall_ms = last.wall_ms;
    return true;
}

static bool add_marker(struct plan *plan, const struct last_batch *last, struct marker marker,
                       int64_t offset, struct error *err) {
    marker.timestamp = last->cursor.header.max_timestamp;
    writer_clear(&plan->rewritten);
    batch_marker_write(&marker, &plan->rewritten);
    batch_stamp(plan->rewritten.data, offset, last->cursor.header.leader_epoch);
    return blob_builder_add(&plan->patch, writer_result(&plan->rewritten), last->wall_ms, err);
}

bool draft_abort(struct log_state *draft, struct store *store, const struct crossings *open,
                 struct error *err) {
    producers_deinit(&draft->producers);
    if (open->count == 0) return true;
    struct last_batch last;
    if (!find_last(draft, store, &last, err)) return false;
    AUTO(plan) plan = plan_of(draft, store);
    for (size_t i = 0; i < open->count; i++) {
        const struct crossing *txn = &open->items[i];
        int64_t offset = draft->offsets.end++;
        struct aborted_range range = {txn->producer_id, txn->first_offset, offset, offset + 1};
        for (size_t j = i + 1; j < open->count; j++) {
            range.stable_offset = MIN(range.stable_offset, open->items[j].first_offset);
        }
        struct marker marker = {MARKER_ABORT, txn->producer_id, txn->producer_epoch};
        if (!add_marker(&plan, &last, marker, offset, err)) return false;
        extent_add_aborted(&plan.patch.extent, &range);
    }
    return apply(&plan, extent_count(draft), extent_count(draft), err);
}

/* The last batch takes in the hole after it, as if compaction had removed its last records. */
static bool stretch(struct plan *plan, const struct last_batch *last, struct error *err) {
    struct batch_header header = last->cursor.header;
    header.last_offset_delta = (int32_t)(plan->draft->offsets.end - 1 - header.base_offset);
    struct bytes batch;
    if (!cursor_read_batch(&last->cursor, &plan->source, &batch, err)) return false;
    batch_seal(plan->source.data, &header);
    plan->patch.extent.has_holes = true;
    return blob_builder_add(&plan->patch, batch, last->wall_ms, err) &&
           drop_from(plan->draft, header.base_offset, err);
}

static bool add_empty(struct plan *plan, const struct last_batch *last, struct error *err) {
    struct batch_header header = batch_header_plain(CODEC_NONE);
    header.base_offset = plan->draft->offsets.end - 1;
    header.leader_epoch = last->cursor.header.leader_epoch;
    header.max_timestamp = last->cursor.header.max_timestamp;
    batch_write_empty(&header, &plan->rewritten);
    return blob_builder_add(&plan->patch, writer_result(&plan->rewritten), last->wall_ms, err);
}

/* An empty batch is the last resort: given nothing else, kafka-go goes back to the start of the
 * log. It also takes markers for records, so only a log that ends in one gets another. */
bool draft_reach(struct log_state *draft, struct store *store, int64_t end, int64_t wall_ms,
                 struct error *err) {
    CHECK(end >= draft->offsets.end);
    draft->offsets.end = end;
    if (end == draft->offsets.start) return true;
    struct last_batch last;
    const struct batch_header *header = &last.cursor.header;
    for (;;) {
        if (!find_last(draft, store, &last, err)) return false;
        if (!last.exists || header->record_count > 0) break;
        if (!drop_from(draft, header->base_offset, err)) return false;
    }
    if (last.exists && batch_end_offset(header) == end) return true;
    if (!last.exists) last.wall_ms = wall_ms;

    AUTO(plan) plan = plan_of(draft, store);
    bool is_made = false;
    if (header->attributes & BATCH_CONTROL) {
        struct marker marker = {MARKER_COMMIT, NO_ONES_PRODUCER_ID};
        is_made = add_marker(&plan, &last, marker, end - 1, err);
    } else if (last.exists && end - header->base_offset <= INT32_MAX) {
        is_made = stretch(&plan, &last, err);
    } else {
        is_made = add_empty(&plan, &last, err);
    }
    return is_made && apply(&plan, extent_count(draft), extent_count(draft), err);
}
