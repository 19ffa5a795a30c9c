/* The catalog of a cluster. In etcd it is a run of commits, each in pieces that fit a transaction,
 * and a head that says which count. So a commit of any size is atomic. Now and then a whole commit
 * replaces the run. The controller makes the commits, and the others follow them. */
#pragma once

#include "cluster/catalog_table.h"
#include "cluster/session.h"

struct catalog_listener {
    bool (*hear)(struct catalog_listener *listener, struct catalog_writes writes,
                 struct error *err);
};

struct shared_catalog {
    struct catalog catalog;
    struct session *session;
    struct catalog_listener *listener; /* Or NULL. The turn guards it, and the rest. */
    struct catalog_table table;
    uint64_t end;     /* The number of the next commit. */
    uint64_t start;   /* Of the latest whole commit. */
    size_t run_bytes; /* Of the commits from there on. */
};

void shared_catalog_init(struct shared_catalog *catalog, struct session *session);
void shared_catalog_deinit(struct shared_catalog *catalog);

/* Takes the turn, reads the commits that it lacks, and tells the listener. Blocks. Fails with
 * ERR_DAMAGED or ERR_UNSUPPORTED for good. After any other failure, call it again. */
MUST_USE bool shared_catalog_catch_up(struct shared_catalog *catalog, struct error *err);

/* How many transactions a commit takes, and one of them. The last moves the head. */
size_t catalog_piece_count(struct bytes commit);
void plan_put_catalog_piece(struct etcd_plan *plan, struct bytes commit, size_t index,
                            uint64_t start, uint64_t number);
