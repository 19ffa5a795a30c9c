/* The whole broker at one moment, in memory: the catalog, and the state of every log that its
 * topics and snapshots bind, except those of __transaction_state. Restore points are made of it.
 *
 * A1: It holds all that was acknowledged before the call, and nothing that a crash could undo.
 * A2: A committed transaction is in it whole, with its offsets, or else is open in all of its logs.
 *     Whoever serves such a log must first call partition_abort_open.
 * A3: No committed offset in it is ahead of the records in it.
 * A4: Each state is a copy as by log_state_copy, under the id of its log. No blob was ended for
 *     it. */
#pragma once

#include "catalog/catalog.h"
#include "history/reach.h"
#include "os/host.h"

struct store;
struct topics;
struct txns;

struct capture {
    struct host host; /* Zero the rest but for these six. */
    struct store *store;
    struct topics *topics;
    struct txns *txns;
    struct task *done;
    struct reach *reach; /* Only a cluster sets this. Its captures do end the blobs. */

    struct error outcome; /* ERR_UNAVAILABLE while the transaction coordinator cannot serve. */
    int64_t wall_ms;
    struct catalog_content catalog; /* In `arena`. It does list __transaction_state. */
    struct drafts logs;             /* In order of id. */
    struct arena arena;

    struct task step; /* Private. */
    struct budget_claim turn;
};

/* Posts `done` when it has its outcome. Until then it must stay in place, and all that it names
 * must run; `txns` may have stopped, but not been freed. Any thread may call. */
void capture_begin(struct capture *capture);
void capture_deinit(struct capture *capture);
