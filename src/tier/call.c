#include "tier/call.h"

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
