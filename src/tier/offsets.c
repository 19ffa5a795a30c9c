#include "tier/offsets.h"

#include "blob/blob.h"

int64_t tier_local_start(const struct view *view) {
    for (size_t i = view_extent_count(view); i-- > 0;) {
        const struct extent *extent = view_extent(view, i);
        if (blob_is_evicted(blob_of(extent->blob))) {
            return MAX(extent->offsets.end, view->bounds.start);
        }
    }
    return view->bounds.start;
}

int64_t tier_uploaded_end(const struct view *view) {
    int64_t end = view->bounds.start;
    for (size_t i = 0; i < view_extent_count(view); i++) {
        const struct extent *extent = view_extent(view, i);
        if (!blob_is_uploaded(blob_of(extent->blob))) break;
        end = MAX(end, extent->offsets.end);
    }
    return end;
}
