/* What the transaction coordinator needs of the logs. Each write has a seq. Waiting for a seq also
 * covers the lower ones. The coordinator calls under its lock, so nothing here may block, or run a
 * task in place. It assumes no order between writes, other than what `order` promises. */
#pragma once

#include "os/executor.h"
#include "txn/txn.h"
#include "wire/batch_marker.h"

struct txn_backend {
    const struct txn_backend_functions *functions;
};

struct txn_backend_functions {
    /* Records the state of `id`, or its removal if `txn` is NULL. Records of one id keep their
     * order. A failure changed nothing. */
    bool (*write_state)(struct txn_backend *backend, struct bytes id, const struct txn *txn,
                        uint64_t *seq, struct error *err);

    /* Succeeds without a write if the partition no longer exists. May be repeated. */
    bool (*write_marker)(struct txn_backend *backend, struct txn_partition partition,
                         const struct marker *marker, uint64_t *seq, struct error *err);

    /* True if no write from now on, to any log, can survive a crash that `seq` does not. Otherwise
     * posts `ordered` once that is so. */
    bool (*order)(struct txn_backend *backend, uint64_t seq, struct task *ordered);

    /* Posts `durable` once `seq` is. */
    void (*await)(struct txn_backend *backend, uint64_t seq, struct task *durable);

    /* Finds a producer id that was never issued, and prepares for `write_state`. Then posts `done`.
     * `*id` is -1 after a failure. */
    void (*issue_producer_id)(struct txn_backend *backend, int64_t *id, struct task *done);
};
