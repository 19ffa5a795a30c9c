/* Decides how much each partition of a fetch gets to read, and reads it. */
#pragma once

#include "api/fetch_session.h"
#include "api/services.h"
#include "blob/log_read.h"
#include "blob/remote.h"

/* The room in one reply, handed out partition by partition. */
struct fetch_allowance {
    size_t client_bytes; /* The request's limit. */
    size_t share_bytes;  /* The memory that the broker can spare. */

    size_t allotted_bytes;    /* Passes both limits only for the first batch. */
    uint64_t available_bytes; /* Within the partitions' own limits: what counts for min_bytes. */
    bool is_cut;              /* The client would have taken more than the share. */
};

/* How many bytes a partition may read: 0, or at least the plan's least. */
size_t fetch_allot(struct fetch_allowance *allowance, const struct read_plan *plan,
                   int32_t partition_max_bytes);

/* Whether no later partition can get anything. */
bool fetch_allowance_is_spent(const struct fetch_allowance *allowance);

/* A slot that has something to read, with the view that it was validated against. */
struct fetch_read {
    struct fetch_slot *slot;
    struct view view;
    struct remote_reader reader;
    bool is_planned; /* One that waits for a download has an empty plan. */
    struct read_plan plan;
    size_t capacity;
    struct bytes records;
    int64_t end_offset;
};

enum fetch_order {
    FETCH_IN_ORDER,
    /* For a client whose order may never change. If the share cuts the reply short, it starts at a
     * random partition instead, so that none starves. */
    FETCH_IN_ORDER_UNLESS_CUT,
};

struct fetch_reads {
    ARRAY_FIELDS(struct fetch_read);
    const struct services *services;
    enum topic_naming naming;
    enum isolation isolation;
    enum fetch_order order;
    struct fetch_allowance allowance;
    struct remote_client client;
    bool has_failure;   /* It is in a slot's `error`. */
    bool has_cold_data; /* It keeps others out of the cache, so it should be sent now. */
    size_t filled_count, filled_bytes;
};

/* Both return false if they would block, and can then be called again in the other mode. Neither
 * waits for the bucket. The plan needs the allowance's limits, and the buffer has its
 * `allotted_bytes`. */
MUST_USE bool fetch_reads_plan(struct fetch_reads *reads, struct read_mode mode);
MUST_USE bool fetch_reads_fill(struct fetch_reads *reads, struct read_mode mode, uint8_t *buffer);

/* Releases the views, and keeps the array's memory. */
void fetch_reads_clear(struct fetch_reads *reads);
