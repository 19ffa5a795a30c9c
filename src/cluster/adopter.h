/* Takes up the logs that the layout gives to this broker. Any thread may request its job. */
#pragma once

#include "cluster/session.h"
#include "txn/service.h"

struct adopter {
    struct session *session; /* Fill in these before the job is requested. */
    struct store *store;
    struct topics *topics;
    struct groups *groups;
    struct txn_service *txns;

    struct job job;
    atomic_uint_fast64_t adopted_count;
    atomic_bool is_failing;
};

void adopter_init(struct adopter *adopter, struct session *session);
void adopter_deinit(struct adopter *adopter);
