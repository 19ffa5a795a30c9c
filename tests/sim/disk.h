/* A disk in memory, with every fault that os/disk.h allows. It aborts on a misuse: a blocking call
 * on a loop or under a lock, or direct I/O that is not aligned. */
#pragma once

#include "os/disk.h"
#include "sim/executor.h"
#include "sim/volume.h"

/* Zeroed is a disk that works. A test may change these at any time. */
struct sim_faults {
    uint64_t capacity_bytes;   /* 0 for no limit. It may be less than what is used. */
    uint64_t failing_call;     /* The call that brings `call_count` to this fails with ERR_IO. */
    uint64_t crashing_call;    /* The process dies just before or after this call. */
    bool crash_awaits_sync;    /* Then it dies only just before the next sync of a file. */
    int failures_per_million;  /* Of all calls. */
    const char *failing_path;  /* Every call on a path that contains this fails. */
    const char *unsynced_path; /* Syncs of files whose path contains this do nothing. */
    bool spares_first_sync;    /* But the first sync of each works, which hides it better. */
    const char *unsynced_dir;  /* The same for syncs of directories. */
    bool forgets_failed_syncs; /* See sim_content_fail_sync. */
    int cache_miss_percent;    /* Of file_read_cached. sim_disk_init sets 30. */
};

struct sim_disk {
    struct disk disk;
    struct sim_faults faults;
    void (*on_crash)(struct sim_disk *disk);

    uint64_t call_count; /* Of the calls that can fail. */
    uint64_t failure_count;
    uint64_t sync_count;
    uint64_t read_bytes;
    uint64_t written_bytes;
    int open_count;
    int open_count_peak;

    struct sim_executor *executor;
    struct sim_volume *volume;
    struct prng prng;
};

void sim_disk_init(struct sim_disk *disk, struct sim_executor *executor, uint64_t seed);
void sim_disk_deinit(struct sim_disk *disk);

/* These look at the files whose path contains `fragment`, and count as no call. */
size_t sim_disk_file_count(struct sim_disk *disk, const char *fragment);
uint64_t sim_disk_file_bytes(struct sim_disk *disk, const char *fragment);
const char *sim_disk_path(struct sim_disk *disk, const char *fragment, size_t index); /* Or NULL. */

/* Inverts one byte of a file, and syncs the file. */
void sim_disk_flip_byte(struct sim_disk *disk, const char *path, uint64_t pos);
