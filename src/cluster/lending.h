/* Shows this broker's logs to the others, and reaches theirs. A copy of another's log reads like
 * any other: what is not in the bucket yet comes from the broker that wrote it. Unless it says
 * otherwise, a function blocks, and is for a thread that may.
 *
 * L1: A blob is uploaded only once its end is durable in a stream. A replay then gives the same
 *     bytes, so its object has one content, whoever puts it. */
#pragma once

#include "cluster/peers.h"
#include "cluster/transfers.h"
#include "history/reach.h"
#include "partition/leadership.h"
#include "store/shared.h"

struct lending {
    struct session *session;
    struct peers *peers;
    struct store *store;
    struct blob_lender lender;
    struct budget upload_turn;
    atomic_size_t copying_count; /* Of copies whose blobs may not be in the table yet. */
    struct job job;

    struct mutex mutex; /* RANK_STORE. Guards the fields below. */
    ARRAY(struct loan) loans;
    struct log_ids mirrored_ids; /* Sorted. */
    int64_t mirrored_ms;
};

void lending_init(struct lending *lending, struct peers *peers);
void lending_open(struct lending *lending, struct store *store); /* Does not block. */
void lending_stop(struct lending *lending);
void lending_deinit(struct lending *lending);

/* As in history/reach.h. It waits a while for logs that have no leader. */
MUST_USE bool lending_copy(struct lending *lending, struct partition_list partitions,
                           enum copy_mode mode, struct drafts *out, struct error *err);

/* These bring those that are away up to date: their bounds and footprints, as far as their leaders
 * answer within a second; or, for some seconds, their views too. */
void lending_summarize(struct lending *lending, struct partition_list partitions);
MUST_USE bool lending_mirror(struct lending *lending, struct partition_list partitions,
                             struct error *err);

/* For a purge: lets go of all blobs that are held for others, or in mirrors. Does not block. */
void lending_forget(struct lending *lending);

/* Adds the blobs of a version that have no object. */
void blob_list_add_unsaved(struct blob_list *list, const struct version *version);

/* Gets them into the bucket. Those of other brokers must come from a frozen copy, and this broker's
 * must be finished, with that durable. */
MUST_USE bool lending_secure(struct lending *lending, struct blob_list *blobs,
                             struct bucket *bucket, struct error *err);
