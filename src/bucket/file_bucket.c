#include "bucket/file_bucket.h"

#include "base/mutex.h"
#include "bucket/request_stats.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { LANE_TASK_COUNT = 3, COPY_BYTES = 512 * 1024 };

/* Of an object that is being written. Its writer holds a lock on it. */
#define PART_SUFFIX ".part"

struct runner {
    struct task task;
    struct lane *lane;
    struct bucket_request *request; /* NULL while it is idle. */
};

/* Requests that share a few workers. */
struct lane {
    struct file_bucket *bucket;
    struct list waiting;
    struct runner runners[LANE_TASK_COUNT];
};

struct file_bucket {
    struct bucket bucket;
    struct host host;
    char *dir;
    atomic_bool is_cancelled;
    struct request_stats stats;
    struct mutex mutex; /* RANK_LEAF. Guards the lanes. */
    struct lane puts, others;
};

static struct file_bucket *self(struct bucket *bucket) {
    return CONTAINER_OF(bucket, struct file_bucket, bucket);
}

static char *path_of(const struct file_bucket *bucket, const char *key) {
    return mem_format("%s/%s", bucket->dir, key);
}

static char *parent_of(const char *path) {
    return mem_format("%.*s", (int)(strrchr(path, '/') - path), path);
}

static bool check_running(const struct file_bucket *bucket, struct error *err) {
    return !bucket->is_cancelled || error_set(err, ERR_STOPPING, "the request was cancelled");
}

static bool write_part(struct file_bucket *bucket, struct file *file, struct bucket_source *source,
                       struct error *err) {
    AUTO_FREE uint8_t *buffer = mem_alloc_raw(MIN(source->size, COPY_BYTES));
    for (uint64_t pos = 0; pos < source->size; pos += COPY_BYTES) {
        size_t size = MIN(source->size - pos, COPY_BYTES);
        if (!check_running(bucket, err) || !source->read(source, pos, buffer, size, err) ||
            !file_write(file, pos, bytes_at(buffer, size), err)) {
            return false;
        }
        file_start_sync(file);
    }
    return file_truncate(file, source->size, err) && file_sync(file, err);
}

static bool put(struct file_bucket *bucket, struct bucket_request *request, struct error *err) {
    struct disk *disk = bucket->host.disk;
    AUTO_FREE char *path = path_of(bucket, request->key);
    AUTO_FREE char *part = mem_format("%s" PART_SUFFIX, path);
    AUTO_FREE char *parent = parent_of(path);
    AUTO(file) *file = NULL;
    if (!disk_make_dir(disk, parent, err)) return false;
    if (!disk_open(disk, part, FILE_CREATE | FILE_LOCKED, &file, err)) return false;
    if (write_part(bucket, file, request->put.source, err) && disk_rename(disk, part, path, err)) {
        return disk_sync_dir(disk, parent, err);
    }
    struct error ignored; /* A listing removes it otherwise. */
    (void)!disk_remove(disk, part, &ignored);
    return false;
}

static bool get(struct file_bucket *bucket, struct bucket_request *request, struct error *err) {
    AUTO_FREE char *path = path_of(bucket, request->key);
    AUTO(file) *file = NULL;
    if (!disk_open(bucket->host.disk, path, FILE_EXISTING, &file, err)) return false;
    struct scatter_piece whole;
    struct scatter target = bucket_get_target(request, &whole);
    request->get.read_bytes = 0;
    ARRAY_EACH(piece, &target) {
        uint64_t pos = request->get.pos + request->get.read_bytes;
        size_t size = 0;
        if (!file_read(file, pos, piece->data, piece->size, &size, err)) return false;
        request->get.read_bytes += size;
        if (size < piece->size) break;
    }
    return true;
}

static bool remove_if_abandoned(struct file_bucket *bucket, const char *key, struct error *err) {
    AUTO_FREE char *path = path_of(bucket, key);
    AUTO(file) *file = NULL;
    if (disk_open(bucket->host.disk, path, FILE_LOCKED, &file, err)) {
        return disk_remove(bucket->host.disk, path, err);
    }
    return err->code == ERR_BUSY || err->code == ERR_NOT_FOUND;
}

static bool list_folder(struct file_bucket *bucket, const char *folder, struct arena *arena,
                        struct bucket_keys *folders, struct bucket_keys *keys, struct error *err) {
    AUTO_FREE char *inside = path_of(bucket, folder);
    AUTO_FREE char *path = parent_of(inside);
    struct disk_names names;
    if (!disk_list(bucket->host.disk, path, arena, &names, err)) return err->code == ERR_NOT_FOUND;
    ARRAY_EACH(name, &names) {
        const char *suffix = strrchr(*name, '.');
        const char *key = arena_format(arena, "%s%s%s", folder, *name, suffix == NULL ? "/" : "");
        if (suffix == NULL || strcmp(suffix, PART_SUFFIX) != 0) {
            *ARRAY_PUSH(suffix == NULL ? folders : keys) = key;
        } else if (!bucket->bucket.is_read_only && !remove_if_abandoned(bucket, key, err)) {
            return false;
        }
    }
    return true;
}

static int compare_keys(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void take_page(struct bucket_keys *all, struct bucket_request *request) {
    const char *after = request->list.after;
    size_t count = 0;
    ARRAY_EACH(key, all) {
        if (after == NULL || strcmp(*key, after) > 0) all->items[count++] = *key;
    }
    if (count > 1) qsort((void *)all->items, count, sizeof *all->items, compare_keys);
    request->list.has_more = count > BUCKET_PAGE_KEYS_MAX;
    for (size_t i = 0; i < MIN(count, BUCKET_PAGE_KEYS_MAX); i++) {
        *ARRAY_PUSH(request->list.keys) = arena_format(request->list.arena, "%s", all->items[i]);
    }
}

static bool list(struct file_bucket *bucket, struct bucket_request *request, struct error *err) {
    AUTO(arena) arena = {0};
    struct bucket_keys folders = {0};
    struct bucket_keys keys = {0};
    *ARRAY_PUSH(&folders) = request->key;
    bool is_listed = true;
    for (size_t i = 0; i < folders.count && is_listed; i++) {
        is_listed = list_folder(bucket, folders.items[i], &arena, &folders, &keys, err);
    }
    if (is_listed) take_page(&keys, request);
    ARRAY_DEINIT(&folders);
    ARRAY_DEINIT(&keys);
    return is_listed;
}

static bool sync_parent(struct file_bucket *bucket, const char *path, struct error *err) {
    AUTO_FREE char *parent = parent_of(path);
    return disk_sync_dir(bucket->host.disk, parent, err) || err->code == ERR_NOT_FOUND;
}

static bool share_folder(const char *a, const char *b) {
    AUTO_FREE char *a_path = mem_format("/%s", a);
    AUTO_FREE char *b_path = mem_format("/%s", b);
    *strrchr(a_path, '/') = *strrchr(b_path, '/') = '\0';
    return strcmp(a_path, b_path) == 0;
}

static bool remove_all(struct file_bucket *bucket, const struct bucket_keys *keys,
                       struct error *err) {
    for (size_t i = 0; i < keys->count; i++) {
        AUTO_FREE char *path = path_of(bucket, keys->items[i]);
        if (!check_running(bucket, err) || !disk_remove(bucket->host.disk, path, err)) return false;
        bool is_folder_done =
            i + 1 == keys->count || !share_folder(keys->items[i], keys->items[i + 1]);
        if (is_folder_done && !sync_parent(bucket, path, err)) return false;
    }
    return true;
}

static bool perform(struct file_bucket *bucket, struct bucket_request *request, struct error *err) {
    if (!check_running(bucket, err)) return false;
    switch (request->verb) {
    case BUCKET_PUT: return put(bucket, request, err);
    case BUCKET_GET: return get(bucket, request, err);
    case BUCKET_LIST: return list(bucket, request, err);
    case BUCKET_DELETE: break;
    }
    return remove_all(bucket, request->delete.keys, err);
}

static void give_work_locked(struct runner *runner) {
    struct link *link = list_pop(&runner->lane->waiting);
    runner->request = link == NULL ? NULL : CONTAINER_OF(link, struct bucket_request, link);
    if (link != NULL) executor_post(runner->lane->bucket->host.executor, &runner->task);
}

static void run(struct task *task) {
    struct runner *runner = CONTAINER_OF(task, struct runner, task);
    struct file_bucket *bucket = runner->lane->bucket;
    struct executor *executor = bucket->host.executor;
    struct bucket_request *request = runner->request;
    struct error *err = &request->error;
    int64_t start_us = clock_now_us(bucket->host.clock);
    uint64_t size = 0;
    if (perform(bucket, request, err)) {
        err->code = ERR_NONE;
        if (request->verb == BUCKET_PUT) size = request->put.source->size;
        if (request->verb == BUCKET_GET) size = request->get.read_bytes;
    } else if (err->code == ERR_IO || err->code == ERR_NO_SPACE || err->code == ERR_BUSY ||
               (err->code == ERR_NOT_FOUND && request->verb != BUCKET_GET)) {
        err->code = ERR_UNAVAILABLE;
    }
    request_stats_add(&bucket->stats, request->verb, size,
                      clock_now_us(bucket->host.clock) - start_us, err->code);
    mutex_lock(&bucket->mutex);
    give_work_locked(runner);
    mutex_unlock(&bucket->mutex);
    executor_post(executor, request->done); /* Last, since the bucket may then be closed. */
}

static void submit(struct bucket *base, struct bucket_request *request) {
    struct file_bucket *bucket = self(base);
    struct lane *lane = request->verb == BUCKET_PUT ? &bucket->puts : &bucket->others;
    LOCK_SCOPE(&bucket->mutex);
    list_append(&lane->waiting, &request->link);
    for (size_t i = 0; i < LANE_TASK_COUNT; i++) {
        if (lane->runners[i].request == NULL) give_work_locked(&lane->runners[i]);
    }
}

static void cancel_all(struct bucket *base) {
    self(base)->is_cancelled = true;
}

static void write_metrics(struct bucket *base, struct writer *page) {
    request_stats_write(&self(base)->stats, page);
}

static void close_bucket(struct bucket *base) {
    struct file_bucket *bucket = self(base);
    mutex_deinit(&bucket->mutex);
    mem_free(base->url);
    mem_free(bucket->dir);
    mem_free(bucket);
}

static void init_lane(struct file_bucket *bucket, struct lane *lane) {
    lane->bucket = bucket;
    for (size_t i = 0; i < LANE_TASK_COUNT; i++) {
        lane->runners[i] = (struct runner){.task = task_on(TASK_ON_WORKER, run), .lane = lane};
        lane->runners[i].task.is_urgent = true;
    }
}

struct bucket *file_bucket_new(struct host host, const char *dir) {
    static const struct bucket_functions functions = {submit, cancel_all, write_metrics,
                                                      close_bucket};
    struct file_bucket *bucket = MEM_NEW(struct file_bucket);
    bucket->bucket = (struct bucket){&functions, mem_format("file://%s", dir)};
    bucket->host = host;
    bucket->dir = mem_strdup(dir);
    mutex_init(&bucket->mutex, RANK_LEAF);
    init_lane(bucket, &bucket->puts);
    init_lane(bucket, &bucket->others);
    return &bucket->bucket;
}
