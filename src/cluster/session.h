/* This run's membership of the cluster. It keeps its lease, and makes the writes to etcd that need
 * it. Any thread may call.
 *
 * F1: Every write that a session makes holds only while its `open` key exists. Sealing deletes that
 *     key, and a number is never used again, so a sealed session is fenced for good.
 * F2: The lease only tells others when to seal. Nothing that must be true rests on a clock.
 * F3: A session that finds itself sealed is lost, and halts the process. */
#pragma once

#include "bucket/bucket.h"
#include "catalog/settings.h"
#include "cluster/etcd_plan.h"
#include "cluster/layout.h"
#include "os/budget.h"
#include "os/job.h"

#include <stdatomic.h>

enum { SESSION_RETRY_MS = 100 };

struct session {
    struct host host; /* These are fixed once it has joined. */
    const struct broker_settings *settings;
    struct etcd *etcd;
    struct bucket *bucket;        /* For bulk. It is cancelled early in a stop. */
    struct bucket *urgent_bucket; /* For what clients wait on. */
    struct peer_facts facts;
    uint32_t number; /* 0 until it has joined. */
    int32_t node_id;
    struct arena arena;

    struct layout layout;
    atomic_bool is_lost;
    atomic_bool is_leaving; /* It then gives up once it is isolated. */
    atomic_bool has_left;   /* It serves nothing any more, so its loss halts nothing. */
    atomic_uint_fast64_t pack_count, etcd_failure_count;

    /* The rest is private. */
    struct job lease_job;
    int64_t lease_id; /* The job's. */
    atomic_int_fast64_t renewed_ms;
    atomic_bool is_etcd_failing;
    struct budget lane; /* Of one unit, for session_commit. It guards `step`. */
    uint64_t step;
    struct job confirm_job;
    struct mutex mutex; /* RANK_BLOB. Guards `unconfirmed`. */
    struct list unconfirmed;
};

void session_init(struct session *session, struct host host,
                  const struct broker_settings *settings);
void session_deinit(struct session *session);

static inline int64_t session_lease_s(const struct session *session) {
    return (session->settings->cluster_lease_ms + 999) / 1000;
}

/* Once it has joined, under this lease. */
void session_start(struct session *session, int64_t lease_id);
void session_stop(struct session *session); /* Blocks. */

/* Halts the process, which starts afresh if `cause` is ERR_CONFLICT. The simulator goes on: from
 * then on nothing waits, and nothing counts. */
void session_lose(struct session *session, const struct error *cause);
void session_note_sealed(struct session *session);

/* Whether etcd has been out of reach for a whole lease, so that others may have taken over. */
bool session_is_isolated(struct session *session);

/* Posts `confirmed` once the session is known to have been open at some time after the call. */
void session_confirm(struct session *session, struct task *confirmed);

/* Tells of the outcome of a request to etcd. It logs when failures begin and end. */
void session_note_etcd(struct session *session, const struct error *outcome);

/* The rest block, on an urgent worker. They try until etcd answers, and fail with ERR_STOPPING if
 * the session is lost. */

/* Runs a plan that only reads. ERR_CONFLICT if it names a revision that is compacted. */
MUST_USE bool session_read(struct session *session, struct etcd_plan *plan, struct error *err);

/* Runs the plan exactly once, under F1. ERR_CONFLICT if its own conditions fail. It adds two
 * conditions and one operation, and uses `otherwise`. */
MUST_USE bool session_commit(struct session *session, struct etcd_plan *plan, struct error *err);

/* Until the layout shows that commit, which must have written a watched key. */
void session_catch_up(struct session *session, const struct etcd_plan *plan);

MUST_USE bool session_set_standing(struct session *session, enum standing standing,
                                   struct error *err);

/* Seals the sessions that have no lease. */
void session_seal_dead(struct session *session, struct nodes nodes);

/* Adds what removes a session that has no unsaved records. */
void plan_remove_session(struct etcd_plan *plan, uint32_t session);
