#include "blob/cursor.h"

bool extent_parse_header(const struct extent *extent, struct blob_place place, struct bytes bytes,
                         struct batch_header *out, struct error *err) {
    struct blob *blob = blob_of(extent->blob);
    if (!batch_header_parse(bytes, out, err)) return blob_damaged(blob, place.pos, err->text, err);
    if (out->size > extent->end_pos - place.pos) {
        return blob_damaged(blob, place.pos, "the batch is longer than its extent", err);
    }
    bool follows =
        extent->has_holes ? out->base_offset >= place.offset : out->base_offset == place.offset;
    if (!follows || out->last_offset_delta >= extent->offsets.end - out->base_offset) {
        return blob_damaged(blob, place.pos, "the batch has the wrong offsets", err);
    }
    return true;
}

bool extent_search_index(const struct extent *extent, int64_t offset, struct read_mode mode,
                         uint32_t *count, struct index_entry *last, struct error *err) {
    *last = (struct index_entry){
        .pos = extent->start_pos,
        .offset = extent->offsets.start,
        .wall_s = (uint32_t)(extent->first_wall_ms / 1000),
    };
    uint32_t low = 0;
    for (uint32_t high = extent->index_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        struct index_entry entry;
        if (!blob_read_index(blob_of(extent->blob), middle, 1, mode, &entry, err)) return false;
        if (entry.offset > offset) {
            high = middle;
            continue;
        }
        low = middle + 1;
        if (entry.pos >= extent->start_pos) *last = entry;
        last->wall_s = MAX(entry.wall_s, (uint32_t)(extent->first_wall_ms / 1000));
    }
    *count = low;
    return true;
}

void cursor_init(struct cursor *cursor, const struct extent *extent, struct blob_place place,
                 struct read_mode mode) {
    cursor->extent = extent;
    cursor->mode = mode;
    cursor->place = place;
    cursor->header = (struct batch_header){0};
    cursor->window_pos = place.pos;
    cursor->window_bytes = 0;
}

/* Reads ahead only after a small batch, as a cursor's first header is often its last. */
static bool fill_window(struct cursor *cursor, struct error *err) {
    bool reads_ahead = cursor->header.size > 0 && cursor->header.size < INDEX_INTERVAL_BYTES / 2;
    size_t size = reads_ahead ? sizeof cursor->window : BATCH_HEADER_BYTES;
    size = MIN(size, cursor->extent->end_pos - cursor->place.pos);
    bool is_stored = false;
    cursor->window_pos = cursor->place.pos;
    cursor->window_bytes = 0;
    if (!blob_read(blob_of(cursor->extent->blob), cursor->place.pos, cursor->window, size,
                   cursor->mode, &is_stored, err)) {
        return false;
    }
    cursor->window_bytes = size;
    return true;
}

bool cursor_load(struct cursor *cursor, struct error *err) {
    if (cursor_is_at_end(cursor)) {
        return blob_damaged(blob_of(cursor->extent->blob), cursor->place.pos,
                            "the extent ends before its last offset", err);
    }
    uint64_t header_end = cursor->place.pos + BATCH_HEADER_BYTES;
    if (header_end > cursor->window_pos + cursor->window_bytes && !fill_window(cursor, err)) {
        return false;
    }
    struct bytes window = bytes_at(cursor->window, cursor->window_bytes);
    return extent_parse_header(cursor->extent, cursor->place,
                               bytes_from(window, cursor->place.pos - cursor->window_pos),
                               &cursor->header, err);
}

void cursor_advance(struct cursor *cursor) {
    cursor->place.pos += cursor->header.size;
    cursor->place.offset = batch_end_offset(&cursor->header);
}

/* A place at or shortly before the batch that holds `offset`. */
static bool find_near(const struct extent *extent, int64_t offset, struct read_mode mode,
                      struct blob_place *out, struct error *err) {
    *out = extent_start_place(extent);
    if (offset <= extent->offsets.start) return true;
    /* Another view may have left it, whose extent of this blob is larger. */
    struct blob_place hint;
    if (blob_find_hint(blob_of(extent->blob), offset, &hint) && hint.pos >= extent->start_pos &&
        hint.pos <= extent->end_pos) {
        *out = hint;
        return true;
    }
    uint32_t count = 0;
    struct index_entry entry;
    if (!extent_search_index(extent, offset, mode, &count, &entry, err)) return false;
    *out = (struct blob_place){entry.pos, entry.offset};
    return true;
}

bool cursor_seek(struct cursor *cursor, const struct extent *extent, int64_t offset,
                 struct read_mode mode, struct error *err) {
    CHECK(offset < extent->offsets.end);
    struct blob_place place;
    if (!find_near(extent, offset, mode, &place, err)) return false;
    cursor_init(cursor, extent, place, mode);
    for (; cursor_load(cursor, err); cursor_advance(cursor)) {
        if (batch_end_offset(&cursor->header) > offset) return true;
    }
    return false;
}

bool cursor_read_batch(const struct cursor *cursor, struct writer *buffer, struct bytes *out,
                       struct error *err) {
    struct blob *blob = blob_of(cursor->extent->blob);
    writer_clear(buffer);
    uint8_t *batch = writer_extend(buffer, cursor->header.size);
    *out = bytes_at(batch, cursor->header.size);
    bool is_stored = false;
    if (!blob_read(blob, cursor->place.pos, batch, out->size, cursor->mode, &is_stored, err)) {
        return false;
    }
    return batch_crc_matches(*out, &cursor->header) ||
           blob_damaged(blob, cursor->place.pos, "bad CRC", err);
}
