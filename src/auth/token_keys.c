#include "auth/token_keys.h"

#include "os/http_client.h"
#include "os/job.h"
#include "os/text_file.h"

enum { GAP_MS_MIN = 1000, RETRY_MS = 10000, STALL_MS = 5000 };

struct token_keys {
    const struct host *host;
    const struct token_settings *settings;
    struct job job;           /* Begins each read. */
    struct http_client *http; /* NULL for a file. */
    struct http_step step;
    struct http_call call;

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct key_set *current;
    struct list waiters;
    uint64_t read_seq; /* Of the latest read that has begun. */
    bool is_reading, is_wanted, has_failed;
    int64_t ended_ms; /* Of the latest read. */
};

/* INT64_MAX while a read is under way, whose end asks again. */
static int64_t next_read_us_locked(const struct token_keys *keys) {
    if (keys->is_reading) return INT64_MAX;
    int64_t gap_ms = keys->settings->keys_refresh_ms;
    if (keys->has_failed) gap_ms = MIN(gap_ms, RETRY_MS);
    return (keys->ended_ms + (keys->is_wanted ? GAP_MS_MIN : gap_ms)) * 1000;
}

static void schedule(struct token_keys *keys) {
    mutex_lock(&keys->mutex);
    int64_t due_us = next_read_us_locked(keys);
    mutex_unlock(&keys->mutex);
    job_request_at(&keys->job, due_us);
}

/* Takes `fresh`, which is NULL if the read failed. */
static void end_read(struct token_keys *keys, struct key_set *fresh) {
    AUTO(key_set) *retired = NULL;
    struct list woken = {0};
    mutex_lock(&keys->mutex);
    if (fresh != NULL) {
        retired = keys->current;
        keys->current = fresh;
    }
    keys->is_reading = false;
    keys->has_failed = fresh == NULL;
    keys->ended_ms = clock_now_ms(keys->host->clock);
    LIST_EACH(link, &keys->waiters) {
        struct key_waiter *waiter = CONTAINER_OF(link, struct key_waiter, link);
        if (waiter->read_seq > keys->read_seq) break;
        list_remove(&keys->waiters, link);
        list_append(&woken, &waiter->task->link);
    }
    mutex_unlock(&keys->mutex);
    executor_post_all(keys->host->executor, &woken);
    schedule(keys);
}

static void report_and_end_read(struct token_keys *keys, struct key_set *fresh,
                                const struct error *err) {
    if (fresh == NULL && err->code != ERR_STOPPING) {
        logger_warn("cannot read the tokens' keys from %s, so they stay as they were: %s",
                    keys->settings->keys_url, err->text);
    } else if (fresh != NULL && key_set_count(fresh) == 0) {
        logger_warn("%s has no key for signatures, so every token is refused",
                    keys->settings->keys_url);
    }
    end_read(keys, fresh);
}

static bool read_file(const char *url, struct key_set **out, struct error *err) {
    const char *path = url + strlen(strncmp(url, "file://", 7) == 0 ? "file://" : "file:");
    AUTO_FREE char *text = NULL;
    return text_file_read(path, &text, err) &&
           (key_set_parse(bytes_of(text), out, err) || error_wrap(err, "%s", path));
}

static bool read_reply(struct http_call *call, struct key_set **out, struct error *err) {
    *err = call->error;
    if (err->code != ERR_NONE) return false;
    if (call->reply.status != 200) {
        return error_set(err, ERR_UNAVAILABLE, "the answer has status %d", call->reply.status);
    }
    return key_set_parse(writer_result(&call->reply.body), out, err);
}

static void end_call(struct http_call *call) {
    struct key_set *fresh = NULL;
    struct error err;
    bool is_read = read_reply(call, &fresh, &err);
    report_and_end_read(CONTAINER_OF(call, struct token_keys, call), is_read ? fresh : NULL, &err);
}

static void start_call(struct http_step *step) {
    struct token_keys *keys = CONTAINER_OF(step, struct token_keys, step);
    http_client_start(keys->http, &keys->call);
}

static bool begin_read_if_due(struct token_keys *keys) {
    LOCK_SCOPE(&keys->mutex);
    if (clock_now_us(keys->host->clock) < next_read_us_locked(keys)) return false;
    keys->is_reading = true;
    keys->is_wanted = false;
    keys->read_seq++;
    return true;
}

static void run(void *context) {
    struct token_keys *keys = context;
    if (!begin_read_if_due(keys)) {
        schedule(keys);
    } else if (keys->http != NULL) {
        http_client_post(keys->http, &keys->step, 0);
    } else {
        struct key_set *fresh = NULL;
        struct error err;
        bool is_read = read_file(keys->settings->keys_url, &fresh, &err);
        report_and_end_read(keys, is_read ? fresh : NULL, &err);
    }
}

static bool open_source(struct token_keys *keys, struct error *err) {
    static const struct http_headers no_headers;
    const char *url = keys->settings->keys_url;
    if (strncmp(url, "file:", strlen("file:")) == 0) {
        if (!read_file(url, &keys->current, err)) return false;
        keys->ended_ms = clock_now_ms(keys->host->clock);
        return key_set_count(keys->current) > 0 ||
               error_set(err, ERR_INVALID, "%s has no RSA key of 2048 bits or more, and no EC key",
                         url);
    }
    keys->is_wanted = true;
    keys->ended_ms = clock_now_ms(keys->host->clock) - GAP_MS_MIN;
    keys->step.run = start_call;
    keys->call =
        (struct http_call){.method = "GET", .url = url, .headers = &no_headers, .ended = end_call};
    struct http_client_options options = {"varve-jwks", keys->host->clock,
                                          keys->settings->keys_ca_file, .stall_ms = STALL_MS};
    return http_client_open(&options, &keys->http, err);
}

bool token_keys_open(const struct host *host, const struct token_settings *settings,
                     struct token_keys **out, struct error *err) {
    if (!jwt_load(err)) return false;
    struct token_keys *keys = MEM_NEW(struct token_keys);
    *keys = (struct token_keys){.host = host, .settings = settings};
    mutex_init(&keys->mutex, RANK_LEAF);
    job_init(&keys->job, &(struct job_options){host->executor, host->clock, TASK_ON_WORKER,
                                               .run = run, .context = keys});
    if (!open_source(keys, err)) {
        token_keys_close(keys);
        return false;
    }
    job_request(&keys->job);
    *out = keys;
    return true;
}

void token_keys_stop(struct token_keys *keys, struct task *stopped) {
    job_stop(&keys->job, stopped);
}

void token_keys_close(struct token_keys *keys) {
    if (keys == NULL) return;
    if (keys->http != NULL) http_client_close(keys->http);
    CHECK(keys->waiters.count == 0);
    http_reply_deinit(&keys->call.reply);
    key_set_unref(keys->current);
    job_deinit(&keys->job);
    mutex_deinit(&keys->mutex);
    mem_free(keys);
}

struct key_set *token_keys_current(struct token_keys *keys) {
    LOCK_SCOPE(&keys->mutex);
    return key_set_ref(keys->current);
}

/* A read that is under way may be older than the key that the waiter needs, unless it is the very
 * first, for which clients should not wait twice. */
void token_keys_refresh(struct token_keys *keys, struct key_waiter *waiter) {
    mutex_lock(&keys->mutex);
    bool joins = keys->is_reading && keys->read_seq == 1 && keys->current == NULL;
    keys->is_wanted |= !joins;
    if (waiter != NULL) {
        waiter->read_seq = keys->read_seq + !joins;
        list_append(&keys->waiters, &waiter->link);
    }
    mutex_unlock(&keys->mutex);
    schedule(keys);
}

bool token_keys_cancel(struct token_keys *keys, struct key_waiter *waiter) {
    LOCK_SCOPE(&keys->mutex);
    if (!waiter->link.is_listed) return false;
    list_remove(&keys->waiters, &waiter->link);
    return true;
}
