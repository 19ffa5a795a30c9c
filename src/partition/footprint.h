/* How much logs hold, and where. It walks their extents in memory, and does no I/O. */
#pragma once

#include "log/view.h"
#include "partition/topics.h"

struct footprint {
    uint64_t offset_count; /* In extents, and not below the start. */
    uint64_t extent_count;
    uint64_t size_bytes, local_bytes, bucket_bytes;
};

/* These add to `sum`. */
void footprint_add_extent(struct footprint *sum, const struct extent *extent, int64_t start_offset);
void footprint_add_view(struct footprint *sum, const struct view *view);
void footprint_add_topic(struct footprint *sum, const struct topic *topic);

/* The bytes of some offsets. An extent that they cover in part counts by its share of offsets. */
uint64_t footprint_estimate_bytes(const struct view *view, struct offset_range offsets);
