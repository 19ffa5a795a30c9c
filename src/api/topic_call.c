#include "api/topic_call.h"

#include "api/access.h"

static void release_changes(void *changes) {
    topic_changes_deinit(changes);
}

struct topic_call *topic_call_new(const struct services *services, struct request *request,
                                  size_t change_count_max) {
    struct topic_call *call = ARENA_NEW(&request->arena, struct topic_call);
    call->services = services;
    call->request = request;
    call->changes.items = ARENA_ARRAY(&request->arena, struct topic_change, change_count_max);
    request_hold(request, release_changes, &call->changes);
    return call;
}

struct topic_change *topic_call_add(struct topic_call *call, enum topic_change_kind kind,
                                    struct bytes name) {
    struct topic_change *change = &call->changes.items[call->changes.count++];
    *change = (struct topic_change){.kind = kind, .name = name};
    return change;
}

void topic_change_refuse(struct topic_change *change, enum kafka_error code, const char *message) {
    if (change->error != KAFKA_NONE) return;
    change->error = code;
    change->message = message;
}

static void come_back(struct task *task) {
    struct topic_call *call = CONTAINER_OF(task, struct topic_call, task);
    access_audit_changes(call->services, call->request, &call->changes);
    call->reply(call);
}

void topic_call_submit(struct topic_call *call, void (*reply)(struct topic_call *call)) {
    call->reply = reply;
    call->task = task_on(call->request->loop, come_back);
    call->changes.done = &call->task;
    access_screen_changes(call->services, call->request, &call->changes);
    topics_change(call->services->topics, &call->changes);
}

int16_t topic_call_error(struct topic_call *call, const struct topic_change *change) {
    return (int16_t)request_count_error(call->request, change->error);
}
