#include "log/extent.h"

#include "base/mem.h"

enum { ABORTED_RANGE_ENCODED_BYTES = 32 };
enum { FLAG_HAS_HOLES = 1, FLAG_IS_PLAIN = 2 };

/* Shared by copies of an extent, each of which knows how many items are its own. Only the copy that
 * knows of all of them may add one in place. */
struct aborted_list {
    struct refcount refs;
    uint32_t count, capacity;
    struct aborted_range items[];
};

struct blob_handle *blob_handle_ref(struct blob_handle *blob) {
    if (blob != NULL) refcount_add(&blob->refs);
    return blob;
}

void blob_handle_unref(struct blob_handle *blob) {
    if (blob != NULL && refcount_drop(&blob->refs)) blob->release(blob);
}

static void aborted_list_unref(struct aborted_list *list) {
    if (list != NULL && refcount_drop(&list->refs)) mem_free(list);
}

struct extent extent_copy(const struct extent *extent) {
    blob_handle_ref(extent->blob);
    if (extent->aborted != NULL) refcount_add(&extent->aborted->refs);
    return *extent;
}

void extent_deinit(struct extent *extent) {
    blob_handle_unref(extent->blob);
    aborted_list_unref(extent->aborted);
    *extent = (struct extent){0};
}

struct extent extent_begin(struct blob_handle *blob, struct index_tip *tip) {
    *tip = (struct index_tip){.start_pos = BLOB_HEADER_BYTES, .max_timestamp = -1};
    return (struct extent){
        .blob = blob,
        .start_pos = BLOB_HEADER_BYTES,
        .end_pos = BLOB_HEADER_BYTES,
        .max_timestamp = -1,
    };
}

struct extent extent_follow(const struct extent *extent) {
    return (struct extent){
        .blob = blob_handle_ref(extent->blob),
        .start_pos = extent->end_pos,
        .end_pos = extent->end_pos,
        .max_timestamp = -1,
        .index_count = extent->index_count,
    };
}

static uint32_t second_of(int64_t wall_ms) {
    return (uint32_t)(wall_ms / 1000);
}

enum index_choice extent_choose_index(const struct extent *extent, const struct index_tip *tip,
                                      int64_t wall_ms) {
    if (extent->end_pos == BLOB_HEADER_BYTES) return INDEX_SKIP;
    bool is_due = extent->end_pos - tip->start_pos >= INDEX_INTERVAL_BYTES;
    return is_due || second_of(wall_ms) != tip->wall_s ? INDEX_ADD : INDEX_SKIP;
}

struct placement extent_grow(struct extent *extent, struct index_tip *tip,
                             const struct batch_header *header, int64_t wall_ms,
                             enum index_choice choice) {
    struct placement placement = {.blob = extent->blob, .pos = extent->end_pos, .choice = choice};
    if (choice == INDEX_ADD) {
        placement.entry_number = extent->index_count++;
        placement.entry = (struct index_entry){
            .pos = placement.pos,
            .offset = header->base_offset,
            .max_timestamp = tip->max_timestamp,
            .wall_s = second_of(wall_ms),
        };
        *tip = (struct index_tip){.start_pos = placement.pos, .max_timestamp = -1};
    }
    if (extent_size_bytes(extent) == 0) {
        extent->offsets.start = header->base_offset;
        extent->first_wall_ms = extent->last_wall_ms = wall_ms;
        extent->is_plain = true;
    } else {
        CHECK(header->base_offset >= extent->offsets.end);
        extent->has_holes |= header->base_offset != extent->offsets.end;
    }
    if (header->attributes & BATCH_TRANSACTIONAL) extent->is_plain = false;
    extent->end_pos += header->size;
    extent->offsets.end = batch_end_offset(header);
    extent->first_wall_ms = MIN(extent->first_wall_ms, wall_ms);
    extent->last_wall_ms = MAX(extent->last_wall_ms, wall_ms);
    if (header->record_count > 0) {
        extent->max_timestamp = MAX(extent->max_timestamp, header->max_timestamp);
        tip->max_timestamp = MAX(tip->max_timestamp, header->max_timestamp);
    }
    tip->wall_s = second_of(wall_ms);
    return placement;
}

const struct aborted_range *extent_aborted(const struct extent *extent) {
    return extent->aborted == NULL ? NULL : extent->aborted->items;
}

void extent_add_aborted(struct extent *extent, const struct aborted_range *range) {
    struct aborted_list *list = extent->aborted;
    uint32_t count = extent->aborted_count;
    if (list == NULL || list->count != count || count == list->capacity) {
        uint32_t capacity = MAX(4, count * 2);
        list = mem_alloc(sizeof *list + (size_t)capacity * sizeof *range);
        refcount_init(&list->refs);
        list->capacity = capacity;
        if (extent->aborted != NULL) {
            mem_copy(list->items, extent->aborted->items, count * sizeof *range);
        }
        aborted_list_unref(extent->aborted);
        extent->aborted = list;
    }
    list->items[count] = *range;
    list->count = extent->aborted_count = count + 1;
}

struct extent extent_slice(const struct extent *extent, uint64_t start_pos, uint64_t end_pos,
                           struct offset_range offsets, int64_t max_timestamp) {
    CHECK(extent->start_pos <= start_pos && start_pos < end_pos && end_pos <= extent->end_pos);
    struct extent slice = *extent;
    blob_handle_ref(slice.blob);
    slice.start_pos = start_pos;
    slice.end_pos = end_pos;
    slice.offsets = offsets;
    slice.max_timestamp = max_timestamp;
    slice.aborted = NULL;
    slice.aborted_count = 0;
    for (uint32_t i = 0; i < extent->aborted_count; i++) {
        const struct aborted_range *range = &extent->aborted->items[i];
        if (range->marker_offset >= offsets.start && range->marker_offset < offsets.end) {
            extent_add_aborted(&slice, range);
        }
    }
    return slice;
}

void extent_encode(const struct extent *extent, struct writer *out) {
    writer_u64(out, extent->blob == NULL ? 0 : extent->blob->id);
    writer_u64(out, extent->start_pos);
    writer_u64(out, extent->end_pos);
    writer_i64(out, extent->offsets.start);
    writer_i64(out, extent->offsets.end);
    writer_i64(out, extent->max_timestamp);
    writer_i64(out, extent->first_wall_ms);
    writer_i64(out, extent->last_wall_ms);
    writer_u32(out, extent->index_count);
    writer_u8(out,
              (extent->has_holes ? FLAG_HAS_HOLES : 0) | (extent->is_plain ? FLAG_IS_PLAIN : 0));
    writer_u32(out, extent->aborted_count);
    for (uint32_t i = 0; i < extent->aborted_count; i++) {
        const struct aborted_range *range = &extent->aborted->items[i];
        writer_i64(out, range->producer_id);
        writer_i64(out, range->first_offset);
        writer_i64(out, range->marker_offset);
        writer_i64(out, range->stable_offset);
    }
}

struct extent extent_decode(struct reader *in, struct blob_resolver *blobs) {
    struct extent extent = {0};
    uint64_t blob_id = reader_u64(in);
    extent.start_pos = reader_u64(in);
    extent.end_pos = reader_u64(in);
    extent.offsets.start = reader_i64(in);
    extent.offsets.end = reader_i64(in);
    extent.max_timestamp = reader_i64(in);
    extent.first_wall_ms = reader_i64(in);
    extent.last_wall_ms = reader_i64(in);
    extent.index_count = reader_u32(in);
    uint8_t flags = reader_u8(in);
    extent.has_holes = flags & FLAG_HAS_HOLES;
    extent.is_plain = flags & FLAG_IS_PLAIN;
    for (size_t left = reader_count(in, ABORTED_RANGE_ENCODED_BYTES); left > 0; left--) {
        struct aborted_range range;
        range.producer_id = reader_i64(in);
        range.first_offset = reader_i64(in);
        range.marker_offset = reader_i64(in);
        range.stable_offset = reader_i64(in);
        extent_add_aborted(&extent, &range);
    }
    bool is_placed = blob_id == 0 ? extent.end_pos == 0 : extent.start_pos >= BLOB_HEADER_BYTES;
    if (!is_placed || extent.start_pos > extent.end_pos) reader_fail(in, "an extent is misplaced");
    if (reader_ok(in) && blob_id != 0) extent.blob = blobs->resolve(blobs, blob_id);
    return extent;
}
