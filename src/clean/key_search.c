#include "clean/key_search.h"

#include "base/logger.h"
#include "blob/cursor.h"
#include "blob/extent_scan.h"
#include "clean/key_cursor.h"

enum {
    FREE_SCAN_BYTES = 16 * KIB, /* Costs no more than a search of an index. */
    QUICK_SCAN_BYTES_MAX = 8 * MIB,
    SCAN_BUFFER_BYTES = 256 * KIB,
    NO_OFFSET = -1,
};

/* The search of one extent. */
struct probe {
    struct key_search *search;
    const struct view *view;
    const struct extent *extent;
    struct offset_range offsets; /* Those of the extent that a consumer may see. */
    struct key_index index;      /* Zeroed if there is none. */
    uint64_t covered_pos;
    int64_t found_offset;
};

static void probe_cleanup(struct probe *probe) {
    key_index_cleanup(&probe->index);
}

static bool check_may_linger(const struct probe *probe, struct error *err) {
    return probe->search->memory_bytes > 0 ||
           error_set(err, ERR_WOULD_BLOCK, "the search would take long");
}

static bool check_may_read(const struct probe *probe, uint64_t size, struct error *err) {
    return (size <= QUICK_SCAN_BYTES_MAX && !blob_is_evicted(blob_of(probe->extent->blob))) ||
           check_may_linger(probe, err);
}

/* `producer_id` is -1 unless the record is in a transaction. */
static bool is_committed(const struct probe *probe, int64_t offset, int64_t producer_id) {
    if (offset < probe->offsets.start || offset >= probe->offsets.end) return false;
    if (producer_id < 0) return true;
    struct aborted_ranges aborted = {0};
    view_aborted(probe->view, (struct offset_range){offset, offset + 1}, &aborted);
    bool is_aborted = false;
    ARRAY_EACH(range, &aborted) is_aborted |= range->producer_id == producer_id;
    ARRAY_DEINIT(&aborted);
    return !is_aborted;
}

static bool has_key(const struct record *record, struct bytes key) {
    return !bytes_is_null(record->key) && bytes_equal(record->key, key);
}

static bool scan_batch(struct probe *probe, const struct extent_scan *scan, struct error *err) {
    const struct batch_header *header = &scan->header;
    if (header->attributes & BATCH_CONTROL) return true;
    int64_t producer_id = header->attributes & BATCH_TRANSACTIONAL ? header->producer_id : -1;
    AUTO(record_cursor) cursor = {0};
    record_cursor_init(&cursor, scan->batch, header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&cursor, &record);) {
        if (has_key(&record, probe->search->key) &&
            is_committed(probe, record.offset, producer_id)) {
            probe->found_offset = record.offset;
        }
    }
    return record_cursor_check(&cursor, err) || extent_scan_damaged(scan, err);
}

static bool scan_uncovered(struct probe *probe, struct error *err) {
    struct extent span = key_index_span(probe->extent, probe->covered_pos, probe->extent->end_pos);
    if (extent_size_bytes(&span) == 0) return true;
    if (!check_may_read(probe, extent_size_bytes(&span), err)) return false;
    AUTO(extent_scan) scan = extent_scan_of(&span, SCAN_BUFFER_BYTES);
    while (extent_scan_next(&scan, err) && scan.header.base_offset < probe->offsets.end) {
        if (!pace_io(&probe->search->pace, TRAFFIC_DATA_READ, scan.batch.size, err) ||
            !scan_batch(probe, &scan, err)) {
            return false;
        }
    }
    return !scan.has_failed;
}

static bool search_index(struct probe *probe, struct error *err) {
    if (probe->covered_pos == probe->extent->start_pos) return true;
    struct key_cursor cursor;
    if (!key_cursor_seek(&cursor, &probe->index, probe->search->key, probe->offsets.end,
                         &probe->search->pace, err)) {
        return false;
    }
    for (const uint64_t *entry; (entry = key_cursor_next(&cursor, err)) != NULL;) {
        int64_t offset = (int64_t)entry[KEY_OFFSET];
        if (offset < probe->offsets.start) break;
        if (!is_committed(probe, offset, (int64_t)entry[KEY_PRODUCER])) continue;
        probe->found_offset = offset;
        break;
    }
    return !cursor.has_failed;
}

static void forget_index(struct probe *probe) {
    key_index_cleanup(&probe->index);
    probe->index = (struct key_index){0};
    probe->covered_pos = probe->extent->start_pos;
}

/* Without an index the answer is the same, only slower. */
static void open_index(struct probe *probe) {
    forget_index(probe);
    struct error ignored;
    (void)!key_index_open_any(probe->extent, &probe->search->pace, &probe->index,
                              &probe->covered_pos, &ignored);
}

/* Adding to an index copies it. For a blob that still grows, the chance of that is what a scan of
 * the rest costs in proportion, so that look-ups spend about as much on the one as on the other. */
static bool is_worth_indexing(const struct probe *probe) {
    uint64_t size = probe->extent->end_pos - probe->covered_pos;
    if (probe->extent->blob != probe->view->active.blob) return size > 0;
    return size > FREE_SCAN_BYTES &&
           size > probe->search->luck % MAX(run_end_pos(&probe->index.entries), 1);
}

static bool build_index(struct probe *probe, struct error *err) {
    if (!check_may_linger(probe, err)) return false;
    struct extents siblings = {0}; /* They borrow the view's references. */
    uint64_t offset_count = 0;
    for (size_t i = 0; i < view_extent_count(probe->view); i++) {
        const struct extent *extent = view_extent(probe->view, i);
        if (extent->blob != probe->extent->blob) continue;
        *ARRAY_PUSH(&siblings) = *extent;
        offset_count += (uint64_t)(extent->offsets.end - extent->offsets.start);
    }
    AUTO(workspace) workspace = workspace_new(probe->search->memory_bytes, offset_count);
    bool is_built = key_index_ensure(probe->extent, &siblings, KEY_INDEX_CHECK_NOTES, &workspace,
                                     &probe->search->pace, err);
    ARRAY_DEINIT(&siblings);
    open_index(probe);
    return is_built || err->code == ERR_NO_SPACE || err->code == ERR_IO; /* A scan needs no disk. */
}

/* The next look-up builds it again. */
static bool do_without_index(struct probe *probe, struct error *err) {
    if (err->code == ERR_STOPPING || !check_may_linger(probe, err)) return false;
    logger_warn("a key index cannot be read, and is removed: %s", err->text);
    forget_index(probe);
    if (!key_index_remove(probe->extent, &probe->search->pace, err)) logger_warn("%s", err->text);
    return scan_uncovered(probe, err);
}

static bool find_offset(struct probe *probe, struct error *err) {
    open_index(probe);
    if (is_worth_indexing(probe) && !build_index(probe, err)) return false;
    if (!scan_uncovered(probe, err)) return false;
    return probe->found_offset != NO_OFFSET || search_index(probe, err) ||
           do_without_index(probe, err);
}

static bool read_match(const struct probe *probe, struct key_match *out, struct error *err) {
    const struct extent *extent = probe->extent;
    struct cursor cursor;
    AUTO(writer) buffer = {0};
    struct bytes batch;
    uint32_t entry_count = 0;
    struct index_entry entry;
    if (!check_may_read(probe, 0, err) ||
        !cursor_seek(&cursor, extent, probe->found_offset, READ_BLOCKING, err) ||
        !cursor_read_batch(&cursor, &buffer, &batch, err) ||
        !extent_search_index(extent, probe->found_offset, READ_BLOCKING, &entry_count, &entry,
                             err)) {
        return false;
    }
    AUTO(record_cursor) records = {0};
    record_cursor_init(&records, batch, &cursor.header, INFLATE_UNLIMITED);
    for (struct record record; record_cursor_next(&records, &record);) {
        if (record.offset != probe->found_offset || !has_key(&record, probe->search->key)) continue;
        record.key = arena_copy(probe->search->arena, record.key);
        record.value = arena_copy(probe->search->arena, record.value);
        record.headers = arena_copy(probe->search->arena, record.headers);
        *out = (struct key_match){true, record, entry.wall_s};
        return true;
    }
    return blob_damaged(blob_of(extent->blob), cursor.place.pos,
                        "the batch lacks the record that its key index names", err);
}

bool key_search_run(struct key_search *search, const struct view *view, struct key_match *out,
                    struct error *err) {
    *out = (struct key_match){0};
    for (size_t i = view_extent_count(view); i-- > 0;) {
        const struct extent *extent = view_extent(view, i);
        AUTO(probe) probe = {
            .search = search,
            .view = view,
            .extent = extent,
            .offsets = {MAX(extent->offsets.start, view->bounds.start),
                        MIN(extent->offsets.end, view->bounds.stable)},
            .found_offset = NO_OFFSET,
        };
        if (probe.offsets.start >= probe.offsets.end) continue;
        if (!find_offset(&probe, err)) return false;
        if (probe.found_offset != NO_OFFSET) return read_match(&probe, out, err);
    }
    return true;
}
