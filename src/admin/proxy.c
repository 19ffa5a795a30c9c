#include "admin/proxy.h"

#include "api/dispatcher.h"
#include "cluster/cluster.h"

static const char *text_of(struct arena *arena, struct bytes bytes) {
    return (const char *)arena_copy(arena, bytes).data;
}

void proxy_send(struct admin_call *call, const struct admin_route *route, const char *path,
                const char *query, struct bytes body) {
    struct cluster *cluster = call->services->cluster;
    const struct requester *requester = &call->rights.requester;
    struct peer_admin_call request = {bytes_of(requester->principal),
                                      bytes_of(requester->host),
                                      bytes_of(route->method),
                                      bytes_of(path),
                                      bytes_of(query),
                                      body.size > 0 ? body : BYTES_LITERAL("")};
    struct peer_admin_reply reply;
    struct peer_call sending = {PEER_ADMIN, layout_controller(&cluster->session.layout), &request,
                                &reply};
    struct error err;
    if (!peers_call_all(&cluster->peers, &sending, 1, &call->arena, &err)) {
        admin_note_failure(call, FAULT_UNAVAILABLE, NULL, "the controller has not answered: %s",
                           err.text);
        return;
    }
    call->status = reply.status;
    call->page_type = text_of(&call->arena, reply.content_type);
    writer_bytes(&call->page, reply.content);
}

struct errand {
    struct peer_visit *visit;
    struct task step;
};

static void run_route(struct admin_call *call, const struct peer_admin_call *request) {
    struct arena *arena = &call->arena;
    const char *allowed = NULL;
    const struct admin_route *route = admin_route_find(call, text_of(arena, request->method),
                                                       text_of(arena, request->path), &allowed);
    if (route == NULL || !admin_check_running(call)) return;
    if (!cluster_is_controller(call->services->cluster)) {
        admin_note_failure(call, FAULT_UNAVAILABLE, NULL, "the controller is changing");
        return;
    }
    struct requester requester = {text_of(arena, request->principal), text_of(arena, request->host),
                                  .action =
                                      arena_format(arena, "%s %s", route->method, route->path)};
    call->rights = rights_of(call->services->authorizer, &requester);
    admin_route_run(route, call, text_of(arena, request->query), request->body);
}

static void answer(struct task *task) {
    struct peer_visit *visit = CONTAINER_OF(task, struct errand, step)->visit;
    struct visits *visits = visit->context;
    struct admin_call call = {&visits->sources, visits->sources.dispatcher->services,
                              &visits->is_shut, .local_host = ""};
    run_route(&call, visit->request);
    admin_call_render(&call);
    *(struct peer_admin_reply *)visit->reply =
        (struct peer_admin_reply){admin_call_status(&call), bytes_of(call.page_type),
                                  arena_copy(&visit->arena, writer_result(&call.page))};
    admin_call_deinit(&call);
    peer_visit_end(visit, NULL);
}

static void receive(struct peer_visit *visit) {
    struct errand *errand = ARENA_NEW(&visit->arena, struct errand);
    *errand = (struct errand){visit, task_on(TASK_ON_WORKER, answer)};
    struct list tasks = {0};
    list_append(&tasks, &errand->step.link);
    worker_pool_post(((struct visits *)visit->context)->threads, &tasks);
}

void proxy_serve(struct visits *visits) {
    struct cluster *cluster = visits->sources.dispatcher->services->cluster;
    if (cluster != NULL) peers_serve(&cluster->peers, PEER_ADMIN, receive, visits);
}
