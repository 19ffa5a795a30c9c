/* A bounded set of open files. Any thread may call, under no lock.
 *
 * F1: A pinned file stays open. When the set is too large, the least recently used others close. */
#pragma once

#include "base/list.h"
#include "base/mutex.h"
#include "os/disk.h"

struct file_cache {
    struct disk *disk;
    size_t open_count_max;
    struct mutex mutex; /* RANK_LEAF. Guards the fields below, and those of each slot. */
    size_t open_count;
    struct list idle; /* Open and not pinned, least recently used first. */
};

/* A file's place in the cache, embedded in its owner. Zeroed is closed. */
struct file_slot {
    struct file *file;
    size_t pin_count;
    struct link link;
};

void file_cache_init(struct file_cache *cache, struct disk *disk, size_t open_count_max);
void file_cache_deinit(struct file_cache *cache);

/* Never blocks. NULL unless the file is open already. */
struct file *file_cache_pin(struct file_cache *cache, struct file_slot *slot);

/* Opens and pins the file. Blocks. */
MUST_USE bool file_cache_open(struct file_cache *cache, struct file_slot *slot, const char *path,
                              unsigned flags, struct file **out, struct error *err);

/* Never blocks. */
void file_cache_unpin(struct file_cache *cache, struct file_slot *slot);

/* Closes the file, which must not be pinned. Blocks. */
void file_cache_close(struct file_cache *cache, struct file_slot *slot);

size_t file_cache_open_count(struct file_cache *cache);
