#include "repair/shadow_disk.h"

#include "base/writer.h"

#include <errno.h>

/* A file that is held in memory, or that has been removed. */
struct shadow {
    char *path;
    bool exists;
    struct writer content;
};

struct shadow_disk {
    struct disk disk;
    struct disk *real;
    ARRAY(struct shadow *) shadows;
};

struct shadow_file {
    struct file file;
    struct shadow_disk *disk;
    struct file *real; /* NULL if it had a shadow when it was opened. */
};

static struct shadow_disk *disk_of(struct disk *disk) {
    return CONTAINER_OF(disk, struct shadow_disk, disk);
}

static struct shadow_file *file_of(struct file *file) {
    return CONTAINER_OF(file, struct shadow_file, file);
}

static struct shadow *find(const struct shadow_disk *disk, const char *path) {
    ARRAY_EACH(shadow, &disk->shadows) {
        if (strcmp((*shadow)->path, path) == 0) return *shadow;
    }
    return NULL;
}

static struct shadow *find_or_add(struct shadow_disk *disk, const char *path) {
    struct shadow *shadow = find(disk, path);
    if (shadow != NULL) return shadow;
    shadow = *ARRAY_PUSH(&disk->shadows) = MEM_NEW(struct shadow);
    shadow->path = mem_strdup(path);
    return shadow;
}

static bool read_real(struct file *real, uint64_t pos, uint8_t *out, size_t size,
                      size_t *read_bytes, struct error *err) {
    if (file_read(real, pos, out, size, read_bytes, err)) return true;
    uint64_t file_bytes = 0;
    if (!file_size(real, &file_bytes, err)) return false;
    *read_bytes = MIN(size, file_bytes - MIN(pos, file_bytes));
    for (size_t done = 0; done < *read_bytes;) {
        size_t piece = MIN(*read_bytes - done, DISK_BLOCK_BYTES - (pos + done) % DISK_BLOCK_BYTES);
        size_t got = 0;
        if (!file_read(real, pos + done, out + done, piece, &got, err)) got = 0;
        memset(out + done + got, 0, piece - got);
        done += piece;
    }
    return true;
}

static bool take_shadow(struct file *file, struct shadow **out, struct error *err) {
    struct shadow_file *self = file_of(file);
    *out = find(self->disk, file->path);
    if (*out != NULL) return true;
    CHECK(self->real != NULL); /* A file has one or the other. */
    AUTO(writer) content = {0};
    uint64_t size = 0;
    if (!file_size(self->real, &size, err)) return false;
    uint8_t *data = writer_extend(&content, size);
    if (!read_real(self->real, 0, data, size, &content.size, err)) return false;
    *out = find_or_add(self->disk, file->path);
    (*out)->exists = true;
    (*out)->content = TAKE(content);
    return true;
}

static bool open_file(struct disk *base, const char *path, unsigned flags, struct file **out,
                      struct error *err) {
    struct shadow_disk *disk = disk_of(base);
    struct shadow *shadow = find(disk, path);
    struct file *real = NULL;
    if (shadow == NULL && !disk_open(disk->real, path, FILE_EXISTING, &real, err) &&
        err->code != ERR_NOT_FOUND) {
        return false;
    }
    if (real == NULL && (shadow == NULL || !shadow->exists)) {
        if (!(flags & FILE_CREATE)) return error_errno(err, ENOENT, "open %s", path);
        find_or_add(disk, path)->exists = true;
    }
    struct shadow_file *file = MEM_NEW(struct shadow_file);
    *file = (struct shadow_file){{base->functions, mem_strdup(path)}, disk, real};
    *out = &file->file;
    return true;
}

static bool remove_file(struct disk *disk, const char *path, struct error *err) {
    struct shadow *shadow = find_or_add(disk_of(disk), path);
    shadow->exists = false;
    writer_clear(&shadow->content);
    return true;
}

static bool rename_file(struct disk *disk, const char *from, const char *to, struct error *err) {
    return error_errno(err, EROFS, "rename %s", from);
}

static bool touch_dir(struct disk *disk, const char *path, struct error *err) {
    return true;
}

static bool list_dir(struct disk *disk, const char *path, struct arena *arena,
                     struct disk_names *out, struct error *err) {
    return disk_list(disk_of(disk)->real, path, arena, out, err);
}

static bool measure_space(struct disk *disk, const char *path, struct disk_space *out,
                          struct error *err) {
    return disk_space(disk_of(disk)->real, path, out, err);
}

static void close_file(struct file *file) {
    file_close(file_of(file)->real);
    mem_free(file->path);
    mem_free(file_of(file));
}

static bool read_file(struct file *file, uint64_t pos, void *out, size_t size, size_t *read_bytes,
                      struct error *err) {
    const struct shadow *shadow = find(file_of(file)->disk, file->path);
    if (shadow == NULL) return read_real(file_of(file)->real, pos, out, size, read_bytes, err);
    *read_bytes = MIN(size, shadow->content.size - MIN(pos, shadow->content.size));
    if (*read_bytes > 0) memcpy(out, shadow->content.data + pos, *read_bytes);
    return true;
}

static bool read_cached(struct file *file, uint64_t pos, void *out, size_t size) {
    return false;
}

static bool allocate_file(struct file *file, uint64_t size, struct error *err) {
    struct shadow *shadow = NULL;
    if (!take_shadow(file, &shadow, err)) return false;
    size_t more = size - MIN(size, shadow->content.size);
    /* Only a damaged database asks for so much. */
    if (more > 64 * MIB) return error_errno(err, EFBIG, "write %s", file->path);
    memset(writer_extend(&shadow->content, more), 0, more);
    return true;
}

static bool write_file(struct file *file, uint64_t pos, const struct iovec *pieces, size_t count,
                       struct error *err) {
    for (size_t i = 0; i < count; pos += pieces[i++].iov_len) {
        if (!allocate_file(file, pos + pieces[i].iov_len, err)) return false;
        struct shadow *shadow = find_or_add(file_of(file)->disk, file->path);
        mem_copy(shadow->content.data + pos, pieces[i].iov_base, pieces[i].iov_len);
    }
    return true;
}

static void start_sync(struct file *file) {
}

static bool sync_file(struct file *file, struct error *err) {
    return true;
}

static bool measure_file(struct file *file, uint64_t *out, struct error *err) {
    const struct shadow *shadow = find(file_of(file)->disk, file->path);
    if (shadow == NULL) return file_size(file_of(file)->real, out, err);
    *out = shadow->content.size;
    return true;
}

static bool truncate_file(struct file *file, uint64_t size, struct error *err) {
    if (!allocate_file(file, size, err)) return false;
    find_or_add(file_of(file)->disk, file->path)->content.size = size;
    return true;
}

struct disk *shadow_disk_new(struct disk *real) {
    static const struct disk_functions functions = {
        .open = open_file,
        .remove = remove_file,
        .rename = rename_file,
        .make_dir = touch_dir,
        .sync_dir = touch_dir,
        .list = list_dir,
        .space = measure_space,
        .close = close_file,
        .read = read_file,
        .read_cached = read_cached,
        .write = write_file,
        .start_sync = start_sync,
        .sync = sync_file,
        .size = measure_file,
        .truncate = truncate_file,
        .allocate = allocate_file,
    };
    struct shadow_disk *disk = MEM_NEW(struct shadow_disk);
    *disk = (struct shadow_disk){.disk = {&functions}, .real = real};
    return &disk->disk;
}

void shadow_disk_reset(struct disk *disk) {
    ARRAY_EACH(shadow, &disk_of(disk)->shadows) {
        writer_deinit(&(*shadow)->content);
        mem_free((*shadow)->path);
        mem_free(*shadow);
    }
    ARRAY_DEINIT(&disk_of(disk)->shadows);
}

void shadow_disk_free(struct disk *disk) {
    if (disk == NULL) return;
    shadow_disk_reset(disk);
    mem_free(disk_of(disk));
}

bool shadow_disk_load(struct disk *disk, const char *path, struct arena *arena, struct bytes *out,
                      struct error *err) {
    AUTO(file) *file = NULL;
    struct shadow *shadow = NULL;
    *out = (struct bytes){0};
    if (!open_file(disk, path, FILE_EXISTING, &file, err)) {
        return err->code == ERR_NOT_FOUND && remove_file(disk, path, err);
    }
    if (!take_shadow(file, &shadow, err)) return false;
    *out = shadow->content.size == 0 ? BYTES_LITERAL("")
                                     : arena_copy(arena, writer_result(&shadow->content));
    return true;
}
