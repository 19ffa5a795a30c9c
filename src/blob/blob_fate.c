/* The part of the blob table that knows where blobs are, and deletes them. */
#include "base/logger.h"
#include "blob/table_internal.h"

#include <stdlib.h>

enum { HURRIED_DELETION_COUNT_MAX = 256 }; /* With discards, each can take milliseconds. */

bool blob_table_has_doomed(struct blob_table *table) {
    LOCK_SCOPE(&table->mutex);
    return table->changes.doomed.count > 0;
}

struct blob_changes blob_table_take_changes(struct blob_table *table) {
    LOCK_SCOPE(&table->mutex);
    return TAKE(table->changes);
}

void blob_table_return_changes(struct blob_table *table, struct blob_changes *changes) {
    LOCK_SCOPE(&table->mutex);
    struct blob_changes newer = table->changes;
    table->changes = TAKE(*changes);
    ARRAY_EACH(blob, &newer.doomed) *ARRAY_PUSH(&table->changes.doomed) = *blob;
    ARRAY_EACH(row, &newer.rows) *ARRAY_PUSH(&table->changes.rows) = *row;
    ARRAY_DEINIT(&newer.doomed);
    ARRAY_DEINIT(&newer.rows);
}

bool blob_table_is_in_use(struct blob_table *table, uint64_t id) {
    LOCK_SCOPE(&table->mutex);
    return blob_table_find_locked(table, id) != NULL;
}

bool blob_table_has_undeletable(struct blob_table *table) {
    return table->has_undeletable;
}

static bool remove_doomed(struct blob_table *table, struct blob *blob, struct error *err) {
    if (blob_table_is_in_use(table, blob->handle.id)) return true;
    AUTO_FREE char *keys_path = blob_keys_path(blob);
    return disk_remove(table->disk, keys_path, err) && blob_remove_files(blob, err);
}

void blob_table_free_space(struct blob_table *table, const struct blob_changes *changes) {
    struct error err; /* It is reported when they are settled. */
    ARRAY_EACH(blob, &changes->doomed) (void)!remove_doomed(table, *blob, &err);
}

void blob_table_hurry(struct blob_table *table) {
    table->is_hurried = true;
}

void blob_table_settle(struct blob_table *table, struct blob_changes *changes) {
    mutex_lock(&table->mutex);
    ARRAY_EACH(row, &changes->rows) {
        if (row->is_gone && table->home.remote != NULL) *ARRAY_PUSH(&table->dead_objects) = *row;
    }
    mutex_unlock(&table->mutex);
    ARRAY_DEINIT(&changes->rows);

    struct error err = {0};
    size_t left_count = 0;
    size_t hurried_count = 0;
    ARRAY_EACH(blob, &changes->doomed) {
        hurried_count += table->is_hurried;
        if (hurried_count <= HURRIED_DELETION_COUNT_MAX && remove_doomed(table, *blob, &err)) {
            blob_free(*blob);
        } else {
            changes->doomed.items[left_count++] = *blob;
        }
    }
    changes->doomed.count = left_count;
    table->has_undeletable = left_count > 0;
    if (left_count > 0 && err.code != ERR_NONE)
        logger_warn("cannot delete %zu blobs: %s", left_count, err.text);
    blob_table_return_changes(table, changes);
}

static void set_object(struct blob *blob, const struct blob_object *object) {
    blob->data_bytes = object->data_bytes;
    blob->index_bytes = (uint32_t)object->index_bytes;
    blob->generation = object->generation;
}

void blob_table_load_object(struct blob_table *table, const struct blob_object *object) {
    AUTO(blob_handle) *handle = blob_table_get(table, object->blob_id); /* Doomed unless in use. */
    set_object(blob_of(handle), object);
}

void blob_table_set_remote(struct blob_table *table, struct remote *remote) {
    table->home.remote = remote;
}

void blob_table_add_object(struct blob_table *table, struct blob *blob,
                           const struct blob_object *object) {
    LOCK_SCOPE(&table->mutex);
    set_object(blob, object);
    *ARRAY_PUSH(&table->changes.rows) = (struct object_row){*object};
}

bool blob_table_has_object(struct blob_table *table, uint64_t id, uint64_t generation) {
    LOCK_SCOPE(&table->mutex);
    const struct blob *blob = blob_table_find_locked(table, id);
    return blob != NULL && blob->generation == generation;
}

static size_t count_evicted_locked(const struct blob_table *table) {
    size_t count = 0;
    for (const struct blob *blob = table->blobs; blob != NULL; blob = blob->hh.next) {
        count += blob_is_evicted(blob);
    }
    return count;
}

size_t blob_table_forget_objects(struct blob_table *table) {
    LOCK_SCOPE(&table->mutex);
    size_t evicted_count = count_evicted_locked(table);
    for (struct blob *blob = table->blobs; blob != NULL && evicted_count == 0;
         blob = blob->hh.next) {
        if (!blob_is_uploaded(blob)) continue;
        *ARRAY_PUSH(&table->changes.rows) = (struct object_row){blob_object(blob), .is_gone = true};
        blob->generation = 0;
    }
    return evicted_count;
}

struct object_rows blob_table_take_dead_objects(struct blob_table *table) {
    LOCK_SCOPE(&table->mutex);
    return TAKE(table->dead_objects);
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void sort_ids(struct blob_ids *ids) {
    if (ids->count > 0) qsort(ids->items, ids->count, sizeof *ids->items, compare_ids);
}

static bool has_id(const struct blob_ids *ids, uint64_t id) {
    return ids->count > 0 && bsearch(&id, ids->items, ids->count, sizeof id, compare_ids) != NULL;
}

static bool is_unwritten(const struct blob *blob) {
    const struct blob_files *files = blob->files;
    return files != NULL && files->data.tail.count > 0 && files->data.tail.items[0].pos == 0;
}

/* `found` is by kind of file. A crash may have cut an eviction short. */
static bool locate(struct blob *blob, const struct blob_ids found[2], struct error *err) {
    uint64_t id = blob->handle.id;
    bool has_data = has_id(&found[SPOOL_DATA], id);
    if (blob_is_uploaded(blob)) {
        bool has_index = has_id(&found[SPOOL_INDEX], id);
        if (has_data && (has_index || blob->index_bytes == 0)) return true;
        blob->pins = BLOB_EVICTED | (has_data || has_index ? 0 : BLOB_FILES_GONE);
        return true;
    }
    if (has_data || is_unwritten(blob)) return true;
    AUTO_FREE char *path = spool_path(&blob->home->dir, id, SPOOL_DATA);
    return error_set(err, ERR_DAMAGED,
                     "%s is missing; restore it, or run `varve data repair` to go on without it",
                     path);
}

static bool locate_all(struct blob_table *table, struct blob_ids found[2], struct error *err) {
    for (size_t i = 0; i < 2; i++) sort_ids(&found[i]);
    size_t evicted_count = 0;
    for (struct blob *blob = table->blobs; blob != NULL; blob = blob->hh.next) {
        if (!locate(blob, found, err)) return false;
        evicted_count += blob_is_evicted(blob);
    }
    return evicted_count == 0 || table->home.remote != NULL ||
           error_set(err, ERR_INVALID,
                     "%zu of its blobs are only in a bucket; set bucket.url as it was before",
                     evicted_count);
}

/* Scratch files, and the key indexes of blobs that are gone. */
static bool remove_litter(struct blob_table *table, const char *name, struct error *err) {
    char *suffix = NULL;
    uint64_t id = strtoull(name, &suffix, 16);
    bool is_litter = strcmp(suffix, SCRATCH_SUFFIX) == 0 ||
                     (strcmp(suffix, BLOB_KEYS_SUFFIX) == 0 && !blob_table_is_in_use(table, id));
    AUTO_FREE char *path = mem_format("%s/%s", table->home.dir.path, name);
    return !is_litter || disk_remove(table->disk, path, err);
}

bool blob_table_reconcile(struct blob_table *table, struct blob_ids *unindexed, struct error *err) {
    sort_ids(unindexed);
    bool has_removed = false;
    AUTO(arena) arena = {0};
    struct disk_names names;
    if (!disk_list(table->disk, table->home.dir.path, &arena, &names, err)) return false;
    struct blob_ids found[2] = {{ARENA_ARRAY(&arena, uint64_t, names.count + 1)},
                                {ARENA_ARRAY(&arena, uint64_t, names.count + 1)}};
    ARRAY_EACH(name, &names) {
        uint64_t id = 0;
        enum spool_kind kind;
        if (!spool_parse_name(*name, &id, &kind)) {
            if (!remove_litter(table, *name, err)) return false;
            continue;
        }
        if (kind == SPOOL_INDEX && has_id(unindexed, id)) {
            AUTO_FREE char *path = spool_path(&table->home.dir, id, kind);
            if (!disk_remove(table->disk, path, err)) return false;
            has_removed = true;
            continue;
        }
        found[kind].items[found[kind].count++] = id;
        blob_handle_unref(blob_table_get(table, id)); /* Dooms it, unless it is in use. */
    }
    if (has_removed && !disk_sync_dir(table->disk, table->home.dir.path, err)) return false;
    return locate_all(table, found, err);
}
