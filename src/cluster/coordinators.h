/* Reads and changes what the coordinators on all brokers hold, for history and for operators. These
 * block, and are for a thread that may. */
#pragma once

#include "cluster/peers.h"
#include "group/lag.h"
#include "group/saved.h"
#include "txn/coordinator.h"

struct coordinators {
    struct peers *peers;
    struct store *store;
    struct topics *topics;
    struct groups *groups;
    struct txns *txns;
};

void coordinators_open(struct coordinators *coordinators); /* Once filled in. Does not block. */

/* As in history/reach.h. They wait a while for a coordinator that is moving. */
MUST_USE bool coordinators_save_offsets(struct coordinators *coordinators,
                                        struct snapshot *snapshot, struct error *err);
MUST_USE bool coordinators_restore_offsets(struct coordinators *coordinators,
                                           const struct offsets_restore *restore,
                                           struct error *err);

/* Both give what has this id, or all if that is null. The first is as groups_copy_offsets. */
MUST_USE bool coordinators_copy_offsets(struct coordinators *coordinators, struct bytes id,
                                        struct group_lags *out, struct error *err);
MUST_USE bool coordinators_list_txns(struct coordinators *coordinators, struct bytes id,
                                     struct arena *arena, struct txn_descriptions *out,
                                     struct error *err);
