/* A group shard with a clock, some topics and a log, all in memory. Its group is "g". */
#pragma once

#include "group/shard.h"
#include "support/test.h"
#include "wire/messages.h"

enum { RIG_SESSION_MS = 10000, RIG_REBALANCE_MS = 30000, RIG_RETENTION_MS = 600000 };

struct rig {
    struct group_config config;
    struct topic_directory directory;
    ARRAY(struct topic_facts) topics;
    uint64_t topics_version;
    struct shard *shard;
    struct bytes group_id;
    int64_t now_ms;
    struct prng prng;
    struct arena arena; /* Holds every call. */
    struct list unanswered;
    struct writer log;
    int record_count; /* Written by the last step. */
};

struct asked {
    struct group_call call;
    bool is_answered;
    struct link link;
    union {
        struct join_group_response join;
        struct sync_group_response sync;
        struct leave_group_response leave;
        struct consumer_group_heartbeat_response beat;
        struct offset_commit_response commit;
        struct offset_delete_response removal;
        struct offset_fetch_response_group fetch;
        struct describe_groups_response_group classic;
        struct consumer_group_describe_response_group consumer;
        struct list_groups_response list;
    };
};

/* For cmocka. The rig starts with topic "t" of 4 partitions, and no initial delay. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* A count of 0 deletes it. Neither is announced with an event. */
struct uuid rig_set_topic(struct rig *rig, const char *name, int32_t partition_count);

void rig_step(struct rig *rig, struct group_event event);
void rig_pass(struct rig *rig, int64_t duration_ms); /* Runs each timer when it is due. */

/* Abandons the calls that are held, and loads a new shard from the log. */
void rig_restart(struct rig *rig);

/* Keeps the last record of each key, unless it is a tombstone. The log must hold no transaction. */
void rig_compact(struct rig *rig);

/* rig_ask is the two together. */
struct asked *rig_prepare(struct rig *rig, enum group_call_kind kind, int version,
                          const void *request);
struct asked *rig_run(struct rig *rig, struct asked *asked);
struct asked *rig_ask(struct rig *rig, enum group_call_kind kind, int version, const void *request);

/* Bit i of a mask stands for partition i of "t". */
struct bytes rig_subscription(struct rig *rig, uint32_t owned);
struct bytes rig_assignment(struct rig *rig, uint32_t assigned);
uint32_t rig_read_owned(struct rig *rig, struct bytes subscription);
uint32_t rig_read_assignment(struct rig *rig, struct bytes assignment);
uint32_t rig_read_beat(const struct asked *asked);

/* A consumer of "t" with the one protocol "range". */
struct join_group_request *rig_join_request(struct rig *rig, struct bytes member_id);

/* A heartbeat with every field set, as for a join. */
struct consumer_group_heartbeat_request *rig_beat_request(struct rig *rig, struct bytes member_id,
                                                          int32_t epoch, uint32_t owned);

struct asked *rig_join(struct rig *rig, struct bytes member_id); /* Version 3: no id is needed. */
struct asked *rig_sync(struct rig *rig, const struct asked *join, uint32_t leader_share);
enum kafka_error rig_heartbeat(struct rig *rig, struct bytes member_id, int32_t generation);
enum kafka_error rig_leave(struct rig *rig, struct bytes member_id, const char *instance_id);
struct asked *rig_beat(struct rig *rig, const char *member_id, int32_t epoch, uint32_t owned);

struct offset_commit_request *rig_commit_request(struct rig *rig, const char *topic,
                                                 int32_t partition, int64_t offset);
enum kafka_error rig_commit(struct rig *rig, const struct offset_commit_request *request);
int64_t rig_committed(struct rig *rig, const char *topic, int32_t partition);

/* Of either type of group, or "Dead". */
const char *rig_state(struct rig *rig);

#define assert_answer(request, expected)                                                           \
    do {                                                                                           \
        const struct asked *asked_ = (request);                                                    \
        require(asked_->is_answered);                                                              \
        assert_string_equal(kafka_error_name(asked_->call.error), kafka_error_name(expected));     \
    } while (0)
