/* Runs a whole broker, or a cluster, on simulated hosts, under clients that check every answer.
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
    FAULT_PAUSE = 256, /* In a cluster. */
    FAULT_ALL = 511,
};

struct plan {
    uint64_t seed;
    enum durability durability;
    unsigned faults; /* Bits of enum fault. */
    bool has_bucket, is_cluster;
    int episode_count;
    uint64_t request_count_min; /* Clients send so many, and half of them amid faults. */
    int episode_ms_max;
    uint64_t failing_call;     /* If not 0, this disk call fails. */
    uint64_t crashing_call;    /* If not 0, the power is cut at this disk call. */
    const char *unsynced_path; /* As in struct sim_faults. These two break the disk's promise. */
    const char *unsynced_dir;
    bool damages_a_byte; /* Before the last start. */
    bool has_no_fence;   /* etcd lets a sealed session write. */
};

/* What happened, so that a test can tell that a run was not empty. */
#define TALLIES(each)                                                                              \
    each(requests) each(power_cuts) each(process_kills) each(clean_stops) each(failed_calls)       \
        each(disk_limits) each(dropped_connections) each(calendar_jumps) each(boots)               \
            each(crashes_in_recovery) each(halts) each(lost_ends) each(acknowledged_batches)       \
                each(refused_batches) each(repeated_batches) each(records_read)                    \
                    each(session_fetches) each(topics_deleted) each(trims) each(expiries)          \
                        each(cuts) each(commits) each(generations) each(committed_transactions)    \
                            each(aborted_records) each(partitions_granted) each(compacted_records) \
                                each(compacted_tombstones) each(full_disks) each(bucket_reads)     \
                                    each(bucket_failures) each(rewinds) each(purges) each(forks)   \
                                        each(snapshots_reread) each(snapshot_transactions)

struct tallies {
#define TALLY_FIELD(name) uint64_t name;
    TALLIES(TALLY_FIELD)
};

#define CLUSTER_TALLIES(each)                                                                      \
    each(kills) each(stops) each(drains) each(pauses) each(cut_links) each(clock_jumps)            \
        each(early_expiries) each(lost_etcd_replies) each(late_etcd_writes)                        \
            each(overtaken_watches) each(lost_peer_replies) each(calls_to_fenced_brokers)          \
                each(joined_extents)

struct cluster_tallies {
    CLUSTER_TALLIES(TALLY_FIELD)
};

struct outcome {
    char violation[1024];    /* The first broken promise, or empty. */
    bool is_damage_reported; /* Then the violation is only the broker's report. */
    uint32_t trace;          /* A hash of every reply and its time. */
    uint64_t call_count;     /* Of the disk, until the faults stopped. */
    struct tallies tallies;
    struct cluster_tallies cluster;
};

/* Picks the durability and some of the faults. */
struct plan plan_from_seed(uint64_t seed);
struct plan cluster_plan_from_seed(uint64_t seed);

/* With SIM_TRACE=1 in the environment, it logs each request and fault. */
struct outcome simulation_run(const struct plan *plan);
struct outcome cluster_simulation_run(const struct plan *plan);
