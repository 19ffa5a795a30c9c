/* Works out where the logs should be, from the layout and the topics. Topics, group coordinators
 * and transaction coordinators are each spread by themselves. Snapshots are the controller's. */
#pragma once

#include "cluster/layout.h"
#include "partition/topics.h"
#include "store/shared.h"

struct move {
    uint64_t log_id;
    struct owner owner; /* Its session is no member if the log has no owner. */
    uint32_t session;   /* 0 for nobody. */
    bool is_forced;     /* It is not only for balance. */
};

struct moves {
    ARRAY_FIELDS(struct move);
};

static inline void moves_cleanup(struct moves *moves) {
    ARRAY_DEINIT(moves);
}

void log_ids_sort(struct log_ids *ids);

/* `pinned`, which is sorted, are wanted by the controller. It leaves alone the logs of a session
 * that is sealed and not yet replayed. */
struct moves placement_plan(struct layout *layout, struct nodes nodes, struct topics *topics,
                            const struct log_ids *pinned);

/* Those from one session, in the arena. */
struct peer_moves moves_from(const struct moves *moves, uint32_t session, bool is_forced_only,
                             struct arena *arena);
