/* Copies what stays of extents into a new blob. Blocks. */
#pragma once

#include "blob/blob_builder.h"
#include "clean/superseded.h"

struct rewrite {
    struct sieve *sieve;
    struct superseded *superseded;
    struct blob_builder *output;
    int64_t horizon_ms; /* For tombstones and markers that have none. */
    size_t buffer_bytes;
    struct pace *pace;
    uint64_t removed_count; /* Of records. Added to. */
};

/* Extents must come in order. ERR_DAMAGED names the file and position of a bad batch. */
MUST_USE bool rewrite_extent(struct rewrite *rewrite, const struct extent *input,
                             struct error *err);
