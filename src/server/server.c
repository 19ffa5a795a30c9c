#include "server/server.h"

#include "base/logger.h"
#include "os/latch.h"
#include "os/real_host.h"
#include "os/socket.h"
#include "server/connection.h"

#include <errno.h>
#include <event2/event.h>

enum {
    ACCEPT_LOOP = 0,
    ACCEPTS_IN_A_TURN = 64,
    PAUSE_MS = 50,
    WARNING_INTERVAL_MS = 60000,
};

struct listener {
    struct server *server;
    const struct listener_setting *setting;
    struct listening_sockets sockets;
};

/* Once started, it belongs to ACCEPT_LOOP, and each set to its own loop. */
struct server {
    ARRAY(struct listener) listeners;
    const struct host *host;
    ARRAY(struct connection_set) sets;
    size_t connection_count_max;
    ARRAY(struct event *) events;
    struct timer pause;
    int64_t next_warning_ms;
    atomic_uint_fast64_t accepted_count;
};

bool server_open(const struct broker_settings *settings, struct server **out, struct error *err) {
    AUTO(server) *server = MEM_NEW(struct server);
    ARRAY_EACH(setting, &settings->listeners) {
        struct listener *listener = ARRAY_PUSH(&server->listeners);
        *listener = (struct listener){server, setting};
        struct error cause;
        if (!listening_sockets_open(setting->bound.host, setting->bound.port, &listener->sockets,
                                    &cause)) {
            return error_set(err, cause.code, "%s. Choose another with --listen HOST:PORT",
                             cause.text);
        }
    }
    *out = TAKE(server);
    return true;
}

void server_close(struct server *server) {
    if (server == NULL) return;
    ARRAY_EACH(listener, &server->listeners) listening_sockets_close(&listener->sockets);
    ARRAY_DEINIT(&server->listeners);
    ARRAY_DEINIT(&server->sets);
    mem_free(server);
}

static size_t connection_count(const struct server *server) {
    size_t count = 0;
    ARRAY_EACH(set, &server->sets) count += set->count;
    return count;
}

static struct connection_set *least_busy_set(struct server *server) {
    struct connection_set *least = &server->sets.items[0];
    ARRAY_EACH(set, &server->sets) {
        if (set->count < least->count) least = set;
    }
    return least;
}

static void resume_accepting(struct task *task) {
    struct server *server = CONTAINER_OF(task, struct server, pause.task);
    ARRAY_EACH(event, &server->events) CHECK(event_add(*event, NULL) == 0);
}

/* A listener with a client that cannot be accepted stays readable, so watching it would spin. */
static void pause_accepting(struct server *server, const struct error *cause) {
    ARRAY_EACH(event, &server->events) event_del(*event);
    int64_t now_ms = clock_now_ms(server->host->clock);
    executor_set_timer(server->host->executor, &server->pause, (now_ms + PAUSE_MS) * 1000);
    if (now_ms < server->next_warning_ms) return;
    server->next_warning_ms = now_ms + WARNING_INTERVAL_MS;
    logger_warn("new clients must wait: %s. Raise max.connections or `ulimit -n`", cause->text);
}

static void on_clients(evutil_socket_t listening_fd, short events, void *context) {
    struct listener *listener = context;
    struct server *server = listener->server;
    const struct endpoint *advertised = &listener->setting->advertised;
    struct error cause;
    size_t count = connection_count(server);
    if (count >= server->connection_count_max) {
        error_fill(&cause, ERR_LIMIT, "the limit of %zu connections is reached", count);
        pause_accepting(server, &cause);
        return;
    }
    for (size_t left = MIN(server->connection_count_max - count, (size_t)ACCEPTS_IN_A_TURN);
         left > 0; left--) {
        int fd = accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            server->accepted_count++;
            connection_set_add(least_busy_set(server), fd,
                               socket_host_is_wildcard(advertised->host) ? NULL : advertised->host,
                               advertised->port == 0 ? listener->sockets.port : advertised->port);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            error_fill_errno(&cause, errno, "cannot accept");
            pause_accepting(server, &cause);
            return;
        }
    }
}

static void start_accepting(void *context) {
    struct server *server = context;
    struct event_base *base = real_host_event_base(server->host, ACCEPT_LOOP);
    ARRAY_EACH(listener, &server->listeners) {
        ARRAY_EACH(fd, &listener->sockets) {
            struct event *event = event_new(base, *fd, EV_READ | EV_PERSIST, on_clients, listener);
            CHECK(event != NULL);
            *ARRAY_PUSH(&server->events) = event;
        }
    }
    resume_accepting(&server->pause.task);
}

void server_start(struct server *server, struct dispatcher *dispatcher,
                  size_t connection_count_max) {
    server->host = &dispatcher->services->host;
    server->connection_count_max = connection_count_max;
    server->pause.task = task_on(ACCEPT_LOOP, resume_accepting);
    for (int loop = 0; loop < server->host->executor->loop_count; loop++) {
        *ARRAY_PUSH(&server->sets) =
            (struct connection_set){.dispatcher = dispatcher, .loop = loop};
    }
    latch_call(server->host->executor, ACCEPT_LOOP, start_accepting, server);
}

static void stop_accepting(void *context) {
    struct server *server = context;
    executor_cancel_timer(server->host->executor, &server->pause);
    ARRAY_EACH(event, &server->events) event_free(*event);
    ARRAY_DEINIT(&server->events);
    ARRAY_EACH(listener, &server->listeners) listening_sockets_close(&listener->sockets);
}

struct drain {
    struct connection_set *set;
    struct latch done;
};

static void begin_drain(void *context) {
    struct drain *drain = context;
    connection_set_drain(drain->set, latch_init(&drain->done));
}

void server_stop(struct server *server) {
    struct executor *executor = server->host->executor;
    latch_call(executor, ACCEPT_LOOP, stop_accepting, server);
    AUTO_FREE struct drain *drains = mem_alloc_array(server->sets.count, sizeof *drains);
    for (int loop = 0; loop < executor->loop_count; loop++) {
        drains[loop].set = &server->sets.items[loop];
        latch_call(executor, loop, begin_drain, &drains[loop]);
    }
    for (int loop = 0; loop < executor->loop_count; loop++) latch_wait(&drains[loop].done);
}

void server_write_addresses(const struct server *server, struct writer *out) {
    ARRAY_EACH(listener, &server->listeners) {
        writer_format(out, "%s%s", listener == server->listeners.items ? "" : ",",
                      SOCKET_TEXT(listener->setting->bound.host, listener->sockets.port));
    }
}

void server_write_metrics(const struct server *server, struct writer *page) {
    static const char *const reasons[DROP_KIND_COUNT] = {
        [DROP_BAD_REQUEST] = "request", [DROP_STALLED] = "stalled", [DROP_IDLE] = "idle"};
    uint64_t received_bytes = 0;
    uint64_t sent_bytes = 0;
    ARRAY_EACH(set, &server->sets) {
        received_bytes += set->received_bytes;
        sent_bytes += set->sent_bytes;
    }
    metrics_counter(page, "varve_network_received_bytes_total", "Bytes from clients.",
                    (double)received_bytes);
    metrics_counter(page, "varve_network_sent_bytes_total", "Bytes to clients.",
                    (double)sent_bytes);
    metrics_gauge(page, "varve_connections", "Open client connections.",
                  (double)connection_count(server));
    metrics_gauge(page, "varve_connections_max", "The limit on client connections.",
                  (double)server->connection_count_max);
    metrics_counter(page, "varve_connections_accepted_total", "Client connections accepted.",
                    (double)server->accepted_count);
    metrics_describe(page, "varve_connections_dropped_total", METRIC_COUNTER,
                     "Connections that the broker closed, by reason.");
    for (int kind = 0; kind < DROP_KIND_COUNT; kind++) {
        uint64_t count = 0;
        ARRAY_EACH(set, &server->sets) count += set->drop_counts[kind];
        metrics_sample(page, "varve_connections_dropped_total",
                       METRIC_LABEL("reason", reasons[kind]), (double)count);
    }
}
