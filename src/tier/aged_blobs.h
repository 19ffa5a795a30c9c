/* Lists of blobs, to be taken oldest first. */
#pragma once

#include "blob/blob.h"

struct aged_blob {
    struct blob *blob; /* Owned reference. */
    int64_t wall_ms;
    uint64_t size_bytes;
};

struct aged_blobs {
    ARRAY_FIELDS(struct aged_blob);
};

/* Both add a reference of their own. */
void aged_blobs_add(struct aged_blobs *blobs, const struct extent *extent);
void aged_blobs_add_copy(struct aged_blobs *blobs, const struct aged_blob *aged);

void aged_blobs_sort(struct aged_blobs *blobs); /* The oldest last. */
void aged_blobs_cleanup(struct aged_blobs *blobs);
