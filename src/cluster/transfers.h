/* What a cluster asks of the bucket, several objects at a time. These block, on an urgent worker.
 * The bucket has tried a few times before any of them fails. */
#pragma once

#include "blob/blob_table.h"
#include "bucket/bucket.h"

struct transfers {
    struct host host;
    struct bucket *bucket;
};

MUST_USE bool transfers_put(struct transfers to, const char *key, struct bytes content,
                            struct error *err);

struct download {
    const char *key;
    struct writer content; /* Out. */
};

struct downloads {
    ARRAY_FIELDS(struct download);
    struct arena arena; /* For the keys. */
};

void downloads_add(struct downloads *downloads, const char *key);
void downloads_cleanup(struct downloads *downloads);

/* A missing object is ERR_DAMAGED. */
MUST_USE bool transfers_get(struct transfers from, struct downloads *downloads, struct error *err);

MUST_USE bool transfers_list(struct transfers from, const char *folder,
                             void (*visit)(void *context, const char *key), void *context,
                             struct error *err);
MUST_USE bool transfers_delete(struct transfers from, struct bucket_keys keys, struct error *err);

/* Borrowed. */
struct blob_list {
    ARRAY_FIELDS(struct blob *);
};

static inline void blob_list_cleanup(struct blob_list *list) {
    ARRAY_DEINIT(list);
}

/* Sorts them by id, and drops repeats. */
void blob_list_sort(struct blob_list *list);

/* Uploads those that have no object yet, and tells the table. They must be finished, durable in a
 * stream, and each listed once. One thread at a time may call for a table. */
MUST_USE bool transfers_upload(struct transfers to, struct blob_table *table,
                               struct uuid cluster_id, uint64_t generation, struct blob_list blobs,
                               struct error *err);
