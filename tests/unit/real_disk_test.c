#include "base/mem.h"
#include "support/live_host.h"
#include "support/test.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static char *path_of(void **state, const char *name) {
    return mem_format("%s/%s", ((struct live_host *)*state)->dir, name);
}

static struct file *create(const char *path, unsigned flags) {
    struct file *file = NULL;
    assert_ok(disk_open(real_disk(), path, FILE_CREATE | flags, &file, &err));
    return file;
}

static void more_pieces_than_one_call_takes_are_all_written(void **state) {
    enum { PIECE_COUNT = 5000, TOTAL_BYTES_MAX = PIECE_COUNT * 20 };
    AUTO_FREE char *path = path_of(state, "file");
    AUTO(file) *file = create(path, 0);
    AUTO_FREE uint8_t *data = mem_alloc(TOTAL_BYTES_MAX);
    AUTO_FREE struct iovec *pieces = mem_alloc_array(PIECE_COUNT, sizeof *pieces);
    struct prng prng = {test_seed()};
    prng_fill(&prng, data, TOTAL_BYTES_MAX);
    size_t size = 0;
    for (size_t i = 0; i < PIECE_COUNT; i++) {
        pieces[i] = (struct iovec){data + size, prng_index(&prng, 20)};
        size += pieces[i].iov_len;
    }
    assert_ok(file_write_pieces(file, 7, pieces, PIECE_COUNT, &err));
    file_start_sync(file);
    assert_ok(file_sync(file, &err));

    AUTO_FREE uint8_t *copy = mem_alloc(size + 1);
    size_t read_bytes = 0;
    assert_ok(file_read(file, 7, copy, size + 1, &read_bytes, &err));
    assert_bytes_equal(bytes_at(copy, read_bytes), bytes_at(data, size));
    require(!file_read_cached(file, 7, copy, size + 1));
    memset(copy, 0, size);
    if (file_read_cached(file, 7, copy, size)) assert_memory_equal(copy, data, size);
}

static size_t cached_bytes(int fd, size_t size) {
    size_t page_bytes = (size_t)getpagesize();
    AUTO_FREE uint8_t *pages = mem_alloc(size / page_bytes);
    void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    require(map != MAP_FAILED && mincore(map, size, pages) == 0 && munmap(map, size) == 0);
    size_t count = 0;
    for (size_t i = 0; i < size / page_bytes; i++) count += pages[i] & 1;
    return count * page_bytes;
}

static void a_paced_file_is_read_only_a_little_ahead(void **state) {
    enum { FILE_BYTES = 32 * MIB, READ_BYTES = 8 * MIB, STEP_BYTES = 100 * 1000 };
    AUTO_FREE char *path = path_of(state, "file");
    AUTO(file) *file = create(path, FILE_PACED);
    AUTO_FREE uint8_t *data = mem_alloc_raw(FILE_BYTES);
    prng_fill(&(struct prng){test_seed()}, data, FILE_BYTES);
    assert_ok(file_write(file, 0, bytes_at(data, FILE_BYTES), &err));
    assert_ok(file_sync(file, &err));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    size_t kept_bytes = cached_bytes(fd, FILE_BYTES); /* All, if the file system is in memory. */

    AUTO_FREE uint8_t *copy = mem_alloc_raw(STEP_BYTES);
    for (size_t pos = 0, size = 0; pos + STEP_BYTES <= READ_BYTES; pos += STEP_BYTES) {
        assert_ok(file_read(file, pos, copy, STEP_BYTES, &size, &err));
        assert_bytes_equal(bytes_at(copy, size), bytes_at(data + pos, STEP_BYTES));
    }
    assert_in_range(cached_bytes(fd, FILE_BYTES), 0, kept_bytes + READ_BYTES + MIB);
    close(fd);
}

static void a_direct_write_is_seen_through_the_cache(void **state) {
    AUTO_FREE char *path = path_of(state, "file");
    AUTO(file) *direct = create(path, FILE_DIRECT);
    AUTO_FREE uint8_t *block = mem_alloc_aligned(DISK_BLOCK_BYTES, DISK_BLOCK_BYTES);
    memset(block, 'x', DISK_BLOCK_BYTES);
    assert_ok(file_allocate(direct, 3 * DISK_BLOCK_BYTES, &err));
    assert_ok(file_write(direct, DISK_BLOCK_BYTES, bytes_at(block, DISK_BLOCK_BYTES), &err));

    AUTO(file) *file = create(path, 0);
    char edge[2];
    size_t read_bytes = 0;
    assert_ok(file_read(file, DISK_BLOCK_BYTES - 1, edge, 2, &read_bytes, &err));
    assert_bytes_equal(bytes_at(edge, read_bytes), BYTES_LITERAL("\0x"));
}

static void allocation_never_shrinks_a_file(void **state) {
    AUTO_FREE char *path = path_of(state, "file");
    AUTO(file) *file = create(path, 0);
    uint64_t size = 0;
    assert_ok(file_allocate(file, 0, &err) && file_allocate(file, 9000, &err));
    assert_ok(file_allocate(file, 10, &err) && file_size(file, &size, &err));
    assert_int_equal(size, 9000);
    assert_ok(file_truncate(file, 5, &err) && file_size(file, &size, &err));
    assert_int_equal(size, 5);
}

static void a_lock_lasts_until_the_file_is_closed(void **state) {
    AUTO_FREE char *path = path_of(state, "lock");
    struct file *first = create(path, FILE_LOCKED);
    AUTO(file) *second = NULL;
    assert_fails(disk_open(real_disk(), path, FILE_LOCKED, &second, &err), ERR_BUSY, path);
    file_close(first);
    assert_ok(disk_open(real_disk(), path, FILE_LOCKED, &second, &err));
}

static void names_are_made_listed_renamed_and_removed(void **state) {
    struct disk *disk = real_disk();
    AUTO_FREE char *dir = path_of(state, "a//b/c/");
    AUTO_FREE char *from = path_of(state, "a/b/c/from");
    AUTO_FREE char *to = path_of(state, "a/b/c/to");
    assert_ok(disk_make_dir(disk, dir, &err) && disk_make_dir(disk, dir, &err));
    file_close(create(from, 0));
    file_close(create(to, 0));
    struct stat status;
    require(stat(from, &status) == 0 && (status.st_mode & 0777) == 0600);
    assert_fails(disk_make_dir(disk, from, &err), ERR_IO, "not a directory");

    AUTO(arena) arena = {0};
    struct disk_names names = {0};
    assert_ok(disk_rename(disk, from, to, &err) && disk_sync_dir(disk, dir, &err));
    assert_ok(disk_list(disk, dir, &arena, &names, &err));
    require(names.count == 1 && strcmp(names.items[0], "to") == 0);

    struct file *file = NULL;
    assert_ok(disk_remove(disk, to, &err) && disk_remove(disk, to, &err));
    assert_fails(disk_open(disk, to, FILE_EXISTING, &file, &err), ERR_NOT_FOUND, to);
    assert_fails(disk_list(disk, to, &arena, &names, &err), ERR_NOT_FOUND, to);
    struct disk_space space;
    assert_ok(disk_space(disk, dir, &space, &err));
    require(space.total_bytes > 0 && space.free_bytes <= space.total_bytes);
}

static void a_full_disk_is_told_from_other_failures(void **state) {
    AUTO(file) *file = NULL;
    assert_ok(disk_open(real_disk(), "/dev/full", FILE_EXISTING, &file, &err));
    assert_fails(file_write(file, 0, BYTES_LITERAL("x"), &err), ERR_NO_SPACE, "/dev/full at pos 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        live_host_test(more_pieces_than_one_call_takes_are_all_written),
        live_host_test(a_paced_file_is_read_only_a_little_ahead),
        live_host_test(a_direct_write_is_seen_through_the_cache),
        live_host_test(allocation_never_shrinks_a_file),
        live_host_test(a_lock_lasts_until_the_file_is_closed),
        live_host_test(names_are_made_listed_renamed_and_removed),
        cmocka_unit_test(a_full_disk_is_told_from_other_failures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
