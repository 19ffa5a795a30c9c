/* Carries transactions between brokers: markers to the leaders of their partitions, and admissions
 * to their coordinators.
 *
 * R1: A marker names the leader epoch that it is for, and a broker sends another one batch at a
 *     time, each with a higher number. So a copy that arrives late is refused, and cannot end a
 *     later transaction. Those of a deposed coordinator are fenced by its epoch.
 * R2: An admission is answered only once the coordinator's session is confirmed. */
#pragma once

#include "cluster/peers.h"
#include "txn/courier.h"
#include "txn/service.h"

struct courier {
    struct txn_courier base;
    struct session *session;
    struct peers *peers;
    struct store *store; /* These three come with courier_open. */
    struct topics *topics;
    struct txn_service *txns;
    struct job job;

    struct list trips; /* These two are the job's. */
    int64_t trip_count;
    ARRAY(struct sender) senders; /* Loop 0's. */

    struct mutex mutex;           /* RANK_BLOB. Guards the fields below. */
    struct list parcels, waiters; /* Both in order of number. */
    bool is_stopped;
};

void courier_init(struct courier *courier, struct peers *peers);
void courier_open(struct courier *courier, struct store *store, struct topics *topics,
                  struct txn_service *txns);

/* Ends every wait for markers, later ones too, though they have not arrived. So call it only once
 * the coordinator has dropped all its shards. */
void courier_interrupt(struct courier *courier);
void courier_stop(struct courier *courier); /* After that and peers_interrupt. Blocks. */
void courier_deinit(struct courier *courier);
