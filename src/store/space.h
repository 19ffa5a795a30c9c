/* Keeps producers from filling the disk, so that deletions, markers, offset commits and checkpoints
 * always have room. Two things see to that. Produce is refused while less than a quarter of the
 * reserve is free. And a file holds the reserve itself, against other programs; it is given up when
 * the disk fills all the same, and made again when there is room.
 * Any thread may call, but one at a time may call space_update. */
#pragma once

#include "base/writer.h"
#include "blob/blob_table.h"
#include "os/disk.h"

#include <stdatomic.h>

struct space {
    struct disk *disk;
    const char *dir;
    char *reserve_path;
    int64_t reserve_bytes;
    atomic_bool has_reserve;
    bool is_refusing; /* As last logged. */
    /* Both count from the start of the run, so that an update loses no admission that it races. */
    atomic_int_fast64_t admitted_bytes, admitted_bytes_max;
    atomic_uint_fast64_t free_bytes, total_bytes, refusal_count;
};

/* Borrows `dir`. Admits nothing until the first update. */
void space_init(struct space *space, struct disk *disk, const char *dir, int64_t reserve_bytes);
void space_deinit(struct space *space);

/* Blocks. The tails of `blobs` have been admitted but take no space yet. `write_failure` is why the
 * store's last write failed, or ERR_NONE; while it fails, nothing is admitted. */
void space_update(struct space *space, const struct blob_table *blobs,
                  enum error_code write_failure);

/* For a producer's batch, which may overdraw, so that the allowance does run out and is seen to. */
MUST_USE bool space_admit(struct space *space, size_t size);

/* For a file that the store can do without. False unless all of it fits the allowance. */
MUST_USE bool space_take(struct space *space, size_t size);

/* Removes the reserve's file. Blocks. */
void space_give_up_reserve(struct space *space);

void space_write_metrics(struct space *space, struct writer *page);
