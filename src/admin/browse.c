#include "admin/browse.h"

#include "admin/paging.h"
#include "blob/log_read.h"
#include "partition/partition.h"

#include <stdlib.h>

enum {
    SCAN_BYTES_MAX = 64 * 1024 * 1024, /* For a page, before and after inflating together. */
    WINDOW_BYTES = 2 * 1024 * 1024,
    PAGE_BYTES_MAX = 4 * 1024 * 1024, /* Unless its first record is larger. */
    HEADER_COUNT_MAX = 1000,
    ITEM_COST_BYTES = 64, /* What a record or a header counts for, apart from its content. */
};

/* Some offsets of one lane, as they are being read. */
struct window {
    struct browse *browse;
    struct browse_lane *lane;
    struct offset_range offsets;
    void (*visit)(struct window *window, const struct record *record,
                  const struct batch_header *header);
    struct aborted_ranges aborted, open; /* Those not yet begun, and those begun but not ended. */
    size_t begun_count;
    size_t shown_count;
};

void browse_cleanup(struct browse *browse) {
    ARRAY_EACH(lane, &browse->lanes) {
        view_deinit(&lane->view);
        ARRAY_DEINIT(&lane->matches);
    }
    ARRAY_DEINIT(&browse->lanes);
    json_decref(TAKE(browse->records));
}

struct browse_lane *browse_add_lane(struct browse *browse, int32_t partition) {
    struct browse_lane *lane = ARRAY_PUSH(&browse->lanes);
    lane->partition = partition;
    lane->view = partition_view(browse->call->topic->partitions[partition]);
    lane->held.start = lane->position = lane->view.bounds.start;
    lane->held.end = log_visible_end(lane->view.bounds, browse->isolation);
    return lane;
}

static bool is_aborted(struct window *window, const struct batch_header *header) {
    if (!(header->attributes & BATCH_TRANSACTIONAL)) return false;
    while (window->begun_count < window->aborted.count &&
           window->aborted.items[window->begun_count].first_offset < batch_end_offset(header)) {
        *ARRAY_PUSH(&window->open) = window->aborted.items[window->begun_count++];
    }
    for (size_t i = window->open.count; i-- > 0;) {
        if (window->open.items[i].marker_offset < header->base_offset) {
            ARRAY_REMOVE(&window->open, i, 1);
        } else if (window->open.items[i].producer_id == header->producer_id) {
            return true;
        }
    }
    return false;
}

static bool read_batch(struct window *window, const struct log_scan *scan, struct error *err) {
    if (*window->browse->call->is_stopping) {
        return error_set(err, ERR_STOPPING, "the broker is stopping");
    }
    window->browse->scanned_bytes += scan->batch.size;
    if (scan->header.attributes & BATCH_CONTROL || is_aborted(window, &scan->header)) return true;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, &scan->header, INFLATE_UNLIMITED);
    for (struct record record;
         record_cursor_next(&cursor, &record) && record.offset < window->offsets.end;) {
        window->browse->scanned_bytes +=
            ITEM_COST_BYTES + record.key.size + record.value.size + record.headers.size;
        if (record.offset >= window->offsets.start) window->visit(window, &record, &scan->header);
    }
    return record_cursor_check(&cursor, err);
}

static bool read_window(struct window window) {
    struct admin_call *call = window.browse->call;
    if (window.browse->isolation == READ_COMMITTED) {
        view_aborted(&window.lane->view, window.offsets, &window.aborted);
    }
    AUTO(log_scan) scan = log_scan_of(&window.lane->view, window.offsets);
    struct error err;
    bool is_read = true;
    while (is_read && log_scan_next(&scan, &err)) is_read = read_batch(&window, &scan, &err);
    ARRAY_DEINIT(&window.aborted);
    ARRAY_DEINIT(&window.open);
    if (is_read && !scan.has_failed) return true;
    error_prefix(&err, "read partition %d", window.lane->partition);
    return admin_fail_with(call, NULL, &err);
}

static bool passes(const struct browse *browse, const struct record *record) {
    if (!bytes_is_null(browse->key) &&
        (bytes_is_null(record->key) || !bytes_equal(record->key, browse->key))) {
        return false;
    }
    struct bytes part = browse->contains;
    if (paging_contains(record->key, part) || paging_contains(record->value, part)) return true;
    struct reader in = reader_of(record->headers);
    for (int32_t i = 0; i < record->header_count; i++) {
        struct record_header header = record_header_read(&in);
        if (paging_contains(header.key, part) || paging_contains(header.value, part)) return true;
    }
    return false;
}

static void note_match(struct window *window, const struct record *record,
                       const struct batch_header *header) {
    struct browse *browse = window->browse;
    browse->scanned_count++;
    if (!passes(browse, record)) return;
    /* A page takes at most `limit`, and one more marks where the next begins. */
    struct browse_lane *lane = window->lane;
    size_t needed_count = browse->limit + 1;
    size_t waiting_count = lane->matches.count - lane->taken_count;
    if (!browse->is_backward && waiting_count == needed_count) return;
    if (waiting_count == 2 * needed_count) {
        ARRAY_REMOVE(&lane->matches, lane->taken_count, needed_count);
    }
    size_t item_count = 1 + (size_t)MIN(record->header_count, HEADER_COUNT_MAX);
    size_t shown_bytes = MIN(record->key.size, browse->field_bytes_max) +
                         MIN(record->value.size, browse->field_bytes_max) + record->headers.size +
                         item_count * ITEM_COST_BYTES;
    *ARRAY_PUSH(&lane->matches) =
        (struct browse_match){record->offset, record->timestamp, shown_bytes};
}

/* The extent that the lane reads next, or NULL if it has read all. */
static const struct extent *next_extent(const struct browse_lane *lane, bool is_backward) {
    const struct view *view = &lane->view;
    size_t index = view_find(view, lane->position);
    const struct extent *extent = index < view_extent_count(view) ? view_extent(view, index) : NULL;
    if (!is_backward) {
        bool is_left =
            extent != NULL && MAX(extent->offsets.start, lane->position) < lane->held.end;
        return is_left ? extent : NULL;
    }
    if (extent == NULL || extent->offsets.start >= lane->position) {
        extent = index > 0 ? view_extent(view, index - 1) : NULL;
    }
    bool is_left = extent != NULL && MIN(extent->offsets.end, lane->position) > lane->held.start;
    return is_left ? extent : NULL;
}

/* Batches can only be read forward, so a lane moves by windows. Each lies in one extent, and they
 * double up to about WINDOW_BYTES. */
static bool advance(struct browse *browse, struct browse_lane *lane, const struct extent *extent) {
    struct offset_range offsets = {MAX(extent->offsets.start, lane->held.start),
                                   MIN(extent->offsets.end, lane->held.end)};
    uint64_t window_count = extent_size_bytes(extent) / WINDOW_BYTES + 1;
    int64_t stride_max = (extent->offsets.end - extent->offsets.start) / (int64_t)window_count + 1;
    int64_t stride = MIN(lane->stride, stride_max);
    lane->stride = 2 * stride;
    if (browse->is_backward) {
        offsets.end = MIN(offsets.end, lane->position);
        lane->position = offsets.start = MAX(offsets.start, offsets.end - stride);
    } else {
        offsets.start = MAX(offsets.start, lane->position);
        lane->position = offsets.end = MIN(offsets.end, offsets.start + stride);
    }
    size_t first = lane->matches.count;
    if (!read_window((struct window){browse, lane, offsets, note_match})) return false;
    for (size_t last = lane->matches.count; browse->is_backward && first + 1 < last; first++) {
        struct browse_match match = lane->matches.items[first];
        lane->matches.items[first] = lane->matches.items[--last];
        lane->matches.items[last] = match;
    }
    return true;
}

static struct browse_match *head_of(const struct browse_lane *lane) {
    return lane->taken_count < lane->matches.count ? &lane->matches.items[lane->taken_count] : NULL;
}

/* Until each lane has a match to offer, or has ended. They take turns, as the work may run out. */
static bool find_heads(struct browse *browse) {
    for (bool has_moved = true; TAKE(has_moved);) {
        ARRAY_EACH(lane, &browse->lanes) {
            if (browse->scanned_bytes >= SCAN_BYTES_MAX) return true;
            if (head_of(lane) != NULL || lane->stride == 0) continue;
            const struct extent *extent = next_extent(lane, browse->is_backward);
            if (extent == NULL) {
                lane->stride = 0;
                continue;
            }
            if (!advance(browse, lane, extent)) return false;
            has_moved = true;
        }
    }
    return true;
}

static struct browse_lane *first_lane(const struct browse *browse) {
    struct browse_lane *first = NULL;
    int64_t best = 0;
    ARRAY_EACH(lane, &browse->lanes) {
        const struct browse_match *head = head_of(lane);
        if (head == NULL) continue;
        if (first == NULL ||
            (browse->is_backward ? head->timestamp > best : head->timestamp < best)) {
            first = lane;
            best = head->timestamp;
        }
    }
    return first;
}

static bool choose_matches(struct browse *browse) {
    while (json_array_size(browse->records) < browse->limit) {
        if (!find_heads(browse)) return false;
        struct browse_lane *lane = first_lane(browse);
        if (lane == NULL) break;
        struct browse_match *match = head_of(lane);
        if (browse->page_bytes > 0 && browse->page_bytes + match->shown_bytes > PAGE_BYTES_MAX) {
            break;
        }
        browse->page_bytes += match->shown_bytes;
        match->page_index = json_array_size(browse->records);
        reply_append(browse->records, json_null());
        lane->taken_count++;
    }
    return true;
}

static void show_match(struct window *window, const struct record *record,
                       const struct batch_header *header) {
    static const char *const codecs[BATCH_CODEC_MASK + 1] = {"none", "gzip", "snappy", "lz4",
                                                             "zstd"};
    const struct browse *browse = window->browse;
    const struct browse_lane *lane = window->lane;
    size_t index =
        browse->is_backward ? lane->taken_count - 1 - window->shown_count : window->shown_count;
    const struct browse_match *match = &lane->matches.items[index];
    if (record->offset != match->offset) return;
    window->shown_count++;
    json_t *shown = browse_record_json(lane->partition, record, browse->field_bytes_max);
    reply_set(shown, "compression", reply_string(codecs[header->attributes & BATCH_CODEC_MASK]));
    reply_set(shown, "transactional", json_boolean(header->attributes & BATCH_TRANSACTIONAL));
    CHECK(json_array_set_new(browse->records, match->page_index, shown) == 0);
}

static bool finish_lane(struct browse *browse, struct browse_lane *lane) {
    const struct browse_match *head = head_of(lane);
    if (head != NULL) lane->position = head->offset + browse->is_backward;
    if (next_extent(lane, browse->is_backward) != NULL) browse->is_done = false;
    if (lane->taken_count == 0) return true;
    int64_t first = lane->matches.items[0].offset;
    int64_t last = lane->matches.items[lane->taken_count - 1].offset;
    struct offset_range offsets = {MIN(first, last), MAX(first, last) + 1};
    return read_window((struct window){browse, lane, offsets, show_match});
}

/* The lanes that are likely to come first go first, in case the work runs out. */
static int compare_lanes(const void *left, const void *right, void *context) {
    bool is_backward = ((const struct browse *)context)->is_backward;
    const struct browse_lane *lanes[] = {left, right};
    int64_t ranks[2] = {0};
    for (int i = 0; i < 2; i++) {
        const struct extent *extent = next_extent(lanes[i], is_backward);
        if (extent != NULL) ranks[i] = is_backward ? -extent->last_wall_ms : extent->first_wall_ms;
    }
    if (ranks[0] != ranks[1]) return ranks[0] < ranks[1] ? -1 : 1;
    return lanes[0]->partition - lanes[1]->partition;
}

bool browse_run(struct browse *browse) {
    ARRAY_EACH(lane, &browse->lanes) {
        lane->position = MAX(lane->position, lane->held.start);
        if (browse->is_backward) lane->position = MIN(lane->position, lane->held.end);
        lane->stride = (int64_t)(browse->limit / browse->lanes.count) + 1;
    }
    qsort_r(browse->lanes.items, browse->lanes.count, sizeof *browse->lanes.items, compare_lanes,
            browse);
    browse->records = json_array();
    browse->is_done = true;
    if (!choose_matches(browse)) return false;
    ARRAY_EACH(lane, &browse->lanes) {
        if (!finish_lane(browse, lane)) return false;
    }
    return true;
}

json_t *browse_record_json(int32_t partition, const struct record *record, size_t field_bytes_max) {
    json_t *headers = json_array();
    struct reader in = reader_of(record->headers);
    for (int32_t i = 0; i < MIN(record->header_count, HEADER_COUNT_MAX); i++) {
        struct record_header header = record_header_read(&in);
        reply_append(headers, REPLY_OBJECT({"key", reply_bytes(header.key, field_bytes_max)},
                                           {"value", reply_bytes(header.value, field_bytes_max)}));
    }
    return REPLY_OBJECT({"partition", json_integer(partition)},
                        {"offset", json_integer(record->offset)},
                        {"timestamp_ms", json_integer(record->timestamp)},
                        {"key", reply_bytes(record->key, field_bytes_max)},
                        {"value", reply_bytes(record->value, field_bytes_max)},
                        {"headers", headers}, {"header_count", json_integer(record->header_count)},
                        {"compression", json_null()}, {"transactional", json_null()});
}
