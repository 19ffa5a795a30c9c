#include "journal/pool.h"

#include "base/envelope.h"
#include "base/logger.h"
#include "journal/frame.h"

enum { LIST_BYTES = ENVELOPE_BYTES + 4 * POOL_FILE_COUNT_MAX, ZEROS_BYTES = 256 * 1024 };

/* Its version is that of the whole journal, frames and records included. */
static const struct envelope LIST_ENVELOPE = {"VRVJ", 1};

char *pool_file_path(const char *dir, size_t index) {
    return mem_format("%s/%03zu", dir, index);
}

char *pool_path(const struct pool *pool, size_t index) {
    return pool_file_path(pool->dir, index);
}

static char *list_path(const struct pool *pool) {
    return mem_format("%s/pool", pool->dir);
}

static char *spare_path(const struct pool *pool) {
    return mem_format("%s/spare", pool->dir);
}

uint64_t pool_size_bytes(const struct pool *pool) {
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < pool->count; i++) size_bytes += pool->files[i].size_bytes;
    return size_bytes;
}

static bool write_list(const struct pool *pool, struct file *file, struct error *err) {
    uint8_t list[LIST_BYTES];
    struct writer out = writer_over(list, sizeof list);
    size_t start_pos = envelope_begin(&LIST_ENVELOPE, &out);
    for (size_t i = 0; i < POOL_FILE_COUNT_MAX; i++) writer_u32(&out, pool->files[i].size_bytes);
    envelope_end(start_pos, &out);
    return file_write(file, 0, bytes_at(list, sizeof list), err) && file_sync(file, err);
}

static bool read_list(struct pool *pool, struct file *file, struct error *err) {
    uint8_t list[LIST_BYTES];
    size_t size = 0;
    struct reader in;
    if (!file_read(file, 0, list, sizeof list, &size, err)) return false;
    if (!envelope_open(&LIST_ENVELOPE, bytes_at(list, size), &in, err)) {
        return error_wrap(err, "%s", file->path);
    }
    while (pool->count < POOL_FILE_COUNT_MAX) {
        uint32_t size_bytes = reader_u32(&in);
        if (size_bytes == 0) break;
        pool->files[pool->count++].size_bytes = size_bytes;
    }
    /* A killed process may have left it unsynced. After a failed sync only a new write counts. */
    return write_list(pool, file, err);
}

/* A list that was lost before any file was made is simply made again. */
static bool is_unused(const struct pool *pool) {
    AUTO_FREE char *path = pool_path(pool, 0);
    AUTO(file) *file = NULL;
    struct error err;
    return !disk_open(pool->host.disk, path, FILE_EXISTING, &file, &err) &&
           err.code == ERR_NOT_FOUND;
}

bool pool_open(struct pool *pool, struct host host, const char *dir, enum pool_origin origin,
               struct error *err) {
    *pool = (struct pool){.host = host, .dir = mem_strdup(dir)};
    AUTO_FREE char *spare = spare_path(pool);
    if (!disk_remove(host.disk, spare, err)) return false;

    AUTO_FREE char *path = list_path(pool);
    AUTO(file) *file = NULL;
    if (disk_open(host.disk, path, FILE_EXISTING, &file, err) && read_list(pool, file, err)) {
        /* If its maker was killed, the first file's name could otherwise outlast the list's. */
        return pool->count > 0 || disk_sync_dir(host.disk, dir, err);
    }
    if (err->code == ERR_NOT_FOUND) error_fill(err, ERR_DAMAGED, "%s is missing", path);
    if (err->code != ERR_DAMAGED || origin == POOL_MUST_EXIST || !is_unused(pool)) return false;
    if (file == NULL && !disk_open(host.disk, path, FILE_CREATE, &file, err)) return false;
    return write_list(pool, file, err) && disk_sync_dir(host.disk, dir, err);
}

void pool_deinit(struct pool *pool) {
    mem_free(TAKE(pool->dir));
}

/* The next file is in place and synced. */
static bool enlist(struct pool *pool, uint32_t size_bytes, struct error *err) {
    CHECK(pool->count < POOL_FILE_COUNT_MAX);
    AUTO_FREE char *path = list_path(pool);
    AUTO(file) *list = NULL;
    if (!disk_open(pool->host.disk, path, FILE_EXISTING, &list, err)) return false;
    pool->files[pool->count++] = (struct pool_file){.size_bytes = size_bytes};
    if (!disk_sync_dir(pool->host.disk, pool->dir, err) || !write_list(pool, list, err)) {
        executor_halt(pool->host.executor, err);
    }
    return true;
}

/* Gives back the space of a file that could not be finished. */
static bool discard(const struct pool *pool, const char *path) {
    struct error err;
    if (!disk_remove(pool->host.disk, path, &err)) logger_warn("%s", err.text);
    return false;
}

static bool allocate(const struct pool *pool, const char *path, uint32_t size_bytes,
                     struct error *err) {
    AUTO(file) *file = NULL;
    return disk_open(pool->host.disk, path, FILE_CREATE, &file, err) &&
           file_truncate(file, 0, err) && file_allocate(file, size_bytes, err) &&
           file_sync(file, err);
}

bool pool_add_fresh(struct pool *pool, uint32_t size_bytes, struct error *err) {
    AUTO_FREE char *path = pool_path(pool, pool->count);
    if (!allocate(pool, path, size_bytes, err)) return discard(pool, path);
    return enlist(pool, size_bytes, err);
}

static bool fill_with_zeros(struct file *file, uint32_t start_pos, uint32_t size_bytes,
                            struct error *err) {
    AUTO_FREE uint8_t *zeros = mem_alloc_aligned(DISK_BLOCK_BYTES, ZEROS_BYTES);
    memset(zeros, 0, ZEROS_BYTES);
    for (uint32_t pos = start_pos; pos < size_bytes; pos += ZEROS_BYTES) {
        struct bytes piece = bytes_at(zeros, MIN(size_bytes - pos, ZEROS_BYTES));
        if (!file_write(file, pos, piece, err)) return false;
    }
    return file_sync(file, err);
}

static bool write_zeros(const struct pool *pool, const char *path, uint32_t size_bytes,
                        struct error *err) {
    AUTO(file) *file = NULL;
    return disk_open(pool->host.disk, path, FILE_CREATE | FILE_DIRECT, &file, err) &&
           file_allocate(file, size_bytes, err) && fill_with_zeros(file, 0, size_bytes, err);
}

/* The first header stays, since a start reads all of a file that has none. */
bool pool_wipe(struct pool *pool, size_t index, struct error *err) {
    AUTO_FREE char *path = pool_path(pool, index);
    AUTO_FREE uint8_t *block = mem_alloc_aligned(DISK_BLOCK_BYTES, DISK_BLOCK_BYTES);
    AUTO(file) *file = NULL;
    size_t size = 0;
    if (!disk_open(pool->host.disk, path, FILE_DIRECT, &file, err) ||
        !file_read(file, 0, block, DISK_BLOCK_BYTES, &size, err)) {
        return false;
    }
    size_t kept_bytes = MIN(size, FRAME_HEADER_BYTES);
    memset(block + kept_bytes, 0, DISK_BLOCK_BYTES - kept_bytes);
    if (!file_write(file, 0, bytes_at(block, DISK_BLOCK_BYTES), err) ||
        !fill_with_zeros(file, DISK_BLOCK_BYTES, pool->files[index].size_bytes, err)) {
        return false;
    }
    pool->files[index].is_stale = false;
    return true;
}

bool pool_make_spare(const struct pool *pool, uint32_t size_bytes, struct error *err) {
    AUTO_FREE char *path = spare_path(pool);
    return write_zeros(pool, path, size_bytes, err) || discard(pool, path);
}

bool pool_add_spare(struct pool *pool, uint32_t size_bytes, struct error *err) {
    AUTO_FREE char *spare = spare_path(pool);
    AUTO_FREE char *path = pool_path(pool, pool->count);
    if (!disk_rename(pool->host.disk, spare, path, err)) return discard(pool, spare);
    return enlist(pool, size_bytes, err);
}
