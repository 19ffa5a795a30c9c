/* The part of the blob table that knows where blobs are, and deletes them. */
#include "base/logger.h"
#include "blob/table_internal.h"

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

/* In a cluster a blob may come back as another broker's, and then has no use for its old files. */
static bool are_files_in_use(struct blob_table *table, uint64_t id) {
    LOCK_SCOPE(&table->mutex);
    const struct blob *blob = blob_table_find_locked(table, id);
    return blob != NULL && (table->home.lender == NULL || blob_has_files(blob));
}

static bool remove_doomed(struct blob_table *table, struct blob *blob, struct error *err) {
    if (are_files_in_use(table, blob->handle.id)) return true;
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
    if (left_count > 0 && err.code != ERR_NONE) {
        logger_warn("cannot delete %zu blobs: %s", left_count, err.text);
    }
    blob_table_return_changes(table, changes);
}

void blob_set_object(struct blob *blob, const struct blob_object *object) {
    blob->data_bytes = object->data_bytes;
    blob->index_bytes = (uint32_t)object->index_bytes;
    blob->generation = object->generation;
}

void blob_table_load_object(struct blob_table *table, const struct blob_object *object) {
    AUTO(blob_handle) *handle = blob_table_get(table, object->blob_id); /* Doomed unless in use. */
    blob_set_object(blob_of(handle), object);
}

void blob_table_set_remote(struct blob_table *table, struct remote *remote) {
    table->home.remote = remote;
}

void blob_table_add_object(struct blob_table *table, struct blob *blob,
                           const struct blob_object *object) {
    LOCK_SCOPE(&table->mutex);
    blob_set_object(blob, object);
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
