/* The model of etcd as brokers reach it, with every fault that etcd/etcd.h allows. It outlives
 * them, and ignores what a crashed one asks. */
#pragma once

#include "sim/etcd_store.h"
#include "sim/link.h"

struct sim_etcd {
    struct etcd_store store;
    struct sim_link_faults faults; /* A test may change these three at any time. */
    bool is_away;                  /* Leases do not run out meanwhile. */
    /* Breaks etcd's promise: to a transaction, every key under this prefix exists. */
    const char *phantom_prefix;

    uint64_t lost_reply_count, late_txn_count, overtaken_watch_count;

    struct sim_host *sim; /* Has its clock. */
    struct prng prng;
    ARRAY(struct late_txn *) late;
};

struct sim_etcd *sim_etcd_new(struct sim_host *sim, uint64_t seed);
void sim_etcd_free(struct sim_etcd *etcd);

/* Lets leases run out, and late transactions arrive. Call it often. */
void sim_etcd_tick(struct sim_etcd *etcd);

/* For one broker, which closes it. The link must outlive that. */
struct etcd *sim_etcd_connect(struct sim_etcd *etcd, const struct sim_link *link);
