/* What handlers call on. Only `api` and the folders above it see this struct: the modules below
 * get just the parts that they use, when they open. Fixed while any request runs. */
#pragma once

#include "catalog/settings.h"
#include "os/budget.h"
#include "os/host.h"

struct services {
    struct host host;
    const struct broker_settings *settings;
    struct uuid cluster_id;
    struct budget *reply_budget;   /* For the records that fetches read. */
    struct budget *inflation_turn; /* Of one unit, for the check of a batch that inflates hugely. */
    struct early_batches *early_batches; /* NULL without a cluster. */
    struct cluster *cluster;             /* NULL for a single broker. */
    struct store *store;
    struct topics *topics;
    struct users *users;
    struct audit *audit;
    struct authorizer *authorizer; /* NULL without authorizer.enable. */
    struct quotas *quotas;
    struct history *history;
    struct tier *tier; /* NULL without a bucket. */
    struct lookups *lookups;
    struct record_traffic *traffic;
    struct fetch_sessions *fetch_sessions;
    struct groups *groups;
    struct txn_service *txn_service;
    struct txns *txns; /* The service's coordinator. */
};
