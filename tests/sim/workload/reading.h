/* Fetches, as a client does, and checks all that comes back against the ledger. */
#pragma once

#include "sim/workload/ledger.h"

enum { CURSOR_COUNT_MAX = 4, LIST_LATEST = -1, LIST_EARLIEST = -2 };

enum isolation { READ_UNCOMMITTED, READ_COMMITTED };

struct cursor {
    struct known_partition *partition;
    int64_t offset;
    int64_t session_offset;     /* What the broker's session holds, or -1. */
    int64_t start_min, end_min; /* What was known when the fetch was sent. */
};

struct reading {
    enum isolation isolation;
    int version;
    bool wants_session;
    int32_t max_wait_ms, min_bytes, max_bytes;
    struct cursor cursors[CURSOR_COUNT_MAX];
    size_t cursor_count;
    int32_t session_id, session_epoch;
};

/* One fetch, which moves the cursors on. False if it had no answer, or an error. */
bool reading_poll(struct actor *actor, struct reading *reading);

/* ListOffsets, for a time or one of the LIST_ values. The offset is -1 if there is none. */
bool reading_list_offset(struct actor *actor, struct known_partition *partition, int64_t timestamp,
                         int64_t *out);
