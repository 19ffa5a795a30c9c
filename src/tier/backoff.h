/* Spaces out the attempts at some work, and logs when it begins and ceases to fail. Zeroed is due.
 * Only the tier's job may call. */
#pragma once

#include "tier/context.h"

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
