/* A simulated file system: names, the files behind them, and which changes of names are not yet
 * durable (D2 of os/disk.h). Paths are compared as text. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "sim/content.h"

struct sim_inode {
    struct sim_content content;
    bool is_dir;
    bool is_named;
    bool is_locked;
    int open_count;
    size_t ref_count;
    struct sim_inode *copy; /* Only while the volume is copied. */
    struct link link;
};

struct sim_name {
    char *path;
    struct sim_inode *cached;  /* What a process sees, or NULL. */
    struct sim_inode *durable; /* What the disk holds, or NULL. */
    UT_hash_handle hh;
};

/* A creation has no `from`, and a removal no `to`. */
struct sim_name_change {
    struct sim_name *from, *to;
    struct sim_inode *inode;
};

struct sim_volume {
    struct sim_name *names;
    struct list inodes;
    ARRAY(struct sim_name_change) unsynced_changes;
};

struct sim_volume *sim_volume_new(void);
struct sim_volume *sim_volume_copy(struct sim_volume *volume); /* With no file open. */
void sim_volume_free(struct sim_volume *volume);

struct sim_inode *sim_volume_find(struct sim_volume *volume, const char *path); /* Or NULL. */
bool sim_volume_has_parent(struct sim_volume *volume, const char *path);
bool sim_path_is_in(const char *path, const char *dir); /* Directly. */

void sim_volume_make_dir(struct sim_volume *volume, const char *path);
struct sim_inode *sim_volume_create(struct sim_volume *volume, const char *path);
void sim_volume_move(struct sim_volume *volume, const char *from,
                     const char *to); /* NULL removes. */
void sim_volume_sync_dir(struct sim_volume *volume, const char *path);

struct sim_inode *sim_inode_ref(struct sim_inode *inode);
void sim_inode_unref(struct sim_volume *volume, struct sim_inode *inode);

/* In whole blocks, of the files that have a name or are open. */
uint64_t sim_volume_used_bytes(const struct sim_volume *volume);

/* Loses none, some or all of what was not synced. No file may be open. */
void sim_volume_cut_power(struct sim_volume *volume, struct prng *prng);
