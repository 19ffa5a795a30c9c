/* FindCoordinator, for groups and for transactions. */
#include "api/access.h"
#include "api/group_handlers.h"
#include "api/group_relay.h"
#include "api/nodes.h"
#include "group/coordinator.h"
#include "group/shard.h"
#include "txn/coordinator.h"
#include "txn/service.h"
#include "wire/messages.h"

enum { KEY_TYPE_GROUP = 0, KEY_TYPE_TRANSACTION = 1 };

struct search {
    const struct services *services;
    struct request *request;
    struct task ready;
    struct known_nodes nodes;
    struct topic_changes creations; /* In a cluster, of the transactions' topic. */
};

static struct bytes topic_name_for(int key_type) {
    return bytes_of(key_type == KEY_TYPE_GROUP ? TOPIC_CONSUMER_OFFSETS : TOPIC_TRANSACTION_STATE);
}

/* NULL if there is none just now. */
static const struct known_node *find_node(const struct search *search, int key_type,
                                          struct bytes key) {
    const struct services *services = search->services;
    if (services->cluster == NULL) return search->nodes.items;
    AUTO(topic) *topic = access_internal_topic(services, topic_name_for(key_type));
    if (topic == NULL) return NULL;
    int32_t index = key_type == KEY_TYPE_GROUP ? shard_index_of(key, topic->partition_count)
                                               : txn_shard_of(key, topic->partition_count);
    return known_nodes_find(search->nodes,
                            nodes_leader(services, search->request, topic->partitions[index]).id);
}

static struct find_coordinator_response_coordinator find_one(const struct search *search,
                                                             struct bytes key) {
    const struct find_coordinator_request *body = search->request->body;
    struct find_coordinator_response_coordinator out = {.key = key, .node_id = -1, .port = -1};
    enum acl_resource resource =
        body->key_type == KEY_TYPE_GROUP ? ACL_GROUP : ACL_TRANSACTIONAL_ID;
    if (body->key_type != KEY_TYPE_GROUP && body->key_type != KEY_TYPE_TRANSACTION) {
        out.error_code = KAFKA_INVALID_REQUEST;
        out.error_message = bytes_of("Only groups and transactions have coordinators.");
    } else if ((out.error_code = (int16_t)access_check(search->request, resource, key)) !=
               KAFKA_NONE) {
        out.error_message = BYTES_LITERAL(ACCESS_DENIED_MESSAGE);
    } else if (body->key_type == KEY_TYPE_GROUP && !groups_is_ready(search->services->groups) &&
               !groups_have_topic(search->services->groups)) {
        out.error_code = KAFKA_COORDINATOR_NOT_AVAILABLE;
        out.error_message = bytes_of("The offsets topic could not be created.");
    } else {
        const struct known_node *node = find_node(search, body->key_type, key);
        if (node == NULL) {
            out.error_code = KAFKA_COORDINATOR_NOT_AVAILABLE;
        } else {
            out.node_id = node->id;
            out.host = node->host;
            out.port = node->port;
        }
    }
    request_count_error(search->request, out.error_code);
    return out;
}

static void answer_search(struct task *task) {
    struct search *search = CONTAINER_OF(task, struct search, ready);
    struct request *request = search->request;
    topic_changes_deinit(&search->creations);
    search->nodes = nodes_list(search->services, request);
    const struct find_coordinator_request *body = request->body;
    struct find_coordinator_response response;
    find_coordinator_response_init(&response);
    if (request->version < 4) {
        struct find_coordinator_response_coordinator found = find_one(search, body->key);
        response.error_code = found.error_code;
        response.error_message = found.error_message;
        response.node_id = found.node_id;
        response.host = found.host;
        response.port = found.port;
    }
    response.coordinators.items =
        find_coordinator_response_coordinator_array(&request->arena, body->coordinator_keys.count);
    ARRAY_EACH(key, &body->coordinator_keys) {
        response.coordinators.items[response.coordinators.count++] = find_one(search, *key);
    }
    request_reply(request, &response);
}

static bool has_topic(const struct services *services, int key_type) {
    AUTO(topic) *topic = access_internal_topic(services, topic_name_for(key_type));
    return topic != NULL;
}

void handle_find_coordinator(const struct services *services, struct request *request) {
    const struct find_coordinator_request *body = request->body;
    if (body->coordinator_keys.count > GROUP_RELAY_CALL_COUNT_MAX) {
        request_disconnect(request, "it asks for %zu coordinators at once; the limit is %d",
                           body->coordinator_keys.count, GROUP_RELAY_CALL_COUNT_MAX);
        return;
    }
    struct search *search = ARENA_NEW(&request->arena, struct search);
    *search = (struct search){services, request, task_on(request->loop, answer_search)};
    if (body->key_type == KEY_TYPE_GROUP && !groups_have_topic(services->groups)) {
        groups_await(services->groups, &search->ready);
    } else if (body->key_type == KEY_TYPE_TRANSACTION && services->cluster != NULL &&
               !has_topic(services, body->key_type)) {
        search->creations.done = &search->ready;
        txn_service_create_topic(services->txn_service, &request->arena, &search->creations);
    } else {
        answer_search(&search->ready);
    }
}
