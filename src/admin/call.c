#include "admin/call.h"

#include "auth/audit.h"
#include "os/socket.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES_MAX = 2048 };

static const struct {
    int status;
    const char *code;
} faults[] = {
    [FAULT_INVALID] = {400, "invalid"},
    [FAULT_LOGIN_REQUIRED] = {401, "login_required"},
    [FAULT_DENIED] = {403, "denied"},
    [FAULT_NOT_FOUND] = {404, "not_found"},
    [FAULT_METHOD] = {405, "method_not_allowed"},
    [FAULT_EXISTS] = {409, "exists"},
    [FAULT_CONFLICT] = {409, "conflict"},
    [FAULT_TOO_LARGE] = {413, "too_large"},
    [FAULT_MEDIA_TYPE] = {415, "unsupported_media_type"},
    [FAULT_LIMIT] = {422, "limit"},
    [FAULT_THROTTLED] = {429, "throttled"},
    [FAULT_DISABLED] = {409, "disabled"},
    [FAULT_STORAGE] = {507, "storage"},
    [FAULT_UNAVAILABLE] = {503, "unavailable"},
    [FAULT_INTERNAL] = {500, "internal"},
};

void admin_call_deinit(struct admin_call *call) {
    json_decref(TAKE(call->query.object));
    json_decref(TAKE(call->body.object));
    json_decref(TAKE(call->reply));
    topic_unref(TAKE(call->topic));
    rights_cleanup(&call->rights);
    writer_deinit(&call->page);
    arena_deinit(&call->arena);
}

bool admin_reply(struct admin_call *call, json_t *reply) {
    CHECK(call->reply == NULL && reply != NULL);
    call->reply = reply;
    return true;
}

static const char *keep(struct admin_call *call, const char *text) {
    return (const char *)arena_copy(&call->arena, bytes_of(text)).data;
}

void admin_note_failure(struct admin_call *call, enum admin_fault fault, const char *field,
                        const char *format, ...) {
    if (call->failure.fault != FAULT_NONE) return;
    char message[MESSAGE_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    call->failure = (struct admin_failure){fault, keep(call, message), keep(call, field)};
}

static enum admin_fault fault_of(enum error_code code) {
    switch (code) {
    case ERR_INVALID: return FAULT_INVALID;
    case ERR_NOT_FOUND: return FAULT_NOT_FOUND;
    case ERR_EXISTS: return FAULT_EXISTS;
    case ERR_CONFLICT:
    case ERR_BUSY: return FAULT_CONFLICT;
    case ERR_LIMIT: return FAULT_LIMIT;
    case ERR_UNSUPPORTED: return FAULT_DISABLED;
    case ERR_NO_SPACE:
    case ERR_IO:
    case ERR_DAMAGED: return FAULT_STORAGE;
    case ERR_DENIED: /* It is the broker that the bucket refuses, not the caller. */
    case ERR_UNAVAILABLE:
    case ERR_WOULD_BLOCK:
    case ERR_PENDING:
    case ERR_STOPPING: return FAULT_UNAVAILABLE;
    case ERR_NONE: break;
    }
    return FAULT_INTERNAL;
}

void admin_note_error(struct admin_call *call, const char *field, const struct error *err) {
    admin_note_failure(call, fault_of(err->code), field, "%s", err->text);
}

void admin_offer(struct admin_call *call, struct nearest_name *nearest, struct bytes name) {
    if (name.size == 0 || name.size > TOPIC_NAME_BYTES_MAX) return;
    nearest_name_offer(nearest, (const char *)arena_copy(&call->arena, name).data);
}

bool admin_suggest(struct admin_call *call, const struct nearest_name *nearest) {
    if (nearest->name == NULL || nearest->distance > nearest->wanted.size / 2 + 1) return false;
    call->failure.suggestion = keep(call, nearest->name);
    call->failure.message = arena_format(&call->arena, "%s. Did you mean %s?",
                                         call->failure.message, QUOTED(bytes_of(nearest->name)));
    return false;
}

int admin_failure_status(const struct admin_failure *failure) {
    return faults[failure->fault].status;
}

json_t *admin_failure_json(const struct admin_failure *failure) {
    json_t *error = REPLY_OBJECT({"code", reply_string(faults[failure->fault].code)},
                                 {"message", reply_string(failure->message)},
                                 {"field", reply_string(failure->field)},
                                 {"suggestion", reply_string(failure->suggestion)});
    return REPLY_OBJECT({"error", error});
}

static int append_json(const char *text, size_t size, void *page) {
    writer_bytes(page, bytes_at(text, size));
    return 0;
}

void admin_call_render(struct admin_call *call) {
    if (call->failure.fault != FAULT_NONE) {
        json_decref(call->reply);
        call->reply = admin_failure_json(&call->failure);
        writer_clear(&call->page);
    }
    if (call->reply == NULL) return;
    CHECK(json_dump_callback(call->reply, append_json, &call->page, JSON_COMPACT) == 0);
    writer_u8(&call->page, '\n');
    json_decref(TAKE(call->reply));
    call->page_type = "application/json";
}

int admin_call_status(const struct admin_call *call) {
    if (call->failure.fault != FAULT_NONE) return admin_failure_status(&call->failure);
    return call->status ?: 200;
}

bool admin_check_input(struct admin_call *call) {
    return input_check(&call->body) && input_check(&call->query);
}

bool admin_check_running(struct admin_call *call) {
    return !*call->is_stopping ||
           admin_fail(call, FAULT_UNAVAILABLE, NULL, "the broker is starting or stopping");
}

bool admin_may(const struct admin_call *call, enum acl_operation operation,
               enum acl_resource resource, struct bytes name) {
    return rights_allow(&call->rights, operation, resource, name);
}

bool admin_require(struct admin_call *call, enum acl_operation operation,
                   enum acl_resource resource, struct bytes name) {
    if (rights_require(&call->rights, operation, resource, name)) return true;
    return admin_fail(call, FAULT_DENIED, NULL, "%s needs an ACL that allows %s on %s %s",
                      QUOTED(bytes_of(call->rights.requester.principal)),
                      acl_operation_names[operation], acl_resource_names[resource], QUOTED(name));
}

void admin_audit(const struct admin_call *call, enum acl_resource resource, struct bytes name,
                 const char *detail) {
    if (call->is_dry_run) return;
    audit_change(call->services->audit, &call->rights.requester,
                 (struct audit_event){.resource = resource, .name = name, .detail = detail});
}

struct topic *admin_find_topic(struct admin_call *call, const char *field, struct bytes name) {
    struct topic *topic = topics_find(call->services->topics, name);
    if (topic != NULL) return topic;
    admin_note_failure(call, FAULT_NOT_FOUND, field, "topic %s does not exist", QUOTED(name));
    AUTO(topic_list) topics = topics_list(call->services->topics);
    struct nearest_name nearest = {name};
    ARRAY_EACH(each, &topics) {
        if (admin_may(call, ACL_DESCRIBE, ACL_TOPIC, bytes_of((*each)->name))) {
            nearest_name_offer(&nearest, (*each)->name);
        }
    }
    admin_suggest(call, &nearest);
    return NULL;
}

bool admin_check_partition(struct admin_call *call, const char *field, const struct topic *topic,
                           int64_t index) {
    if (index >= 0 && index < topic->partition_count) return true;
    return admin_fail(call, FAULT_NOT_FOUND, field,
                      "topic %s has no partition %" PRId64 ", only 0 to %d", topic->name, index,
                      topic->partition_count - 1);
}

bool admin_choose_partitions(struct admin_call *call, const struct topic *topic,
                             struct input_numbers chosen, struct input_numbers *out) {
    bool *is_chosen = ARENA_ARRAY(&call->arena, bool, (size_t)topic->partition_count);
    ARRAY_EACH(index, &chosen) {
        if (!admin_check_partition(call, "partitions", topic, *index)) return false;
        is_chosen[*index] = true;
    }
    *out =
        (struct input_numbers){ARENA_ARRAY(&call->arena, int32_t, (size_t)topic->partition_count)};
    for (int32_t index = 0; index < topic->partition_count; index++) {
        if (chosen.count == 0 || is_chosen[index]) out->items[out->count++] = index;
    }
    return true;
}

struct endpoint admin_listener_address(const struct admin_call *call, size_t index) {
    struct endpoint address = call->services->settings->listeners.items[index].advertised;
    if (socket_host_is_wildcard(address.host)) address.host = (char *)call->local_host;
    address.port = address.port ?: call->sources->find_port(call->sources->context, index);
    return address;
}
