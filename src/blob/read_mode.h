/* Whether a read may wait for the disk. */
#pragma once

enum read_mode {
    READ_CACHED,   /* For loops. Fails with ERR_WOULD_BLOCK rather than wait. */
    READ_BLOCKING, /* For workers. */
};
