/* The requests by which a member joins a group, stays and leaves. */
#include "api/access.h"
#include "api/group_handlers.h"
#include "api/group_relay.h"
#include "wire/messages.h"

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
