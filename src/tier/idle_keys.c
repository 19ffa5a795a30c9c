#include "tier/idle_keys.h"

#include "blob/blob.h"
#include "partition/partition.h"

#include <stdlib.h>

struct key_file {
    uint64_t blob_id;
    const char *name; /* NULL once a topic is found to hold the blob. */
};

struct key_files {
    ARRAY_FIELDS(struct key_file);
};

static int compare_ids(const void *left, const void *right) {
    uint64_t a = ((const struct key_file *)left)->blob_id;
    uint64_t b = ((const struct key_file *)right)->blob_id;
    return (a > b) - (a < b);
}

static void spare_held(struct key_files *files, struct partition *partition) {
    AUTO(view) view = partition_view(partition);
    for (size_t i = 0; i < view_extent_count(&view); i++) {
        struct key_file wanted = {view_extent(&view, i)->blob->id};
        struct key_file *file =
            bsearch(&wanted, files->items, files->count, sizeof wanted, compare_ids);
        if (file != NULL) file->name = NULL;
    }
}

void idle_keys_remove(struct disk *disk, const char *data_dir, struct topics *topics) {
    AUTO(arena) arena = {0};
    const char *dir = arena_format(&arena, "%s/blobs", data_dir);
    struct disk_names names;
    struct error err;
    if (!disk_list(disk, dir, &arena, &names, &err)) {
        logger_warn("%s", err.text);
        return;
    }
    struct key_files files = {0};
    ARRAY_EACH(name, &names) {
        char *suffix = NULL;
        uint64_t id = strtoull(*name, &suffix, 16);
        if (strcmp(suffix, BLOB_KEYS_SUFFIX) == 0) {
            *ARRAY_PUSH(&files) = (struct key_file){id, *name};
        }
    }
    if (files.count == 0) return;
    qsort(files.items, files.count, sizeof *files.items, compare_ids);
    AUTO(topic_list) list = topics_list(topics);
    ARRAY_EACH(topic, &list) {
        for (int32_t i = 0; i < (*topic)->partition_count; i++) {
            spare_held(&files, (*topic)->partitions[i]);
        }
    }
    ARRAY_EACH(file, &files) {
        if (file->name == NULL) continue;
        AUTO_FREE char *path = mem_format("%s/%s", dir, file->name);
        if (!disk_remove(disk, path, &err)) logger_warn("%s", err.text);
    }
    ARRAY_DEINIT(&files);
}
