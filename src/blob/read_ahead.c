#include "blob/read_ahead.h"

#include "blob/remote.h"

enum { AHEAD_EXTENT_COUNT_MAX = 32 };

/* Another broker's blob counts as evicted before it is uploaded. */
static bool is_only_in_bucket(const struct blob *blob) {
    return blob_is_evicted(blob) && blob_is_uploaded(blob);
}

uint64_t read_ahead_start(const struct view *view, size_t index, int64_t offset) {
    struct blob *blob = blob_of(view_extent(view, index)->blob);
    struct remote *remote = blob->home->remote;
    struct remote_trail trail;
    if (!is_only_in_bucket(blob) || !remote_find_trail(remote, blob->handle.id, offset, &trail)) {
        return 0;
    }
    uint64_t left_bytes = remote_ahead_bytes(remote, trail.run_bytes);
    uint64_t step_bytes = remote_ahead_step_bytes(remote, left_bytes);
    size_t end = MIN(view_extent_count(view), index + AHEAD_EXTENT_COUNT_MAX);
    for (size_t i = index; i < end && left_bytes > 0; i++) {
        const struct extent *extent = view_extent(view, i);
        if (!is_only_in_bucket(blob_of(extent->blob))) break;
        struct blob_object object = blob_object(blob_of(extent->blob));
        uint64_t pos = i == index ? MIN(trail.pos, extent->end_pos) : extent->start_pos;
        uint64_t size = MIN(left_bytes, extent->end_pos - pos);
        left_bytes -= size;
        if (pos + size < extent->end_pos) {
            size -= MIN(size, (OBJECT_HEADER_BYTES + pos + size) % step_bytes);
        }
        if (size > 0 && !remote_read_ahead(remote, &object, OBJECT_HEADER_BYTES + pos, size)) break;
    }
    return trail.run_bytes;
}

void read_ahead_extent(const struct extent *extent, uint64_t pos) {
    struct blob *blob = blob_of(extent->blob);
    if (!is_only_in_bucket(blob)) return;
    struct blob_object object = blob_object(blob);
    uint64_t size = remote_ahead_bytes(blob->home->remote, extent_size_bytes(extent));
    (void)remote_read_ahead(blob->home->remote, &object, OBJECT_HEADER_BYTES + pos,
                            MIN(size, extent->end_pos - pos));
}

void read_ahead_note(const struct view *view, size_t index, struct blob_place place,
                     uint64_t run_bytes) {
    const struct extent *extent = view_extent(view, index);
    if (blob_of(extent->blob)->home->remote == NULL) return;
    bool has_leapt = place.pos == extent->end_pos;
    if (has_leapt) {
        if (index + 1 == view_extent_count(view)) return;
        extent = view_extent(view, index + 1);
        place.pos = extent->start_pos;
    }
    struct blob *blob = blob_of(extent->blob);
    if (!is_only_in_bucket(blob)) return;
    struct remote_trail trail = {blob->handle.id, place.offset, place.pos, run_bytes, has_leapt};
    remote_add_trail(blob->home->remote, &trail);
}
