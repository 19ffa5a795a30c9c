#include "admin/visit.h"

#include "admin/console/files.h"
#include "admin/proxy.h"
#include "admin/routes.h"
#include "auth/audit.h"
#include "auth/subject_rules.h"
#include "auth/users.h"
#include "base/base64.h"
#include "cluster/cluster.h"

#include <event2/buffer.h>
#include <strings.h>

#define API_SECURITY_POLICY "default-src 'none'; frame-ancestors 'none'; sandbox"

/* While `step` is on a thread, the call is that thread's, and nothing changes the request. */
struct visit {
    struct visits *visits;
    struct evhttp_request *request;
    struct link link;
    struct task step;
    struct admin_client client;
    struct login login;
    bool is_logging_in;
    const char *path, *query;
    struct bytes body;
    const struct console_file *file;
    const struct admin_route *route;
    struct admin_call call;
};

static const char *header_of(const struct visit *visit, const char *name) {
    return evhttp_find_header(evhttp_request_get_input_headers(visit->request), name);
}

static void add_header(struct visit *visit, const char *name, const char *value) {
    CHECK(evhttp_add_header(evhttp_request_get_output_headers(visit->request), name, value) == 0);
}

static const char *method_of(const struct visit *visit) {
    switch (evhttp_request_get_command(visit->request)) {
    case EVHTTP_REQ_GET:
    case EVHTTP_REQ_HEAD: return "GET";
    case EVHTTP_REQ_POST: return "POST";
    case EVHTTP_REQ_PUT: return "PUT";
    case EVHTTP_REQ_PATCH: return "PATCH";
    case EVHTTP_REQ_DELETE: return "DELETE";
    default: return "";
    }
}

/* Frees the visit. */
static void send_reply(struct visit *visit, int status, const char *type, struct bytes body) {
    struct visits *visits = visit->visits;
    add_header(visit, "Content-Type", type);
    add_header(visit, "Cache-Control", visit->file == NULL ? "no-store" : "no-cache");
    add_header(visit, "Content-Security-Policy",
               visit->file == NULL ? API_SECURITY_POLICY : CONSOLE_SECURITY_POLICY);
    add_header(visit, "X-Content-Type-Options", "nosniff");
    add_header(visit, "Cross-Origin-Resource-Policy", "same-origin");
    add_header(visit, "Referrer-Policy", "same-origin");
    admin_port_reply(visits->port, visit->request, status, body);

    list_remove(&visits->open, &visit->link);
    admin_call_deinit(&visit->call);
    mem_free(visit->client.subject);
    mem_free(visit);
    if (visits->ended != NULL && visits->open.count == 0) {
        executor_post(visits->host->executor, TAKE(visits->ended));
    }
}

static void send_call(struct visit *visit) {
    struct admin_call *call = &visit->call;
    send_reply(visit, admin_call_status(call), call->page_type, writer_result(&call->page));
}

static void send_failure(struct visit *visit) {
    visit->file = NULL;
    admin_call_render(&visit->call);
    send_call(visit);
}

static void send_file(struct visit *visit) {
    const struct console_file *file = visit->file;
    const char *known = header_of(visit, "If-None-Match");
    bool is_known = known != NULL && strstr(known, file->etag) != NULL;
    add_header(visit, "ETag", file->etag);
    send_reply(visit, is_known ? HTTP_NOTMODIFIED : HTTP_OK, file->content_type,
               is_known ? (struct bytes){0} : file->content);
}

/* The console has a login form of its own, which a Basic challenge would cover with a dialog. */
static void ask_for_login(struct visit *visit, const char *message) {
    admin_note_failure(&visit->call, FAULT_LOGIN_REQUIRED, NULL, "%s", message);
    if (visit->file == NULL && header_of(visit, "X-Requested-With") == NULL) {
        add_header(visit, "WWW-Authenticate", "Basic realm=\"Varve\", charset=\"UTF-8\"");
    }
    add_header(visit, "WWW-Authenticate", "Bearer realm=\"Varve\"");
    if (visit->file == NULL) {
        send_failure(visit);
    } else {
        send_reply(visit, admin_failure_status(&visit->call.failure), visit->file->content_type,
                   visit->file->content);
    }
}

static void on_served(struct task *task) {
    send_call(CONTAINER_OF(task, struct visit, step));
}

static void run_route(struct visit *visit) {
    struct admin_call *call = &visit->call;
    struct cluster *cluster = call->services->cluster;
    bool is_for_controller = cluster != NULL && visit->route->traits & ROUTE_IS_FOR_CONTROLLER;
    if (is_for_controller && session_is_isolated(&cluster->session)) {
        admin_note_failure(call, FAULT_UNAVAILABLE, NULL, "etcd is out of reach");
    } else if (is_for_controller && !cluster_is_controller(cluster)) {
        proxy_send(call, visit->route, visit->path, visit->query, visit->body);
    } else {
        admin_route_run(visit->route, call, visit->query, visit->body);
    }
}

static void serve(struct task *task) {
    struct visit *visit = CONTAINER_OF(task, struct visit, step);
    if (admin_check_running(&visit->call)) run_route(visit);
    admin_call_render(&visit->call);
    visit->step = task_on(ADMIN_LOOP, on_served);
    executor_post(visit->visits->host->executor, &visit->step);
}

static bool take_body(struct visit *visit) {
    static const char json[] = "application/json";
    struct evbuffer *input = evhttp_request_get_input_buffer(visit->request);
    visit->body = bytes_at(evbuffer_pullup(input, -1), evbuffer_get_length(input));
    const char *type = header_of(visit, "Content-Type");
    bool is_json = type != NULL && strcspn(type, "; ") == sizeof json - 1 &&
                   strncasecmp(type, json, sizeof json - 1) == 0;
    return visit->body.size == 0 || is_json ||
           admin_fail(&visit->call, FAULT_MEDIA_TYPE, "Content-Type",
                      "a body needs the header Content-Type: application/json");
}

static struct requester requester_of(struct visit *visit, const char *principal) {
    struct requester requester = {principal, visit->client.address.host, .action = "HTTP login"};
    if (visit->route != NULL) {
        requester.action =
            arena_format(&visit->call.arena, "%s %s", visit->route->method, visit->route->path);
    }
    return requester;
}

static void admit(struct visit *visit, const char *principal) {
    struct visits *visits = visit->visits;
    struct admin_call *call = &visit->call;
    if (visit->file != NULL) {
        send_file(visit);
        return;
    }
    const char *allowed = NULL;
    visit->route = admin_route_find(call, method_of(visit), visit->path, &allowed);
    if (allowed != NULL) add_header(visit, "Allow", allowed);
    if (visit->route == NULL || !take_body(visit)) {
        send_failure(visit);
        return;
    }
    struct requester requester = requester_of(visit, principal);
    call->rights = rights_of(call->services->authorizer, &requester);
    visit->step = task_on(TASK_ON_WORKER, serve);
    struct list tasks = {0};
    list_append(&tasks, &visit->step.link);
    bool is_scrape = visit->route->traits & ROUTE_IS_SCRAPE;
    worker_pool_post(is_scrape ? visits->metrics_thread : visits->threads, &tasks);
}

static void refuse_login(struct visit *visit, struct bytes name, const char *cause) {
    struct requester requester = requester_of(visit, PRINCIPAL_ANONYMOUS);
    audit_denial(visit->call.services->audit, &requester,
                 (struct audit_event){.resource = ACL_USER, .name = name, .detail = cause});
    ask_for_login(visit, "the login failed: check the name and password, or the token");
}

static void on_login_checked(struct task *task) {
    struct visit *visit = CONTAINER_OF(task, struct visit, step);
    visit->is_logging_in = false;
    if (!admin_check_running(&visit->call)) {
        send_failure(visit);
    } else if (visit->login.error.code == ERR_NONE) {
        admit(visit, visit->login.principal);
    } else {
        refuse_login(visit, visit->login.name, visit->login.error.text);
    }
}

static bool read_credentials(const char *header, struct arena *arena, struct login *login) {
    size_t scheme_bytes = strcspn(header, " ");
    struct bytes rest = setting_trim(bytes_of(header + scheme_bytes));
    if (strncasecmp(header, "Bearer ", scheme_bytes + 1) == 0) {
        *login = (struct login){.kind = CREDENTIAL_TOKEN, .secret = rest};
        return true;
    }
    AUTO(writer) decoded = {0};
    if (strncasecmp(header, "Basic ", scheme_bytes + 1) != 0 || !base64_decode(rest, &decoded)) {
        return false;
    }
    struct bytes pair = arena_copy(arena, writer_result(&decoded));
    const uint8_t *colon = memchr(pair.data, ':', pair.size);
    if (colon == NULL) return false;
    size_t name_bytes = (size_t)(colon - pair.data);
    *login = (struct login){.kind = CREDENTIAL_PASSWORD,
                            .name = bytes_slice(pair, 0, name_bytes),
                            .secret = bytes_from(pair, name_bytes + 1)};
    return true;
}

static void log_in_by_header(struct visit *visit, const char *header) {
    if (!read_credentials(header, &visit->call.arena, &visit->login)) {
        ask_for_login(visit, "the header Authorization must be Basic or Bearer");
        return;
    }
    visit->step = task_on(ADMIN_LOOP, on_login_checked);
    visit->login.host = visit->client.address.host;
    visit->login.done = &visit->step;
    visit->is_logging_in = true;
    users_check(visit->call.services->users, &visit->login);
}

static void log_in_by_certificate(struct visit *visit) {
    struct error err;
    AUTO_FREE char *principal = NULL;
    if (principal_of_subject(visit->call.services->settings->tls_subject_rules,
                             visit->client.subject, &principal, &err)) {
        admit(visit, arena_format(&visit->call.arena, "%s", principal));
    } else {
        refuse_login(visit, bytes_of(visit->client.subject), err.text);
    }
}

/* Without logins, the header is left to any proxy that it was meant for. */
static void log_in(struct visit *visit) {
    const char *header = header_of(visit, "Authorization");
    bool needs_login = visit->call.services->settings->needs_login;
    if (header != NULL && needs_login) {
        log_in_by_header(visit, header);
    } else if (visit->client.subject != NULL) {
        log_in_by_certificate(visit);
    } else if (needs_login) {
        ask_for_login(visit, "this broker needs a login");
    } else {
        admit(visit, PRINCIPAL_ANONYMOUS);
    }
}

/* Other sites may link to the console, but not reach the API. */
static bool pass_screen(struct visit *visit) {
    const struct screen *screen = &visit->visits->screen;
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(visit->request);
    return screen_check_host(screen, headers, &visit->call) &&
           (visit->file != NULL || screen_check_origin(screen, headers, &visit->call));
}

/* NULL if the broker serves clients. */
static const char *find_hindrance(const struct visits *visits) {
    if (visits->is_shut) return "the broker is starting or stopping\n";
    struct cluster *cluster = visits->sources.dispatcher->services->cluster;
    bool is_isolated = cluster != NULL && session_is_isolated(&cluster->session);
    return is_isolated ? "etcd is out of reach\n" : NULL;
}

static void send_readiness(struct visit *visit) {
    const char *hindrance = find_hindrance(visit->visits);
    send_reply(visit, hindrance == NULL ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain; charset=utf-8",
               bytes_of(hindrance ?: "ready\n"));
}

void visit_begin(void *context, struct evhttp_request *request) {
    struct visits *visits = context;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    struct visit *visit = MEM_NEW(struct visit);
    visit->visits = visits;
    visit->request = request;
    visit->path = evhttp_uri_get_path(uri) ?: "";
    visit->query = evhttp_uri_get_query(uri);
    visit->call.is_stopping = &visits->is_shut;
    list_append(&visits->open, &visit->link);

    bool is_get = strcmp(method_of(visit), "GET") == 0;
    if (is_get && strcmp(visit->path, "/ready") == 0) {
        send_readiness(visit);
        return;
    }
    if (is_get) visit->file = console_file_find(bytes_of(visit->path));
    if (!pass_screen(visit) || !admin_check_running(&visit->call)) {
        send_failure(visit);
        return;
    }
    if (visit->file != NULL && strcmp(visit->path, "/") != 0) {
        send_file(visit); /* The login form needs it, and it is the same on every broker. */
        return;
    }
    visit->client = admin_port_client(visits->port, request);
    visit->call.sources = &visits->sources;
    visit->call.services = visits->sources.dispatcher->services;
    visit->call.local_host = visit->client.local_address.host;
    log_in(visit);
}

void visits_end(struct visits *visits, struct task *ended) {
    visits->is_shut = true;
    if (visits->open.count == 0) {
        executor_post(visits->host->executor, ended);
        return;
    }
    visits->ended = ended;
    LIST_EACH(link, &visits->open) {
        struct visit *visit = CONTAINER_OF(link, struct visit, link);
        if (visit->is_logging_in) users_cancel_check(&visit->login);
    }
}
