#include "cluster/peers.h"

#include "os/wait.h"
#include "store/store.h"

enum {
    PROTOCOL_VERSION = 0,
    POLL_US = 1000,
    QUICK_MS = 5000,
    SLOW_MS = 30000,
    BULK_MS = 15 * 60 * 1000
};

struct peer_address {
    uint32_t session;
    char *host;
    int port;
};

static const struct peer_form {
    const struct message_type *request, *reply;
    int place;
    int64_t timeout_ms;
} forms[PEER_KIND_COUNT] = {
    [PEER_KAFKA] = {&peer_kafka_call_type, &peer_bytes_type, 0, SLOW_MS},
    [PEER_ADMIN] = {&peer_admin_call_type, &peer_admin_reply_type, 0, BULK_MS},
    [PEER_CREATE_TOPICS] = {&peer_creations_type, &peer_creations_type, 0, SLOW_MS},
    [PEER_ADMIT] = {&peer_admission_type, &peer_numbers_type, 0, SLOW_MS},
    [PEER_MARK] = {&peer_markers_type, &peer_numbers_type, 0, SLOW_MS},
    [PEER_SHOW_LOGS] = {&peer_numbers_type, &peer_logs_type, TASK_ON_WORKER, QUICK_MS},
    [PEER_READ] = {&peer_read_type, &peer_bytes_type, TASK_ON_WORKER, SLOW_MS},
    [PEER_UPLOAD] = {&peer_numbers_type, &peer_numbers_type, TASK_ON_WORKER, BULK_MS},
    [PEER_GIVE] = {&peer_moves_type, &peer_numbers_type, TASK_ON_WORKER, BULK_MS},
    [PEER_SETTLE] = {&peer_settling_type, &peer_numbers_type, TASK_ON_WORKER, BULK_MS},
    [PEER_HOLD] = {&peer_numbers_type, &peer_numbers_type, TASK_ON_WORKER, 2 * QUICK_MS},
    [PEER_RESUME] = {&peer_numbers_type, &peer_numbers_type, TASK_ON_WORKER, QUICK_MS},
    [PEER_SAVE_OFFSETS] = {&peer_offsets_type, &peer_offsets_type, TASK_ON_WORKER, QUICK_MS},
    [PEER_RESTORE_OFFSETS] = {&peer_offsets_type, &peer_offsets_type, TASK_ON_WORKER, QUICK_MS},
    [PEER_COPY_OFFSETS] = {&peer_name_type, &peer_groups_type, TASK_ON_WORKER, QUICK_MS},
    [PEER_LIST_TXNS] = {&peer_name_type, &peer_txns_type, TASK_ON_WORKER, QUICK_MS},
};

static void post(struct peers *peers, struct task *task) {
    executor_post(peers->session->host.executor, task);
}

/* A reply is an error code and a stamp, and then the message or the error's text. */
static void write_reply(struct peers *peers, const struct peer_visit *visit,
                        const struct error *failure, struct writer *out) {
    writer_u8(out, failure == NULL ? ERR_NONE : (uint8_t)failure->code);
    writer_i64(out, layout_stamp(&peers->session->layout));
    if (failure != NULL) {
        writer_bytes(out, bytes_of(failure->text));
        return;
    }
    message_encode(forms[visit->kind].reply, 0, visit->reply, out);
    if (out->size <= NETWORK_MESSAGE_BYTES_MAX) return;
    writer_clear(out);
    writer_u8(out, ERR_LIMIT);
    writer_i64(out, 0);
    writer_bytes(out, BYTES_LITERAL("the answer is too large"));
}

static void send_reply(struct peer_visit *visit, const struct error *failure) {
    struct peers *peers = visit->peers;
    if (visit->remote != NULL) {
        write_reply(peers, visit, failure, &visit->remote->reply);
        network_answer(peers->network, visit->remote);
    } else {
        write_reply(peers, visit, failure, &visit->local->network.reply);
        post(peers, &visit->local->step);
    }
    arena_deinit(&visit->arena);
    mem_free(visit);
}

void peer_visit_end(struct peer_visit *visit, const struct error *failure) {
    struct peers *peers = visit->peers;
    send_reply(visit, failure);
    LOCK_SCOPE(&peers->mutex);
    peers->visit_count--;
}

static void end_well(struct task *task) {
    peer_visit_end(CONTAINER_OF(task, struct peer_visit, step), NULL);
}

static struct task *next_step(struct peer_visit *visit, void (*run)(struct task *task)) {
    visit->step = (struct task){run, forms[visit->kind].place, .is_urgent = true};
    return &visit->step;
}

void peer_visit_end_when_durable(struct peer_visit *visit, struct store *store) {
    store_await(store, next_step(visit, end_well));
}

void peer_visit_end_when_confirmed(struct peer_visit *visit) {
    session_confirm(visit->peers->session, next_step(visit, end_well));
}

static void serve(struct task *task) {
    struct peer_visit *visit = CONTAINER_OF(task, struct peer_visit, step);
    struct peers *peers = visit->peers;
    mutex_lock(&peers->mutex);
    struct peer_handler handler = peers->handlers[visit->kind];
    mutex_unlock(&peers->mutex);
    visit->context = handler.context;
    handler.serve(visit);
}

static bool admit(struct peers *peers, uint32_t session, enum peer_kind kind, struct error *err) {
    LOCK_SCOPE(&peers->mutex);
    if (peers->number != session || peers->is_stopped) {
        return error_set(err, ERR_UNAVAILABLE, "it is starting or stopping");
    }
    if (peers->handlers[kind].serve == NULL) {
        return error_set(err, ERR_UNAVAILABLE,
                         kind == PEER_ADMIN ? "its admin port is off" : "it is starting");
    }
    peers->visit_count++;
    return true;
}

/* A request is a version, a kind, the two sessions and a stamp, and then the message. */
static bool read_request(struct peer_visit *visit, struct bytes request, int64_t *stamp,
                         struct error *err) {
    struct reader in = reader_of(request);
    uint16_t version = reader_u16(&in);
    uint16_t kind = reader_u16(&in);
    visit->sender = reader_u32(&in);
    uint32_t session = reader_u32(&in);
    *stamp = reader_i64(&in);
    if (!reader_ok(&in) || version != PROTOCOL_VERSION || kind >= PEER_KIND_COUNT) {
        return error_set(err, ERR_UNSUPPORTED, "its release does not know this call");
    }
    visit->kind = kind;
    void *message = arena_alloc(&visit->arena, 1, forms[kind].request->size);
    visit->request = message;
    visit->reply = arena_alloc(&visit->arena, 1, forms[kind].reply->size);
    return message_decode(forms[kind].request, 0, &in, &visit->arena, message, err) &&
           admit(visit->peers, session, visit->kind, err);
}

static void begin_visit(struct peers *peers, struct network_visit *remote, struct peer_call *local,
                        struct bytes request) {
    struct peer_visit *visit = MEM_NEW(struct peer_visit);
    *visit = (struct peer_visit){.peers = peers, .remote = remote, .local = local};
    int64_t stamp = 0;
    struct error err;
    if (!read_request(visit, request, &stamp, &err)) {
        send_reply(visit, &err);
    } else if (layout_await(&peers->session->layout, local != NULL ? 0 : stamp,
                            next_step(visit, serve))) {
        post(peers, &visit->step);
    }
}

static void receive(struct network_receiver *receiver, struct network_visit *visit) {
    begin_visit(CONTAINER_OF(receiver, struct peers, receiver), visit, NULL, visit->request);
}

static bool read_reply(struct peer_call *call, int64_t *stamp, struct error *err) {
    if (call->network.error.code != ERR_NONE) {
        *err = call->network.error;
        return false;
    }
    struct reader in = reader_of(arena_copy(call->arena, writer_result(&call->network.reply)));
    uint8_t code = reader_u8(&in);
    *stamp = reader_i64(&in);
    if (code == ERR_NONE) {
        return message_decode(forms[call->kind].reply, 0, &in, call->arena, call->reply, err);
    }
    struct bytes text = reader_bytes(&in, reader_left(&in));
    /* Its own stop is no reason for this broker to stop. */
    return error_set(err, code == ERR_STOPPING || code > ERR_PENDING ? ERR_UNAVAILABLE : code,
                     "%.*s", (int)text.size, text.size == 0 ? "" : (const char *)text.data);
}

static void end_call(struct task *task) {
    struct peer_call *call = CONTAINER_OF(task, struct peer_call, step);
    struct peers *peers = call->peers;
    struct layout *layout = &peers->session->layout;
    int64_t stamp = 0;
    struct error err;
    if (!read_reply(call, &stamp, &err)) {
        struct node node;
        if (layout_find_node(layout, call->session, call->arena, &node)) {
            error_prefix(&err, "broker %" PRId32, node.member.node_id);
        }
        call->error = err;
        peers->failure_count++;
    }
    writer_deinit(&call->encoded);
    writer_deinit(&call->network.reply);
    bool is_local = call->session == peers->session->number;
    if (layout_await(layout, is_local ? 0 : stamp, call->done)) post(peers, call->done);
}

static bool note_address(struct peers *peers, const struct node *node, struct error *err) {
    LOCK_SCOPE(&peers->mutex);
    if (peers->is_stopped) return error_set(err, ERR_STOPPING, "the broker is stopping");
    ARRAY_EACH(address, &peers->called) {
        if (address->session == node->session) return true;
    }
    *ARRAY_PUSH(&peers->called) =
        (struct peer_address){node->session, mem_strdup((const char *)node->member.peer_host.data),
                              node->member.peer_port};
    return true;
}

static bool find_callee(struct peer_call *call, struct node *node, struct error *err) {
    struct session *session = call->peers->session;
    if (session->is_lost) return error_set(err, ERR_STOPPING, "the broker is stopping");
    if (!layout_find_node(&session->layout, call->session, call->arena, node)) {
        return error_set(err, ERR_UNAVAILABLE,
                         "the broker in charge has left, and none has taken over yet");
    }
    if (call->encoded.size > NETWORK_MESSAGE_BYTES_MAX) {
        return error_set(err, ERR_LIMIT, "the call is too large");
    }
    return note_address(call->peers, node, err);
}

void peers_call(struct peers *peers, struct peer_call *call) {
    struct session *session = peers->session;
    const struct peer_form *form = &forms[call->kind];
    peers->call_count++;
    call->peers = peers;
    call->error.code = ERR_NONE;
    call->step = (struct task){end_call, form->place, .is_urgent = true};
    writer_u16(&call->encoded, PROTOCOL_VERSION);
    writer_u16(&call->encoded, call->kind);
    writer_u32(&call->encoded, session->number);
    writer_u32(&call->encoded, call->session);
    writer_i64(&call->encoded, layout_stamp(&session->layout));
    message_encode(form->request, 0, call->request, &call->encoded);
    call->network = (struct network_call){.request = writer_result(&call->encoded),
                                          .timeout_ms = form->timeout_ms,
                                          .done = &call->step};
    struct node node;
    if (!find_callee(call, &node, &call->network.error)) {
        post(peers, &call->step);
    } else if (call->session == session->number) {
        begin_visit(peers, NULL, call, call->network.request);
    } else {
        call->network.host = (const char *)node.member.peer_host.data;
        call->network.port = node.member.peer_port;
        network_call(peers->network, &call->network);
    }
}

bool peers_call_all(struct peers *peers, struct peer_call *calls, size_t count, struct arena *arena,
                    struct error *err) {
    struct lent {
        struct wait wait;
        struct arena arena;
    } *lent = ARENA_ARRAY(arena, struct lent, count);
    for (size_t i = 0; i < count; i++) {
        calls[i].arena = &lent[i].arena;
        calls[i].done = wait_task(&lent[i].wait);
        peers_call(peers, &calls[i]);
    }
    bool have_worked = true;
    for (size_t i = 0; i < count; i++) {
        wait_for(&lent[i].wait, peers->session->host.clock);
        arena_absorb(arena, &lent[i].arena);
        if (have_worked && calls[i].error.code != ERR_NONE) *err = calls[i].error;
        have_worked &= calls[i].error.code == ERR_NONE;
    }
    return have_worked;
}

static bool take_address(struct peers *peers, struct nodes open, struct peer_address *out) {
    LOCK_SCOPE(&peers->mutex);
    for (size_t i = 0; i < peers->called.count; i++) {
        const struct node *node = nodes_find(open, peers->called.items[i].session);
        if (node != NULL && node->standing != STANDING_SEALED) continue;
        *out = peers->called.items[i];
        ARRAY_REMOVE(&peers->called, i, 1);
        return true;
    }
    return false;
}

static void cut_all_but(struct peers *peers, struct nodes open) {
    for (struct peer_address address; take_address(peers, open, &address);) {
        network_cut(peers->network, address.host, address.port);
        mem_free(address.host);
    }
}

void peers_cut_sealed(struct peers *peers) {
    AUTO(arena) arena = {0};
    cut_all_but(peers, layout_nodes(&peers->session->layout, &arena));
}

void peers_serve(struct peers *peers, enum peer_kind kind, void (*handle)(struct peer_visit *visit),
                 void *context) {
    LOCK_SCOPE(&peers->mutex);
    peers->handlers[kind] = (struct peer_handler){handle, context};
}

void peers_begin_serving(struct peers *peers) {
    LOCK_SCOPE(&peers->mutex);
    peers->number = peers->session->number;
}

void peers_interrupt(struct peers *peers) {
    mutex_lock(&peers->mutex);
    peers->is_stopped = true;
    mutex_unlock(&peers->mutex);
    cut_all_but(peers, (struct nodes){0});
}

bool peers_are_interrupted(struct peers *peers) {
    LOCK_SCOPE(&peers->mutex);
    return peers->is_stopped || peers->session->is_lost;
}

static bool has_visits(struct peers *peers) {
    LOCK_SCOPE(&peers->mutex);
    return peers->visit_count > 0;
}

void peers_await_visits(struct peers *peers) {
    while (has_visits(peers)) clock_sleep_us(peers->session->host.clock, POLL_US);
}

void peers_init(struct peers *peers, struct session *session) {
    *peers = (struct peers){session, .receiver = {receive}};
    mutex_init(&peers->mutex, RANK_LEAF);
}

void peers_deinit(struct peers *peers) {
    ARRAY_EACH(address, &peers->called) mem_free(address->host);
    ARRAY_DEINIT(&peers->called);
    mutex_deinit(&peers->mutex);
}
