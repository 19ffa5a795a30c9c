/* Looks after the cluster as a whole. Every broker seals the sessions that have lost their lease.
 * The rest is for the oldest open session, the controller: it replays sealed streams, gives logs
 * that have no owner to brokers, has brokers pass logs on, and clears etcd of what is no longer
 * needed. */
#pragma once

#include "cluster/peers.h"
#include "cluster/placement.h"
#include "partition/partition.h"

struct controller {
    struct session *session;
    struct peers *peers;
    struct store *store; /* Fill in these two before the job is requested. */
    struct topics *topics;
    struct job job;
    atomic_bool is_replay_failing;
    atomic_bool is_giving_own; /* It has asked itself to pass logs on. */
    atomic_uint_fast64_t takeover_count, run_count;

    struct list orders; /* These are the job's. */
    int64_t order_due_ms, compaction_due_ms, compacted_revision;
    bool was_in_charge;

    struct mutex mutex;    /* RANK_BLOB. Guards `pinned`. */
    struct log_ids pinned; /* Sorted. One may be there more than once. */
};

void controller_init(struct controller *controller, struct peers *peers);
void controller_stop(struct controller *controller); /* After peers_interrupt. Blocks. */
void controller_deinit(struct controller *controller);

/* As `gather` and `scatter` in history/reach.h. */
MUST_USE bool controller_gather(struct controller *controller, struct partition_list partitions,
                                struct error *err);
void controller_scatter(struct controller *controller, struct partition_list partitions);
