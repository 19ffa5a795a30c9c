/* A store's life, and the jobs that run in its background. */
#include "base/logger.h"
#include "base/metrics.h"
#include "store/internal.h"
#include "store/shared.h"

enum {
    SPACE_INTERVAL_MS = 1000,
    SPACE_RECHECK_US = 100 * 1000, /* After a batch is refused. */
};

/* Logs only a change between working and failing. */
static void note_outcome(struct store *store, _Atomic enum error_code *failure, const char *work,
                         const struct error *err) {
    enum error_code before = atomic_exchange(failure, err->code);
    if (before == err->code) return;
    if (err->code == ERR_NONE) {
        logger_info("%s works again", work);
    } else {
        logger_error("%s failed, and will be tried again: %s", work, err->text);
    }
    job_request(&store->space_job);
}

static bool take_checkpoint(struct store *store, const struct store_facts *facts,
                            struct error *err) {
    const struct store_sharing *sharing = store->options.sharing;
    if (sharing == NULL) return store_checkpoint(store, facts, err);
    bool is_taken = sharing->keeper->checkpoint(sharing->keeper, err);
    store->checkpoint_count += is_taken;
    store_remove_unused(store);
    return is_taken;
}

static void run_checkpoint(void *context) {
    struct store *store = context;
    uint64_t ticket = store->checkpoint_ticket;
    struct error err;
    if (take_checkpoint(store, &store->facts, &err)) err.code = ERR_NONE;
    note_outcome(store, &store->checkpoint_failure, "the checkpoint", &err);
    if (err.code == ERR_NONE) store->checkpointed_ticket = ticket;
}

static void run_flush(void *context) {
    struct store *store = context;
    struct error err;
    if (blob_table_flush(store->blobs, &err)) err.code = ERR_NONE;
    note_outcome(store, &store->flush_failure, "writing to blobs", &err);
}

static enum error_code write_failure(struct store *store) {
    enum error_code flush = store->flush_failure;
    return flush != ERR_NONE ? flush : store->checkpoint_failure;
}

/* Also the one place where failed work is tried again. */
static void run_space(void *context) {
    struct store *store = context;
    space_update(&store->space, store->blobs, write_failure(store));
    if (store->flush_failure != ERR_NONE || budget_has_waiters(store->options.tails)) {
        job_request(&store->flush_job);
    }
    bool is_cache = store->options.sharing != NULL;
    if (is_cache) store_remove_unused(store);
    if (store->checkpoint_failure != ERR_NONE ||
        (!is_cache && blob_table_has_doomed(store->blobs))) {
        job_request(&store->checkpoint_job);
    }
}

static void init_job(struct store *store, struct job *job, void (*run)(void *context),
                     int64_t interval_ms) {
    job_init(job, &(struct job_options){
                      .executor = store->options.host.executor,
                      .clock = store->options.host.clock,
                      .place = TASK_ON_WORKER,
                      .interval_ms = interval_ms,
                      .run = run,
                      .context = store,
                  });
}

static bool explain(const char *dir, struct error *err) {
    struct error cause = *err;
    const char *fix = "";
    if (cause.code == ERR_DAMAGED) fix = ". Restore a backup, or run `varve data repair` on it";
    if (cause.code == ERR_UNSUPPORTED) fix = ". Run the release that wrote it, or a newer one";
    if (cause.code == ERR_NO_SPACE) fix = ". Free some space on its disk";
    return error_set(err, cause.code, "%sdata directory %s: %s%s",
                     cause.code == ERR_DAMAGED ? "damaged " : "", dir, cause.text, fix);
}

bool store_open(const struct store_options *options, struct store **out, struct error *err) {
    struct store *store = MEM_NEW(struct store);
    store->options = *options;
    store->options.dir = mem_strdup(options->dir);
    mutex_init(&store->mutex, RANK_STORE);
    space_init(&store->space, options->host.disk, store->options.dir, options->reserve_bytes);
    init_job(store, &store->checkpoint_job, run_checkpoint, options->checkpoint_interval_ms);
    init_job(store, &store->flush_job, run_flush, 0);
    init_job(store, &store->space_job, run_space, SPACE_INTERVAL_MS);
    AUTO_FREE char *blob_dir = mem_format("%s/blobs", options->dir);
    store->blobs = blob_table_new(&(struct blob_table_options){
        .host = options->host,
        .dir = blob_dir,
        .tails = options->tails,
        .open_files_max = options->open_files_max,
    });
    if (options->sharing != NULL ? !store_open_cache(store, err) : !store_recover(store, err)) {
        store_close(store);
        return explain(options->dir, err);
    }
    *out = store;
    return true;
}

static bool reconcile_blobs(struct store *store, struct error *err) {
    struct blob_ids unindexed = {0};
    for (const struct stored_log *log = store->logs; log != NULL; log = log->hh.next) {
        const struct extent *active = &log->state.active;
        if (active->blob != NULL && active->index_count == 0) {
            *ARRAY_PUSH(&unindexed) = active->blob->id;
        }
    }
    bool is_reconciled = blob_table_reconcile(store->blobs, &unindexed, err);
    ARRAY_DEINIT(&unindexed);
    return is_reconciled;
}

bool store_start(struct store *store, struct error *err) {
    for (struct stored_log *log = store->logs, *next = NULL; log != NULL; log = next) {
        next = log->hh.next;
        if (log->is_claimed) continue;
        LOCK_SCOPE(&log->mutex);
        stored_log_drop_locked(log);
    }
    if (!reconcile_blobs(store, err)) {
        return error_wrap(err, "%sdata directory %s", err->code == ERR_DAMAGED ? "damaged " : "",
                          store->options.dir);
    }
    space_update(&store->space, store->blobs, ERR_NONE);
    journal_start(store->journal, &store->checkpoint_job);
    bool has_replayed = store->changed.count > 0;
    job_start(&store->checkpoint_job);
    job_start(&store->space_job);
    if (has_replayed) job_request(&store->checkpoint_job);
    return true;
}

static void take_last_checkpoint(struct store *store) {
    struct store_facts facts = store->facts;
    facts.may_lose_acks = false;
    struct error err;
    if (take_checkpoint(store, &facts, &err)) return;
    logger_warn("the last checkpoint failed, so %s replays the journal: %s",
                store->options.sharing == NULL ? "the next start" : "the cluster", err.text);
}

/* A shared journal drains without the other jobs, and a checkpoint writes to it. */
static void continue_shared_stop(struct task *task) {
    struct store *store = CONTAINER_OF(task, struct store, stop_task);
    switch (store->stop_step++) {
    case 0: job_stop(&store->space_job, task); break;
    case 1: job_stop(&store->flush_job, task); break;
    case 2: job_stop(&store->checkpoint_job, task); break;
    case 3:
        take_last_checkpoint(store);
        store_sync(store, task);
        break;
    default: journal_stop(store->journal, store->stopped);
    }
}

/* The journal drains first, as it may need the other jobs for that. */
static void continue_stop(struct task *task) {
    struct store *store = CONTAINER_OF(task, struct store, stop_task);
    switch (store->stop_step++) {
    case 0: store_sync(store, task); break;
    case 1: journal_stop(store->journal, task); break;
    case 2: job_stop(&store->space_job, task); break;
    case 3: job_stop(&store->flush_job, task); break;
    case 4: job_stop(&store->checkpoint_job, task); break;
    default:
        take_last_checkpoint(store);
        executor_post(store->options.host.executor, store->stopped);
    }
}

void store_stop(struct store *store, struct task *stopped) {
    store->stopped = stopped;
    blob_table_hurry(store->blobs);
    store->stop_task = task_on(
        TASK_ON_WORKER, store->options.sharing == NULL ? continue_stop : continue_shared_stop);
    store->stop_task.run(&store->stop_task);
}

void store_close(struct store *store) {
    if (store == NULL) return;
    for (struct link *link; (link = list_pop(&store->changed)) != NULL;) {
        stored_log_unref(CONTAINER_OF(link, struct stored_log, changed_link));
    }
    struct stored_log *next = store->logs;
    HASH_CLEAR(hh, store->logs);
    while (next != NULL) {
        struct stored_log *log = next;
        next = log->hh.next;
        stored_log_unref(log);
    }
    if (store->options.sharing == NULL) journal_close(store->journal);
    blob_table_free(store->blobs);
    checkpoints_close(store->checkpoints);
    file_close(store->lock);
    job_deinit(&store->checkpoint_job);
    job_deinit(&store->flush_job);
    job_deinit(&store->space_job);
    space_deinit(&store->space);
    mutex_deinit(&store->mutex);
    bytes_free(&store->claims);
    mem_free(store->options.dir);
    mem_free(store);
}

struct wait {
    struct journal_entry entry;
    struct task *task;
};

static void complete_wait(struct journal_entry *entry, struct list *wake) {
    struct wait *wait = CONTAINER_OF(entry, struct wait, entry);
    list_append(wake, &wait->task->link);
    mem_free(wait);
}

static void submit_wait(struct store *store, enum journal_need need, struct task *task) {
    struct wait *wait = MEM_NEW(struct wait);
    *wait = (struct wait){.entry = {.need = need, .complete = complete_wait}, .task = task};
    journal_submit(store->journal, &wait->entry);
}

/* Each earlier entry has its own need, and completes first. */
void store_await(struct store *store, struct task *durable) {
    submit_wait(store, JOURNAL_WRITTEN, durable);
}

void store_sync(struct store *store, struct task *synced) {
    submit_wait(store, JOURNAL_SYNCED, synced);
}

void store_cork(struct store *store) {
    journal_cork(store->journal);
}

void store_uncork(struct store *store) {
    journal_uncork(store->journal);
}

bool store_admit(struct store *store, size_t size) {
    const struct store_sharing *sharing = store->options.sharing;
    if (sharing != NULL && sharing->keeper->is_stalled(sharing->keeper)) return false;
    if (write_failure(store) == ERR_NONE && space_admit(&store->space, size)) return true;
    job_request_at(&store->space_job, clock_now_us(store->options.host.clock) + SPACE_RECHECK_US);
    return false;
}

void store_count_producers(struct store *store, int64_t added_count) {
    store->producer_count += added_count;
}

int64_t store_producer_count(const struct store *store) {
    return store->producer_count;
}

void store_give_up_reserve(struct store *store) {
    space_give_up_reserve(&store->space);
    job_request(&store->space_job);
}

struct uuid store_cluster_id(const struct store *store) {
    return store->facts.cluster_id;
}

uint64_t store_key_seed(const struct store *store) {
    return store->facts.key_seed;
}

size_t store_log_count(struct store *store) {
    LOCK_SCOPE(&store->mutex);
    return HASH_COUNT(store->logs);
}

uint64_t store_newest_written_log(struct store *store) {
    uint64_t newest = 0;
    for (struct stored_log *log = store->logs; log != NULL; log = log->hh.next) {
        if (log->state.origin.wall_ms != 0) newest = MAX(newest, log->id);
    }
    return newest;
}

int64_t store_new_producer_id(struct store *store) {
    return (int64_t)++store->last_producer_id;
}

struct budget *store_tails(struct store *store) {
    return store->options.tails;
}

struct host store_host(const struct store *store) {
    return store->options.host;
}

struct blob_table *store_blobs(const struct store *store) {
    return store->blobs;
}

bool store_is_shared(const struct store *store) {
    return store->options.sharing != NULL;
}

struct disk_space store_disk_space(struct store *store) {
    return (struct disk_space){store->space.free_bytes, store->space.total_bytes};
}

uint64_t store_kept_bytes(struct store *store) {
    uint64_t reserve_bytes = (uint64_t)store->options.reserve_bytes;
    return reserve_bytes / 4 + (store->space.has_reserve ? 0 : reserve_bytes);
}

bool store_measure_room(struct store *store, int64_t *room_bytes, struct error *err) {
    struct disk_space measured;
    if (!disk_space(store->options.host.disk, store->options.dir, &measured, err)) return false;
    *room_bytes = (int64_t)MIN(measured.free_bytes, INT64_MAX) - store->options.reserve_bytes / 8;
    return true;
}

uint64_t store_begin_checkpoint(struct store *store) {
    uint64_t ticket = ++store->checkpoint_ticket;
    job_request(&store->checkpoint_job);
    return ticket;
}

bool store_has_checkpointed(struct store *store, uint64_t ticket) {
    return store->checkpointed_ticket >= ticket;
}

uint64_t store_begin_wipe(struct store *store) {
    return journal_begin_wipe(store->journal);
}

bool store_has_wiped(struct store *store, uint64_t ticket) {
    return journal_has_wiped(store->journal, ticket);
}

uint32_t store_incarnation(const struct store *store) {
    return store->facts.incarnation;
}

enum error_code store_checkpoint_failure(struct store *store) {
    return store->checkpoint_failure;
}

void store_write_metrics(struct store *store, struct writer *page) {
    metrics_counter(page, "varve_checkpoints_total", "Checkpoints taken.",
                    (double)store->checkpoint_count);
    metrics_gauge(page, "varve_storage_failing", "1 while checkpoints or writes to blobs fail.",
                  write_failure(store) != ERR_NONE);
    metrics_counter(page, "varve_journal_bypassed_bytes_total",
                    "Bytes of batches that were written only to their blobs.",
                    (double)store->bypassed_bytes);
    space_write_metrics(&store->space, page);
    journal_write_metrics(store->journal, page);
    blob_table_write_metrics(store->blobs, page);
}
