/* The blobs of one directory: which are in use, which have bytes to write or sync, and which wait
 * to be deleted. A blob is in use while something refers to it. All that is stored is a row for
 * each blob that has an object; whether it has files too, the directory tells.
 * Any thread may call. Functions that can fail block. */
#pragma once

#include "base/writer.h"
#include "blob/blob.h"
#include "blob/blob_ids.h"
#include "os/chunk.h"
#include "os/host.h"

struct blob_table;

struct blob_table_options {
    struct host host;
    const char *dir;
    struct budget *tails;
    size_t open_files_max;
};

struct blob_table *blob_table_new(const struct blob_table_options *options);
void blob_table_free(struct blob_table *table); /* Blocks. No blob may be in use. Deletes none. */

/* A new reference. Does no I/O, whether or not the blob exists yet. */
struct blob_handle *blob_table_get(struct blob_table *table, uint64_t id);
struct blob_resolver *blob_table_resolver(struct blob_table *table);

/* In a cluster. Both give a new reference. The first is NULL unless the blob is in use. The second
 * is for a blob that need not be on this disk: `object` is its object, or NULL if none is known. */
struct blob_handle *blob_table_find(struct blob_table *table, uint64_t id);
struct blob_handle *blob_table_get_foreign(struct blob_table *table, uint64_t id,
                                           const struct blob_object *object);

/* In a cluster, where no blob is synced, this takes the place of blob_table_add_object. */
void blob_table_note_upload(struct blob_table *table, struct blob *blob,
                            const struct blob_object *object);
void blob_table_set_lender(struct blob_table *table, struct blob_lender *lender);

/* An unused path beside the blobs, to be freed. The next start removes a file left there. */
char *blob_table_scratch_path(struct blob_table *table);

/* Puts a batch in its blob's tail, as blob_append does. True if it is time for blob_table_flush. */
MUST_USE bool blob_table_append(struct blob_table *table, const struct placement *placement,
                                struct chunk *batch);

/* Whether blob_table_flush is due whatever the size of any one tail. */
bool blob_table_is_crowded(const struct blob_table *table);

size_t blob_table_tail_bytes(const struct blob_table *table);

/* Writes tails, largest first, until little is left; or all of them, if memory is waited for. */
MUST_USE bool blob_table_flush(struct blob_table *table, struct error *err);

/* Makes every batch that was appended before the call durable. One thread at a time may call. */
MUST_USE bool blob_table_sync(struct blob_table *table, struct error *err);

struct object_row {
    struct blob_object object;
    bool is_gone;
};

struct object_rows {
    ARRAY_FIELDS(struct object_row);
};

/* What a checkpoint owes the blobs. Take it, make the state that lacks the doomed durable together
 * with the rows, and then settle it; or else give it back. */
struct blob_changes {
    ARRAY(struct blob *) doomed; /* Nothing refers to them any more. */
    struct object_rows rows;     /* In order. */
};

bool blob_table_is_in_use(struct blob_table *table, uint64_t id);
bool blob_table_has_undeletable(struct blob_table *table); /* As of the last settling. */
bool blob_table_has_doomed(struct blob_table *table);
struct blob_changes blob_table_take_changes(struct blob_table *table);
void blob_table_return_changes(struct blob_table *table, struct blob_changes *changes);

/* Deletes the doomed. Those that cannot be deleted are doomed again. */
void blob_table_settle(struct blob_table *table, struct blob_changes *changes);

/* For a stop. From now on a settling deletes only a few hundred. The next start does the rest. */
void blob_table_hurry(struct blob_table *table);

/* Only removes the files of the doomed. */
void blob_table_free_space(struct blob_table *table, const struct blob_changes *changes);

/* Takes in a stored row, once the stored logs are known. */
void blob_table_load_object(struct blob_table *table, const struct blob_object *object);

/* Before anything reads, and before blob_table_reconcile. `remote` must outlive every read. */
void blob_table_set_remote(struct blob_table *table, struct remote *remote);

/* Compares the directory with the blobs in use, while nothing else runs. Dooms the files of unknown
 * blobs. One that has an object and lacks a file is evicted. Fails with ERR_DAMAGED if any other's
 * file is missing, and with ERR_INVALID if one is evicted and there is no bucket.
 * `unindexed`, which it sorts, are the growing blobs that have no index entry. An index that one of
 * them has is of batches that a crash has lost, and may be torn, so it is removed. */
MUST_USE bool blob_table_reconcile(struct blob_table *table, struct blob_ids *unindexed,
                                   struct error *err);

/* These are for the tier, one thread at a time. The next checkpoint stores what they change. */
void blob_table_add_object(struct blob_table *table, struct blob *blob,
                           const struct blob_object *object);
bool blob_table_has_object(struct blob_table *table, uint64_t id, uint64_t generation);

/* For another bucket. Does nothing, and returns their count, if any blobs are evicted. */
size_t blob_table_forget_objects(struct blob_table *table);

/* The objects whose removal a checkpoint has stored since the last call. The caller owns them. */
struct object_rows blob_table_take_dead_objects(struct blob_table *table);

void blob_table_write_metrics(struct blob_table *table, struct writer *page);
