#include "admin/port.h"

#include "base/logger.h"
#include "os/library.h"
#include "os/real_host.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netinet/tcp.h>

enum {
    HEADERS_BYTES_MAX = 128 * 1024, /* The longest name of a group fits, escaped. */
    CONNECTION_COUNT_MAX = 24,      /* Their descriptors come out of those that main keeps back. */
    IDLE_GRACE_MS = 200, /* How long a connection is safe from H1, without and with output. */
    WRITE_GRACE_MS = 2000,
    PAUSE_MS = 50,
    REVIEW_INTERVAL_MS = 1000,
};

struct connection {
    struct evhttp_connection *http;
    struct bufferevent *stream;
    int64_t waiting_since_ms;
    bool is_busy;
};

struct admin_port {
    struct admin_port_options options;
    struct evhttp *http;
    ARRAY(struct evconnlistener *) listeners;
    ARRAY(struct connection) connections;
    struct bufferevent *newcomer; /* Accepted, and not yet among them. */
    struct event *follow_up;      /* Runs after libevent's callback, and before any more I/O. */
    struct timer review;
};

/* libevent gives a listener's error callback no context of ours. */
static struct admin_port *only_port;

static struct {
    __typeof__(bufferevent_openssl_socket_new) *socket_new;
    __typeof__(bufferevent_openssl_get_ssl) *get_ssl;
    __typeof__(bufferevent_get_openssl_error) *get_error;
} tls_streams;

bool admin_port_load_tls(struct error *err) {
    const struct library_symbol symbols[] = {
        {"bufferevent_openssl_socket_new", &tls_streams.socket_new},
        {"bufferevent_openssl_get_ssl", &tls_streams.get_ssl},
        {"bufferevent_get_openssl_error", &tls_streams.get_error},
    };
    return library_load("libevent_openssl-2.1.so.7", symbols, COUNT_OF(symbols), err);
}

static int64_t now_ms(const struct admin_port *port) {
    return clock_now_ms(port->options.host->clock);
}

static struct connection *find_connection(struct admin_port *port, struct evhttp_connection *http) {
    ARRAY_EACH(connection, &port->connections) {
        if (connection->http == http) return connection;
    }
    return NULL;
}

static void log_tls_failure(struct bufferevent *stream) {
    unsigned long code = 0;
    /* libevent puts a result of SSL_get_error, which is small, among OpenSSL's own codes. */
    for (unsigned long each; (each = tls_streams.get_error(stream)) != 0;) {
        if (each > UINT8_MAX) code = each;
    }
    if (code == 0) return;
    struct error cause;
    struct socket_address client;
    tls_explain(tls_streams.get_ssl(stream), code, &cause);
    socket_peer_address(bufferevent_getfd(stream), &client);
    const char *who = client.host[0] != 0 ? client.host : "a client that has left";
    logger_info("TLS failed on the admin port for %s: %s", who, cause.text);
}

static void review_within(struct admin_port *port, int64_t delay_ms) {
    int64_t due_us = (now_ms(port) + delay_ms) * 1000;
    if (timer_is_set(&port->review) && port->review.due_us <= due_us) return;
    executor_set_timer(port->options.host->executor, &port->review, due_us);
}

static void forget_connection(struct evhttp_connection *http, void *context) {
    struct admin_port *port = context;
    struct connection *connection = find_connection(port, http);
    if (port->options.tls != NULL) log_tls_failure(connection->stream);
    if (port->connections.count >= CONNECTION_COUNT_MAX) review_within(port, 0);
    ARRAY_REMOVE(&port->connections, (size_t)(connection - port->connections.items), 1);
}

static void drop(struct connection *connection) {
    bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

static void pause_accepting(struct admin_port *port) {
    ARRAY_EACH(listener, &port->listeners) evconnlistener_disable(*listener);
    review_within(port, PAUSE_MS);
}

/* Leaves room for one more connection besides `arriving_count`, or else stops accepting. */
static bool make_room(struct admin_port *port, size_t arriving_count) {
    if (port->connections.count + arriving_count < CONNECTION_COUNT_MAX) return true;
    struct connection *oldest = NULL;
    ARRAY_EACH(each, &port->connections) {
        bool is_writing = evbuffer_get_length(bufferevent_get_output(each->stream)) > 0;
        int64_t grace_ms = is_writing ? WRITE_GRACE_MS : IDLE_GRACE_MS;
        if (each->is_busy || now_ms(port) - each->waiting_since_ms < grace_ms) continue;
        if (oldest == NULL || each->waiting_since_ms < oldest->waiting_since_ms) oldest = each;
    }
    if (oldest == NULL) {
        pause_accepting(port);
    } else {
        drop(oldest);
    }
    return oldest != NULL;
}

static void review(struct task *task) {
    struct admin_port *port = CONTAINER_OF(task, struct admin_port, review.task);
    for (size_t i = port->connections.count; i-- > 0;) {
        struct connection *each = &port->connections.items[i];
        if (!each->is_busy && now_ms(port) - each->waiting_since_ms > port->options.timeout_ms) {
            drop(each);
        }
    }
    if (make_room(port, 0)) {
        ARRAY_EACH(listener, &port->listeners) evconnlistener_enable(*listener);
    }
    if (port->connections.count > 0) review_within(port, REVIEW_INTERVAL_MS);
}

/* Without a pause, running out of descriptors would spin the loop. */
static void on_accept_error(struct evconnlistener *listener, void *http) {
    pause_accepting(only_port);
}

/* libevent 2.1 has no limit on connections, and shows one before its first request only as the
 * argument of its stream's callbacks. It sets those just after new_stream returns. */
static void enrol_newcomer(struct admin_port *port) {
    if (port->newcomer == NULL) return;
    void *http = NULL;
    bufferevent_getcb(port->newcomer, NULL, NULL, NULL, &http);
    if (http != NULL) {
        *ARRAY_PUSH(&port->connections) = (struct connection){http, port->newcomer, now_ms(port)};
        evhttp_connection_set_closecb(http, forget_connection, port);
        review_within(port, REVIEW_INTERVAL_MS);
    }
    bufferevent_decref(TAKE(port->newcomer));
}

static void discard_input(struct bufferevent *stream, void *http) {
    evbuffer_drain(bufferevent_get_input(stream), SIZE_MAX);
}

static void end_discarding(struct bufferevent *stream, short events, void *http) {
    evhttp_connection_free(http);
}

/* libevent refuses a body that is too large by itself, in HTML, and hangs up so early that most
 * clients see only a broken pipe. This puts the API's error in its place, and lets them finish. */
static void mend_refusal(struct connection *connection) {
    static const char theirs[] = "HTTP/1.1 413 Request Entity";
    static const char body[] =
        "{\"error\":{\"code\":\"too_large\",\"message\":\"the body is larger than 2 MiB\","
        "\"field\":\"body\",\"suggestion\":null}}\n";
    _Static_assert(ADMIN_BODY_BYTES_MAX == 2 * MIB, "the message gives the limit");
    struct evbuffer *output = bufferevent_get_output(connection->stream);
    char start[sizeof theirs] = {0};
    size_t size = MIN(evbuffer_get_length(output), sizeof start - 1);
    if (size > 0) memcpy(start, evbuffer_pullup(output, (ev_ssize_t)size), size);
    if (strcmp(start, theirs) != 0) return;
    evbuffer_unfreeze(output, 1);
    evbuffer_drain(output, SIZE_MAX);
    evbuffer_add_printf(output,
                        "HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\n"
                        "Connection: close\r\nContent-Length: %zu\r\n\r\n%s",
                        sizeof body - 1, body);
    bufferevent_setcb(connection->stream, discard_input, NULL, end_discarding, connection->http);
    discard_input(connection->stream, NULL);
    bufferevent_enable(connection->stream, EV_READ | EV_WRITE);
}

static void follow_up(evutil_socket_t fd, short events, void *context) {
    struct admin_port *port = context;
    enrol_newcomer(port);
    ARRAY_EACH(connection, &port->connections) mend_refusal(connection);
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change,
                      void *context) {
    if (change->n_added > 0) event_active(((struct admin_port *)context)->follow_up, 0, 0);
}

static struct bufferevent *new_stream(struct event_base *base, void *context) {
    struct admin_port *port = context;
    const struct admin_port_options *options = &port->options;
    enrol_newcomer(port);
    make_room(port, 1);
    struct bufferevent *stream =
        options->tls == NULL
            ? bufferevent_socket_new(base, -1, 0)
            : tls_streams.socket_new(base, -1,
                                     tls_context_accept(options->tls, options->client_auth),
                                     BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    CHECK(stream != NULL);
    bufferevent_setwatermark(stream, EV_READ, 0, HEADERS_BYTES_MAX + ADMIN_BODY_BYTES_MAX);
    CHECK(evbuffer_add_cb(bufferevent_get_output(stream), on_output, port) != NULL);
    bufferevent_incref(stream);
    port->newcomer = stream;
    event_active(port->follow_up, 0, 0);
    return stream;
}

static void on_request(struct evhttp_request *request, void *context) {
    struct admin_port *port = context;
    enrol_newcomer(port);
    find_connection(port, evhttp_request_get_connection(request))->is_busy = true;
    port->options.on_request(port->options.context, request);
}

struct admin_port *admin_port_open(const struct admin_port_options *options) {
    CHECK(only_port == NULL);
    struct admin_port *port = only_port = MEM_NEW(struct admin_port);
    struct event_base *base = real_host_event_base(options->host, ADMIN_LOOP);
    port->options = *options;
    port->review.task = task_on(ADMIN_LOOP, review);
    port->http = evhttp_new(base);
    port->follow_up = event_new(base, -1, 0, follow_up, port);
    CHECK(port->http != NULL && port->follow_up != NULL);
    evhttp_set_bevcb(port->http, new_stream, port);
    evhttp_set_timeout(port->http, (int)(options->timeout_ms / 1000) + 1);
    evhttp_set_max_headers_size(port->http, HEADERS_BYTES_MAX);
    evhttp_set_max_body_size(port->http, ADMIN_BODY_BYTES_MAX);
    evhttp_set_allowed_methods(port->http, UINT16_MAX & ~EVHTTP_REQ_CONNECT);
    evhttp_set_default_content_type(port->http, NULL);
    evhttp_set_gencb(port->http, on_request, port);
    ARRAY_EACH(fd, options->sockets) {
        setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); /* It is inherited. */
        struct evconnlistener *listener =
            evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, *fd);
        CHECK(listener != NULL && evhttp_bind_listener(port->http, listener) != NULL);
        evconnlistener_set_error_cb(listener, on_accept_error);
        *ARRAY_PUSH(&port->listeners) = listener;
    }
    return port;
}

void admin_port_close(struct admin_port *port) {
    enrol_newcomer(port);
    evhttp_free(port->http);
    executor_cancel_timer(port->options.host->executor, &port->review);
    event_free(port->follow_up);
    ARRAY_DEINIT(&port->listeners);
    ARRAY_DEINIT(&port->connections);
    mem_free(port);
    only_port = NULL;
}

struct admin_client admin_port_client(const struct admin_port *port,
                                      struct evhttp_request *request) {
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct admin_client client = {0};
    socket_peer_address(bufferevent_getfd(stream), &client.address);
    socket_local_address(bufferevent_getfd(stream), &client.local_address);
    if (port->options.tls != NULL) client.subject = tls_client_subject(tls_streams.get_ssl(stream));
    return client;
}

void admin_port_reply(struct admin_port *port, struct evhttp_request *request, int status,
                      struct bytes body) {
    /* There is none if the client has gone. Sending then only frees the request. */
    struct connection *connection = find_connection(port, evhttp_request_get_connection(request));
    if (connection != NULL) {
        connection->is_busy = false;
        connection->waiting_since_ms = now_ms(port);
    }
    if (port->connections.count >= CONNECTION_COUNT_MAX) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    }
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD && body.size > 0) {
        CHECK(evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size) == 0);
    }
    evhttp_send_reply(request, status, status == HTTP_ENTITYTOOLARGE ? "Content Too Large" : NULL,
                      NULL);
}
