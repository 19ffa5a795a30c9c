#include "clean/rewrite.h"

#include "blob/extent_scan.h"
#include "wire/batch_filter.h"

struct choice {
    struct rewrite *rewrite;
    enum batch_fate fate;
    bool is_marker;
    bool has_kept_tombstone;
    bool has_failed;
    struct error *err;
};

static enum record_choice choose(void *context, const struct record *record) {
    struct choice *choice = context;
    if (choice->fate == BATCH_EMPTIED) return RECORD_DROP;
    if (!choice->is_marker) {
        struct superseded *superseded = choice->rewrite->superseded;
        if (choice->has_failed || !superseded_seek(superseded, record->offset, choice->err)) {
            choice->has_failed = true;
            return RECORD_KEEP;
        }
        if (superseded->offset == record->offset || bytes_is_null(record->key) ||
            record->offset < choice->rewrite->sieve->rules->offsets.start) {
            return RECORD_DROP;
        }
        if (!bytes_is_null(record->value)) return RECORD_KEEP;
    }
    if (choice->fate == BATCH_EXPIRED) return RECORD_DROP;
    choice->has_kept_tombstone = !choice->is_marker;
    return RECORD_KEEP_UNTIL_HORIZON;
}

static bool keep(struct rewrite *rewrite, struct extent_scan *scan, struct bytes batch,
                 const struct batch_note *note, struct error *err) {
    sieve_keep(rewrite->sieve, note);
    int64_t wall_ms = 0;
    return extent_scan_wall_ms(scan, &wall_ms, err) &&
           pace_io(rewrite->pace, TRAFFIC_DATA_WRITTEN, batch.size, err) &&
           blob_builder_add(rewrite->output, batch, wall_ms, err);
}

static bool filter_batch(struct rewrite *rewrite, struct extent_scan *scan,
                         const struct batch_note *note, struct writer *buffer, struct error *err) {
    struct choice choice = {
        .rewrite = rewrite,
        .fate = sieve_judge(rewrite->sieve, note),
        .is_marker = (note->attributes & BATCH_CONTROL) != 0,
        .err = err,
    };
    struct batch_filter filter = {
        .choose = choose,
        .context = &choice,
        .delete_horizon_ms = rewrite->horizon_ms,
        .keeps_empty = sieve_keeps_empty(rewrite->sieve, note),
    };
    struct batch_filter_result result;
    writer_clear(buffer);
    if (!batch_filter(scan->batch, &scan->header, &filter, buffer, &result, err)) {
        return extent_scan_damaged(scan, err);
    }
    if (choice.has_failed) return false;
    rewrite->removed_count += (uint64_t)(scan->header.record_count - result.kept_count);
    if (buffer->size == 0) return true;

    struct batch_header header;
    CHECK(batch_header_parse(writer_result(buffer), &header, err));
    struct batch_note kept = batch_note_of(&header);
    kept.has_tombstone = choice.has_kept_tombstone;
    return keep(rewrite, scan, writer_result(buffer), &kept, err);
}

/* `*next` is the first of the input's aborted ranges that has not been passed. */
static void keep_aborted_range(struct rewrite *rewrite, const struct extent *input,
                               int64_t marker_offset, uint32_t *next) {
    const struct aborted_range *ranges = extent_aborted(input);
    for (; *next < input->aborted_count && ranges[*next].marker_offset <= marker_offset; ++*next) {
        if (ranges[*next].marker_offset < marker_offset) continue;
        extent_add_aborted(&rewrite->output->extent, &ranges[*next]);
    }
}

bool rewrite_extent(struct rewrite *rewrite, const struct extent *input, struct error *err) {
    AUTO(extent_scan) scan = extent_scan_of(input, rewrite->buffer_bytes);
    AUTO(writer) buffer = {0};
    uint32_t next_range = 0;
    while (extent_scan_next(&scan, err)) {
        if (!pace_io(rewrite->pace, TRAFFIC_DATA_READ, scan.batch.size, err)) return false;
        struct batch_note note = batch_note_of(&scan.header);
        if (sieve_judge(rewrite->sieve, &note) == BATCH_UNTOUCHED) {
            keep_aborted_range(rewrite, input, note.offsets.start, &next_range);
            if (!keep(rewrite, &scan, scan.batch, &note, err)) return false;
        } else if (!filter_batch(rewrite, &scan, &note, &buffer, err)) {
            return false;
        }
    }
    return !scan.has_failed;
}
