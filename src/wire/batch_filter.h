/* Rewrites a stored batch with only some of its records. They keep their offsets, and the batch
 * keeps its offset range, producer state, leader epoch, flags and codec. */
#pragma once

#include "wire/record.h"

enum record_choice {
    RECORD_DROP,
    RECORD_KEEP,
    /* For a tombstone or marker: also gives the batch a delete horizon, if it has none. */
    RECORD_KEEP_UNTIL_HORIZON,
};

struct batch_filter {
    /* Called once for each record, in order. NULL keeps all. */
    enum record_choice (*choose)(void *context, const struct record *record);
    void *context;
    int64_t delete_horizon_ms;
    bool keeps_empty; /* A batch that is left with no records is written as a bare header. */

    /* Drops the records from `end_offset` on without asking, and makes the batch's range end there.
     * It must be above the base offset. */
    bool has_end_offset;
    int64_t end_offset;
};

struct batch_filter_result {
    int32_t kept_count;
    bool is_changed; /* False if the output is a copy of the input. */
};

/* Appends the new batch to `out`, or nothing if it is empty and not to be kept. Fails with
 * ERR_DAMAGED, and appends nothing, if the CRC is wrong or the records cannot be read. */
MUST_USE bool batch_filter(struct bytes batch, const struct batch_header *header,
                           const struct batch_filter *filter, struct writer *out,
                           struct batch_filter_result *result, struct error *err);
