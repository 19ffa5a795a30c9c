#include "admin/admin.h"

#include "os/latch.h"
#include "os/real_host.h"
#include "os/socket.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

enum {
    ADMIN_LOOP = 0,
    TIMEOUT_S = 30,
    HEADERS_BYTES_MAX = 16 * 1024,
    BODY_BYTES_MAX = 16 * 1024,
    UNREAD_BYTES_MAX = 64 * 1024,
    CONNECTION_COUNT_MAX = 16, /* Their descriptors come out of those that main keeps back. */
    SCRAPE_COUNT_MAX = 64,
    PAUSE_MS = 100,
};

struct http_requests {
    ARRAY_FIELDS(struct evhttp_request *);
};

/* It belongs to ADMIN_LOOP. While a page is being written, `page` is the worker's. */
struct admin {
    const struct host *host;
    char *url;
    struct listening_sockets sockets;
    struct evhttp *http;
    ARRAY(struct evconnlistener *) listeners;
    struct timer pause;
    ARRAY(struct evhttp_connection *) connections; /* Longest without a request first. */
    struct bufferevent *newcomer;                  /* Accepted, and not yet among them. */
    struct event *enrolment;

    bool is_serving;
    void (*write_metrics)(void *context, struct writer *page);
    void *context;
    struct task scrape;
    struct http_requests scrapes;      /* They get the page being written. */
    struct http_requests next_scrapes; /* They came after it began, so need a newer one. */
    struct writer page;
    struct latch ended;
};

/* libevent gives a listener's error callback no context of ours. */
static struct admin *only_admin;

static void forget_connection(struct evhttp_connection *connection, void *context) {
    struct admin *admin = context;
    for (size_t i = admin->connections.count; i-- > 0;) {
        if (admin->connections.items[i] == connection) ARRAY_REMOVE(&admin->connections, i, 1);
    }
}

static void list_last(struct admin *admin, struct evhttp_connection *connection) {
    forget_connection(connection, admin);
    *ARRAY_PUSH(&admin->connections) = connection;
    evhttp_connection_set_closecb(connection, forget_connection, admin);
}

/* libevent 2.1 has no limit on connections, and shows one before its first request only as the
 * argument of its stream's callbacks. It sets those just after new_stream returns. */
static void enrol_newcomer(evutil_socket_t fd, short events, void *context) {
    struct admin *admin = context;
    if (admin->newcomer == NULL) return;
    void *connection = NULL;
    bufferevent_getcb(admin->newcomer, NULL, NULL, NULL, &connection);
    if (connection != NULL) list_last(admin, connection);
    bufferevent_decref(TAKE(admin->newcomer));
}

/* The oldest connection makes room, so that idle ones cannot shut out a probe. */
static struct bufferevent *new_stream(struct event_base *base, void *context) {
    struct admin *admin = context;
    enrol_newcomer(-1, 0, admin);
    if (admin->connections.count >= CONNECTION_COUNT_MAX) {
        bufferevent_trigger_event(evhttp_connection_get_bufferevent(admin->connections.items[0]),
                                  BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    }
    admin->newcomer = bufferevent_socket_new(base, -1, 0);
    CHECK(admin->newcomer != NULL);
    bufferevent_incref(admin->newcomer);
    bufferevent_setwatermark(admin->newcomer, EV_READ, 0, UNREAD_BYTES_MAX);
    event_active(admin->enrolment, 0, 0);
    return admin->newcomer;
}

static void respond(struct evhttp_request *request, int status, const char *type,
                    struct bytes body) {
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
        CHECK(evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size) == 0);
    }
    evhttp_send_reply(request, status, NULL, NULL);
}

static void respond_text(struct evhttp_request *request, int status, const char *text) {
    respond(request, status, "text/plain; charset=utf-8", bytes_of(text));
}

static void write_page(struct task *task);

static void begin_scrape(struct admin *admin) {
    if (admin->scrapes.count > 0 || admin->next_scrapes.count == 0) return;
    admin->scrapes = TAKE(admin->next_scrapes);
    admin->scrape = task_on(TASK_ON_WORKER, write_page);
    executor_post(admin->host->executor, &admin->scrape);
}

static void report_if_ended(struct admin *admin) {
    if (admin->is_serving || admin->scrapes.count > 0) return;
    executor_post(admin->host->executor, &admin->ended.task);
}

static void send_page(struct task *task) {
    struct admin *admin = CONTAINER_OF(task, struct admin, scrape);
    ARRAY_EACH(request, &admin->scrapes) {
        respond(*request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                writer_result(&admin->page));
    }
    ARRAY_DEINIT(&admin->scrapes);
    writer_deinit(&admin->page);
    begin_scrape(admin);
    report_if_ended(admin);
}

static void write_page(struct task *task) {
    struct admin *admin = CONTAINER_OF(task, struct admin, scrape);
    admin->write_metrics(admin->context, &admin->page);
    admin->scrape = task_on(ADMIN_LOOP, send_page);
    executor_post(admin->host->executor, &admin->scrape);
}

static void get_metrics(struct admin *admin, struct evhttp_request *request) {
    if (admin->next_scrapes.count == SCRAPE_COUNT_MAX) {
        respond_text(request, HTTP_SERVUNAVAIL, "too many requests for metrics at once\n");
        return;
    }
    *ARRAY_PUSH(&admin->next_scrapes) = request;
    begin_scrape(admin);
}

static void get_ready(struct admin *admin, struct evhttp_request *request) {
    respond_text(request, HTTP_OK, "ready\n");
}

static const struct page {
    const char *path;
    void (*get)(struct admin *admin, struct evhttp_request *request);
} pages[] = {{"/ready", get_ready}, {"/metrics", get_metrics}};

static const struct page *find_page(struct evhttp_request *request) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    for (size_t i = 0; path != NULL && i < COUNT_OF(pages); i++) {
        if (strcmp(path, pages[i].path) == 0) return &pages[i];
    }
    return NULL;
}

static void on_request(struct evhttp_request *request, void *context) {
    struct admin *admin = context;
    list_last(admin, evhttp_request_get_connection(request));
    const struct page *page = find_page(request);
    if (page == NULL) {
        respond_text(request, HTTP_NOTFOUND, "no such page: try /ready or /metrics\n");
    } else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow", "GET, HEAD");
        respond_text(request, HTTP_BADMETHOD, "this page takes only GET and HEAD\n");
    } else if (!admin->is_serving) {
        respond_text(request, HTTP_SERVUNAVAIL, "the broker is starting or stopping\n");
    } else {
        page->get(admin, request);
    }
}

static void resume_accepting(struct task *task) {
    struct admin *admin = CONTAINER_OF(task, struct admin, pause.task);
    ARRAY_EACH(listener, &admin->listeners) evconnlistener_enable(*listener);
}

/* Without a pause, running out of descriptors would spin the loop. */
static void on_accept_error(struct evconnlistener *listener, void *http) {
    const struct host *host = only_admin->host;
    evconnlistener_disable(listener);
    executor_set_timer(host->executor, &only_admin->pause,
                       clock_now_us(host->clock) + PAUSE_MS * 1000);
}

static void start_http(void *context) {
    struct admin *admin = context;
    struct event_base *base = real_host_event_base(admin->host, ADMIN_LOOP);
    admin->http = evhttp_new(base);
    admin->enrolment = event_new(base, -1, 0, enrol_newcomer, admin);
    CHECK(admin->http != NULL && admin->enrolment != NULL);
    evhttp_set_bevcb(admin->http, new_stream, admin);
    evhttp_set_timeout(admin->http, TIMEOUT_S);
    evhttp_set_max_headers_size(admin->http, HEADERS_BYTES_MAX);
    evhttp_set_max_body_size(admin->http, BODY_BYTES_MAX);
    evhttp_set_gencb(admin->http, on_request, admin);
    ARRAY_EACH(fd, &admin->sockets) {
        struct evconnlistener *listener =
            evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, *fd);
        CHECK(listener != NULL && evhttp_bind_listener(admin->http, listener) != NULL);
        evconnlistener_set_error_cb(listener, on_accept_error);
        *ARRAY_PUSH(&admin->listeners) = listener;
    }
}

bool admin_open(const struct host *host, struct endpoint endpoint, struct admin **out,
                struct error *err) {
    struct listening_sockets sockets;
    struct error cause;
    if (!listening_sockets_open(endpoint.host, endpoint.port, &sockets, &cause)) {
        return error_set(err, cause.code,
                         "%s. Choose another with --admin HOST:PORT, or none with --admin off",
                         cause.text);
    }
    CHECK(only_admin == NULL);
    struct admin *admin = MEM_NEW(struct admin);
    admin->host = host;
    admin->sockets = sockets;
    const char *name = endpoint.host[0] == 0 ? "localhost" : endpoint.host;
    admin->url = mem_format("http://%s", SOCKET_TEXT(name, sockets.port));
    admin->pause.task = task_on(ADMIN_LOOP, resume_accepting);
    only_admin = admin;
    latch_call(host->executor, ADMIN_LOOP, start_http, admin);
    *out = admin;
    return true;
}

static void stop_http(void *context) {
    struct admin *admin = context;
    CHECK(!admin->is_serving);
    executor_cancel_timer(admin->host->executor, &admin->pause);
    event_free(admin->enrolment);
    evhttp_free(admin->http);
}

void admin_close(struct admin *admin) {
    if (admin == NULL) return;
    latch_call(admin->host->executor, ADMIN_LOOP, stop_http, admin);
    only_admin = NULL;
    listening_sockets_close(&admin->sockets);
    ARRAY_DEINIT(&admin->listeners);
    ARRAY_DEINIT(&admin->connections);
    mem_free(admin->url);
    mem_free(admin);
}

const char *admin_url(const struct admin *admin) {
    return admin->url;
}

static void begin_serving(void *context) {
    ((struct admin *)context)->is_serving = true;
}

void admin_begin_serving(struct admin *admin, void (*write_metrics)(void *, struct writer *),
                         void *context) {
    admin->write_metrics = write_metrics;
    admin->context = context;
    latch_call(admin->host->executor, ADMIN_LOOP, begin_serving, admin);
}

static void end_serving(void *context) {
    struct admin *admin = context;
    admin->is_serving = false;
    report_if_ended(admin);
}

void admin_end_serving(struct admin *admin) {
    latch_init(&admin->ended);
    latch_call(admin->host->executor, ADMIN_LOOP, end_serving, admin);
    latch_wait(&admin->ended);
}
