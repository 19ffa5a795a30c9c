#include "partition/crossings.h"

#include "blob/cursor.h"

enum {
    /* A timeout is noticed late, and the calendar may have been set. */
    WINDOW_SLACK_MS = 60 * 1000,
    WINDOW_BYTES_MIN = 16 * 1024 * 1024,
};

struct crossing *crossings_of(const struct crossings *crossings, int64_t producer_id) {
    ARRAY_EACH(crossing, crossings) {
        if (crossing->producer_id == producer_id) return crossing;
    }
    return NULL;
}

static struct crossing *add(struct crossings *crossings, int64_t producer_id, int16_t epoch,
                            int64_t first_offset) {
    struct crossing *crossing = ARRAY_PUSH(crossings);
    *crossing = (struct crossing){
        .producer_id = producer_id,
        .producer_epoch = epoch,
        .first_offset = first_offset,
        .next_offset = -1,
        .marker_offset = -1,
    };
    return crossing;
}

/* The index of the first extent that a transaction which is open in extent `last` may reach. */
static size_t window_start(const struct view *view, size_t last, int64_t timeout_ms) {
    int64_t earliest_ms = view_extent(view, last)->first_wall_ms - timeout_ms - WINDOW_SLACK_MS;
    size_t first = last;
    for (uint64_t size = 0; first > 0; first--) {
        const struct extent *before = view_extent(view, first - 1);
        if (size >= WINDOW_BYTES_MIN && before->last_wall_ms < earliest_ms) break;
        size += extent_size_bytes(before);
    }
    return first;
}

static void note_before(struct crossings *open, const struct batch_header *header) {
    struct crossing *crossing = crossings_of(open, header->producer_id);
    if (header->attributes & BATCH_CONTROL) {
        if (crossing != NULL) ARRAY_REMOVE(open, (size_t)(crossing - open->items), 1);
    } else if (crossing == NULL && header->record_count != 0) {
        add(open, header->producer_id, header->producer_epoch, header->base_offset);
    }
}

static bool scan_before(const struct extent *extent, int64_t offset, struct crossings *open,
                        struct error *err) {
    struct cursor cursor;
    cursor_init(&cursor, extent, extent_start_place(extent), READ_BLOCKING);
    for (; !extent->is_plain && !cursor_is_at_end(&cursor); cursor_advance(&cursor)) {
        if (!cursor_load(&cursor, err)) return false;
        if (cursor.header.base_offset >= offset) break;
        if (cursor.header.attributes & BATCH_TRANSACTIONAL) {
            note_before(open, &cursor.header);
        }
    }
    return true;
}

/* The aborted ones are known exactly, however far they reach. */
static void note_aborted(struct crossings *crossings, const struct view *view, int64_t offset) {
    struct aborted_ranges aborted = {0};
    view_aborted(view, (struct offset_range){offset, offset}, &aborted);
    ARRAY_EACH(range, &aborted) {
        struct crossing *crossing = crossings_of(crossings, range->producer_id);
        if (crossing == NULL) crossing = add(crossings, range->producer_id, 0, range->first_offset);
        crossing->first_offset = range->first_offset;
        crossing->marker_offset = range->marker_offset;
        crossing->is_aborted = true;
    }
    ARRAY_DEINIT(&aborted);
}

static bool scan_after(const struct extent *extent, int64_t offset, struct crossings *crossings,
                       size_t *open_count, struct error *err) {
    struct cursor cursor;
    if (!cursor_seek(&cursor, extent, offset, READ_BLOCKING, err)) return false;
    for (;;) {
        const struct batch_header *header = &cursor.header;
        struct crossing *crossing = crossings_of(crossings, header->producer_id);
        if (crossing != NULL && crossing->marker_offset < 0) {
            if (header->attributes & BATCH_CONTROL) {
                crossing->marker_offset = header->base_offset;
                --*open_count;
            } else if (crossing->next_offset < 0 && header->record_count > 0) {
                crossing->next_offset = MAX(header->base_offset, offset);
            }
        }
        cursor_advance(&cursor);
        if (*open_count == 0 || cursor_is_at_end(&cursor)) return true;
        if (!cursor_load(&cursor, err)) return false;
    }
}

bool crossings_follow(struct crossings *crossings, const struct view *view, int64_t offset,
                      struct error *err) {
    note_aborted(crossings, view, offset);
    size_t open_count = 0;
    ARRAY_EACH(crossing, crossings) open_count += crossing->marker_offset < 0;
    for (size_t i = view_find(view, offset); open_count > 0 && i < view_extent_count(view); i++) {
        const struct extent *extent = view_extent(view, i);
        if (!extent->is_plain && !scan_after(extent, offset, crossings, &open_count, err)) {
            return false;
        }
    }
    return true;
}

bool crossings_find(const struct view *view, int64_t offset, int64_t timeout_ms,
                    struct crossings *out, struct error *err) {
    if (offset <= view->bounds.start || view_extent_count(view) == 0) return true;
    size_t last = MIN(view_find(view, offset - 1), view_extent_count(view) - 1);
    for (size_t i = window_start(view, last, timeout_ms); i <= last; i++) {
        if (!scan_before(view_extent(view, i), offset, out, err)) return false;
    }
    return crossings_follow(out, view, offset, err);
}

struct crossings crossings_at_end(const struct log_state *state) {
    struct producer_states producers = {0};
    producers_list(&state->producers, &producers);
    struct crossings crossings = {0};
    ARRAY_EACH(producer, &producers) {
        if (producer->txn_first_offset < 0) continue;
        add(&crossings, producer->id, producer->epoch, producer->txn_first_offset);
    }
    ARRAY_DEINIT(&producers);
    return crossings;
}
