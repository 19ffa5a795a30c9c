#include "repair/swap.h"

#include "base/envelope.h"
#include "base/sized.h"
#include "repair/internal.h"
#include "repair/shadow_disk.h"
#include "store/store.h"

#include <stdlib.h>

#define KEPT_INFIX ".kept-"

static const struct envelope MARKER_ENVELOPE = {"VRVX", 1};
static const char *const folders[] = {"", "blobs", "journal"};

static struct disk *disk_of(const struct image *image) {
    return image->options.host.disk;
}

static const char *path_in(struct image *image, const char *folder, const char *name) {
    return arena_format(&image->arena, "%s/%s", image_path(image, folder), name);
}

static bool sync_folders(struct image *image, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (!disk_sync_dir(disk_of(image), image_path(image, folders[i]), err)) return false;
    }
    return true;
}

static bool check_exists(struct image *image, const char *path, bool *exists, struct error *err) {
    AUTO(file) *file = NULL;
    *exists = disk_open(disk_of(image), path, FILE_EXISTING, &file, err);
    return *exists || err->code == ERR_NOT_FOUND;
}

bool swap_begin(struct swap *swap, struct image *image, struct error *err) {
    *swap = (struct swap){.image = image, .number = 1};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct disk_names names;
        if (!disk_make_dir(disk_of(image), image_path(image, folders[i]), err) ||
            !image_list(image, folders[i], &names, err)) {
            return false;
        }
        ARRAY_EACH(name, &names) {
            if (strstr(*name, STAGED_SUFFIX) != NULL) {
                if (!disk_remove(disk_of(image), path_in(image, folders[i], *name), err)) {
                    return false;
                }
            } else if (strstr(*name, KEPT_INFIX) != NULL || strncmp(*name, "repair-", 7) == 0) {
                uint16_t number = (uint16_t)strtoul(strrchr(*name, '-') + 1, NULL, 10);
                swap->number = MAX(swap->number, number + 1U);
            }
        }
    }
    return sync_folders(image, err);
}

void swap_cleanup(struct swap *swap) {
    ARRAY_DEINIT(&swap->kept_names);
}

bool swap_set_aside(struct swap *swap, const char *name, struct error *err) {
    bool exists = false;
    if (!check_exists(swap->image, image_path(swap->image, name), &exists, err)) return false;
    if (exists) *ARRAY_PUSH(&swap->kept_names) = name;
    return true;
}

bool swap_stage(struct swap *swap, const char *name, struct bytes content, struct error *err) {
    AUTO_FREE char *path = mem_format("%s" STAGED_SUFFIX, image_path(swap->image, name));
    AUTO(file) *file = NULL;
    return disk_open(disk_of(swap->image), path, FILE_CREATE, &file, err) &&
           file_write(file, 0, content, err) && file_sync(file, err);
}

/* Once NAME.kept-N exists, NAME may already be its replacement. */
static bool keep_old_files(const struct swap *swap, struct error *err) {
    struct image *image = swap->image;
    ARRAY_EACH(name, &swap->kept_names) {
        const char *path = image_path(image, *name);
        AUTO_FREE char *kept_path = mem_format("%s" KEPT_INFIX "%" PRIu32, path, swap->number);
        bool is_kept = false;
        if (!check_exists(image, kept_path, &is_kept, err)) return false;
        if (!is_kept && !disk_rename(disk_of(image), path, kept_path, err) &&
            err->code != ERR_NOT_FOUND) {
            return false;
        }
    }
    return true;
}

static bool install_staged_files(struct image *image, const char *folder, struct error *err) {
    struct disk_names names;
    if (!image_list(image, folder, &names, err)) return false;
    ARRAY_EACH(name, &names) {
        const char *suffix = strstr(*name, STAGED_SUFFIX); /* SQLite puts "-wal" after it. */
        if (suffix == NULL) continue;
        AUTO_FREE char *final =
            mem_format("%.*s%s", (int)(suffix - *name), *name, suffix + strlen(STAGED_SUFFIX));
        if (!disk_rename(disk_of(image), path_in(image, folder, *name),
                         path_in(image, folder, final), err)) {
            return false;
        }
    }
    return true;
}

static bool finish(const struct swap *swap, struct error *err) {
    struct image *image = swap->image;
    return sync_folders(image, err) && keep_old_files(swap, err) && sync_folders(image, err) &&
           install_staged_files(image, "blobs", err) && install_staged_files(image, "", err) &&
           sync_folders(image, err) &&
           disk_remove(disk_of(image), image_path(image, STORE_REPAIR_MARKER), err) &&
           disk_sync_dir(disk_of(image), image->options.dir, err);
}

bool swap_commit(struct swap *swap, struct error *err) {
    struct image *image = swap->image;
    AUTO(writer) marker = {0};
    size_t start_pos = envelope_begin(&MARKER_ENVELOPE, &marker);
    writer_u32(&marker, swap->number);
    writer_u32(&marker, (uint32_t)swap->kept_names.count);
    ARRAY_EACH(name, &swap->kept_names) sized_write(&marker, bytes_of(*name));
    envelope_end(start_pos, &marker);
    return swap_stage(swap, STORE_REPAIR_MARKER, writer_result(&marker), err) &&
           sync_folders(image, err) &&
           disk_rename(disk_of(image), image_path(image, STORE_REPAIR_MARKER STAGED_SUFFIX),
                       image_path(image, STORE_REPAIR_MARKER), err) &&
           finish(swap, err);
}

static bool read_marker(struct swap *swap, const char *path, struct error *err) {
    struct image *image = swap->image;
    struct bytes marker;
    struct reader in;
    if (!shadow_disk_load(image->shadow.disk, path, &image->arena, &marker, err) ||
        !envelope_open(&MARKER_ENVELOPE, marker, &in, err)) {
        return false;
    }
    swap->number = reader_u32(&in);
    for (size_t left = reader_count(&in, sizeof(uint32_t)); left > 0; left--) {
        const char *name = (const char *)arena_copy(&image->arena, sized_read(&in)).data;
        if (name == NULL || strstr(name, "..") != NULL) reader_fail(&in, "it names a foreign file");
        *ARRAY_PUSH(&swap->kept_names) = name;
    }
    return envelope_close(&in, err);
}

bool image_finish_repair(struct image *image, uint32_t *number, struct error *err) {
    AUTO(swap) swap = {image};
    const char *path = image_path(image, STORE_REPAIR_MARKER);
    if (!read_marker(&swap, path, err)) return error_wrap(err, "%s", path);
    *number = swap.number;
    return finish(&swap, err);
}
