#include "server/server.h"

#include "auth/subject_rules.h"
#include "auth/users.h"
#include "os/latch.h"
#include "os/real_host.h"
#include "server/connection.h"
#include "server/handshake.h"
#include "server/transport.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

enum {
    ACCEPT_LOOP = 0,
    ACCEPTS_IN_A_TURN = 64,
    PAUSE_MS = 50,
    LINGER_POLL_US = 5000,
    WARNING_INTERVAL_MS = 60000,
};

struct listener {
    struct server *server;
    const struct listener_setting *setting;
    struct listening_sockets sockets;
    struct entrance entrance;
};

/* Once started, it belongs to ACCEPT_LOOP, and each set to its own loop. */
struct server {
    ARRAY(struct listener) listeners;
    struct tls_context *tls;
    struct address_limits *limits;
    const struct services *services;
    const struct host *host;
    struct budget handshake_turns;
    ARRAY(struct client_set) sets;
    size_t connection_count_max;
    ARRAY(struct event *) events;
    struct timer pause;
    int64_t next_warning_ms;
    atomic_uint_fast64_t accepted_count;
};

static bool open_tls(struct server *server, const struct broker_settings *settings,
                     struct error *err) {
    bool is_used = settings->is_admin_tls;
    bool can_ask_for_certificates = settings->is_admin_tls;
    ARRAY_EACH(listener, &settings->listeners) {
        is_used |= listener->has_tls;
        can_ask_for_certificates |= listener->has_tls && !listener->has_sasl;
    }
    if (settings->tls_client_auth != TLS_CLIENT_AUTH_NONE && !can_ask_for_certificates) {
        logger_warn("ssl.client.auth has no effect: no listener has the protocol SSL");
    }
    if (!is_used && settings->tls.certificate_file != NULL) {
        logger_warn("the certificate is not used: no listener has the protocol SSL or SASL_SSL");
    }
    if (!is_used) return true;
    if (!subject_rules_check(settings->tls_subject_rules, err)) {
        return error_wrap(err, "ssl.principal.mapping.rules");
    }
    return tls_context_open(&settings->tls, &server->tls, err);
}

static bool open_listener(struct listener *listener, const struct broker_settings *settings,
                          struct error *err) {
    const struct listener_setting *setting = listener->setting;
    struct error cause;
    if (!listening_sockets_open(setting->bound.host, setting->bound.port, &listener->sockets,
                                &cause)) {
        return error_set(err, cause.code, "%s. Choose another with --listen HOST:PORT", cause.text);
    }
    const struct endpoint *advertised = &setting->advertised;
    listener->entrance = (struct entrance){
        .name = setting->name,
        .advertised_host = socket_host_is_wildcard(advertised->host) ? NULL : advertised->host,
        .advertised_port = advertised->port ?: listener->sockets.port,
        .tls = setting->has_tls ? listener->server->tls : NULL,
        .client_auth = setting->has_sasl ? TLS_CLIENT_AUTH_NONE : settings->tls_client_auth,
        .has_sasl = setting->has_sasl,
    };
    return true;
}

bool server_open(const struct broker_settings *settings, struct server **out, struct error *err) {
    AUTO(server) *server = MEM_NEW(struct server);
    if (!address_limits_new(settings, &server->limits, err) || !open_tls(server, settings, err)) {
        return false;
    }
    ARRAY_EACH(setting, &settings->listeners) {
        struct listener *listener = ARRAY_PUSH(&server->listeners);
        *listener = (struct listener){server, setting};
        if (!open_listener(listener, settings, err)) return false;
    }
    *out = TAKE(server);
    return true;
}

void server_close(struct server *server) {
    if (server == NULL) return;
    ARRAY_EACH(listener, &server->listeners) listening_sockets_close(&listener->sockets);
    ARRAY_DEINIT(&server->listeners);
    if (server->sets.count > 0) budget_deinit(&server->handshake_turns);
    ARRAY_EACH(set, &server->sets) mem_free(set->buffers);
    ARRAY_DEINIT(&server->sets);
    address_limits_free(server->limits);
    tls_context_close(server->tls);
    mem_free(server);
}

void server_reload(struct server *server) {
    struct error err;
    if (server->tls == NULL) {
        logger_info("there is no certificate to reload");
    } else if (tls_context_reload(server->tls, &err)) {
        logger_info("reloaded the certificate from %s",
                    server->services->settings->tls.certificate_file);
    } else {
        logger_error("keeping the old certificate: %s", err.text);
    }
    users_refresh_keys(server->services->users);
}

struct tls_context *server_tls(const struct server *server) {
    return server->tls;
}

int server_port(const struct server *server, size_t listener_index) {
    CHECK(listener_index < server->listeners.count);
    return server->listeners.items[listener_index].sockets.port;
}

size_t server_connection_count(const struct server *server) {
    size_t count = 0;
    ARRAY_EACH(set, &server->sets) count += set->count;
    return count;
}

static struct client_set *least_busy_set(struct server *server) {
    struct client_set *least = &server->sets.items[0];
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
    logger_warn("new clients must wait: %s. Raise `ulimit -n`", cause->text);
}

static bool check_count(const struct server *server, struct error *err) {
    if (server_connection_count(server) < server->connection_count_max) return true;
    bool is_set =
        server->connection_count_max == (size_t)server->services->settings->max_connections;
    return error_set(err, ERR_LIMIT, "the broker has the %zu connections that %s allows",
                     server->connection_count_max, is_set ? "max.connections" : "`ulimit -n`");
}

/* Takes the client. */
static void admit(struct server *server, struct client *client) {
    client->set = least_busy_set(server);
    struct error cause;
    if (!check_count(server, &cause) ||
        !address_limits_enter(server->limits, client->address.host, &cause)) {
        client_report_drop(client, DROP_LIMIT, cause.text);
        close(client->fd);
        return;
    }
    server->accepted_count++;
    client->set->count++;
    client->login_end_us = clock_now_us(server->host->clock) +
                           (int64_t)server->services->settings->login_timeout_ms * 1000;
    if (client->entrance->tls != NULL) {
        handshake_start(client);
    } else {
        connection_start(client);
    }
}

static void on_clients(evutil_socket_t listening_fd, short events, void *context) {
    struct listener *listener = context;
    struct server *server = listener->server;
    for (int left = ACCEPTS_IN_A_TURN; left > 0; left--) {
        struct client client = {.entrance = &listener->entrance};
        client.fd = socket_accept(listening_fd, &client.address);
        if (client.fd >= 0) {
            admit(server, &client);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            struct error cause;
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
    server->services = dispatcher->services;
    server->host = &dispatcher->services->host;
    server->connection_count_max = connection_count_max;
    server->pause.task = task_on(ACCEPT_LOOP, resume_accepting);
    struct executor *executor = server->host->executor;
    budget_init(&server->handshake_turns, executor, (size_t)MAX(executor->loop_count / 2, 1));
    for (int loop = 0; loop < executor->loop_count; loop++) {
        *ARRAY_PUSH(&server->sets) = (struct client_set){
            .dispatcher = dispatcher,
            .loop = loop,
            .limits = server->limits,
            .handshake_turns = &server->handshake_turns,
            .buffers = mem_alloc_raw(sizeof(struct transport_buffers)),
        };
    }
    latch_call(executor, ACCEPT_LOOP, start_accepting, server);
}

static void stop_accepting(void *context) {
    struct server *server = context;
    executor_cancel_timer(server->host->executor, &server->pause);
    ARRAY_EACH(event, &server->events) event_free(*event);
    ARRAY_DEINIT(&server->events);
    ARRAY_EACH(listener, &server->listeners) listening_sockets_close(&listener->sockets);
}

struct drain {
    struct client_set *set;
    struct latch done;
};

static void begin_drain(void *context) {
    struct drain *drain = context;
    drain->set->drained = latch_init(&drain->done);
    handshakes_abandon(drain->set);
    connections_drain(drain->set);
    client_set_report_if_drained(drain->set);
}

/* A client can retry a refused connection or an error code. Some give up on a call whose connection
 * closes, so those that are under way get the time to be sent elsewhere. */
static void linger(struct server *server, int linger_ms) {
    struct clock *clock = server->host->clock;
    int64_t end_ms = clock_now_ms(clock) + linger_ms;
    while (server_connection_count(server) > 0) {
        if (clock_now_ms(clock) >= end_ms) {
            logger_info("closing the connections whose clients have not moved: %zu",
                        server_connection_count(server));
            return;
        }
        clock_sleep_us(clock, LINGER_POLL_US);
    }
}

void server_stop(struct server *server, int linger_ms) {
    struct executor *executor = server->host->executor;
    latch_call(executor, ACCEPT_LOOP, stop_accepting, server);
    if (linger_ms > 0) linger(server, linger_ms);
    AUTO_FREE struct drain *drains = mem_alloc_array(server->sets.count, sizeof *drains);
    for (int loop = 0; loop < executor->loop_count; loop++) {
        drains[loop].set = &server->sets.items[loop];
        latch_call(executor, loop, begin_drain, &drains[loop]);
    }
    for (int loop = 0; loop < executor->loop_count; loop++) latch_wait(&drains[loop].done);
}

void server_write_addresses(const struct server *server, struct writer *out) {
    ARRAY_EACH(listener, &server->listeners) {
        const struct listener_setting *setting = listener->setting;
        if (listener != server->listeners.items) writer_u8(out, ',');
        if (setting->has_tls || setting->has_sasl) {
            writer_format(out, "%s%s://", setting->has_sasl ? "SASL_" : "",
                          setting->has_tls ? "SSL" : "PLAINTEXT");
        }
        writer_format(out, "%s", SOCKET_TEXT(setting->bound.host, listener->sockets.port));
    }
}

void server_write_metrics(const struct server *server, struct writer *page) {
    static const char *const reasons[DROP_KIND_COUNT] = {
        [DROP_BAD_REQUEST] = "request", [DROP_STALLED] = "stalled",
        [DROP_IDLE] = "idle",           [DROP_TLS] = "tls",
        [DROP_LOGIN] = "login",         [DROP_LIMIT] = "limit",
    };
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
                  (double)server_connection_count(server));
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
    if (server->tls == NULL) return;
    metrics_gauge(page, "varve_tls_certificate_expiry_timestamp_seconds",
                  "When the broker's certificate expires.",
                  (double)tls_context_expiry_wall_ms(server->tls) / 1000);
}
