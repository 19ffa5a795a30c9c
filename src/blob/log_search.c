#include "blob/log_search.h"

#include "blob/cursor.h"
#include "wire/record.h"

/* One walk serves every search. It visits the batches that may hold a record at or after
 * `timestamp`, and passes over the index intervals that cannot. */
struct search {
    struct offset_range offsets;
    struct read_mode mode;
    int64_t timestamp;
    bool wants_max; /* Then `timestamp` rises past each record seen. */
    bool is_done;
    struct found_record found;
    struct writer buffer;
};

static void search_cleanup(struct search *search) {
    writer_deinit(&search->buffer);
}

static void raise_past(struct search *search, int64_t timestamp) {
    search->found.timestamp = timestamp;
    search->is_done = timestamp == INT64_MAX;
    if (!search->is_done) search->timestamp = timestamp + 1;
}

static bool is_within(struct offset_range inner, struct offset_range outer) {
    return inner.start >= outer.start && inner.end <= outer.end;
}

static bool search_records(struct search *search, const struct cursor *cursor, struct error *err) {
    struct bytes batch;
    if (!cursor_read_batch(cursor, &search->buffer, &batch, err)) return false;
    AUTO(record_cursor) records = {0};
    record_cursor_init(&records, batch, &cursor->header, INFLATE_UNLIMITED);
    for (struct record record; !search->is_done && record_cursor_skim(&records, &record);) {
        if (record.offset < search->offsets.start || record.offset >= search->offsets.end) continue;
        if (record.timestamp < search->timestamp) continue;
        if (search->wants_max) {
            raise_past(search, record.timestamp);
        } else {
            search->found =
                (struct found_record){record.offset, record.timestamp, cursor->header.leader_epoch};
            search->is_done = true;
        }
    }
    return record_cursor_check(&records, err) ||
           blob_damaged(blob_of(cursor->extent->blob), cursor->place.pos, err->text, err);
}

static bool search_batches(struct search *search, const struct extent *extent,
                           struct blob_place start, uint64_t end_pos, struct error *err) {
    struct cursor cursor;
    cursor_init(&cursor, extent, start, search->mode);
    for (; !search->is_done && cursor.place.pos < end_pos; cursor_advance(&cursor)) {
        if (!cursor_load(&cursor, err)) return false;
        const struct batch_header *header = &cursor.header;
        struct offset_range held = {header->base_offset, batch_end_offset(header)};
        if (held.start >= search->offsets.end) break;
        if (held.end <= search->offsets.start || header->record_count == 0) continue;
        if (header->max_timestamp < search->timestamp) continue;
        if (search->wants_max && is_within(held, search->offsets)) {
            raise_past(search, header->max_timestamp);
        } else if (!search_records(search, &cursor, err)) {
            return false;
        }
    }
    return true;
}

/* `entry` ends the interval. `start` is its first batch, unless the extent begins inside it. */
static bool search_interval(struct search *search, const struct extent *extent,
                            struct blob_place start, const struct index_entry *entry,
                            struct error *err) {
    if (entry->max_timestamp < search->timestamp) return true;
    bool is_whole = start.pos > extent->start_pos && entry->pos <= extent->end_pos &&
                    is_within((struct offset_range){start.offset, entry->offset}, search->offsets);
    if (search->wants_max && is_whole) {
        raise_past(search, entry->max_timestamp);
        return true;
    }
    return search_batches(search, extent, start, MIN(entry->pos, extent->end_pos), err);
}

static bool search_extent(struct search *search, const struct extent *extent, struct error *err) {
    if (extent->max_timestamp < search->timestamp) return true;
    if (search->wants_max && is_within(extent->offsets, search->offsets)) {
        raise_past(search, extent->max_timestamp);
        return true;
    }
    uint32_t next = 0;
    struct index_entry entries[BLOB_INDEX_READ_COUNT_MAX];
    int64_t from = MAX(search->offsets.start, extent->offsets.start);
    if (!extent_search_index(extent, from, search->mode, &next, entries, err)) return false;
    struct blob_place start = {entries[0].pos, entries[0].offset};
    while (next < extent->index_count) {
        uint32_t count = MIN(extent->index_count - next, BLOB_INDEX_READ_COUNT_MAX);
        if (!blob_read_index(blob_of(extent->blob), next, count, search->mode, entries, err)) {
            return false;
        }
        next += count;
        for (uint32_t i = 0; i < count; i++) {
            if (!search_interval(search, extent, start, &entries[i], err)) return false;
            start = (struct blob_place){entries[i].pos, entries[i].offset};
            if (search->is_done || start.pos >= extent->end_pos) return true;
            if (start.offset >= search->offsets.end) return true;
        }
    }
    return search_batches(search, extent, start, extent->end_pos, err);
}

static bool search_view(struct search *search, const struct view *view, struct error *err) {
    size_t count = view_extent_count(view);
    for (size_t i = view_find(view, search->offsets.start); i < count && !search->is_done; i++) {
        const struct extent *extent = view_extent(view, i);
        if (extent->offsets.start >= search->offsets.end) break;
        if (!search_extent(search, extent, err)) return false;
    }
    return true;
}

static const struct found_record NOT_FOUND = {-1, -1, -1};

bool log_search_time(const struct view *view, struct offset_range offsets, int64_t timestamp,
                     struct read_mode mode, struct found_record *out, struct error *err) {
    AUTO(search) search = {
        .offsets = offsets, .mode = mode, .timestamp = timestamp, .found = NOT_FOUND};
    if (!search_view(&search, view, err)) return false;
    *out = search.found;
    return true;
}

bool log_search_latest(const struct view *view, struct offset_range offsets, struct read_mode mode,
                       struct found_record *out, struct error *err) {
    AUTO(search) search = {.offsets = offsets, .mode = mode, .wants_max = true, .found = NOT_FOUND};
    if (!search_view(&search, view, err)) return false;
    *out = NOT_FOUND;
    return search.found.timestamp < 0 ||
           log_search_time(view, offsets, search.found.timestamp, mode, out, err);
}

bool extent_max_timestamp(const struct extent *extent, struct offset_range offsets, int64_t *out,
                          struct error *err) {
    AUTO(search) search = {
        .offsets = offsets, .mode = READ_BLOCKING, .wants_max = true, .found = NOT_FOUND};
    if (!search_extent(&search, extent, err)) return false;
    *out = search.found.timestamp;
    return true;
}

bool extent_second_at(const struct extent *extent, int64_t offset, int64_t *wall_s,
                      struct error *err) {
    uint32_t count = 0;
    struct index_entry entry;
    if (!extent_search_index(extent, offset, READ_BLOCKING, &count, &entry, err)) return false;
    *wall_s = entry.wall_s;
    return true;
}

/* Leaves `*out` alone if the extent has no such batch. The first of each second has an entry. */
static bool search_second(const struct extent *extent, int64_t wall_s, int64_t *out,
                          struct error *err) {
    uint32_t low = 0;
    struct index_entry entry;
    if (!extent_search_index(extent, extent->offsets.start, READ_BLOCKING, &low, &entry, err)) {
        return false;
    }
    if (entry.wall_s >= wall_s) {
        *out = extent->offsets.start;
        return true;
    }
    for (uint32_t high = extent->index_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (!blob_read_index(blob_of(extent->blob), middle, 1, READ_BLOCKING, &entry, err)) {
            return false;
        }
        if (entry.pos < extent->end_pos && entry.wall_s < wall_s) {
            low = middle + 1;
            continue;
        }
        high = middle;
        if (entry.pos < extent->end_pos) *out = entry.offset;
    }
    return true;
}

bool log_search_second(const struct view *view, int64_t wall_s, int64_t *out, struct error *err) {
    *out = view->bounds.end;
    for (size_t i = 0; i < view_extent_count(view) && *out == view->bounds.end; i++) {
        const struct extent *extent = view_extent(view, i);
        if (extent->last_wall_ms / 1000 < wall_s) continue;
        if (extent->first_wall_ms / 1000 >= wall_s) {
            *out = extent->offsets.start;
        } else if (!search_second(extent, wall_s, out, err)) {
            return false;
        }
    }
    return true;
}
