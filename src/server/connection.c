#include "server/connection.h"

#include "base/logger.h"
#include "os/real_host.h"
#include "os/socket.h"
#include "server/framer.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <unistd.h>

enum {
    SCRATCH_BYTES = 32 * 1024,
    SCRATCH_BYTES_WHEN_SHORT = 512,
    TURN_BYTES = 256 * 1024, /* After reading this much, the loop's other work gets a turn. */
    SEND_PIECES_MAX = 512,
    PROGRESS_BYTES = 16 * 1024, /* Fewer than this in a stall timeout count as a stall. */
    INSPECTION_PERIOD_MS_MAX = 1000,
    DRAIN_TIMEOUT_MS = 2000,
};

/* Since when a transfer has made no progress worth the name. */
struct progress {
    int64_t since_us;
    size_t bytes;
};

/* The socket is edge-triggered and registered once, so these flags remember what it has said. */
struct connection {
    struct connection_set *set;
    struct link link;
    int fd;
    struct event *event;
    struct socket_address peer, local;
    const char *advertised_host;
    int advertised_port;
    bool is_readable, is_writable;
    bool has_hung_up; /* The end of the input lies behind whatever is unread. */
    bool is_closed;

    struct pipeline *pipeline;
    struct framer framer;
    struct bytes backlog; /* Received when the framer could not take it. At most SCRATCH_BYTES. */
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
};

static const struct services *services_of(const struct connection *connection) {
    return connection->set->dispatcher->services;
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

static void report_if_drained(struct connection_set *set) {
    if (set->drained != NULL && set->connections.count == 0) {
        executor_post(set->dispatcher->services->host.executor, TAKE(set->drained));
    }
}

/* A loop keeps the order of its tasks, so `granted` and `next_turn` have run by now. */
static void free_connection(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, life);
    struct connection_set *set = connection->set;
    list_remove(&set->connections, &connection->link);
    set->count--;
    mem_free(connection);
    report_if_drained(set);
}

static void close_connection(struct connection *connection) {
    connection->is_closed = true;
    event_free(connection->event);
    close(connection->fd);
    executor_cancel_timer(executor_of(connection), &connection->inspection);
    framer_stop(&connection->framer);
    bytes_free(&connection->backlog);
    connection->life.run = free_connection;
    pipeline_close(connection->pipeline, &connection->life);
}

static void drop(struct connection *connection, enum connection_drop kind, const char *reason) {
    connection->set->drop_counts[kind]++;
    logger_write(kind == DROP_IDLE ? LOGGER_DEBUG : LOGGER_WARN,
                 "closed the connection from %s: %s",
                 SOCKET_TEXT(connection->peer.host, connection->peer.port), reason);
    close_connection(connection);
}

/* False if the client is gone. */
static bool send_replies(struct connection *connection) {
    while (connection->is_writable) {
        struct iovec pieces[SEND_PIECES_MAX];
        size_t count = pipeline_gather(connection->pipeline, pieces, COUNT_OF(pieces));
        if (count == 0) {
            connection->sending = (struct progress){0};
            break;
        }
        size_t size = 0;
        for (size_t i = 0; i < count; i++) size += pieces[i].iov_len;
        struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
        ssize_t result = count == 1 ? send(connection->fd, pieces[0].iov_base, size, MSG_NOSIGNAL)
                                    : sendmsg(connection->fd, &message, MSG_NOSIGNAL);
        if (result < 0 && errno == EINTR) continue;
        if (result < 0 && errno != EAGAIN) return false;

        size_t sent = (size_t)MAX(result, 0);
        int64_t now_us = now_us_of(connection);
        if (connection->sending.since_us == 0) connection->sending.since_us = now_us;
        progress_add(&connection->sending, sent, now_us);
        if (sent > 0) connection->active_us = now_us;
        connection->is_writable = sent == size;
        atomic_fetch_add_explicit(&connection->set->sent_bytes, sent, memory_order_relaxed);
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

/* Receives the rest of the current frame in place, and what follows it into the loop's stack. */
static size_t receive_once(struct connection *connection) {
    struct framer *framer = &connection->framer;
    uint8_t scratch[SCRATCH_BYTES];
    /* No budget counts a backlog, so keep it small when one is likely. */
    bool is_short = budget_has_waiters(&framer->dispatcher->pools->requests);
    struct iovec pieces[] = {framer_space(framer),
                             {scratch, is_short ? SCRATCH_BYTES_WHEN_SHORT : sizeof scratch}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)};
    ssize_t result = pieces[0].iov_len == 0 ? recv(connection->fd, scratch, pieces[1].iov_len, 0)
                                            : recvmsg(connection->fd, &message, 0);
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
        connection->is_readable = errno == EINTR;
        return 0;
    }
    if (result <= 0) {
        framer_end(framer);
        pipeline_hurry(connection->pipeline);
        return 0;
    }
    /* A short read has emptied the socket, which saves the call that would say so. */
    size_t size = (size_t)result;
    connection->is_readable =
        size == pieces[0].iov_len + pieces[1].iov_len || connection->has_hung_up;
    connection->active_us = now_us_of(connection);
    atomic_fetch_add_explicit(&connection->set->received_bytes, size, memory_order_relaxed);

    size_t in_place_bytes = MIN(size, pieces[0].iov_len);
    framer_fill(framer, in_place_bytes);
    struct bytes rest = bytes_at(scratch, size - in_place_bytes);
    rest = bytes_from(rest, framer_feed(framer, rest));
    if (rest.size > 0) connection->backlog = bytes_copy(rest);
    time_frame(connection, size, connection->active_us);
    return size;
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
    while (connection->is_readable && !connection->is_next_turn_posted &&
           framer_wants_bytes(&connection->framer)) {
        if (size < TURN_BYTES) {
            size += receive_once(connection);
        } else {
            connection->is_next_turn_posted = true;
            executor_post(executor_of(connection), &connection->next_turn);
        }
    }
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
    if (failure != NULL) {
        drop(connection, DROP_BAD_REQUEST, failure);
    } else if (!is_alive ||
               (connection->framer.is_stopped && pipeline_is_idle(connection->pipeline))) {
        close_connection(connection);
    } else {
        inspect_soon(connection, now_us_of(connection));
    }
}

static void note_hang_up(struct connection *connection) {
    connection->has_hung_up = true;
    connection->is_readable = true;
    pipeline_hurry(connection->pipeline);
}

static void on_socket(evutil_socket_t fd, short events, void *context) {
    struct connection *connection = context;
    if (events & EV_READ) connection->is_readable = true;
    if (events & EV_WRITE) connection->is_writable = true;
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

/* Why it keeps memory from others, or NULL if it does not. */
static const char *find_stall(const struct connection *connection, int64_t stalled_us) {
    const struct chunk *frame = connection->framer.frame;
    if (frame != NULL && connection->receiving.since_us <= stalled_us &&
        memory_pool_is_short(frame->budget)) {
        return "it stalled within a request for socket.stall.timeout.ms, while memory was short";
    }
    if (!connection->is_writable && connection->sending.since_us <= stalled_us &&
        pipeline_blocks_others(connection->pipeline)) {
        return "it stalled within a reply for socket.stall.timeout.ms, while memory was short";
    }
    return NULL;
}

/* INT64_MAX if there is no limit, or if it is the client that waits for us. */
static int64_t idle_end_us(const struct connection *connection) {
    int64_t idle_ms = services_of(connection)->settings->connections_max_idle_ms;
    bool is_served = connection->framer.awaited != NULL || !pipeline_is_idle(connection->pipeline);
    if (idle_ms < 0 || idle_ms >= (INT64_MAX - connection->active_us) / 1000) return INT64_MAX;
    return is_served && connection->is_writable ? INT64_MAX
                                                : connection->active_us + idle_ms * 1000;
}

/* An edge does not tell all: a reset may hide behind the last bytes read, and a slow reader may
 * have made room without freeing enough to be reported. */
static void probe(struct connection *connection) {
    struct pollfd state = {.fd = connection->fd, .events = POLLRDHUP};
    if (poll(&state, 1, 0) > 0) note_hang_up(connection);
    connection->is_writable = true;
    advance(connection);
}

static void inspect(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, inspection.task);
    probe(connection);
    if (connection->is_closed) return;
    int64_t now_us = now_us_of(connection);
    int64_t timeout_ms = services_of(connection)->settings->socket_stall_timeout_ms;
    int64_t stalled_us = now_us - timeout_ms * 1000;
    pipeline_give_way(connection->pipeline, stalled_us);
    const char *stall = find_stall(connection, stalled_us);
    if (connection->drain_end_us != 0 && now_us >= connection->drain_end_us) {
        close_connection(connection);
    } else if (stall != NULL) {
        drop(connection, DROP_STALLED, stall);
    } else if (now_us >= idle_end_us(connection)) {
        drop(connection, DROP_IDLE, "it was idle for connections.max.idle.ms");
    } else if (connection->framer.frame == NULL && pipeline_is_idle(connection->pipeline)) {
        executor_set_timer(executor_of(connection), &connection->inspection,
                           idle_end_us(connection));
    }
}

static void open_connection(struct task *task) {
    struct connection *connection = CONTAINER_OF(task, struct connection, life);
    struct connection_set *set = connection->set;
    list_append(&set->connections, &connection->link);
    socket_peer_address(connection->fd, &connection->peer);
    if (connection->advertised_host == NULL) {
        socket_local_address(connection->fd, &connection->local);
        connection->advertised_host = connection->local.host;
    }
    connection->pipeline = pipeline_new(&(struct pipeline_options){
        .dispatcher = set->dispatcher,
        .loop = set->loop,
        .peer = {connection->peer.host, connection->peer.port, connection->advertised_host,
                 connection->advertised_port},
        .on_change = advance,
        .context = connection,
    });
    connection->framer = (struct framer){
        .dispatcher = set->dispatcher,
        .pipeline = connection->pipeline,
        .frame_bytes_max = (size_t)services_of(connection)->settings->socket_request_max_bytes,
        .granted = &connection->granted,
    };
    connection->active_us = now_us_of(connection);
    connection->event =
        event_new(real_host_event_base(&services_of(connection)->host, set->loop), connection->fd,
                  EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST, on_socket, connection);
    CHECK(connection->event != NULL);
    if (event_add(connection->event, NULL) != 0) {
        logger_warn("cannot watch a new connection: raise fs.epoll.max_user_watches");
        close_connection(connection);
    }
}

void connection_set_add(struct connection_set *set, int fd, const char *advertised_host,
                        int advertised_port) {
    struct connection *connection = MEM_NEW(struct connection);
    *connection = (struct connection){
        .set = set,
        .fd = fd,
        .advertised_host = advertised_host,
        .advertised_port = advertised_port,
        .is_writable = true,
        .life = task_on(set->loop, open_connection),
        .granted = task_on(set->loop, on_granted),
        .next_turn = task_on(set->loop, on_next_turn),
        .inspection.task = task_on(set->loop, inspect),
    };
    set->count++;
    executor_post(executor_of(connection), &connection->life);
}

void connection_set_drain(struct connection_set *set, struct task *drained) {
    set->drained = drained;
    LIST_EACH(link, &set->connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (connection->is_closed) continue;
        connection->drain_end_us = now_us_of(connection) + DRAIN_TIMEOUT_MS * 1000;
        framer_stop(&connection->framer);
        pipeline_hurry(connection->pipeline);
        advance(connection);
    }
    report_if_drained(set);
}
