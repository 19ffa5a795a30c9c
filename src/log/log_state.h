/* All that is known of a log, without its data. It does no I/O and has no lock. Live traffic and
 * recovery change it through the same function, and one encoding stores it.
 *
 * L1: The end never falls, so no offset is used twice. The start never passes the end, and falls
 *     only with a CHANGE_REPLACE.
 * L2: The active extent, unless empty, ends at the log's end and at its blob's. */
#pragma once

#include "log/change.h"
#include "log/lineage.h"
#include "log/producers.h"
#include "log/view.h"

struct log_state {
    uint64_t id;
    uint64_t applied_seq;
    struct offset_range offsets;
    struct version *version;
    struct extent active; /* Has no blob at first, after a roll, or once all of it is trimmed. */
    struct index_tip tip;
    struct blob_origin {
        int64_t wall_ms, timestamp; /* Of the first batch of the latest active blob, or 0. */
    } origin;
    struct producers producers;
    struct lineage lineage;
};

void log_state_init(struct log_state *state, uint64_t id, int32_t epoch);
void log_state_deinit(struct log_state *state);
static inline void log_state_cleanup(struct log_state *state) {
    log_state_deinit(state);
}

/* The same records under the same id. The copy has no active extent, and remembers only the
 * producers that have an open transaction. */
struct log_state log_state_copy(const struct log_state *state);

/* The state that a CHANGE_CREATE or CHANGE_INSTALL is applied to. */
MUST_USE bool log_state_begin(const struct change *change, struct blob_resolver *blobs,
                              struct log_state *out, struct error *err);

/* Below the result, an offset means the same record in both. */
int64_t log_state_shared_end(const struct log_state *a, const struct log_state *b);

int32_t log_state_epoch(const struct log_state *state);
struct view log_state_view(const struct log_state *state);

/* Whether a batch must begin a new blob. */
bool log_state_must_roll(const struct log_state *state, const struct batch_header *header,
                         int64_t wall_ms, int64_t segment_bytes, int64_t segment_ms);

/* Whether the change follows from this state. Producers' rules are no part of it. */
MUST_USE bool log_state_check(const struct log_state *state, const struct change *change,
                              struct error *err);

/* Applies a change that passes the check. For an append, says where its batch must be put. */
struct placement log_state_apply(struct log_state *state, const struct change *change,
                                 uint64_t seq);

/* Begins `epoch` at the end, if it is above the current one. It needs no record: an append at a
 * higher epoch has the same effect. */
void log_state_raise_epoch(struct log_state *state, int32_t epoch);

void log_state_encode(const struct log_state *state, struct writer *out);

/* Fails with ERR_DAMAGED or ERR_UNSUPPORTED. */
MUST_USE bool log_state_decode(struct bytes bytes, struct blob_resolver *blobs,
                               struct log_state *out, struct error *err);
