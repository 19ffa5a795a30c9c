/* The part of a draft that looks at whole blobs, dead bytes included. */
#include "blob/blob_builder.h"
#include "blob/extent_scan.h"
#include "partition/draft.h"
#include "store/stored_log.h"
#include "wire/batch_filter.h"

enum { SCAN_BUFFER_BYTES = 256 * 1024 };

/* Whether the extent, or dead bytes next to it, may hold an offset in the range. A blob's batches
 * ascend, so those before the extent have lower offsets, and those after it higher ones. */
static bool may_hold(const struct extent *extent, const struct extent *previous,
                     const struct extent *next, struct offset_range offsets, bool *out,
                     struct error *err) {
    struct offset_range span = extent->offsets;
    if (previous != NULL) {
        span.start = previous->offsets.end;
    } else if (extent->start_pos > BLOB_HEADER_BYTES) {
        span.start = 0;
    }
    if (next == NULL && span.end <= offsets.start) {
        uint64_t end_pos = 0;
        if (!blob_measure(blob_of(extent->blob), &end_pos, err)) return false;
        if (end_pos > extent->end_pos) span.end = INT64_MAX;
    }
    *out = span.start < offsets.end && span.end > offsets.start;
    return true;
}

/* The nearest extent of the same blob in one direction, or NULL. Only patches lie between two. */
static const struct extent *find_sibling(const struct version *version, size_t index, int step) {
    enum { DISTANCE_MAX = 8 }; /* To miss one only makes the answer more careful. */
    const struct blob_handle *blob = version_extent(version, index)->blob;
    for (int i = 0; i < DISTANCE_MAX; i++) {
        if (index == (step < 0 ? 0 : version_extent_count(version) - 1)) break;
        index = step < 0 ? index - 1 : index + 1;
        if (version_extent(version, index)->blob == blob) return version_extent(version, index);
    }
    return NULL;
}

bool draft_find_blobs(const struct log_state *draft, struct offset_range offsets, int64_t end,
                      struct blob_ids *out, struct error *err) {
    const struct version *version = draft->version;
    for (size_t i = 0; i < version_extent_count(version); i++) {
        const struct extent *extent = version_extent(version, i);
        if (extent->offsets.start >= end) break;
        bool is_found = false;
        if (!may_hold(extent, find_sibling(version, i, -1), find_sibling(version, i, 1), offsets,
                      &is_found, err)) {
            return false;
        }
        if (is_found) *ARRAY_PUSH(out) = extent->blob->id;
    }
    return true;
}

static enum record_choice choose_from(void *start, const struct record *record) {
    return record->offset < *(const int64_t *)start ? RECORD_DROP : RECORD_KEEP;
}

static bool copy_extent(const struct extent *input, int64_t start, struct blob_builder *output,
                        struct error *err) {
    AUTO(extent_scan) scan = extent_scan_of(input, SCAN_BUFFER_BYTES);
    AUTO(writer) buffer = {0};
    while (extent_scan_next(&scan, err)) {
        if (batch_end_offset(&scan.header) <= start) continue;
        struct bytes batch = scan.batch;
        if (scan.header.base_offset < start) {
            struct batch_filter filter = {choose_from, &start, .keeps_empty = true};
            struct batch_filter_result result;
            if (!batch_filter(batch, &scan.header, &filter, &buffer, &result, err)) {
                return extent_scan_damaged(&scan, err);
            }
            batch = writer_result(&buffer);
        }
        int64_t wall_ms = 0;
        if (!extent_scan_wall_ms(&scan, &wall_ms, err) ||
            !blob_builder_add(output, batch, wall_ms, err)) {
            return false;
        }
    }
    for (uint32_t i = 0; i < input->aborted_count; i++) {
        const struct aborted_range *range = &extent_aborted(input)[i];
        if (range->marker_offset >= start) extent_add_aborted(&output->extent, range);
    }
    return !scan.has_failed && blob_builder_finish(output, err);
}

static bool check_room(struct store *store, const struct extent *extent, struct error *err) {
    int64_t room_bytes = 0;
    if (!store_measure_room(store, &room_bytes, err)) return false;
    return room_bytes >= (int64_t)extent_size_bytes(extent) ||
           error_set(err, ERR_NO_SPACE,
                     "the disk has no room to copy the %" PRIu64 " bytes that share a file with "
                     "those records",
                     extent_size_bytes(extent));
}

void blob_move_deinit(struct blob_move *move) {
    ARRAY_DEINIT(&move->ids);
    extents_deinit(&move->sources);
    extents_deinit(&move->copies);
}

/* The copy is borrowed from `move`, and may be empty. A source's offsets begin where its copy
 * does. */
static bool find_copy(struct blob_move *move, struct store *store, const struct extent *input,
                      int64_t log_start, struct extent **out, struct error *err) {
    int64_t start = MAX(log_start, input->offsets.start);
    for (size_t i = 0; i < move->sources.count; i++) {
        const struct extent *source = &move->sources.items[i];
        *out = &move->copies.items[i];
        if (source->blob == input->blob && source->start_pos == input->start_pos &&
            source->end_pos == input->end_pos && source->offsets.start == start) {
            return true;
        }
    }
    AUTO(blob_builder) output = {0};
    blob_builder_init(&output, store_new_blob(store));
    if (!check_room(store, input, err) || !copy_extent(input, start, &output, err)) return false;
    struct extent *source = ARRAY_PUSH(&move->sources);
    *source = extent_copy(input);
    source->offsets.start = start;
    *out = ARRAY_PUSH(&move->copies);
    **out = TAKE(output.extent);
    return true;
}

bool draft_leave_blobs(struct log_state *draft, struct store *store, struct blob_move *move,
                       bool *is_changed, struct error *err) {
    struct blob_ids *ids = &move->ids;
    if (ids->count == 0) return true;
    if (!move->is_sorted) blob_ids_sort(ids);
    move->is_sorted = true;
    for (size_t i = version_extent_count(draft->version); i-- > 0;) {
        const struct extent *input = version_extent(draft->version, i);
        if (!blob_ids_have(ids, input->blob->id)) continue;
        struct extent *copy = NULL;
        if (!find_copy(move, store, input, draft->offsets.start, &copy, err)) return false;
        struct extents outputs = {copy, extent_size_bytes(copy) > 0};
        AUTO(version) *retired = draft->version;
        draft->version = version_splice(retired, i, i + 1, &outputs);
        *is_changed = true;
    }
    return true;
}
