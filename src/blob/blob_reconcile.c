/* The part of the blob table that compares it with the directory, at a start. */
#include "blob/table_internal.h"

#include <stdlib.h>

static bool is_unwritten(const struct blob *blob) {
    const struct blob_files *files = blob->files;
    return files != NULL && files->data.tail.count > 0 && files->data.tail.items[0].pos == 0;
}

/* `found` is by kind of file. A crash may have cut an eviction short. */
static bool locate(struct blob *blob, const struct blob_ids found[2], struct error *err) {
    uint64_t id = blob->handle.id;
    bool has_data = blob_ids_have(&found[SPOOL_DATA], id);
    if (blob_is_uploaded(blob)) {
        bool has_index = blob_ids_have(&found[SPOOL_INDEX], id);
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
    for (size_t i = 0; i < 2; i++) blob_ids_sort(&found[i]);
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
    blob_ids_sort(unindexed);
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
        if (kind == SPOOL_INDEX && blob_ids_have(unindexed, id)) {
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
