/* A store in a cluster. Its directory is only a cache, which each start empties. It has a stand-in
 * for every log of the cluster, and the state only of those that this broker leads. The cluster
 * brings its own journal, and takes the checkpoints. */
#pragma once

#include "store/checkpoints.h"
#include "store/store.h"

struct store_keeper {
    /* Makes the logs of store_take_changes durable without the journal. Blocks. */
    bool (*checkpoint)(struct store_keeper *keeper, struct error *err);
    /* Whether the journal is so far behind that producers should be refused. Under any lock. */
    bool (*is_stalled)(struct store_keeper *keeper);
};

struct store_sharing {
    struct store_facts facts; /* The incarnation must be one that no other broker ever has. */
    struct journal *journal;  /* It and the keeper outlive the store. */
    struct store_keeper *keeper;
};

struct log_ids {
    ARRAY_FIELDS(uint64_t);
};

/* The logs that have changed since the last call, up to the position that it returns. After a
 * failure, give them back. */
struct journal_position store_take_changes(struct store *store, struct log_ids *out);
void store_return_changes(struct store *store, const struct log_ids *ids);

bool store_has_log(struct store *store, uint64_t id); /* Led or away, and not dropped. */

/* Removes the files of the blobs that nothing refers to. Blocks. */
void store_remove_unused(struct store *store);

/* Removes all files in a folder of the cache, and makes it if need be. Blocks. */
MUST_USE bool store_clear_folder(struct disk *disk, const char *path, struct error *err);
