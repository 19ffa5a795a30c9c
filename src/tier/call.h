/* A request of the tier's job to the bucket. Its end requests the job, which then collects it. Only
 * the job may call. */
#pragma once

#include "bucket/bucket.h"
#include "os/job.h"

#include <stdatomic.h>

/* What the parts of the tier share. */
struct tier_context {
    struct bucket *bucket;
    struct job *job;
    struct store *store;
    struct random *random;
    int64_t tick_ms; /* How often the job runs at least. */
    int64_t now_ms;  /* Of this run. */
};

struct call {
    struct bucket_request request;
    struct task done;
    struct job *job;
    bool is_open; /* Begun and not yet collected. */
    atomic_bool has_ended;
};

void call_begin(struct call *call, const struct tier_context *context,
                const struct bucket_request *request);

/* True, once, when it has ended. */
bool call_collect(struct call *call);

static inline bool call_has_failed(const struct call *call) {
    return call->request.error.code != ERR_NONE;
}

/* Spaces out the attempts at some work, and logs when it begins and ceases to fail. */
struct backoff {
    int failure_count;
    int64_t due_ms;
    enum error_code logged_code;
    uint64_t total_count; /* Of all failures so far. */
    struct error cause;   /* Of the latest. */
};

void backoff_fail(struct backoff *backoff, const struct tier_context *context, const char *work,
                  const struct error *err);
void backoff_succeed(struct backoff *backoff, const char *work);

static inline bool backoff_is_due(const struct backoff *backoff,
                                  const struct tier_context *context) {
    return context->now_ms >= backoff->due_ms;
}

/* The pages of one folder, one after another. */
struct pages {
    struct call call;
    struct arena arena;
    struct bucket_keys keys; /* Of the latest page. */
};

/* Both drop the latest page. `folder` must stay where it is. */
void pages_begin(struct pages *pages, const struct tier_context *context, const char *folder);
bool pages_continue(struct pages *pages,
                    const struct tier_context *context); /* False at the end. */
void pages_deinit(struct pages *pages);
