/* DeleteRecords. */
#include "api/records.h"

#include "api/access.h"
#include "partition/partition.h"
#include "wire/messages.h"

enum { UP_TO_HIGH_WATERMARK = -1 };

struct deletion {
    const struct services *services;
    struct request *request;
    struct delete_records_response response;
    size_t undurable_count;
};

struct trim {
    struct deletion *deletion;
    const struct topic *topic;
    struct partition *partition;
    int64_t old_start;
    struct delete_records_response_partition *answer;
    struct task durable;
};

static void audit_trim(const struct trim *trim) {
    int64_t start = trim->answer->low_watermark;
    if (start <= trim->old_start) return;
    AUTO_FREE char *detail =
        mem_format("deleted offsets %" PRId64 " to %" PRId64 " of partition %" PRId32,
                   trim->old_start, start - 1, trim->answer->partition_index);
    access_audit(trim->deletion->services, trim->deletion->request,
                 (struct audit_event){ACL_TOPIC, bytes_of(trim->topic->name), .detail = detail});
}

static void on_durable(struct task *task) {
    struct trim *trim = CONTAINER_OF(task, struct trim, durable);
    struct deletion *deletion = trim->deletion;
    struct log_bounds bounds = partition_bounds(trim->partition);
    if (partition_is_dropped(trim->partition)) { /* Its bounds may be from before the trim. */
        trim->answer->error_code =
            (int16_t)request_count_error(deletion->request, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    } else if (bounds.is_away) {
        trim->answer->error_code =
            (int16_t)request_count_error(deletion->request, KAFKA_NOT_LEADER_OR_FOLLOWER);
    } else {
        trim->answer->low_watermark = bounds.start;
        audit_trim(trim);
    }
    if (--deletion->undurable_count == 0) request_reply(deletion->request, &deletion->response);
}

static enum kafka_error start_trim(struct deletion *deletion, struct found_topic found,
                                   int64_t offset,
                                   struct delete_records_response_partition *answer) {
    enum kafka_error error = found_partition_error(found, answer->partition_index);
    if (error != KAFKA_NONE) return error;
    const struct topic *topic = found.topic;
    struct partition *partition = topic_partition(topic, answer->partition_index);
    if (topic->is_internal) return KAFKA_INVALID_TOPIC_EXCEPTION;
    if (topic->config.cleanup_policy == CLEANUP_COMPACT) return KAFKA_POLICY_VIOLATION;
    if (offset == UP_TO_HIGH_WATERMARK) offset = partition_bounds(partition).end;
    if (offset < 0) return KAFKA_OFFSET_OUT_OF_RANGE;

    struct trim *trim = ARENA_NEW(&deletion->request->arena, struct trim);
    *trim = (struct trim){deletion,  topic,
                          partition, partition_bounds(partition).start,
                          answer,    task_on(deletion->request->loop, on_durable)};
    error = partition_trim(partition, offset, &trim->durable);
    deletion->undurable_count += error == KAFKA_NONE;
    return error;
}

void handle_delete_records(const struct services *services, struct request *request) {
    const struct delete_records_request *body = request->body;
    struct arena *arena = &request->arena;
    size_t count = 0;
    ARRAY_EACH(topic, &body->topics) count += topic->partitions.count;
    if (!records_check_count(services, request, count)) return;

    struct deletion *deletion = ARENA_NEW(arena, struct deletion);
    struct delete_records_response *response = &deletion->response;
    deletion->services = services;
    deletion->request = request;
    delete_records_response_init(response);
    response->topics.items = delete_records_response_topic_array(arena, body->topics.count);
    ARRAY_EACH(sent, &body->topics) {
        struct found_topic found = access_topic(services, request, sent->name);
        struct delete_records_response_topic *out =
            &response->topics.items[response->topics.count++];
        out->name = sent->name;
        out->partitions.items =
            delete_records_response_partition_array(arena, sent->partitions.count);
        ARRAY_EACH(asked, &sent->partitions) {
            struct delete_records_response_partition *answer =
                &out->partitions.items[out->partitions.count++];
            answer->partition_index = asked->partition_index;
            answer->low_watermark = -1;
            enum kafka_error error = start_trim(deletion, found, asked->offset, answer);
            answer->error_code = (int16_t)request_count_error(request, error);
        }
    }
    if (deletion->undurable_count == 0) request_reply(request, response);
}
