#include "tier/errands.h"

#include "base/logger.h"
#include "blob/remote.h"
#include "store/stored_log.h"

enum {
    ERASURE_FAILURE_COUNT_MAX = 3,
    /* How long a stop waits for the bucket to answer at all, and for the last point. */
    CLOSING_CLAIM_MS_MAX = 3000,
    CLOSING_MS_MAX = 25000,
};

static const struct error NO_ERROR;
static const struct error STOPPING = {ERR_STOPPING, "the broker is stopping"};

static void move_all(struct list *from, struct list *to) {
    for (struct link *link; (link = list_pop(from)) != NULL;) list_append(to, link);
}

static void finish_all(struct list *requests, const struct tier_context *context,
                       const struct error *outcome) {
    for (struct link *link; (link = list_pop(requests)) != NULL;) {
        struct tier_request *request = CONTAINER_OF(link, struct tier_request, link);
        request->outcome = *outcome;
        executor_post(store_host(context->store).executor, request->done);
    }
}

static void dismiss_requests(struct errands *errands, const struct tier_context *context) {
    struct errand *both[] = {&errands->write, &errands->erasure};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        finish_all(&both[i]->served, context, &STOPPING);
        finish_all(&both[i]->waiting, context, &STOPPING);
    }
}

void errands_accept(struct errands *errands, const struct tier_context *context,
                    struct errand_inbox *inbox) {
    move_all(&inbox->writes, &errands->write.waiting);
    move_all(&inbox->erasures, &errands->erasure.waiting);
    if (inbox->dismisses_requests) dismiss_requests(errands, context);
    if (inbox->source != NULL) errands->points->source = TAKE(inbox->source);
    errands->is_interrupted = inbox->is_interrupted;
    errands->is_over |= inbox->is_interrupted;
    if (inbox->closed == NULL) return;
    errands->closed = TAKE(inbox->closed);
    errands->closing_since_ms = context->now_ms;
    if (errands->points->status.is_enabled) {
        errands->last_attempt_number = points_request(errands->points);
    }
}

/* True if it has begun to serve some. */
static bool begin_errand(struct errand *errand, struct points *points,
                         const struct tier_context *context) {
    if (errand->served.count > 0 || errand->waiting.count == 0) return false;
    move_all(&errand->waiting, &errand->served);
    errand->attempt_number = points_request(points);
    job_request(context->job);
    return true;
}

static void advance_write(struct errands *errands, const struct tier_context *context) {
    struct errand *write = &errands->write;
    if (errands->points->ended_count >= write->attempt_number) {
        finish_all(&write->served, context, &errands->points->status.failure);
    }
    begin_errand(write, errands->points, context);
}

static uint64_t failure_count(const struct errands *errands) {
    return errands->claims->backoff.total_count + errands->sweep->list_backoff.total_count +
           errands->sweep->delete_backoff.total_count;
}

static const struct error *latest_failure(const struct errands *errands) {
    if (errands->claims->backoff.failure_count > 0) return &errands->claims->backoff.cause;
    const struct sweep *sweep = errands->sweep;
    if (sweep->delete_backoff.failure_count > 0) return &sweep->delete_backoff.cause;
    return sweep->list_backoff.failure_count > 0 ? &sweep->list_backoff.cause : NULL;
}

/* The outcome, or NULL while it goes on. The listing also finds what failed uploads have left. */
static const struct error *step_erasure(struct errands *errands,
                                        const struct tier_context *context) {
    const struct points *points = errands->points;
    struct sweep *sweep = errands->sweep;
    if (errands->step == ERASURE_POINT) {
        if (points->ended_count < errands->erasure.attempt_number) return NULL;
        if (points->status.failure.code != ERR_NONE) return &points->status.failure;
        errands->listing_number = sweep_hurry(sweep, errands->claims->generation);
        errands->seen_failure_count = failure_count(errands);
        errands->step = ERASURE_LISTING;
        job_request(context->job);
    }
    if (errands->step == ERASURE_LISTING && sweep->hurried_count >= errands->listing_number &&
        !points_hold_all(points)) {
        errands->discarded_count = sweep->deleted_count + sweep->garbage.count;
        errands->step = ERASURE_DELETING;
    }
    if (errands->step == ERASURE_DELETING && sweep->deleted_count >= errands->discarded_count) {
        remote_forget_idle(errands->remote);
        return &NO_ERROR;
    }
    if (errands->claims->is_lost) return &errands->claims->failure;
    claims_hurry(errands->claims);
    bool keeps_failing =
        failure_count(errands) - errands->seen_failure_count >= ERASURE_FAILURE_COUNT_MAX;
    return keeps_failing ? latest_failure(errands) : NULL;
}

static void advance_erasure(struct errands *errands, const struct tier_context *context) {
    struct errand *erasure = &errands->erasure;
    const struct error *outcome = erasure->served.count > 0 ? step_erasure(errands, context) : NULL;
    if (outcome != NULL) finish_all(&erasure->served, context, outcome);
    if (begin_errand(erasure, errands->points, context)) errands->step = ERASURE_POINT;
}

static void await_last_point(struct errands *errands, const struct tier_context *context) {
    const struct points *points = errands->points;
    const char *cause = NULL;
    if (points->ended_count < errands->last_attempt_number) {
        errands->has_claimed |= points->step > POINT_CLAIMING;
        int64_t patience_ms = errands->has_claimed ? CLOSING_MS_MAX : CLOSING_CLAIM_MS_MAX;
        if (context->now_ms - errands->closing_since_ms < patience_ms) return;
        cause = "the bucket is too slow";
    } else if (points->status.is_enabled && points->status.failure.code != ERR_NONE) {
        cause = points->status.failure.text;
    }
    if (cause != NULL) {
        logger_warn("no restore point was written at this stop, so the bucket lacks the latest "
                    "changes: %s",
                    cause);
    }
    errands->is_over = true;
}

void errands_advance(struct errands *errands, const struct tier_context *context) {
    if (!errands->is_over) {
        advance_write(errands, context);
        advance_erasure(errands, context);
        if (errands->closed != NULL) await_last_point(errands, context);
    }
    if (!errands->is_over) return;
    dismiss_requests(errands, context);
    if (points_leave_source(errands->points) && errands->closed != NULL) {
        executor_post(store_host(context->store).executor, TAKE(errands->closed));
    }
}
