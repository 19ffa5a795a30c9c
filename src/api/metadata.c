/* Metadata. */
#include "api/access.h"
#include "api/nodes.h"
#include "api/repeats.h"
#include "api/topic_call.h"
#include "api/topic_handlers.h"
#include "partition/partition.h"
#include "wire/messages.h"

#include <stdlib.h>

enum { FIRST_VERSION_WITH_IDS = 12 };

static void describe(const struct services *services, struct request *request,
                     const struct topic *topic, struct metadata_response_topic *out) {
    out->name = arena_copy(&request->arena, bytes_of(topic->name));
    out->topic_id = topic->id;
    out->is_internal = topic->is_internal;
    out->partitions.count = (size_t)topic->partition_count;
    out->partitions.items =
        metadata_response_partition_array(&request->arena, out->partitions.count);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct known_leader leader = nodes_leader(services, request, topic->partitions[i]);
        out->partitions.items[i] = (struct metadata_response_partition){
            .partition_index = i,
            .error_code = (int16_t)leader.error,
            .leader_id = leader.id,
            .leader_epoch = leader.epoch,
            .replica_nodes = {leader.replicas.items, leader.replicas.count},
            .isr_nodes = {leader.replicas.items, leader.replicas.count},
        };
    }
}

/* The leaders were read before the brokers, and one may have left since. A client cannot use a
 * leader whose address it is not told. */
static void drop_unlisted_leaders(struct metadata_response *response, struct arena *arena) {
    size_t count = response->brokers.count;
    int32_t *ids = ARENA_ARRAY(arena, int32_t, count);
    for (size_t i = 0; i < count; i++) ids[i] = response->brokers.items[i].node_id;
    qsort(ids, count, sizeof *ids, repeats_compare_int32);
    ARRAY_EACH(topic, &response->topics) {
        ARRAY_EACH(partition, &topic->partitions) {
            if (bsearch(&partition->leader_id, ids, count, sizeof *ids, repeats_compare_int32)) {
                continue;
            }
            partition->error_code = KAFKA_LEADER_NOT_AVAILABLE;
            partition->leader_id = -1;
            partition->replica_nodes.count = 0;
            partition->isr_nodes.count = 0;
        }
    }
}

static void reply(const struct services *services, struct request *request,
                  struct metadata_response *response) {
    const struct metadata_request *body = request->body;
    struct known_nodes nodes = nodes_list(services, request);
    response->brokers.items = metadata_response_broker_array(&request->arena, nodes.count);
    ARRAY_EACH(node, &nodes) {
        response->brokers.items[response->brokers.count++] =
            (struct metadata_response_broker){node->id, node->host, node->port, node->rack};
    }
    if (services->cluster != NULL) drop_unlisted_leaders(response, &request->arena);
    response->controller_id = nodes.controller_id;
    struct uuid_text cluster_id;
    response->cluster_id = bytes_of(uuid_format(services->cluster_id, &cluster_id));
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
