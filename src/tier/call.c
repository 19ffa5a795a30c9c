#include "tier/call.h"

#include "base/logger.h"

enum { DOUBLING_COUNT_MAX = 4 };

/* On the job's own loop, so the job cannot finish stopping in between. */
static void on_done(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, done);
    struct job *job = call->job;
    call->has_ended = true;
    job_request(job);
}

void call_begin(struct call *call, const struct tier_context *context,
                const struct bucket_request *request) {
    CHECK(!call->is_open);
    call->request = *request;
    call->request.done = &call->done;
    call->done = task_on(0, on_done);
    call->job = context->job;
    call->is_open = true;
    bucket_submit(context->bucket, &call->request);
}

bool call_collect(struct call *call) {
    if (!atomic_exchange(&call->has_ended, false)) return false;
    call->is_open = false;
    return true;
}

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

static void ask_for_page(struct pages *pages, const struct tier_context *context,
                         const char *folder, const char *last) {
    struct arena arena = {0};
    const char *after = last == NULL ? NULL : arena_format(&arena, "%s", last);
    pages_deinit(pages);
    pages->arena = arena;
    call_begin(&pages->call, context,
               &(struct bucket_request){.verb = BUCKET_LIST,
                                        .key = folder,
                                        .list = {after, &pages->arena, &pages->keys}});
}

void pages_begin(struct pages *pages, const struct tier_context *context, const char *folder) {
    ask_for_page(pages, context, folder, NULL);
}

bool pages_continue(struct pages *pages, const struct tier_context *context) {
    if (!pages->call.request.list.has_more || pages->keys.count == 0) {
        pages_deinit(pages);
        return false;
    }
    ask_for_page(pages, context, pages->call.request.key, pages->keys.items[pages->keys.count - 1]);
    return true;
}

void pages_deinit(struct pages *pages) {
    arena_deinit(&pages->arena);
    pages->arena = (struct arena){0};
    ARRAY_DEINIT(&pages->keys);
}
