/* The state inside a shard: its groups and their members. Private to this folder.
 *
 * One struct serves both protocols, so a group changes type in place and keeps its offsets. */
#pragma once

#include "base/map.h"
#include "group/names.h"
#include "group/offset_table.h"
#include "group/partition_set.h"
#include "group/shard.h"
#include "wire/batch_builder.h"
#include "wire/messages.h"

#define CONSUMER_PROTOCOL_TYPE BYTES_LITERAL("consumer")

enum group_type { GROUP_CLASSIC, GROUP_CONSUMER };
enum classic_state { CLASSIC_EMPTY, CLASSIC_PREPARING, CLASSIC_COMPLETING, CLASSIC_STABLE };

/* How far a member of a consumer group is from its target. The numbers are stored. */
enum progress {
    PROGRESS_STABLE = 0,
    PROGRESS_REVOKING = 1, /* It has yet to report some partitions gone. */
    PROGRESS_WAITING = 2,  /* Others have yet to release some of its target. */
};

enum { EPOCH_JOIN = 0, EPOCH_LEAVE = -1, EPOCH_AWAY = -2 };

struct protocols {
    struct join_group_request_protocol *items;
    size_t count;
};

/* Existing topics, sorted by id. Their names are left null. */
struct topic_set {
    ARRAY_FIELDS(struct topic_facts);
};

/* What a regex matches of the topics that one screen shows. */
struct screened_matches {
    struct topic_set topics;
    bool is_known; /* False for a member that was replayed, until its next heartbeat. */
    uint64_t stamp, topics_version;
};

/* A member owns all that it points to, apart from `held`. */
struct member {
    struct bytes id;
    struct bytes instance_id; /* Null unless it is static. */
    struct bytes client_id, client_host;
    struct protocols protocols; /* Empty unless it speaks the classic protocol. */
    int32_t session_timeout_ms, rebalance_timeout_ms;
    int64_t expires_ms;
    UT_hash_handle hh, instance_hh;

    /* In a classic group. */
    struct bytes assignment;
    struct group_call *held; /* Its join while the group prepares, its sync while it completes. */
    bool has_joined;         /* In this rebalance. */
    bool owes_sync;

    /* In a consumer group. */
    enum progress progress;
    enum group_assignor assignor;
    int32_t epoch, previous_epoch;
    int64_t deadline_ms; /* To revoke, or for a classic member to join or sync. 0 for none. */
    struct bytes rack_id, regex;
    struct names topic_names; /* Sorted. */
    struct topic_set topics;  /* What the names and the regex come to. */
    struct screened_matches screened;
    struct partition_set target, assigned, revoking;
};

/* An id that was handed out with MEMBER_ID_REQUIRED. */
struct invitation {
    struct bytes id;
    int64_t expires_ms;
    UT_hash_handle hh;
};

struct classic_group {
    enum classic_state state;
    int32_t generation;
    struct bytes protocol_type, protocol; /* Null until known. */
    struct member *leader;
    struct invitation *invitations;
    int64_t state_wall_ms;
    int64_t deadline_ms; /* For joins while it prepares, and then for syncs. 0 for none. */
    int64_t delay_left_ms;
    bool is_delaying; /* The first rebalance waits for more members. */
    bool has_newcomer;
    bool is_stored;
};

struct regex_matches {
    struct bytes regex;
    struct topic_set topics;
    uint64_t stamp, topics_version; /* Of the screen and the topics that it was matched with. */
};

/* G1: No partition is in the `assigned` or `revoking` of two members. `owned` is their union. */
struct consumer_group {
    int32_t epoch, target_epoch;
    int64_t topics_hash;
    uint64_t topics_version; /* That the members' `topics` and `matches` rest on. */
    int64_t next_resolve_ms, next_target_ms;
    struct partition_set owned;
    ARRAY(struct regex_matches) matches;
};

struct group {
    struct bytes id;
    enum group_type type; /* The other type's struct is zero. */
    struct classic_group classic;
    struct consumer_group consumer;
    struct member *members, *instances;
    struct offset_table offsets;
    struct list pendings;
    size_t counted_member_bytes, counted_offset_bytes; /* See memory.h. */
    int64_t due_ms; /* While `timer_link` is listed. No timeout in the group ends before it. */
    struct link timer_link;
    UT_hash_handle hh;
};

/* What one open transaction has committed for one group. */
struct pending {
    struct group *group;
    struct open_txn *txn;
    struct offset_table offsets;
    struct link group_link, txn_link;
};

struct open_txn {
    int64_t producer_id;
    struct list pendings;
    UT_hash_handle hh;
};

struct shard {
    const struct group_config *config;
    struct topic_directory *directory;
    struct group *groups;
    struct open_txn *txns;
    struct list timers; /* Of group, by due_ms. */
    int64_t sweep_ms;   /* GROUP_NEVER while there is no group. */
    uint64_t offset_seq;
    struct shard_stats stats;
};

/* One event being handled. */
struct step {
    struct shard *shard;
    const struct group_event *event;
    int64_t now_ms, wall_ms;
    struct group_actions *out;
    struct arena scratch;

    /* For records.c. */
    const struct group_producer *producer; /* If set, the records are transactional. */
    struct batch_builder builder;
    bool has_batch;
    size_t batch_pos;
    struct writer key, value;
};

/* Ends a call, held or not. The driver sends the answer. */
void step_answer(struct step *step, struct group_call *call, enum kafka_error error);

/* Sets the call's error and message, and returns the error. */
PRINTF_LIKE(3)
enum kafka_error call_refuse(struct group_call *call, enum kafka_error error, const char *format,
                             ...);

struct group *group_find(const struct shard *shard, struct bytes id);
struct group *group_add(struct shard *shard, struct bytes id); /* Classic and Empty. */

/* For a call's group that does not exist yet. NULL, with `call->error` set, if max.groups or
 * group.memory.bytes leaves no room for it. */
struct group *group_create(struct step *step, struct group_call *call);

/* Drops the members, none of them held, and starts afresh as `type`. The offsets stay. */
void group_reset(struct shard *shard, struct group *group, enum group_type type);
void group_clear_classic(struct group *group);
void group_clear_consumer(struct group *group);
void group_forget_matches(struct group *group);              /* Of its regexes. */
void group_remove(struct shard *shard, struct group *group); /* It has no pending offsets. */

/* Has its timeouts looked at, at that time or before. */
void group_wake_by(struct shard *shard, struct group *group, int64_t due_ms);

static inline size_t group_member_count(const struct group *group) {
    return HASH_COUNT(group->members);
}

/* A classic group that has lost its members may still be waiting for an invited one. */
static inline bool group_is_empty(const struct group *group) {
    return group->members == NULL && group->classic.state == CLASSIC_EMPTY;
}

/* Whether the limits on bytes let `member`, or a new one if NULL, become this large. */
enum kafka_error group_check_room(const struct shard *shard, const struct group *group,
                                  const struct member *member, size_t new_bytes);

/* What counts towards GROUP_MEMBER_BYTES_MAX. */
size_t member_bytes(const struct member *member);

struct member *member_find(const struct group *group, struct bytes id);
struct member *member_find_instance(const struct group *group, struct bytes instance_id);
struct member *member_add(struct shard *shard, struct group *group, struct bytes id);
void member_remove(struct shard *shard, struct group *group, struct member *member);
void member_rename(struct group *group, struct member *member, struct bytes id);
void member_set_instance(struct group *group, struct member *member, struct bytes instance_id);
void member_set_protocols(struct member *member, struct protocols protocols);
void member_clear_consumer(struct member *member);

/* Checks a request's ids in Kafka's order: FENCED_INSTANCE_ID, then UNKNOWN_MEMBER_ID. */
enum kafka_error member_identify(const struct group *group, struct bytes id,
                                 struct bytes instance_id, struct member **out);

/* Starts its session timeout again. */
void member_touch(struct step *step, struct group *group, struct member *member);

static inline bool member_is_classic(const struct member *member) {
    return member->protocols.count > 0;
}

/* Null if it lacks that protocol. */
struct bytes member_metadata(const struct member *member, struct bytes protocol);

/* The first of `protocols` that all classic members have, or null. */
struct bytes group_common_protocol(const struct group *group, struct protocols protocols);

bool protocols_equal(struct protocols a, struct protocols b);
