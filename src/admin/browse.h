/* Reads one page of a topic's records, from several partitions, in either direction. Blocks.
 *
 * It first finds matches, noting only their offsets, and merges them by timestamp. Then it reads
 * those that made the page again. So its memory does not grow with what it passes over.
 *
 * B1: Going on from the lanes' positions neither skips nor repeats a match.
 * B2: The work for a page is bounded, and a page that is not the last moves some position. */
#pragma once

#include "admin/call.h"
#include "log/view.h"
#include "wire/record.h"

struct browse_match {
    int64_t offset, timestamp;
    size_t shown_bytes;
    size_t page_index; /* Once it is taken. */
};

/* One partition. */
struct browse_lane {
    int32_t partition;
    struct view view;
    struct offset_range held; /* What the reader may see. */
    int64_t position;         /* Between two offsets. What lies ahead of it is still to be read. */

    /* Private. */
    int64_t stride;                     /* The offsets in its next window. 0 once it has ended. */
    ARRAY(struct browse_match) matches; /* In the order of reading. */
    size_t taken_count;
};

struct browse {
    struct admin_call *call;
    bool is_backward;
    enum isolation isolation;
    struct bytes key, contains; /* Null for no filter. */
    size_t limit, field_bytes_max;
    ARRAY(struct browse_lane) lanes;

    /* The outcome. */
    json_t *records;
    bool is_done;
    uint64_t scanned_count, scanned_bytes;
    size_t page_bytes;
};

void browse_cleanup(struct browse *browse);

/* The new lane stands at the start. */
struct browse_lane *browse_add_lane(struct browse *browse, int32_t partition);

/* Moves the lanes on, and may reorder them. */
MUST_USE bool browse_run(struct browse *browse);

/* The schema `Record`, with nulls for what only its batch tells. */
json_t *browse_record_json(int32_t partition, const struct record *record, size_t field_bytes_max);
