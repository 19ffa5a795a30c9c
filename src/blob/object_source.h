/* A finished blob's files, as the content of a PUT. */
#pragma once

#include "blob/blob.h"
#include "bucket/bucket.h"

struct object_source {
    struct bucket_source source;
    struct blob_object object;
    struct blob *blob; /* Borrowed. It has no object yet, so it is not evicted. */
};

/* Writes out the blob's tail, and measures its files. It takes them whole: a view that is still
 * being read may need bytes that the log no longer does. Blocks. */
MUST_USE bool object_source_init(struct object_source *source, struct blob *blob,
                                 uint64_t generation, struct error *err);
