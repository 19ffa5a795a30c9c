/* The disk of disk.h, on the machine's file system. */
#include "base/array.h"
#include "base/mutex.h"
#include "os/real_host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { AHEAD_BYTES_MIN = 256 * KIB, AHEAD_BYTES_MAX = 512 * KIB };

struct real_file {
    struct file file;
    int fd;
    bool is_direct, is_paced;
};

static struct real_file *real_of(struct file *file) {
    return CONTAINER_OF(file, struct real_file, file);
}

/* For calls that block. */
static int fd_of(struct file *file) {
    mutex_check_none_held();
    return real_of(file)->fd;
}

static void close_file(struct file *file) {
    close(real_of(file)->fd);
    mem_free(file->path);
    mem_free(real_of(file));
}

static bool open_file(struct disk *disk, const char *path, unsigned flags, struct file **out,
                      struct error *err) {
    mutex_check_none_held();
    int mode = O_RDWR | O_CLOEXEC | (flags & FILE_CREATE ? O_CREAT : 0);
    int fd = TEMP_FAILURE_RETRY(open(path, mode, S_IRUSR | S_IWUSR));
    if (fd < 0) return error_errno(err, errno, "open %s", path);
    struct real_file *real = MEM_NEW(struct real_file);
    *real = (struct real_file){.file = {disk->functions, mem_strdup(path)}, .fd = fd};
    AUTO(file) *file = &real->file;
    if ((flags & FILE_LOCKED) && flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK) return error_errno(err, errno, "lock %s", path);
        return error_set(err, ERR_BUSY, "%s is locked by another process", path);
    }
    /* Set afterwards, since a file system without it would fail the open. */
    real->is_direct = (flags & FILE_DIRECT) && fcntl(fd, F_SETFL, O_DIRECT) == 0;
    real->is_paced = (flags & FILE_PACED) && posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM) == 0;
    *out = TAKE(file);
    return true;
}

static bool remove_file(struct disk *disk, const char *path, struct error *err) {
    mutex_check_none_held();
    return unlink(path) == 0 || errno == ENOENT || error_errno(err, errno, "remove %s", path);
}

static bool rename_file(struct disk *disk, const char *from, const char *to, struct error *err) {
    mutex_check_none_held();
    return rename(from, to) == 0 || error_errno(err, errno, "rename %s to %s", from, to);
}

static bool sync_dir(struct disk *disk, const char *path, struct error *err) {
    mutex_check_none_held();
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return error_errno(err, errno, "open directory %s", path);
    bool is_synced = fsync(fd) == 0 || error_errno(err, errno, "sync directory %s", path);
    close(fd);
    return is_synced;
}

/* The parent is synced even if the directory exists: whoever made it may have died first. Only a
 * parent that we may not read or cannot sync is let pass, and then we did not make the
 * directory. */
static bool make_one_dir(struct disk *disk, const char *path, struct error *err) {
    bool is_new = mkdir(path, S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) return error_errno(err, errno, "create directory %s", path);
    struct stat status;
    if (stat(path, &status) != 0) return error_errno(err, errno, "inspect %s", path);
    if (!S_ISDIR(status.st_mode)) return error_set(err, ERR_IO, "%s is not a directory", path);
    AUTO_FREE char *copy = mem_strdup(path);
    struct error ignored;
    return sync_dir(disk, dirname(copy), is_new ? err : &ignored) || !is_new;
}

static bool make_dir(struct disk *disk, const char *path, struct error *err) {
    mutex_check_none_held();
    AUTO_FREE char *prefix = mem_strdup(path);
    for (char *slash = strchr(prefix, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        bool is_missing = slash != prefix && access(prefix, F_OK) != 0;
        if (is_missing && !make_one_dir(disk, prefix, err)) return false;
        *slash = '/';
    }
    return make_one_dir(disk, path, err);
}

static bool list_dir(struct disk *disk, const char *path, struct arena *arena,
                     struct disk_names *out, struct error *err) {
    mutex_check_none_held();
    DIR *dir = opendir(path);
    if (dir == NULL) return error_errno(err, errno, "list %s", path);
    ARRAY(const char *) names = {0};
    for (;;) {
        errno = 0;
        struct dirent *entry = readdir(dir);
        if (entry == NULL) break;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        *ARRAY_PUSH(&names) = arena_format(arena, "%s", entry->d_name);
    }
    bool is_complete = errno == 0 || error_errno(err, errno, "list %s", path);
    closedir(dir);
    if (is_complete) {
        *out = (struct disk_names){ARENA_ARRAY(arena, const char *, names.count), names.count};
        mem_copy(out->items, names.items, names.count * sizeof *names.items);
    }
    ARRAY_DEINIT(&names);
    return is_complete;
}

static bool measure_space(struct disk *disk, const char *path, struct disk_space *out,
                          struct error *err) {
    mutex_check_none_held();
    struct statvfs status;
    if (statvfs(path, &status) != 0) return error_errno(err, errno, "measure space in %s", path);
    out->free_bytes = (uint64_t)status.f_bavail * status.f_frsize;
    out->total_bytes = (uint64_t)status.f_blocks * status.f_frsize;
    return true;
}

/* After a failed call: whether to try it again. Some file systems accept O_DIRECT and then refuse
 * our alignment, and are then used through the page cache. */
static bool should_retry(struct file *file) {
    if (errno != EINVAL || !real_of(file)->is_direct) return errno == EINTR;
    int fd = real_of(file)->fd;
    return (fcntl(fd, F_GETFL) & O_DIRECT) && fcntl(fd, F_SETFL, 0) == 0;
}

/* How much of the range's start is in memory. None, where RWF_NOWAIT is not supported. */
static size_t read_without_waiting(struct file *file, uint64_t pos, void *out, size_t size) {
    struct iovec piece = {out, size};
    ssize_t got = preadv2(real_of(file)->fd, &piece, 1, (off_t)pos, RWF_NOWAIT);
    return got < 0 ? 0 : (size_t)got;
}

static void read_ahead(struct file *file, uint64_t pos, size_t size) {
    size_t ahead_bytes = MIN(MAX(4 * size, AHEAD_BYTES_MIN), AHEAD_BYTES_MAX);
    (void)posix_fadvise(fd_of(file), (off_t)pos, (off_t)(size + ahead_bytes), POSIX_FADV_WILLNEED);
}

static bool read_file(struct file *file, uint64_t pos, void *out, size_t size, size_t *read_bytes,
                      struct error *err) {
    size_t done = 0;
    if (real_of(file)->is_paced) {
        done = read_without_waiting(file, pos, out, size);
        if (done < size) read_ahead(file, pos, size);
    }
    while (done < size) {
        ssize_t got = pread(fd_of(file), (uint8_t *)out + done, size - done, (off_t)(pos + done));
        if (got == 0) break;
        if (got > 0) {
            done += (size_t)got;
        } else if (!should_retry(file)) {
            return error_errno(err, errno, "read %s at pos %" PRIu64, file->path, pos + done);
        }
    }
    *read_bytes = done;
    return true;
}

static bool read_cached(struct file *file, uint64_t pos, void *out, size_t size) {
    if (real_of(file)->is_direct) return size == 0;
    return read_without_waiting(file, pos, out, size) == size;
}

static bool write_file(struct file *file, uint64_t pos, const struct iovec *pieces, size_t count,
                       struct error *err) {
    size_t skip = 0; /* Bytes of the first piece that are written. */
    for (;;) {
        for (; count > 0 && skip >= pieces->iov_len; pieces++, count--) skip -= pieces->iov_len;
        if (count == 0) return true;
        struct iovec rest = {(uint8_t *)pieces->iov_base + skip, pieces->iov_len - skip};
        ssize_t written = skip > 0
                              ? pwritev(fd_of(file), &rest, 1, (off_t)pos)
                              : pwritev(fd_of(file), pieces, (int)MIN(count, IOV_MAX), (off_t)pos);
        if (written > 0) {
            pos += (uint64_t)written;
            skip += (size_t)written;
        } else if (written == 0 || !should_retry(file)) {
            int number = written == 0 ? ENOSPC : errno;
            return error_errno(err, number, "write %s at pos %" PRIu64, file->path, pos);
        }
    }
}

/* Without a flag to wait, this leaves any error for the next real sync to report. */
static void start_sync(struct file *file) {
    sync_file_range(fd_of(file), 0, 0, SYNC_FILE_RANGE_WRITE);
}

static bool sync_file(struct file *file, struct error *err) {
    return fdatasync(fd_of(file)) == 0 || error_errno(err, errno, "sync %s", file->path);
}

static bool measure_file(struct file *file, uint64_t *out, struct error *err) {
    struct stat status;
    if (fstat(fd_of(file), &status) != 0) return error_errno(err, errno, "inspect %s", file->path);
    *out = (uint64_t)status.st_size;
    return true;
}

static bool truncate_file(struct file *file, uint64_t size, struct error *err) {
    if (TEMP_FAILURE_RETRY(ftruncate(fd_of(file), (off_t)size)) == 0) return true;
    return error_errno(err, errno, "resize %s to %" PRIu64 " bytes", file->path, size);
}

static bool allocate_file(struct file *file, uint64_t size, struct error *err) {
    while (size > 0) {
        errno = posix_fallocate(fd_of(file), 0, (off_t)size);
        if (errno == 0) break;
        if (should_retry(file)) continue;
        return error_errno(err, errno, "allocate %" PRIu64 " bytes for %s", size, file->path);
    }
    return true;
}

struct disk *real_disk(void) {
    static const struct disk_functions functions = {
        .open = open_file,
        .remove = remove_file,
        .rename = rename_file,
        .make_dir = make_dir,
        .sync_dir = sync_dir,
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
    static struct disk disk = {&functions};
    return &disk;
}
