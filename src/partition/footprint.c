#include "partition/footprint.h"

#include "blob/blob.h"
#include "partition/leadership.h"

void footprint_add_extent(struct footprint *sum, const struct extent *extent,
                          int64_t start_offset) {
    const struct blob *blob = blob_of(extent->blob);
    uint64_t size_bytes = extent_size_bytes(extent);
    int64_t start = MAX(extent->offsets.start, start_offset);
    if (extent->offsets.end > start) sum->offset_count += (uint64_t)(extent->offsets.end - start);
    sum->extent_count++;
    sum->size_bytes += size_bytes;
    if (!blob_is_evicted(blob) || !blob_is_uploaded(blob)) sum->local_bytes += size_bytes;
    if (blob_is_uploaded(blob)) sum->bucket_bytes += size_bytes;
}

void footprint_add_view(struct footprint *sum, const struct view *view) {
    for (size_t i = 0; i < view_extent_count(view); i++) {
        footprint_add_extent(sum, view_extent(view, i), view->bounds.start);
    }
}

void footprint_add_topic(struct footprint *sum, const struct topic *topic) {
    for (int32_t index = 0; index < topic->partition_count; index++) {
        struct footprint own = partition_footprint(topic->partitions[index]);
        sum->offset_count += own.offset_count;
        sum->extent_count += own.extent_count;
        sum->size_bytes += own.size_bytes;
        sum->local_bytes += own.local_bytes;
        sum->bucket_bytes += own.bucket_bytes;
    }
}

uint64_t footprint_estimate_bytes(const struct view *view, struct offset_range offsets) {
    double size_bytes = 0;
    for (size_t i = view_find(view, offsets.start); i < view_extent_count(view); i++) {
        struct offset_range held = view_extent(view, i)->offsets;
        if (held.start >= offsets.end) break;
        int64_t count = MIN(held.end, offsets.end) - MAX(held.start, offsets.start);
        size_bytes += (double)count / (double)(held.end - held.start) *
                      (double)extent_size_bytes(view_extent(view, i));
    }
    return (uint64_t)size_bytes;
}
