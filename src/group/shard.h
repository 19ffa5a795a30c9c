/* The groups of one partition of __consumer_offsets, as a state machine without I/O. One thread at
 * a time may use it.
 *
 * S1: A step changes the state at once, and gives the records that say the same. Nothing is rolled
 *     back: the driver holds each answer until the records that it waits for are durable.
 * S2: Replaying those records, compacted or not, gives the same offsets, the same consumer groups,
 *     and each classic group as it last was when Stable or Empty.
 * S3: An offset carries its topic's id, and counts only while the topic still has that id. */
#pragma once

#include "base/array.h"
#include "base/uuid.h"
#include "group/call.h"
#include "wire/batch_marker.h"

#include <stdatomic.h>

enum {
    GROUP_MEMBER_COUNT_MAX = 10000,   /* With the ids that were handed out and not yet used. */
    GROUP_PROTOCOL_COUNT_MAX = 32,    /* Of one member. */
    GROUP_MEMBER_BYTES_MAX = 2 * MIB, /* One member's names, metadata or subscription. */
    GROUP_BYTES_MAX = 16 * MIB,       /* Of all members; of all assignments; of one commit. */
    GROUP_REGEX_COUNT_MAX = 32,       /* Different ones in a group. Each is run on every topic. */
    GROUP_REPLY_BYTES_MAX = 128 * MIB,
};

#define GROUP_NEVER INT64_MAX

enum group_assignor { ASSIGNOR_UNIFORM, ASSIGNOR_RANGE, ASSIGNOR_UNSET };

/* What the groups of all shards take together. */
struct group_memory {
    int64_t limit_bytes;
    atomic_int_fast64_t used_bytes;
    atomic_size_t group_count;
};

struct group_config {
    int32_t initial_delay_ms;
    int32_t session_timeout_ms_min, session_timeout_ms_max;
    int32_t member_count_max;
    int32_t offset_metadata_bytes_max;
    int64_t retention_ms;
    int64_t sweep_interval_ms;
    int32_t consumer_session_timeout_ms;
    int32_t consumer_heartbeat_interval_ms;
    int32_t consumer_assignment_interval_ms;
    int32_t consumer_member_count_max;
    size_t group_count_max;      /* In all shards. */
    struct group_memory *memory; /* NULL for a lone shard with no limit on bytes. */
    bool has_screens;            /* Calls may have them. See subscription.h. */
};

struct topic_facts {
    struct bytes name;
    struct uuid id;
    int32_t partition_count;
};

struct topic_facts_list {
    struct topic_facts *items;
    size_t count;
};

/* The topics that exist now. Look-ups do not block. `find` borrows the name that it is given, and
 * the others put names in `arena`. */
struct topic_directory {
    bool (*find)(struct topic_directory *directory, struct bytes name, struct topic_facts *out);
    bool (*find_id)(struct topic_directory *directory, struct uuid id, struct arena *arena,
                    struct topic_facts *out);
    struct topic_facts_list (*list)(struct topic_directory *directory, struct arena *arena);
};

enum group_event_kind {
    GROUP_EVENT_CALL,
    GROUP_EVENT_ABANDON, /* The client of `call` has gone. */
    GROUP_EVENT_TIMER,
    GROUP_EVENT_LOADED, /* After the last replay. Starts the members' timeouts. */
    GROUP_EVENT_TOPIC_DELETED,
    GROUP_EVENT_MARKER, /* The log has taken `marker`. */
    GROUP_EVENT_RESTORE,
    GROUP_EVENT_RESIGN, /* Another broker takes over. Answers every call that is held. */
};

struct group_event {
    enum group_event_kind kind;
    int64_t now_ms;
    int64_t wall_ms;
    uint64_t topics_version; /* Changes after any topic does. */
    struct uuid random;      /* For a join or a consumer heartbeat that has no member id. */
    struct group_call *call;
    const struct marker *marker;
    const struct offsets_restore *restore;
};

/* Zero it before a step. */
struct group_actions {
    struct writer batches;   /* To append, in order. Each must be kept or lost as a whole. */
    bool has_member_records; /* What GROUP_WAIT_MEMBERS waits for. */
    struct list answered;    /* Of group_call. */
};

/* The counters only grow. */
struct shard_stats {
    size_t group_count, member_count, offset_count, pending_offset_count;
    uint64_t rebalance_total, commit_total, expired_member_total, removed_offset_total;
};

struct shard;

/* Both outlive the shard. */
struct shard *shard_new(const struct group_config *config, struct topic_directory *directory);
void shard_free(struct shard *shard); /* No call may be held. */

/* Applies a stored batch. Fails with ERR_DAMAGED or ERR_UNSUPPORTED if a record cannot be read. */
MUST_USE bool shard_replay(struct shard *shard, struct bytes batch,
                           const struct batch_header *header, struct error *err);

void shard_step(struct shard *shard, const struct group_event *event, struct group_actions *out);

/* When the next GROUP_EVENT_TIMER is due, or GROUP_NEVER. */
int64_t shard_due_ms(const struct shard *shard);

struct shard_stats shard_stats(const struct shard *shard);

/* Kafka's choice of partition: Java's hash of the id as a string. */
int32_t shard_index_of(struct bytes group_id, int32_t shard_count);
