/* Carries a request to the group coordinator as some calls, and replies when all are done. It holds
 * the request while the coordinator loads. A call that the ACLs do not permit is not made. */
#pragma once

#include "api/repeats.h"
#include "api/request.h"
#include "api/services.h"
#include "group/call.h"
#include "wire/message.h"

enum { GROUP_RELAY_CALL_COUNT_MAX = 100000 };

struct group_relay {
    const struct services *services;
    struct request *request;
    void *response; /* Starts with its defaults. */
    void *context;  /* The handler's. */
    size_t call_count;
    const enum repeat *repeats; /* For each call, if their answers can be large. Or NULL. */
};

/* The functions run on the request's loop. */
struct group_plan {
    enum group_call_kind kind;
    const struct message_type *response_type;

    /* Sets the group id of call `index`. Its request and response are the relay's unless this
     * changes them. It may refuse the call, by setting its error. */
    void (*prepare)(struct group_relay *relay, size_t index, struct group_call *call);

    /* Puts the call's outcome in the response. It also gets a call that never ran, with
     * the reason as its error. */
    void (*collect)(struct group_relay *relay, size_t index, const struct group_call *call);

    /* May be NULL. Runs once a call has taken effect or been refused, before it is durable. */
    void (*submitted)(struct group_relay *relay);
};

/* The relay is in the request's arena. NULL, with the request ended, if there are too many calls.
 * GROUP_CALL_LIST makes one call for each shard, whatever the count. */
struct group_relay *group_relay_new(const struct services *services, struct request *request,
                                    const struct group_plan *plan, size_t call_count);

/* Ends the request, now or later. */
void group_relay_start(struct group_relay *relay);

/* Both of those, for a request that is one call. */
void group_relay_one(const struct services *services, struct request *request,
                     const struct group_plan *plan);

/* Counts the error for the metrics page, and gives it in the type of a response's field. */
static inline int16_t group_relay_error(struct group_relay *relay, enum kafka_error error) {
    return (int16_t)request_count_error(relay->request, error);
}
