/* Opening a data directory: the lock, the last checkpoint, the journal after it, and a new
 * incarnation. It leaves the directory so that a crash at any point changes nothing. */
#include "base/logger.h"
#include "journal/file_journal.h"
#include "store/bypass.h"
#include "store/internal.h"
#include "store/sqlite_checkpoints.h"

struct recovery {
    struct store *store;
    struct log_row_reader row_reader;
    struct journal_reader journal_reader;
    /* A log may be installed with a blob that its source has dropped by then. So the blobs that
     * have an object or a tail stay in use until the replay ends. */
    ARRAY(struct blob_handle *) held_blobs;
    bool is_new;
    bool is_flush_failing;
};

static void recovery_cleanup(struct recovery *recovery) {
    ARRAY_EACH(blob, &recovery->held_blobs) blob_handle_unref(*blob);
    ARRAY_DEINIT(&recovery->held_blobs);
}

static void hold_blob(struct recovery *recovery, uint64_t id) {
    *ARRAY_PUSH(&recovery->held_blobs) = blob_table_get(recovery->store->blobs, id);
}

bool store_lock_dir(struct store *store, struct error *err) {
    const char *dir = store->options.dir;
    struct disk *disk = store->options.host.disk;
    AUTO_FREE char *path = mem_format("%s/lock", dir);
    if (disk_make_dir(disk, dir, err) &&
        disk_open(disk, path, FILE_CREATE | FILE_LOCKED, &store->lock, err)) {
        return true;
    }
    if (err->code != ERR_BUSY) return false;
    return error_set(err, ERR_BUSY,
                     "it is locked by another broker; stop that one, or choose another directory");
}

/* Some of its files are then the old ones, and some the new. */
static bool check_no_repair(struct store *store, struct error *err) {
    AUTO_FREE char *path = mem_format("%s/" STORE_REPAIR_MARKER, store->options.dir);
    AUTO(file) *marker = NULL;
    if (!disk_open(store->options.host.disk, path, FILE_EXISTING, &marker, err)) {
        return err->code == ERR_NOT_FOUND;
    }
    return error_set(err, ERR_DAMAGED, "a repair was interrupted");
}

/* Without its checkpoints, a directory's data would look like litter. */
static bool check_empty(struct store *store, const char *name, struct error *err) {
    AUTO_FREE char *path = mem_format("%s/%s", store->options.dir, name);
    AUTO(arena) arena = {0};
    struct disk_names names;
    if (!disk_make_dir(store->options.host.disk, path, err)) return false;
    if (!disk_list(store->options.host.disk, path, &arena, &names, err)) return false;
    ARRAY_EACH(each, &names) {
        if (strcmp(*each, "lost+found") == 0) continue; /* It is a file system of its own. */
        return error_set(err, ERR_DAMAGED, "checkpoint.db is missing, but %s holds data", path);
    }
    return true;
}

static bool open_checkpoints(struct recovery *recovery, struct error *err) {
    struct store *store = recovery->store;
    struct host host = store->options.host;
    AUTO_FREE char *path = mem_format("%s/checkpoint.db", store->options.dir);
    if (sqlite_checkpoints_open(host, path, NULL, &store->checkpoints, err)) return true;
    if (err->code != ERR_NOT_FOUND) return false;
    if (!check_empty(store, "journal", err) || !check_empty(store, "blobs", err)) return false;

    struct store_facts first = {
        .cluster_id = random_uuid(host.random),
        .incarnation = 1,
        .may_lose_acks = store->options.durability == STORE_OS,
    };
    first.secret = (uint32_t)random_u64(host.random);
    first.key_seed = random_u64(host.random);
    recovery->is_new = true;
    return sqlite_checkpoints_open(host, path, &first, &store->checkpoints, err);
}

static bool read_row(struct log_row_reader *reader, struct log_row row, struct error *err) {
    struct store *store = CONTAINER_OF(reader, struct recovery, row_reader)->store;
    AUTO(log_state) state = {0};
    if (!log_state_decode(row.state, blob_table_resolver(store->blobs), &state, err)) return false;
    if (state.id != row.id || store_find_log(store, row.id) != NULL) {
        return error_set(err, ERR_DAMAGED, "its row holds log %" PRIu64, state.id);
    }
    store_add_log(store, &state);
    return true;
}

static void read_object(struct log_row_reader *reader, const struct blob_object *object) {
    struct recovery *recovery = CONTAINER_OF(reader, struct recovery, row_reader);
    hold_blob(recovery, object->blob_id);
    blob_table_load_object(recovery->store->blobs, object);
}

static void read_claims(struct log_row_reader *reader, struct bytes claims) {
    struct store *store = CONTAINER_OF(reader, struct recovery, row_reader)->store;
    bytes_free(&store->claims);
    store->claims = bytes_copy(claims);
}

/* To that blob, in this replay. */
static bool is_first_append(const struct change *change) {
    return blob_of(change->blob)->files == NULL;
}

static bool replay_change(struct recovery *recovery, const struct change *change, uint64_t seq,
                          struct error *err) {
    struct store *store = recovery->store;
    struct stored_log *log = store_find_log(store, change->log_id);
    if (log == NULL) {
        struct log_state state;
        if (!log_state_begin(change, blob_table_resolver(store->blobs), &state, err)) return false;
        log = store_add_log(store, &state);
    }
    if (seq <= log->state.applied_seq) return error_set(err, ERR_DAMAGED, "its log is newer");
    if (!log_state_check(&log->state, change, err)) return false;

    store_mark_changed(store, log);
    AUTO(chunk) *batch = NULL;
    if (change->kind == CHANGE_APPEND) {
        if (is_first_append(change)) hold_blob(recovery, change->blob->id);
        if (!bytes_is_null(change->batch)) {
            batch = chunk_copy(store->options.tails, change->batch);
        } else if (!blob_flush_data(blob_of(change->blob), err)) {
            /* The file has the tail already. It is written only to mend any damage there. */
            recovery->is_flush_failing = true;
        }
    }
    if (stored_log_apply(log, change, batch, seq) && !recovery->is_flush_failing) {
        /* On a full disk the tails stay in memory, since only a running broker can make room. */
        recovery->is_flush_failing = !blob_table_flush(store->blobs, err);
    }
    return true;
}

static bool read_record(struct journal_reader *reader, uint64_t seq, struct bytes record,
                        struct error *err) {
    struct recovery *recovery = CONTAINER_OF(reader, struct recovery, journal_reader);
    AUTO(change) change = {0};
    if (change_decode(record, blob_table_resolver(recovery->store->blobs), &change, err) &&
        replay_change(recovery, &change, seq, err)) {
        return true;
    }
    if (err->code != ERR_UNSUPPORTED) err->code = ERR_DAMAGED;
    return error_wrap(err, "record %" PRIu64, seq);
}

static bool take_space(void *context, size_t size) {
    struct store *store = context;
    return space_take(&store->space, size);
}

static void bypass(void *store, struct list *entries) {
    bypass_entries(store, entries);
}

static bool open_journal(struct recovery *recovery, uint32_t incarnation, struct error *err) {
    struct store *store = recovery->store;
    AUTO_FREE char *dir = mem_format("%s/journal", store->options.dir);
    struct file_journal_options options = {
        .host = store->options.host,
        .dir = dir,
        .size_bytes_max = (uint64_t)store->options.journal_bytes,
        .secret = store->facts.secret,
        .first_use = store_first_id(incarnation),
        .is_often_synced = store->options.durability == STORE_FSYNC,
        .position = store->facts.position,
        .reader = &recovery->journal_reader,
        .take_space = take_space,
        .bypass = bypass,
        .context = store,
    };
    return file_journal_open(&options, &store->journal, err);
}

/* Offsets that were lost may be used again, and clients notice that only by a new epoch. */
static void raise_epoch_floor(struct store *store) {
    int32_t highest = store->facts.epoch_floor;
    for (struct stored_log *log = store->logs; log != NULL; log = log->hh.next) {
        highest = MAX(highest, log_state_epoch(&log->state));
    }
    store->facts.epoch_floor = highest + 1;
    logger_warn("the last run, with durability=os, did not stop cleanly and may have lost its "
                "newest records; leader epochs rise to %" PRId32,
                store->facts.epoch_floor);
}

static bool commit_facts(struct store *store, struct error *err) {
    const struct log_rows no_rows = {0};
    const struct bucket_rows no_bucket_rows = {0};
    return checkpoints_commit(store->checkpoints, &store->facts, &no_rows, &no_bucket_rows, err);
}

static bool begin_incarnation(struct store *store, uint32_t incarnation, struct error *err) {
    if (store->facts.may_lose_acks) raise_epoch_floor(store);
    store->facts.incarnation = incarnation;
    store->facts.may_lose_acks = store->options.durability == STORE_OS;
    if (commit_facts(store, err)) return true;
    if (err->code != ERR_NO_SPACE) return false;
    space_give_up_reserve(&store->space);
    return commit_facts(store, err);
}

bool store_recover(struct store *store, struct error *err) {
    AUTO(recovery) recovery = {
        .store = store,
        .row_reader = {read_row, read_object, read_claims},
        .journal_reader.read = read_record,
    };
    if (!store_lock_dir(store, err) || !check_no_repair(store, err)) return false;
    if (!open_checkpoints(&recovery, err)) return false;
    if (!checkpoints_load(store->checkpoints, &store->facts, &recovery.row_reader, err)) {
        return false;
    }

    uint32_t incarnation = store->facts.incarnation + (recovery.is_new ? 0 : 1);
    if (incarnation > STORE_INCARNATION_MAX) {
        return error_set(err, ERR_LIMIT, "it has been opened %d times", STORE_INCARNATION_MAX);
    }
    if (!open_journal(&recovery, incarnation, err)) return false;
    if (!recovery.is_new && !begin_incarnation(store, incarnation, err)) return false;

    store->last_storage_id = store->last_producer_id = store_first_id(incarnation);
    for (struct stored_log *log = store->logs; log != NULL; log = log->hh.next) {
        log_state_raise_epoch(&log->state, store->facts.epoch_floor);
    }
    return true;
}
