/* What Varve asks of etcd: the real one (gateway.h), or the simulator's. A request is submitted,
 * and its task is posted when it has ended. Any thread may call, under no lock. Keys are text,
 * relative to the cluster's prefix.
 *
 * D1: A transaction is atomic and linearizable. One that fails may take effect all the same, even
 *     later, but only once.
 * D2: Each request is tried once, and bounds the time that it can stall.
 *
 * A request fails with:
 *   ERR_UNAVAILABLE  It may work later: no connection, no leader, a timeout.
 *   ERR_CONFLICT     The revision that it names has been compacted.
 *   ERR_NOT_FOUND    The lease that it names has expired.
 *   ERR_DENIED       The login is missing, wrong, or does not allow it.
 *   ERR_INVALID      The settings are wrong, or etcd will never take the request.
 *   ERR_STOPPING     It was cancelled. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "os/executor.h"

/* Within etcd's defaults, which are 128 and 1.5 MiB. */
enum { ETCD_OPERATION_COUNT_MAX = 128, ETCD_TXN_BYTES_MAX = 1024 * 1024 };

enum etcd_test {
    ETCD_EXISTS,
    ETCD_IS_ABSENT,
    ETCD_EQUALS, /* These two are false of a key that is absent. */
    ETCD_IS_BELOW,
    ETCD_WAS_PUT_AT,
};

struct etcd_condition {
    enum etcd_test test;
    const char *key;
    struct bytes value;
    int64_t revision; /* ETCD_WAS_PUT_AT. */
};

struct etcd_pair {
    const char *key;
    struct bytes value; /* With a NUL after its end. In an event, null for a deletion. */
    int64_t revision;   /* Of its latest change. */
};

struct etcd_pairs {
    struct etcd_pair *items;
    size_t count;
};

enum etcd_action { ETCD_GET, ETCD_PUT, ETCD_DELETE };

/* A transaction may not write a key twice. */
struct etcd_operation {
    enum etcd_action action;
    const char *key;
    struct bytes value; /* PUT, as is the lease, which is 0 for none. */
    int64_t lease_id;
    const char *end;  /* GET and DELETE: all keys from `key` to below this. NULL for one key. */
    int64_t limit;    /* GET: 0 for all. */
    int64_t revision; /* GET: 0 for now. */

    struct etcd_pairs pairs; /* Out, of a GET, in order of key. */
    bool has_more;
};

struct etcd_operations {
    struct etcd_operation *items;
    size_t count;
};

struct etcd_txn {
    struct {
        const struct etcd_condition *items;
        size_t count;
    } conditions;
    struct etcd_operations then, otherwise; /* At least one operation in all. */
    bool has_succeeded;                     /* Out: whether all conditions held. */
};

enum etcd_verb {
    ETCD_TXN,
    ETCD_GRANT,      /* lease_s -> lease_id, lease_s. */
    ETCD_KEEP_ALIVE, /* lease_id. */
    /* key, end, revision -> events: the next changes after that revision, whole revisions at a
     * time. It may end without any. One may be open at a time. */
    ETCD_WATCH,
    ETCD_COMPACT, /* revision: forgets the history before it. */
};

/* Zero it, and fill in the fields of its verb. It and all that it borrows must stay where they are
 * until `done` runs. */
struct etcd_request {
    enum etcd_verb verb;
    struct task *done;
    struct arena *arena; /* Gets the pairs and the events. Lent until `done` runs. */
    struct error error;  /* Out. Its code is ERR_NONE after a success. */

    struct etcd_txn *txn;
    int64_t revision; /* Out of a transaction: the store's, after it. */
    int64_t lease_id, lease_s;
    const char *key, *end;
    struct etcd_pairs events;
};

struct etcd {
    const struct etcd_functions *functions;
    const char *location; /* For messages. Holds no secret. */
};

struct etcd_functions {
    void (*submit)(struct etcd *etcd, struct etcd_request *request);
    void (*cancel_all)(struct etcd *etcd);
    void (*close)(struct etcd *etcd);
};

/* Never blocks, and never runs `done` in place. */
static inline void etcd_submit(struct etcd *etcd, struct etcd_request *request) {
    etcd->functions->submit(etcd, request);
}

/* Ends every request promptly, later ones too. Only for a broker that serves nothing any more. */
static inline void etcd_cancel_all(struct etcd *etcd) {
    etcd->functions->cancel_all(etcd);
}

/* Once every request's task has run. May block. */
static inline void etcd_close(struct etcd *etcd) {
    if (etcd != NULL) etcd->functions->close(etcd);
}
