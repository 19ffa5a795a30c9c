/* Limits on the bytes a second that clients produce and fetch, by user and client id, with Kafka's
 * precedence. Any thread may call, and only quotas_open blocks.
 *
 * Q1: A change takes effect once it is durable, before its `done` is posted, and is audited.
 * Q2: While no quota is set, a charge reads one flag and takes no lock. */
#pragma once

#include "auth/requester.h"
#include "catalog/settings.h"
#include "os/budget.h"
#include "os/host.h"
#include "wire/kafka_error.h"

struct audit;
struct catalog;
struct quotas;

enum quota_kind { QUOTA_PRODUCE, QUOTA_FETCH, QUOTA_KIND_COUNT };

/* "producer_byte_rate" and "consumer_byte_rate". */
extern const char *const quota_kind_names[QUOTA_KIND_COUNT];

enum { QUOTA_NAME_BYTES_MAX = 2048 };

/* One side of an entity. The numbers are stored. */
struct quota_name {
    enum {
        QUOTA_ABSENT,
        QUOTA_DEFAULT, /* Each that has no quota of its own. */
        QUOTA_NAMED,
    } form;
    struct bytes text; /* If named. A user's name has no "User:". */
};

/* At least one side is not absent. */
struct quota_entity {
    struct quota_name user, client_id;
};

struct quota {
    struct quota_entity entity;
    double rates[QUOTA_KIND_COUNT]; /* Bytes a second, or 0 for none. */
};

struct quota_list {
    struct quota *items;
    size_t count;
};

/* All outlive it. */
struct quotas_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct catalog *catalog;
    struct audit *audit;
};

MUST_USE bool quotas_open(const struct quotas_options *options, struct quotas **out,
                          struct error *err);
/* Within the catalog's turn, after another broker has changed it. */
MUST_USE bool quotas_reload(struct quotas *quotas, struct error *err);
void quotas_close(struct quotas *quotas); /* Every change must be done. */

/* Copies of all, in a fixed order. */
struct quota_list quotas_list(struct quotas *quotas, struct arena *arena);

struct quota_verdict {
    int32_t throttle_ms; /* Until the client is within its quota again. */
    size_t burst_bytes;  /* The most that it should move at once. SIZE_MAX without a quota. */
};

/* Counts bytes that a client has moved. With 0 it only asks. */
struct quota_verdict quotas_charge(struct quotas *quotas, enum quota_kind kind,
                                   const char *principal, struct bytes client_id, size_t bytes);

struct quota_change {
    struct quota_entity entity;
    struct {
        enum { QUOTA_KEEP, QUOTA_SET, QUOTA_REMOVE } action;
        double rate; /* A whole number from 1. */
    } edits[QUOTA_KIND_COUNT];

    /* The outcome. A change that is submitted with an error is passed over. */
    enum kafka_error error; /* INVALID_REQUEST, POLICY_VIOLATION at a limit, or STORAGE_ERROR. */
    const char *message;    /* NULL unless it failed. */
    double rates[QUOTA_KIND_COUNT]; /* Afterwards. */
};

/* Changes that each succeed or fail alone. The caller has checked the requester's permission. */
struct quota_changes {
    struct quota_change *items;
    size_t count;
    bool is_dry_run;
    struct requester requester;
    struct task *done;

    /* Private. */
    struct quotas *quotas;
    struct budget_claim turn;
    struct task work;
};

/* Until `done` runs, `changes` and what it points to must stay as they are. */
void quotas_change(struct quotas *quotas, struct quota_changes *changes);

void quotas_write_metrics(struct quotas *quotas, struct writer *page);
