/* Reshapes a frozen partition_copy of a log, which no one else sees. What stays is left where it
 * is, and only batches that change are written, to small new blobs, which are synced. The result is
 * for partition_replace or partition_install. These block. After a failure, discard the draft.
 *
 * Offsets are never reused: what is removed becomes a hole, so to a client the log looks
 * compacted. */
#pragma once

#include "blob/blob_table.h"
#include "partition/crossings.h"
#include "store/store.h"

/* Removes a range. `crossings` are those at its start. Their markers stay: without one, a consumer
 * would take a producer's later transactions for part of that one. */
MUST_USE bool draft_cut(struct log_state *draft, struct store *store, struct offset_range offsets,
                        const struct crossings *crossings, struct error *err);

/* Ends the log at `offset`, which no batch may reach across. */
MUST_USE bool draft_truncate(struct log_state *draft, int64_t offset, struct error *err);

/* Appends an abort marker for each of `open`, in order, and forgets all producers. */
MUST_USE bool draft_abort(struct log_state *draft, struct store *store,
                          const struct crossings *open, struct error *err);

/* When the last batch was appended, to the second. Now, if there is none. */
MUST_USE bool draft_last_time(const struct log_state *draft, struct store *store, int64_t *wall_ms,
                              struct error *err);

/* Moves the end up to `end`, and makes a batch reach it. Else a consumer would never get there.
 * `wall_ms` is the log's draft_last_time from before the change: a batch that stands alone gets
 * that time, so that it is not newer than the ones that follow. */
MUST_USE bool draft_reach(struct log_state *draft, struct store *store, int64_t end,
                          int64_t wall_ms, struct error *err);

/* Adds the blobs that may hold bytes of a record in the range, whether or not an extent covers
 * them. It looks only at the extents that begin below `end`. */
MUST_USE bool draft_find_blobs(const struct log_state *draft, struct offset_range offsets,
                               int64_t end, struct blob_ids *out, struct error *err);

/* The blobs that drafts must leave, and the copies made so far, which they then share. */
struct blob_move {
    struct blob_ids ids; /* All of them, before the first draft leaves. */
    struct extents sources, copies;
    bool is_sorted;
};

void blob_move_deinit(struct blob_move *move);

/* Copies what the draft still needs of those blobs to new ones. Sets `*is_changed` if it had
 * any. */
MUST_USE bool draft_leave_blobs(struct log_state *draft, struct store *store,
                                struct blob_move *move, bool *is_changed, struct error *err);
