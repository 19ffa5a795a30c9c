#include "api/inner_call.h"

#include "api/dispatcher.h"

enum { PIECE_COUNT = 16 };

static void on_change(void *context) {
    struct inner_call *call = context;
    struct iovec pieces[PIECE_COUNT];
    for (size_t count; (count = pipeline_gather(call->pipeline, pieces, PIECE_COUNT)) > 0;) {
        size_t size_before = call->reply.size;
        for (size_t i = 0; i < count; i++) {
            writer_bytes(&call->reply, bytes_at(pieces[i].iov_base, pieces[i].iov_len));
        }
        pipeline_consume(call->pipeline, call->reply.size - size_before);
    }
    const char *failure = pipeline_failure(call->pipeline);
    if (failure != NULL) error_fill(&call->failure, ERR_UNAVAILABLE, "%s", failure);
    if (failure != NULL || pipeline_is_idle(call->pipeline)) {
        pipeline_close(call->pipeline, call->done);
    }
}

static void begin(struct task *task) {
    struct inner_call *call = CONTAINER_OF(task, struct inner_call, begin);
    call->pipeline = pipeline_new(&(struct pipeline_options){
        .dispatcher = call->dispatcher,
        .peer = call->peer,
        .on_change = on_change,
        .context = call,
    });
    pipeline_push_copy(call->pipeline, call->frame);
}

void inner_call_begin(struct inner_call *call) {
    call->begin = task_on(0, begin);
    executor_post(call->dispatcher->services->host.executor, &call->begin);
}
