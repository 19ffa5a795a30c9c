#include "tier/backoff.h"

#include "base/logger.h"

enum { DOUBLING_COUNT_MAX = 4 };

void backoff_fail(struct backoff *backoff, const struct tier_context *context, const char *work,
                  const struct error *err) {
    backoff->total_count++;
    backoff->cause = *err;
    if (backoff_is_due(backoff, context)) {
        backoff->due_ms = context->now_ms + (context->tick_ms << backoff->failure_count);
        backoff->failure_count = MIN(backoff->failure_count + 1, DOUBLING_COUNT_MAX);
    }
    if (err->code == ERR_STOPPING || err->code == backoff->logged_code) return;
    backoff->logged_code = err->code;
    logger_error("%s failed, and will be tried again: %s", work, err->text);
}

void backoff_succeed(struct backoff *backoff, const char *work) {
    if (backoff->logged_code != ERR_NONE) logger_info("%s works again", work);
    backoff->failure_count = 0;
    backoff->due_ms = 0;
    backoff->logged_code = ERR_NONE;
}
