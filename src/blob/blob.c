#include "blob/blob.h"

#include "blob/layout.h"
#include "blob/remote.h"

_Static_assert((int)BLOB_HEADER_BYTES == (int)SPOOL_HEADER_BYTES, "a blob's data is a spool");

struct blob *blob_new(struct blob_home *home, uint64_t id) {
    struct blob *blob = MEM_NEW(struct blob);
    refcount_init(&blob->handle.refs);
    blob->handle.id = id;
    blob->home = home;
    return blob;
}

static void free_files(struct blob_files *files) {
    if (files == NULL) return;
    spool_deinit(&files->data);
    spool_deinit(&files->index);
    mutex_deinit(&files->hint_mutex);
    mem_free(files);
}

void blob_free(struct blob *blob) {
    free_files(blob->files);
    mem_free(blob);
}

char *blob_keys_path(const struct blob *blob) {
    return mem_format("%s/%016" PRIx64 BLOB_KEYS_SUFFIX, blob->home->dir.path, blob->handle.id);
}

struct blob_files *blob_files(struct blob *blob) {
    struct blob_files *found = blob->files;
    if (found != NULL) return found;
    struct blob_files *made = MEM_NEW(struct blob_files);
    made->blob = blob;
    spool_init(&made->data, &blob->home->dir, blob->handle.id, SPOOL_DATA);
    spool_init(&made->index, &blob->home->dir, blob->handle.id, SPOOL_INDEX);
    mutex_init(&made->hint_mutex, RANK_LEAF);
    if (atomic_compare_exchange_strong(&blob->files, &found, made)) return made;
    mutex_deinit(&made->data.mutex); /* Another thread was quicker. Nothing is open yet. */
    mutex_deinit(&made->index.mutex);
    mutex_deinit(&made->hint_mutex);
    mem_free(made);
    return found;
}

/* NULL if the blob is evicted. Released by AUTO(blob_files). */
static struct blob_files *pin(struct blob *blob) {
    if (blob->home->remote == NULL) return blob_files(blob);
    for (unsigned pins = blob->pins; !(pins & BLOB_EVICTED);) {
        if (atomic_compare_exchange_weak(&blob->pins, &pins, pins + 1)) return blob_files(blob);
    }
    return NULL;
}

static void blob_files_cleanup(struct blob_files **pinned) {
    if (*pinned != NULL && (*pinned)->blob->home->remote != NULL) (*pinned)->blob->pins--;
}

void blob_append(struct blob *blob, const struct placement *placement, struct chunk *batch) {
    struct blob_files *files = blob_files(blob);
    if (batch == NULL) {
        spool_drop_tail(&files->data);
    } else {
        spool_append(&files->data, placement->pos, batch);
    }
    if (placement->choice == INDEX_SKIP) return;

    uint8_t entry[INDEX_ENTRY_BYTES];
    index_entry_encode(&placement->entry, entry);
    AUTO(chunk) *chunk = chunk_copy(blob->home->dir.tails, bytes_at(entry, sizeof entry));
    spool_append(&files->index, index_entry_pos(placement->entry_number), chunk);
}

size_t blob_tail_bytes(struct blob *blob) {
    const struct blob_files *files = blob_files(blob);
    return files->data.tail_bytes + files->index.tail_bytes;
}

bool blob_flush(struct blob *blob, struct error *err) {
    AUTO(blob_files) *files = pin(blob);
    return files == NULL || (spool_flush(&files->data, err) && spool_flush(&files->index, err));
}

bool blob_sync(struct blob *blob, struct error *err) {
    AUTO(blob_files) *files = pin(blob);
    return files == NULL || (spool_sync(&files->data, err) && spool_sync(&files->index, err));
}

static bool check_pinned(const struct blob_files *files, struct error *err) {
    return files != NULL || error_set(err, ERR_NOT_FOUND, "the blob is evicted");
}

bool blob_flush_data(struct blob *blob, struct error *err) {
    AUTO(blob_files) *files = pin(blob);
    return check_pinned(files, err) && spool_flush(&files->data, err);
}

bool blob_try_sync_data(struct blob *blob, struct error *err) {
    AUTO(blob_files) *files = pin(blob);
    if (!check_pinned(files, err) || !spool_try_sync(&files->data, err)) return false;
    if (!files->is_named) spool_dir_sync(&blob->home->dir);
    files->is_named = true;
    return true;
}

bool blob_measure(struct blob *blob, uint64_t *end_pos, struct error *err) {
    AUTO(blob_files) *files = blob_is_uploaded(blob) ? NULL : pin(blob);
    if (files != NULL) {
        return spool_flush(&files->data, err) && spool_measure(&files->data, end_pos, err);
    }
    *end_pos = blob_object(blob).data_bytes;
    return blob_is_uploaded(blob) || error_set(err, ERR_UNAVAILABLE, "another broker has the blob");
}

struct blob_object blob_object(const struct blob *blob) {
    uint64_t generation = blob->generation;
    return (struct blob_object){blob->handle.id, generation, blob->data_bytes, blob->index_bytes};
}

static bool damaged(struct blob *blob, enum spool_kind kind, uint64_t pos, const char *cause,
                    struct error *err) {
    AUTO(blob_files) *files = pin(blob);
    if (files != NULL) {
        return spool_damaged(kind == SPOOL_DATA ? &files->data : &files->index, pos, cause, err);
    }
    struct blob_object object = blob_object(blob);
    AUTO_FREE char *text = mem_format("at pos %" PRIu64 " of its %s: %s", pos,
                                      kind == SPOOL_DATA ? "data" : "index", cause);
    return remote_damaged(blob->home->remote, &object, text, err);
}

bool blob_damaged(struct blob *blob, uint64_t pos, const char *cause, struct error *err) {
    return damaged(blob, SPOOL_DATA, pos, cause, err);
}

static bool read_object(struct blob *blob, enum spool_kind kind, uint64_t pos, uint8_t *out,
                        size_t size, struct read_mode mode, struct error *err) {
    struct blob_object object = blob_object(blob);
    uint64_t part_bytes = kind == SPOOL_DATA ? object.data_bytes : object.index_bytes;
    if (pos > part_bytes || size > part_bytes - pos) {
        return damaged(blob, kind, part_bytes, "the file had ended early when it was uploaded",
                       err);
    }
    uint64_t part_pos = OBJECT_HEADER_BYTES + (kind == SPOOL_DATA ? 0 : object.data_bytes);
    return remote_read(blob->home->remote, &object, part_pos + pos, out, size, mode, err);
}

static bool read_part(struct blob *blob, enum spool_kind kind, uint64_t pos, uint8_t *out,
                      size_t size, struct read_mode mode, bool *is_stored, struct error *err) {
    AUTO(blob_files) *files = pin(blob);
    if (files != NULL) {
        struct spool *spool = kind == SPOOL_DATA ? &files->data : &files->index;
        return spool_read(spool, pos, out, size, mode, is_stored, err);
    }
    *is_stored = true;
    if (!blob_is_uploaded(blob)) {
        struct blob_lender *lender = blob->home->lender;
        if (!mode.may_block) return error_set(err, ERR_WOULD_BLOCK, "another broker has the data");
        return lender->read(lender, blob->handle.id, kind, pos, out, size, err);
    }
    return read_object(blob, kind, pos, out, size, mode, err);
}

bool blob_read(struct blob *blob, uint64_t pos, uint8_t *out, size_t size, struct read_mode mode,
               bool *is_stored, struct error *err) {
    return read_part(blob, SPOOL_DATA, pos, out, size, mode, is_stored, err);
}

bool blob_read_file(struct blob *blob, enum spool_kind kind, uint64_t pos, uint8_t *out,
                    size_t size, struct error *err) {
    return read_part(blob, kind, pos, out, size, READ_BLOCKING, &(bool){0}, err);
}

bool blob_read_index(struct blob *blob, uint32_t first, size_t count, struct read_mode mode,
                     struct index_entry *out, struct error *err) {
    uint8_t entries[BLOB_INDEX_READ_COUNT_MAX * INDEX_ENTRY_BYTES];
    CHECK(count <= BLOB_INDEX_READ_COUNT_MAX);
    bool is_stored = false;
    if (!read_part(blob, SPOOL_INDEX, index_entry_pos(first), entries, count * INDEX_ENTRY_BYTES,
                   mode, &is_stored, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!index_entry_decode(entries + i * INDEX_ENTRY_BYTES, &out[i])) {
            return damaged(blob, SPOOL_INDEX, index_entry_pos(first + i), "bad CRC", err);
        }
    }
    return true;
}

bool blob_prepare(struct blob *blob, uint64_t pos, size_t size, struct read_mode mode,
                  struct error *err) {
    if (mode.reader == NULL || !blob_is_evicted(blob) || !blob_is_uploaded(blob)) return true;
    return read_object(blob, SPOOL_DATA, pos, NULL, size, mode, err);
}

size_t blob_ready_bytes(struct blob *blob, uint64_t pos, size_t size, struct read_mode mode) {
    if (mode.reader == NULL || !blob_is_evicted(blob) || !blob_is_uploaded(blob)) return size;
    struct blob_object object = blob_object(blob);
    if (pos >= object.data_bytes) return size; /* The read reports it. */
    return remote_hold_cached(blob->home->remote, &object, OBJECT_HEADER_BYTES + pos,
                              MIN(size, object.data_bytes - pos), mode.reader);
}

static const struct blob_place *find_hint_locked(const struct blob_files *files, int64_t offset) {
    for (size_t i = 0; i < MIN(files->hint_count, BLOB_HINT_COUNT); i++) {
        if (files->hints[i].offset == offset) return &files->hints[i];
    }
    return NULL;
}

/* An evicted blob's hints are the trails that read_ahead.c leaves. */
void blob_add_hint(struct blob *blob, struct blob_place place) {
    AUTO(blob_files) *files = pin(blob);
    if (files == NULL) return;
    LOCK_SCOPE(&files->hint_mutex);
    if (find_hint_locked(files, place.offset) != NULL) return;
    files->hints[files->hint_count++ % BLOB_HINT_COUNT] = place;
}

bool blob_find_hint(struct blob *blob, int64_t offset, struct blob_place *out) {
    AUTO(blob_files) *files = pin(blob);
    if (files == NULL) {
        struct remote_trail trail;
        if (!remote_find_trail(blob->home->remote, blob->handle.id, offset, &trail) ||
            trail.has_leapt) {
            return false;
        }
        *out = (struct blob_place){trail.pos, offset};
        return true;
    }
    LOCK_SCOPE(&files->hint_mutex);
    const struct blob_place *hint = find_hint_locked(files, offset);
    if (hint != NULL) *out = *hint;
    return hint != NULL;
}

/* The directory needs no sync: the next start removes a file that comes back, or uses it. */
bool blob_remove_files(struct blob *blob, struct error *err) {
    if (!blob_has_files(blob)) return true;
    const struct spool_dir *dir = &blob->home->dir;
    free_files(atomic_exchange(&blob->files, NULL));
    AUTO_FREE char *index_path = spool_path(dir, blob->handle.id, SPOOL_INDEX);
    AUTO_FREE char *data_path = spool_path(dir, blob->handle.id, SPOOL_DATA);
    if (!disk_remove(dir->files.disk, index_path, err)) return false;
    if (!disk_remove(dir->files.disk, data_path, err)) return false;
    blob->pins |= BLOB_FILES_GONE;
    return true;
}

bool blob_evict(struct blob *blob, struct error *err) {
    CHECK(blob_is_uploaded(blob) && blob->home->remote != NULL);
    unsigned pins = atomic_fetch_or(&blob->pins, BLOB_EVICTED);
    return pins % BLOB_EVICTED > 0 || blob_remove_files(blob, err);
}
