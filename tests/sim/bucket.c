#include "sim/bucket.h"

#include "base/crc32c.h"
#include "base/mutex.h"

enum { NAP_MS_MAX = 20 };

struct late_effect {
    int64_t due_us;
    char *key;
    struct bytes content; /* Null for a deletion. */
};

struct client {
    struct bucket bucket;
    struct sim_bucket *store;
    const struct sim_link *link;
    bool is_cancelled;
};

struct operation {
    struct task task;
    struct client *client;
    struct bucket_request *request;
    bool is_heard; /* It was sent before any crash. */
};

static size_t find_index(const struct sim_bucket *bucket, const char *key) {
    size_t low = 0;
    for (size_t high = bucket->objects.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(bucket->objects.items[middle].key, key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct sim_object *find(struct sim_bucket *bucket, const char *key) {
    size_t index = find_index(bucket, key);
    if (index == bucket->objects.count || strcmp(bucket->objects.items[index].key, key) != 0) {
        ARRAY_INSERT(&bucket->objects, index)->key = mem_strdup(key);
    }
    return &bucket->objects.items[index];
}

/* Null content deletes. */
void sim_bucket_put(struct sim_bucket *bucket, const char *key, struct bytes content) {
    struct sim_object *object = find(bucket, key);
    bytes_free(&object->content);
    object->content = bytes_copy(content);
    if (bytes_is_null(content)) return;
    uint32_t crc = crc32c(content) ^ crc32c(bytes_from(content, content.size / 2));
    if (object->crc != 0 && object->crc != crc) {
        if (bucket->rewrite.note == NULL) test_fail("%s was put with other content", key);
        bucket->rewrite.note(bucket->rewrite.context, key);
    }
    object->crc = crc;
}

static void apply_late_effects(struct sim_bucket *bucket, int64_t now_us) {
    for (size_t i = bucket->late.count; i-- > 0;) {
        struct late_effect *effect = bucket->late.items[i];
        if (effect->due_us > now_us) continue;
        sim_bucket_put(bucket, effect->key, effect->content);
        ARRAY_REMOVE(&bucket->late, i, 1);
        mem_free(effect->key);
        bytes_free(&effect->content);
        mem_free(effect);
    }
}

static void change(struct sim_bucket *bucket, const char *key, struct bytes content, bool fails) {
    if (bytes_is_null(content)) find(bucket, key)->was_deleted = true;
    if (!fails || prng_chance(&bucket->prng, 30)) {
        sim_bucket_put(bucket, key, content);
    } else if (prng_chance(&bucket->prng, 40)) {
        int64_t late_us = prng_between(&bucket->prng, 0, SIM_BUCKET_LATE_MS_MAX) * 1000;
        struct late_effect *effect = MEM_NEW(struct late_effect);
        *effect = (struct late_effect){bucket->sim->executor.now_us + late_us, mem_strdup(key),
                                       bytes_copy(content)};
        *ARRAY_PUSH(&bucket->late) = effect;
    }
}

static void scribble(struct bucket_request *request) {
    struct scatter_piece whole;
    struct scatter target = bucket_get_target(request, &whole);
    ARRAY_EACH(piece, &target) memset(piece->data, 0xee, piece->size / 2);
}

static bool get(struct sim_bucket *bucket, struct bucket_request *request) {
    struct bytes content = find(bucket, request->key)->content;
    if (bytes_is_null(content)) return error_set(&request->error, ERR_NOT_FOUND, "no such key");
    content = bytes_from(content, MIN(request->get.pos, content.size));
    request->get.read_bytes = MIN(content.size, request->get.size);
    struct scatter_piece whole;
    scatter_write(bucket_get_target(request, &whole), 0,
                  bytes_slice(content, 0, request->get.read_bytes));
    bucket->got_bytes += request->get.read_bytes;
    return true;
}

static bool is_under(const struct sim_object *object, const char *prefix) {
    return !bytes_is_null(object->content) && strncmp(object->key, prefix, strlen(prefix)) == 0;
}

static void list(struct sim_bucket *bucket, struct bucket_request *request) {
    const char *after = request->list.after;
    ARRAY_EACH(object, &bucket->objects) {
        if (!is_under(object, request->key) || (after != NULL && strcmp(object->key, after) <= 0)) {
            continue;
        }
        request->list.has_more = request->list.keys->count == bucket->page_keys_max;
        if (request->list.has_more) return;
        *ARRAY_PUSH(request->list.keys) = arena_format(request->list.arena, "%s", object->key);
    }
}

/* In pieces of any size, as a real bucket may ask for them. */
static bool read_source(struct sim_bucket *bucket, struct bucket_request *request,
                        struct writer *out) {
    struct bucket_source *source = request->put.source;
    while (out->size < source->size) {
        size_t pos = out->size;
        size_t size = 1 + prng_index(&bucket->prng, source->size);
        size = MIN(size, source->size - pos);
        if (!source->read(source, pos, writer_extend(out, size), size, &request->error)) {
            return false;
        }
    }
    return true;
}

static void nap(struct client *client, int64_t duration_ms, const bool *goes_on) {
    struct sim_host *sim = client->link->from;
    while (!client->is_cancelled && (duration_ms > 0 || *goes_on)) {
        clock_sleep_us(sim->host.clock,
                       (duration_ms > 0 ? MIN(duration_ms, NAP_MS_MAX) : NAP_MS_MAX) * 1000);
        duration_ms -= NAP_MS_MAX;
    }
}

static bool perform(struct operation *operation) {
    struct client *client = operation->client;
    struct sim_bucket *bucket = client->store;
    struct bucket_request *request = operation->request;
    const struct sim_bucket_faults *faults = &bucket->faults;
    if (!operation->is_heard) return error_set(&request->error, ERR_UNAVAILABLE, "it has crashed");
    AUTO(writer) content = {0};
    if (request->verb == BUCKET_PUT && !read_source(bucket, request, &content)) return false;
    int64_t delay_ms = prng_between(&bucket->prng, 0, faults->delay_ms_max);
    int64_t before_ms = prng_between(&bucket->prng, 0, delay_ms);
    nap(client, before_ms + (request->verb == BUCKET_GET ? faults->get_delay_ms : 0),
        &faults->is_stalled);
    if (faults->refusal != ERR_NONE) return error_set(&request->error, faults->refusal, "refused");

    apply_late_effects(bucket, bucket->sim->executor.now_us);
    bool fails = client->is_cancelled || client->link->is_cut ||
                 prng_chance(&bucket->prng, faults->failure_percent);
    switch (request->verb) {
    case BUCKET_PUT: change(bucket, request->key, writer_result(&content), fails); break;
    case BUCKET_DELETE:
        ARRAY_EACH(key, request->delete.keys) change(bucket, *key, (struct bytes){0}, fails);
        break;
    case BUCKET_GET:
        if (fails) scribble(request);
        if (!fails && !get(bucket, request)) return false;
        break;
    case BUCKET_LIST: list(bucket, request); break;
    }
    bool is_blob_put = request->verb == BUCKET_PUT && strncmp(request->key, "blobs/", 6) == 0;
    nap(client, delay_ms - before_ms, is_blob_put ? &faults->stalls_puts : &faults->is_stalled);
    if (client->is_cancelled) return error_set(&request->error, ERR_STOPPING, "cancelled");
    return !fails || error_set(&request->error, ERR_UNAVAILABLE, "the connection was reset");
}

static void run(struct task *task) {
    AUTO_FREE struct operation *operation = CONTAINER_OF(task, struct operation, task);
    struct sim_bucket *bucket = operation->client->store;
    struct executor *executor = operation->client->link->from->host.executor;
    if (perform(operation)) {
        operation->request->error.code = ERR_NONE;
    } else {
        bucket->failure_count++;
    }
    bucket->open_count--;
    executor_post(executor, operation->request->done);
}

static void submit(struct bucket *base, struct bucket_request *request) {
    mutex_check_none_held();
    struct client *client = CONTAINER_OF(base, struct client, bucket);
    struct sim_bucket *bucket = client->store;
    struct operation *operation = MEM_NEW(struct operation);
    *operation = (struct operation){task_on(TASK_ON_WORKER, run), client, request,
                                    .is_heard = !client->link->from->has_crashed};
    if (operation->is_heard && request->verb == BUCKET_PUT && !bucket->has_several_writers &&
        find(bucket, request->key)->was_deleted) {
        test_fail("%s is put after its deletion", request->key);
    }
    operation->task.is_urgent = true;
    bucket->request_counts[request->verb]++;
    bucket->open_count++;
    executor_post(client->link->from->host.executor, &operation->task);
}

static void cancel_all(struct bucket *base) {
    CONTAINER_OF(base, struct client, bucket)->is_cancelled = true;
}

static void write_metrics(struct bucket *base, struct writer *page) {
}

static void close_client(struct bucket *base) {
    mem_free(CONTAINER_OF(base, struct client, bucket));
}

struct bucket *sim_bucket_connect_by(struct sim_bucket *bucket, const struct sim_link *link) {
    static const struct bucket_functions functions = {submit, cancel_all, write_metrics,
                                                      close_client};
    struct client *client = MEM_NEW(struct client);
    *client = (struct client){{&functions, bucket->url}, bucket, link};
    return &client->bucket;
}

struct bucket *sim_bucket_connect(struct sim_bucket *bucket) {
    return sim_bucket_connect_by(bucket, &bucket->link);
}

struct sim_bucket *sim_bucket_new(struct sim_host *sim, uint64_t seed) {
    struct sim_bucket *bucket = MEM_NEW(struct sim_bucket);
    *bucket = (struct sim_bucket){.url = "sim://bucket",
                                  .page_keys_max = BUCKET_PAGE_KEYS_MAX,
                                  .sim = sim,
                                  .link = {sim},
                                  .prng = {seed}};
    return bucket;
}

void sim_bucket_free(struct sim_bucket *bucket) {
    if (bucket == NULL) return;
    apply_late_effects(bucket, INT64_MAX);
    ARRAY_EACH(object, &bucket->objects) {
        mem_free(object->key);
        bytes_free(&object->content);
    }
    ARRAY_DEINIT(&bucket->objects);
    ARRAY_DEINIT(&bucket->late);
    mem_free(bucket);
}

struct sim_object *sim_bucket_object(struct sim_bucket *bucket, const char *prefix, size_t index) {
    apply_late_effects(bucket, bucket->sim->executor.now_us);
    ARRAY_EACH(object, &bucket->objects) {
        if (is_under(object, prefix) && index-- == 0) return object;
    }
    return NULL;
}

size_t sim_bucket_count(struct sim_bucket *bucket, const char *prefix) {
    apply_late_effects(bucket, bucket->sim->executor.now_us);
    size_t count = 0;
    ARRAY_EACH(object, &bucket->objects) count += is_under(object, prefix);
    return count;
}
