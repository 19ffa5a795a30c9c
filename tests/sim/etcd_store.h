/* A model of what etcd holds: keys with their history, and leases. It has no faults, and no clock
 * of its own. tests/cluster/etcd_probe.c checks it against the real one. */
#pragma once

#include "etcd/etcd.h"

struct etcd_store {
    int64_t lease_s_min;
    int64_t revision, compacted_revision;

    int64_t now_ms;                      /* The rest is private. */
    ARRAY(struct stored_key *) keys;     /* In order. */
    ARRAY(struct stored_change) changes; /* In order of revision. */
    ARRAY(struct stored_lease) leases;   /* A lease's id is its index and 1. */
    struct arena arena;
};

void etcd_store_init(struct etcd_store *store);
void etcd_store_deinit(struct etcd_store *store);

/* Ends the leases that have run out by then. */
void etcd_store_advance(struct etcd_store *store, int64_t now_ms);

/* What a jump of etcd's clock does to every lease, and what a change of its leader does. */
void etcd_store_expire_leases(struct etcd_store *store);
void etcd_store_renew_leases(struct etcd_store *store);

/* Fills in the request's outcome. A watch gets what there is, without waiting. */
void etcd_store_serve(struct etcd_store *store, struct etcd_request *request);

bool etcd_store_has(const struct etcd_store *store, const char *key);
