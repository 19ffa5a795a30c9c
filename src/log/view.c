#include "log/view.h"

#include <stdlib.h>

struct view view_copy(const struct view *view) {
    return (struct view){
        .bounds = view->bounds,
        .version = version_ref(view->version),
        .active = extent_copy(&view->active),
    };
}

void view_deinit(struct view *view) {
    version_unref(TAKE(view->version));
    extent_deinit(&view->active);
}

size_t view_extent_count(const struct view *view) {
    return version_extent_count(view->version) + (extent_size_bytes(&view->active) > 0);
}

const struct extent *view_extent(const struct view *view, size_t index) {
    CHECK(index < view_extent_count(view));
    if (index == version_extent_count(view->version)) return &view->active;
    return version_extent(view->version, index);
}

uint64_t view_size_bytes(const struct view *view) {
    return version_size_bytes(view->version) + extent_size_bytes(&view->active);
}

size_t view_find(const struct view *view, int64_t offset) {
    if (extent_size_bytes(&view->active) == 0 || offset < view->active.offsets.start) {
        return version_find(view->version, offset);
    }
    return version_extent_count(view->version) + (offset >= view->active.offsets.end);
}

static uint32_t first_marker_from(const struct extent *extent, int64_t offset) {
    uint32_t low = 0;
    for (uint32_t high = extent->aborted_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (extent_aborted(extent)[middle].marker_offset >= offset) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* True once no later range can matter. */
static bool collect_aborted(const struct extent *extent, struct offset_range offsets,
                            struct aborted_ranges *out) {
    for (uint32_t i = first_marker_from(extent, offsets.start); i < extent->aborted_count; i++) {
        const struct aborted_range *range = &extent_aborted(extent)[i];
        if (range->first_offset < offsets.end) *ARRAY_PUSH(out) = *range;
        if (range->stable_offset >= offsets.end) return true;
    }
    return false;
}

static int compare_first_offsets(const void *left, const void *right) {
    int64_t a = ((const struct aborted_range *)left)->first_offset;
    int64_t b = ((const struct aborted_range *)right)->first_offset;
    return (a > b) - (a < b);
}

void view_aborted(const struct view *view, struct offset_range offsets,
                  struct aborted_ranges *out) {
    for (size_t i = view_find(view, offsets.start); i < view_extent_count(view); i++) {
        if (collect_aborted(view_extent(view, i), offsets, out)) break;
    }
    if (out->count > 1) qsort(out->items, out->count, sizeof *out->items, compare_first_offsets);
}

struct epoch_end view_epoch_end(const struct view *view, int32_t epoch) {
    if (epoch < 0 || epoch > view->bounds.leader_epoch) return (struct epoch_end){-1, -1};
    struct epoch_end end = {epoch, view->bounds.end};
    for (size_t i = version_epoch_count(view->version); i-- > 0;) {
        struct epoch_start start = version_epoch(view->version, i);
        if (start.epoch <= epoch) return (struct epoch_end){start.epoch, end.offset};
        end.offset = MAX(start.offset, view->bounds.start);
    }
    return end;
}

int32_t view_epoch_at(const struct view *view, int64_t offset) {
    size_t index = version_epoch_count(view->version) - 1;
    while (index > 0 && version_epoch(view->version, index).offset > offset) index--;
    return version_epoch(view->version, index).epoch;
}
