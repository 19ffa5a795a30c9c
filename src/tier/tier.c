#include "tier/tier.h"

#include "base/logger.h"
#include "base/metrics.h"
#include "blob/blob_table.h"
#include "blob/remote.h"
#include "store/stored_log.h"
#include "tier/errands.h"
#include "tier/survey.h"

enum {
    TICK_MS_MIN = 10,
    TICK_MS_MAX = 1000,
    START_PATIENCE_MS = 3000,
    START_POLL_US = 500,
    /* Each claim locks out the copies of the data directory that were made before it. */
    IDLE_CLAIM_INTERVAL_MS = 10 * 60 * 1000,
    /* For a PUT that took effect long after it had failed. */
    FULL_SWEEP_INTERVAL_MS = 24 * 60 * 60 * 1000,
};

/* What other threads may see of the job's state. */
struct report {
    struct survey_totals totals;
    uint64_t uploaded_bytes, uploaded_count, eviction_count, deleted_count;
    bool is_failing;
    bool has_tried_claim;
    struct error claim_failure;
    struct point_status point;
    uint64_t point_count;
};

struct tier {
    struct tier_options options;
    struct remote *remote;
    struct job job;
    struct task job_stopped;

    struct tier_context context; /* These are the job's. */
    struct claims claims;
    struct uploads uploads;
    struct survey survey;
    struct sweep sweep;
    struct points points;
    struct errands errands;
    uint64_t seen_generation;
    int64_t survey_due_ms, claim_due_ms, sweep_due_ms;
    bool is_job_stopping;

    struct mutex mutex; /* RANK_BLOB. Guards the fields below. */
    struct report report;
    struct errand_inbox inbox;
    struct task *stopped;
};

static void publish(struct tier *tier) {
    LOCK_SCOPE(&tier->mutex);
    tier->report = (struct report){
        .totals = tier->survey.totals,
        .uploaded_bytes = tier->uploads.uploaded_bytes,
        .uploaded_count = tier->uploads.uploaded_count,
        .eviction_count = tier->survey.eviction_count,
        .deleted_count = tier->sweep.deleted_count,
        .is_failing =
            tier->claims.failure.code != ERR_NONE || tier->uploads.backoff.failure_count > 0 ||
            tier->sweep.delete_backoff.failure_count > 0 ||
            tier->sweep.list_backoff.failure_count > 0 || tier->points.backoff.failure_count > 0,
        .has_tried_claim = tier->claims.round_count > 0,
        .claim_failure = tier->claims.failure,
        .point = tier->points.status,
        .point_count = tier->points.written_count,
    };
}

static struct report read_report(struct tier *tier) {
    LOCK_SCOPE(&tier->mutex);
    return tier->report;
}

static bool is_stopping(struct tier *tier) {
    LOCK_SCOPE(&tier->mutex);
    return tier->stopped != NULL;
}

static void take_inbox(struct tier *tier) {
    LOCK_SCOPE(&tier->mutex);
    errands_accept(&tier->errands, &tier->context, &tier->inbox);
}

static void drain(struct tier *tier) {
    bool are_claims_idle = claims_drain(&tier->claims);
    bool is_sweep_idle = sweep_drain(&tier->sweep);
    bool are_points_idle = points_drain(&tier->points);
    if (!are_claims_idle || !is_sweep_idle || !are_points_idle) return;
    if (!uploads_are_idle(&tier->uploads)) return;
    aged_blobs_cleanup(&tier->uploads.waiting);
    store_forget_claims_job(tier->options.store);
    tier->is_job_stopping = true;
    job_stop(&tier->job, &tier->job_stopped);
}

static void follow_claims(struct tier *tier) {
    struct claims *claims = &tier->claims;
    int64_t now_ms = tier->context.now_ms;
    if (claims->generation != tier->seen_generation) {
        tier->seen_generation = claims->generation;
        tier->survey_due_ms = now_ms; /* It may have made evictions safe. */
        tier->claim_due_ms = now_ms + IDLE_CLAIM_INTERVAL_MS;
    }
    if (claims->generation == 0) return;
    if (now_ms >= tier->claim_due_ms) (void)claims_reach(claims, claims->generation + 1);
    if (now_ms >= tier->sweep_due_ms) {
        tier->sweep_due_ms = now_ms + FULL_SWEEP_INTERVAL_MS;
        sweep_suspect(&tier->sweep, &tier->context, claims->generation);
    }
}

static bool is_in_cluster(const struct tier *tier) {
    return settings_have_cluster(tier->options.settings);
}

static void evict_from_cache(struct tier *tier) {
    struct tier_context *context = &tier->context;
    AUTO(aged_blobs) waiting = {0};
    survey_run(&tier->survey, context, clock_wall_ms(tier->options.host->clock), NULL, &waiting);
    publish(tier);
    job_request_at(&tier->job, (context->now_ms + context->tick_ms) * 1000);
}

static void run(void *argument) {
    struct tier *tier = argument;
    struct tier_context *context = &tier->context;
    struct clock *clock = tier->options.host->clock;
    if (tier->is_job_stopping) return;
    context->now_ms = clock_now_ms(clock);
    uint64_t failed_generation = uploads_collect(&tier->uploads, context, &tier->claims);
    bool must_drain = is_stopping(tier);
    take_inbox(tier);
    if (tier->errands.is_interrupted || context->bucket->is_read_only) {
        errands_advance(&tier->errands, context);
        if (must_drain) drain(tier);
        return;
    }
    if (is_in_cluster(tier)) {
        evict_from_cache(tier);
        return;
    }
    if (failed_generation > 0) sweep_suspect(&tier->sweep, context, failed_generation);
    claims_advance(&tier->claims, context);
    follow_claims(tier);
    if (points_advance(&tier->points, context, &tier->claims, &tier->uploads)) {
        tier->survey_due_ms = context->now_ms;
    }
    publish(tier); /* The start need not wait for a survey. */
    if (context->now_ms >= tier->survey_due_ms) {
        tier->survey_due_ms = context->now_ms + context->tick_ms;
        aged_blobs_cleanup(&tier->uploads.waiting);
        points_list_waiting(&tier->points, &tier->uploads.waiting);
        survey_run(&tier->survey, context, clock_wall_ms(clock), &tier->claims,
                   &tier->uploads.waiting);
    }
    uploads_begin(&tier->uploads, context, &tier->claims);
    sweep_advance(&tier->sweep, context, &tier->claims, &tier->uploads);
    errands_advance(&tier->errands, context);
    claims_begin_if_wanted(&tier->claims, context);
    publish(tier);
    job_request_at(&tier->job, tier->survey_due_ms * 1000);
}

static void stop_remote(struct task *task) {
    struct tier *tier = CONTAINER_OF(task, struct tier, job_stopped);
    remote_stop(tier->remote, tier->stopped);
}

static int64_t choose_tick_ms(const struct broker_settings *settings) {
    int64_t tick_ms = MIN(settings->retention_check_interval_ms, TICK_MS_MAX);
    if (settings->bucket_upload_interval_ms >= 0) {
        tick_ms = MIN(tick_ms, settings->bucket_upload_interval_ms / 4);
    }
    if (settings->bucket_restore_point_interval_ms >= 0) {
        tick_ms = MIN(tick_ms, settings->bucket_restore_point_interval_ms);
    }
    return MAX(tick_ms, TICK_MS_MIN);
}

bool tier_open(const struct tier_options *options, struct tier **out, struct error *err) {
    struct tier *tier = MEM_NEW(struct tier);
    if (!claims_init(&tier->claims, options->store, err)) {
        claims_deinit(&tier->claims);
        mem_free(tier);
        return false;
    }
    const struct host *host = options->host;
    const struct broker_settings *settings = options->settings;
    struct uuid cluster_id = store_cluster_id(options->store);
    tier->options = *options;
    tier->context = (struct tier_context){options->bucket, &tier->job, options->store, host->random,
                                          choose_tick_ms(settings)};
    tier->survey = (struct survey){settings, options->topics};
    tier->job_stopped = task_on(0, stop_remote);
    struct point_status status = options->restored;
    status.is_read_only = options->bucket->is_read_only;
    status.interval_ms = settings->bucket_restore_point_interval_ms;
    status.is_enabled = status.interval_ms >= 0 && !status.is_read_only && !is_in_cluster(tier);
    tier->report.point = status;
    points_init(&tier->points, &status, claims_next_generation(&tier->claims) - 1);
    sweep_init(&tier->sweep, cluster_id, settings->bucket_sweep_grace_ms, &tier->points);
    mutex_init(&tier->mutex, RANK_BLOB);
    job_init(&tier->job, &(struct job_options){.executor = host->executor,
                                               .clock = host->clock,
                                               .place = TASK_ON_WORKER,
                                               .run = run,
                                               .context = tier});
    tier->remote = remote_new(&(struct remote_options){*host, options->bucket, cluster_id,
                                                       (size_t)settings->bucket_cache_bytes});
    tier->errands = (struct errands){&tier->points, &tier->claims, &tier->sweep, tier->remote};
    blob_table_set_remote(store_blobs(options->store), tier->remote);
    *out = tier;
    return true;
}

bool tier_start(struct tier *tier, struct error *err) {
    struct clock *clock = tier->options.host->clock;
    struct store *store = tier->options.store;
    const char *url = tier->options.bucket->url;
    if (is_in_cluster(tier)) job_request(&tier->job);
    if (tier->options.bucket->is_read_only || is_in_cluster(tier)) return true;
    if (claims_are_barred(&tier->claims)) {
        return error_set(err, ERR_CONFLICT,
                         "data directory %s was restored with --read-only, and needs that flag at "
                         "each start. To take over the bucket, restore into an empty directory",
                         tier->options.settings->data_dir);
    }
    bool was_won = claims_were_won(&tier->claims, url);
    int64_t end_ms = was_won ? clock_now_ms(clock) + START_PATIENCE_MS : INT64_MAX;
    tier->survey_due_ms = clock_now_ms(clock) + tier->context.tick_ms;
    job_request(&tier->job);
    struct report report = {0};
    while (!report.has_tried_claim && clock_now_ms(clock) < end_ms) {
        clock_sleep_us(clock, START_POLL_US);
        report = read_report(tier);
    }
    if (report.has_tried_claim && report.claim_failure.code == ERR_NONE) {
        /* So that the next start knows of it, whatever the bucket does then. */
        while (!was_won && !store_has_saved_claims(store) &&
               store_checkpoint_failure(store) == ERR_NONE) {
            store_request_checkpoint(store);
            clock_sleep_us(clock, START_POLL_US);
        }
        return true;
    }
    *err = report.claim_failure;
    if (!was_won || err->code == ERR_CONFLICT) return false;
    logger_warn("starting without bucket %s: what is only there cannot be read, and nothing is "
                "uploaded, until it can be claimed",
                url);
    return true;
}

void tier_begin_points(struct tier *tier, struct point_source *source) {
    LOCK_SCOPE(&tier->mutex);
    tier->inbox.source = source;
    job_request(&tier->job);
}

void tier_end_points(struct tier *tier, struct task *ended) {
    LOCK_SCOPE(&tier->mutex);
    tier->inbox.closed = ended;
    job_request(&tier->job);
}

struct point_status tier_point_status(struct tier *tier) {
    return read_report(tier).point;
}

static bool enqueue(struct tier *tier, struct list *list, struct tier_request *request) {
    if (tier->options.bucket->is_read_only) {
        return error_set(&request->outcome, ERR_INVALID,
                         "the broker runs with --read-only, so it changes nothing in the bucket");
    }
    LOCK_SCOPE(&tier->mutex);
    if (tier->inbox.dismisses_requests || tier->inbox.is_interrupted) {
        return error_set(&request->outcome, ERR_STOPPING, "the broker is stopping");
    }
    if (list == &tier->inbox.writes && !tier->report.point.is_enabled) {
        return error_set(&request->outcome, ERR_INVALID,
                         "restore points are turned off by bucket.restore.point.interval.ms");
    }
    list_append(list, &request->link);
    job_request(&tier->job);
    return true;
}

void tier_write_point(struct tier *tier, struct tier_request *request) {
    if (enqueue(tier, &tier->inbox.writes, request)) return;
    executor_post(tier->options.host->executor, request->done);
}

void tier_erase(struct tier *tier, struct tier_request *request) {
    if (enqueue(tier, &tier->inbox.erasures, request)) return;
    executor_post(tier->options.host->executor, request->done);
}

void tier_dismiss_requests(struct tier *tier) {
    LOCK_SCOPE(&tier->mutex);
    tier->inbox.dismisses_requests = true;
    job_request(&tier->job);
}

void tier_forget_cache(struct tier *tier) {
    remote_forget_idle(tier->remote);
}

void tier_dismiss_reads(struct tier *tier) {
    remote_interrupt(tier->remote);
}

void tier_interrupt(struct tier *tier) {
    mutex_lock(&tier->mutex);
    tier->inbox.is_interrupted = true;
    job_request(&tier->job);
    mutex_unlock(&tier->mutex);
    remote_interrupt(tier->remote);
    bucket_cancel_all(tier->options.bucket);
}

void tier_stop(struct tier *tier, struct task *stopped) {
    tier_interrupt(tier);
    LOCK_SCOPE(&tier->mutex); /* Or a run could stop the job before it is requested. */
    tier->stopped = stopped;
    job_request(&tier->job);
}

void tier_free(struct tier *tier) {
    if (tier == NULL) return;
    remote_free(tier->remote);
    claims_deinit(&tier->claims);
    sweep_deinit(&tier->sweep);
    points_deinit(&tier->points);
    job_deinit(&tier->job);
    mutex_deinit(&tier->mutex);
    mem_free(tier);
}

void point_status_write_metrics(const struct point_status *status, uint64_t count,
                                struct writer *page) {
    metrics_counter(page, "varve_restore_points_total", "Restore points written.", (double)count);
    if (!status->is_enabled) return;
    metrics_gauge(page, "varve_restore_point_timestamp_seconds",
                  "The time of the latest restore point, or 0 until this run has one.",
                  (double)status->wall_ms / 1000);
}

void tier_write_metrics(struct tier *tier, struct writer *page) {
    struct report report = read_report(tier);
    const char *name = "varve_tier_bytes";
    metrics_describe(page, name, METRIC_GAUGE, "Bytes of tiered topics, by where they are.");
    metrics_sample(page, name, METRIC_LABEL("place", "disk"), (double)report.totals.pending_bytes);
    metrics_sample(page, name, METRIC_LABEL("place", "both"), (double)report.totals.both_bytes);
    metrics_sample(page, name, METRIC_LABEL("place", "bucket"),
                   (double)report.totals.evicted_bytes);
    metrics_gauge(page, "varve_tier_upload_lag_seconds",
                  "The age of the oldest record that waits for upload.",
                  (double)report.totals.lag_ms / 1000);
    metrics_gauge(page, "varve_tier_failing",
                  "1 while claims, uploads, deletions or restore points fail.", report.is_failing);
    metrics_counter(page, "varve_tier_uploaded_bytes_total", "Bytes of the objects uploaded.",
                    (double)report.uploaded_bytes);
    metrics_counter(page, "varve_tier_uploaded_blobs_total", "Blobs uploaded.",
                    (double)report.uploaded_count);
    metrics_counter(page, "varve_tier_evicted_blobs_total", "Blobs evicted from the disk.",
                    (double)report.eviction_count);
    metrics_counter(page, "varve_tier_deleted_objects_total", "Objects of blobs deleted.",
                    (double)report.deleted_count);
    if (!is_in_cluster(tier)) point_status_write_metrics(&report.point, report.point_count, page);
    remote_write_metrics(tier->remote, page);
    bucket_write_metrics(tier->options.bucket, page);
}
