/* A log in service: appends and edits go in, views come out. Any thread may call, also under a
 * coordinator's or the topic table's lock. Nothing here blocks.
 *
 * P1: A change is accepted at once, under the partition's lock, and is never rolled back. Its
 *     outcome is unknown only if the process ends.
 * P2: Readers see a change only once it is durable. Its task is posted after that.
 * P3: Changes become durable in the order of their acceptance, across all partitions.
 * P4: A `durable` task may be NULL. It is posted only if the call succeeds. */
#pragma once

#include "log/log_state.h"
#include "os/chunk.h"
#include "store/store.h"

struct partition;

struct partition_list {
    ARRAY_FIELDS(struct partition *);
};

/* A new, empty log. Wait for store_sync before binding its id in the catalog. */
struct partition *partition_create(struct store *store);

/* The same, but it begins with the records of `state`, which it takes. That comes of
 * a frozen partition_copy, maybe by way of a draft. */
struct partition *partition_install(struct store *store, struct log_state *state);

/* A recovered log, before store_start. ERR_DAMAGED if the store does not have it. */
MUST_USE bool partition_open(struct store *store, uint64_t log_id, struct partition **out,
                             struct error *err);

/* Deletes the log, once nothing durable binds it. Later changes are refused, and watches fire.
 * Views already taken stay readable; later ones hold no data. The caller keeps its reference. */
void partition_drop(struct partition *partition);

/* To its users this is a drop, but the log lives on in the result, a new reference. */
struct partition *partition_hand_over(struct partition *partition);

struct partition *partition_ref(struct partition *partition);
void partition_unref(struct partition *partition);
static inline void partition_cleanup(struct partition **partition) {
    partition_unref(*partition);
}

uint64_t partition_log_id(const struct partition *partition);
bool partition_is_dropped(struct partition *partition);

/* The durable state. The bounds alone are cheaper. */
struct view partition_view(struct partition *partition);
struct log_bounds partition_bounds(struct partition *partition);

enum append_source {
    APPEND_CLIENT, /* Refused when the disk is short of space. */
    APPEND_BROKER, /* Markers and coordinators' records, which may use the reserve. */
};

struct append {
    /* One valid batch, counted against store_tails and not yet shared. The partition stamps its
     * offset and epoch, and takes a reference of its own. */
    struct chunk *batch;
    enum append_source source;
    enum sequence_rule sequence_rule;
    int64_t segment_bytes, segment_ms; /* When to begin a new blob. */
    int64_t txn_guard;          /* For a client's transactional batch: see partition_guard_txn. */
    int64_t producer_count_max; /* In the whole store. 0 for no limit. */
};

struct appended {
    int64_t base_offset;   /* For a duplicate, these two are the original's. */
    int64_t max_timestamp; /* The answer under LogAppendTime. */
    int64_t log_start_offset;
};

/* A duplicate succeeds, stores nothing, and waits until the original is durable. Refusals:
 * NOT_LEADER_OR_FOLLOWER (dropped or away), KAFKA_STORAGE_ERROR (no space),
 * OUT_OF_ORDER_SEQUENCE_NUMBER, INVALID_PRODUCER_EPOCH, INVALID_TXN_STATE, POLICY_VIOLATION (too
 * many producers), and for markers TRANSACTION_COORDINATOR_FENCED. `out` is filled before `durable`
 * can run. */
enum kafka_error partition_append(struct partition *partition, const struct append *append,
                                  struct task *durable, struct appended *out);

/* Tells of a producer's batch that was refused before it came here. If the log does not know the
 * producer, its later batches are refused until this one's sequence comes again. */
void partition_note_refusal(struct partition *partition, const struct batch_header *header);

struct txn_guard {
    bool is_open;  /* The transaction has a batch here at this epoch, so needs no more checks. */
    bool is_stale; /* The partition has seen a later epoch, and would refuse the batch. */
    bool is_away;  /* Then the rest means nothing. */
    int64_t guard; /* An append that carries it is refused if a marker has come in between. */
    int64_t marker_offset;     /* Of the producer's latest, or -1. */
    int32_t coordinator_epoch; /* The least that its next marker may have. */
};

/* Call before asking the coordinator whether the transaction includes this partition. */
struct txn_guard partition_guard_txn(struct partition *partition, int64_t producer_id,
                                     int16_t producer_epoch);

/* Fills the empty `out` with the accepted state of each producer. */
void partition_list_producers(struct partition *partition, struct producer_states *out);

/* Forgets producers that last wrote before `wall_ms` and have no open transaction. */
void partition_expire_producers(struct partition *partition, int64_t wall_ms);

/* Moves the start up to `offset`, never back, and drops the extents that end by then. Refusals:
 * NOT_LEADER_OR_FOLLOWER (dropped or away), OFFSET_OUT_OF_RANGE (above the high watermark). */
enum kafka_error partition_trim(struct partition *partition, int64_t offset, struct task *durable);

/* Ends the active blob if its first batch came before `wall_ms`. The next append begins another. */
void partition_roll(struct partition *partition, int64_t wall_ms);

/* The outputs' blobs must be synced, or in a cluster flushed. ERR_CONFLICT if the inputs are no
 * longer current, ERR_NOT_FOUND if the partition is dropped, and ERR_UNAVAILABLE if it is away. */
MUST_USE bool partition_edit(struct partition *partition, const struct edit *edit,
                             struct task *durable, struct error *err);

/* A freeze first ends the active blob, so that other logs can share all that the copy holds. */
enum copy_mode { COPY_ONLY, COPY_AND_FREEZE };

/* Gives the accepted state, as by log_state_copy. Fails if the log is dropped or away. */
MUST_USE bool partition_copy(struct partition *partition, enum copy_mode mode,
                             struct log_state *out, struct error *err);

/* Between these two, the edits of compactions are refused. Holds may overlap. */
void partition_hold_compaction(struct partition *partition);
void partition_release_compaction(struct partition *partition);
bool partition_compaction_is_held(struct partition *partition);

enum replaced_start { START_KEPT, START_REPLACED };

/* Puts the extents of `head` in the place of all below its end. The log must have been frozen at
 * that end, with compaction held since before. New blobs must be synced. */
MUST_USE bool partition_replace(struct partition *partition, const struct log_state *head,
                                enum replaced_start start, struct error *err);

/* Appends an abort marker for each open transaction, for a log that has lost its coordinator. */
void partition_abort_open(struct partition *partition);

struct store *partition_store(const struct partition *partition);
