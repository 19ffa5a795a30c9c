#include "api/group_relay.h"

#include "api/access.h"
#include "group/coordinator.h"

/* Calls in flight at once. They share their waits for the journal. */
enum { WINDOW_CALL_COUNT = 256 };

struct slot {
    struct relay *relay;
    struct group_call call;
    struct task done;
    size_t index;
    int32_t partition;
    bool is_busy;
};

struct relay {
    struct group_relay base;
    const struct group_plan *plan;
    struct bytes client_host;
    const struct topic_screen *screen;
    struct task ready;
    struct slot *slots; /* NULL while it waits for the coordinator. */
    size_t slot_count, busy_count, next_index;
};

static void cancel(void *context) {
    struct relay *relay = context;
    struct groups *groups = relay->base.services->groups;
    if (relay->slots == NULL) groups_stop_waiting(groups, &relay->ready);
    for (size_t i = 0; relay->slots != NULL && i < relay->slot_count; i++) {
        struct slot *slot = &relay->slots[i];
        if (slot->is_busy) groups_abandon(groups, slot->partition, &slot->call);
    }
}

static void finish_call(struct task *task);

static void screen_call(const struct relay *relay, struct slot *slot) {
    struct group_call *call = &slot->call;
    const enum repeat *repeats = relay->base.repeats;
    if (call->kind == GROUP_CALL_LIST) return;
    enum kafka_error denial = access_check(relay->base.request, ACL_GROUP, call->group_id);
    if (denial != KAFKA_NONE) {
        call->error = denial;
    } else if (repeats != NULL && !repeat_is_affordable(repeats[slot->index], call->arena)) {
        call->error = KAFKA_INVALID_REQUEST;
        call->message = "The request names this group more than once.";
    }
}

static void start_call(struct relay *relay, struct slot *slot) {
    struct request *request = relay->base.request;
    struct groups *groups = relay->base.services->groups;
    *slot = (struct slot){
        .relay = relay, .done = task_on(request->loop, finish_call), .index = relay->next_index++};
    slot->call = (struct group_call){
        .kind = relay->plan->kind,
        .version = request->version,
        .client_id = request->client_id,
        .client_host = relay->client_host,
        .screen = relay->screen,
        .request = request->body,
        .response = relay->base.response,
        .arena = &request->arena,
        .done = &slot->done,
    };
    relay->plan->prepare(&relay->base, slot->index, &slot->call);
    screen_call(relay, slot);
    if (slot->call.error == KAFKA_NONE && !groups_is_ready(groups)) {
        slot->call.error = KAFKA_COORDINATOR_NOT_AVAILABLE;
    }
    if (slot->call.error == KAFKA_NONE) {
        slot->partition = relay->plan->kind == GROUP_CALL_LIST
                              ? (int32_t)slot->index
                              : groups_partition_of(groups, slot->call.group_id);
        slot->is_busy = !groups_submit(groups, slot->partition, &slot->call);
    }
    if (relay->plan->submitted != NULL) relay->plan->submitted(&relay->base);
    relay->busy_count += slot->is_busy;
    if (!slot->is_busy) relay->plan->collect(&relay->base, slot->index, &slot->call);
}

static void start_window(struct relay *relay) {
    struct request *request = relay->base.request;
    while (relay->next_index < relay->base.call_count && relay->busy_count < relay->slot_count) {
        start_call(relay, &relay->slots[relay->busy_count]);
    }
    if (relay->busy_count == 0) {
        request_reply(request, relay->base.response);
    } else if (request_is_cancelled(request)) {
        cancel(relay); /* The hook may have had its one call. */
    } else {
        request_on_cancel(request, cancel, relay);
    }
}

static void finish_call(struct task *task) {
    struct slot *slot = CONTAINER_OF(task, struct slot, done);
    struct relay *relay = slot->relay;
    slot->is_busy = false;
    relay->plan->collect(&relay->base, slot->index, &slot->call);
    if (--relay->busy_count == 0) start_window(relay);
}

static void run(struct task *task) {
    struct relay *relay = CONTAINER_OF(task, struct relay, ready);
    struct groups *groups = relay->base.services->groups;
    if (relay->plan->kind == GROUP_CALL_LIST) {
        relay->base.call_count =
            groups_is_ready(groups) ? (size_t)groups_partition_count(groups) : 1;
    }
    relay->slot_count = MIN(MAX(relay->base.call_count, 1), WINDOW_CALL_COUNT);
    relay->slots = ARENA_ARRAY(&relay->base.request->arena, struct slot, relay->slot_count);
    start_window(relay);
}

struct group_relay *group_relay_new(const struct services *services, struct request *request,
                                    const struct group_plan *plan, size_t call_count) {
    if (call_count > GROUP_RELAY_CALL_COUNT_MAX) {
        request_disconnect(request, "it names %zu groups in one request; the limit is %d",
                           call_count, GROUP_RELAY_CALL_COUNT_MAX);
        return NULL;
    }
    struct relay *relay = ARENA_NEW(&request->arena, struct relay);
    relay->base = (struct group_relay){
        .services = services,
        .request = request,
        .response = arena_alloc(&request->arena, 1, plan->response_type->size),
        .call_count = call_count,
    };
    plan->response_type->init(relay->base.response);
    relay->plan = plan;
    relay->screen = access_topic_screen(request);
    relay->ready = task_on(request->loop, run);
    if (plan->kind == GROUP_CALL_JOIN || plan->kind == GROUP_CALL_CONSUMER_HEARTBEAT) {
        /* Tools expect the slash that Java puts before an address. */
        relay->client_host = bytes_of(arena_format(&request->arena, "/%s", request->peer->host));
    }
    return &relay->base;
}

void group_relay_start(struct group_relay *base) {
    struct relay *relay = CONTAINER_OF(base, struct relay, base);
    if (groups_is_ready(base->services->groups)) {
        run(&relay->ready);
        return;
    }
    request_on_cancel(base->request, cancel, relay);
    groups_await(base->services->groups, &relay->ready);
}

void group_relay_one(const struct services *services, struct request *request,
                     const struct group_plan *plan) {
    group_relay_start(group_relay_new(services, request, plan, 1));
}
