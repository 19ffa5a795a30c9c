/* The blobs of one directory: which are in use, which have bytes to write or sync, and which wait
 * to be deleted. Nothing of this is stored: a blob is in use while something refers to it.
 * Any thread may call. Functions that can fail block. */
#pragma once

#include "base/writer.h"
#include "log/extent.h"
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

/* An unused path beside the blobs, to be freed. The next start removes a file that is left there. */
char *blob_table_scratch_path(struct blob_table *table);

/* Puts a batch in its blob's tail. True if it is time for blob_table_flush. */
MUST_USE bool blob_table_append(struct blob_table *table, const struct placement *placement,
                                struct chunk *batch);

size_t blob_table_tail_bytes(const struct blob_table *table);

/* Writes tails, largest first, until little is left; or all of them, if memory is waited for. */
MUST_USE bool blob_table_flush(struct blob_table *table, struct error *err);

/* Makes every batch that was appended before the call durable. One thread at a time may call. */
MUST_USE bool blob_table_sync(struct blob_table *table, struct error *err);

/* Blobs that nothing refers to any more. Take them, make the state that lacks them durable, and
 * then delete them; or else give them back. Those that cannot be deleted are doomed again. */
bool blob_table_has_doomed(struct blob_table *table);
struct list blob_table_take_doomed(struct blob_table *table);
void blob_table_return_doomed(struct blob_table *table, struct list *doomed);
void blob_table_delete(struct blob_table *table, struct list *doomed);

/* Compares the directory with the blobs in use, while nothing else runs. Dooms the files of unknown
 * blobs. Fails with ERR_DAMAGED if the file of a blob in use is missing. */
MUST_USE bool blob_table_reconcile(struct blob_table *table, struct error *err);

void blob_table_write_metrics(struct blob_table *table, struct writer *page);
