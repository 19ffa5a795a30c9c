/* What the files of this folder share. Nothing outside it includes this. */
#pragma once

#include "blob/blob_table.h"
#include "store/checkpoints.h"
#include "store/space.h"
#include "store/stored_log.h"

struct store {
    struct store_options options; /* Owns `dir`. */
    struct file *lock;
    struct checkpoints *checkpoints;
    struct journal *journal;
    struct blob_table *blobs;
    struct space space;
    struct store_facts facts; /* After the start, only the checkpoint changes it. */
    atomic_uint_fast64_t last_storage_id, last_producer_id;
    atomic_int_fast64_t producer_count;

    struct job checkpoint_job, flush_job, space_job;
    _Atomic enum error_code checkpoint_failure, flush_failure;
    atomic_uint_fast64_t checkpoint_count, bypassed_bytes;
    atomic_uint_fast64_t checkpoint_ticket, checkpointed_ticket;
    struct task stop_task;
    int stop_step;
    struct task *stopped;

    struct mutex mutex;      /* RANK_STORE. Guards the fields below, and orders submissions. */
    struct stored_log *logs; /* Holds a reference to each. */
    struct list changed;     /* Since the last checkpoint's cut. Holds a reference to each. */
    struct bytes claims;     /* Owned. */
    uint64_t claims_number, saved_claims_number;
    struct job *claims_job;
};

/* Takes `state`, and adds the log to the table. The result is borrowed. */
struct stored_log *store_add_log(struct store *store, struct log_state *state);
struct stored_log *store_find_log(struct store *store, uint64_t id); /* Borrowed, or NULL. */
void store_mark_changed(struct store *store, struct stored_log *log);

/* Applies a change that is in the journal. True if it is time to flush tails. */
MUST_USE bool stored_log_apply(struct stored_log *log, const struct change *change,
                               struct chunk *batch, uint64_t seq);

/* The state that the log had at the checkpoint's cut. The caller owns it. */
struct writer stored_log_take_capture(struct stored_log *log);

/* Opens the directory's parts, and brings the logs to where the journal ends. */
MUST_USE bool store_recover(struct store *store, struct error *err);
MUST_USE bool store_open_cache(struct store *store, struct error *err); /* In a cluster, instead. */
MUST_USE bool store_lock_dir(struct store *store, struct error *err);

/* Stores `facts`, with the new position, and the logs that changed. One thread at a time. */
MUST_USE bool store_checkpoint(struct store *store, const struct store_facts *facts,
                               struct error *err);
