/* A data directory: its lock, logs, blobs, journal, checkpoints and free space. Logs are used
 * through partition/partition.h.
 *
 * Life: store_open, partition_open for each log that the catalog binds, store_start; and at the
 * end release every partition and view, store_stop, store_close. Open, start and close block, and
 * need no task to run. In between, any thread may call.
 *
 * S1: Changes to all logs have one order. What survives a crash is a prefix of it. */
#pragma once

#include "base/uuid.h"
#include "base/writer.h"
#include "os/budget.h"
#include "os/host.h"
#include "os/job.h"

struct store;

#define STORE_REPAIR_MARKER "repairing" /* While this file exists, a repair is half done. */

enum store_durability {
    STORE_FSYNC, /* An append is acknowledged once it is synced. */
    STORE_OS,    /* Once the operating system has it. Other changes are still synced. */
};

struct store_options {
    struct host host;
    const char *dir;
    struct budget *tails; /* For batches not yet in their blobs' files. Must outlive the store. */
    enum store_durability durability;
    int64_t journal_bytes; /* At least 128 KiB. */
    int64_t bypass_bytes;  /* See bypass.h. 0 for never. */
    int64_t checkpoint_interval_ms;
    int64_t reserve_bytes; /* Disk space that is kept from producers. */
    size_t open_files_max; /* Of blobs. Each running worker may briefly hold one more. */
    const struct store_sharing *sharing; /* NULL unless in a cluster. See shared.h. */
};

/* Creates the directory if need be, locks it, and recovers its logs. Errors name cause and fix. */
MUST_USE bool store_open(const struct store_options *options, struct store **out,
                         struct error *err);

/* Drops the logs that no partition has opened, checks the others' files, and starts the background
 * work. Nothing may be changed before this. */
MUST_USE bool store_start(struct store *store, struct error *err);

/* Finishes what was accepted, takes a checkpoint, and posts `stopped`. Only after store_start. */
void store_stop(struct store *store, struct task *stopped);

/* After `stopped` has run, or instead of a stop if store_start failed or was never called. */
void store_close(struct store *store);

/* The ids of logs, blobs and producers are an incarnation, and then a count within that run. */
enum {
    STORE_ID_COUNTER_BITS = 40,
    STORE_INCARNATION_MAX = (1 << (63 - STORE_ID_COUNTER_BITS)) - 1
};

static inline uint64_t store_first_id(uint32_t incarnation) {
    return (uint64_t)incarnation << STORE_ID_COUNTER_BITS;
}

/* Made when the directory was. */
struct uuid store_cluster_id(const struct store *store);

/* Secret, and as old as the directory. Keys are hashed under it. */
uint64_t store_key_seed(const struct store *store);

/* How many logs there are. Before store_start, how many were recovered. */
size_t store_log_count(struct store *store);

/* Before store_start: the highest id of a log that has ever been appended to, or 0. Ids ascend. */
uint64_t store_newest_written_log(struct store *store);

/* Positive, and never given twice, even across crashes. */
int64_t store_new_producer_id(struct store *store);

/* Where the chunks that are passed to partition_append must be counted. */
struct budget *store_tails(struct store *store);

/* Posts `durable` once every change accepted so far is durable and visible to readers. */
void store_await(struct store *store, struct task *durable);

/* Between these two, which must be in one task, changes do not start a commit, so they tend to
 * share one. This only saves syncs: a crash can still come between them. Calls may nest. */
void store_cork(struct store *store);
void store_uncork(struct store *store);

/* Posts `synced` once every change accepted so far is synced, whatever the durability. */
void store_sync(struct store *store, struct task *synced);

/* Frees the reserve's space, for a write that found none and may lead to more. Blocks. */
void store_give_up_reserve(struct store *store);

bool store_is_shared(const struct store *store); /* Whether it is in a cluster. */

/* As measured within the last second or so. */
struct disk_space store_disk_space(struct store *store);

/* While less than this is free, produce is refused. */
uint64_t store_kept_bytes(struct store *store);

/* What background work may still take of the disk, measured now. It is more than producers may
 * take, and leaves the reserve alone. Blocks. */
MUST_USE bool store_measure_room(struct store *store, int64_t *room_bytes, struct error *err);

/* Rises at each start. */
uint32_t store_incarnation(const struct store *store);

void store_request_checkpoint(struct store *store);

/* The same, with a ticket to ask whether one has been taken since, and has deleted its blobs. */
uint64_t store_begin_checkpoint(struct store *store);
bool store_has_checkpointed(struct store *store, uint64_t ticket);

/* Has the journal overwrite all the changes that are durable by now. */
uint64_t store_begin_wipe(struct store *store);
bool store_has_wiped(struct store *store, uint64_t ticket);

/* The tier's record of its claims to the bucket, as recovered: null if there is none. It is valid
 * until the next is set. */
struct bytes store_claims(struct store *store);

/* The next checkpoint stores it, with the objects that were added before. If `job` is not NULL, one
 * is taken now, and the job is requested once it has worked. */
void store_set_claims(struct store *store, struct bytes claims, struct job *job);
void store_forget_claims_job(struct store *store);
bool store_has_saved_claims(struct store *store);

/* Why the latest checkpoint failed, or ERR_NONE. */
enum error_code store_checkpoint_failure(struct store *store);

void store_write_metrics(struct store *store, struct writer *page);

/* The producers that partitions remember, counted once in each. */
int64_t store_producer_count(const struct store *store);
