/* Holds the decisions of every transaction coordinator in the cluster, for a snapshot. A broker
 * ends a hold by itself after some seconds, in case the controller has gone.
 *
 * H1: A hold counts only if every shard was served by the same broker, under the same epoch, when
 *     it began and when it ended. */
#pragma once

#include "cluster/peers.h"
#include "partition/topics.h"

struct txns;

struct holds {
    struct session *session;
    struct peers *peers;
    struct topics *topics; /* These two come with holds_open. */
    struct txns *txns;
    struct job job;

    struct mutex mutex;            /* RANK_BLOB. Guards the fields below. */
    ARRAY(struct granted) granted; /* By this broker. */
    ARRAY(struct hold *) taken;    /* By this broker as the controller. */
    uint64_t taken_count;
};

void holds_init(struct holds *holds, struct peers *peers);
void holds_open(struct holds *holds, struct topics *topics, struct txns *txns);
void holds_stop(struct holds *holds); /* Once no visit is open. Blocks. */
void holds_deinit(struct holds *holds);

/* As `hold_txns` and `resume_txns` in history/reach.h. */
MUST_USE bool holds_take(struct holds *holds, uint64_t *number, struct error *err);
MUST_USE bool holds_release(struct holds *holds, uint64_t number, struct error *err);
