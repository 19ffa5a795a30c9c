/* The transaction coordinator: drives the state machine of each transactional id over a backend.
 * Any thread may call, with no lock held.
 *
 * C1: Calls for one id are served in order. One that meets a decision is held until the markers are
 *     written. Only if they cannot be, as on a full disk, is it CONCURRENT_TRANSACTIONS.
 * C2: No marker outlives a crash that its decision does not, and no record of completion one that
 *     its markers do not. So recovery only has to write the markers of decided transactions again.
 * C3: A transaction is not decided while a write is admitted to it. So every transactional batch
 *     has a marker after it, and no transaction can hang. */
#pragma once

#include "base/arena.h"
#include "base/writer.h"
#include "os/clock.h"
#include "txn/backend.h"

struct txns;

struct txns_options {
    struct executor *executor;
    struct clock *clock;
    struct txn_backend *backend;
    int64_t id_expiration_ms;
    size_t id_count_max; /* Past it a new id gets POLICY_VIOLATION. 0 for no limit. */
};

/* It holds all calls until txns_start. */
struct txns *txns_new(const struct txns_options *options);

/* Before the start, replays a stored record. Takes `txn`, which is NULL for a removal. */
void txns_restore(struct txns *txns, struct bytes id, struct txn *txn);

/* Finishes the transactions that were decided, and serves calls. */
void txns_start(struct txns *txns);

/* If the records cannot be read: calls get COORDINATOR_NOT_AVAILABLE, until they have all been
 * restored afresh and the coordinator is started. */
void txns_fail(struct txns *txns);

/* In a cluster, the ids are divided into shards, one for each partition of their log. A coordinator
 * that is started this way serves only those that it has taken, and refuses other ids with
 * NOT_COORDINATOR. */
void txns_start_divided(struct txns *txns);

struct txn_shard {
    int32_t index, count;
    int32_t epoch; /* The partition's leader epoch, which fences the markers of earlier holders. */
};

int32_t txn_shard_of(struct bytes id, int32_t shard_count);

/* Moves the ids of `loaded`, which was never started, unless the shard has been dropped at this
 * epoch or a later one. */
void txns_take_shard(struct txns *txns, struct txn_shard shard, struct txns *loaded);
void txns_drop_shard(struct txns *txns, struct txn_shard shard);

/* The epoch under which a shard is served, or -1. */
int32_t txns_shard_epoch(struct txns *txns, int32_t index);

/* Every call must have ended. The backend must run until `stopped` is posted. */
void txns_stop(struct txns *txns, struct task *stopped);
void txns_free(struct txns *txns);

/* Zero the other fields. It, and what it points to, must stay as it is until it has its outcome. */
struct txn_call {
    struct bytes id;
    struct txn_event event; /* Without `fresh_producer_id` and `wall_ms`. */
    struct task *done;

    /* The outcome. Handlers translate the error for old versions. */
    enum kafka_error error;
    struct txn_producer producer;

    /* Private. */
    bool is_admission;
    struct txn_entry *admitted_to;
    struct link link;
};

/* Posts `done` once the outcome is durable. */
void txns_submit(struct txns *txns, struct txn_call *call);

/* Asks to write into a transaction, with an ADD or VERIFY event. True if the call has its outcome
 * now; otherwise `done` is posted when it has. Unless that is an error, the caller appends and then
 * calls txns_release, without waiting for durability in between. */
MUST_USE bool txns_admit(struct txns *txns, struct txn_call *call);
void txns_release(struct txns *txns, struct txn_call *call); /* Does nothing unless admitted. */

/* True once the coordinator has started or failed. Otherwise posts `ready` then. */
MUST_USE bool txns_await_start(struct txns *txns, struct task *ready);

/* Between these two, no transaction that has partitions is decided: its call waits. Holds may
 * overlap, and must be short. */
void txns_hold(struct txns *txns);
void txns_resume(struct txns *txns);

/* Under a hold: whether every decided transaction has all its markers. If so, that stays true.
 * Fails with ERR_BUSY if that is yet to come, and with ERR_UNAVAILABLE if the state cannot be
 * read. */
MUST_USE bool txns_check_settled(struct txns *txns, struct error *err);

struct txn_description {
    struct bytes id;
    struct txn txn; /* Its partitions are in the arena. */
};

struct txn_descriptions {
    struct txn_description *items;
    size_t count;
};

/* Both give COORDINATOR_NOT_AVAILABLE unless it has started. A list leaves out the partitions, and
 * has only the shards that are served. */
enum kafka_error txns_describe(struct txns *txns, struct bytes id, struct arena *arena,
                               struct txn *out);
enum kafka_error txns_list(struct txns *txns, struct arena *arena, struct txn_descriptions *out);

void txns_write_metrics(struct txns *txns, struct writer *page);
