#include "blob/spool.h"

#include "blob/layout.h"

#include <stdlib.h>

enum {
    ID_DIGITS = 16,
    LOCKED_COPY_BYTES_MAX = 32 * 1024, /* More is copied outside the lock. */
    EARLY_SYNC_BYTES_MIN = 256 * 1024,
    SYNC_POLL_US = 200,
};

static const char *const SUFFIXES[] = {[SPOOL_DATA] = ".data", [SPOOL_INDEX] = ".index"};

void spool_init(struct spool *spool, struct spool_dir *dir, uint64_t id, enum spool_kind kind) {
    *spool = (struct spool){.dir = dir, .id = id, .kind = kind};
    mutex_init(&spool->mutex, RANK_BLOB);
}

static void release_pieces(struct spool *spool, size_t count) {
    size_t cost_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        cost_bytes += chunk_cost_bytes(spool->tail.items[i].chunk->size);
        chunk_unref(spool->tail.items[i].chunk);
    }
    spool->tail_bytes -= cost_bytes;
    spool->dir->tail_bytes -= cost_bytes;
    if (count == spool->tail.count) {
        ARRAY_DEINIT(&spool->tail);
    } else {
        ARRAY_REMOVE(&spool->tail, 0, count);
    }
}

/* Needs no lock, as no one else can reach the spool. */
void spool_drop_tail(struct spool *spool) {
    release_pieces(spool, spool->tail.count);
}

void spool_deinit(struct spool *spool) {
    spool_drop_tail(spool);
    file_cache_close(&spool->dir->files, &spool->slot);
    mutex_deinit(&spool->mutex);
}

char *spool_path(const struct spool_dir *dir, uint64_t id, enum spool_kind kind) {
    return mem_format("%s/%016" PRIx64 "%s", dir->path, id, SUFFIXES[kind]);
}

bool spool_parse_name(const char *name, uint64_t *id, enum spool_kind *kind) {
    if (strspn(name, "0123456789abcdef") != ID_DIGITS) return false;
    *id = strtoull(name, NULL, 16);
    *kind = strcmp(name + ID_DIGITS, SUFFIXES[SPOOL_DATA]) == 0 ? SPOOL_DATA : SPOOL_INDEX;
    return *id != 0 && strcmp(name + ID_DIGITS, SUFFIXES[*kind]) == 0;
}

bool spool_damaged(const struct spool *spool, uint64_t pos, const char *cause, struct error *err) {
    AUTO_FREE char *path = spool_path(spool->dir, spool->id, spool->kind);
    AUTO_FREE char *text = mem_strdup(cause); /* It may be the text of `err`. */
    return error_set(err, ERR_DAMAGED, "%s at pos %" PRIu64 ": %s", path, pos, text);
}

static uint64_t piece_end(const struct tail_piece *piece) {
    return piece->pos + piece->chunk->size;
}

static void push_locked(struct spool *spool, uint64_t pos, struct chunk *chunk) {
    CHECK(spool->tail.count == 0 || piece_end(&spool->tail.items[spool->tail.count - 1]) == pos);
    *ARRAY_PUSH(&spool->tail) = (struct tail_piece){pos, chunk_ref(chunk)};
    spool->tail_bytes += chunk_cost_bytes(chunk->size);
    spool->dir->tail_bytes += chunk_cost_bytes(chunk->size);
}

void spool_append(struct spool *spool, uint64_t pos, struct chunk *chunk) {
    LOCK_SCOPE(&spool->mutex);
    if (pos == SPOOL_HEADER_BYTES) {
        uint8_t header[SPOOL_HEADER_BYTES];
        blob_header_encode(spool->id, spool->kind, header);
        AUTO(chunk) *first = chunk_copy(spool->dir->tails, bytes_at(header, sizeof header));
        push_locked(spool, 0, first);
        spool->is_header_checked = true;
    }
    push_locked(spool, pos, chunk);
}

static bool pin(struct spool *spool, unsigned flags, struct file **out, struct error *err) {
    *out = file_cache_pin(&spool->dir->files, &spool->slot);
    if (*out != NULL) return true;
    AUTO_FREE char *path = spool_path(spool->dir, spool->id, spool->kind);
    return file_cache_open(&spool->dir->files, &spool->slot, path, flags | FILE_PACED, out, err);
}

static void unpin(struct spool *spool) {
    file_cache_unpin(&spool->dir->files, &spool->slot);
}

static bool read_whole(struct spool *spool, struct file *file, uint64_t pos, uint8_t *out,
                       size_t size, struct error *err) {
    size_t read_bytes = 0;
    if (!file_read(file, pos, out, size, &read_bytes, err)) return false;
    return read_bytes == size || spool_damaged(spool, pos + read_bytes, "the file ends early", err);
}

static bool check_header(struct spool *spool, struct file *file, struct error *err) {
    if (spool->is_header_checked) return true;
    uint8_t found[SPOOL_HEADER_BYTES];
    uint8_t expected[SPOOL_HEADER_BYTES];
    blob_header_encode(spool->id, spool->kind, expected);
    if (!read_whole(spool, file, 0, found, sizeof found, err)) return false;
    if (memcmp(found, expected, sizeof found) != 0) {
        return spool_damaged(spool, 0, "the header has the wrong magic, version or id", err);
    }
    spool->is_header_checked = true;
    return true;
}

static bool read_cached(struct spool *spool, uint64_t pos, uint8_t *out, size_t size) {
    if (!spool->is_header_checked) return false;
    struct file *file = file_cache_pin(&spool->dir->files, &spool->slot);
    if (file == NULL) return false;
    bool is_read = file_read_cached(file, pos, out, size);
    unpin(spool);
    return is_read;
}

static bool read_file(struct spool *spool, uint64_t pos, uint8_t *out, size_t size,
                      struct read_mode mode, struct error *err) {
    if (!mode.may_block) {
        return read_cached(spool, pos, out, size) ||
               error_set(err, ERR_WOULD_BLOCK, "the data is not in memory");
    }
    struct file *file = NULL;
    if (!pin(spool, FILE_EXISTING, &file, err)) {
        return err->code == ERR_NOT_FOUND && spool_damaged(spool, pos, "the file is missing", err);
    }
    bool is_read = check_header(spool, file, err) && read_whole(spool, file, pos, out, size, err);
    unpin(spool);
    return is_read;
}

/* The index of the first piece that ends after `pos`. */
static size_t find_piece_locked(const struct spool *spool, uint64_t pos) {
    size_t low = 0;
    for (size_t high = spool->tail.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (piece_end(&spool->tail.items[middle]) > pos) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static size_t copy_piece(const struct tail_piece *piece, uint64_t pos, uint8_t *out, size_t size) {
    size = MIN(size, piece_end(piece) - pos);
    memcpy(out, piece->chunk->data + (pos - piece->pos), size);
    return size;
}

/* Copies some bytes from the tail and says how many. If none, `*file_bytes` lie before the tail. */
static size_t read_tail(struct spool *spool, uint64_t pos, uint8_t *out, size_t size,
                        size_t *file_bytes) {
    struct tail_piece large = {0};
    size_t done = 0;
    mutex_lock(&spool->mutex);
    uint64_t tail_pos = spool->tail.count == 0 ? UINT64_MAX : spool->tail.items[0].pos;
    *file_bytes = pos < tail_pos ? MIN(size, tail_pos - pos) : 0;
    for (size_t i = find_piece_locked(spool, pos); *file_bytes == 0 && done < size; i++) {
        CHECK(i < spool->tail.count);
        const struct tail_piece *piece = &spool->tail.items[i];
        if (done + MIN(size - done, piece->chunk->size) > LOCKED_COPY_BYTES_MAX) {
            large = (struct tail_piece){piece->pos, chunk_ref(piece->chunk)};
            break;
        }
        done += copy_piece(piece, pos + done, out + done, size - done);
    }
    mutex_unlock(&spool->mutex);
    if (large.chunk != NULL) done += copy_piece(&large, pos + done, out + done, size - done);
    chunk_unref(large.chunk);
    return done;
}

bool spool_read(struct spool *spool, uint64_t pos, uint8_t *out, size_t size, struct read_mode mode,
                bool *is_from_file, struct error *err) {
    for (size_t done = 0; done < size;) {
        size_t file_bytes = 0;
        done += read_tail(spool, pos + done, out + done, size - done, &file_bytes);
        if (file_bytes == 0) continue;
        if (!read_file(spool, pos + done, out + done, file_bytes, mode, err)) return false;
        *is_from_file = true;
        done += file_bytes;
    }
    return true;
}

/* A file that was lost or emptied needs its header again, or what is added could not be read. */
static bool restore_header(struct spool *spool, struct file *file, struct error *err) {
    if (spool->is_header_checked) return true;
    static const uint8_t blank[SPOOL_HEADER_BYTES];
    uint8_t found[SPOOL_HEADER_BYTES] = {0};
    uint8_t expected[SPOOL_HEADER_BYTES];
    size_t read_bytes = 0;
    blob_header_encode(spool->id, spool->kind, expected);
    if (!file_read(file, 0, found, sizeof found, &read_bytes, err)) return false;
    if (read_bytes < sizeof found || memcmp(found, blank, sizeof found) == 0) {
        if (!file_write(file, 0, bytes_at(expected, sizeof expected), err)) return false;
    } else if (memcmp(found, expected, sizeof found) != 0) {
        return true; /* It may be another blob's file, so reads must go on refusing it. */
    }
    spool->is_header_checked = true;
    return true;
}

static bool write_pieces(struct spool *spool, const struct tail_pieces *pieces, struct error *err) {
    AUTO_FREE struct iovec *vectors = mem_alloc_array(pieces->count, sizeof *vectors);
    size_t size = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        vectors[i] = (struct iovec){pieces->items[i].chunk->data, pieces->items[i].chunk->size};
        size += vectors[i].iov_len;
    }
    struct file *file = NULL;
    if (!pin(spool, FILE_CREATE, &file, err)) return false;
    bool is_written = restore_header(spool, file, err) &&
                      file_write_pieces(file, pieces->items[0].pos, vectors, pieces->count, err);
    if (is_written) {
        spool->is_unsynced = true; /* Before the pieces go, so that a sync cannot miss them. */
        spool->dir->written_bytes += size;
        if (size >= EARLY_SYNC_BYTES_MIN) file_start_sync(file);
    }
    unpin(spool);
    return is_written;
}

bool spool_flush(struct spool *spool, struct error *err) {
    struct tail_pieces pieces = {0};
    mutex_lock(&spool->mutex);
    ARRAY_EACH(piece, &spool->tail) {
        *ARRAY_PUSH(&pieces) = (struct tail_piece){piece->pos, chunk_ref(piece->chunk)};
    }
    mutex_unlock(&spool->mutex);
    if (pieces.count == 0) return true;

    bool is_written = write_pieces(spool, &pieces, err);
    if (is_written) {
        LOCK_SCOPE(&spool->mutex);
        release_pieces(spool, find_piece_locked(spool, piece_end(&pieces.items[pieces.count - 1])));
    }
    ARRAY_EACH(piece, &pieces) chunk_unref(piece->chunk);
    ARRAY_DEINIT(&pieces);
    return is_written;
}

bool spool_measure(struct spool *spool, uint64_t *out, struct error *err) {
    struct file *file = NULL;
    *out = 0;
    if (!pin(spool, FILE_EXISTING, &file, err)) return err->code == ERR_NOT_FOUND;
    bool is_measured = file_size(file, out, err);
    unpin(spool);
    return is_measured;
}

void spool_start_sync(struct spool *spool) {
    struct file *file = NULL;
    struct error err;
    if (!spool->is_unsynced || !pin(spool, FILE_EXISTING, &file, &err)) return;
    file_start_sync(file);
    unpin(spool);
}

static bool sync_alone(struct spool *spool, struct error *err) {
    if (!atomic_exchange(&spool->is_unsynced, false)) return true;
    struct file *file = NULL;
    if (!pin(spool, FILE_EXISTING, &file, err)) {
        spool->is_unsynced = true;
        return false;
    }
    if (!file_sync(file, err)) executor_halt(spool->dir->executor, err);
    unpin(spool);
    return true;
}

bool spool_try_sync(struct spool *spool, struct error *err) {
    if (atomic_exchange(&spool->is_syncing, true)) {
        return error_set(err, ERR_BUSY, "the file is being synced");
    }
    bool is_synced = sync_alone(spool, err);
    spool->is_syncing = false;
    return is_synced;
}

bool spool_sync(struct spool *spool, struct error *err) {
    while (!spool_try_sync(spool, err)) {
        if (err->code != ERR_BUSY) return false;
        clock_sleep_us(spool->dir->clock, SYNC_POLL_US);
    }
    return true;
}

void spool_dir_sync(struct spool_dir *dir) {
    struct error err;
    if (!disk_sync_dir(dir->files.disk, dir->path, &err)) executor_halt(dir->executor, &err);
}
