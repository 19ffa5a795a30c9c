/* Finds records in a view by time. They look only at records within `offsets`. */
#pragma once

#include "blob/read_mode.h"
#include "log/view.h"

struct found_record {
    int64_t offset; /* -1, as are the others, if there is none. */
    int64_t timestamp;
    int32_t leader_epoch;
};

/* The first record, in offset order, whose timestamp is at or after `timestamp`. */
MUST_USE bool log_search_time(const struct view *view, struct offset_range offsets,
                              int64_t timestamp, struct read_mode mode, struct found_record *out,
                              struct error *err);

/* The first of the records with the largest timestamp. */
MUST_USE bool log_search_latest(const struct view *view, struct offset_range offsets,
                                struct read_mode mode, struct found_record *out, struct error *err);

/* The offset of the first batch that was appended in second `wall_s` of the broker's clock or
 * later, or else the end. It may lie below the start. Blocks. */
MUST_USE bool log_search_second(const struct view *view, int64_t wall_s, int64_t *out,
                                struct error *err);

/* The second in which the batch that holds `offset`, or the one before a hole there, was appended.
 * Blocks. */
MUST_USE bool extent_second_at(const struct extent *extent, int64_t offset, int64_t *wall_s,
                               struct error *err);

/* The largest timestamp in a part of one extent, or -1. Blocks. */
MUST_USE bool extent_max_timestamp(const struct extent *extent, struct offset_range offsets,
                                   int64_t *out, struct error *err);
