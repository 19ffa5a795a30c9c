/* Committed offsets. Each commit has a higher value than all before it, and the writers of one
 * group and partition take turns, so an OffsetFetch shows which commit is in effect. */
#pragma once

#include "sim/workload/ledger.h"

struct known_commit {
    int64_t value;
    uint64_t stored_at; /* Since when it is known to be stored, or 0. */
    bool is_refused;
    struct known_txn *txn;
    struct known_commit *previous;
};

/* The commits of one group for one partition. */
struct commit_history {
    struct bytes group;
    struct known_partition *partition;
    struct known_commit *last;
    struct commit_history *next;
};

/* Who commits: a member, or with a generation of -1 nobody. */
struct committer {
    struct bytes group;
    int32_t generation;
    struct bytes member_id;
    struct bytes instance_id;
    int version_min; /* Of OffsetCommit. */
};

struct commit_history *commits_first(const struct world *world); /* Or NULL. */

/* `group` must last for the run. */
struct commit_history *commits_find(struct world *world, struct bytes group,
                                    struct known_partition *partition);
struct known_commit *commits_add(struct world *world, struct commit_history *history);

/* Gives the answer for the caller to judge, or KAFKA_NETWORK_EXCEPTION if there was none. */
int commits_send(struct actor *actor, const struct committer *committer,
                 struct known_partition *partition);

/* Fetches the stable offset and checks it. False if there is none to be had just now. */
bool commits_check(struct actor *actor, struct commit_history *history);

void commits_note_loss(struct world *world);
