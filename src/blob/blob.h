/* A blob: a run of batches and a sparse index by offset and time. They are in two local files, in
 * one object of the bucket, or in both, and read the same wherever they are. Compaction may add a
 * key index, which stays on the disk until the blob is deleted.
 * Any thread may call. References are those of its `handle`.
 *
 * B1: Only a finished blob gets an object, and only one that has an object is evicted. Another
 *     broker's counts as evicted, with or without one.
 * B2: A read that has begun on the files ends on them. Eviction waits for it. */
#pragma once

#include "base/map.h"
#include "blob/object.h"
#include "blob/spool.h"
#include "log/extent.h"

/* A place between two batches. No batch from `pos` on begins below `offset`, and none before it
 * ends above. */
struct blob_place {
    uint64_t pos;
    int64_t offset;
};

/* In a cluster: reads a blob that is only on the disk of the broker that made it. It blocks. */
struct blob_lender {
    bool (*read)(struct blob_lender *lender, uint64_t id, enum spool_kind kind, uint64_t pos,
                 uint8_t *out, size_t size, struct error *err);
};

/* What the blobs of one store share. */
struct blob_home {
    struct spool_dir dir;
    struct remote *remote;      /* NULL without a bucket. */
    struct blob_lender *lender; /* NULL without a cluster. */
};

enum { BLOB_HINT_COUNT = 8 };

/* The local side. It is made at the first use and freed by eviction, so a cold blob is small. */
struct blob_files {
    struct blob *blob;
    struct spool data, index;
    bool is_named;            /* The journal's: the name of the data's file is durable. */
    uint64_t safe_generation; /* The tier's: it may be evicted once this claim has been won. */

    struct mutex hint_mutex; /* RANK_LEAF. Guards the hints. */
    struct blob_place hints[BLOB_HINT_COUNT];
    size_t hint_count;

    struct link link;        /* The table's: among the unsynced blobs. */
    atomic_bool is_unsynced; /* Listed as such. */
};

struct blob {
    struct blob_handle handle;

    struct blob_home *home; /* The rest is private to this folder. */
    _Atomic(struct blob_files *) files;
    atomic_uint pins;     /* How many use the files, and how far eviction has come. */
    uint32_t index_bytes; /* These three are the object's. */
    uint64_t data_bytes;
    atomic_uint_fast64_t generation; /* 0 if there is none. */
    UT_hash_handle hh;
};

static inline struct blob *blob_of(struct blob_handle *handle) {
    return CONTAINER_OF(handle, struct blob, handle);
}

struct blob *blob_new(struct blob_home *home, uint64_t id);
void blob_free(struct blob *blob); /* Blocks. Leaves the files. */

#define BLOB_KEYS_SUFFIX ".keys"
char *blob_keys_path(const struct blob *blob); /* To be freed. */

/* Only for a blob that cannot be evicted meanwhile. Does no I/O. */
struct blob_files *blob_files(struct blob *blob);

/* Does no I/O. In a replay, `batch` is NULL if the file is known to be durable up to its end. */
void blob_append(struct blob *blob, const struct placement *placement, struct chunk *batch);

size_t blob_tail_bytes(struct blob *blob); /* As for blob_files. */
MUST_USE bool blob_flush(struct blob *blob, struct error *err);
MUST_USE bool blob_sync(struct blob *blob, struct error *err); /* What has been flushed. */

/* Together these make the data that is appended so far durable, though not the index. The second
 * does not wait for another thread's sync, but fails. One thread at a time may call it. */
MUST_USE bool blob_flush_data(struct blob *blob, struct error *err);
MUST_USE bool blob_try_sync_data(struct blob *blob, struct error *err);

/* Where the data of a finished blob ends. Blocks. */
MUST_USE bool blob_measure(struct blob *blob, uint64_t *end_pos, struct error *err);

/* Sets `*is_stored` if any of it came from a file or the bucket, and else leaves it alone. */
MUST_USE bool blob_read(struct blob *blob, uint64_t pos, uint8_t *out, size_t size,
                        struct read_mode mode, bool *is_stored, struct error *err);

/* Either file as it is, for another broker. Blocks. */
MUST_USE bool blob_read_file(struct blob *blob, enum spool_kind kind, uint64_t pos, uint8_t *out,
                             size_t size, struct error *err);

enum { BLOB_INDEX_READ_COUNT_MAX = 256 };
MUST_USE bool blob_read_index(struct blob *blob, uint32_t first, size_t count,
                              struct read_mode mode, struct index_entry *out, struct error *err);

/* These two matter only to a mode with a reader, and a blob that is evicted. The first gets a range
 * of the data into the cache. The second says how much of one can be read without a download. */
MUST_USE bool blob_prepare(struct blob *blob, uint64_t pos, size_t size, struct read_mode mode,
                           struct error *err);
size_t blob_ready_bytes(struct blob *blob, uint64_t pos, size_t size, struct read_mode mode);

/* Fails with ERR_DAMAGED, naming the file or object, and `pos` in the data. `cause` may be the text
 * of `err`. */
MUST_USE bool blob_damaged(struct blob *blob, uint64_t pos, const char *cause, struct error *err);

/* Remembers where a read ended, since the next will most likely begin there. */
void blob_add_hint(struct blob *blob, struct blob_place place);
bool blob_find_hint(struct blob *blob, int64_t offset, struct blob_place *out);

static inline bool blob_is_uploaded(const struct blob *blob) {
    return blob->generation != 0;
}

struct blob_object blob_object(const struct blob *blob);

enum { BLOB_EVICTED = 1 << 29, BLOB_FILES_GONE = 1 << 30 }; /* Bits of `pins`. */

/* Whether reads go to the bucket. */
static inline bool blob_is_evicted(const struct blob *blob) {
    return blob->pins & BLOB_EVICTED;
}

static inline bool blob_has_files(const struct blob *blob) {
    return !(blob->pins & BLOB_FILES_GONE);
}

/* Sends reads to the bucket, and removes the files unless a read is using them: then call it again.
 * One thread at a time may call. Blocks. */
MUST_USE bool blob_evict(struct blob *blob, struct error *err);

/* The data and the index, of a blob that no one reads. Blocks. */
MUST_USE bool blob_remove_files(struct blob *blob, struct error *err);
