#include "api/exchange.h"

#include "api/access.h"
#include "api/forwarding.h"
#include "cluster/cluster.h"
#include "wire/messages.h"

#include <stdarg.h>
#include <stdio.h>

/* Either a function to call, or bytes of a budget. */
struct hold {
    struct hold *next;
    void (*release)(void *context);
    void *context;
    struct budget *budget;
    size_t bytes;
};

static struct exchange *exchange_of(const struct request *request) {
    return CONTAINER_OF(request, struct exchange, request);
}

static const struct host *host_of(const struct exchange_owner *owner) {
    return &owner->dispatcher->services->host;
}

void exchange_owner_wake(struct exchange_owner *owner) {
    if (owner->is_step_posted) return;
    owner->is_step_posted = true;
    executor_post(host_of(owner)->executor, &owner->step);
}

struct exchange *exchange_new(struct exchange_owner *owner, const struct peer *peer,
                              struct chunk *frame) {
    struct exchange *exchange = MEM_NEW(struct exchange);
    exchange->owner = owner;
    struct request *request = &exchange->request;
    request->frame = frame;
    request->peer = peer;
    request->loop = owner->step.place;
    request->received_us = clock_now_us(host_of(owner)->clock);
    exchange->is_bare = owner->gate.phase == LOGIN_AWAITS_BARE_TOKEN;
    if (exchange->is_bare) {
        request->key = API_SASL_AUTHENTICATE;
    } else if (frame != NULL) {
        struct reader in = reader_of(chunk_bytes(frame));
        request->key = reader_i16(&in);
        request->version = reader_i16(&in);
        exchange->correlation_id = reader_i32(&in);
    }
    return exchange;
}

static void release_request(struct exchange *exchange) {
    while (exchange->holds != NULL) {
        struct hold *hold = exchange->holds;
        exchange->holds = hold->next;
        if (hold->release != NULL) hold->release(hold->context);
        if (hold->budget != NULL) budget_release(hold->budget, hold->bytes);
    }
    arena_deinit(&exchange->request.arena);
    chunk_unref(TAKE(exchange->request.frame));
}

void exchange_free(struct exchange *exchange) {
    release_request(exchange);
    writer_deinit(&exchange->reply);
    if (exchange->reply_budget != NULL) {
        budget_release(exchange->reply_budget, exchange->reply_bytes);
    }
    mem_free(exchange->failure);
    mem_free(exchange);
}

static void end(struct exchange *exchange) {
    CHECK(!exchange->has_ended);
    exchange->has_ended = true;
    exchange->cancel = NULL;
    if (exchange->api != NULL) {
        int64_t now_us = clock_now_us(host_of(exchange->owner)->clock);
        histogram_add(&exchange->api->duration, now_us - exchange->request.received_us);
    }
    exchange_owner_wake(exchange->owner);
}

static bool decode(struct exchange *exchange, struct error *err) {
    struct request *request = &exchange->request;
    const struct api_type *type = exchange->api->type;
    const struct route *route = exchange->api->route;
    if (exchange->is_bare) {
        struct sasl_authenticate_request *body =
            ARENA_NEW(&request->arena, struct sasl_authenticate_request);
        body->auth_bytes = chunk_bytes(request->frame);
        request->body = body;
        return true;
    }
    /* Only ApiVersions gets here at a version whose layout we do not know. It is left unread. */
    if (request->version < route->version_min || request->version > route->version_max) return true;

    struct reader in = reader_of(chunk_bytes(request->frame));
    struct request_header header;
    if (!message_decode(&request_header_type, api_request_header_version(type, request->version),
                        &in, &request->arena, &header, err)) {
        return false;
    }
    if (!bytes_is_null(header.client_id)) request->client_id = header.client_id;
    request->body = arena_alloc(&request->arena, 1, type->request->size);
    int32_t item_count_max =
        exchange->owner->dispatcher->services->settings->request_item_count_max;
    return message_decode_within(type->request, request->version, (size_t)item_count_max, &in,
                                 &request->arena, request->body, err);
}

/* Decoded arrays can take many times the room of their frame. */
static void count_large_body(struct request *request) {
    size_t bytes = request->arena.held_bytes;
    if (bytes <= MEMORY_CONTROL_ITEM_BYTES_MAX) return;
    struct budget *budget = &exchange_of(request)->owner->dispatcher->pools->requests;
    budget_charge(budget, bytes);
    request_hold_bytes(request, budget, bytes);
}

/* Sets `api`, unless the request is not one that may be served now. */
static bool admit(struct exchange *exchange, struct error *err) {
    const struct request *request = &exchange->request;
    const struct exchange_owner *owner = exchange->owner;
    if (request->frame->size < 8 && !exchange->is_bare) {
        return error_set(err, ERR_INVALID, "a frame of %u bytes has no header",
                         request->frame->size);
    }
    struct served_api *api = NULL;
    if (!dispatcher_find(owner->dispatcher, request->key, request->version, &api, err)) {
        return false;
    }
    if (owner->gate.phase != LOGIN_NOT_ASKED &&
        !login_gate_admit(&owner->gate, request->key, clock_now_us(host_of(owner)->clock), err)) {
        return false;
    }
    struct cluster *cluster = owner->dispatcher->services->cluster;
    if (cluster != NULL && session_is_isolated(&cluster->session)) {
        return error_set(err, ERR_UNAVAILABLE,
                         "the broker cannot reach etcd, so others may have taken over");
    }
    exchange->api = api;
    return true;
}

static void serve(struct exchange *exchange) {
    const struct services *services = exchange->owner->dispatcher->services;
    struct request *request = &exchange->request;
    enum request_place place =
        services->cluster == NULL ? PLACE_HERE : request_place_of(request->key);
    exchange->must_confirm = place != PLACE_HERE;
    if (place == PLACE_CONTROLLER && !cluster_is_controller(services->cluster)) {
        forwarding_send(services, request);
    } else {
        access_serve(services, request);
    }
}

void exchange_begin(struct exchange *exchange) {
    struct request *request = &exchange->request;
    struct error err;
    request->client_id = BYTES_LITERAL("");
    if (exchange->failure != NULL) {
        end(exchange);
    } else if (!admit(exchange, &err)) {
        request_disconnect(request, "%s", err.text);
    } else {
        atomic_fetch_add_explicit(&exchange->api->request_count, 1, memory_order_relaxed);
        request->route = exchange->api->route;
        if (!decode(exchange, &err)) {
            request_disconnect(request, "malformed request: %s", err.text);
            return;
        }
        count_large_body(request);
        serve(exchange);
    }
}

void exchange_settle(struct exchange *exchange) {
    if (exchange->is_settled) return;
    exchange->is_settled = true;
    if (exchange->reply.loans.count == 0) release_request(exchange);
    struct memory_pools *pools = exchange->owner->dispatcher->pools;
    exchange->reply_bytes = exchange->reply.capacity;
    bool is_small = exchange->reply_bytes <= MEMORY_CONTROL_ITEM_BYTES_MAX;
    exchange->reply_budget = is_small ? &pools->control : &pools->replies;
    budget_charge(exchange->reply_budget, exchange->reply_bytes);
}

static bool hold_blocks_others(const struct hold *hold, struct memory_pools *pools) {
    if (hold->budget != NULL) return memory_pool_is_short(hold->budget);
    return memory_pool_is_short(&pools->replies) || memory_pool_is_short(&pools->tails);
}

bool exchange_blocks_others(const struct exchange *exchange) {
    const struct chunk *frame = exchange->request.frame;
    if (frame != NULL && memory_pool_is_short(frame->budget)) return true;
    if (!exchange->has_ended) return false; /* Another thread may be adding holds. */
    if (exchange->reply_budget != NULL && memory_pool_is_short(exchange->reply_budget)) return true;
    for (const struct hold *hold = exchange->holds; hold != NULL; hold = hold->next) {
        if (hold_blocks_others(hold, exchange->owner->dispatcher->pools)) return true;
    }
    return false;
}

/* A bare token has no way to tell of an error but the closing that follows. */
static void reply_bare(struct exchange *exchange,
                       const struct sasl_authenticate_response *response) {
    if (response->error_code == KAFKA_NONE) {
        writer_u32(&exchange->reply, (uint32_t)response->auth_bytes.size);
        writer_bytes(&exchange->reply, response->auth_bytes);
    }
    end(exchange);
}

static void end_confirmed(struct task *task) {
    end(CONTAINER_OF(task, struct exchange, confirmed));
}

static void end_with_reply(struct exchange *exchange) {
    struct cluster *cluster = exchange->owner->dispatcher->services->cluster;
    if (cluster == NULL || !exchange->must_confirm) {
        end(exchange);
        return;
    }
    exchange->cancel = NULL;
    exchange->confirmed = task_on(exchange->request.loop, end_confirmed);
    session_confirm(&cluster->session, &exchange->confirmed);
}

void request_reply_frame(struct request *request, struct bytes frame) {
    writer_bytes(&exchange_of(request)->reply, frame);
    end(exchange_of(request));
}

void request_reply(struct request *request, const void *response) {
    struct exchange *exchange = exchange_of(request);
    if (exchange->is_bare) {
        reply_bare(exchange, response);
        return;
    }
    const struct api_type *type = exchange->api->type;
    struct writer *out = &exchange->reply;
    writer_u32(out, 0);
    message_encode(&response_header_type, api_response_header_version(type, request->version),
                   &(struct response_header){.correlation_id = exchange->correlation_id}, out);
    message_encode(type->response, request->version, response, out);
    size_t size = writer_total_bytes(out) - sizeof(uint32_t);
    if (size > INT32_MAX) {
        writer_deinit(out);
        request_disconnect(request, "a reply of %zu bytes does not fit in a frame", size);
        return;
    }
    writer_patch_u32(out, 0, (uint32_t)size);
    end_with_reply(exchange);
}

void request_skip_reply(struct request *request) {
    end(exchange_of(request));
}

void request_disconnect(struct request *request, const char *format, ...) {
    struct exchange *exchange = exchange_of(request);
    char reason[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    exchange->failure = exchange->api == NULL
                            ? mem_strdup(reason)
                            : mem_format("%s v%d from client %s: %s", exchange->api->type->name,
                                         request->version, QUOTED(request->client_id), reason);
    end(exchange);
}

void request_throttle(struct request *request, int32_t throttle_ms) {
    struct exchange_owner *owner = exchange_of(request)->owner;
    if (throttle_ms <= 0) return;
    int64_t due_us = clock_now_us(host_of(owner)->clock) + (int64_t)throttle_ms * 1000;
    if (timer_is_set(&owner->throttle) && owner->throttle.due_us >= due_us) return;
    executor_set_timer(host_of(owner)->executor, &owner->throttle, due_us);
}

struct login_gate *request_login_gate(struct request *request) {
    return &exchange_of(request)->owner->gate;
}

void request_mark_appended(struct request *request) {
    struct exchange *exchange = exchange_of(request);
    CHECK(request->key == API_PRODUCE);
    exchange->is_appended = true;
    exchange_owner_wake(exchange->owner);
}

void request_on_cancel(struct request *request, void (*cancel)(void *context), void *context) {
    struct exchange *exchange = exchange_of(request);
    exchange->cancel = cancel;
    exchange->cancel_context = context;
    if (cancel != NULL && exchange->owner->is_hurried) exchange_owner_wake(exchange->owner);
}

bool request_is_cancelled(const struct request *request) {
    return exchange_of(request)->owner->is_hurried;
}

static void add_hold(struct request *request, struct hold hold) {
    struct exchange *exchange = exchange_of(request);
    hold.next = exchange->holds;
    exchange->holds = ARENA_NEW(&request->arena, struct hold);
    *exchange->holds = hold;
}

void request_hold_bytes(struct request *request, struct budget *budget, size_t bytes) {
    add_hold(request, (struct hold){.budget = budget, .bytes = bytes});
}

void request_hold(struct request *request, void (*release)(void *context), void *context) {
    add_hold(request, (struct hold){.release = release, .context = context});
}

/* A client only tries again after these, maybe elsewhere. */
static bool is_harmless(enum kafka_error code) {
    return code == KAFKA_NONE || code == KAFKA_NOT_LEADER_OR_FOLLOWER ||
           code == KAFKA_STORAGE_ERROR || code == KAFKA_LEADER_NOT_AVAILABLE ||
           code == KAFKA_COORDINATOR_NOT_AVAILABLE;
}

enum kafka_error request_count_error(struct request *request, enum kafka_error code) {
    if (!is_harmless(code)) exchange_of(request)->must_confirm = true;
    served_api_count_error(exchange_of(request)->api, code);
    return code;
}

enum kafka_error kafka_error_of(const struct error *err) {
    switch (err->code) {
    case ERR_INVALID:
    case ERR_UNSUPPORTED: return KAFKA_INVALID_REQUEST;
    case ERR_NOT_FOUND: return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    case ERR_EXISTS: return KAFKA_TOPIC_ALREADY_EXISTS;
    case ERR_LIMIT: return KAFKA_POLICY_VIOLATION;
    case ERR_NO_SPACE:
    case ERR_IO:
    case ERR_DENIED:
    case ERR_UNAVAILABLE:
    case ERR_DAMAGED: return KAFKA_STORAGE_ERROR;
    case ERR_CONFLICT:
    case ERR_BUSY:
    case ERR_WOULD_BLOCK:
    case ERR_PENDING:
    case ERR_STOPPING: return KAFKA_NOT_LEADER_OR_FOLLOWER; /* Every client tries again. */
    case ERR_NONE: break;
    }
    return KAFKA_UNKNOWN_SERVER_ERROR;
}
