#include "os/http_client.h"

#include "base/mutex.h"
#include "os/http_transfer.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    KEPT_CONNECTION_COUNT_MAX = 32,
    IDLE_MS_MAX = 15000, /* Then the connections are closed, before the server would. */
    STOP_GRACE_MS = 1000,
};

struct http_client {
    struct http_client_options options;
    pthread_t thread;
    int wake_fd;

    /* The thread's own. */
    CURLM *multi; /* Holds the connections. NULL while there are none. */
    struct list transfers;
    int64_t busy_ms; /* When a call last ended. */

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct list steps;  /* By due_ms. */
    int64_t stop_ms;    /* 0 until a stop. */
    bool is_closing;
};

/* Under the lock, since the client may be closed as soon as that is released. */
static void wake_locked(struct http_client *client) {
    CHECK(eventfd_write(client->wake_fd, 1) == 0);
}

static struct http_step *step_of(struct link *link) {
    return CONTAINER_OF(link, struct http_step, link);
}

void http_client_post(struct http_client *client, struct http_step *step, int64_t delay_ms) {
    step->due_ms = clock_now_ms(client->options.clock) + delay_ms;
    LOCK_SCOPE(&client->mutex);
    struct link *next = NULL;
    for (struct link *link = client->steps.last;
         link != NULL && step_of(link)->due_ms > step->due_ms; link = link->previous) {
        next = link;
    }
    list_insert(&client->steps, &step->link, next);
    wake_locked(client);
}

static int64_t stop_ms_of(struct http_client *client) {
    LOCK_SCOPE(&client->mutex);
    return client->stop_ms;
}

bool http_client_is_stopping(struct http_client *client) {
    return stop_ms_of(client) != 0;
}

void http_client_stop(struct http_client *client) {
    int64_t now_ms = clock_now_ms(client->options.clock);
    LOCK_SCOPE(&client->mutex);
    if (client->stop_ms == 0) client->stop_ms = now_ms;
    wake_locked(client);
}

void http_client_start(struct http_client *client, struct http_call *call) {
    if (client->multi == NULL) {
        client->multi = curl.multi_init();
        CHECK(client->multi != NULL);
        curl.multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTION_COUNT_MAX);
    }
    struct http_transfer *transfer = http_transfer_new(&client->options, call);
    list_append(&client->transfers, &transfer->link);
    CHECK(curl.multi_add_handle(client->multi, transfer->handle) == CURLM_OK);
}

static void end_transfer(struct http_client *client, struct http_transfer *transfer,
                         CURLcode result) {
    struct http_call *call = transfer->call;
    list_remove(&client->transfers, &transfer->link);
    curl.multi_remove_handle(client->multi, transfer->handle);
    http_transfer_end(transfer, result);
    client->busy_ms = clock_now_ms(client->options.clock);
    call->ended(call);
}

void http_client_abort(struct http_client *client, struct http_call *call) {
    LIST_EACH(link, &client->transfers) {
        struct http_transfer *transfer = CONTAINER_OF(link, struct http_transfer, link);
        if (transfer->call != call) continue;
        error_fill(&call->error, ERR_STOPPING, "it was given up");
        end_transfer(client, transfer, CURLE_ABORTED_BY_CALLBACK);
        return;
    }
}

static struct http_step *take_due_step(struct http_client *client, int64_t now_ms) {
    LOCK_SCOPE(&client->mutex);
    struct link *first = client->steps.first;
    if (first == NULL || (client->stop_ms == 0 && step_of(first)->due_ms > now_ms)) return NULL;
    return step_of(list_pop(&client->steps));
}

static void move_bytes(struct http_client *client) {
    int count = 0;
    curl.multi_perform(client->multi, &count);
    for (CURLMsg *message; (message = curl.multi_info_read(client->multi, &count)) != NULL;) {
        char *transfer = NULL;
        curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        end_transfer(client, (void *)transfer, message->data.result);
    }
}

static int64_t deadline_of(const struct http_client *client, const struct http_transfer *transfer,
                           int64_t stop_ms) {
    if (stop_ms == 0) return transfer->moved_ms + client->options.stall_ms;
    return transfer->call->outlives_stop ? stop_ms + STOP_GRACE_MS : 0;
}

/* `now_ms` is from before the sockets were last tried, so that this thread's own delays never
 * count as a stall. */
static void end_overdue(struct http_client *client, int64_t now_ms) {
    int64_t stop_ms = stop_ms_of(client);
    LIST_EACH(link, &client->transfers) {
        struct http_transfer *transfer = CONTAINER_OF(link, struct http_transfer, link);
        if (deadline_of(client, transfer, stop_ms) > now_ms) continue;
        if (stop_ms != 0) {
            error_fill(&transfer->call->error, ERR_STOPPING, "the broker is stopping");
        } else {
            error_fill(&transfer->call->error, ERR_UNAVAILABLE,
                       "timed out: nothing came or went for %" PRId64 " ms",
                       client->options.stall_ms);
        }
        end_transfer(client, transfer, CURLE_OPERATION_TIMEDOUT);
    }
}

/* False when the thread should end. */
static bool find_next_duty(struct http_client *client, int64_t *due_ms) {
    *due_ms = client->multi != NULL && client->transfers.count == 0 ? client->busy_ms + IDLE_MS_MAX
                                                                    : INT64_MAX;
    LOCK_SCOPE(&client->mutex);
    LIST_EACH(link, &client->transfers) {
        struct http_transfer *transfer = CONTAINER_OF(link, struct http_transfer, link);
        *due_ms = MIN(*due_ms, deadline_of(client, transfer, client->stop_ms));
    }
    if (client->steps.count > 0) {
        *due_ms = MIN(*due_ms, client->stop_ms != 0 ? 0 : step_of(client->steps.first)->due_ms);
    }
    return !client->is_closing || client->steps.count + client->transfers.count > 0;
}

static void wait_until(struct http_client *client, int64_t due_ms) {
    int64_t left_ms = due_ms - clock_now_ms(client->options.clock);
    int wait_ms = (int)MIN(MAX(left_ms, 0), INT32_MAX);
    if (client->transfers.count > 0) {
        struct curl_waitfd wake = {.fd = client->wake_fd, .events = CURL_WAIT_POLLIN};
        curl.multi_poll(client->multi, &wake, 1, wait_ms, NULL);
    } else {
        poll(&(struct pollfd){.fd = client->wake_fd, .events = POLLIN}, 1, wait_ms);
    }
    eventfd_t count = 0;
    (void)eventfd_read(client->wake_fd, &count);
}

static void close_connections(struct http_client *client) {
    if (client->multi != NULL) curl.multi_cleanup(TAKE(client->multi));
}

/* On a busy core the thread still gets about a tenth, so uploads slow down and never stop. */
static void lower_priority(void) {
    (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    id_t thread = (id_t)gettid();
    (void)setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + 10);
}

static void *run_thread(void *context) {
    struct http_client *client = context;
    pthread_setname_np(pthread_self(), client->options.name);
    if (client->options.is_background) lower_priority();
    for (int64_t due_ms = 0; find_next_duty(client, &due_ms);) {
        wait_until(client, due_ms);
        int64_t now_ms = clock_now_ms(client->options.clock);
        for (struct http_step *step; (step = take_due_step(client, now_ms)) != NULL;) {
            step->run(step);
        }
        end_overdue(client, 0); /* After a stop, nothing more is sent. */
        if (client->transfers.count > 0) move_bytes(client);
        end_overdue(client, now_ms);
        if (client->transfers.count == 0 && now_ms >= client->busy_ms + IDLE_MS_MAX) {
            close_connections(client);
        }
    }
    close_connections(client);
    return NULL;
}

static void free_client(struct http_client *client) {
    close(client->wake_fd);
    mutex_deinit(&client->mutex);
    mem_free(client);
}

bool http_client_open(const struct http_client_options *options, struct http_client **out,
                      struct error *err) {
    if (!curl_load(err)) return false;
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) return error_errno(err, errno, "create an eventfd");
    struct http_client *client = MEM_NEW(struct http_client);
    client->options = *options;
    client->wake_fd = wake_fd;
    mutex_init(&client->mutex, RANK_LEAF);
    int failure = pthread_create(&client->thread, NULL, run_thread, client);
    if (failure != 0) {
        free_client(client);
        return error_errno(err, failure, "start a thread");
    }
    *out = client;
    return true;
}

void http_client_close(struct http_client *client) {
    if (client == NULL) return;
    http_client_stop(client);
    mutex_lock(&client->mutex);
    client->is_closing = true;
    wake_locked(client);
    mutex_unlock(&client->mutex);
    CHECK(pthread_join(client->thread, NULL) == 0);
    free_client(client);
}

const char *http_reply_header(const struct http_reply *reply, const char *name) {
    ARRAY_EACH(header, &reply->headers) {
        if (strcasecmp(header->name, name) == 0) return header->value;
    }
    return NULL;
}

void http_reply_deinit(struct http_reply *reply) {
    ARRAY_DEINIT(&reply->headers);
    writer_deinit(&reply->body);
    arena_deinit(&reply->arena);
    *reply = (struct http_reply){0};
}
