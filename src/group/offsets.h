/* A group's committed offsets, and those that open transactions hold for it.
 *
 * O1: For each partition the latest record of the log wins, as it does under compaction. So a
 *     transaction's offset never replaces a later commit, and a tombstone drops pending offsets. */
#pragma once

#include "group/group.h"

/* The state, in offsets.c. These four write no record, and serve replay too. */

void offsets_put(struct shard *shard, struct group *group, struct bytes topic,
                 struct offset offset);
void offsets_put_pending(struct shard *shard, struct group *group, int64_t producer_id,
                         struct bytes topic, struct offset offset);
void offsets_remove(struct shard *shard, struct group *group, struct bytes topic,
                    int32_t partition);
void offsets_end_txn(struct shard *shard, const struct marker *marker);

static inline bool offsets_exist(const struct group *group) {
    return group->offsets.count > 0 || group->pendings.count > 0;
}

/* Whether the offset belongs to this topic, and not to a deleted one of the same name. */
bool offset_is_of(const struct offset *offset, const struct topic_facts *topic);
bool offsets_are_pending(const struct group *group, const struct topic_facts *topic,
                         int32_t partition);

/* The topics that a group's members read. */
struct interests {
    bool is_unknown; /* Then any topic may be one. */
    struct names names;
};

struct interests offsets_interests(struct step *step, const struct group *group);
bool interests_include(const struct interests *interests, struct bytes topic);
static inline void interests_cleanup(struct interests *interests) {
    ARRAY_DEINIT(&interests->names);
}

/* These write tombstones. */
void offsets_delete(struct step *step, struct group *group, struct bytes topic, int32_t partition);
void offsets_delete_all(struct step *step, struct group *group);
void offsets_delete_orphans(struct step *step, struct group *group); /* Of deleted topics. */
void offsets_expire(struct step *step, struct group *group);

/* The requests, in offset_calls.c. `group` is NULL if it does not exist. */

enum kafka_error offsets_commit(struct step *step, struct group *group, struct group_call *call);
enum kafka_error offsets_fetch(struct step *step, struct group *group, struct group_call *call);
enum kafka_error offsets_delete_listed(struct step *step, struct group *group,
                                       struct group_call *call);
