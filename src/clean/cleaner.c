#include "clean/cleaner.h"

#include "base/logger.h"
#include "base/map.h"
#include "base/metrics.h"
#include "clean/plan.h"
#include "clean/round.h"
#include "clean/workspace.h"
#include "os/job.h"
#include "partition/leadership.h"

#include <stdio.h>

enum {
    LOOK_INTERVAL_MS_MIN = 10,
    RETRY_MS_MIN = 1000,
    RETRY_MS_MAX = 15 * 60 * 1000,
    SMALL_LOG_BYTES_MAX = 256 * MIB,
};

enum { LANE_MAIN, LANE_SIDE, LANE_COUNT };

/* A log that waits for a round, is in one, or failed its last. */
struct candidate {
    UT_hash_handle hh;
    uint64_t id; /* Of the log. It and the next three never change. */
    struct uuid topic_id;
    char *topic_name;
    int32_t index;

    struct link link; /* In the queue. */
    bool is_running;
    uint64_t look_number; /* Of the last look that found it due. */
    struct compaction_plan plan;
    size_t extent_count_max; /* While it tries a shorter range, for lack of disk space. */
    char *failure;
    int64_t retry_ms, retry_due_ms;
};

struct lane {
    struct cleaner *cleaner;
    struct task task;
    struct candidate *candidate; /* Until the round's edits are durable. */
    struct round_progress progress;
    struct round round; /* The lane's task alone uses the rest. */
    struct error outcome;
    bool is_finished;
};

struct cleaner {
    struct cleaner_options options;
    struct job look_job;
    struct task look_job_stopped;
    struct pace_totals totals;
    atomic_bool is_stopping;
    atomic_uint_fast64_t round_count, failure_count, dirty_bytes;

    struct mutex mutex; /* RANK_LEAF. Guards the fields below, the lanes and the candidates. */
    struct candidate *candidates;
    struct list queue;
    uint64_t look_number;
    struct lane lanes[LANE_COUNT];
    bool has_look_job_stopped;
    struct task *stopped;
};

static uint64_t size_of(const struct candidate *candidate) {
    return candidate->plan.clean_bytes + candidate->plan.dirty_bytes;
}

static void forget_locked(struct cleaner *cleaner, struct candidate *candidate) {
    if (candidate->link.is_listed) list_remove(&cleaner->queue, &candidate->link);
    HASH_DEL(cleaner->candidates, candidate);
    mem_free(candidate->topic_name);
    mem_free(candidate->failure);
    mem_free(candidate);
}

static struct candidate *next_for_locked(struct cleaner *cleaner, const struct lane *lane) {
    const struct candidate *running = cleaner->lanes[LANE_MAIN].candidate;
    uint64_t size_max = UINT64_MAX;
    if (lane != &cleaner->lanes[LANE_MAIN]) {
        if (running == NULL) return NULL;
        size_max = MIN(size_of(running) / 4, SMALL_LOG_BYTES_MAX);
    }
    LIST_EACH(link, &cleaner->queue) {
        struct candidate *candidate = CONTAINER_OF(link, struct candidate, link);
        if (size_of(candidate) <= size_max) return candidate;
    }
    return NULL;
}

/* Gives each idle lane its next log. */
static void dispatch_locked(struct cleaner *cleaner) {
    for (size_t i = 0; i < LANE_COUNT && !cleaner->is_stopping; i++) {
        struct lane *lane = &cleaner->lanes[i];
        if (lane->candidate != NULL) continue;
        lane->candidate = next_for_locked(cleaner, lane);
        if (lane->candidate == NULL) continue;
        list_remove(&cleaner->queue, &lane->candidate->link);
        lane->candidate->is_running = true;
        lane->progress.done_bytes = 0;
        executor_post(cleaner->options.host->executor, &lane->task);
    }
}

/* Nothing may touch the cleaner once `stopped` is posted. */
static void unlock_and_report_stop(struct cleaner *cleaner) {
    struct executor *executor = cleaner->options.host->executor;
    bool is_done = cleaner->has_look_job_stopped;
    for (size_t i = 0; i < LANE_COUNT; i++) is_done &= cleaner->lanes[i].candidate == NULL;
    struct task *stopped = is_done ? TAKE(cleaner->stopped) : NULL;
    mutex_unlock(&cleaner->mutex);
    if (stopped != NULL) executor_post(executor, stopped);
}

static void back_off_locked(struct cleaner *cleaner, struct candidate *candidate,
                            const char *failure) {
    int64_t least_ms = MAX(cleaner->options.settings->cleaner_backoff_ms, RETRY_MS_MIN);
    candidate->retry_ms = MAX(MIN(2 * candidate->retry_ms, RETRY_MS_MAX), least_ms);
    candidate->retry_due_ms = clock_now_ms(cleaner->options.host->clock) + candidate->retry_ms;
    mem_free(candidate->failure);
    candidate->failure = mem_strdup(failure);
    cleaner->failure_count++;
}

static size_t shorter_count(const struct round *round) {
    return MIN(round->indexed_count, round->extent_count * 3 / 4);
}

/* Without room to work on all of a log, ever shorter ranges are tried. If one frees space, the
 * whole gets another turn. Turns a round that has come to the end of this into a failure. */
static bool must_try_again(struct lane *lane) {
    const struct round *round = &lane->round;
    if (lane->outcome.code == ERR_NO_SPACE) return shorter_count(round) > 0;
    if (lane->outcome.code != ERR_NONE || !round->is_cut_short) return false;
    return round->freed_bytes > 0 ||
           error_set(&lane->outcome, ERR_NO_SPACE, "the disk has too little room to work in");
}

static bool is_failure(enum error_code code) {
    return code != ERR_NONE && code != ERR_CONFLICT && code != ERR_STOPPING;
}

static void run_round(struct task *task);

static void end_round(struct task *task) {
    struct lane *lane = CONTAINER_OF(task, struct lane, task);
    struct cleaner *cleaner = lane->cleaner;
    struct candidate *candidate = lane->candidate;
    cleaner->round_count += TAKE(lane->is_finished);
    bool tries_again = must_try_again(lane);
    bool has_failed = !tries_again && is_failure(lane->outcome.code);
    if (has_failed) {
        logger_error("compaction of %s-%" PRId32 " has stopped, and will be tried again: %s",
                     candidate->topic_name, candidate->index, lane->outcome.text);
    }
    mutex_lock(&cleaner->mutex);
    candidate->is_running = false;
    candidate->extent_count_max = 0;
    if (lane->round.freed_bytes > 0) candidate->retry_ms = 0;
    if (tries_again) {
        bool is_short = lane->outcome.code == ERR_NO_SPACE;
        if (is_short) candidate->extent_count_max = shorter_count(&lane->round);
        list_append(&cleaner->queue, &candidate->link);
    } else if (has_failed) {
        back_off_locked(cleaner, candidate, lane->outcome.text);
    } else {
        forget_locked(cleaner, candidate);
    }
    lane->candidate = NULL;
    lane->task.run = run_round;
    dispatch_locked(cleaner);
    unlock_and_report_stop(cleaner);
}

static bool is_compacted(const struct topic *topic) {
    return topic != NULL && (topic->config.cleanup_policy & CLEANUP_COMPACT) != 0;
}

/* Whoever turns compaction off, or asks for a longer lag, expects to lose no more records. */
static bool is_cancelled(void *context) {
    const struct lane *lane = context;
    if (lane->cleaner->is_stopping || !round_can_succeed(&lane->round)) return true;
    AUTO(topic) *topic = topics_find_id(lane->cleaner->options.topics, lane->candidate->topic_id);
    return !is_compacted(topic) ||
           topic->config.min_compaction_lag_ms > lane->round.config.min_compaction_lag_ms;
}

static struct compaction_plan plan_of(struct cleaner *cleaner, const struct topic *topic,
                                      int32_t index) {
    AUTO(view) view = partition_view(topic->partitions[index]);
    if (view.bounds.is_away) return (struct compaction_plan){0};
    return compaction_plan(&view, &topic->config, clock_wall_ms(cleaner->options.host->clock));
}

static void compact(struct lane *lane) {
    struct cleaner *cleaner = lane->cleaner;
    const struct candidate *candidate = lane->candidate;
    AUTO(topic) *topic = topics_find_id(cleaner->options.topics, candidate->topic_id);
    if (!is_compacted(topic) || !plan_of(cleaner, topic, candidate->index).is_due ||
        partition_compaction_is_held(topic->partitions[candidate->index])) {
        return;
    }
    bool is_main = lane == &cleaner->lanes[LANE_MAIN];
    lane->round = (struct round){
        .partition = topic->partitions[candidate->index],
        .config = topic->config,
        .memory_bytes =
            is_main ? cleaner->options.settings->cleaner_memory_bytes : WORKSPACE_BYTES_MIN,
        .spare_file_count = is_main ? cleaner->options.spare_file_count : 0,
        .extent_count_max = candidate->extent_count_max,
        .pace = {cleaner->options.store, &cleaner->totals, is_cancelled, lane},
        .progress = &lane->progress,
    };
    int64_t start_ms = clock_now_ms(cleaner->options.host->clock);
    struct error err;
    if (!round_run(&lane->round, &err)) {
        if (partition_presence(lane->round.partition) == PRESENCE_LED) lane->outcome = err;
        return;
    }
    logger_debug("compacted %s-%" PRId32 " in %" PRId64 " ms: removed %" PRIu64
                 " records and %" PRId64 " bytes",
                 topic->name, candidate->index,
                 clock_now_ms(cleaner->options.host->clock) - start_ms, lane->round.removed_count,
                 lane->round.freed_bytes);
    lane->is_finished = true;
}

static void run_round(struct task *task) {
    struct lane *lane = CONTAINER_OF(task, struct lane, task);
    lane->round = (struct round){0};
    lane->outcome.code = ERR_NONE;
    compact(lane);
    lane->task.run = end_round;
    store_await(lane->cleaner->options.store, &lane->task);
}

static void note_due(struct cleaner *cleaner, const struct topic *topic, int32_t index,
                     struct compaction_plan plan) {
    uint64_t id = partition_log_id(topic->partitions[index]);
    int64_t now_ms = clock_now_ms(cleaner->options.host->clock);
    LOCK_SCOPE(&cleaner->mutex);
    struct candidate *candidate = NULL;
    MAP_FIND(cleaner->candidates, &id, candidate);
    if (candidate == NULL) {
        candidate = MEM_NEW(struct candidate);
        *candidate = (struct candidate){
            .id = id, .topic_id = topic->id, .topic_name = mem_strdup(topic->name), .index = index};
        MAP_ADD(cleaner->candidates, id, candidate);
    }
    candidate->look_number = cleaner->look_number;
    candidate->plan = plan;
    if (!candidate->is_running && !candidate->link.is_listed && now_ms >= candidate->retry_due_ms) {
        list_append(&cleaner->queue, &candidate->link);
    }
}

static void end_look(struct cleaner *cleaner) {
    LOCK_SCOPE(&cleaner->mutex);
    MAP_EACH(each, cleaner->candidates) {
        if (!each->is_running && each->look_number != cleaner->look_number) {
            forget_locked(cleaner, each);
        }
    }
    cleaner->look_number++;
    dispatch_locked(cleaner);
}

static void look(void *context) {
    struct cleaner *cleaner = context;
    AUTO(topic_list) topics = topics_list(cleaner->options.topics);
    int64_t wall_ms = clock_wall_ms(cleaner->options.host->clock);
    uint64_t dirty_bytes = 0;
    ARRAY_EACH(each, &topics) {
        const struct topic *topic = *each;
        for (int32_t index = 0; is_compacted(topic) && index < topic->partition_count; index++) {
            /* No append may come to end a quiet log's blob. The next look sees the effect. */
            partition_roll(topic->partitions[index], wall_ms - topic_roll_ms(&topic->config));
            struct compaction_plan plan = plan_of(cleaner, topic, index);
            dirty_bytes += plan.dirty_bytes;
            if (plan.is_due) note_due(cleaner, topic, index, plan);
        }
    }
    cleaner->dirty_bytes = dirty_bytes;
    end_look(cleaner);
}

struct cleaner *cleaner_start(const struct cleaner_options *options) {
    struct cleaner *cleaner = MEM_NEW(struct cleaner);
    const struct broker_settings *settings = options->settings;
    cleaner->options = *options;
    cleaner->totals.bytes_per_second_max = settings->cleaner_bytes_per_second_max;
    mutex_init(&cleaner->mutex, RANK_LEAF);
    for (size_t i = 0; i < LANE_COUNT; i++) {
        cleaner->lanes[i].cleaner = cleaner;
        /* Urgent only so that it takes no worker from the reads that clients wait for. */
        cleaner->lanes[i].task = (struct task){run_round, TASK_ON_WORKER, .is_urgent = true};
    }
    job_init(&cleaner->look_job,
             &(struct job_options){
                 .executor = options->host->executor,
                 .clock = options->host->clock,
                 .place = TASK_ON_WORKER,
                 .interval_ms = MAX(settings->cleaner_backoff_ms, LOOK_INTERVAL_MS_MIN),
                 .run = look,
                 .context = cleaner,
             });
    if (settings->is_cleaner_enabled) job_start(&cleaner->look_job);
    return cleaner;
}

static void note_look_job_stopped(struct task *task) {
    struct cleaner *cleaner = CONTAINER_OF(task, struct cleaner, look_job_stopped);
    mutex_lock(&cleaner->mutex);
    cleaner->has_look_job_stopped = true;
    unlock_and_report_stop(cleaner);
}

void cleaner_stop(struct cleaner *cleaner, struct task *stopped) {
    cleaner->stopped = stopped;
    cleaner->is_stopping = true;
    cleaner->look_job_stopped = task_on(0, note_look_job_stopped);
    job_stop(&cleaner->look_job, &cleaner->look_job_stopped);
}

void cleaner_free(struct cleaner *cleaner) {
    if (cleaner == NULL) return;
    MAP_EACH(each, cleaner->candidates) forget_locked(cleaner, each);
    job_deinit(&cleaner->look_job);
    mutex_deinit(&cleaner->mutex);
    mem_free(cleaner);
}

static void sample_log(struct writer *page, const char *name, const struct candidate *candidate,
                       const char *failure, double value) {
    char index[16];
    snprintf(index, sizeof index, "%" PRId32, candidate->index);
    struct metric_label labels[] = {{"topic", bytes_of(candidate->topic_name)},
                                    {"partition", bytes_of(index)},
                                    {"error", bytes_of(failure)}};
    metrics_sample(page, name, (struct metric_labels){labels, failure == NULL ? 2 : 3}, value);
}

static void write_log_metrics(struct cleaner *cleaner, struct writer *page) {
    LOCK_SCOPE(&cleaner->mutex);
    metrics_gauge(page, "varve_compaction_due_logs", "Logs that wait for a round, or are in one.",
                  HASH_COUNT(cleaner->candidates));
    const char *name = "varve_compaction_backlog_bytes";
    metrics_describe(page, name, METRIC_GAUGE, "The dirty bytes of each log that is due.");
    MAP_EACH(each, cleaner->candidates) {
        sample_log(page, name, each, NULL, (double)each->plan.dirty_bytes);
    }
    name = "varve_compaction_progress_ratio";
    metrics_describe(page, name, METRIC_GAUGE, "How far each running round has come, from 0 to 1.");
    for (size_t i = 0; i < LANE_COUNT; i++) {
        const struct lane *lane = &cleaner->lanes[i];
        if (lane->candidate == NULL) continue;
        double total_bytes = (double)lane->progress.total_bytes;
        double ratio = (double)lane->progress.done_bytes / MAX(total_bytes, 1);
        sample_log(page, name, lane->candidate, NULL, ratio);
    }
    name = "varve_compaction_error";
    metrics_describe(page, name, METRIC_GAUGE, "1 for each log whose last round failed.");
    MAP_EACH(each, cleaner->candidates) {
        if (each->failure != NULL) sample_log(page, name, each, each->failure, 1);
    }
}

static void write_traffic(struct writer *page, const char *name, const char *help,
                          uint64_t data_bytes, uint64_t index_bytes) {
    metrics_describe(page, name, METRIC_COUNTER, help);
    metrics_sample(page, name, METRIC_LABEL("kind", "data"), (double)data_bytes);
    metrics_sample(page, name, METRIC_LABEL("kind", "index"), (double)index_bytes);
}

void cleaner_write_metrics(struct cleaner *cleaner, struct writer *page) {
    const struct pace_totals *totals = &cleaner->totals;
    metrics_counter(page, "varve_compaction_rounds_total", "Rounds of compaction that finished.",
                    (double)cleaner->round_count);
    metrics_counter(page, "varve_compaction_failures_total", "Rounds that failed.",
                    (double)cleaner->failure_count);
    metrics_counter(page, "varve_compaction_removed_records_total", "Records that rounds removed.",
                    (double)totals->removed_record_count);
    metrics_counter(page, "varve_compaction_rebuilt_indexes_total",
                    "Key indexes that were found damaged.", (double)totals->rebuilt_index_count);
    write_traffic(page, "varve_compaction_read_bytes_total",
                  "Bytes that rounds read: record data, or key indexes and scratch files.",
                  totals->bytes[TRAFFIC_DATA_READ], totals->bytes[TRAFFIC_INDEX_READ]);
    write_traffic(page, "varve_compaction_written_bytes_total", "Bytes that rounds wrote.",
                  totals->bytes[TRAFFIC_DATA_WRITTEN], totals->bytes[TRAFFIC_INDEX_WRITTEN]);
    metrics_gauge(page, "varve_compaction_dirty_bytes",
                  "Bytes that could be compacted and have not been, in all logs.",
                  (double)cleaner->dirty_bytes);
    write_log_metrics(cleaner, page);
}
