/* The control batch that ends a transaction in a partition. */
#pragma once

#include "base/writer.h"
#include "wire/batch.h"

/* As numbered in the control record's key. */
enum marker_kind { MARKER_ABORT, MARKER_COMMIT };

struct marker {
    enum marker_kind kind;
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t coordinator_epoch;
    int64_t timestamp;
};

/* Appends the batch, with base offset 0. */
void batch_marker_write(const struct marker *marker, struct writer *out);

/* Fails with ERR_NOT_FOUND if the batch holds no marker, as when compaction has emptied it. */
MUST_USE bool batch_marker_read(struct bytes batch, const struct batch_header *header,
                                struct marker *out, struct error *err);
