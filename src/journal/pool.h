/* The journal's files. They are numbered from 0, filled in any order, and reused. A list of their
 * sizes, `pool`, lets recovery tell a lost or shortened file from one that never was.
 * All of these block. One thread at a time may use a pool, apart from pool_make_spare. */
#pragma once

#include "os/host.h"

enum { POOL_FILE_COUNT_MAX = 120 }; /* So that the list fits a sector, and cannot tear. */

struct pool_file {
    uint32_t size_bytes;
    uint64_t use;  /* Of its frames, or 0. */
    bool is_stale; /* It must be wiped, at the latest before its next use. */
};

struct pool {
    struct host host;
    char *dir;
    size_t count;
    struct pool_file files[POOL_FILE_COUNT_MAX];
};

enum pool_origin { POOL_MAY_BE_NEW, POOL_MUST_EXIST };

/* Leaves each `use` 0. Release the pool even after a failure. */
MUST_USE bool pool_open(struct pool *pool, struct host host, const char *dir,
                        enum pool_origin origin, struct error *err);
void pool_deinit(struct pool *pool);

char *pool_file_path(const char *dir, size_t index);    /* To be freed. */
char *pool_path(const struct pool *pool, size_t index); /* To be freed. */
uint64_t pool_size_bytes(const struct pool *pool);

/* Adds a file at once. Its blocks are only allocated, so its first filling syncs slowly. */
MUST_USE bool pool_add_fresh(struct pool *pool, uint32_t size_bytes, struct error *err);

/* Writes a file of zeros, for pool_add_spare to add. */
MUST_USE bool pool_make_spare(const struct pool *pool, uint32_t size_bytes, struct error *err);
MUST_USE bool pool_add_spare(struct pool *pool, uint32_t size_bytes, struct error *err);

/* Overwrites all the records in a free file. */
MUST_USE bool pool_wipe(struct pool *pool, size_t index, struct error *err);
