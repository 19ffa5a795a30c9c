#include "os/database_vfs.h"

#include "base/mem.h"
#include "base/reader.h"

#include <limits.h>
#include <stdio.h>

enum { WAL_HEADER_BYTES = 32, FRAME_HEADER_BYTES = 24 };

struct vfs_file {
    sqlite3_file base;
    struct database_vfs *vfs;
    struct file *file;
    bool is_wal;
};

static struct database_vfs *vfs_of(sqlite3_vfs *base) {
    return CONTAINER_OF(base, struct database_vfs, base);
}

static struct vfs_file *file_of(sqlite3_file *base) {
    return CONTAINER_OF(base, struct vfs_file, base);
}

static int fail(struct database_vfs *vfs, const struct error *err, int code) {
    vfs->failure = *err;
    return err->code == ERR_NO_SPACE ? SQLITE_FULL : code;
}

void database_vfs_sync(struct database_vfs *vfs, struct file *file) {
    struct error err;
    if (!file_sync(file, &err)) executor_halt(vfs->executor, &err);
}

void database_vfs_sync_parent(struct database_vfs *vfs, const char *path) {
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent =
        slash == NULL ? mem_strdup(".") : mem_format("%.*s", (int)MAX(slash - path, 1), path);
    struct error err;
    if (!disk_sync_dir(vfs->disk, parent, &err)) executor_halt(vfs->executor, &err);
}

static int close_file(sqlite3_file *base) {
    struct vfs_file *file = file_of(base);
    if (file->file == file->vfs->main_file) file->vfs->main_file = NULL;
    file_close(file->file);
    return SQLITE_OK;
}

static int read_file(sqlite3_file *base, void *out, int size, sqlite3_int64 pos) {
    struct vfs_file *file = file_of(base);
    size_t read_bytes = 0;
    struct error err;
    if (!file_read(file->file, (uint64_t)pos, out, (size_t)size, &read_bytes, &err)) {
        return fail(file->vfs, &err, SQLITE_IOERR_READ);
    }
    if (read_bytes == (size_t)size) return SQLITE_OK;
    memset((uint8_t *)out + read_bytes, 0, (size_t)size - read_bytes);
    return SQLITE_IOERR_SHORT_READ;
}

/* A write that failed may still have completed a commit, which recovery would find. A transaction
 * writes only past the last commit, so cutting the log there undoes nothing else. */
static void cut_wal(struct vfs_file *file, uint64_t pos) {
    uint64_t size = 0;
    struct error err;
    if (!file_size(file->file, &size, &err) || !file_truncate(file->file, MIN(size, pos), &err)) {
        error_prefix(&err, "undo a failed commit");
        executor_halt(file->vfs->executor, &err);
    }
    database_vfs_sync(file->vfs, file->file);
}

/* The frame that commits gives the database's new size. That space is taken now, since a log that a
 * full disk keeps from being folded could take no more commits, not even those that free space. */
static bool make_room_to_fold(struct database_vfs *vfs, struct bytes frame_header,
                              struct error *err) {
    struct reader in = reader_of(bytes_from(frame_header, sizeof(uint32_t)));
    uint64_t size = (uint64_t)reader_u32(&in) * DATABASE_PAGE_BYTES;
    if (size <= vfs->main_bytes) return true;
    if (!file_allocate(vfs->main_file, size, err)) return false;
    vfs->main_bytes = size;
    return true;
}

static int write_file(sqlite3_file *base, const void *data, int size, sqlite3_int64 pos) {
    struct vfs_file *file = file_of(base);
    struct bytes bytes = bytes_at(data, (size_t)size);
    struct error err;
    if (file->is_wal && size == FRAME_HEADER_BYTES && !make_room_to_fold(file->vfs, bytes, &err)) {
        return fail(file->vfs, &err, SQLITE_IOERR_WRITE);
    }
    if (file_write(file->file, (uint64_t)pos, bytes, &err)) return SQLITE_OK;
    if (file->is_wal && pos >= WAL_HEADER_BYTES) cut_wal(file, (uint64_t)pos);
    return fail(file->vfs, &err, SQLITE_IOERR_WRITE);
}

/* A crash while the log is being emptied could leave just its first commits, and recovery would
 * lay those over the newer pages of the database. Without its header, none of it counts. */
static bool void_wal(struct vfs_file *file, struct error *err) {
    static const uint8_t zeros[WAL_HEADER_BYTES];
    uint64_t size = 0;
    if (!file_size(file->file, &size, err)) return false;
    if (size == 0) return true;
    if (!file_write(file->file, 0, bytes_at(zeros, sizeof zeros), err)) return false;
    database_vfs_sync(file->vfs, file->file);
    return true;
}

static int truncate_file(sqlite3_file *base, sqlite3_int64 size) {
    struct vfs_file *file = file_of(base);
    struct error err;
    if (file->is_wal && size == 0 && !void_wal(file, &err)) {
        return fail(file->vfs, &err, SQLITE_IOERR_TRUNCATE);
    }
    if (file->file == file->vfs->main_file) {
        file->vfs->main_bytes = MIN(file->vfs->main_bytes, (uint64_t)size);
    }
    if (file_truncate(file->file, (uint64_t)size, &err)) return SQLITE_OK;
    return fail(file->vfs, &err, SQLITE_IOERR_TRUNCATE);
}

static int sync_file(sqlite3_file *base, __attribute__((unused)) int flags) {
    database_vfs_sync(file_of(base)->vfs, file_of(base)->file);
    return SQLITE_OK;
}

static int measure_file(sqlite3_file *base, sqlite3_int64 *out) {
    struct vfs_file *file = file_of(base);
    uint64_t size = 0;
    struct error err;
    if (!file_size(file->file, &size, &err)) return fail(file->vfs, &err, SQLITE_IOERR_FSTAT);
    *out = (sqlite3_int64)size;
    return SQLITE_OK;
}

static int ignore_lock(__attribute__((unused)) sqlite3_file *base,
                       __attribute__((unused)) int level) {
    return SQLITE_OK;
}

static int find_no_lock(__attribute__((unused)) sqlite3_file *base, int *out) {
    *out = 0;
    return SQLITE_OK;
}

static int refuse_control(__attribute__((unused)) sqlite3_file *base,
                          __attribute__((unused)) int operation,
                          __attribute__((unused)) void *argument) {
    return SQLITE_NOTFOUND;
}

static int sector_bytes(__attribute__((unused)) sqlite3_file *base) {
    return DISK_BLOCK_BYTES;
}

/* A crash changes no bytes but those being written. This also stops SQLite from padding a commit
 * with copies of its last frame, which cut_wal relies on. */
static int guarantees(__attribute__((unused)) sqlite3_file *base) {
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static const sqlite3_io_methods file_methods = {
    .iVersion = 1,
    .xClose = close_file,
    .xRead = read_file,
    .xWrite = write_file,
    .xTruncate = truncate_file,
    .xSync = sync_file,
    .xFileSize = measure_file,
    .xLock = ignore_lock,
    .xUnlock = ignore_lock,
    .xCheckReservedLock = find_no_lock,
    .xFileControl = refuse_control,
    .xSectorSize = sector_bytes,
    .xDeviceCharacteristics = guarantees,
};

static int open_file(sqlite3_vfs *base, const char *path, sqlite3_file *out, int flags,
                     int *out_flags) {
    struct database_vfs *vfs = vfs_of(base);
    struct vfs_file *file = file_of(out);
    *file = (struct vfs_file){.vfs = vfs, .is_wal = (flags & SQLITE_OPEN_WAL) != 0};
    if (path == NULL) return SQLITE_CANTOPEN; /* Temporary data is kept in memory. */
    struct error err;
    if (!disk_open(vfs->disk, path, FILE_EXISTING, &file->file, &err)) {
        if (err.code != ERR_NOT_FOUND || (flags & SQLITE_OPEN_CREATE) == 0 ||
            !disk_open(vfs->disk, path, FILE_CREATE, &file->file, &err)) {
            return fail(vfs, &err, SQLITE_CANTOPEN);
        }
        database_vfs_sync_parent(vfs, path);
    }
    if ((flags & SQLITE_OPEN_MAIN_DB) != 0) {
        vfs->main_file = file->file;
        vfs->main_bytes = 0;
    }
    out->pMethods = &file_methods;
    if (out_flags != NULL) *out_flags = flags;
    return SQLITE_OK;
}

static int remove_file(sqlite3_vfs *base, const char *path, __attribute__((unused)) int sync) {
    struct database_vfs *vfs = vfs_of(base);
    struct error err;
    if (!disk_remove(vfs->disk, path, &err)) return fail(vfs, &err, SQLITE_IOERR_DELETE);
    database_vfs_sync_parent(vfs, path);
    return SQLITE_OK;
}

static int find_file(sqlite3_vfs *base, const char *path, __attribute__((unused)) int flags,
                     int *out) {
    struct database_vfs *vfs = vfs_of(base);
    AUTO(file) *file = NULL;
    struct error err;
    *out = disk_open(vfs->disk, path, FILE_EXISTING, &file, &err);
    return *out || err.code == ERR_NOT_FOUND ? SQLITE_OK : fail(vfs, &err, SQLITE_IOERR_ACCESS);
}

static int keep_path(__attribute__((unused)) sqlite3_vfs *base, const char *path, int size,
                     char *out) {
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

void database_vfs_init(struct database_vfs *vfs, struct disk *disk, struct executor *executor) {
    const sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    CHECK(system != NULL);
    *vfs = (struct database_vfs){.disk = disk, .executor = executor};
    (void)snprintf(vfs->name, sizeof vfs->name, "varve-%p", (void *)vfs);
    vfs->base = (sqlite3_vfs){
        .iVersion = 1,
        .szOsFile = sizeof(struct vfs_file),
        .mxPathname = PATH_MAX,
        .zName = vfs->name,
        .xOpen = open_file,
        .xDelete = remove_file,
        .xAccess = find_file,
        .xFullPathname = keep_path,
        .xRandomness = system->xRandomness,
        .xSleep = system->xSleep,
        .xCurrentTime = system->xCurrentTime,
    };
    CHECK(sqlite3_vfs_register(&vfs->base, 0) == SQLITE_OK);
}

void database_vfs_deinit(struct database_vfs *vfs) {
    CHECK(sqlite3_vfs_unregister(&vfs->base) == SQLITE_OK);
}
