/* What a restore point holds besides its objects: the catalog and the state of each log. No I/O. */
#pragma once

#include "catalog/catalog.h"
#include "store/checkpoints.h"

struct restore_ids {
    ARRAY_FIELDS(uint64_t);
};

struct restore_state {
    struct catalog_content catalog;    /* Its topics and records. */
    struct log_rows logs;              /* Borrow their states. */
    struct restore_ids local_blob_ids; /* The coordinators' blobs, which a restore downloads. */
    struct arena arena;
};

void restore_state_encode(const struct restore_state *state, struct writer *out);

/* The result borrows `bytes`. Release it even after a failure. */
MUST_USE bool restore_state_decode(struct bytes bytes, struct restore_state *out,
                                   struct error *err);

void restore_state_cleanup(struct restore_state *state);
