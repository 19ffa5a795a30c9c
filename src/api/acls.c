/* DescribeAcls, CreateAcls and DeleteAcls. */
#include "api/access.h"
#include "api/access_handlers.h"
#include "api/refusals.h"
#include "wire/messages.h"

struct acl_call {
    const struct services *services;
    struct request *request;
    struct task task;
    struct describe_acls_response listing;
    struct acl_changes changes;
};

static struct acl_call *call_new(const struct services *services, struct request *request) {
    struct acl_call *call = ARENA_NEW(&request->arena, struct acl_call);
    call->services = services;
    call->request = request;
    return call;
}

/* The three requests have the same fields under other names. */
#define ACL_OF(sent, resource, pattern, name, principal, host)                                     \
    ((struct acl){(uint8_t)(sent)->resource, (uint8_t)(sent)->pattern, (sent)->name,               \
                  (sent)->principal, (sent)->host, (uint8_t)(sent)->operation,                     \
                  (uint8_t)(sent)->permission_type})
#define FILTER_OF(sent)                                                                            \
    ACL_OF(sent, resource_type_filter, pattern_type_filter, resource_name_filter,                  \
           principal_filter, host_filter)

static void group_by_resource(struct acls acls, struct arena *arena,
                              struct describe_acls_response *out) {
    struct describe_acls_response_acl *next = describe_acls_response_acl_array(arena, acls.count);
    out->resources.items = describe_acls_response_resource_array(arena, acls.count);
    ARRAY_EACH(acl, &acls) {
        if (acl == acls.items || acl->resource != acl[-1].resource ||
            acl->pattern != acl[-1].pattern || !bytes_equal(acl->name, acl[-1].name)) {
            out->resources.items[out->resources.count++] = (struct describe_acls_response_resource){
                (int8_t)acl->resource, acl->name, (int8_t)acl->pattern, {next}};
        }
        *next++ = (struct describe_acls_response_acl){
            acl->principal, acl->host, (int8_t)acl->operation, (int8_t)acl->permission};
        out->resources.items[out->resources.count - 1].acls.count++;
    }
}

static void reply_listed(struct task *task) {
    struct acl_call *call = CONTAINER_OF(task, struct acl_call, task);
    request_reply(call->request, &call->listing);
}

static void list_on_worker(struct task *task) {
    struct acl_call *call = CONTAINER_OF(task, struct acl_call, task);
    struct request *request = call->request;
    struct acl filter = FILTER_OF((const struct describe_acls_request *)request->body);
    struct error err;
    describe_acls_response_init(&call->listing);
    if (acl_check_filter(&filter, &err)) {
        group_by_resource(authorizer_list(call->services->authorizer, &filter, &request->arena),
                          &request->arena, &call->listing);
    } else {
        call->listing.error_code = (int16_t)request_count_error(request, KAFKA_INVALID_REQUEST);
        call->listing.error_message = arena_copy(&request->arena, bytes_of(err.text));
    }
    call->task = task_on(request->loop, reply_listed);
    executor_post(call->services->host.executor, &call->task);
}

void handle_describe_acls(const struct services *services, struct request *request) {
    if (services->authorizer == NULL) {
        refuse_describe_acls(services, request, KAFKA_SECURITY_DISABLED);
        return;
    }
    struct acl_call *call = call_new(services, request);
    call->task = task_on(TASK_ON_WORKER, list_on_worker);
    executor_post(services->host.executor, &call->task);
}

/* NULL if the request has been refused. */
static struct acl_changes *begin_changes(const struct services *services, struct request *request,
                                         size_t count, void (*reply)(struct task *task)) {
    if (services->authorizer == NULL || count > ACCESS_CHANGE_COUNT_MAX) {
        request->route->refuse(services, request,
                               services->authorizer ? KAFKA_POLICY_VIOLATION
                                                    : KAFKA_SECURITY_DISABLED);
        return NULL;
    }
    struct acl_call *call = call_new(services, request);
    call->task = task_on(request->loop, reply);
    call->changes = (struct acl_changes){
        .items = ARENA_ARRAY(&request->arena, struct acl_change, count),
        .requester = access_requester(request),
        .arena = &request->arena,
        .done = &call->task,
    };
    return &call->changes;
}

static void reply_created(struct task *task) {
    struct acl_call *call = CONTAINER_OF(task, struct acl_call, task);
    struct request *request = call->request;
    struct create_acls_response response = {
        .results = {create_acls_response_result_array(&request->arena, call->changes.count)}};
    ARRAY_EACH(change, &call->changes) {
        response.results.items[response.results.count++] = (struct create_acls_response_result){
            (int16_t)request_count_error(request, change->error), bytes_of(change->message)};
    }
    request_reply(request, &response);
}

void handle_create_acls(const struct services *services, struct request *request) {
    const struct create_acls_request *body = request->body;
    struct acl_changes *changes =
        begin_changes(services, request, body->creations.count, reply_created);
    if (changes == NULL) return;
    changes->kind = ACLS_ADD;
    ARRAY_EACH(sent, &body->creations) {
        changes->items[changes->count++].acl =
            ACL_OF(sent, resource_type, resource_pattern_type, resource_name, principal, host);
    }
    authorizer_change(services->authorizer, changes);
}

static void reply_deleted(struct task *task) {
    struct acl_call *call = CONTAINER_OF(task, struct acl_call, task);
    struct request *request = call->request;
    struct delete_acls_response response = {
        .filter_results = {
            delete_acls_response_filter_result_array(&request->arena, call->changes.count)}};
    ARRAY_EACH(change, &call->changes) {
        struct delete_acls_response_filter_result result = {
            (int16_t)request_count_error(request, change->error),
            bytes_of(change->message),
            {delete_acls_response_matching_acl_array(&request->arena, change->removed.count)}};
        ARRAY_EACH(acl, &change->removed) {
            result.matching_acls.items[result.matching_acls.count++] =
                (struct delete_acls_response_matching_acl){
                    .resource_type = (int8_t)acl->resource,
                    .resource_name = acl->name,
                    .pattern_type = (int8_t)acl->pattern,
                    .principal = acl->principal,
                    .host = acl->host,
                    .operation = (int8_t)acl->operation,
                    .permission_type = (int8_t)acl->permission,
                };
        }
        response.filter_results.items[response.filter_results.count++] = result;
    }
    request_reply(request, &response);
}

void handle_delete_acls(const struct services *services, struct request *request) {
    const struct delete_acls_request *body = request->body;
    struct acl_changes *changes =
        begin_changes(services, request, body->filters.count, reply_deleted);
    if (changes == NULL) return;
    changes->kind = ACLS_REMOVE;
    ARRAY_EACH(sent, &body->filters) changes->items[changes->count++].acl = FILTER_OF(sent);
    authorizer_change(services->authorizer, changes);
}
