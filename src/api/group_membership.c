#include "api/access.h"
#include "api/group_handlers.h"
#include "api/group_relay.h"
#include "group/coordinator.h"
#include "wire/messages.h"

enum { KEY_TYPE_GROUP = 0, KEY_TYPE_TRANSACTION = 1 };

struct search {
    const struct services *services;
    struct request *request;
    struct task ready;
};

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
        out.node_id = search->services->settings->node_id;
        out.host = bytes_of(search->request->peer->advertised_host);
        out.port = search->request->peer->advertised_port;
    }
    request_count_error(search->request, out.error_code);
    return out;
}

static void answer_search(struct task *task) {
    const struct search *search = CONTAINER_OF(task, struct search, ready);
    struct request *request = search->request;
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
    } else {
        answer_search(&search->ready);
    }
}

static void prepare_join(struct group_relay *relay, size_t index, struct group_call *call) {
    const struct join_group_request *body = call->request;
    call->group_id = body->group_id;
    ((struct join_group_response *)relay->response)->member_id = body->member_id;
}

static void collect_join(struct group_relay *relay, size_t index, const struct group_call *call) {
    struct join_group_response *response = relay->response;
    response->error_code = group_relay_error(relay, call->error);
    if (call->error != KAFKA_GROUP_AUTHORIZATION_FAILED) return;
    response->member_id = bytes_of("");
    response->protocol_name = bytes_of(NULL);
}

void handle_join_group(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_JOIN, &join_group_response_type, prepare_join,
                                           collect_join};
    group_relay_one(services, request, &plan);
}

static void prepare_sync(struct group_relay *relay, size_t index, struct group_call *call) {
    call->group_id = ((const struct sync_group_request *)call->request)->group_id;
}

static void collect_sync(struct group_relay *relay, size_t index, const struct group_call *call) {
    struct sync_group_response *response = relay->response;
    response->error_code = group_relay_error(relay, call->error);
}

void handle_sync_group(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_SYNC, &sync_group_response_type, prepare_sync,
                                           collect_sync};
    group_relay_one(services, request, &plan);
}

static void prepare_heartbeat(struct group_relay *relay, size_t index, struct group_call *call) {
    call->group_id = ((const struct heartbeat_request *)call->request)->group_id;
}

static void collect_heartbeat(struct group_relay *relay, size_t index,
                              const struct group_call *call) {
    struct heartbeat_response *response = relay->response;
    response->error_code = group_relay_error(relay, call->error);
}

void handle_heartbeat(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_HEARTBEAT, &heartbeat_response_type,
                                           prepare_heartbeat, collect_heartbeat};
    group_relay_one(services, request, &plan);
}

static void prepare_leave(struct group_relay *relay, size_t index, struct group_call *call) {
    struct leave_group_request *body = relay->request->body;
    call->group_id = body->group_id;
    if (call->version >= 3) return;
    body->members.items = leave_group_request_member_array(call->arena, 1);
    body->members.items[0].member_id = body->member_id;
    body->members.count = 1;
}

static void collect_leave(struct group_relay *relay, size_t index, const struct group_call *call) {
    struct leave_group_response *response = relay->response;
    response->error_code = group_relay_error(relay, call->error);
    ARRAY_EACH(member, &response->members) {
        group_relay_error(relay, member->error_code);
        if (call->version < 3) response->error_code = member->error_code;
    }
}

void handle_leave_group(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_LEAVE, &leave_group_response_type,
                                           prepare_leave, collect_leave};
    group_relay_one(services, request, &plan);
}

static void prepare_consumer(struct group_relay *relay, size_t index, struct group_call *call) {
    const struct consumer_group_heartbeat_request *body = call->request;
    call->group_id = body->group_id;
    ARRAY_EACH(name, &body->subscribed_topic_names) {
        if (call->error == KAFKA_NONE) call->error = access_check(relay->request, ACL_TOPIC, *name);
    }
}

static void collect_consumer(struct group_relay *relay, size_t index,
                             const struct group_call *call) {
    struct consumer_group_heartbeat_response *response = relay->response;
    response->error_code = group_relay_error(relay, call->error);
    response->error_message = bytes_of(call->message);
}

void handle_consumer_group_heartbeat(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_CONSUMER_HEARTBEAT,
                                           &consumer_group_heartbeat_response_type,
                                           prepare_consumer, collect_consumer};
    group_relay_one(services, request, &plan);
}
