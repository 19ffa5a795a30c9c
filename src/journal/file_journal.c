/* The queue, the job that commits it, and the choice of files. */
#include "journal/file_journal.h"

#include "base/logger.h"
#include "journal/frame_writer.h"
#include "journal/pacer.h"
#include "journal/replay.h"

enum {
    FILE_BYTES_MIN = 64 * 1024,
    FILE_BYTES_MAX = 1024 * 1024 * 1024,
    FILE_COUNT_MIN = 2,
    RETRY_US = 250 * 1000,
};

enum spare_state { SPARE_NONE, SPARE_BEING_MADE, SPARE_READY };

struct file_journal {
    struct journal journal;
    struct host host;
    uint64_t size_bytes_max;
    uint32_t file_bytes; /* Of new files. */
    unsigned file_flags;
    bool (*take_space)(void *context, size_t size);
    void (*bypass)(void *context, struct list *entries);
    void *context;
    struct job *checkpoint;
    struct job commit_job, spare_job;
    struct task stop_step;
    struct task *stopped;

    struct pool pool; /* The commit job's, as are the next five. */
    struct pacer pacer;
    struct frame_writer writer;
    uint64_t spare_asked_use;
    bool is_failing;
    uint64_t wiping_ticket;

    atomic_uint_fast64_t commit_count, wait_count, pool_bytes;
    atomic_uint_fast64_t wipe_ticket, wiped_ticket; /* The last one given, and done. */

    struct mutex mutex; /* RANK_JOURNAL. Guards the fields below. */
    struct list queue;
    struct arrivals arrivals; /* Of the records in the queue, up to `counted_seq`. */
    uint64_t counted_seq;
    size_t cork_count;
    bool is_corked_addition;
    bool is_busy; /* The commit job will look at the queue again without being asked. */
    struct journal_position position;
    uint64_t live_use; /* Files of lower uses are free. */
    enum spare_state spare;
};

static struct file_journal *self(struct journal *journal) {
    return CONTAINER_OF(journal, struct file_journal, journal);
}

static uint64_t lowest_live_use(struct file_journal *journal) {
    LOCK_SCOPE(&journal->mutex);
    return MAX(journal->live_use, 1);
}

/* A file that is free, or the count; and the size of those that are not. */
static size_t find_free(struct file_journal *journal, uint64_t *live_bytes) {
    uint64_t live_use = lowest_live_use(journal);
    const struct pool *pool = &journal->pool;
    size_t found = pool->count;
    *live_bytes = 0;
    for (size_t i = pool->count; i-- > 0;) {
        if (pool->files[i].use < live_use) {
            found = i;
        } else {
            *live_bytes += pool->files[i].size_bytes;
        }
    }
    return found;
}

/* Takes the space for one more file, if the pool may have `more_count` more. */
static bool claim_room(const struct file_journal *journal, size_t more_count) {
    size_t count = journal->pool.count + more_count;
    uint64_t size_bytes = pool_size_bytes(&journal->pool) + more_count * journal->file_bytes;
    bool is_needed = count <= FILE_COUNT_MIN;
    if (!is_needed && (count > POOL_FILE_COUNT_MAX || size_bytes > journal->size_bytes_max)) {
        return false;
    }
    return journal->take_space(journal->context, journal->file_bytes) || is_needed;
}

/* Does nothing, and succeeds, if the pool may not grow. */
static bool grow_pool(struct file_journal *journal, struct error *err) {
    mutex_lock(&journal->mutex);
    enum spare_state spare = journal->spare;
    if (spare == SPARE_READY) journal->spare = SPARE_NONE;
    mutex_unlock(&journal->mutex);
    if (spare == SPARE_READY) return pool_add_spare(&journal->pool, journal->file_bytes, err);
    return !claim_room(journal, spare == SPARE_BEING_MADE ? 2 : 1) ||
           pool_add_fresh(&journal->pool, journal->file_bytes, err);
}

/* Leaves the writer without a file, and succeeds, if the journal is full. */
static bool try_next_file(struct file_journal *journal, struct error *err) {
    struct pool *pool = &journal->pool;
    uint64_t live_bytes = 0;
    size_t index = find_free(journal, &live_bytes);
    if (live_bytes >= journal->size_bytes_max / 2) job_request(journal->checkpoint);
    if (index == pool->count && !grow_pool(journal, err)) return false;
    journal->pool_bytes = pool_size_bytes(pool);
    if (index == pool->count) return true;
    if (pool->files[index].is_stale && !pool_wipe(pool, index, err)) return false;

    AUTO_FREE char *path = pool_path(pool, index);
    struct file *file = NULL;
    if (!disk_open(journal->host.disk, path, journal->file_flags, &file, err)) return false;
    pool->files[index].use = journal->writer.use;
    frame_writer_begin_file(&journal->writer, file, pool->files[index].size_bytes);
    return true;
}

static bool next_file(struct file_journal *journal) {
    struct error err;
    bool was_failing = journal->is_failing;
    journal->is_failing = !try_next_file(journal, &err);
    if (journal->writer.file != NULL) return true;
    if (journal->is_failing) {
        if (!was_failing) logger_error("writes wait, as the journal has no file: %s", err.text);
        job_request_at(&journal->commit_job, clock_now_us(journal->host.clock) + RETRY_US);
    }
    journal->wait_count++;
    job_request(journal->checkpoint);
    return false;
}

/* Once for each file, when it is half full, if the pool will have to grow. */
static void ask_for_spare(struct file_journal *journal) {
    const struct frame_writer *writer = &journal->writer;
    if (writer->pos <= writer->file_bytes / 2 || journal->spare_asked_use == writer->use) return;
    journal->spare_asked_use = writer->use;
    uint64_t live_bytes = 0;
    if (find_free(journal, &live_bytes) < journal->pool.count) return;
    mutex_lock(&journal->mutex);
    bool has_spare = journal->spare != SPARE_NONE;
    mutex_unlock(&journal->mutex);
    if (has_spare || !claim_room(journal, 1)) return;
    LOCK_SCOPE(&journal->mutex);
    journal->spare = SPARE_BEING_MADE;
    job_request(&journal->spare_job);
}

static void make_spare(void *context) {
    struct file_journal *journal = context;
    struct error err;
    bool is_made = pool_make_spare(&journal->pool, journal->file_bytes, &err);
    if (!is_made) logger_warn("cannot prepare a journal file: %s", err.text);
    LOCK_SCOPE(&journal->mutex);
    journal->spare = is_made ? SPARE_READY : SPARE_NONE;
    if (journal->is_busy) job_request(&journal->commit_job);
}

static void record_position_locked(struct file_journal *journal) {
    journal->position.use = journal->writer.use;
    journal->position.pos = journal->writer.pos;
    journal->position.frame_count = journal->writer.frame_count;
}

static void record_position(struct file_journal *journal) {
    LOCK_SCOPE(&journal->mutex);
    record_position_locked(journal);
}

/* A wait that came just after its record was taken must not sit out the next commit too. */
static void take_late_waits_locked(struct file_journal *journal) {
    if (journal->writer.unwritten.count > 0) return;
    LIST_EACH(link, &journal->queue) {
        const struct journal_entry *entry = CONTAINER_OF(link, struct journal_entry, link);
        if (entry->head_bytes > 0 || entry->need == JOURNAL_SYNCED) break;
        list_remove(&journal->queue, link);
        list_append(&journal->writer.written, link);
    }
}

static void commit(struct file_journal *journal) {
    if (journal->bypass != NULL) journal->bypass(journal->context, &journal->writer.unwritten);
    frame_writer_commit(&journal->writer);
    mutex_lock(&journal->mutex);
    record_position_locked(journal);
    take_late_waits_locked(journal);
    mutex_unlock(&journal->mutex);

    struct list wake = {0};
    for (struct link *link; (link = list_pop(&journal->writer.written)) != NULL;) {
        struct journal_entry *entry = CONTAINER_OF(link, struct journal_entry, link);
        entry->complete(entry, &wake);
    }
    executor_post_all(journal->host.executor, &wake);
    journal->commit_count++;
}

/* False, and no longer busy, if there is nothing to write. */
static bool take_queue(struct file_journal *journal, struct arrivals *arrivals) {
    LOCK_SCOPE(&journal->mutex);
    *arrivals = TAKE(journal->arrivals);
    for (struct link *link; (link = list_pop(&journal->queue)) != NULL;) {
        list_append(&journal->writer.unwritten, link);
    }
    journal->is_busy = journal->writer.unwritten.count > 0;
    return journal->is_busy;
}

static bool needs_file(const struct frame_writer *writer) {
    if (writer->file != NULL) return false;
    return CONTAINER_OF(writer->unwritten.first, struct journal_entry, link)->head_bytes > 0;
}

/* Wipes at most one file, so that commits go on between. True if another may be ready to wipe. */
static bool advance_wipe(struct file_journal *journal) {
    struct pool *pool = &journal->pool;
    uint64_t ticket = journal->wipe_ticket;
    if (ticket == journal->wiped_ticket) return false;
    if (ticket != journal->wiping_ticket) {
        journal->wiping_ticket = ticket;
        frame_writer_end_file(&journal->writer);
        record_position(journal);
        for (size_t i = 0; i < pool->count; i++) pool->files[i].is_stale = true;
        job_request(journal->checkpoint);
    }
    uint64_t live_use = lowest_live_use(journal);
    bool is_done = true;
    for (size_t i = 0; i < pool->count; i++) {
        if (!pool->files[i].is_stale) continue;
        is_done = false;
        if (pool->files[i].use >= live_use) continue;
        struct error err;
        if (pool_wipe(pool, i, &err)) return true;
        logger_warn("cannot wipe the journal yet: %s", err.text);
        job_request_at(&journal->commit_job, clock_now_us(journal->host.clock) + RETRY_US);
        return false;
    }
    if (is_done) journal->wiped_ticket = ticket;
    return false;
}

static void run_commits(void *context) {
    struct file_journal *journal = context;
    struct clock *clock = journal->host.clock;
    for (struct arrivals arrivals; take_queue(journal, &arrivals);) {
        if (needs_file(&journal->writer) && !next_file(journal)) return;
        int64_t next_us = pacer_note_commit(&journal->pacer, arrivals, clock_now_us(clock));
        commit(journal);
        ask_for_spare(journal);
        advance_wipe(journal);
        int64_t rest_us = next_us - clock_now_us(clock);
        if (rest_us > 0 && journal->writer.unwritten.count == 0) clock_sleep_us(clock, rest_us);
    }
    if (advance_wipe(journal)) job_request(&journal->commit_job);
}

static void wake_locked(struct file_journal *journal) {
    if (journal->counted_seq != journal->position.seq) {
        journal->counted_seq = journal->position.seq;
        journal->arrivals.count++;
        journal->arrivals.last_us = clock_now_us(journal->host.clock);
    }
    journal->is_corked_addition = false;
    if (journal->is_busy) return;
    journal->is_busy = true;
    job_request(&journal->commit_job);
}

static uint64_t submit(struct journal *base, struct journal_entry *entry) {
    struct file_journal *journal = self(base);
    LOCK_SCOPE(&journal->mutex);
    entry->seq = entry->head_bytes > 0 ? ++journal->position.seq : journal->position.seq;
    list_append(&journal->queue, &entry->link);
    journal->arrivals.size_bytes += entry->body_bytes;
    journal->is_corked_addition = true;
    if (journal->cork_count == 0) wake_locked(journal);
    return entry->seq;
}

static void cork(struct journal *base) {
    LOCK_SCOPE(&self(base)->mutex);
    self(base)->cork_count++;
}

static void uncork(struct journal *base) {
    struct file_journal *journal = self(base);
    LOCK_SCOPE(&journal->mutex);
    CHECK(journal->cork_count > 0);
    journal->cork_count--;
    if (journal->is_corked_addition) wake_locked(journal);
}

static void start(struct journal *base, struct job *checkpoint) {
    self(base)->checkpoint = checkpoint;
}

static struct journal_position position(struct journal *base) {
    LOCK_SCOPE(&self(base)->mutex);
    return self(base)->position;
}

static void release(struct journal *base, struct journal_position covered) {
    struct file_journal *journal = self(base);
    LOCK_SCOPE(&journal->mutex);
    journal->live_use = covered.use;
    bool is_wiping = journal->wipe_ticket != journal->wiped_ticket;
    if (journal->is_busy || is_wiping) job_request(&journal->commit_job);
}

static uint64_t begin_wipe(struct journal *base) {
    uint64_t ticket = ++self(base)->wipe_ticket;
    job_request(&self(base)->commit_job);
    return ticket;
}

static bool has_wiped(struct journal *base, uint64_t ticket) {
    return self(base)->wiped_ticket >= ticket;
}

static void finish_stop(struct task *task) {
    struct file_journal *journal = CONTAINER_OF(task, struct file_journal, stop_step);
    frame_writer_end_file(&journal->writer);
    record_position(journal);
    executor_post(journal->host.executor, journal->stopped);
}

static void stop_spare_job(struct task *task) {
    struct file_journal *journal = CONTAINER_OF(task, struct file_journal, stop_step);
    journal->stop_step = task_on(TASK_ON_WORKER, finish_stop);
    job_stop(&journal->spare_job, &journal->stop_step);
}

static void stop(struct journal *base, struct task *stopped) {
    struct file_journal *journal = self(base);
    journal->stopped = stopped;
    journal->stop_step = task_on(TASK_ON_WORKER, stop_spare_job);
    job_stop(&journal->commit_job, &journal->stop_step);
}

static void close_journal(struct journal *base) {
    struct file_journal *journal = self(base);
    CHECK(journal->queue.count == 0);
    frame_writer_deinit(&journal->writer);
    pool_deinit(&journal->pool);
    job_deinit(&journal->commit_job);
    job_deinit(&journal->spare_job);
    mutex_deinit(&journal->mutex);
    mem_free(journal);
}

static void write_metrics(struct journal *base, struct writer *page) {
    struct file_journal *journal = self(base);
    metrics_counter(page, "varve_journal_commits_total", "Groups of changes committed.",
                    (double)journal->commit_count);
    metrics_counter(page, "varve_journal_written_bytes_total", "Bytes written to the journal.",
                    (double)journal->writer.written_bytes);
    metrics_counter(page, "varve_journal_waits_total", "Times that writes waited for a free file.",
                    (double)journal->wait_count);
    metrics_gauge(page, "varve_journal_size_bytes", "The size of the journal's files.",
                  (double)journal->pool_bytes);
    const char *name = "varve_journal_sync_duration_seconds";
    metrics_describe(page, name, METRIC_HISTOGRAM, "How long syncs of the journal took.");
    metrics_histogram(page, name, METRIC_NO_LABELS, &journal->writer.sync_durations);
}

static const struct journal_functions FUNCTIONS = {
    .start = start,
    .submit = submit,
    .cork = cork,
    .uncork = uncork,
    .position = position,
    .release = release,
    .begin_wipe = begin_wipe,
    .has_wiped = has_wiped,
    .stop = stop,
    .close = close_journal,
    .write_metrics = write_metrics,
};

static struct file_journal *journal_new(const struct file_journal_options *options) {
    struct file_journal *journal = MEM_NEW(struct file_journal);
    journal->journal.functions = &FUNCTIONS;
    journal->host = journal->writer.host = options->host;
    journal->size_bytes_max = options->size_bytes_max;
    uint64_t file_bytes = MIN(MAX(options->size_bytes_max / 16, FILE_BYTES_MIN), FILE_BYTES_MAX);
    journal->file_bytes = (uint32_t)(file_bytes - file_bytes % DISK_BLOCK_BYTES);
    journal->file_flags = options->is_often_synced ? FILE_DIRECT : FILE_EXISTING;
    journal->take_space = options->take_space;
    journal->bypass = options->bypass;
    journal->context = options->context;
    journal->writer.secret = options->secret;
    journal->writer.use = options->first_use;
    journal->position = options->position;
    journal->live_use = options->position.use;
    mutex_init(&journal->mutex, RANK_JOURNAL);

    struct job_options job = {
        .executor = options->host.executor,
        .clock = options->host.clock,
        .place = TASK_ON_WORKER,
        .run = run_commits,
        .context = journal,
    };
    job_init(&journal->commit_job, &job);
    job.run = make_spare;
    job_init(&journal->spare_job, &job);
    return journal;
}

bool file_journal_open(const struct file_journal_options *options, struct journal **out,
                       struct error *err) {
    struct file_journal *journal = journal_new(options);
    enum pool_origin origin = options->position.frame_count > 0 ? POOL_MUST_EXIST : POOL_MAY_BE_NEW;
    if (!pool_open(&journal->pool, options->host, options->dir, origin, err) ||
        !journal_replay(&journal->pool, options->secret, options->reader, &journal->position,
                        err)) {
        close_journal(&journal->journal);
        return false;
    }
    for (size_t i = 0; i < journal->pool.count; i++) {
        if (journal->pool.files[i].use < options->first_use) continue;
        close_journal(&journal->journal);
        return error_set(err, ERR_DAMAGED, "%s is newer than the checkpoint", options->dir);
    }
    journal->writer.frame_count = journal->writer.synced_count = journal->position.frame_count;
    journal->pool_bytes = pool_size_bytes(&journal->pool);
    record_position(journal);
    *out = &journal->journal;
    return true;
}
