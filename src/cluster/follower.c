#include "cluster/follower.h"

#include "os/wait.h"

enum { PAGE_KEY_COUNT = 5000, POLL_US = 1000 };

void plan_get_sessions(struct etcd_plan *plan) {
    plan_get_folder(plan, KEY_MEMBER);
    plan_get_folder(plan, KEY_OPEN);
    plan_get_folder(plan, KEY_ALIVE);
}

bool plan_read_sessions(const struct etcd_plan *plan, struct layout_content *out,
                        struct error *err) {
    ARRAY_EACH(operation, &plan->then) {
        ARRAY_EACH(pair, &operation->pairs) {
            if (!layout_content_apply(out, pair, err)) return false;
        }
    }
    return true;
}

static bool reload(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    AUTO(layout_content) content = {0};
    AUTO(etcd_scan) scan = {session->host, session->etcd, KEY_WATCHED, FOLDER_END(KEY_WATCHED),
                            PAGE_KEY_COUNT};
    while (etcd_scan_next(&scan, err)) {
        ARRAY_EACH(pair, &scan.page) {
            if (!layout_content_apply(&content, pair, err)) return false;
        }
    }
    if (scan.has_failed) return false;
    layout_swap(&session->layout, &content);
    follower->revision = scan.revision;
    follower->must_reload = false;
    follower->is_catalog_stale = true;
    return true;
}

static bool take_events(struct follower *follower, struct error *err) {
    struct etcd_pairs events = follower->watch.events;
    if (follower->watch.error.code != ERR_NONE) {
        *err = follower->watch.error;
        follower->must_reload = err->code == ERR_CONFLICT;
        return follower->must_reload;
    }
    ARRAY_EACH(event, &events) {
        follower->is_catalog_stale |= strcmp(event->key, KEY_CATALOG) == 0;
        follower->revision = event->revision;
    }
    if (events.count == 0) {
        follower->due_ms = clock_now_ms(follower->session->host.clock) + SESSION_RETRY_MS / 10;
    }
    return layout_apply(&follower->session->layout, events, err);
}

static bool settle(struct follower *follower, struct error *err) {
    struct session *session = follower->session;
    struct catalog *catalog = &follower->catalog->catalog;
    if (follower->must_reload && !reload(follower, err)) return false;
    uint64_t format = layout_format(&session->layout);
    if (format > CLUSTER_FORMAT) {
        return error_set(err, ERR_UNSUPPORTED, "the cluster's format has been raised to %" PRIu64,
                         format);
    }
    if (follower->is_catalog_stale && catalog->is_followed &&
        !shared_catalog_catch_up(follower->catalog, err)) {
        return false;
    }
    follower->is_catalog_stale = false;
    AUTO(arena) arena = {0};
    if (!layout_find_node(&session->layout, session->number, &arena, &(struct node){0})) {
        session_note_sealed(session);
    }
    if (layout_controller(&session->layout) == session->number) catalog->is_followed = false;
    layout_reach(&session->layout, follower->revision);
    return true;
}

static void note_watched(struct task *task) {
    struct follower *follower = CONTAINER_OF(task, struct follower, watched);
    job_signal(&follower->job, &follower->has_watched);
}

static void watch(struct follower *follower) {
    arena_deinit(&follower->arena);
    follower->is_watching = true;
    follower->has_watched = false;
    follower->watched = task_on(0, note_watched);
    follower->watch = (struct etcd_request){
        ETCD_WATCH,         &follower->watched,
        &follower->arena,   .revision = follower->revision,
        .key = KEY_WATCHED, .end = arena_format(&follower->arena, "%s", FOLDER_END(KEY_WATCHED))};
    etcd_submit(follower->session->etcd, &follower->watch);
}

static void run(void *context) {
    struct follower *follower = context;
    struct session *session = follower->session;
    if (session->is_lost || (follower->is_watching && !follower->has_watched)) return;
    int64_t earlier_revision = follower->revision;
    bool was_stale = follower->is_catalog_stale;
    struct error err;
    if ((!TAKE(follower->is_watching) || take_events(follower, &err)) && settle(follower, &err)) {
        if (was_stale || follower->revision != earlier_revision) {
            follower->on_change(follower->context);
        }
        if (follower->due_ms <= clock_now_ms(session->host.clock)) watch(follower);
    } else if (err.code == ERR_DAMAGED || err.code == ERR_UNSUPPORTED) {
        session_lose(session, &err);
    } else {
        session_note_etcd(session, &err);
        follower->due_ms = clock_now_ms(session->host.clock) + SESSION_RETRY_MS;
    }
    if (!follower->is_watching) job_request_at(&follower->job, follower->due_ms * 1000);
}

void follower_init(struct follower *follower) {
    job_init_on_worker(&follower->job, follower->session->host, run, follower);
}

bool follower_start(struct follower *follower, struct error *err) {
    follower->must_reload = true;
    if (!settle(follower, err)) return false;
    job_request(&follower->job);
    return true;
}

void follower_stop(struct follower *follower) {
    wait_for_stop(&follower->job);
    while (follower->is_watching && !follower->has_watched) {
        clock_sleep_us(follower->session->host.clock, POLL_US);
    }
    job_request(&follower->job); /* Its lock shows that the signal is over. */
}

void follower_deinit(struct follower *follower) {
    job_deinit(&follower->job);
    arena_deinit(&follower->arena);
}
