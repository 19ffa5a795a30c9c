#include "tier/aged_blobs.h"

#include <stdlib.h>

void aged_blobs_add(struct aged_blobs *blobs, const struct extent *extent) {
    *ARRAY_PUSH(blobs) = (struct aged_blob){blob_of(blob_handle_ref(extent->blob)),
                                            extent->first_wall_ms, extent_size_bytes(extent)};
}

void aged_blobs_add_copy(struct aged_blobs *blobs, const struct aged_blob *aged) {
    blob_handle_ref(&aged->blob->handle);
    *ARRAY_PUSH(blobs) = *aged;
}

static int compare_oldest_last(const void *left, const void *right) {
    const struct aged_blob *a = left;
    const struct aged_blob *b = right;
    if (a->wall_ms != b->wall_ms) return a->wall_ms > b->wall_ms ? -1 : 1;
    return (a->blob->handle.id < b->blob->handle.id) - (a->blob->handle.id > b->blob->handle.id);
}

void aged_blobs_sort(struct aged_blobs *blobs) {
    if (blobs->count < 2) return;
    qsort(blobs->items, blobs->count, sizeof *blobs->items, compare_oldest_last);
}

void aged_blobs_cleanup(struct aged_blobs *blobs) {
    ARRAY_EACH(each, blobs) blob_handle_unref(&each->blob->handle);
    ARRAY_DEINIT(blobs);
}
