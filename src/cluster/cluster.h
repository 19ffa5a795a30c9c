/* A broker's part in a cluster on etcd and a bucket. docs/cluster.md gives the protocol.
 *
 * Life: cluster_new, cluster_join, open the modules with what it offers, the lending with the
 * store, cluster_attach, cluster_serve. At the end cluster_leave, cluster_interrupt, close the
 * connections, cluster_detach, stop the modules, cluster_close. These block, on an urgent worker. A
 * broker that does not leave is taken over as if it had died. */
#pragma once

#include "cluster/adopter.h"
#include "cluster/archive.h"
#include "cluster/controller.h"
#include "cluster/coordinators.h"
#include "cluster/courier.h"
#include "cluster/follower.h"
#include "cluster/holds.h"

struct cluster_options {
    struct host host;
    const struct broker_settings *settings; /* Must outlive it, as must the bucket. */
    struct bucket *bucket;
    /* Taken. Each is NULL for the real one, which the settings name. */
    struct bucket *urgent_bucket;
    struct etcd *etcd;
    struct network *network;

    /* The bound port of each listener. NULL if the settings have them. */
    const int *listener_ports;
    const char *admin_url; /* Or NULL. */
};

/* What it acts on once they are open. */
struct cluster_modules {
    struct store *store;
    struct topics *topics;
    struct tier *tier;
    struct groups *groups;
    struct txn_service *txns;
    struct history *history;
    struct users *users;
    struct authorizer *authorizer; /* Or NULL. */
    struct quotas *quotas;
};

/* From the attach to the detach, the modules above may use its parts as their headers say. */
struct cluster {
    struct session session;
    struct shared_catalog catalog;
    struct follower follower;
    struct peers peers;
    struct lending lending;
    struct keeper keeper;
    struct adopter adopter;
    struct controller controller;
    struct courier courier;
    struct holds holds;
    struct coordinators coordinators;
    struct archive archive;

    struct store_sharing sharing; /* These three, and the courier, are for the modules' options. */
    struct topics_cluster for_topics;
    struct reach reach;

    struct cluster_options options; /* The rest is private. */
    struct cluster_modules modules;
    struct catalog_listener listener;
    bool has_turn, is_interrupted;
    struct mutex mutex; /* RANK_GROUP. Guards `is_attached`. */
    bool is_attached;
};

struct cluster *cluster_new(const struct cluster_options *options);

/* Waits for etcd and the bucket as long as the settings say. If it works, it has the catalog's turn
 * until the attach. */
MUST_USE bool cluster_join(struct cluster *cluster, struct error *err);

/* From the first on, it follows the catalog and answers other brokers. From the second, it takes
 * logs. */
void cluster_attach(struct cluster *cluster, const struct cluster_modules *modules);
MUST_USE bool cluster_serve(struct cluster *cluster, struct error *err);

/* Gives all logs to other brokers, while clients are still served. True if others now serve them.
 */
bool cluster_leave(struct cluster *cluster);

/* Fails the calls to other brokers and gives up the transactions, so that no request waits for
 * another broker. */
void cluster_interrupt(struct cluster *cluster);
void cluster_detach(struct cluster *cluster);

/* After the store has stopped, or never opened. Frees it. */
void cluster_close(struct cluster *cluster);

/* Any thread may call the rest. */
static inline bool cluster_is_controller(const struct cluster *cluster) {
    return !cluster->catalog.catalog.is_followed;
}

/* These two block. The first has a serving broker give up its logs, or a draining one take some
 * again. */
MUST_USE bool cluster_set_draining(struct cluster *cluster, uint32_t session, bool is_draining,
                                   struct error *err);

/* Raises the format to the highest that every broker knows, and gives that. */
MUST_USE bool cluster_raise_format(struct cluster *cluster, bool is_dry_run, uint64_t *format,
                                   struct error *err);

void cluster_write_metrics(struct cluster *cluster, struct writer *page);
