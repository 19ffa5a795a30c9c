/* One round of compaction of one log: index the blobs that have no key index, merge the indexes to
 * find the superseded records, and rewrite the extents that have something to remove.
 *
 * R1: Edits are made oldest first, and the first failure ends the round. Changes survive a crash in
 *     their order, so a tombstone never goes before the values that it deletes.
 * R2: Each edit but the last leaves the log due, so a round that was interrupted is taken up again.
 * R3: It lets go of each extent once that is replaced, so space comes back during the round. */
#pragma once

#include "catalog/topic_config.h"
#include "clean/pace.h"
#include "partition/partition.h"

/* Any thread may read it. Each of the three phases passes over all of the range's bytes. */
struct round_progress {
    atomic_uint_fast64_t done_bytes, total_bytes;
};

struct round {
    struct partition *partition;
    struct topic_config config;
    int64_t memory_bytes;    /* At least WORKSPACE_BYTES_MIN. */
    size_t spare_file_count; /* It may open this many files beyond the five that it needs. */
    size_t extent_count_max; /* 0 for no limit. The key indexes beyond it are removed. */
    struct pace pace;
    struct round_progress *progress;

    /* The outcome, also after a failure. */
    size_t extent_count;  /* Of its range. */
    size_t indexed_count; /* Of those. */
    bool is_cut_short;    /* By `extent_count_max`. The log is still due. */
    int64_t freed_bytes;
    uint64_t removed_count;

    uint64_t cut_count; /* Private. */
};

/* For the check of its pace. False once its edits would be refused: it should then end, since a
 * purge may be waiting for the blobs that it holds. */
bool round_can_succeed(const struct round *round);

/* Compacts all that the log's plan allows, due or not. Blocks, for long. Only one round of a log
 * may run at a time, and the next must wait until this one's edits are durable. Fails with
 * ERR_CONFLICT if a cut or trim came in between, and with ERR_STOPPING if it was cancelled. */
MUST_USE bool round_run(struct round *round, struct error *err);
