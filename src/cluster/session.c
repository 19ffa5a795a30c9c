#include "cluster/session.h"

#include "base/logger.h"
#include "os/wait.h"

enum { RENEWALS_A_LEASE = 4 };

static int64_t now_ms(const struct session *session) {
    return clock_now_ms(session->host.clock);
}

static void give_up(struct session *session) {
    session->is_lost = true;
    layout_reach(&session->layout, INT64_MAX);
}

void session_lose(struct session *session, const struct error *cause) {
    if (session->is_lost) return;
    if (!session->has_left) executor_halt(session->host.executor, cause);
    give_up(session);
}

void session_note_sealed(struct session *session) {
    struct error cause;
    error_fill(&cause, ERR_CONFLICT,
               "the cluster has gone on without this broker, whose lease had run out");
    session_lose(session, &cause);
}

void session_note_etcd(struct session *session, const struct error *outcome) {
    bool has_failed = outcome->code != ERR_NONE;
    if (outcome->code == ERR_STOPPING) { /* Cancelled, so it can do no more. */
        give_up(session);
        return;
    }
    session->etcd_failure_count += has_failed;
    if (atomic_exchange(&session->is_etcd_failing, has_failed) == has_failed) return;
    if (has_failed) {
        logger_warn("waiting for %s", outcome->text);
    } else {
        logger_info("etcd answers again");
    }
}

bool session_is_isolated(struct session *session) {
    return now_ms(session) - session->renewed_ms > session_lease_s(session) * 1000;
}

static bool fail_lost(struct error *err) {
    return error_set(err, ERR_STOPPING, "the broker has lost its place in the cluster");
}

/* ERR_CONFLICT and ERR_NOT_FOUND are answers, and are not tried again. */
static bool run_until_answered(struct session *session, struct etcd_request *request,
                               struct error *err) {
    while (!session->is_lost) {
        bool has_worked = etcd_run(session->host, session->etcd, request, err);
        bool is_answered = has_worked || err->code == ERR_CONFLICT || err->code == ERR_NOT_FOUND;
        session_note_etcd(session, is_answered ? &(struct error){0} : err);
        if (is_answered) return has_worked;
        if (session->is_leaving && session_is_isolated(session)) {
            error_prefix(err, "cannot hand the partitions over");
            err->code = ERR_UNAVAILABLE;
            session_lose(session, err);
        }
        clock_sleep_us(session->host.clock, SESSION_RETRY_MS * 1000);
    }
    return fail_lost(err);
}

bool session_read(struct session *session, struct etcd_plan *plan, struct error *err) {
    return run_until_answered(session, plan_request(plan), err);
}

/* The step fails a try that arrives late, and tells whether one whose reply was lost worked. The
 * plan raises it by `stride`. Success means that it has risen, and the session then has it. */
static bool commit_in_lane(struct session *session, struct etcd_plan *plan, uint64_t stride,
                           struct error *err) {
    const char *open_key = SESSION_KEY(KEY_OPEN, session->number);
    const char *step_key = SESSION_KEY(KEY_STEP, session->number);
    plan_require(plan, ETCD_EXISTS, open_key, PLAN_NO_VALUE);
    plan_require(plan, ETCD_EQUALS, step_key, NUMBER_TEXT(session->step));
    plan_put(plan, step_key, NUMBER_TEXT(session->step + stride));
    plan_get_otherwise(plan, open_key);
    plan_get_otherwise(plan, step_key);
    if (!run_until_answered(session, plan_request(plan), err)) return false;
    if (!plan->txn.has_succeeded) {
        const struct etcd_operation *step = &plan->otherwise.items[1];
        if (operation_text(&plan->otherwise.items[0]) == NULL || step->pairs.count == 0) {
            session_note_sealed(session);
            return fail_lost(err);
        }
        if (bytes_equal(step->pairs.items[0].value, NUMBER_TEXT(session->step))) {
            return error_set(err, ERR_CONFLICT, "the cluster has changed meanwhile");
        }
        plan->request.revision = step->pairs.items[0].revision;
        if (bytes_equal(step->pairs.items[0].value, NUMBER_TEXT(session->step + 1))) stride = 1;
    }
    session->step += stride;
    return true;
}

/* For a plan that has met a conflict, while an earlier try may still be on its way and find the
 * conditions true. A stride of its own shows which of the two has raised the step. */
static bool settle(struct session *session, struct etcd_plan *plan, struct error *err) {
    uint64_t step = session->step;
    AUTO(etcd_plan) empty = {0};
    struct error settling;
    if (!commit_in_lane(session, &empty, 2, &settling)) *err = settling;
    if (session->step != step + 1) return false;
    plan->request.revision = empty.request.revision;
    return true;
}

bool session_commit(struct session *session, struct etcd_plan *plan, struct error *err) {
    wait_for_unit(&session->lane, session->host.clock);
    uint64_t failure_count = session->etcd_failure_count;
    bool is_committed =
        commit_in_lane(session, plan, 1, err) ||
        (err->code == ERR_CONFLICT && session->etcd_failure_count != failure_count &&
         settle(session, plan, err));
    budget_release(&session->lane, 1);
    return is_committed;
}

void session_catch_up(struct session *session, const struct etcd_plan *plan) {
    struct wait wait;
    if (!layout_await(&session->layout, plan->request.revision, wait_task(&wait))) {
        wait_for(&wait, session->host.clock);
    }
}

bool session_set_standing(struct session *session, enum standing standing, struct error *err) {
    AUTO(etcd_plan) plan = {0};
    plan_put(&plan, SESSION_KEY(KEY_OPEN, session->number), bytes_of(standing_name(standing)));
    if (!session_commit(session, &plan, err)) return false;
    session_catch_up(session, &plan);
    return true;
}

void session_seal_dead(struct session *session, struct nodes nodes) {
    ARRAY_EACH(node, &nodes) {
        if (node->is_alive || node->standing == STANDING_SEALED) continue;
        if (node->session == session->number) continue;
        AUTO(etcd_plan) plan = {0};
        plan_require(&plan, ETCD_IS_ABSENT, SESSION_KEY(KEY_ALIVE, node->session), PLAN_NO_VALUE);
        plan_require(&plan, ETCD_EXISTS, SESSION_KEY(KEY_OPEN, node->session), PLAN_NO_VALUE);
        plan_delete(&plan, SESSION_KEY(KEY_OPEN, node->session), NULL);
        plan_put(&plan, KEY_BEAT, BYTES_LITERAL(""));
        struct error err;
        if (!session_commit(session, &plan, &err)) continue;
        logger_warn("broker %" PRId32 " has been silent for its whole lease, and is shut out",
                    node->member.node_id);
        session_catch_up(session, &plan);
    }
}

void plan_remove_session(struct etcd_plan *plan, uint32_t session) {
    static const char *const folders[] = {KEY_MEMBER, KEY_STEP, KEY_HEAD, KEY_TAIL};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        plan_delete(plan, SESSION_KEY(folders[i], session), NULL);
    }
}

/* If no one has sealed the session yet, it may go on under a new lease. */
static bool replace_lease(struct session *session, struct error *err) {
    struct etcd_request grant = {ETCD_GRANT, .lease_s = session_lease_s(session)};
    if (!etcd_run(session->host, session->etcd, &grant, err)) return false;
    AUTO(etcd_plan) plan = {0};
    plan_require(&plan, ETCD_EXISTS, SESSION_KEY(KEY_OPEN, session->number), PLAN_NO_VALUE);
    plan_put(&plan, SESSION_KEY(KEY_ALIVE, session->number), BYTES_LITERAL(""))->lease_id =
        grant.lease_id;
    if (!plan_run(&plan, session->host, session->etcd, err)) return false;
    if (!plan.txn.has_succeeded) session_note_sealed(session);
    session->lease_id = grant.lease_id;
    return true;
}

static void keep_lease(void *context) {
    struct session *session = context;
    if (session->is_lost) return;
    int64_t began_ms = now_ms(session);
    struct etcd_request renewal = {ETCD_KEEP_ALIVE, .lease_id = session->lease_id};
    struct error err = {0};
    bool is_renewed = etcd_run(session->host, session->etcd, &renewal, &err) ||
                      (err.code == ERR_NOT_FOUND && replace_lease(session, &err));
    session_note_etcd(session, is_renewed ? &(struct error){0} : &err);
    if (is_renewed) session->renewed_ms = began_ms;
    int64_t wait_ms =
        is_renewed ? session_lease_s(session) * 1000 / RENEWALS_A_LEASE : SESSION_RETRY_MS;
    job_request_at(&session->lease_job, (began_ms + wait_ms) * 1000);
}

static void confirm_some(void *context) {
    struct session *session = context;
    mutex_lock(&session->mutex);
    struct list tasks = TAKE(session->unconfirmed);
    mutex_unlock(&session->mutex);
    if (tasks.count == 0) return;
    AUTO(etcd_plan) plan = {0};
    plan_get(&plan, SESSION_KEY(KEY_OPEN, session->number));
    struct error err;
    if (!session_read(session, &plan, &err) || operation_text(&plan.then.items[0]) == NULL) {
        session_note_sealed(session);
    }
    executor_post_all(session->host.executor, &tasks);
}

void session_confirm(struct session *session, struct task *confirmed) {
    LOCK_SCOPE(&session->mutex);
    list_append(&session->unconfirmed, &confirmed->link);
    job_request(&session->confirm_job);
}

void session_init(struct session *session, struct host host,
                  const struct broker_settings *settings) {
    *session = (struct session){host, settings};
    layout_init(&session->layout, host.executor);
    budget_init(&session->lane, host.executor, 1);
    mutex_init(&session->mutex, RANK_BLOB);
    job_init_on_worker(&session->lease_job, host, keep_lease, session);
    job_init_on_worker(&session->confirm_job, host, confirm_some, session);
}

void session_start(struct session *session, int64_t lease_id) {
    session->lease_id = lease_id;
    session->renewed_ms = now_ms(session);
    job_request(&session->lease_job);
}

void session_stop(struct session *session) {
    wait_for_stop(&session->lease_job);
    wait_for_stop(&session->confirm_job);
}

void session_deinit(struct session *session) {
    job_deinit(&session->lease_job);
    job_deinit(&session->confirm_job);
    mutex_deinit(&session->mutex);
    budget_deinit(&session->lane);
    layout_deinit(&session->layout);
    arena_deinit(&session->arena);
}
