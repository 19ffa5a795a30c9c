/* How history reaches the logs and the coordinators: in this process, or in a cluster wherever they
 * are. Unless it says otherwise, each function may block, and is for an urgent worker. */
#pragma once

#include "group/saved.h"
#include "partition/partition.h"
#include "tier/requests.h"

struct groups;
struct txns;

struct drafts {
    ARRAY_FIELDS(struct log_state);
};

void drafts_cleanup(struct drafts *drafts);

struct reach {
    const struct reach_functions *functions;
};

struct reach_functions {
    /* Adds a draft of each, as partition_copy gives it. ERR_NOT_FOUND if one is dropped. */
    bool (*copy)(struct reach *reach, struct partition_list partitions, enum copy_mode mode,
                 struct drafts *out, struct error *err);

    /* Holds new decisions, and waits until no transaction has only some of its markers. Unless it
     * fails, with ERR_UNAVAILABLE, pass the hold to the next, which fails if it has not lasted. */
    bool (*hold_txns)(struct reach *reach, uint64_t *hold, struct error *err);
    bool (*resume_txns)(struct reach *reach, uint64_t hold, struct error *err);

    /* The other two need the first. See group/saved.h. */
    bool (*await_groups)(struct reach *reach, struct error *err);
    bool (*save_offsets)(struct reach *reach, struct snapshot *snapshot, struct error *err);
    bool (*restore_offsets)(struct reach *reach, const struct offsets_restore *restore,
                            struct error *err);

    /* The rest may be NULL. Between the first two, this broker leads the partitions. Call the
     * second even if the first fails. */
    bool (*gather)(struct reach *reach, struct partition_list partitions, struct error *err);
    void (*scatter)(struct reach *reach, struct partition_list partitions);

    /* Makes every partition_replace so far durable, where the journal alone does not. */
    bool (*keep)(struct reach *reach, struct error *err);

    /* In place of tier_erase. Does not block. */
    void (*erase)(struct reach *reach, struct tier_request *request);
};

/* The one of a single broker. `groups` may be NULL if no offsets are asked for. */
struct local_reach {
    struct reach reach;
    struct clock *clock;
    struct groups *groups;
    struct txns *txns;
};

struct local_reach local_reach_of(struct clock *clock, struct groups *groups, struct txns *txns);

/* Borrows them from the topic. */
static inline struct partition_list topic_partitions(const struct topic *topic, int32_t first,
                                                     int32_t end) {
    return (struct partition_list){topic->partitions + first, (size_t)(end - first)};
}
