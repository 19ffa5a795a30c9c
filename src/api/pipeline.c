#include "api/pipeline.h"

#include "api/exchange.h"

struct pipeline {
    struct exchange_owner owner;
    struct pipeline_options options;
    struct list begun;   /* Oldest first. They stay until their replies are sent. */
    struct list waiting; /* Those that P2 or P3 holds back. */
    size_t sent_bytes;   /* Of the first reply. */
    bool is_failing;     /* A failure is among them, so no later frame is served. */
    struct task *closed;
};

static struct exchange *exchange_at(struct link *link) {
    return link == NULL ? NULL : CONTAINER_OF(link, struct exchange, link);
}

static void drop_waiting(struct pipeline *pipeline) {
    while (pipeline->waiting.count > 0) exchange_free(exchange_at(list_pop(&pipeline->waiting)));
}

static void notice_failure(struct pipeline *pipeline) {
    bool has_failed = pipeline->owner.gate.phase == LOGIN_REFUSED;
    LIST_EACH(link, &pipeline->begun) has_failed |= exchange_at(link)->failure != NULL;
    if (!has_failed) return;
    pipeline->is_failing = true;
    drop_waiting(pipeline);
}

static bool may_begin(const struct pipeline *pipeline, const struct exchange *next) {
    const struct exchange *last = exchange_at(pipeline->begun.last);
    if (last == NULL) return true;
    return next->request.key == API_PRODUCE && (last->has_ended || last->is_appended);
}

static void begin_waiting(struct pipeline *pipeline) {
    for (;;) {
        notice_failure(pipeline);
        struct exchange *next = exchange_at(pipeline->waiting.first);
        if (next == NULL || !may_begin(pipeline, next)) return;
        list_append(&pipeline->begun, list_pop(&pipeline->waiting));
        exchange_begin(next);
    }
}

/* Frees the first exchanges, as far as they have nothing left to send. */
static void retire_sent(struct pipeline *pipeline) {
    LIST_EACH(link, &pipeline->begun) {
        struct exchange *exchange = exchange_at(link);
        size_t size = writer_total_bytes(&exchange->reply);
        if (!exchange->has_ended || exchange->failure != NULL || pipeline->sent_bytes < size) break;
        pipeline->sent_bytes -= size;
        list_remove(&pipeline->begun, link);
        exchange_free(exchange);
    }
}

static void cancel_parked(struct pipeline *pipeline) {
    LIST_EACH(link, &pipeline->begun) {
        struct exchange *exchange = exchange_at(link);
        if (exchange->cancel != NULL) TAKE(exchange->cancel)(exchange->cancel_context);
    }
}

static void continue_closing(struct pipeline *pipeline) {
    LIST_EACH(link, &pipeline->begun) {
        if (!exchange_at(link)->has_ended) continue;
        list_remove(&pipeline->begun, link);
        exchange_free(exchange_at(link));
    }
    if (pipeline->begun.count > 0 || pipeline->owner.is_step_posted) return;
    struct executor *executor = pipeline->owner.dispatcher->services->host.executor;
    struct task *closed = pipeline->closed;
    executor_cancel_timer(executor, &pipeline->owner.throttle);
    login_gate_deinit(&pipeline->owner.gate);
    mem_free(pipeline);
    executor_post(executor, closed);
}

/* As a task, it runs after the others that are already queued. So the replies that one commit
 * releases are all ready by then, and go out in one write. */
static void step(struct task *task) {
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, owner.step);
    pipeline->owner.is_step_posted = false;
    if (pipeline->owner.is_hurried) cancel_parked(pipeline);
    if (pipeline->closed != NULL) {
        continue_closing(pipeline);
        return;
    }
    retire_sent(pipeline);
    begin_waiting(pipeline);
    pipeline->options.on_change(pipeline->options.context);
    LIST_EACH(link, &pipeline->begun) {
        if (exchange_at(link)->has_ended) exchange_settle(exchange_at(link));
    }
}

static void end_throttle(struct task *task) {
    exchange_owner_wake(CONTAINER_OF(task, struct exchange_owner, throttle.task));
}

struct pipeline *pipeline_new(const struct pipeline_options *options) {
    struct pipeline *pipeline = MEM_NEW(struct pipeline);
    pipeline->options = *options;
    if (options->peer.principal == NULL) pipeline->options.peer.principal = PRINCIPAL_ANONYMOUS;
    pipeline->owner.dispatcher = options->dispatcher;
    pipeline->owner.gate = (struct login_gate){
        options->needs_login ? LOGIN_AWAITS_HANDSHAKE : LOGIN_NOT_ASKED,
        .peer = &pipeline->options.peer,
    };
    pipeline->owner.throttle.task = task_on(options->loop, end_throttle);
    pipeline->owner.step = task_on(options->loop, step);
    return pipeline;
}

void pipeline_close(struct pipeline *pipeline, struct task *closed) {
    CHECK(pipeline->closed == NULL);
    pipeline->closed = closed;
    drop_waiting(pipeline);
    pipeline->owner.is_hurried = true;
    exchange_owner_wake(&pipeline->owner);
}

static bool is_full(const struct pipeline *pipeline) {
    return pipeline->begun.count + pipeline->waiting.count >= PIPELINE_DEPTH_MAX;
}

bool pipeline_is_logged_in(const struct pipeline *pipeline) {
    return login_gate_is_passed(&pipeline->owner.gate);
}

bool pipeline_awaits_bare_token(const struct pipeline *pipeline) {
    return pipeline->owner.gate.phase == LOGIN_AWAITS_BARE_TOKEN;
}

/* After a login, requests that are ahead of this one may yet change the answer. */
bool pipeline_check_key(const struct pipeline *pipeline, int key, struct error *err) {
    return pipeline_is_logged_in(pipeline) || login_gate_admit(&pipeline->owner.gate, key, 0, err);
}

bool pipeline_has_room(const struct pipeline *pipeline) {
    if (!pipeline_is_logged_in(pipeline) && !pipeline_is_idle(pipeline)) return false;
    return !pipeline->is_failing && !is_full(pipeline) && !timer_is_set(&pipeline->owner.throttle);
}

static void push(struct pipeline *pipeline, struct exchange *exchange) {
    CHECK(pipeline->closed == NULL);
    if (pipeline->is_failing) {
        exchange_free(exchange);
        return;
    }
    pipeline->is_failing = exchange->failure != NULL;
    list_append(&pipeline->waiting, &exchange->link);
    begin_waiting(pipeline);
}

void pipeline_push(struct pipeline *pipeline, struct chunk *frame) {
    CHECK(!is_full(pipeline));
    push(pipeline, exchange_new(&pipeline->owner, &pipeline->options.peer, frame));
}

void pipeline_push_copy(struct pipeline *pipeline, struct bytes frame) {
    struct reader in = reader_of(frame);
    struct memory_pools *pools = pipeline->owner.dispatcher->pools;
    pipeline_push(pipeline,
                  chunk_copy(memory_pools_for_frame(pools, reader_i16(&in), frame.size), frame));
}

void pipeline_push_failure(struct pipeline *pipeline, const char *reason) {
    struct exchange *exchange = exchange_new(&pipeline->owner, &pipeline->options.peer, NULL);
    exchange->failure = mem_strdup(reason);
    push(pipeline, exchange);
    pipeline_hurry(pipeline);
}

void pipeline_hurry(struct pipeline *pipeline) {
    if (pipeline->owner.is_hurried) return;
    pipeline->owner.is_hurried = true;
    exchange_owner_wake(&pipeline->owner);
}

size_t pipeline_gather(const struct pipeline *pipeline, struct iovec *pieces, size_t count_max) {
    size_t count = 0;
    size_t skip = pipeline->sent_bytes;
    LIST_EACH(link, &pipeline->begun) {
        const struct exchange *exchange = exchange_at(link);
        if (!exchange->has_ended || exchange->failure != NULL || count == count_max) break;
        count += writer_gather(&exchange->reply, TAKE(skip), pieces + count, count_max - count);
    }
    return count;
}

void pipeline_consume(struct pipeline *pipeline, size_t bytes) {
    pipeline->sent_bytes += bytes;
    retire_sent(pipeline);
    CHECK(pipeline->sent_bytes == 0 || pipeline->begun.count > 0);
    if (pipeline->waiting.count > 0 || pipeline_failure(pipeline) != NULL) {
        exchange_owner_wake(&pipeline->owner);
    }
}

bool pipeline_is_idle(const struct pipeline *pipeline) {
    return pipeline->begun.count == 0 && pipeline->waiting.count == 0;
}

bool pipeline_blocks_others(const struct pipeline *pipeline) {
    LIST_EACH(link, &pipeline->begun) {
        if (exchange_blocks_others(exchange_at(link))) return true;
    }
    LIST_EACH(link, &pipeline->waiting) {
        if (exchange_blocks_others(exchange_at(link))) return true;
    }
    return false;
}

static bool starves_others(const struct list *exchanges, int64_t since_us) {
    LIST_EACH(link, exchanges) {
        const struct chunk *frame = exchange_at(link)->request.frame;
        if (frame != NULL && budget_is_starved(frame->budget, since_us)) return true;
    }
    return false;
}

void pipeline_give_way(struct pipeline *pipeline, int64_t since_us) {
    if (starves_others(&pipeline->begun, since_us) ||
        starves_others(&pipeline->waiting, since_us)) {
        cancel_parked(pipeline);
    }
}

const char *pipeline_failure(const struct pipeline *pipeline) {
    const struct exchange *first = exchange_at(pipeline->begun.first);
    return first == NULL ? NULL : first->failure;
}

bool pipeline_has_refused_login(const struct pipeline *pipeline) {
    return pipeline->owner.gate.phase == LOGIN_REFUSED && pipeline->begun.count == 0;
}
