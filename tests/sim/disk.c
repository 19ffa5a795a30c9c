#include "sim/disk.h"

#include <errno.h>

struct sim_file {
    struct file file;
    struct sim_disk *disk;
    struct sim_inode *inode;
    unsigned flags;
};

/* One blocking call. It takes effect at one instant, and other tasks run before and after. */
struct call {
    struct sim_disk *disk;
    bool fails;
    bool crashes_after;
};

static const struct disk_functions functions;

static struct sim_disk *disk_of(struct disk *disk) {
    return CONTAINER_OF(disk, struct sim_disk, disk);
}

static struct sim_file *file_of(struct file *file) {
    return CONTAINER_OF(file, struct sim_file, file);
}

static bool matches(const char *path, const char *fragment) {
    return fragment != NULL && strstr(path, fragment) != NULL;
}

static struct call call_begin(struct sim_disk *disk, const char *path) {
    sim_executor_block(disk->executor);
    const struct sim_faults *faults = &disk->faults;
    struct call call = {.disk = disk};
    if (++disk->call_count == faults->crashing_call && !faults->crash_awaits_sync) {
        call.crashes_after = prng_chance(&disk->prng, 50);
        if (!call.crashes_after) disk->on_crash(disk);
    }
    call.fails = prng_between(&disk->prng, 1, 1000000) <= faults->failures_per_million ||
                 disk->call_count == faults->failing_call || matches(path, faults->failing_path);
    disk->failure_count += call.fails;
    return call;
}

static void call_cleanup(struct call *call) {
    if (call->crashes_after) call->disk->on_crash(call->disk);
    sim_executor_block(call->disk->executor);
}

static uint64_t free_bytes(const struct sim_disk *disk) {
    uint64_t capacity = disk->faults.capacity_bytes;
    if (capacity == 0) return 1024 * GIB;
    return capacity - MIN(capacity, sim_volume_used_bytes(disk->volume));
}

/* The size to which a file can grow. */
static uint64_t size_max(const struct sim_file *file) {
    uint64_t size = file->inode->content.cached.size + DISK_BLOCK_BYTES - 1;
    return (size / DISK_BLOCK_BYTES + free_bytes(file->disk) / DISK_BLOCK_BYTES) * DISK_BLOCK_BYTES;
}

static void check_alignment(const struct sim_file *file, uint64_t pos, const void *memory,
                            size_t size) {
    bool is_aligned = (pos | (uintptr_t)memory | size) % DISK_BLOCK_BYTES == 0;
    CHECK(is_aligned || (file->flags & FILE_DIRECT) == 0);
}

static bool open_file(struct disk *base, const char *path, unsigned flags, struct file **out,
                      struct error *err) {
    struct sim_disk *disk = disk_of(base);
    AUTO(call) call = call_begin(disk, path);
    if (call.fails) return error_errno(err, EIO, "open %s", path);
    struct sim_inode *inode = sim_volume_find(disk->volume, path);
    if (inode == NULL) {
        if ((flags & FILE_CREATE) == 0 || !sim_volume_has_parent(disk->volume, path)) {
            return error_errno(err, ENOENT, "open %s", path);
        }
        if (free_bytes(disk) == 0 && prng_chance(&disk->prng, 50)) {
            return error_errno(err, ENOSPC, "open %s", path);
        }
        inode = sim_volume_create(disk->volume, path);
    }
    if (inode->is_dir) return error_errno(err, EISDIR, "open %s", path);
    if ((flags & FILE_LOCKED) != 0) {
        if (inode->is_locked) return error_set(err, ERR_BUSY, "%s is locked", path);
        inode->is_locked = true;
    }
    struct sim_file *file = MEM_NEW(struct sim_file);
    *file = (struct sim_file){{&functions, mem_strdup(path)}, disk, sim_inode_ref(inode), flags};
    inode->open_count++;
    disk->open_count++;
    disk->open_count_peak = MAX(disk->open_count_peak, disk->open_count);
    *out = &file->file;
    return true;
}

static bool remove_file(struct disk *base, const char *path, struct error *err) {
    AUTO(call) call = call_begin(disk_of(base), path);
    if (call.fails) return error_errno(err, EIO, "remove %s", path);
    struct sim_inode *inode = sim_volume_find(call.disk->volume, path);
    if (inode != NULL && inode->is_dir) return error_errno(err, EISDIR, "remove %s", path);
    if (inode != NULL) sim_volume_move(call.disk->volume, path, NULL);
    return true;
}

static bool rename_file(struct disk *base, const char *from, const char *to, struct error *err) {
    AUTO(call) call = call_begin(disk_of(base), from);
    const char *slash = strrchr(from, '/');
    CHECK(slash == NULL || strncmp(from, to, (size_t)(slash - from) + 1) == 0);
    if (call.fails) return error_errno(err, EIO, "rename %s", from);
    if (sim_volume_find(call.disk->volume, from) == NULL) {
        return error_errno(err, ENOENT, "rename %s", from);
    }
    sim_volume_move(call.disk->volume, from, to);
    return true;
}

static bool make_dir(struct disk *base, const char *path, struct error *err) {
    AUTO(call) call = call_begin(disk_of(base), path);
    if (call.fails) return error_errno(err, EIO, "create %s", path);
    sim_volume_make_dir(call.disk->volume, path);
    return true;
}

static bool check_dir(const struct call *call, const char *verb, const char *path,
                      struct error *err) {
    if (call->fails) return error_errno(err, EIO, "%s %s", verb, path);
    struct sim_inode *inode = sim_volume_find(call->disk->volume, path);
    if (inode == NULL) return error_errno(err, ENOENT, "%s %s", verb, path);
    return inode->is_dir || error_errno(err, ENOTDIR, "%s %s", verb, path);
}

static bool sync_dir(struct disk *base, const char *path, struct error *err) {
    AUTO(call) call = call_begin(disk_of(base), path);
    if (!check_dir(&call, "sync", path, err)) return false;
    call.disk->sync_count++;
    if (!matches(path, call.disk->faults.unsynced_dir))
        sim_volume_sync_dir(call.disk->volume, path);
    return true;
}

static bool list_dir(struct disk *base, const char *path, struct arena *arena,
                     struct disk_names *out, struct error *err) {
    struct sim_disk *disk = disk_of(base);
    AUTO(call) call = call_begin(disk, path);
    if (!check_dir(&call, "list", path, err)) return false;
    *out = (struct disk_names){ARENA_ARRAY(arena, const char *, HASH_COUNT(disk->volume->names))};
    for (struct sim_name *name = disk->volume->names; name != NULL; name = name->hh.next) {
        if (name->cached == NULL || !sim_path_is_in(name->path, path)) continue;
        size_t index = prng_index(&disk->prng, out->count + 1);
        out->items[out->count++] = out->items[index];
        out->items[index] = arena_format(arena, "%s", name->path + strlen(path) + 1);
    }
    return true;
}

static bool measure_space(struct disk *base, const char *path, struct disk_space *out,
                          struct error *err) {
    AUTO(call) call = call_begin(disk_of(base), path);
    if (call.fails) return error_errno(err, EIO, "measure %s", path);
    out->free_bytes = free_bytes(call.disk);
    out->total_bytes = out->free_bytes + sim_volume_used_bytes(call.disk->volume);
    return true;
}

static void close_file(struct file *base) {
    struct sim_file *file = file_of(base);
    sim_executor_block(file->disk->executor);
    if ((file->flags & FILE_LOCKED) != 0) file->inode->is_locked = false;
    file->inode->open_count--;
    file->disk->open_count--;
    sim_inode_unref(file->disk->volume, file->inode);
    mem_free(base->path);
    mem_free(file);
}

static bool read_file(struct file *base, uint64_t pos, void *out, size_t size, size_t *read_bytes,
                      struct error *err) {
    struct sim_file *file = file_of(base);
    AUTO(call) call = call_begin(file->disk, base->path);
    check_alignment(file, pos, out, size);
    if (call.fails) return error_errno(err, EIO, "read %s", base->path);
    if ((file->flags & FILE_DIRECT) != 0) sim_content_evict_forgotten(&file->inode->content);
    *read_bytes = sim_content_read(&file->inode->content, pos, out, size);
    file->disk->read_bytes += *read_bytes;
    return true;
}

static bool read_cached(struct file *base, uint64_t pos, void *out, size_t size) {
    struct sim_file *file = file_of(base);
    if ((file->flags & FILE_DIRECT) != 0 || matches(base->path, file->disk->faults.failing_path) ||
        prng_chance(&file->disk->prng, file->disk->faults.cache_miss_percent)) {
        if (size > 0) memset(out, 0xa5, size);
        return false;
    }
    file->disk->read_bytes += size;
    return sim_content_read(&file->inode->content, pos, out, size) == size;
}

static size_t choose_partial_size(const struct sim_file *file, uint64_t pos, size_t size) {
    uint64_t end = pos + prng_index(&file->disk->prng, size + 1);
    if (end < file->inode->content.cached.size) end -= end % SIM_SECTOR_BYTES;
    return end - MIN(end, pos);
}

static bool write_file(struct file *base, uint64_t pos, const struct iovec *pieces, size_t count,
                       struct error *err) {
    struct sim_file *file = file_of(base);
    AUTO(call) call = call_begin(file->disk, base->path);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        check_alignment(file, pos, pieces[i].iov_base, pieces[i].iov_len);
        size += pieces[i].iov_len;
    }
    uint64_t end_max = size_max(file);
    size_t written = MIN(size, end_max - MIN(pos, end_max));
    if (call.fails && prng_chance(&file->disk->prng, 70)) { /* Else it fails after writing all. */
        written = choose_partial_size(file, pos, written);
    }
    for (size_t i = 0, done = 0; done < written; done += pieces[i++].iov_len) {
        struct bytes piece = bytes_at(pieces[i].iov_base, MIN(pieces[i].iov_len, written - done));
        sim_content_write(&file->inode->content, pos + done, piece);
    }
    file->disk->written_bytes += written;
    if (call.fails) return error_errno(err, EIO, "write %s", base->path);
    return written == size || error_errno(err, ENOSPC, "write %s", base->path);
}

static void start_sync(struct file *base) {
    sim_executor_block(file_of(base)->disk->executor);
}

static bool sync_file(struct file *base, struct error *err) {
    struct sim_file *file = file_of(base);
    AUTO(call) call = call_begin(file->disk, base->path);
    struct sim_faults *faults = &file->disk->faults;
    if (faults->crash_awaits_sync && faults->crashing_call != 0 &&
        faults->crashing_call <= file->disk->call_count) {
        faults->crashing_call = 0;
        file->disk->on_crash(file->disk);
    }
    if (call.fails && faults->forgets_failed_syncs) {
        sim_content_fail_sync(&file->inode->content, &file->disk->prng);
    }
    if (call.fails) return error_errno(err, EIO, "sync %s", base->path);
    file->disk->sync_count++;
    bool is_spared = faults->spares_first_sync && file->inode->content.durable.size == 0;
    if (is_spared || !matches(base->path, faults->unsynced_path)) {
        sim_content_sync(&file->inode->content);
    }
    return true;
}

static bool measure_file(struct file *base, uint64_t *out, struct error *err) {
    AUTO(call) call = call_begin(file_of(base)->disk, base->path);
    if (call.fails) return error_errno(err, EIO, "measure %s", base->path);
    *out = file_of(base)->inode->content.cached.size;
    return true;
}

static bool truncate_file(struct file *base, uint64_t size, struct error *err) {
    AUTO(call) call = call_begin(file_of(base)->disk, base->path);
    if (call.fails) return error_errno(err, EIO, "truncate %s", base->path);
    sim_content_resize(&file_of(base)->inode->content, size);
    return true;
}

static bool allocate_file(struct file *base, uint64_t size, struct error *err) {
    struct sim_file *file = file_of(base);
    AUTO(call) call = call_begin(file->disk, base->path);
    if (call.fails) return error_errno(err, EIO, "allocate %s", base->path);
    uint64_t reached = MIN(size, size_max(file));
    struct sim_content *content = &file->inode->content;
    if (reached > content->cached.size) sim_content_resize(content, reached);
    return reached == size || error_errno(err, ENOSPC, "allocate %s", base->path);
}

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

void sim_disk_init(struct sim_disk *disk, struct sim_executor *executor, uint64_t seed) {
    *disk = (struct sim_disk){
        .disk = {&functions},
        .faults = {.cache_miss_percent = 30},
        .executor = executor,
        .volume = sim_volume_new(),
        .prng = {seed},
    };
}

void sim_disk_deinit(struct sim_disk *disk) {
    if (disk->open_count != 0) test_fail("%d files were left open", disk->open_count);
    sim_volume_free(TAKE(disk->volume));
}

static struct sim_name *next_match(struct sim_name *name, const char *fragment) {
    for (; name != NULL; name = name->hh.next) {
        if (name->cached != NULL && !name->cached->is_dir && matches(name->path, fragment)) break;
    }
    return name;
}

size_t sim_disk_file_count(struct sim_disk *disk, const char *fragment) {
    size_t count = 0;
    struct sim_name *name = next_match(disk->volume->names, fragment);
    for (; name != NULL; name = next_match(name->hh.next, fragment)) count++;
    return count;
}

uint64_t sim_disk_file_bytes(struct sim_disk *disk, const char *fragment) {
    uint64_t bytes = 0;
    struct sim_name *name = next_match(disk->volume->names, fragment);
    for (; name != NULL; name = next_match(name->hh.next, fragment)) {
        bytes += name->cached->content.cached.size;
    }
    return bytes;
}

const char *sim_disk_path(struct sim_disk *disk, const char *fragment, size_t index) {
    struct sim_name *name = next_match(disk->volume->names, fragment);
    for (; name != NULL && index > 0; index--) name = next_match(name->hh.next, fragment);
    return name == NULL ? NULL : name->path;
}

void sim_disk_flip_byte(struct sim_disk *disk, const char *path, uint64_t pos) {
    struct sim_inode *inode = sim_volume_find(disk->volume, path);
    uint8_t byte = 0;
    require(inode != NULL && sim_content_read(&inode->content, pos, &byte, 1) == 1);
    byte ^= 0xff;
    sim_content_write(&inode->content, pos, bytes_at(&byte, 1));
    sim_content_sync(&inode->content);
}
