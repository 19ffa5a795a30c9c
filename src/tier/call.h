/* A request of the tier's job to the bucket. Its end requests the job, which then collects it. Only
 * the job may call. */
#pragma once

#include "tier/context.h"

#include <stdatomic.h>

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

/* The pages of one folder, one after another. */
struct pages {
    struct call call;
    struct arena arena;
    struct bucket_keys keys; /* Of the latest page. */
};

/* Both drop the latest page. `folder` must stay where it is. The second is false at the end. */
void pages_begin(struct pages *pages, const struct tier_context *context, const char *folder);
bool pages_continue(struct pages *pages, const struct tier_context *context);
void pages_deinit(struct pages *pages);
