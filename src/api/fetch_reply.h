/* Turns what a fetch found in its slots into the response. */
#pragma once

#include "api/fetch_read.h"
#include "api/request.h"

struct fetch_reply {
    struct request *request;
    const struct fetch_reads *reads;
    struct fetch_response response;
    struct fetch_response_partition *next; /* Private. */
};

/* Makes room, in the request's arena, for `slot_count` slots. */
void fetch_reply_init(struct fetch_reply *reply, struct request *request,
                      const struct fetch_reads *reads, size_t slot_count);

/* Whether the slot has anything that a client with a session does not know. */
bool fetch_slot_has_news(const struct fetch_slot *slot);

/* Lists the slot, and notes in it what the client now knows. */
void fetch_reply_add(struct fetch_reply *reply, struct fetch_slot *slot);
