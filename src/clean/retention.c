#include "clean/retention.h"

#include "base/logger.h"
#include "os/job.h"
#include "partition/partition.h"

/* A broker that is restarted more often than the interval must still drop records. */
enum { FIRST_CHECK_DELAY_MS = 30 * 1000 };

struct retention {
    struct retention_options options;
    struct job record_job, producer_job;
    struct task record_job_stopped;
    struct task *stopped;
};

static bool is_too_old(const struct extent *extent, int64_t retention_ms, int64_t wall_ms) {
    int64_t latest_ms = extent->max_timestamp >= 0 ? extent->max_timestamp : extent->last_wall_ms;
    return retention_ms >= 0 && wall_ms - latest_ms > retention_ms;
}

static bool has_limits(const struct topic_config *config) {
    return (config->cleanup_policy & CLEANUP_DELETE) != 0 &&
           (config->retention_ms >= 0 || config->retention_bytes >= 0);
}

int64_t retention_plan(const struct view *view, const struct topic_config *config,
                       int64_t wall_ms) {
    int64_t start = view->bounds.start;
    if (!has_limits(config)) return start;
    uint64_t left_bytes = view_size_bytes(view);
    for (size_t i = 0; i < view_extent_count(view); i++) {
        const struct extent *extent = view_extent(view, i);
        left_bytes -= extent_size_bytes(extent);
        bool is_surplus =
            config->retention_bytes >= 0 && left_bytes >= (uint64_t)config->retention_bytes;
        if (!is_surplus && !is_too_old(extent, config->retention_ms, wall_ms)) break;
        start = MAX(start, extent->offsets.end);
    }
    return start;
}

static void trim_topic(const struct topic *topic, int64_t wall_ms) {
    int64_t offset_count = 0;
    for (int32_t index = 0; index < topic->partition_count; index++) {
        AUTO(view) view = partition_view(topic->partitions[index]);
        if (view.bounds.is_away) continue;
        int64_t start = retention_plan(&view, &topic->config, wall_ms);
        if (start > view.bounds.start &&
            partition_trim(topic->partitions[index], start, NULL) == KAFKA_NONE) {
            offset_count += start - view.bounds.start;
        }
    }
    if (offset_count > 0) {
        logger_info("retention dropped %" PRId64 " offsets of topic %s", offset_count, topic->name);
    }
}

static void trim_topics(void *context) {
    struct retention *retention = context;
    AUTO(topic_list) topics = topics_list(retention->options.topics);
    int64_t wall_ms = clock_wall_ms(retention->options.host->clock);
    ARRAY_EACH(topic, &topics) {
        if (!(*topic)->is_internal && has_limits(&(*topic)->config)) trim_topic(*topic, wall_ms);
    }
}

static void expire_producers(void *context) {
    struct retention *retention = context;
    AUTO(topic_list) topics = topics_list(retention->options.topics);
    int64_t before_ms = clock_wall_ms(retention->options.host->clock) -
                        retention->options.settings->producer_id_expiration_ms;
    ARRAY_EACH(topic, &topics) {
        for (int32_t index = 0; index < (*topic)->partition_count; index++) {
            partition_expire_producers((*topic)->partitions[index], before_ms);
        }
    }
}

static void start_job(struct retention *retention, struct job *job, int64_t interval_ms,
                      void (*run)(void *context)) {
    const struct host *host = retention->options.host;
    job_init(job, &(struct job_options){.executor = host->executor,
                                        .clock = host->clock,
                                        .place = TASK_ON_WORKER,
                                        .interval_ms = interval_ms,
                                        .run = run,
                                        .context = retention});
    job_start(job);
    job_request_at(job, clock_now_us(host->clock) + (int64_t)FIRST_CHECK_DELAY_MS * 1000);
}

struct retention *retention_start(const struct retention_options *options) {
    struct retention *retention = MEM_NEW(struct retention);
    const struct broker_settings *settings = options->settings;
    retention->options = *options;
    start_job(retention, &retention->record_job, settings->retention_check_interval_ms,
              trim_topics);
    start_job(retention, &retention->producer_job,
              settings->producer_id_expiration_check_interval_ms, expire_producers);
    return retention;
}

static void stop_producer_job(struct task *task) {
    struct retention *retention = CONTAINER_OF(task, struct retention, record_job_stopped);
    job_stop(&retention->producer_job, retention->stopped);
}

void retention_stop(struct retention *retention, struct task *stopped) {
    retention->stopped = stopped;
    retention->record_job_stopped = task_on(0, stop_producer_job);
    job_stop(&retention->record_job, &retention->record_job_stopped);
}

void retention_free(struct retention *retention) {
    if (retention == NULL) return;
    job_deinit(&retention->record_job);
    job_deinit(&retention->producer_job);
    mem_free(retention);
}
