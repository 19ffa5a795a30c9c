/* Takes a request's changes to the topic registry, and comes back to the request's loop. */
#pragma once

#include "api/request.h"
#include "api/services.h"
#include "partition/topics.h"

/* Lives in the request's arena. Its topics and messages last until the reply is sent. */
struct topic_call {
    const struct services *services;
    struct request *request;
    struct topic_changes changes;
    void *context; /* The handler's. */
    void (*reply)(struct topic_call *call);
    struct task task;
};

struct topic_call *topic_call_new(const struct services *services, struct request *request,
                                  size_t change_count_max);

struct topic_change *topic_call_add(struct topic_call *call, enum topic_change_kind kind,
                                    struct bytes name);

/* Refuses a change before it is submitted. The first refusal stands. */
void topic_change_refuse(struct topic_change *change, enum kafka_error code, const char *message);

/* Refuses the changes that the ACLs do not permit, and audits the destructive ones. Calls `reply`,
 * which must end the request, once every change has its outcome. */
void topic_call_submit(struct topic_call *call, void (*reply)(struct topic_call *call));

/* A change's error, counted, for the reply. */
int16_t topic_call_error(struct topic_call *call, const struct topic_change *change);
