/* The logs of a store, as partitions use them: each change is journalled, applied, and noted for
 * the next checkpoint, in one step under the log's lock. Nothing here blocks. */
#pragma once

#include "journal/journal.h"
#include "log/log_state.h"
#include "store/store.h"

struct stored_log {
    struct refcount refs;
    struct store *store;
    uint64_t id;

    struct mutex mutex;     /* RANK_PARTITION. Guards the fields up to `capture`. */
    struct log_state state; /* As accepted, which is ahead of what is durable. Gone once dropped. */
    bool is_dropped;
    bool is_away, is_leaving;    /* See partition/leadership.h. */
    struct partition *partition; /* Borrowed: the one that serves it, if any. */
    uint64_t edit_ticket;        /* Of a checkpoint that has its last edit or replacement. */
    /* Its state at the running checkpoint's cut; empty if dropped by then. */
    struct writer capture;

    UT_hash_handle hh; /* The store's mutex guards the rest. */
    struct link changed_link;
    bool owes_capture;
    bool is_claimed;
};

/* A change on its way through the journal. */
struct log_entry {
    struct journal_entry journal;
    struct stored_log *log; /* Of a bulky append. Both are borrowed until it completes. */
    struct blob_handle *blob;
    bool is_flush_due; /* Unless it bypasses the journal. */
};

/* Both give a new reference. A claim, of a recovered log, fails if there is none of that id. In a
 * cluster both make a log that is away. */
struct stored_log *stored_log_create(struct store *store);
struct stored_log *stored_log_claim(struct store *store, uint64_t id);

/* A new reference, or NULL. */
struct stored_log *stored_log_find(struct store *store, uint64_t id);

/* Like a creation, but the log is a child of `state`, which it takes. That is as by log_state_copy,
 * and no log may append to its blobs any more. */
struct stored_log *stored_log_install(struct store *store, struct log_state *state);

void stored_log_unref(struct stored_log *log);

/* `change` must pass log_state_check. `body` is what follows its head, or NULL. Fills in and
 * submits `entry`, whose `complete` the caller has set, and which cannot run before the unlock if
 * it takes the lock. */
void stored_log_change_locked(struct stored_log *log, const struct change *change,
                              struct chunk *body, struct log_entry *entry);

/* In a cluster, only a checkpoint makes edits and replacements durable. Requests one if the log
 * needs it, and returns a ticket for store_has_checkpointed. */
uint64_t stored_log_secure_edits_locked(struct stored_log *log);

void stored_log_drop_locked(struct stored_log *log);

/* A new reference to a blob with no content yet. */
struct blob_handle *store_new_blob(struct store *store);

/* Whether a client may add this much. */
MUST_USE bool store_admit(struct store *store, size_t size);

void store_count_producers(struct store *store, int64_t added_count);

struct host store_host(const struct store *store);
struct blob_table *store_blobs(const struct store *store);
