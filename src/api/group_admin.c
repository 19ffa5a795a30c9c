/* The requests that describe, list and delete groups. */
#include "api/access.h"
#include "api/group_handlers.h"
#include "api/group_relay.h"
#include "group/coordinator.h"
#include "wire/messages.h"

static void prepare_describe(struct group_relay *relay, size_t index, struct group_call *call) {
    call->group_id = ((const struct describe_groups_request *)call->request)->groups.items[index];
    call->response = &((struct describe_groups_response *)relay->response)->groups.items[index];
}

static void collect_describe(struct group_relay *relay, size_t index,
                             const struct group_call *call) {
    const struct describe_groups_request *body = call->request;
    struct describe_groups_response_group *group = call->response;
    group->group_id = call->group_id;
    group->error_code = group_relay_error(relay, call->error);
    group->error_message = bytes_of(call->message);
    if (body->include_authorized_operations && call->error == KAFKA_NONE) {
        group->authorized_operations = access_operations(relay->request, ACL_GROUP, call->group_id);
    }
}

void handle_describe_groups(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_DESCRIBE, &describe_groups_response_type,
                                           prepare_describe, collect_describe};
    const struct describe_groups_request *body = request->body;
    size_t count = body->groups.count;
    struct group_relay *relay = group_relay_new(services, request, &plan, count);
    if (relay == NULL) return;
    relay->repeats = REPEATS_IN(&request->arena, body->groups, repeats_compare_names);
    struct describe_groups_response *response = relay->response;
    response->groups.items = describe_groups_response_group_array(&request->arena, count);
    response->groups.count = count;
    group_relay_start(relay);
}

static void prepare_consumer(struct group_relay *relay, size_t index, struct group_call *call) {
    const struct consumer_group_describe_request *body = call->request;
    struct consumer_group_describe_response *response = relay->response;
    call->group_id = body->group_ids.items[index];
    call->response = &response->groups.items[index];
}

static bool may_show(const struct request *request,
                     const struct consumer_group_describe_response_group *group) {
    ARRAY_EACH(member, &group->members) {
        ARRAY_EACH(topic, &member->assignment.topic_partitions) {
            if (access_check(request, ACL_TOPIC, topic->topic_name) != KAFKA_NONE) return false;
        }
        ARRAY_EACH(topic, &member->target_assignment.topic_partitions) {
            if (access_check(request, ACL_TOPIC, topic->topic_name) != KAFKA_NONE) return false;
        }
    }
    return true;
}

static void collect_consumer(struct group_relay *relay, size_t index,
                             const struct group_call *call) {
    const struct consumer_group_describe_request *body = call->request;
    struct consumer_group_describe_response_group *group = call->response;
    if (!may_show(relay->request, group)) {
        consumer_group_describe_response_group_init(group);
        group->group_id = call->group_id;
        group->error_code = group_relay_error(relay, KAFKA_TOPIC_AUTHORIZATION_FAILED);
        group->error_message = BYTES_LITERAL("The group reads a topic that the ACLs hide.");
        return;
    }
    group->group_id = call->group_id;
    group->error_code = group_relay_error(relay, call->error);
    group->error_message = bytes_of(call->message);
    if (body->include_authorized_operations && call->error == KAFKA_NONE) {
        group->authorized_operations = access_operations(relay->request, ACL_GROUP, call->group_id);
    }
}

void handle_consumer_group_describe(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_CONSUMER_DESCRIBE,
                                           &consumer_group_describe_response_type, prepare_consumer,
                                           collect_consumer};
    const struct consumer_group_describe_request *body = request->body;
    size_t count = body->group_ids.count;
    struct group_relay *relay = group_relay_new(services, request, &plan, count);
    if (relay == NULL) return;
    relay->repeats = REPEATS_IN(&request->arena, body->group_ids, repeats_compare_names);
    struct consumer_group_describe_response *response = relay->response;
    response->groups.items = consumer_group_describe_response_group_array(&request->arena, count);
    response->groups.count = count;
    group_relay_start(relay);
}

struct listing {
    ARRAY_FIELDS(struct list_groups_response_group);
};

static void free_listing(void *context) {
    ARRAY_DEINIT((struct listing *)context);
}

static void prepare_list(struct group_relay *relay, size_t index, struct group_call *call) {
    call->response = ARENA_NEW(call->arena, struct list_groups_response);
}

static void collect_list(struct group_relay *relay, size_t index, const struct group_call *call) {
    const struct list_groups_response *part = call->response;
    struct list_groups_response *response = relay->response;
    struct listing *listing = relay->context;
    if (response->error_code == KAFKA_NONE) {
        response->error_code = group_relay_error(relay, call->error);
    }
    ARRAY_EACH(group, &part->groups) {
        if (access_shows(relay->request, ACL_GROUP, group->group_id)) *ARRAY_PUSH(listing) = *group;
    }
    response->groups.items = listing->items;
    response->groups.count = response->error_code == KAFKA_NONE ? listing->count : 0;
}

void handle_list_groups(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_LIST, &list_groups_response_type,
                                           prepare_list, collect_list};
    struct group_relay *relay = group_relay_new(services, request, &plan, 0);
    if (!groups_have_topic(services->groups)) {
        request_reply(request, relay->response); /* Looking does not create the topic. */
        return;
    }
    relay->context = ARENA_NEW(&request->arena, struct listing);
    request_hold(request, free_listing, relay->context);
    group_relay_start(relay);
}

static void prepare_delete(struct group_relay *relay, size_t index, struct group_call *call) {
    const struct delete_groups_request *body = call->request;
    call->group_id = body->groups_names.items[index];
}

static void collect_delete(struct group_relay *relay, size_t index, const struct group_call *call) {
    struct delete_groups_response *response = relay->response;
    response->results.items[index] = (struct delete_groups_response_result){
        call->group_id, group_relay_error(relay, call->error), bytes_of(call->message)};
    if (call->error != KAFKA_NONE) return;
    access_audit(
        relay->services, relay->request,
        (struct audit_event){ACL_GROUP, call->group_id, .detail = "deleted, with its offsets"});
}

void handle_delete_groups(const struct services *services, struct request *request) {
    static const struct group_plan plan = {GROUP_CALL_DELETE, &delete_groups_response_type,
                                           prepare_delete, collect_delete};
    size_t count = ((const struct delete_groups_request *)request->body)->groups_names.count;
    struct group_relay *relay = group_relay_new(services, request, &plan, count);
    if (relay == NULL) return;
    struct delete_groups_response *response = relay->response;
    response->results.items = delete_groups_response_result_array(&request->arena, count);
    response->results.count = count;
    group_relay_start(relay);
}
