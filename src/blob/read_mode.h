/* What a read may wait for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct read_mode {
    bool may_block; /* If not, it fails with ERR_WOULD_BLOCK rather than wait for the disk. */

    /* If set, it never waits for the bucket: it starts a download and fails with ERR_PENDING. See
     * blob/remote.h. Otherwise the bucket counts as a slow disk. */
    struct remote_reader *reader;
};

#define READ_CACHED ((struct read_mode){.may_block = false})  /* For loops. */
#define READ_BLOCKING ((struct read_mode){.may_block = true}) /* For workers. */
