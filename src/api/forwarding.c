#include "api/forwarding.h"

#include "api/inner_call.h"
#include "cluster/cluster.h"

enum request_place request_place_of(int key) {
    switch (key) {
    case API_CREATE_TOPICS:
    case API_DELETE_TOPICS:
    case API_CREATE_PARTITIONS:
    case API_ALTER_CONFIGS:
    case API_INCREMENTAL_ALTER_CONFIGS:
    case API_CREATE_ACLS:
    case API_DELETE_ACLS:
    case API_ALTER_CLIENT_QUOTAS:
    case API_ALTER_USER_SCRAM_CREDENTIALS: return PLACE_CONTROLLER;
    case API_API_VERSIONS:
    case API_SASL_HANDSHAKE:
    case API_SASL_AUTHENTICATE:
    case API_PRODUCE: /* These two are confirmed if they tell of an error. */
    case API_FETCH:
    case API_METADATA:
    case API_FIND_COORDINATOR: return PLACE_HERE;
    default: return PLACE_HERE_CONFIRMED;
    }
}

struct sending {
    struct request *request;
    struct peer_bytes reply;
    struct peer_call call;
    struct task done;
};

static void pass_reply_on(struct task *task) {
    struct sending *sending = CONTAINER_OF(task, struct sending, done);
    if (sending->call.error.code == ERR_NONE) {
        request_reply_frame(sending->request, sending->reply.content);
    } else {
        request_disconnect(sending->request, "the controller has not answered: %s",
                           sending->call.error.text);
    }
}

void forwarding_send(const struct services *services, struct request *request) {
    struct cluster *cluster = services->cluster;
    const struct peer *peer = request->peer;
    if (peer->is_forwarded) {
        request_disconnect(request, "this broker is not the controller");
        return;
    }
    struct peer_kafka_call call = {bytes_of(peer->principal), bytes_of(peer->host),
                                   chunk_bytes(request->frame)};
    struct sending *sending = ARENA_NEW(&request->arena, struct sending);
    *sending = (struct sending){request, .done = task_on(request->loop, pass_reply_on)};
    sending->call = (struct peer_call){PEER_KAFKA,      layout_controller(&cluster->session.layout),
                                       &call,           &sending->reply,
                                       &request->arena, &sending->done};
    peers_call(&cluster->peers, &sending->call);
}

struct serving {
    struct peer_visit *visit;
    struct inner_call call;
    struct task done;
};

static void answer(struct task *task) {
    struct serving *serving = CONTAINER_OF(task, struct serving, done);
    AUTO(writer) reply = serving->call.reply;
    struct error failure = serving->call.failure;
    ((struct peer_bytes *)serving->visit->reply)->content = writer_result(&reply);
    peer_visit_conclude(serving->visit, failure.code == ERR_NONE, &failure);
}

static void serve(struct peer_visit *visit) {
    const struct peer_kafka_call *request = visit->request;
    struct arena *arena = &visit->arena;
    struct serving *serving = ARENA_NEW(arena, struct serving);
    struct peer peer = {
        .host = (const char *)arena_copy(arena, request->host).data,
        .advertised_host = "",
        .principal = (const char *)arena_copy(arena, request->principal).data,
        .is_forwarded = true,
    };
    *serving = (struct serving){
        visit, {visit->context, peer, request->frame, &serving->done}, task_on(0, answer)};
    inner_call_begin(&serving->call);
}

void forwarding_serve(struct dispatcher *dispatcher) {
    peers_serve(&dispatcher->services->cluster->peers, PEER_KAFKA, serve, dispatcher);
}
