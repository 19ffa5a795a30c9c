#include "store/shared.h"

#include "store/internal.h"

bool store_clear_folder(struct disk *disk, const char *path, struct error *err) {
    AUTO(arena) arena = {0};
    struct disk_names names;
    if (!disk_make_dir(disk, path, err) || !disk_list(disk, path, &arena, &names, err)) {
        return false;
    }
    ARRAY_EACH(name, &names) {
        if (strcmp(*name, "lost+found") == 0) continue;
        if (!disk_remove(disk, arena_format(&arena, "%s/%s", path, *name), err)) return false;
    }
    return true;
}

bool store_open_cache(struct store *store, struct error *err) {
    const struct store_sharing *sharing = store->options.sharing;
    AUTO_FREE char *path = mem_format("%s/blobs", store->options.dir);
    if (!store_lock_dir(store, err) || !store_clear_folder(store->options.host.disk, path, err)) {
        return false;
    }
    store->facts = sharing->facts;
    store->journal = sharing->journal;
    store->last_storage_id = store->last_producer_id = store_first_id(store->facts.incarnation);
    return true;
}

struct journal_position store_take_changes(struct store *store, struct log_ids *out) {
    ARRAY(struct stored_log *) logs = {0};
    mutex_lock(&store->mutex);
    struct journal_position position = journal_position(store->journal);
    for (struct link *link; (link = list_pop(&store->changed)) != NULL;) {
        *ARRAY_PUSH(&logs) = CONTAINER_OF(link, struct stored_log, changed_link);
    }
    mutex_unlock(&store->mutex);
    ARRAY_EACH(log, &logs) {
        *ARRAY_PUSH(out) = (*log)->id;
        stored_log_unref(*log);
    }
    ARRAY_DEINIT(&logs);
    return position;
}

void store_return_changes(struct store *store, const struct log_ids *ids) {
    ARRAY_EACH(id, ids) {
        struct stored_log *log = stored_log_find(store, *id);
        if (log != NULL) store_mark_changed(store, log);
        stored_log_unref(log);
    }
}

bool store_has_log(struct store *store, uint64_t id) {
    return store_find_log(store, id) != NULL;
}

/* The cluster's sweep finds the objects by itself. */
void store_remove_unused(struct store *store) {
    struct blob_changes changes = blob_table_take_changes(store->blobs);
    ARRAY_DEINIT(&changes.rows);
    blob_table_settle(store->blobs, &changes);
}
