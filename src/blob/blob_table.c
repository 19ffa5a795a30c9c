/* The blobs in use, and the writing and syncing of their tails. */
#include "base/metrics.h"
#include "blob/table_internal.h"

#include <stdlib.h>

/* A tail this large is written at once, while it is still in the processor's cache. */
enum { LARGE_TAIL_BYTES = 512 * 1024 };

struct held_blob {
    struct blob *blob; /* Owned reference. */
    size_t tail_bytes;
};

struct held_blobs {
    ARRAY_FIELDS(struct held_blob);
};

static void held_blobs_cleanup(struct held_blobs *held) {
    ARRAY_EACH(each, held) blob_handle_unref(&each->blob->handle);
    ARRAY_DEINIT(held);
}

static struct blob_handle *resolve(struct blob_resolver *resolver, uint64_t id) {
    return blob_table_get(CONTAINER_OF(resolver, struct blob_table, resolver), id);
}

struct blob_table *blob_table_new(const struct blob_table_options *options) {
    struct blob_table *table = MEM_NEW(struct blob_table);
    table->resolver.resolve = resolve;
    table->disk = options->host.disk;
    table->home.dir.path = mem_strdup(options->dir);
    table->home.dir.executor = options->host.executor;
    table->home.dir.clock = options->host.clock;
    table->home.dir.tails = options->tails;
    file_cache_init(&table->home.dir.files, table->disk, options->open_files_max);
    mutex_init(&table->mutex, RANK_BLOB_TABLE);
    return table;
}

void blob_table_free(struct blob_table *table) {
    if (table == NULL) return;
    CHECK(table->blobs == NULL);
    ARRAY_EACH(blob, &table->changes.doomed) blob_free(*blob);
    ARRAY_DEINIT(&table->changes.doomed);
    ARRAY_DEINIT(&table->changes.rows);
    ARRAY_DEINIT(&table->dead_objects);
    file_cache_deinit(&table->home.dir.files);
    mutex_deinit(&table->mutex);
    mem_free(table->home.dir.path);
    mem_free(table);
}

struct blob *blob_table_find_locked(struct blob_table *table, uint64_t id) {
    struct blob *blob = NULL;
    MAP_FIND(table->blobs, &id, blob);
    return blob;
}

static void release(struct blob_handle *handle) {
    struct blob *blob = blob_of(handle);
    struct blob_table *table = CONTAINER_OF(blob->home, struct blob_table, home);
    struct blob_files *files = blob->files;
    if (files != NULL) {
        spool_drop_tail(&files->data);
        spool_drop_tail(&files->index);
    }
    LOCK_SCOPE(&table->mutex);
    if (blob_table_find_locked(table, handle->id) == blob) HASH_DEL(table->blobs, blob);
    if (files != NULL && files->link.is_listed) list_remove(&table->unsynced, &files->link);
    *ARRAY_PUSH(&table->changes.doomed) = blob;
    if (blob_is_uploaded(blob)) {
        *ARRAY_PUSH(&table->changes.rows) = (struct object_row){blob_object(blob), .is_gone = true};
    }
}

/* A new blob begins with `pins`. */
static struct blob *get_locked(struct blob_table *table, uint64_t id, unsigned pins) {
    struct blob *blob = blob_table_find_locked(table, id);
    if (blob != NULL && refcount_try_add(&blob->handle.refs)) return blob;
    if (blob != NULL) HASH_DEL(table->blobs, blob);
    blob = blob_new(&table->home, id);
    blob->handle.release = release;
    blob->pins = pins;
    MAP_ADD(table->blobs, handle.id, blob);
    return blob;
}

struct blob_handle *blob_table_get(struct blob_table *table, uint64_t id) {
    LOCK_SCOPE(&table->mutex);
    return &get_locked(table, id, 0)->handle;
}

struct blob_handle *blob_table_find(struct blob_table *table, uint64_t id) {
    LOCK_SCOPE(&table->mutex);
    struct blob *blob = blob_table_find_locked(table, id);
    return blob != NULL && refcount_try_add(&blob->handle.refs) ? &blob->handle : NULL;
}

struct blob_handle *blob_table_get_foreign(struct blob_table *table, uint64_t id,
                                           const struct blob_object *object) {
    LOCK_SCOPE(&table->mutex);
    struct blob *blob = get_locked(table, id, BLOB_EVICTED | BLOB_FILES_GONE);
    if (object != NULL && blob_is_evicted(blob) && !blob_is_uploaded(blob)) {
        blob_set_object(blob, object);
    }
    return &blob->handle;
}

void blob_table_note_upload(struct blob_table *table, struct blob *blob,
                            const struct blob_object *object) {
    LOCK_SCOPE(&table->mutex);
    struct blob_files *files = blob_files(blob);
    if (files->link.is_listed) list_remove(&table->unsynced, &files->link);
    blob_set_object(blob, object);
}

void blob_table_set_lender(struct blob_table *table, struct blob_lender *lender) {
    table->home.lender = lender;
}

struct blob_resolver *blob_table_resolver(struct blob_table *table) {
    return &table->resolver;
}

char *blob_table_scratch_path(struct blob_table *table) {
    uint64_t number = ++table->scratch_count;
    return mem_format("%s/%016" PRIx64 SCRATCH_SUFFIX, table->home.dir.path, number);
}

static void mark_unsynced(struct blob_table *table, struct blob *blob) {
    struct blob_files *files = blob_files(blob);
    if (files->is_unsynced) return;
    LOCK_SCOPE(&table->mutex);
    if (!files->link.is_listed) list_append(&table->unsynced, &files->link);
    files->is_unsynced = true;
}

bool blob_table_append(struct blob_table *table, const struct placement *placement,
                       struct chunk *batch) {
    struct blob *blob = blob_of(placement->blob);
    blob_append(blob, placement, batch);
    mark_unsynced(table, blob);
    return blob_tail_bytes(blob) >= LARGE_TAIL_BYTES || blob_table_is_crowded(table);
}

bool blob_table_is_crowded(const struct blob_table *table) {
    return table->home.dir.tail_bytes >= table->home.dir.tails->limit_bytes / 4;
}

size_t blob_table_tail_bytes(const struct blob_table *table) {
    return table->home.dir.tail_bytes;
}

static void hold_unsynced_locked(struct blob_table *table, size_t tail_bytes_min,
                                 struct held_blobs *out) {
    LIST_EACH(link, &table->unsynced) {
        struct blob *blob = CONTAINER_OF(link, struct blob_files, link)->blob;
        size_t tail_bytes = blob_tail_bytes(blob);
        if (tail_bytes < tail_bytes_min || !refcount_try_add(&blob->handle.refs)) continue;
        *ARRAY_PUSH(out) = (struct held_blob){blob, tail_bytes};
    }
}

static int compare_largest_first(const void *left, const void *right) {
    const struct held_blob *a = left;
    const struct held_blob *b = right;
    if (a->tail_bytes != b->tail_bytes) return a->tail_bytes > b->tail_bytes ? -1 : 1;
    return (a->blob->handle.id > b->blob->handle.id) - (a->blob->handle.id < b->blob->handle.id);
}

static bool is_memory_short(struct blob_table *table) {
    return table->home.dir.tail_bytes > table->home.dir.tails->limit_bytes / 8 ||
           budget_has_waiters(table->home.dir.tails);
}

bool blob_table_flush(struct blob_table *table, struct error *err) {
    AUTO(held_blobs) held = {0};
    size_t tail_bytes_min = is_memory_short(table) ? 1 : LARGE_TAIL_BYTES;
    mutex_lock(&table->mutex);
    hold_unsynced_locked(table, tail_bytes_min, &held);
    mutex_unlock(&table->mutex);

    if (held.count > 1) qsort(held.items, held.count, sizeof *held.items, compare_largest_first);
    ARRAY_EACH(each, &held) {
        if (each->tail_bytes < LARGE_TAIL_BYTES && !is_memory_short(table)) break;
        if (!blob_flush(each->blob, err)) return false;
    }
    return true;
}

/* All files are started before any is waited for, so that the disk works on them together. */
static bool sync_blobs(struct blob_table *table, const struct held_blobs *held, struct error *err) {
    ARRAY_EACH(each, held) {
        if (!blob_flush(each->blob, err)) return false;
        spool_start_sync(&blob_files(each->blob)->data);
        spool_start_sync(&blob_files(each->blob)->index);
    }
    ARRAY_EACH(each, held) {
        if (!blob_sync(each->blob, err)) return false;
    }
    if (held->count > 0) spool_dir_sync(&table->home.dir);
    return true;
}

bool blob_table_sync(struct blob_table *table, struct error *err) {
    AUTO(held_blobs) held = {0};
    mutex_lock(&table->mutex);
    hold_unsynced_locked(table, 0, &held);
    ARRAY_EACH(each, &held) {
        list_remove(&table->unsynced, &blob_files(each->blob)->link);
        blob_files(each->blob)->is_unsynced = false;
    }
    mutex_unlock(&table->mutex);

    if (sync_blobs(table, &held, err)) return true;
    ARRAY_EACH(each, &held) mark_unsynced(table, each->blob);
    return false;
}

void blob_table_write_metrics(struct blob_table *table, struct writer *page) {
    mutex_lock(&table->mutex);
    unsigned count = HASH_COUNT(table->blobs);
    mutex_unlock(&table->mutex);
    metrics_gauge(page, "varve_blobs", "Blobs in use.", count);
    metrics_gauge(page, "varve_blob_open_files", "Files of blobs that are open.",
                  (double)file_cache_open_count(&table->home.dir.files));
    metrics_counter(page, "varve_blob_written_bytes_total", "Bytes written to the files of blobs.",
                    (double)table->home.dir.written_bytes);
}
