/* A blob on the local disk: a file of batches, and beside it a sparse index by offset and time.
 * Compaction may add a key index, which is deleted with them.
 * Any thread may call. References are those of its `handle`. */
#pragma once

#include "base/map.h"
#include "blob/spool.h"
#include "log/extent.h"

/* A place between two batches. No batch from `pos` on begins below `offset`, and none before it
 * ends above. */
struct blob_place {
    uint64_t pos;
    int64_t offset;
};

enum { BLOB_HINT_COUNT = 8 };

struct blob {
    struct blob_handle handle;
    struct spool data, index;

    struct mutex hint_mutex; /* RANK_LEAF. Guards the hints. */
    struct blob_place hints[BLOB_HINT_COUNT];
    size_t hint_count;

    struct blob_table *table; /* The rest is the table's. */
    UT_hash_handle hh;
    uint64_t id;
    struct link link;        /* Among the unsynced blobs, or the doomed. */
    atomic_bool is_unsynced; /* Listed as such. */
};

static inline struct blob *blob_of(struct blob_handle *handle) {
    return CONTAINER_OF(handle, struct blob, handle);
}

struct blob *blob_new(struct spool_dir *dir, uint64_t id);
void blob_free(struct blob *blob); /* Blocks. Leaves the files. */

#define BLOB_KEYS_SUFFIX ".keys"
char *blob_keys_path(const struct blob *blob); /* To be freed. */

/* Does no I/O. */
void blob_append(struct blob *blob, const struct placement *placement, struct chunk *batch);

size_t blob_tail_bytes(const struct blob *blob);
MUST_USE bool blob_flush(struct blob *blob, struct error *err);
MUST_USE bool blob_sync(struct blob *blob, struct error *err); /* What has been flushed. */

enum { BLOB_INDEX_READ_COUNT_MAX = 256 };
MUST_USE bool blob_read_index(struct blob *blob, uint32_t first, size_t count, enum read_mode mode,
                              struct index_entry *out, struct error *err);

/* Remembers where a read ended, since the next will most likely begin there. */
void blob_add_hint(struct blob *blob, struct blob_place place);
bool blob_find_hint(struct blob *blob, int64_t offset, struct blob_place *out);
