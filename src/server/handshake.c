#include "server/handshake.h"

#include "auth/subject_rules.h"
#include "os/tls_stream.h"
#include "server/connection.h"
#include "server/framer.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    HANDSHAKE_BYTES = 64 * 1024, /* About what OpenSSL holds during one. */
    RECORD_HEADER_BYTES = 5,
    RECORD_TYPE_HANDSHAKE = 0x16,
};

enum phase {
    AWAITS_HELLO,
    AWAITS_MEMORY, /* In these two, `work` is queued or posted, so the handshake must stay. */
    COMPUTES,
    AWAITS_CLIENT,
};

struct handshake {
    struct client client;
    struct link link;
    struct event *event;
    struct timer inspection;
    enum phase phase;
    bool has_news; /* The socket has changed since the last step began. */
    bool has_memory;
    bool is_abandoned;
    int64_t answered_us; /* When the first step ended, or 0. */
    struct task work;
    struct budget_claim claim; /* For the memory, then for each turn. */

    /* The worker's, while it computes. */
    struct tls_stream *stream;
    enum tls_result result;
    struct error error;
    char *principal;
};

static const struct host *host_of(const struct handshake *handshake) {
    return &client_services(&handshake->client)->host;
}

static struct budget *pool_of(const struct handshake *handshake) {
    return &handshake->client.set->dispatcher->pools->logins;
}

/* Returns the client. */
static struct client free_handshake(struct handshake *handshake) {
    struct client client = handshake->client;
    if (handshake->event != NULL) event_free(handshake->event);
    executor_cancel_timer(host_of(handshake)->executor, &handshake->inspection);
    if (handshake->has_memory) budget_release(pool_of(handshake), HANDSHAKE_BYTES);
    list_remove(&client.set->handshakes, &handshake->link);
    tls_stream_free(handshake->stream);
    mem_free(handshake->principal);
    mem_free(handshake);
    return client;
}

static void abandon(struct handshake *handshake) {
    struct budget *queue = handshake->phase == AWAITS_MEMORY ? pool_of(handshake)
                           : handshake->phase == COMPUTES ? handshake->client.set->handshake_turns
                                                          : NULL;
    handshake->is_abandoned = true;
    if (queue != NULL && !budget_cancel(queue, &handshake->claim)) return;
    struct client client = free_handshake(handshake);
    /* Closing with unread input would reset the connection, which can overtake our alert. */
    recv(client.fd, NULL, 2 * (size_t)TLS_RECORD_BYTES_MAX, MSG_TRUNC);
    close(client.fd);
    client_release(&client);
}

static void drop(struct handshake *handshake, const char *reason) {
    AUTO_FREE char *text = mem_format("the TLS handshake failed: %s", reason);
    client_report_drop(&handshake->client, DROP_TLS, text);
    abandon(handshake);
}

static void queue_step(struct handshake *handshake);

static void inspect(struct task *task) {
    struct handshake *handshake = CONTAINER_OF(task, struct handshake, inspection.task);
    if (handshake->is_abandoned) return;
    int64_t now_us = clock_now_us(host_of(handshake)->clock);
    int64_t due_us = handshake->client.login_end_us;
    if (now_us >= due_us) {
        drop(handshake, "it took longer than connection.login.timeout.ms");
        return;
    }
    if (handshake->phase == AWAITS_CLIENT) {
        int64_t grace_us = (int64_t)LOGIN_GRACE_MS * 1000;
        int64_t grace_end_us = handshake->answered_us + grace_us;
        if (now_us >= grace_end_us && budget_has_waiters(pool_of(handshake))) {
            drop(handshake, "it stalled while others waited to log in");
            return;
        }
        due_us = MIN(due_us, MAX(grace_end_us, now_us + grace_us / 2));
    }
    executor_set_timer(host_of(handshake)->executor, &handshake->inspection, due_us);
    if (handshake->phase == AWAITS_CLIENT && handshake->has_news) queue_step(handshake);
}

static void on_computed(struct task *task) {
    struct handshake *handshake = CONTAINER_OF(task, struct handshake, work);
    handshake->phase = AWAITS_CLIENT;
    if (handshake->is_abandoned || handshake->result == TLS_ENDED) {
        abandon(handshake);
    } else if (handshake->result == TLS_FAILED) {
        drop(handshake, handshake->error.text);
    } else if (handshake->result == TLS_BLOCKED) {
        if (handshake->answered_us == 0) {
            handshake->answered_us = clock_now_us(host_of(handshake)->clock);
        }
        inspect(&handshake->inspection.task);
    } else {
        struct tls_stream *stream = TAKE(handshake->stream);
        char *principal = TAKE(handshake->principal);
        struct client client = free_handshake(handshake);
        connection_open_secure(&client, stream, principal);
    }
}

static bool name_client(struct handshake *handshake) {
    const char *rules = client_services(&handshake->client)->settings->tls_subject_rules;
    AUTO_FREE char *subject = tls_stream_client_subject(handshake->stream);
    return subject == NULL ||
           principal_of_subject(rules, subject, &handshake->principal, &handshake->error);
}

static void compute(struct task *task) {
    struct handshake *handshake = CONTAINER_OF(task, struct handshake, work);
    const struct client *client = &handshake->client;
    if (handshake->stream == NULL) {
        handshake->stream =
            tls_stream_new(client->entrance->tls, client->entrance->client_auth, client->fd);
    }
    handshake->result = tls_stream_handshake(handshake->stream, &handshake->error);
    if (handshake->result == TLS_DONE && !name_client(handshake)) handshake->result = TLS_FAILED;
    budget_release(client->set->handshake_turns, 1);
    handshake->work = task_on(client->set->loop, on_computed);
    executor_post(host_of(handshake)->executor, &handshake->work);
}

static void queue_for(struct handshake *handshake, struct budget *budget, size_t amount,
                      struct task work) {
    handshake->work = work;
    handshake->claim = (struct budget_claim){amount, &handshake->work};
    if (budget_acquire(budget, &handshake->claim)) {
        executor_post(host_of(handshake)->executor, &handshake->work);
    }
}

static void queue_step(struct handshake *handshake) {
    handshake->phase = COMPUTES;
    handshake->has_news = false;
    queue_for(handshake, handshake->client.set->handshake_turns, 1,
              task_on(TASK_ON_WORKER, compute));
}

static void on_memory(struct task *task) {
    struct handshake *handshake = CONTAINER_OF(task, struct handshake, work);
    handshake->has_memory = true;
    handshake->phase = AWAITS_CLIENT;
    if (handshake->is_abandoned) {
        abandon(handshake);
    } else {
        queue_step(handshake);
    }
}

/* The bytes stay in the socket meanwhile. */
static void await_hello(struct handshake *handshake, bool has_hung_up) {
    uint8_t header[RECORD_HEADER_BYTES] = {0};
    ssize_t size = recv(handshake->client.fd, header, sizeof header, MSG_PEEK);
    int waiting_bytes = 0;
    int record_bytes = RECORD_HEADER_BYTES + MIN(header[3] << 8 | header[4], TLS_RECORD_BYTES_MAX);
    if (size > 0 && header[0] != RECORD_TYPE_HANDSHAKE) {
        drop(handshake, framer_starts_like_http(bytes_at(header, (size_t)size))
                            ? "it sent an HTTP request to the Kafka port: use the admin.listener"
                            : "it sent plain text to a TLS port: set the client's "
                              "security.protocol to SSL or SASL_SSL");
    } else if (size == sizeof header &&
               ioctl(handshake->client.fd, FIONREAD, &waiting_bytes) == 0 &&
               waiting_bytes >= record_bytes) {
        handshake->phase = AWAITS_MEMORY;
        queue_for(handshake, pool_of(handshake), HANDSHAKE_BYTES,
                  task_on(handshake->client.set->loop, on_memory));
    } else if (size == 0 || has_hung_up || (size < 0 && errno != EAGAIN)) {
        abandon(handshake);
    }
}

static void on_socket(int fd, short events, void *context) {
    struct handshake *handshake = context;
    handshake->has_news = true;
    if (handshake->phase == AWAITS_HELLO) {
        await_hello(handshake, events & EV_CLOSED);
    } else if (handshake->phase == AWAITS_CLIENT) {
        queue_step(handshake);
    }
}

static void open_handshake(struct task *task) {
    struct handshake *handshake = CONTAINER_OF(task, struct handshake, work);
    list_append(&handshake->client.set->handshakes, &handshake->link);
    handshake->event = client_watch(&handshake->client, on_socket, handshake);
    if (handshake->event == NULL) {
        abandon(handshake);
    } else {
        inspect(&handshake->inspection.task);
    }
}

void handshake_start(const struct client *client) {
    struct handshake *handshake = MEM_NEW(struct handshake);
    handshake->client = *client;
    handshake->inspection.task = task_on(client->set->loop, inspect);
    handshake->work = task_on(client->set->loop, open_handshake);
    executor_post(host_of(handshake)->executor, &handshake->work);
}

void handshakes_abandon(struct client_set *set) {
    LIST_EACH(link, &set->handshakes) abandon(CONTAINER_OF(link, struct handshake, link));
}
