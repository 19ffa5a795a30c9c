#include "blob/extent_scan.h"

#include "blob/cursor.h"
#include "blob/read_ahead.h"

struct extent_scan extent_scan_of(const struct extent *extent, size_t buffer_bytes) {
    buffer_bytes = MIN(buffer_bytes, extent_size_bytes(extent));
    return (struct extent_scan){
        .extent = extent,
        .place = extent_start_place(extent),
        .buffer = mem_alloc_raw(buffer_bytes),
        .buffer_bytes = buffer_bytes,
    };
}

void extent_scan_cleanup(struct extent_scan *scan) {
    mem_free(TAKE(scan->buffer));
}

bool extent_scan_damaged(const struct extent_scan *scan, struct error *err) {
    return blob_damaged(blob_of(scan->extent->blob), scan->place.pos, err->text, err);
}

/* Makes `size` bytes unread, or all that the extent has left. */
static bool fill(struct extent_scan *scan, size_t size, struct error *err) {
    size_t held = scan->unread.size;
    if (held >= size) return true;
    if (held > 0) memmove(scan->buffer, scan->unread.data, held);
    if (size > scan->buffer_bytes) {
        scan->buffer = mem_resize(scan->buffer, size, 1);
        scan->buffer_bytes = size;
    }
    size_t wanted = MIN(scan->buffer_bytes, scan->extent->end_pos - scan->place.pos);
    scan->unread = bytes_at(scan->buffer, wanted);
    read_ahead_extent(scan->extent, scan->place.pos + held);
    bool is_stored = false;
    return blob_read(blob_of(scan->extent->blob), scan->place.pos + held, scan->buffer + held,
                     wanted - held, READ_BLOCKING, &is_stored, err);
}

static bool load(struct extent_scan *scan, struct error *err) {
    if (!fill(scan, BATCH_HEADER_BYTES, err) ||
        !extent_parse_header(scan->extent, scan->place, scan->unread, &scan->header, err) ||
        !fill(scan, scan->header.size, err)) {
        return false;
    }
    scan->batch = bytes_slice(scan->unread, 0, scan->header.size);
    scan->unread = bytes_from(scan->unread, scan->header.size);
    return batch_crc_matches(scan->batch, &scan->header) ||
           blob_damaged(blob_of(scan->extent->blob), scan->place.pos, "bad CRC", err);
}

bool extent_scan_next(struct extent_scan *scan, struct error *err) {
    if (scan->has_failed) return false;
    if (scan->batch.size > 0) {
        scan->place.pos += TAKE(scan->batch).size;
        scan->place.offset = batch_end_offset(&scan->header);
    }
    if (scan->place.pos == scan->extent->end_pos) return false;
    scan->has_failed = !load(scan, err);
    return !scan->has_failed;
}

static bool find_first_entry(struct extent_scan *scan, struct error *err) {
    struct index_entry entry;
    if (!extent_search_index(scan->extent, scan->header.base_offset, READ_BLOCKING,
                             &scan->next_entry, &entry, err)) {
        return false;
    }
    scan->has_wall = true;
    scan->wall_s = entry.wall_s;
    return true;
}

bool extent_scan_wall_ms(struct extent_scan *scan, int64_t *out, struct error *err) {
    const struct extent *extent = scan->extent;
    if (!scan->has_wall && !find_first_entry(scan, err)) return false;
    for (;; scan->entry_index++) {
        if (scan->entry_index == scan->entry_count) {
            uint32_t count = MIN(extent->index_count - scan->next_entry, EXTENT_SCAN_ENTRY_COUNT);
            if (count == 0) break;
            if (!blob_read_index(blob_of(extent->blob), scan->next_entry, count, READ_BLOCKING,
                                 scan->entries, err)) {
                return false;
            }
            scan->next_entry += count;
            scan->entry_index = 0;
            scan->entry_count = count;
        }
        if (scan->entries[scan->entry_index].pos > scan->place.pos) break;
        scan->wall_s = scan->entries[scan->entry_index].wall_s;
    }
    /* The end of the second, so that no batch looks older than it is. */
    *out = MIN((int64_t)scan->wall_s * 1000 + 999, extent->last_wall_ms);
    return true;
}
