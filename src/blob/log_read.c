#include "blob/log_read.h"

#include "blob/cursor.h"
#include "blob/read_ahead.h"

enum {
    SCAN_BUFFER_BYTES = 256 * 1024,
    LEAST_BYTES_SOFT_MAX = 1024 * 1024, /* No run of empty batches is followed further. */
    COUNTED_EXTENTS_MAX = 256,
};

static bool surely_has_record(const struct batch_header *header, int64_t from_offset) {
    if (header->record_count <= 0) return false;
    return from_offset <= header->base_offset || header->record_count > header->last_offset_delta;
}

/* `cursor` has loaded the first batch. */
static bool measure_least(const struct view *view, struct offset_range offsets,
                          struct cursor *cursor, struct read_plan *plan, struct error *err) {
    for (size_t index = plan->extent_index; cursor->header.base_offset < offsets.end;) {
        if (!blob_prepare(blob_of(cursor->extent->blob), cursor->place.pos, cursor->header.size,
                          cursor->mode, err)) {
            return false;
        }
        plan->least_bytes += cursor->header.size;
        if (surely_has_record(&cursor->header, offsets.start)) break;
        if (plan->least_bytes >= LEAST_BYTES_SOFT_MAX && plan->least_bytes > plan->first_bytes) {
            break;
        }
        cursor_advance(cursor);
        if (cursor_is_at_end(cursor)) {
            if (++index == view_extent_count(view)) break;
            const struct extent *next = view_extent(view, index);
            cursor_init(cursor, next, extent_start_place(next), cursor->mode);
        }
        if (!cursor_load(cursor, err)) return false;
    }
    return true;
}

/* Leaves out what lies past the range, such as open transactions, or it would take the room of a
 * fetch's other partitions. That is not worth a download, and damage there is a later read's. */
static bool tighten_most(const struct view *view, struct read_mode mode, struct read_plan *plan,
                         struct error *err) {
    size_t last = view_find(view, plan->end_offset);
    if (last == view_extent_count(view) || last - plan->extent_index > COUNTED_EXTENTS_MAX) {
        return true;
    }
    const struct extent *extent = view_extent(view, last);
    uint64_t end_pos = extent->start_pos;
    if (extent->offsets.start < plan->end_offset) {
        if (blob_is_evicted(blob_of(extent->blob))) return true;
        struct cursor cursor;
        if (!cursor_seek(&cursor, extent, plan->end_offset, mode, err)) {
            return err->code != ERR_WOULD_BLOCK;
        }
        if (cursor.header.base_offset < plan->end_offset) cursor_advance(&cursor);
        end_pos = cursor.place.pos;
    }
    uint64_t bytes = end_pos - extent->start_pos;
    for (size_t i = plan->extent_index; i < last; i++) {
        bytes += extent_size_bytes(view_extent(view, i));
    }
    plan->most_bytes = bytes - (plan->pos - view_extent(view, plan->extent_index)->start_pos);
    return true;
}

bool log_read_plan(const struct view *view, struct offset_range offsets, struct read_mode mode,
                   struct read_plan *out, struct error *err) {
    *out = (struct read_plan){0};
    if (offsets.start >= offsets.end) return true;
    size_t index = view_find(view, offsets.start);
    if (index == view_extent_count(view)) return true;

    uint64_t run_bytes = read_ahead_start(view, index, offsets.start);
    struct cursor cursor;
    if (!cursor_seek(&cursor, view_extent(view, index), offsets.start, mode, err)) return false;
    struct read_plan plan = {
        .most_bytes = cursor.extent->end_pos - cursor.place.pos,
        .extent_index = index,
        .pos = cursor.place.pos,
        .offset = cursor.place.offset,
        .first_bytes = cursor.header.size,
        .end_offset = offsets.end,
        .run_bytes = run_bytes,
    };
    while (++index < view_extent_count(view)) {
        if (index - plan.extent_index > COUNTED_EXTENTS_MAX) {
            plan.most_bytes += view_size_bytes(view);
            break;
        }
        plan.most_bytes += extent_size_bytes(view_extent(view, index));
    }
    if (!measure_least(view, offsets, &cursor, &plan, err)) return false;
    if (plan.least_bytes == 0) return true;
    if (offsets.end < view->bounds.end && !tighten_most(view, mode, &plan, err)) return false;
    *out = plan;
    return true;
}

struct reading {
    const struct view *view;
    struct read_mode mode;
    int64_t end_offset;
    uint8_t *out;
    size_t capacity;
    struct read_result *result;

    const struct extent *extent;
    struct blob_place place; /* Of the next batch, whose first `held_bytes` are in `out` already. */
    size_t held_bytes;
    size_t batch_bytes; /* Of that batch if its header has been seen, else of the one before. */
    bool is_stored;
    bool is_done;
};

/* Guesses that the next batches are as large as this one, and reads as many as would fit and one
 * more header. So little is read in vain, whether batches are tiny or huge. */
static bool read_more(struct reading *reading, struct error *err) {
    size_t room = reading->capacity - reading->result->size;
    size_t wanted = room / reading->batch_bytes * reading->batch_bytes + BATCH_HEADER_BYTES;
    wanted = MIN(wanted, MIN(room, reading->extent->end_pos - reading->place.pos));
    size_t held = reading->held_bytes;
    if (wanted > held) {
        wanted = held + blob_ready_bytes(blob_of(reading->extent->blob), reading->place.pos + held,
                                         wanted - held, reading->mode);
    }
    if (wanted <= held) {
        reading->is_done = true;
        return true;
    }
    reading->held_bytes = wanted;
    return blob_read(blob_of(reading->extent->blob), reading->place.pos + held,
                     reading->out + reading->result->size + held, wanted - held, reading->mode,
                     &reading->is_stored, err);
}

static bool verify(const struct reading *reading, struct bytes batch,
                   const struct batch_header *header, struct error *err) {
    struct blob *blob = blob_of(reading->extent->blob);
    if (header->leader_epoch < 0 || header->leader_epoch > reading->view->bounds.leader_epoch) {
        return blob_damaged(blob, reading->place.pos, "the batch has an unknown epoch", err);
    }
    return !reading->is_stored || batch_crc_matches(batch, header) ||
           blob_damaged(blob, reading->place.pos, "bad CRC", err);
}

static bool accept_whole_batches(struct reading *reading, struct error *err) {
    struct read_result *result = reading->result;
    while (reading->held_bytes >= BATCH_HEADER_BYTES) {
        struct bytes held = bytes_at(reading->out + result->size, reading->held_bytes);
        struct batch_header header;
        if (!extent_parse_header(reading->extent, reading->place, held, &header, err)) return false;
        reading->batch_bytes = header.size;
        reading->is_done = header.base_offset >= reading->end_offset ||
                           header.size > reading->capacity - result->size;
        if (reading->is_done || header.size > held.size) break;
        if (!verify(reading, bytes_slice(held, 0, header.size), &header, err)) return false;

        result->size += header.size;
        result->end_offset = batch_end_offset(&header);
        reading->held_bytes -= header.size;
        reading->place = (struct blob_place){reading->place.pos + header.size, result->end_offset};
    }
    return true;
}

static bool read_extent(struct reading *reading, struct error *err) {
    uint64_t start_pos = reading->place.pos;
    reading->held_bytes = 0;
    while (!reading->is_done && reading->place.pos < reading->extent->end_pos) {
        if (!read_more(reading, err)) return false;
        if (!reading->is_done && !accept_whole_batches(reading, err)) return false;
    }
    if (reading->place.pos > start_pos) {
        blob_add_hint(blob_of(reading->extent->blob), reading->place);
    }
    return true;
}

bool log_read(const struct view *view, const struct read_plan *plan, struct read_mode mode,
              uint8_t *out, size_t capacity, struct read_result *result, struct error *err) {
    *result = (struct read_result){0};
    if (plan->least_bytes == 0 || plan->first_bytes > capacity) return true;
    struct reading reading = {
        .view = view,
        .mode = mode,
        .end_offset = plan->end_offset,
        .out = out,
        .capacity = capacity,
        .result = result,
        .place = {plan->pos, plan->offset},
        .batch_bytes = plan->first_bytes,
    };
    for (size_t i = plan->extent_index; i < view_extent_count(view) && !reading.is_done; i++) {
        reading.extent = view_extent(view, i);
        if (reading.extent->offsets.start >= plan->end_offset) break;
        if (i > plan->extent_index) reading.place = extent_start_place(reading.extent);
        size_t size_before = result->size;
        if (!read_extent(&reading, err)) {
            return err->code == ERR_PENDING || (err->code == ERR_DAMAGED && result->size > 0);
        }
        if (result->size > size_before) {
            read_ahead_note(view, i, reading.place, plan->run_bytes + result->size);
        }
    }
    return true;
}

struct log_scan log_scan_of(const struct view *view, struct offset_range offsets) {
    return (struct log_scan){.view = view, .offsets = offsets};
}

static bool refill(struct log_scan *scan, struct error *err) {
    struct read_plan plan;
    if (!log_read_plan(scan->view, scan->offsets, READ_BLOCKING, &plan, err)) return false;
    if (plan.least_bytes == 0) return true;
    size_t capacity = MAX(plan.least_bytes, MIN(plan.most_bytes, SCAN_BUFFER_BYTES));
    writer_clear(&scan->buffer);
    uint8_t *buffer = writer_extend(&scan->buffer, capacity);
    struct read_result result;
    if (!log_read(scan->view, &plan, READ_BLOCKING, buffer, capacity, &result, err)) return false;
    scan->unread = bytes_at(buffer, result.size);
    scan->offsets.start = result.end_offset;
    return true;
}

bool log_scan_next(struct log_scan *scan, struct error *err) {
    if (scan->unread.size == 0 && !scan->has_failed) scan->has_failed = !refill(scan, err);
    if (scan->unread.size == 0) return false;
    CHECK(batch_header_parse(scan->unread, &scan->header, err));
    scan->batch = bytes_slice(scan->unread, 0, scan->header.size);
    scan->unread = bytes_from(scan->unread, scan->header.size);
    return true;
}

void log_scan_cleanup(struct log_scan *scan) {
    writer_deinit(&scan->buffer);
}
