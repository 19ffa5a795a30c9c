/* The cache's life, and what readers call. */
#include "base/metrics.h"
#include "blob/remote_internal.h"

enum {
    CHUNK_BYTES_MAX = 1024 * 1024,
    CHUNK_COUNT_MIN = 32, /* A small cache has smaller chunks. */
    AHEAD_CHUNK_COUNT_MAX = 32,
    POLL_US_MIN = 100,
    POLL_US_MAX = 5000,
};

void remote_wake_by_locked(struct remote *remote, int64_t due_ms) {
    if (due_ms >= remote->due_ms) return;
    remote->due_ms = due_ms;
    job_request_at(&remote->job, due_ms * 1000);
}

static void expire(void *context) {
    struct remote *remote = context;
    int64_t now_ms = clock_now_ms(remote->options.host.clock);
    mutex_lock(&remote->mutex);
    remote->due_ms = INT64_MAX;
    tickets_expire_locked(remote, now_ms);
    chunks_expire_locked(remote, now_ms);
    tickets_serve_locked(remote);
    remote_unlock(remote);
}

struct remote *remote_new(const struct remote_options *options) {
    struct remote *remote = MEM_NEW(struct remote);
    remote->options = *options;
    remote->chunk_bytes = CHUNK_BYTES_MAX;
    while (remote->chunk_bytes > OBJECT_BLOCK_BYTES &&
           remote->chunk_bytes * CHUNK_COUNT_MIN > options->cache_bytes) {
        remote->chunk_bytes /= 2;
    }
    remote->due_ms = INT64_MAX;
    mutex_init(&remote->mutex, RANK_BLOB);
    job_init(&remote->job, &(struct job_options){.executor = options->host.executor,
                                                 .clock = options->host.clock,
                                                 .place = 0,
                                                 .run = expire,
                                                 .context = remote});
    return remote;
}

static const struct error STOPPING = {ERR_STOPPING, "the broker is stopping"};

void remote_interrupt(struct remote *remote) {
    LOCK_SCOPE(&remote->mutex);
    remote->is_interrupted = true;
    tickets_fail_locked(remote, NULL, &STOPPING);
}

void remote_forget_idle(struct remote *remote) {
    LOCK_SCOPE(&remote->mutex);
    chunks_expire_locked(remote, INT64_MAX);
}

void remote_stop(struct remote *remote, struct task *stopped) {
    remote_interrupt(remote);
    mutex_lock(&remote->mutex);
    bool is_idle = remote->loading_count == 0;
    if (!is_idle) remote->stopped = stopped;
    mutex_unlock(&remote->mutex);
    if (is_idle) job_stop(&remote->job, stopped);
}

void remote_free(struct remote *remote) {
    if (remote == NULL) return;
    mutex_lock(&remote->mutex);
    tickets_expire_locked(remote, INT64_MAX);
    chunks_expire_locked(remote, INT64_MAX);
    mutex_unlock(&remote->mutex);
    CHECK(remote->tickets.count == 0 && remote->chunks == NULL);
    job_deinit(&remote->job);
    mutex_deinit(&remote->mutex);
    mem_free(remote);
}

void remote_reader_finish(struct remote_reader *reader) {
    if (reader->ticket == NULL) return;
    struct remote *remote = reader->client->remote;
    mutex_lock(&remote->mutex);
    tickets_end_locked(remote, TAKE(reader->ticket));
    if (remote->is_crowded || remote->used_bytes > remote->options.cache_bytes) {
        tickets_serve_locked(remote);
    }
    remote_unlock(remote);
}

void remote_client_rest(struct remote_client *client) {
    struct remote *remote = client->remote;
    if (remote == NULL) return;
    mutex_lock(&remote->mutex);
    size_t count = client->tickets.count;
    LIST_EACH(link, &client->tickets) {
        struct remote_ticket *ticket = CONTAINER_OF(link, struct remote_ticket, client_link);
        if (!TAKE(ticket->is_used)) tickets_end_locked(remote, ticket);
    }
    if (client->tickets.count < count) client->wake(client); /* A read may have lacked a ticket. */
    tickets_serve_locked(remote);
    remote_unlock(remote);
}

void remote_client_leave(struct remote_client *client) {
    struct remote *remote = TAKE(client->remote);
    if (remote == NULL) return;
    mutex_lock(&remote->mutex);
    bool had_tickets = client->tickets.count > 0;
    LIST_EACH(link, &client->tickets) {
        tickets_orphan_locked(remote, CONTAINER_OF(link, struct remote_ticket, client_link));
    }
    if (had_tickets) tickets_serve_locked(remote);
    remote_unlock(remote);
}

static bool pending(struct error *err) {
    return error_set(err, ERR_PENDING, "the data is being downloaded");
}

static bool take_ticket_locked(struct remote *remote, const struct blob_object *object,
                               struct remote_reader *reader, struct error *err) {
    reader->client->remote = remote;
    if (reader->ticket == NULL) {
        struct ticket_id id = {object->blob_id, reader->place};
        reader->ticket = tickets_take_locked(remote, reader->client, id);
    }
    if (reader->ticket != NULL) reader->ticket->is_used = true;
    const struct error *failure = reader->ticket == NULL ? NULL : reader->ticket->failure;
    if (remote->is_interrupted) failure = &STOPPING;
    if (failure == NULL) return reader->ticket != NULL || pending(err);
    *err = *failure;
    return false;
}

static bool hold_range_locked(struct remote *remote, const struct blob_object *object, uint64_t pos,
                              size_t size, struct remote_reader *reader, struct error *err) {
    if (!take_ticket_locked(remote, object, reader, err)) return false;
    bool is_ready = true;
    for (uint64_t i = pos / remote->chunk_bytes; i * remote->chunk_bytes < pos + size; i++) {
        struct remote_chunk *chunk = chunks_get_locked(remote, object, i);
        tickets_hold_locked(remote, reader->ticket, chunk);
        is_ready &= chunk->state == CHUNK_READY;
    }
    if (is_ready) return true;
    reader->ticket->is_pending = true;
    if (!remote->is_crowded) tickets_serve_locked(remote); /* Else the client's rest does it. */
    return pending(err);
}

/* Copies outside the lock. Meanwhile the ticket may fail, or lose a later chunk. */
static bool try_read(struct remote *remote, const struct blob_object *object, uint64_t pos,
                     uint8_t *out, size_t size, struct remote_reader *reader, struct error *err) {
    mutex_lock(&remote->mutex);
    bool is_read = hold_range_locked(remote, object, pos, size, reader, err);
    for (size_t done = 0; is_read && out != NULL && done < size;) {
        size_t within = (pos + done) % remote->chunk_bytes;
        size_t count = MIN(size - done, remote->chunk_bytes - within);
        is_read = done == 0 || hold_range_locked(remote, object, pos + done, count, reader, err);
        if (!is_read) break;
        struct remote_chunk *chunk =
            chunks_get_locked(remote, object, (pos + done) / remote->chunk_bytes);
        chunks_hold_locked(remote, chunk);
        chunk->copy_count++;
        remote_unlock(remote);
        object_copy_content(chunk->stored, within, out + done, count);
        mutex_lock(&remote->mutex);
        chunk->copy_count--;
        chunks_release_locked(remote, chunk);
        done += count;
    }
    remote_unlock(remote);
    return is_read;
}

struct sleeper {
    struct remote_client client;
    atomic_bool is_woken;
};

static void wake_sleeper(struct remote_client *client) {
    CONTAINER_OF(client, struct sleeper, client)->is_woken = true;
}

/* Polls, since no thread may wait for another. A download takes far longer than a nap. */
static bool read_blocking(struct remote *remote, const struct blob_object *object, uint64_t pos,
                          uint8_t *out, size_t size, struct error *err) {
    struct sleeper sleeper = {.client.wake = wake_sleeper};
    for (;;) {
        struct remote_reader reader = {.client = &sleeper.client, .place = INT64_MIN};
        bool is_read = try_read(remote, object, pos, out, size, &reader, err);
        if (is_read || err->code != ERR_PENDING) {
            remote_reader_finish(&reader);
            return is_read;
        }
        remote_client_rest(&sleeper.client);
        for (int64_t nap_us = POLL_US_MIN; !atomic_exchange(&sleeper.is_woken, false);) {
            clock_sleep_us(remote->options.host.clock, nap_us);
            nap_us = MIN(nap_us * 2, POLL_US_MAX);
        }
    }
}

bool remote_read(struct remote *remote, const struct blob_object *object, uint64_t pos,
                 uint8_t *out, size_t size, struct read_mode mode, struct error *err) {
    CHECK(pos + size <= object_content_bytes(object));
    if (size == 0) return true;
    if (mode.reader != NULL) return try_read(remote, object, pos, out, size, mode.reader, err);
    if (!mode.may_block) return error_set(err, ERR_WOULD_BLOCK, "the data is in the bucket");
    for (size_t done = 0; out != NULL && done < size;) {
        size_t count = MIN(size - done, 4 * remote->chunk_bytes);
        if (!read_blocking(remote, object, pos + done, out + done, count, err)) return false;
        done += count;
    }
    return true;
}

size_t remote_hold_cached(struct remote *remote, const struct blob_object *object, uint64_t pos,
                          size_t size, struct remote_reader *reader) {
    LOCK_SCOPE(&remote->mutex);
    struct error err;
    if (!take_ticket_locked(remote, object, reader, &err)) return 0;
    uint64_t end = pos;
    while (end < pos + size) {
        struct remote_chunk *chunk = chunks_find_locked(remote, object, end / remote->chunk_bytes);
        if (chunk == NULL || chunk->state != CHUNK_READY) break;
        tickets_hold_locked(remote, reader->ticket, chunk);
        end = (chunk->id.number + 1) * remote->chunk_bytes;
    }
    return MIN(end - pos, size);
}

bool remote_read_ahead(struct remote *remote, const struct blob_object *object, uint64_t pos,
                       uint64_t size) {
    uint64_t end = MIN(pos + size, object_content_bytes(object));
    bool goes_on = true;
    mutex_lock(&remote->mutex);
    for (uint64_t i = pos / remote->chunk_bytes; goes_on && i * remote->chunk_bytes < end; i++) {
        goes_on = chunks_load_ahead_locked(remote, object, i);
    }
    remote_unlock(remote);
    return goes_on;
}

uint64_t remote_ahead_bytes(const struct remote *remote, uint64_t run_bytes) {
    uint64_t most = AHEAD_CHUNK_COUNT_MAX * (uint64_t)remote->chunk_bytes;
    return MIN(2 * run_bytes, MIN(most, remote->options.cache_bytes / 4));
}

uint64_t remote_ahead_step_bytes(const struct remote *remote, uint64_t ahead_bytes) {
    uint64_t step_bytes = REMOTE_RUN_CHUNK_COUNT * (uint64_t)remote->chunk_bytes;
    while (step_bytes > remote->chunk_bytes && step_bytes > ahead_bytes / 4) step_bytes /= 2;
    return step_bytes > remote->chunk_bytes ? step_bytes : 1;
}

static struct remote_trail *trail_at(struct remote *remote, uint64_t blob_id, int64_t offset) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    return &remote->trails[((blob_id * odd + (uint64_t)offset) * odd >> 32) % REMOTE_TRAIL_COUNT];
}

void remote_add_trail(struct remote *remote, const struct remote_trail *trail) {
    LOCK_SCOPE(&remote->mutex);
    *trail_at(remote, trail->blob_id, trail->offset) = *trail;
}

bool remote_find_trail(struct remote *remote, uint64_t blob_id, int64_t offset,
                       struct remote_trail *out) {
    LOCK_SCOPE(&remote->mutex);
    *out = *trail_at(remote, blob_id, offset);
    return out->blob_id == blob_id && out->offset == offset;
}

bool remote_damaged(const struct remote *remote, const struct blob_object *object,
                    const char *cause, struct error *err) {
    struct object_key key =
        object_key(remote->options.cluster_id, object->blob_id, object->generation);
    AUTO_FREE char *text = mem_strdup(cause);
    return error_set(err, ERR_DAMAGED, "%s/%s: %s", remote->options.bucket->url, key.text, text);
}

void remote_write_metrics(struct remote *remote, struct writer *page) {
    LOCK_SCOPE(&remote->mutex);
    metrics_gauge(page, "varve_bucket_cache_bytes", "Memory that holds chunks of the bucket.",
                  (double)remote->used_bytes);
    metrics_gauge(page, "varve_bucket_cache_peak_bytes", "The most that the cache has held.",
                  (double)remote->peak_bytes);
    metrics_counter(page, "varve_bucket_cache_hits_total", "Chunks that a read found in the cache.",
                    (double)remote->hit_count);
    metrics_counter(page, "varve_bucket_cache_misses_total", "Chunks that a read had to wait for.",
                    (double)remote->miss_count);
    metrics_counter(page, "varve_bucket_cache_downloads_total",
                    "Chunks asked of the bucket, also ahead of readers.",
                    (double)remote->download_count);
}
