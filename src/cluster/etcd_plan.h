/* Builds a transaction for etcd, and runs it from straight code on an urgent worker. */
#pragma once

#include "cluster/keys.h"
#include "etcd/etcd.h"
#include "os/host.h"

struct etcd_steps {
    ARRAY_FIELDS(struct etcd_operation);
};

/* Zeroed is empty. It copies what it is given. */
struct etcd_plan {
    ARRAY(struct etcd_condition) conditions;
    struct etcd_steps then, otherwise;
    struct arena arena; /* Also of the results. */
    struct etcd_txn txn;
    struct etcd_request request;
};

void etcd_plan_cleanup(struct etcd_plan *plan); /* Leaves it empty. */

#define PLAN_NO_VALUE ((struct bytes){0}) /* For a test that compares no value. */

void plan_require(struct etcd_plan *plan, enum etcd_test test, const char *key, struct bytes value);

/* These add to `then`. The result is valid until the next is added. */
struct etcd_operation *plan_put(struct etcd_plan *plan, const char *key, struct bytes value);
struct etcd_operation *plan_get(struct etcd_plan *plan, const char *key);
struct etcd_operation *plan_get_folder(struct etcd_plan *plan, const char *folder);
void plan_delete(struct etcd_plan *plan, const char *key, const char *end);

void plan_get_otherwise(struct etcd_plan *plan, const char *key);

/* The value that a GET of one key has found, as text. NULL if there is no such key. */
const char *operation_text(const struct etcd_operation *operation);

/* The same as a number, with 0 for none. Fails if it is something else. */
MUST_USE bool operation_number(const struct etcd_operation *operation, uint64_t *out,
                               struct error *err);

/* Makes `request` ready to be submitted, but for its `done`. */
struct etcd_request *plan_request(struct etcd_plan *plan);

/* One try of each. They block. */
MUST_USE bool etcd_run(struct host host, struct etcd *etcd, struct etcd_request *request,
                       struct error *err);
MUST_USE bool plan_run(struct etcd_plan *plan, struct host host, struct etcd *etcd,
                       struct error *err);

/* The keys of a range as they were at one revision, a page at a time. */
struct etcd_scan {
    struct host host; /* Fill in these. A revision of 0 is now, and is then set. */
    struct etcd *etcd;
    const char *key, *end;
    int64_t page_count_max;
    int64_t revision;

    struct etcd_pairs page;
    bool has_failed;
    struct etcd_plan plan;
    bool has_ended;
};

/* False at the end, and after a failure. */
bool etcd_scan_next(struct etcd_scan *scan, struct error *err);
void etcd_scan_cleanup(struct etcd_scan *scan);
