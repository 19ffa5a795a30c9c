/* Runs a whole broker on a simulated host, under clients that check every answer.
 *
 * A run has episodes that each end in a fault. Then the faults stop and every client must make
 * progress. At the end everything is read back, before and after one more power cut, and the files
 * of deleted topics must go. The plan alone decides a run. */
#pragma once

#include "catalog/settings.h"

enum fault {
    FAULT_POWER_CUT = 1,
    FAULT_PROCESS_KILL = 2,
    FAULT_RESTART = 4, /* A clean stop. */
    FAULT_FAILED_CALLS = 8,
    FAULT_FULL_DISK = 16,
    FAULT_NETWORK = 32, /* Connections drop, and requests come late. */
    FAULT_CLOCK_JUMP = 64,
    FAULT_BUCKET = 128,
    FAULT_ALL = 255,
};

struct plan {
    uint64_t seed;
    enum durability durability;
    unsigned faults; /* Bits of enum fault. */
    bool has_bucket;
    int episode_count;
    int episode_ms_max;
    uint64_t failing_call;     /* If not 0, this disk call fails. */
    uint64_t crashing_call;    /* If not 0, the power is cut at this disk call. */
    const char *unsynced_path; /* As in struct sim_faults. These two break the disk's promise. */
    const char *unsynced_dir;
    bool damages_a_byte; /* Before the last start. */
};

/* What happened, so that a test can tell that a run was not empty. */
#define TALLIES(each)                                                                              \
    each(boots) each(crashes_in_recovery) each(halts) each(lost_ends) each(acknowledged_batches)   \
        each(refused_batches) each(repeated_batches) each(records_read) each(session_fetches)      \
            each(topics_deleted) each(trims) each(expiries) each(cuts) each(commits)               \
                each(generations) each(committed_transactions) each(aborted_records)               \
                    each(partitions_granted) each(compacted_records) each(compacted_tombstones)    \
                        each(full_disks) each(bucket_reads) each(bucket_failures) each(rewinds)    \
                            each(purges) each(forks) each(snapshots_reread)                        \
                                each(snapshot_transactions)

struct tallies {
#define TALLY_FIELD(name) uint64_t name;
    TALLIES(TALLY_FIELD)
};

struct outcome {
    char violation[1024];    /* The first broken promise, or empty. */
    bool is_damage_reported; /* Then the violation is only the broker's report. */
    uint32_t trace;          /* A hash of every reply and its time. */
    uint64_t call_count;     /* Of the disk, until the faults stopped. */
    struct tallies tallies;
};

/* Picks the durability and some of the faults. */
struct plan plan_from_seed(uint64_t seed);

/* With SIM_TRACE=1 in the environment, it logs each request and fault. */
struct outcome simulation_run(const struct plan *plan);
