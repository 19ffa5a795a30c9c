#include "os/tls_network.h"

#include "base/mutex.h"
#include "os/name_lookup.h"
#include "os/socket.h"
#include "os/tls_channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    HANDSHAKE_MS_MAX = 5000,
    STRANGER_COUNT_MAX = 32, /* Connections that have not shown the secret. The oldest gives way. */
    WAIT_MS_MAX = 1000,
};

struct connection {
    struct link link;
    struct name_lookup *lookup; /* While there is one, the channel is not open and calls wait. */
    struct tls_channel channel;
    uint64_t number;
    char *host; /* NULL if the other end opened it. */
    int port;
    int64_t opened_ms;
    bool has_work;
    struct list calls;
};

struct visit {
    struct network_visit base;
    struct link link;
    uint64_t connection_number, id;
};

struct cut {
    struct link link;
    char *host;
    int port;
};

struct tls_network {
    struct network network;
    struct host host;
    struct listening_sockets sockets;
    struct tls_channel_key key;
    struct network_receiver *receiver; /* NULL until the thread runs. */
    pthread_t thread;
    int wake_fd;

    struct list connections; /* These are the thread's. */
    uint64_t last_number;
    ARRAY(struct pollfd) polled;

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct list calls, answers, cuts;
    bool is_closing;
};

static struct tls_network *self(struct network *network) {
    return CONTAINER_OF(network, struct tls_network, network);
}

static struct connection *connection_of(struct link *link) {
    return CONTAINER_OF(link, struct connection, link);
}

static void hand_over(struct tls_network *network, struct list *queue, struct link *link) {
    LOCK_SCOPE(&network->mutex);
    list_append(queue, link);
    CHECK(eventfd_write(network->wake_fd, 1) == 0);
}

static void call(struct network *base, struct network_call *call) {
    struct tls_network *network = self(base);
    call->error.code = ERR_NONE;
    call->due_ms = clock_now_ms(network->host.clock) + call->timeout_ms;
    hand_over(network, &network->calls, &call->link);
}

static void answer(struct network *base, struct network_visit *visit) {
    hand_over(self(base), &self(base)->answers, &CONTAINER_OF(visit, struct visit, base)->link);
}

static void cut(struct network *base, const char *host, int port) {
    struct cut *cut = MEM_NEW(struct cut);
    *cut = (struct cut){.host = mem_strdup(host), .port = port};
    hand_over(self(base), &self(base)->cuts, &cut->link);
}

static void fail_call(struct tls_network *network, struct network_call *call, const char *cause) {
    error_fill(&call->error, ERR_UNAVAILABLE, "%s: %s", SOCKET_TEXT(call->host, call->port), cause);
    executor_post(network->host.executor, call->done);
}

static void drop(struct tls_network *network, struct connection *connection, const char *cause) {
    for (struct link *link; (link = list_pop(&connection->calls)) != NULL;) {
        fail_call(network, CONTAINER_OF(link, struct network_call, link), cause);
    }
    list_remove(&network->connections, &connection->link);
    name_lookup_release(connection->lookup);
    tls_channel_close(&connection->channel);
    mem_free(connection->host);
    mem_free(connection);
}

static struct connection *add(struct tls_network *network) {
    struct connection *connection = MEM_NEW(struct connection);
    connection->number = ++network->last_number;
    connection->opened_ms = clock_now_ms(network->host.clock);
    connection->has_work = true;
    list_append(&network->connections, &connection->link);
    return connection;
}

static struct connection *find_outgoing(struct tls_network *network, const char *host, int port) {
    LIST_EACH(link, &network->connections) {
        struct connection *each = connection_of(link);
        if (each->host != NULL && each->port == port && strcmp(each->host, host) == 0) return each;
    }
    return NULL;
}

static void send_call(struct tls_network *network, struct network_call *call) {
    struct connection *connection = find_outgoing(network, call->host, call->port);
    struct error err;
    if (connection == NULL) {
        connection = add(network);
        connection->host = mem_strdup(call->host);
        connection->port = call->port;
        if (!name_lookup_start(call->host, call->port, &connection->lookup, &err)) {
            drop(network, connection, err.text);
            fail_call(network, call, err.text);
            return;
        }
    }
    call->id = ++network->last_number;
    list_append(&connection->calls, &call->link);
    if (connection->lookup != NULL) return;
    tls_channel_send(&connection->channel, call->id, call->request);
    connection->has_work = true;
}

static void send_answer(struct tls_network *network, struct visit *visit) {
    LIST_EACH(link, &network->connections) {
        struct connection *connection = connection_of(link);
        if (connection->number != visit->connection_number) continue;
        tls_channel_send(&connection->channel, visit->id, writer_result(&visit->base.reply));
        connection->has_work = true;
    }
    bytes_free(&visit->base.request);
    writer_deinit(&visit->base.reply);
    mem_free(visit);
}

/* False once the network is closing. */
static bool take_queues(struct tls_network *network) {
    mutex_lock(&network->mutex);
    struct list cuts = TAKE(network->cuts);
    struct list calls = TAKE(network->calls);
    struct list answers = TAKE(network->answers);
    bool is_closing = network->is_closing;
    mutex_unlock(&network->mutex);
    for (struct link *link; (link = list_pop(&calls)) != NULL;) {
        send_call(network, CONTAINER_OF(link, struct network_call, link));
    }
    for (struct link *link; (link = list_pop(&answers)) != NULL;) {
        send_answer(network, CONTAINER_OF(link, struct visit, link));
    }
    for (struct link *link; (link = list_pop(&cuts)) != NULL;) {
        AUTO_FREE struct cut *cut = CONTAINER_OF(link, struct cut, link);
        struct connection *connection = find_outgoing(network, cut->host, cut->port);
        if (connection != NULL) drop(network, connection, "the broker has left the cluster");
        mem_free(cut->host);
    }
    return !is_closing;
}

static void deliver(struct tls_network *network, struct connection *connection, uint64_t id,
                    struct bytes message) {
    if (connection->host == NULL) {
        struct visit *visit = MEM_NEW(struct visit);
        *visit = (struct visit){{bytes_copy(message)}, {0}, connection->number, id};
        network->receiver->receive(network->receiver, &visit->base);
        return;
    }
    LIST_EACH(link, &connection->calls) {
        struct network_call *call = CONTAINER_OF(link, struct network_call, link);
        if (call->id != id) continue;
        list_remove(&connection->calls, link);
        writer_bytes(&call->reply, message);
        executor_post(network->host.executor, call->done);
        return;
    }
}

/* Returns when the next call is due. The lookup outlasts its calls, so that a resolver which is
 * slower than their timeouts still serves a later one. */
static int64_t await_lookup(struct tls_network *network, struct connection *connection) {
    int64_t due_ms = INT64_MAX;
    LIST_EACH(link, &connection->calls) {
        struct network_call *call = CONTAINER_OF(link, struct network_call, link);
        if (call->due_ms > clock_now_ms(network->host.clock)) {
            due_ms = MIN(due_ms, call->due_ms);
            continue;
        }
        list_remove(&connection->calls, link);
        fail_call(network, call, "its name is still being looked up");
    }
    return due_ms;
}

static bool open_channel(struct tls_network *network, struct connection *connection,
                         struct error *err) {
    /* The peer may listen at only one of its name's addresses. A retry then finds it. */
    uint64_t choice = random_u64(network->host.random);
    const struct addrinfo *address = NULL;
    if (!name_lookup_pick(connection->lookup, choice, &address, err) ||
        !tls_channel_connect(&connection->channel, &network->key, address, err)) {
        return false;
    }
    name_lookup_release(TAKE(connection->lookup));
    connection->opened_ms = clock_now_ms(network->host.clock);
    connection->has_work = true;
    LIST_EACH(link, &connection->calls) {
        struct network_call *call = CONTAINER_OF(link, struct network_call, link);
        tls_channel_send(&connection->channel, call->id, call->request);
    }
    return true;
}

/* Returns when it must be looked at again. A call that times out takes its connection along, since
 * the link may be dead, and what is queued on it would only grow. */
static int64_t tend(struct tls_network *network, struct connection *connection) {
    struct error err;
    if (connection->lookup != NULL) {
        if (!name_lookup_has_ended(connection->lookup)) return await_lookup(network, connection);
        if (!open_channel(network, connection, &err)) {
            drop(network, connection, err.text);
            return INT64_MAX;
        }
    }
    bool is_alive = !TAKE(connection->has_work) || tls_channel_pump(&connection->channel, &err);
    uint64_t id = 0;
    for (struct bytes message; tls_channel_receive(&connection->channel, &id, &message);) {
        deliver(network, connection, id, message);
    }
    int64_t due_ms =
        connection->channel.is_established ? INT64_MAX : connection->opened_ms + HANDSHAKE_MS_MAX;
    LIST_EACH(link, &connection->calls) {
        due_ms = MIN(due_ms, CONTAINER_OF(link, struct network_call, link)->due_ms);
    }
    if (is_alive && due_ms > clock_now_ms(network->host.clock)) return due_ms;
    drop(network, connection, is_alive ? "it does not answer" : err.text);
    return INT64_MAX;
}

static void accept_some(struct tls_network *network, int listening_fd) {
    struct socket_address address;
    int fd = socket_accept(listening_fd, &address);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE) clock_sleep_us(network->host.clock, 10000);
        return;
    }
    struct connection *oldest = NULL;
    size_t count = 0;
    LIST_EACH(link, &network->connections) {
        struct connection *each = connection_of(link);
        if (each->host != NULL || each->channel.is_established) continue;
        if (count++ == 0) oldest = each;
    }
    if (count >= STRANGER_COUNT_MAX) drop(network, oldest, "");
    tls_channel_accept(&add(network)->channel, &network->key, fd);
}

static void wait_for_work(struct tls_network *network, int64_t due_ms) {
    network->polled.count = 0;
    LIST_EACH(link, &network->connections) {
        const struct connection *each = connection_of(link);
        int fd = each->lookup == NULL ? each->channel.fd : name_lookup_fd(each->lookup);
        short events = each->channel.wants_write ? POLLIN | POLLOUT : POLLIN;
        *ARRAY_PUSH(&network->polled) = (struct pollfd){fd, events};
    }
    ARRAY_EACH(fd, &network->sockets) *ARRAY_PUSH(&network->polled) = (struct pollfd){*fd, POLLIN};
    *ARRAY_PUSH(&network->polled) = (struct pollfd){network->wake_fd, POLLIN};
    int64_t left_ms = MAX(due_ms - clock_now_ms(network->host.clock), 0);
    poll(network->polled.items, network->polled.count,
         due_ms == INT64_MAX ? -1 : (int)MIN(left_ms, WAIT_MS_MAX));

    const struct pollfd *next = network->polled.items;
    LIST_EACH(link, &network->connections) connection_of(link)->has_work = (next++)->revents != 0;
    ARRAY_EACH(fd, &network->sockets) {
        if ((next++)->revents != 0) accept_some(network, *fd);
    }
    eventfd_t count = 0;
    if (next->revents != 0) (void)eventfd_read(network->wake_fd, &count);
}

static void *run_thread(void *context) {
    struct tls_network *network = context;
    pthread_setname_np(pthread_self(), "peers");
    while (take_queues(network)) {
        int64_t due_ms = INT64_MAX;
        LIST_EACH(link, &network->connections) {
            int64_t own_ms = tend(network, connection_of(link));
            due_ms = MIN(due_ms, own_ms);
        }
        wait_for_work(network, due_ms);
    }
    LIST_EACH(link, &network->connections) drop(network, connection_of(link), "");
    return NULL;
}

static bool start(struct network *base, struct bytes secret, struct network_receiver *receiver,
                  struct error *err) {
    struct tls_network *network = self(base);
    if (!tls_channel_key_open(&network->key, secret, err)) return false;
    network->receiver = receiver;
    int failure = pthread_create(&network->thread, NULL, run_thread, network);
    if (failure == 0) return true;
    network->receiver = NULL;
    return error_errno(err, failure, "start a thread");
}

static void close_network(struct network *base) {
    struct tls_network *network = self(base);
    if (network->receiver != NULL) {
        mutex_lock(&network->mutex);
        network->is_closing = true;
        CHECK(eventfd_write(network->wake_fd, 1) == 0);
        mutex_unlock(&network->mutex);
        CHECK(pthread_join(network->thread, NULL) == 0);
    }
    if (network->wake_fd >= 0) close(network->wake_fd);
    listening_sockets_close(&network->sockets);
    tls_channel_key_close(&network->key);
    ARRAY_DEINIT(&network->polled);
    mutex_deinit(&network->mutex);
    mem_free(network);
}

bool tls_network_open(struct host host, const char *listen_host, int port, struct network **out,
                      struct error *err) {
    static const struct network_functions functions = {start, call, answer, cut, close_network};
    struct tls_network *network = MEM_NEW(struct tls_network);
    network->network.functions = &functions;
    network->host = host;
    mutex_init(&network->mutex, RANK_LEAF);
    network->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (network->wake_fd < 0) error_fill_errno(err, errno, "create an eventfd");
    if (network->wake_fd < 0 ||
        !listening_sockets_open(listen_host, port, &network->sockets, err)) {
        close_network(&network->network);
        return false;
    }
    network->network.port = network->sockets.port;
    *out = &network->network;
    return true;
}
