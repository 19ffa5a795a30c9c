/* The cache's memory, and the downloads that fill it. */
#include "blob/remote_internal.h"

enum {
    IDLE_MS_MAX = 60 * 1000,
    UNREAD_SPARED_MS = 5000, /* For so long, one read-ahead does not push out another. */
    AHEAD_LOADING_COUNT_MAX = 64,
};

/* One GET, for chunks that follow each other in an object. */
struct download {
    struct remote *remote;
    struct remote_chunk *chunks[REMOTE_RUN_CHUNK_COUNT];
    struct scatter_piece pieces[REMOTE_RUN_CHUNK_COUNT];
    size_t count;
    struct object_key key;
    struct bucket_request request;
    struct task done;
    struct link link;
};

static int64_t now_ms_of(const struct remote *remote) {
    return clock_now_ms(remote->options.host.clock);
}

static struct remote_chunk *first_of(const struct list *list) {
    return list->first == NULL ? NULL : CONTAINER_OF(list->first, struct remote_chunk, link);
}

static uint64_t first_block_of(const struct remote *remote, const struct remote_chunk *chunk) {
    return chunk->id.number * (remote->chunk_bytes / OBJECT_BLOCK_BYTES);
}

static uint64_t pos_of(const struct remote *remote, const struct remote_chunk *chunk) {
    return first_block_of(remote, chunk) * OBJECT_STORED_BLOCK_BYTES;
}

static void unlist(struct remote *remote, struct remote_chunk *chunk) {
    struct list *list = TAKE(chunk->list);
    if (list == NULL) return;
    list_remove(list, &chunk->link);
    if (list != &remote->held) remote->idle_bytes -= chunk_weight_bytes(chunk);
}

/* Puts the chunk where its state says, which may be nowhere: then it is freed. */
static void relist(struct remote *remote, struct remote_chunk *chunk) {
    unlist(remote, chunk);
    if (chunk->state == CHUNK_WANTED && chunk->hold_count == 0) {
        HASH_DEL(remote->chunks, chunk);
        mem_free(chunk);
        return;
    }
    if (chunk->state != CHUNK_READY) return;
    chunk->list = &remote->held;
    if (chunk->hold_count == 0) {
        chunk->list = chunk->was_read ? &remote->used : &remote->unread;
        chunk->idle_since_ms = now_ms_of(remote);
        remote->idle_bytes += chunk_weight_bytes(chunk);
        remote_wake_by_locked(remote, chunk->idle_since_ms + IDLE_MS_MAX);
    }
    list_append(chunk->list, &chunk->link);
}

struct remote_chunk *chunks_find_locked(struct remote *remote, const struct blob_object *object,
                                        uint64_t number) {
    struct chunk_id id = {object->blob_id, object->generation, number};
    struct remote_chunk *chunk = NULL;
    MAP_FIND(remote->chunks, &id, chunk);
    return chunk;
}

struct remote_chunk *chunks_get_locked(struct remote *remote, const struct blob_object *object,
                                       uint64_t number) {
    struct remote_chunk *chunk = chunks_find_locked(remote, object, number);
    if (chunk != NULL) return chunk;
    chunk = MEM_NEW(struct remote_chunk);
    chunk->id = (struct chunk_id){object->blob_id, object->generation, number};
    chunk->object = *object;
    uint64_t full_bytes = remote->chunk_bytes / OBJECT_BLOCK_BYTES * OBJECT_STORED_BLOCK_BYTES;
    chunk->stored_bytes = MIN(full_bytes, object_stored_bytes(object) - number * full_bytes);
    MAP_ADD(remote->chunks, id, chunk);
    return chunk;
}

static bool is_ahead(const struct remote_chunk *chunk) {
    return chunk->stored != NULL && !chunk->was_read;
}

void chunks_hold_locked(struct remote *remote, struct remote_chunk *chunk) {
    if (is_ahead(chunk)) remote->ahead_bytes -= chunk_weight_bytes(chunk);
    chunk->was_read = true;
    if (chunk->hold_count++ == 0) relist(remote, chunk);
}

void chunks_release_locked(struct remote *remote, struct remote_chunk *chunk) {
    if (--chunk->hold_count == 0) relist(remote, chunk);
}

void chunks_unload_locked(struct remote *remote, struct remote_chunk *chunk) {
    CHECK(chunk->copy_count == 0);
    if (is_ahead(chunk)) remote->ahead_bytes -= chunk_weight_bytes(chunk);
    remote->used_bytes -= chunk_weight_bytes(chunk);
    mem_free(TAKE(chunk->stored));
    chunk->state = CHUNK_WANTED;
    relist(remote, chunk);
}

static bool check_chunk(const struct download *download, const struct remote_chunk *chunk,
                        struct error *err) {
    const struct remote *remote = download->remote;
    const struct bucket_request *request = &download->request;
    if (request->error.code == ERR_NOT_FOUND) {
        return remote_damaged(remote, &chunk->object, "the object is missing", err);
    }
    if (request->error.code != ERR_NONE) {
        *err = request->error;
        return error_wrap(err, "download from %s", remote->options.bucket->url);
    }
    if (request->get.pos + request->get.read_bytes < pos_of(remote, chunk) + chunk->stored_bytes) {
        return remote_damaged(remote, &chunk->object, "the object ends early", err);
    }
    return object_check_blocks(&chunk->object, first_block_of(remote, chunk),
                               bytes_at(chunk->stored, chunk->stored_bytes), err) ||
           remote_damaged(remote, &chunk->object, err->text, err);
}

static void finish_chunk(const struct download *download, struct remote_chunk *chunk) {
    struct remote *remote = download->remote;
    struct error err;
    bool is_good = check_chunk(download, chunk, &err);

    mutex_lock(&remote->mutex);
    if (is_good) {
        chunk->state = CHUNK_READY;
        relist(remote, chunk);
        tickets_wake_locked(remote);
    } else {
        tickets_fail_locked(remote, chunk, &err);
        chunks_unload_locked(remote, chunk);
    }
    remote->loading_count--;
    tickets_serve_locked(remote);
    struct task *stopped = remote->loading_count == 0 ? TAKE(remote->stopped) : NULL;
    remote_unlock(remote);
    if (stopped != NULL) job_stop(&remote->job, stopped);
}

static void finish_download(struct task *task) {
    AUTO_FREE struct download *download = CONTAINER_OF(task, struct download, done);
    for (size_t i = 0; i < download->count; i++) finish_chunk(download, download->chunks[i]);
}

static struct download *begin_download_locked(struct remote *remote,
                                              const struct remote_chunk *chunk) {
    struct download *download = MEM_NEW(struct download);
    download->remote = remote;
    download->key = object_key(remote->options.cluster_id, chunk->id.blob_id, chunk->id.generation);
    download->done = task_on(0, finish_download); /* The job's loop, so a stop comes after it. */
    download->request = (struct bucket_request){
        .verb = BUCKET_GET,
        .key = download->key.text,
        .done = &download->done,
        .get.pos = pos_of(remote, chunk),
        .get.pieces.items = download->pieces,
    };
    list_append(&remote->unsent, &download->link);
    return download;
}

/* The download that is not yet sent and ends just before `chunk`, or NULL. */
static struct download *joinable_locked(struct remote *remote, const struct remote_chunk *chunk) {
    if (remote->unsent.last == NULL) return NULL;
    struct download *download = CONTAINER_OF(remote->unsent.last, struct download, link);
    struct chunk_id last = download->chunks[download->count - 1]->id;
    bool is_next = last.blob_id == chunk->id.blob_id && last.generation == chunk->id.generation &&
                   last.number + 1 == chunk->id.number;
    return is_next && chunk->id.number % REMOTE_RUN_CHUNK_COUNT != 0 ? download : NULL;
}

void chunks_load_locked(struct remote *remote, struct remote_chunk *chunk) {
    CHECK(chunk->state == CHUNK_WANTED && !remote->is_interrupted);
    chunk->state = CHUNK_LOADING;
    chunk->stored = mem_alloc_raw(chunk->stored_bytes);
    if (is_ahead(chunk)) remote->ahead_bytes += chunk_weight_bytes(chunk);
    remote->used_bytes += chunk_weight_bytes(chunk);
    remote->peak_bytes = MAX(remote->peak_bytes, remote->used_bytes);
    remote->loading_count++;
    remote->download_count++;

    struct download *download = joinable_locked(remote, chunk);
    if (download == NULL) download = begin_download_locked(remote, chunk);
    download->chunks[download->count] = chunk;
    download->pieces[download->count] = (struct scatter_piece){chunk->stored, chunk->stored_bytes};
    download->request.get.pieces.count = ++download->count;
    download->request.get.size += chunk->stored_bytes;
}

void remote_unlock(struct remote *remote) {
    struct bucket *bucket = remote->options.bucket;
    struct list unsent = TAKE(remote->unsent);
    mutex_unlock(&remote->mutex);
    for (struct link *link; (link = list_pop(&unsent)) != NULL;) {
        bucket_submit(bucket, &CONTAINER_OF(link, struct download, link)->request);
    }
}

static bool fits(const struct remote *remote, size_t size) {
    return remote->used_bytes + size <= remote->options.cache_bytes;
}

void chunks_make_room_locked(struct remote *remote, size_t size) {
    while (!fits(remote, size) && remote->idle_bytes > 0) {
        struct list *list = remote->used.count > 0 ? &remote->used : &remote->unread;
        chunks_unload_locked(remote, first_of(list));
    }
}

static void unload_older(struct remote *remote, struct list *list, int64_t before_ms) {
    while (list->count > 0 && first_of(list)->idle_since_ms <= before_ms) {
        chunks_unload_locked(remote, first_of(list));
    }
}

bool chunks_load_ahead_locked(struct remote *remote, const struct blob_object *object,
                              uint64_t number) {
    if (chunks_find_locked(remote, object, number) != NULL) return true;
    if (remote->is_crowded || remote->is_interrupted) return false;
    if (remote->loading_count >= AHEAD_LOADING_COUNT_MAX) return false;
    size_t size = remote->chunk_bytes + remote->chunk_bytes / 8; /* Above any chunk's weight. */
    size_t ahead_bytes_max = remote->options.cache_bytes / 2;
    if (remote->ahead_bytes + size > ahead_bytes_max) {
        unload_older(remote, &remote->unread, now_ms_of(remote) - UNREAD_SPARED_MS);
    }
    if (remote->ahead_bytes + size > ahead_bytes_max) return false;
    while (!fits(remote, size) && remote->used.count > 0) {
        chunks_unload_locked(remote, first_of(&remote->used));
    }
    if (!fits(remote, size)) return false;
    chunks_load_locked(remote, chunks_get_locked(remote, object, number));
    return true;
}

static void expire(struct remote *remote, struct list *list, int64_t now_ms) {
    unload_older(remote, list, now_ms - IDLE_MS_MAX);
    if (list->count > 0) remote_wake_by_locked(remote, first_of(list)->idle_since_ms + IDLE_MS_MAX);
}

void chunks_expire_locked(struct remote *remote, int64_t now_ms) {
    expire(remote, &remote->used, now_ms);
    expire(remote, &remote->unread, now_ms);
}
