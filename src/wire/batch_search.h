/* Finds records by time in a stored batch. Both searches look only at offsets from `start_offset`
 * on, and fail with ERR_DAMAGED if the records cannot be read. */
#pragma once

#include "wire/batch.h"

struct batch_match {
    bool is_found;
    int64_t offset;
    int64_t timestamp;
};

/* The first record whose timestamp is at least `timestamp`. */
MUST_USE bool batch_search_time(struct bytes batch, const struct batch_header *header,
                                int64_t timestamp, int64_t start_offset, struct batch_match *out,
                                struct error *err);

/* The first of the records that have the largest timestamp. */
MUST_USE bool batch_search_max_time(struct bytes batch, const struct batch_header *header,
                                    int64_t start_offset, struct batch_match *out,
                                    struct error *err);
