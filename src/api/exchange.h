/* A request and its reply, as the pipeline sees them. Handlers see only request.h. */
#pragma once

#include "api/dispatcher.h"
#include "api/login_gate.h"

/* What an exchange knows of its pipeline. */
struct exchange_owner {
    struct dispatcher *dispatcher;
    struct task step; /* Acts on whatever has changed. */
    bool is_step_posted;
    bool is_hurried;
    struct timer throttle; /* No frame is taken while it is set. */
    struct login_gate gate;
};

void exchange_owner_wake(struct exchange_owner *owner);

struct exchange {
    struct request request;
    struct exchange_owner *owner;
    struct link link;
    struct served_api *api; /* Set when it begins, unless it may not be served. */
    int32_t correlation_id;
    bool is_bare; /* A SASL token without a header, served as a SaslAuthenticate. */
    bool is_appended;
    bool has_ended;
    bool is_settled;
    bool must_confirm; /* In a cluster, its reply waits until the session is confirmed. */
    struct task confirmed;
    void (*cancel)(void *context);
    void *cancel_context;
    struct hold *holds;
    struct writer reply;         /* With its size. Empty if there is none. */
    struct budget *reply_budget; /* Counts `reply_bytes` for a reply that waits to be sent. */
    size_t reply_bytes;
    char *failure; /* Why the connection is closed instead of a reply, or NULL. */
};

/* Takes `frame`, which may be NULL if the exchange is to fail. */
struct exchange *exchange_new(struct exchange_owner *owner, const struct peer *peer,
                              struct chunk *frame);
void exchange_free(struct exchange *exchange);

/* Decodes the frame and calls the handler. A frame that cannot be served ends the exchange. */
void exchange_begin(struct exchange *exchange);

/* For a reply that could not be sent at once: frees what it does not need, and counts the rest. */
void exchange_settle(struct exchange *exchange);

/* True if it keeps memory from a pool that is short. */
bool exchange_blocks_others(const struct exchange *exchange);
