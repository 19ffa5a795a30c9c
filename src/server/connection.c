#include "server/connection.h"

#include "server/framer.h"
#include "server/transport.h"

#include <event2/event.h>
#include <poll.h>

enum {
    EXTRA_BYTES_WHEN_SHORT = 2 * FRAMER_HEAD_BYTES,
    TURN_BYTES = 256 * 1024, /* After reading this much, the loop's other work gets a turn. */
    SEND_PIECES_MAX = 512,
    PROGRESS_BYTES = 16 * 1024, /* Fewer than this in a stall timeout count as a stall. */
    PATIENT_TIMEOUT_COUNT = 3,  /* How many of them a client gets while it harms no one. */
    INSPECTION_PERIOD_MS_MAX = 1000,
    DRAIN_TIMEOUT_MS = 2000,
};

/* Since when a transfer has made no progress worth the name. */
struct progress {
    int64_t since_us;
    size_t bytes;
};

struct connection {
    struct client client;
    struct link link;
    struct event *event;
    struct transport transport;
    struct socket_address local;
    char *principal; /* That of its certificate, or NULL. */
    bool is_closed;

    struct pipeline *pipeline;
    struct framer framer;
    struct bytes backlog; /* Received when the framer could not take it: one receipt's extra. */
    size_t backlog_pos;

    struct task life; /* Opens it, and at the end frees it. */
    struct task granted;
    struct task next_turn;
    bool is_next_turn_posted;

    struct timer inspection;
    int64_t active_us;
    int64_t drain_end_us; /* 0 unless the server is stopping. */
    uint64_t timed_frame; /* Which frame `receiving` is about. */
    struct progress receiving, sending;
    int64_t record_since_us; /* When an inspection first found a part of a TLS record, or 0. */
};

static const struct services *services_of(const struct connection *connection) {
    return client_services(&connection->client);
}

static struct executor *executor_of(const struct connection *connection) {
    return services_of(connection)->host.executor;
}

static int64_t now_us_of(const struct connection *connection) {
    return clock_now_us(services_of(connection)->host.clock);
}

static void progress_add(struct progress *progress, size_t bytes, int64_t now_us) {
    progress->bytes += bytes;
    if (progress->bytes >= PROGRESS_BYTES) *progress = (struct progress){now_us};
}

/* A loop keeps the order of its tasks, so `granted` and `next_turn` have run by now. */
static void free_connection(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, life);
    struct client client = connection->client;
    list_remove(&client.set->connections, &connection->link);
    mem_free(connection->principal);
    mem_free(connection);
    client_release(&client);
}

static void close_connection(struct connection *connection) {
    connection->is_closed = true;
    if (connection->event != NULL) event_free(connection->event);
    transport_close(&connection->transport);
    executor_cancel_timer(executor_of(connection), &connection->inspection);
    framer_stop(&connection->framer);
    bytes_free(&connection->backlog);
    connection->life.run = free_connection;
    pipeline_close(connection->pipeline, &connection->life);
}

static void drop(struct connection *connection, enum client_drop kind, const char *reason) {
    client_report_drop(&connection->client, kind, reason);
    close_connection(connection);
}

/* False if the client is gone. */
static bool send_replies(struct connection *connection) {
    while (connection->transport.is_writable) {
        struct iovec pieces[SEND_PIECES_MAX];
        size_t count = pipeline_gather(connection->pipeline, pieces, COUNT_OF(pieces));
        if (count == 0) {
            connection->sending = (struct progress){0};
            break;
        }
        size_t sent = 0;
        if (!transport_send(&connection->transport, pieces, count, &sent)) return false;

        int64_t now_us = now_us_of(connection);
        if (connection->sending.since_us == 0) connection->sending.since_us = now_us;
        progress_add(&connection->sending, sent, now_us);
        if (sent > 0) connection->active_us = now_us;
        atomic_fetch_add_explicit(&connection->client.set->sent_bytes, sent, memory_order_relaxed);
        pipeline_consume(connection->pipeline, sent);
    }
    return true;
}

/* The clock also runs while a frame waits for memory. A live sender fills the socket meanwhile, so
 * its first read is progress, and a queue of stalled ones does not cost a timeout each. */
static void time_frame(struct connection *connection, size_t bytes, int64_t now_us) {
    if (connection->timed_frame != connection->framer.frame_count) {
        connection->timed_frame = connection->framer.frame_count;
        connection->receiving = (struct progress){now_us};
    }
    progress_add(&connection->receiving, bytes, now_us);
}

/* Receives the rest of the current frame in place, and what follows it into the loop's buffer.
 * Returns how much it took from the socket. */
static size_t receive_once(struct connection *connection) {
    struct framer *framer = &connection->framer;
    struct client_set *set = connection->client.set;
    /* No budget counts a backlog, so keep it small when one is likely. */
    bool is_short = !pipeline_is_logged_in(connection->pipeline) ||
                    budget_has_waiters(&framer->dispatcher->pools->requests);
    struct receipt receipt;
    struct error err;
    if (!transport_receive(&connection->transport, framer_space(framer),
                           is_short ? EXTRA_BYTES_WHEN_SHORT : TRANSPORT_EXTRA_BYTES_MAX,
                           set->buffers, &receipt, &err)) {
        framer_fail(framer, err.text);
        return 0;
    }
    if (receipt.is_end) {
        framer_end(framer);
        pipeline_hurry(connection->pipeline);
    }
    size_t size = receipt.in_place_bytes + receipt.extra.size;
    if (size == 0) return receipt.wire_bytes;
    connection->active_us = now_us_of(connection);
    atomic_fetch_add_explicit(&set->received_bytes, size, memory_order_relaxed);

    framer_fill(framer, receipt.in_place_bytes);
    struct bytes rest = bytes_from(receipt.extra, framer_feed(framer, receipt.extra));
    if (rest.size > 0) connection->backlog = bytes_copy(rest);
    time_frame(connection, size, connection->active_us);
    return receipt.wire_bytes;
}

static void feed_backlog(struct connection *connection) {
    struct bytes rest = bytes_from(connection->backlog, connection->backlog_pos);
    connection->backlog_pos += framer_feed(&connection->framer, rest);
    time_frame(connection, 0, now_us_of(connection));
    if (connection->backlog_pos < connection->backlog.size) return;
    bytes_free(&connection->backlog);
    connection->backlog_pos = 0;
}

static void receive_requests(struct connection *connection) {
    if (connection->backlog.size > 0) feed_backlog(connection);
    size_t size = 0;
    while (connection->transport.is_readable && !connection->is_next_turn_posted &&
           framer_wants_bytes(&connection->framer)) {
        if (size < TURN_BYTES) {
            size += receive_once(connection);
        } else {
            connection->is_next_turn_posted = true;
            executor_post(executor_of(connection), &connection->next_turn);
        }
    }
    transport_expect(&connection->transport, framer_space(&connection->framer).iov_len);
}

/* Inspections fall on multiples of their period, so that one wake-up serves every connection. */
static int64_t next_inspection_us(const struct connection *connection, int64_t now_us) {
    const struct broker_settings *settings = services_of(connection)->settings;
    int64_t period_ms = MIN(INSPECTION_PERIOD_MS_MAX, settings->socket_stall_timeout_ms / 2);
    if (settings->connections_max_idle_ms >= 0) {
        period_ms = MIN(period_ms, settings->connections_max_idle_ms / 2);
    }
    int64_t period_us = MAX(period_ms, 10) * 1000;
    return (now_us / period_us + 1) * period_us;
}

static void inspect_soon(struct connection *connection, int64_t now_us) {
    int64_t due_us = next_inspection_us(connection, now_us);
    if (timer_is_set(&connection->inspection) && connection->inspection.due_us <= due_us) return;
    executor_set_timer(executor_of(connection), &connection->inspection, due_us);
}

/* Does all that can be done now. Every kind of event ends here. */
static void advance(void *context) {
    struct connection *connection = context;
    if (connection->is_closed) return;
    bool is_alive = send_replies(connection);
    if (is_alive) receive_requests(connection);
    const char *failure = pipeline_failure(connection->pipeline);
    if (pipeline_has_refused_login(connection->pipeline)) {
        drop(connection, DROP_LOGIN, NULL);
    } else if (failure != NULL) {
        drop(connection, DROP_BAD_REQUEST, failure);
    } else if (!is_alive ||
               (connection->framer.is_stopped && pipeline_is_idle(connection->pipeline))) {
        close_connection(connection);
    } else {
        inspect_soon(connection, now_us_of(connection));
    }
}

static void note_hang_up(struct connection *connection) {
    connection->transport.has_hung_up = true;
    connection->transport.is_readable = true;
    pipeline_hurry(connection->pipeline);
}

static void on_socket(int fd, short events, void *context) {
    struct connection *connection = context;
    if (events & EV_READ) connection->transport.is_readable = true;
    if (events & EV_WRITE) connection->transport.is_writable = true;
    if (events & EV_CLOSED) note_hang_up(connection);
    advance(connection);
}

static void on_granted(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, granted);
    framer_resume(&connection->framer);
    connection->active_us = now_us_of(connection);
    advance(connection);
}

static void on_next_turn(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, next_turn);
    connection->is_next_turn_posted = false;
    advance(connection);
}

/* A sender may make steady progress, and still keep a large frame's memory for hours. */
static bool is_too_slow(const struct framer *framer, int64_t held_us, int64_t timeout_us) {
    double share_due = (double)held_us / (double)(PATIENT_TIMEOUT_COUNT * timeout_us);
    return held_us >= timeout_us && (double)framer->filled_bytes < share_due * framer->frame->size;
}

/* Why a request's arrival has taken too long, or NULL. */
static const char *find_slow_request(const struct connection *connection, int64_t now_us,
                                     int64_t timeout_us) {
    const struct framer *framer = &connection->framer;
    if (!framer_is_within_frame(framer) || framer->awaited != NULL) return NULL;
    int64_t stalled_us = now_us - connection->receiving.since_us;
    if (stalled_us >= PATIENT_TIMEOUT_COUNT * timeout_us) {
        return "it stalled within a request for three times socket.stall.timeout.ms";
    }
    if (framer->frame == NULL) return NULL;
    struct budget *pool = framer->frame->budget;
    if (stalled_us >= timeout_us && memory_pool_is_short(pool)) {
        return "it stalled within a request for socket.stall.timeout.ms, while memory was short";
    }
    int64_t held_us = now_us - framer->reserved_us;
    if (!pipeline_is_logged_in(connection->pipeline) && held_us >= (int64_t)LOGIN_GRACE_MS * 1000 &&
        budget_has_waiters(pool)) {
        return "it stalled within a request while others waited to log in";
    }
    if (is_too_slow(framer, held_us, timeout_us) && budget_has_waiters(pool)) {
        return "its request would take over three times socket.stall.timeout.ms to arrive, while "
               "others waited for its memory";
    }
    return NULL;
}

/* The framer sees nothing of a TLS record until all of it has come. */
static const char *find_slow_record(struct connection *connection, int64_t now_us,
                                    int64_t timeout_us) {
    const struct tls_stream *tls = connection->transport.tls;
    if (tls == NULL || !tls_stream_is_within_record(tls) ||
        !framer_wants_bytes(&connection->framer)) {
        connection->record_since_us = 0;
        return NULL;
    }
    if (connection->record_since_us < connection->active_us) connection->record_since_us = now_us;
    if (now_us - connection->record_since_us < PATIENT_TIMEOUT_COUNT * timeout_us) return NULL;
    return "it stalled within a TLS record for three times socket.stall.timeout.ms";
}

static const char *find_unread_reply(const struct connection *connection, int64_t now_us,
                                     int64_t timeout_us) {
    if (connection->transport.is_writable) return NULL;
    int64_t stalled_us = now_us - connection->sending.since_us;
    if (stalled_us >= timeout_us && pipeline_blocks_others(connection->pipeline)) {
        return "it stalled within a reply for socket.stall.timeout.ms, while memory was short";
    }
    if (stalled_us >= PATIENT_TIMEOUT_COUNT * timeout_us) {
        return "it stalled within a reply for three times socket.stall.timeout.ms";
    }
    return NULL;
}

/* INT64_MAX if there is no limit, or if it is the client that waits for us. */
static int64_t idle_end_us(const struct connection *connection) {
    int64_t idle_ms = services_of(connection)->settings->connections_max_idle_ms;
    bool is_served = connection->framer.awaited != NULL ||
                     !pipeline_is_idle(connection->pipeline) ||
                     !pipeline_has_room(connection->pipeline);
    if (idle_ms < 0 || idle_ms >= (INT64_MAX - connection->active_us) / 1000) return INT64_MAX;
    return is_served && connection->transport.is_writable ? INT64_MAX
                                                          : connection->active_us + idle_ms * 1000;
}

static int64_t login_end_us(const struct connection *connection) {
    return pipeline_is_logged_in(connection->pipeline) ? INT64_MAX
                                                       : connection->client.login_end_us;
}

/* An edge does not tell all: a reset may hide behind the last bytes read, and a slow reader may
 * have made room without freeing enough to be reported. */
static void probe(struct connection *connection) {
    struct pollfd state = {.fd = connection->transport.fd, .events = POLLRDHUP};
    if (poll(&state, 1, 0) > 0) note_hang_up(connection);
    connection->transport.is_writable = true;
    connection->transport.is_readable |= connection->transport.gather_bytes != 0;
    advance(connection);
}

static void inspect(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, inspection.task);
    probe(connection);
    if (connection->is_closed) return;
    int64_t now_us = now_us_of(connection);
    int64_t timeout_us = (int64_t)services_of(connection)->settings->socket_stall_timeout_ms * 1000;
    pipeline_give_way(connection->pipeline, now_us - timeout_us);
    const char *stall = find_slow_request(connection, now_us, timeout_us);
    if (stall == NULL) stall = find_slow_record(connection, now_us, timeout_us);
    if (stall == NULL) stall = find_unread_reply(connection, now_us, timeout_us);
    if (connection->drain_end_us != 0 && now_us >= connection->drain_end_us) {
        close_connection(connection);
    } else if (now_us >= login_end_us(connection)) {
        drop(connection, DROP_LOGIN, "it did not log in within connection.login.timeout.ms");
    } else if (stall != NULL) {
        drop(connection, DROP_STALLED, stall);
    } else if (now_us >= idle_end_us(connection)) {
        drop(connection, DROP_IDLE, "it was idle for connections.max.idle.ms");
    } else if (!framer_is_within_frame(&connection->framer) && connection->record_since_us == 0 &&
               pipeline_is_idle(connection->pipeline)) {
        executor_set_timer(executor_of(connection), &connection->inspection,
                           MIN(idle_end_us(connection), login_end_us(connection)));
    }
}

static void open_connection(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, life);
    const struct client *client = &connection->client;
    const struct entrance *entrance = client->entrance;
    struct client_set *set = client->set;
    list_append(&set->connections, &connection->link);
    if (entrance->advertised_host == NULL) socket_local_address(client->fd, &connection->local);
    connection->pipeline = pipeline_new(&(struct pipeline_options){
        .dispatcher = set->dispatcher,
        .loop = set->loop,
        .peer = {client->address.host, client->address.port,
                 entrance->advertised_host ?: connection->local.host, entrance->advertised_port,
                 connection->principal, entrance->name},
        .needs_login = entrance->has_sasl,
        .on_change = advance,
        .context = connection,
    });
    connection->framer = (struct framer){
        .dispatcher = set->dispatcher,
        .pipeline = connection->pipeline,
        .granted = &connection->granted,
    };
    connection->active_us = now_us_of(connection);
    connection->event = client_watch(client, on_socket, connection);
    if (connection->event == NULL) close_connection(connection);
}

static struct connection *new_connection(const struct client *client) {
    int loop = client->set->loop;
    struct connection *connection = MEM_NEW(struct connection);
    *connection = (struct connection){
        .client = *client,
        .transport = {.fd = client->fd, .is_writable = true},
        .life = task_on(loop, open_connection),
        .granted = task_on(loop, on_granted),
        .next_turn = task_on(loop, on_next_turn),
        .inspection.task = task_on(loop, inspect),
    };
    return connection;
}

void connection_start(const struct client *client) {
    executor_post(client_services(client)->host.executor, &new_connection(client)->life);
}

void connection_open_secure(const struct client *client, struct tls_stream *stream,
                            char *principal) {
    struct connection *connection = new_connection(client);
    connection->transport.tls = stream;
    connection->principal = principal;
    open_connection(&connection->life);
}

void connections_drain(struct client_set *set) {
    LIST_EACH(link, &set->connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (connection->is_closed) continue;
        connection->drain_end_us = now_us_of(connection) + DRAIN_TIMEOUT_MS * 1000;
        framer_stop(&connection->framer);
        pipeline_hurry(connection->pipeline);
        advance(connection);
    }
}
