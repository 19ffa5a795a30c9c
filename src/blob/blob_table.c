#include "blob/blob_table.h"

#include "base/logger.h"
#include "base/metrics.h"
#include "blob/blob.h"

#include <stdlib.h>

/* A tail this large is written at once, while it is still in the processor's cache. */
enum { LARGE_TAIL_BYTES = 512 * 1024 };

#define SCRATCH_SUFFIX ".scratch"

struct blob_table {
    struct blob_resolver resolver;
    struct disk *disk;
    struct spool_dir dir;
    atomic_uint_fast64_t scratch_count;
    struct mutex mutex; /* RANK_BLOB_TABLE. Guards the fields below. */
    struct blob *blobs;
    struct list unsynced; /* Appended to since the last sync began. */
    struct list doomed;
};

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
    table->dir.path = mem_strdup(options->dir);
    table->dir.executor = options->host.executor;
    table->dir.tails = options->tails;
    file_cache_init(&table->dir.files, table->disk, options->open_files_max);
    mutex_init(&table->mutex, RANK_BLOB_TABLE);
    return table;
}

void blob_table_free(struct blob_table *table) {
    if (table == NULL) return;
    CHECK(table->blobs == NULL);
    LIST_EACH(link, &table->doomed) blob_free(CONTAINER_OF(link, struct blob, link));
    file_cache_deinit(&table->dir.files);
    mutex_deinit(&table->mutex);
    mem_free(table->dir.path);
    mem_free(table);
}

static struct blob *find_locked(struct blob_table *table, uint64_t id) {
    struct blob *blob = NULL;
    MAP_FIND(table->blobs, &id, blob);
    return blob;
}

static void release(struct blob_handle *handle) {
    struct blob *blob = blob_of(handle);
    struct blob_table *table = blob->table;
    spool_drop_tail(&blob->data);
    spool_drop_tail(&blob->index);
    LOCK_SCOPE(&table->mutex);
    if (find_locked(table, blob->id) == blob) HASH_DEL(table->blobs, blob);
    if (blob->link.is_listed) list_remove(&table->unsynced, &blob->link);
    list_append(&table->doomed, &blob->link);
}

struct blob_handle *blob_table_get(struct blob_table *table, uint64_t id) {
    LOCK_SCOPE(&table->mutex);
    struct blob *blob = find_locked(table, id);
    if (blob != NULL && refcount_try_add(&blob->handle.refs)) return &blob->handle;
    if (blob != NULL) HASH_DEL(table->blobs, blob);
    blob = blob_new(&table->dir, id);
    blob->table = table;
    blob->handle.release = release;
    MAP_ADD(table->blobs, id, blob);
    return &blob->handle;
}

struct blob_resolver *blob_table_resolver(struct blob_table *table) {
    return &table->resolver;
}

char *blob_table_scratch_path(struct blob_table *table) {
    uint64_t number = ++table->scratch_count;
    return mem_format("%s/%016" PRIx64 SCRATCH_SUFFIX, table->dir.path, number);
}

static void mark_unsynced(struct blob_table *table, struct blob *blob) {
    if (blob->is_unsynced) return;
    LOCK_SCOPE(&table->mutex);
    if (!blob->link.is_listed) list_append(&table->unsynced, &blob->link);
    blob->is_unsynced = true;
}

bool blob_table_append(struct blob_table *table, const struct placement *placement,
                       struct chunk *batch) {
    struct blob *blob = blob_of(placement->blob);
    blob_append(blob, placement, batch);
    mark_unsynced(table, blob);
    return blob_tail_bytes(blob) >= LARGE_TAIL_BYTES ||
           table->dir.tail_bytes >= table->dir.tails->limit_bytes / 4;
}

size_t blob_table_tail_bytes(const struct blob_table *table) {
    return table->dir.tail_bytes;
}

static void hold_unsynced_locked(struct blob_table *table, size_t tail_bytes_min,
                                 struct held_blobs *out) {
    LIST_EACH(link, &table->unsynced) {
        struct blob *blob = CONTAINER_OF(link, struct blob, link);
        size_t tail_bytes = blob_tail_bytes(blob);
        if (tail_bytes < tail_bytes_min || !refcount_try_add(&blob->handle.refs)) continue;
        *ARRAY_PUSH(out) = (struct held_blob){blob, tail_bytes};
    }
}

static int compare_largest_first(const void *left, const void *right) {
    const struct held_blob *a = left;
    const struct held_blob *b = right;
    if (a->tail_bytes != b->tail_bytes) return a->tail_bytes > b->tail_bytes ? -1 : 1;
    return (a->blob->id > b->blob->id) - (a->blob->id < b->blob->id);
}

static bool is_memory_short(struct blob_table *table) {
    return table->dir.tail_bytes > table->dir.tails->limit_bytes / 8 ||
           budget_has_waiters(table->dir.tails);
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
        spool_start_sync(&each->blob->data);
        spool_start_sync(&each->blob->index);
    }
    ARRAY_EACH(each, held) {
        if (!blob_sync(each->blob, err)) return false;
    }
    if (held->count > 0) spool_dir_sync(&table->dir);
    return true;
}

bool blob_table_sync(struct blob_table *table, struct error *err) {
    AUTO(held_blobs) held = {0};
    mutex_lock(&table->mutex);
    hold_unsynced_locked(table, 0, &held);
    ARRAY_EACH(each, &held) {
        list_remove(&table->unsynced, &each->blob->link);
        each->blob->is_unsynced = false;
    }
    mutex_unlock(&table->mutex);

    if (sync_blobs(table, &held, err)) return true;
    ARRAY_EACH(each, &held) mark_unsynced(table, each->blob);
    return false;
}

bool blob_table_has_doomed(struct blob_table *table) {
    LOCK_SCOPE(&table->mutex);
    return table->doomed.count > 0;
}

struct list blob_table_take_doomed(struct blob_table *table) {
    LOCK_SCOPE(&table->mutex);
    return TAKE(table->doomed);
}

void blob_table_return_doomed(struct blob_table *table, struct list *doomed) {
    LOCK_SCOPE(&table->mutex);
    for (struct link *link; (link = list_pop(doomed)) != NULL;) list_append(&table->doomed, link);
}

static bool is_in_use(struct blob_table *table, uint64_t id) {
    LOCK_SCOPE(&table->mutex);
    return find_locked(table, id) != NULL;
}

static bool remove_file(struct blob_table *table, struct spool *spool, struct error *err) {
    file_cache_close(&table->dir.files, &spool->slot);
    AUTO_FREE char *path = spool_path(&table->dir, spool->id, spool->kind);
    return disk_remove(table->disk, path, err);
}

static bool remove_files(struct blob_table *table, struct blob *blob, struct error *err) {
    AUTO_FREE char *keys_path = blob_keys_path(blob);
    return disk_remove(table->disk, keys_path, err) && remove_file(table, &blob->index, err) &&
           remove_file(table, &blob->data, err);
}

/* The directory needs no sync: a file that comes back is doomed again by the next start. */
void blob_table_delete(struct blob_table *table, struct list *doomed) {
    struct error err = {0};
    LIST_EACH(link, doomed) {
        struct blob *blob = CONTAINER_OF(link, struct blob, link);
        if (is_in_use(table, blob->id) || remove_files(table, blob, &err)) {
            list_remove(doomed, link);
            blob_free(blob);
        }
    }
    if (doomed->count > 0) logger_warn("cannot delete %zu blobs: %s", doomed->count, err.text);
    blob_table_return_doomed(table, doomed);
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool check_present(struct blob_table *table, uint64_t *ids, size_t count,
                          struct error *err) {
    qsort(ids, count, sizeof *ids, compare_ids);
    for (struct blob *blob = table->blobs; blob != NULL; blob = blob->hh.next) {
        bool is_unwritten = blob->data.tail.count > 0 && blob->data.tail.items[0].pos == 0;
        if (is_unwritten || bsearch(&blob->id, ids, count, sizeof *ids, compare_ids)) continue;
        AUTO_FREE char *path = spool_path(&table->dir, blob->id, SPOOL_DATA);
        return error_set(err, ERR_DAMAGED,
                         "%s is missing; restore it, or create it empty to go on without its "
                         "records",
                         path);
    }
    return true;
}

/* Scratch files, and the key indexes of blobs that are gone. */
static bool remove_litter(struct blob_table *table, const char *name, struct error *err) {
    char *suffix = NULL;
    uint64_t id = strtoull(name, &suffix, 16);
    bool is_litter = strcmp(suffix, SCRATCH_SUFFIX) == 0 ||
                     (strcmp(suffix, BLOB_KEYS_SUFFIX) == 0 && !is_in_use(table, id));
    AUTO_FREE char *path = mem_format("%s/%s", table->dir.path, name);
    return !is_litter || disk_remove(table->disk, path, err);
}

bool blob_table_reconcile(struct blob_table *table, struct error *err) {
    AUTO(arena) arena = {0};
    struct disk_names names;
    if (!disk_list(table->disk, table->dir.path, &arena, &names, err)) return false;
    uint64_t *data_ids = ARENA_ARRAY(&arena, uint64_t, names.count + 1);
    size_t data_count = 0;
    ARRAY_EACH(name, &names) {
        uint64_t id = 0;
        enum spool_kind kind;
        if (!spool_parse_name(*name, &id, &kind)) {
            if (!remove_litter(table, *name, err)) return false;
            continue;
        }
        if (kind == SPOOL_DATA) data_ids[data_count++] = id;
        blob_handle_unref(blob_table_get(table, id)); /* Dooms it, unless it is in use. */
    }
    return check_present(table, data_ids, data_count, err);
}

void blob_table_write_metrics(struct blob_table *table, struct writer *page) {
    mutex_lock(&table->mutex);
    unsigned count = HASH_COUNT(table->blobs);
    mutex_unlock(&table->mutex);
    metrics_gauge(page, "varve_blobs", "Blobs in use.", count);
    metrics_gauge(page, "varve_blob_open_files", "Files of blobs that are open.",
                  (double)file_cache_open_count(&table->dir.files));
    metrics_counter(page, "varve_blob_written_bytes_total", "Bytes written to the files of blobs.",
                    (double)table->dir.written_bytes);
}
