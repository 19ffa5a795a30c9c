/* Files. Calls block, so they belong on workers (or at start and stop), never under a lock; only
 * file_read_cached may be used on a loop. Any thread may call. Errors name the path.
 *
 * D1: After a crash, bytes written since a file's last sync may be lost, torn at any 512-byte
 *     sector, or kept in any order, and its size may be any that it had since.
 * D2: Creating, removing or renaming a name is durable only after its directory's sync.
 * D3: A write that fails may have written any part, but overwrites a sector whole or not at all.
 *     A full disk is ERR_NO_SPACE. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <sys/uio.h>

enum { DISK_BLOCK_BYTES = 4096 };

enum file_flags {
    FILE_EXISTING = 0, /* For reading and writing, as all are. ERR_NOT_FOUND if it is missing. */
    FILE_CREATE = 1,   /* Created, private to its owner, if it is missing. */
    FILE_DIRECT = 2,   /* Bypasses the page cache where the file system can. Memory, positions and
                        * sizes must be multiples of DISK_BLOCK_BYTES. Syncs are still needed. */
    FILE_LOCKED = 4,   /* Held exclusively until closed, or ERR_BUSY. */
    FILE_PACED = 8, /* Only blocking reads read ahead, and little. The kernel's own read-ahead can
                     * be many MiB for each file, which holds up both loops and syncs. */
};

struct disk {
    const struct disk_functions *functions;
};

struct file {
    const struct disk_functions *functions;
    const char *path;
};

struct disk_names {
    const char **items;
    size_t count;
};

struct disk_space {
    uint64_t free_bytes; /* That this process may use. */
    uint64_t total_bytes;
};

struct disk_functions {
    bool (*open)(struct disk *disk, const char *path, unsigned flags, struct file **out,
                 struct error *err);
    bool (*remove)(struct disk *disk, const char *path, struct error *err);
    bool (*rename)(struct disk *disk, const char *from, const char *to, struct error *err);
    bool (*make_dir)(struct disk *disk, const char *path, struct error *err);
    bool (*sync_dir)(struct disk *disk, const char *path, struct error *err);
    bool (*list)(struct disk *disk, const char *path, struct arena *arena, struct disk_names *out,
                 struct error *err);
    bool (*space)(struct disk *disk, const char *path, struct disk_space *out, struct error *err);

    void (*close)(struct file *file);
    bool (*read)(struct file *file, uint64_t pos, void *out, size_t size, size_t *read_bytes,
                 struct error *err);
    bool (*read_cached)(struct file *file, uint64_t pos, void *out, size_t size);
    bool (*write)(struct file *file, uint64_t pos, const struct iovec *pieces, size_t count,
                  struct error *err);
    void (*start_sync)(struct file *file);
    bool (*sync)(struct file *file, struct error *err);
    bool (*size)(struct file *file, uint64_t *out, struct error *err);
    bool (*truncate)(struct file *file, uint64_t size, struct error *err);
    bool (*allocate)(struct file *file, uint64_t size, struct error *err);
};

MUST_USE static inline bool disk_open(struct disk *disk, const char *path, unsigned flags,
                                      struct file **out, struct error *err) {
    return disk->functions->open(disk, path, flags, out, err);
}

/* A file that is already missing is no error. */
MUST_USE static inline bool disk_remove(struct disk *disk, const char *path, struct error *err) {
    return disk->functions->remove(disk, path, err);
}

/* Within one directory. Replaces `to` atomically. */
MUST_USE static inline bool disk_rename(struct disk *disk, const char *from, const char *to,
                                        struct error *err) {
    return disk->functions->rename(disk, from, to, err);
}

/* Creates the directory and any parents that it lacks, durably. It may exist already. */
MUST_USE static inline bool disk_make_dir(struct disk *disk, const char *path, struct error *err) {
    return disk->functions->make_dir(disk, path, err);
}

MUST_USE static inline bool disk_sync_dir(struct disk *disk, const char *path, struct error *err) {
    return disk->functions->sync_dir(disk, path, err);
}

/* The names in a directory, in any order, without "." and "..". */
MUST_USE static inline bool disk_list(struct disk *disk, const char *path, struct arena *arena,
                                      struct disk_names *out, struct error *err) {
    return disk->functions->list(disk, path, arena, out, err);
}

MUST_USE static inline bool disk_space(struct disk *disk, const char *path, struct disk_space *out,
                                       struct error *err) {
    return disk->functions->space(disk, path, out, err);
}

static inline void file_close(struct file *file) {
    if (file != NULL) file->functions->close(file);
}

static inline void file_cleanup(struct file **file) {
    file_close(*file);
}

/* Reads less than `size` only at the end of the file. */
MUST_USE static inline bool file_read(struct file *file, uint64_t pos, void *out, size_t size,
                                      size_t *read_bytes, struct error *err) {
    return file->functions->read(file, pos, out, size, read_bytes, err);
}

/* Never blocks. False unless all of the bytes were in the page cache. */
MUST_USE static inline bool file_read_cached(struct file *file, uint64_t pos, void *out,
                                             size_t size) {
    return file->functions->read_cached(file, pos, out, size);
}

/* Writes all of the pieces, however many, one after another. */
MUST_USE static inline bool file_write_pieces(struct file *file, uint64_t pos,
                                              const struct iovec *pieces, size_t count,
                                              struct error *err) {
    return file->functions->write(file, pos, pieces, count, err);
}

MUST_USE static inline bool file_write(struct file *file, uint64_t pos, struct bytes bytes,
                                       struct error *err) {
    return file_write_pieces(file, pos, &(struct iovec){(void *)bytes.data, bytes.size}, 1, err);
}

/* Starts writing the file back, so that a later sync has less to wait for. Promises nothing. */
static inline void file_start_sync(struct file *file) {
    file->functions->start_sync(file);
}

/* Makes content and size durable, also what was written through a handle since closed. A failure
 * has an unknown outcome: see executor_halt. */
MUST_USE static inline bool file_sync(struct file *file, struct error *err) {
    return file->functions->sync(file, err);
}

MUST_USE static inline bool file_size(struct file *file, uint64_t *out, struct error *err) {
    return file->functions->size(file, out, err);
}

MUST_USE static inline bool file_truncate(struct file *file, uint64_t size, struct error *err) {
    return file->functions->truncate(file, size, err);
}

/* Grows the file to at least `size` with zeros, taking the space now, so that writes below `size`
 * never find the disk full. */
MUST_USE static inline bool file_allocate(struct file *file, uint64_t size, struct error *err) {
    return file->functions->allocate(file, size, err);
}
