#include "api/access.h"
#include "api/repeats.h"
#include "api/topic_call.h"
#include "api/topic_handlers.h"
#include "partition/partition.h"
#include "wire/messages.h"

enum { FIRST_VERSION_WITH_IDS = 12 };

static void describe(const struct services *services, struct request *request,
                     const struct topic *topic, struct metadata_response_topic *out) {
    int32_t *node_id = ARENA_NEW(&request->arena, int32_t);
    *node_id = services->settings->node_id;
    out->name = arena_copy(&request->arena, bytes_of(topic->name));
    out->topic_id = topic->id;
    out->is_internal = topic->is_internal;
    out->partitions.count = (size_t)topic->partition_count;
    out->partitions.items =
        metadata_response_partition_array(&request->arena, out->partitions.count);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        out->partitions.items[i] = (struct metadata_response_partition){
            .partition_index = i,
            .leader_id = *node_id,
            .leader_epoch = partition_bounds(topic->partitions[i]).leader_epoch,
            .replica_nodes = {node_id, 1},
            .isr_nodes = {node_id, 1},
        };
    }
}

static void reply(const struct services *services, struct request *request,
                  struct metadata_response *response) {
    const struct metadata_request *body = request->body;
    struct metadata_response_broker *broker = metadata_response_broker_array(&request->arena, 1);
    broker->node_id = services->settings->node_id;
    broker->host = bytes_of(request->peer->advertised_host);
    broker->port = request->peer->advertised_port;
    broker->rack = bytes_of(services->settings->rack);
    response->brokers.items = broker;
    response->brokers.count = 1;
    response->controller_id = broker->node_id;
    struct uuid_text cluster_id;
    response->cluster_id = bytes_of(uuid_format(store_cluster_id(services->store), &cluster_id));
    if (body->include_cluster_authorized_operations) {
        response->cluster_authorized_operations =
            access_operations(request, ACL_CLUSTER, ACL_CLUSTER_NAME);
    }
    ARRAY_EACH(topic, &response->topics) {
        (void)request_count_error(request, topic->error_code);
        if (body->include_topic_authorized_operations &&
            topic->error_code != KAFKA_UNKNOWN_TOPIC_ID &&
            topic->error_code != KAFKA_TOPIC_AUTHORIZATION_FAILED) {
            topic->topic_authorized_operations = access_operations(request, ACL_TOPIC, topic->name);
        }
    }
    request_reply(request, response);
}

static void describe_all(const struct services *services, struct request *request,
                         struct metadata_response *response) {
    AUTO(topic_list) all = access_topics(services, request);
    response->topics.items = metadata_response_topic_array(&request->arena, all.count);
    ARRAY_EACH(topic, &all) {
        describe(services, request, *topic, &response->topics.items[response->topics.count++]);
    }
}

/* A creation checks the permission, and then the name. */
static bool may_create(const struct services *services, const struct request *request) {
    const struct metadata_request *body = request->body;
    return body->allow_auto_topic_creation && services->settings->can_auto_create_topics;
}

static enum kafka_error describe_asked(const struct services *services, struct request *request,
                                       const struct metadata_request_topic *asked,
                                       struct metadata_response_topic *out) {
    bool is_by_id = !uuid_is_zero(asked->topic_id) || bytes_is_null(asked->name);
    out->name = asked->name;
    out->topic_id = asked->topic_id;
    if (is_by_id && request->version < FIRST_VERSION_WITH_IDS) return KAFKA_INVALID_REQUEST;
    struct found_topic found = is_by_id ? access_topic_id(services, request, asked->topic_id)
                                        : access_topic(services, request, asked->name);
    if (is_by_id) out->name = (struct bytes){0};
    if (found.topic != NULL) describe(services, request, found.topic, out);
    struct error err;
    bool is_invalid = found.error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
                      !may_create(services, request) && !topic_name_check(asked->name, &err);
    return is_invalid ? KAFKA_INVALID_TOPIC_EXCEPTION : found.error;
}

static int compare_asked(const void *left, const void *right) {
    const struct metadata_request_topic *a = left;
    const struct metadata_request_topic *b = right;
    int order = memcmp(&a->topic_id, &b->topic_id, sizeof a->topic_id);
    return order != 0 || !uuid_is_zero(a->topic_id) ? order : bytes_compare(a->name, b->name);
}

static void reply_with_created(struct topic_call *call) {
    struct metadata_response *response = call->context;
    const struct topic_change *change = call->changes.items;
    ARRAY_EACH(topic, &response->topics) {
        if (topic->error_code != KAFKA_UNKNOWN_TOPIC_OR_PARTITION) continue;
        topic->error_code = (int16_t)change->error;
        if (change->topic != NULL) describe(call->services, call->request, change->topic, topic);
        change++;
    }
    reply(call->services, call->request, response);
}

void handle_metadata(const struct services *services, struct request *request) {
    const struct metadata_request *body = request->body;
    struct metadata_response *response = ARENA_NEW(&request->arena, struct metadata_response);
    metadata_response_init(response);
    if (body->topics.is_null || (request->version == 0 && body->topics.count == 0)) {
        describe_all(services, request, response);
        reply(services, request, response);
        return;
    }
    const enum repeat *repeats = REPEATS_IN(&request->arena, body->topics, compare_asked);
    response->topics.items = metadata_response_topic_array(&request->arena, body->topics.count);
    size_t missing_count = 0;
    for (size_t i = 0; i < body->topics.count; i++) {
        if (repeats[i] == REPEAT_LATER) continue;
        struct metadata_response_topic *out = &response->topics.items[response->topics.count++];
        out->error_code = (int16_t)describe_asked(services, request, &body->topics.items[i], out);
        missing_count += out->error_code == KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    }
    if (missing_count == 0 || !may_create(services, request)) {
        reply(services, request, response);
        return;
    }
    struct topic_call *call = topic_call_new(services, request, missing_count);
    call->context = response;
    ARRAY_EACH(topic, &response->topics) {
        if (topic->error_code == KAFKA_UNKNOWN_TOPIC_OR_PARTITION) {
            topic_call_add(call, TOPIC_ENSURE, topic->name);
        }
    }
    topic_call_submit(call, reply_with_created);
}
