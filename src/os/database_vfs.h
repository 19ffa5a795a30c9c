/* Gives SQLite its files through a `struct disk`. Private to database.c. It has no locks and no
 * shared memory, so it serves one connection in exclusive locking mode. */
#pragma once

#include "os/disk.h"
#include "os/executor.h"

#include <sqlite3.h>

enum { DATABASE_PAGE_BYTES = 4096 };

struct database_vfs {
    sqlite3_vfs base;
    char name[32];
    struct disk *disk;
    struct executor *executor;
    struct file *main_file; /* The database's own, while SQLite has it open. */
    uint64_t main_bytes;    /* It is known to have at least these. */
    struct error failure;   /* Of the latest disk call that failed. SQLite keeps only a code. */
};

/* Registers it under `name`. It must not move. */
void database_vfs_init(struct database_vfs *vfs, struct disk *disk, struct executor *executor);
void database_vfs_deinit(struct database_vfs *vfs);

/* Syncs a file, or the directory that holds `path`. A failure halts. */
void database_vfs_sync(struct database_vfs *vfs, struct file *file);
void database_vfs_sync_parent(struct database_vfs *vfs, const char *path);
