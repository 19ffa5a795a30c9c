#include "history/restore_dir.h"

#include "catalog/local_catalog.h"
#include "store/sqlite_checkpoints.h"

#define MARKER_NAME "restoring"

static const char *const FOLDERS[] = {"blobs", "journal"};

static bool list_names(struct disk *disk, const char *path, struct arena *arena,
                       struct disk_names *out, struct error *err) {
    *out = (struct disk_names){0};
    return disk_list(disk, path, arena, out, err) || err->code == ERR_NOT_FOUND;
}

static bool begins_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

/* With the files that SQLite keeps beside it. */
static bool is_database(const char *name) {
    return begins_with(name, "checkpoint.db") || begins_with(name, "catalog.db");
}

static bool is_content(const char *name) {
    return strcmp(name, "lost+found") != 0;
}

bool restore_dir_inspect(struct disk *disk, const char *dir, enum restore_dir_kind *out,
                         struct error *err) {
    AUTO(arena) arena = {0};
    struct disk_names names;
    if (!list_names(disk, dir, &arena, &names, err)) return false;
    *out = RESTORE_DIR_EMPTY;
    ARRAY_EACH(name, &names) {
        if (is_database(*name)) *out = RESTORE_DIR_USED;
        if (strcmp(*name, MARKER_NAME) != 0) continue;
        *out = RESTORE_DIR_UNFINISHED;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(FOLDERS) && *out == RESTORE_DIR_EMPTY; i++) {
        const char *path = arena_format(&arena, "%s/%s", dir, FOLDERS[i]);
        if (!list_names(disk, path, &arena, &names, err)) return false;
        ARRAY_EACH(name, &names) {
            if (is_content(*name)) *out = RESTORE_DIR_USED;
        }
    }
    return true;
}

static bool clear(struct disk *disk, const char *path, bool (*goes)(const char *name),
                  struct error *err) {
    AUTO(arena) arena = {0};
    struct disk_names names;
    if (!disk_make_dir(disk, path, err) || !disk_list(disk, path, &arena, &names, err)) {
        return false;
    }
    ARRAY_EACH(name, &names) {
        if (!goes(*name)) continue;
        if (!disk_remove(disk, arena_format(&arena, "%s/%s", path, *name), err)) return false;
    }
    return disk_sync_dir(disk, path, err);
}

bool restore_dir_begin(struct disk *disk, const char *dir, struct file **lock, struct error *err) {
    AUTO(arena) arena = {0};
    AUTO(file) *locked = NULL;
    AUTO(file) *marker = NULL;
    enum restore_dir_kind kind;
    if (!disk_make_dir(disk, dir, err) ||
        !disk_open(disk, arena_format(&arena, "%s/lock", dir), FILE_CREATE | FILE_LOCKED, &locked,
                   err) ||
        !restore_dir_inspect(disk, dir, &kind, err)) {
        return false;
    }
    if (kind == RESTORE_DIR_USED) {
        return error_set(err, ERR_BUSY, "another broker has just begun to use %s", dir);
    }
    if (!disk_open(disk, arena_format(&arena, "%s/" MARKER_NAME, dir), FILE_CREATE, &marker, err) ||
        !disk_sync_dir(disk, dir, err) || !clear(disk, dir, is_database, err)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++) {
        if (!clear(disk, arena_format(&arena, "%s/%s", dir, FOLDERS[i]), is_content, err)) {
            return false;
        }
    }
    *lock = TAKE(locked);
    return true;
}

static bool write_catalog(struct host host, const char *dir, struct uuid cluster_id,
                          const struct catalog_content *content, struct error *err) {
    AUTO(catalog) *catalog = NULL;
    if (!local_catalog_open(&(struct local_catalog_options){&host, dir, cluster_id}, &catalog,
                            err)) {
        return false;
    }
    ARRAY(struct catalog_write) writes = {0};
    ARRAY_EACH(topic, &content->topics) {
        *ARRAY_PUSH(&writes) = (struct catalog_write){CATALOG_ADD, .topic = *topic};
    }
    ARRAY_EACH(record, &content->records) {
        *ARRAY_PUSH(&writes) = (struct catalog_write){CATALOG_PUT_RECORD, .record = *record};
    }
    bool is_written = writes.count == 0 || catalog_commit(catalog, writes.items, writes.count, err);
    ARRAY_DEINIT(&writes);
    return is_written;
}

bool restore_dir_fill(struct host host, const char *dir, const struct store_facts *facts,
                      const struct restore_state *state, const struct bucket_rows *bucket_rows,
                      struct error *err) {
    AUTO_FREE char *path = mem_format("%s/checkpoint.db", dir);
    struct checkpoints *checkpoints = NULL;
    bool is_written = sqlite_checkpoints_open(host, path, facts, &checkpoints, err) &&
                      checkpoints_commit(checkpoints, facts, &state->logs, bucket_rows, err);
    checkpoints_close(checkpoints);
    return is_written && write_catalog(host, dir, facts->cluster_id, &state->catalog, err);
}

bool restore_dir_end(struct disk *disk, const char *dir, struct error *err) {
    AUTO_FREE char *path = mem_format("%s/" MARKER_NAME, dir);
    return disk_remove(disk, path, err) && disk_sync_dir(disk, dir, err);
}
