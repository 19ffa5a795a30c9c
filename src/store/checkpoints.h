/* Where checkpoints are kept: the latest state of each log, and the facts about the whole store.
 * This is the interface; sqlite_checkpoints.h opens the one in a local file. Calls block. One
 * thread at a time may call. */
#pragma once

#include "base/uuid.h"
#include "blob/blob_table.h"
#include "journal/journal.h"

struct store_facts {
    struct uuid cluster_id;
    uint32_t secret;
    uint64_t key_seed;    /* Of the hash in key indexes. */
    uint32_t incarnation; /* Rises at each start. Ids made in a run begin with it. */
    int32_t epoch_floor;  /* No log's leader epoch is lower. */
    bool may_lose_acks;   /* A run with STORE_OS has begun, and has not stopped cleanly. */
    struct journal_position position;
};

struct log_row {
    uint64_t id;
    struct bytes state; /* Null to delete the log. */
};

struct log_rows {
    ARRAY_FIELDS(struct log_row);
};

struct log_row_reader {
    bool (*read)(struct log_row_reader *reader, struct log_row row, struct error *err);
    /* These come after all logs. */
    void (*read_object)(struct log_row_reader *reader, const struct blob_object *object);
    void (*read_claims)(struct log_row_reader *reader, struct bytes claims);
};

/* What a checkpoint says of the bucket. */
struct bucket_rows {
    struct object_rows objects;
    struct bytes claims; /* Null to keep what is stored. */
};

struct checkpoints {
    const struct checkpoints_functions *functions;
};

struct checkpoints_functions {
    bool (*load)(struct checkpoints *checkpoints, struct store_facts *facts,
                 struct log_row_reader *reader, struct error *err);
    bool (*commit)(struct checkpoints *checkpoints, const struct store_facts *facts,
                   const struct log_rows *rows, const struct bucket_rows *bucket_rows,
                   struct error *err);
    void (*close)(struct checkpoints *checkpoints);
};

MUST_USE static inline bool checkpoints_load(struct checkpoints *checkpoints,
                                             struct store_facts *facts,
                                             struct log_row_reader *reader, struct error *err) {
    return checkpoints->functions->load(checkpoints, facts, reader, err);
}

/* All of it becomes durable, or none. Logs that are not named keep their rows. */
MUST_USE static inline bool checkpoints_commit(struct checkpoints *checkpoints,
                                               const struct store_facts *facts,
                                               const struct log_rows *rows,
                                               const struct bucket_rows *bucket_rows,
                                               struct error *err) {
    return checkpoints->functions->commit(checkpoints, facts, rows, bucket_rows, err);
}

static inline void checkpoints_close(struct checkpoints *checkpoints) {
    if (checkpoints != NULL) checkpoints->functions->close(checkpoints);
}
