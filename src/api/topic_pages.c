/* DescribeTopicPartitions: topics in order of name, a limited number of partitions at a time. */
#include "api/access.h"
#include "api/nodes.h"
#include "api/repeats.h"
#include "api/topic_handlers.h"
#include "partition/partition.h"
#include "wire/messages.h"

#include <stdlib.h>

struct names {
    struct bytes *items;
    size_t count;
};

/* Sorted, and maybe with repeats. */
static struct names list_names(struct request *request, const struct topic_list *all) {
    const struct describe_topic_partitions_request *body = request->body;
    struct names names = {
        ARENA_ARRAY(&request->arena, struct bytes, all->count + body->topics.count)};
    ARRAY_EACH(topic, all) names.items[names.count++] = bytes_of((*topic)->name);
    ARRAY_EACH(asked, &body->topics) names.items[names.count++] = asked->name;
    if (body->topics.count > 1) {
        qsort(names.items, names.count, sizeof *names.items, repeats_compare_names);
    }
    return names;
}

static bool is_cursor_valid(const struct describe_topic_partitions_request *body) {
    if (body->cursor.is_null) return true;
    bool is_listed = body->topics.count == 0;
    ARRAY_EACH(asked, &body->topics) is_listed |= bytes_equal(asked->name, body->cursor.topic_name);
    return is_listed && body->cursor.partition_index >= 0;
}

static void describe(const struct services *services, struct request *request,
                     const struct topic *topic, int32_t start, int32_t end,
                     struct describe_topic_partitions_response_topic *out) {
    out->topic_id = topic->id;
    out->is_internal = topic->is_internal;
    out->partitions.count = (size_t)(end - start);
    out->partitions.items =
        describe_topic_partitions_response_partition_array(&request->arena, out->partitions.count);
    for (int32_t i = start; i < end; i++) {
        struct known_leader leader = nodes_leader(services, request, topic->partitions[i]);
        out->partitions.items[i - start] = (struct describe_topic_partitions_response_partition){
            .partition_index = i,
            .error_code = (int16_t)leader.error,
            .leader_id = leader.id,
            .leader_epoch = leader.epoch,
            .replica_nodes = {leader.replicas.items, leader.replicas.count},
            .isr_nodes = {leader.replicas.items, leader.replicas.count},
        };
    }
}

static enum kafka_error missing_error(struct bytes name) {
    struct error err;
    return topic_name_check(name, &err) ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                                        : KAFKA_INVALID_TOPIC_EXCEPTION;
}

static void fill_page(const struct services *services, struct request *request, struct names names,
                      struct describe_topic_partitions_response *response) {
    const struct describe_topic_partitions_request *body = request->body;
    int32_t room = MAX(
        1, MIN(body->response_partition_limit, services->settings->describe_partition_count_max));
    ARRAY_EACH(name, &names) {
        int order = body->cursor.is_null ? 1 : bytes_compare(*name, body->cursor.topic_name);
        if (order < 0 || (name != names.items && bytes_equal(*name, name[-1]))) continue;
        struct describe_topic_partitions_response_next_cursor next = {.topic_name = *name};
        if (room == 0) {
            response->next_cursor = next;
            return;
        }
        struct found_topic found = access_topic(services, request, *name);
        const struct topic *topic = found.topic;
        if (topic == NULL && body->topics.count == 0) continue;
        struct describe_topic_partitions_response_topic *out =
            &response->topics.items[response->topics.count++];
        out->name = *name;
        if (found.error == KAFKA_TOPIC_AUTHORIZATION_FAILED) {
            out->error_code = (int16_t)request_count_error(request, found.error);
            continue;
        }
        out->topic_authorized_operations = access_operations(request, ACL_TOPIC, *name);
        if (topic == NULL) {
            out->error_code = (int16_t)request_count_error(request, missing_error(*name));
            continue;
        }
        int32_t start = order == 0 ? MIN(body->cursor.partition_index, topic->partition_count) : 0;
        next.partition_index = start + MIN(room, topic->partition_count - start);
        describe(services, request, topic, start, next.partition_index, out);
        room -= next.partition_index - start;
        if (next.partition_index < topic->partition_count) {
            response->next_cursor = next;
            return;
        }
    }
}

void handle_describe_topic_partitions(const struct services *services, struct request *request) {
    const struct describe_topic_partitions_request *body = request->body;
    struct describe_topic_partitions_response response;
    describe_topic_partitions_response_init(&response);
    AUTO(topic_list) all = {0};
    if (body->topics.count == 0) all = access_topics(services, request);
    struct names names = list_names(request, &all);
    response.topics.items =
        describe_topic_partitions_response_topic_array(&request->arena, names.count);
    if (is_cursor_valid(body)) {
        fill_page(services, request, names, &response);
    } else {
        ARRAY_EACH(asked, &body->topics) {
            response.topics.items[response.topics.count].name = asked->name;
            response.topics.items[response.topics.count++].error_code =
                (int16_t)request_count_error(request, KAFKA_INVALID_REQUEST);
        }
    }
    request_reply(request, &response);
}
