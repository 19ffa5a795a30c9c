/* Keeps the layout and the catalog level with etcd, by a watch. If that has been compacted away, it
 * reads everything again.
 *
 * O1: The layout reaches a revision only once the catalog has.
 * O2: A broker takes charge of the catalog once no older session is open, and after O1. */
#pragma once

#include "cluster/shared_catalog.h"

struct follower {
    struct session *session; /* Fill in these. */
    struct shared_catalog *catalog;
    void (*on_change)(void *context); /* On a worker, under no lock. */
    void *context;

    struct job job;
    int64_t revision;
    bool must_reload, is_catalog_stale;
    struct arena arena;
    struct etcd_request watch;
    struct task watched;
    bool is_watching;
    atomic_bool has_watched;
    int64_t due_ms;
};

void follower_init(struct follower *follower);
void follower_deinit(struct follower *follower);

/* Tries once to read everything. If that works, it follows from then on. Blocks. */
MUST_USE bool follower_start(struct follower *follower, struct error *err);

/* After etcd_cancel_all. Blocks. */
void follower_stop(struct follower *follower);

/* The members as etcd has them now. Adds nothing to `plan` but reads. */
void plan_get_sessions(struct etcd_plan *plan);
MUST_USE bool plan_read_sessions(const struct etcd_plan *plan, struct layout_content *out,
                                 struct error *err);
