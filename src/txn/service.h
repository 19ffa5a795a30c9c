/* The transaction coordinator of a single broker. Its backend is the local store, with the state in
 * __transaction_state. All logs share one ordered journal, so a decision, its markers and its
 * completion need no wait between them, and take one sync. Any thread may call. */
#pragma once

#include "partition/topics.h"
#include "txn/coordinator.h"

/* There is only ever one coordinator, so none needs fencing. */
enum { TXN_COORDINATOR_EPOCH = 0 };

struct txn_service;

/* All outlive the service. */
struct txn_service_options {
    const struct host *host;
    const struct broker_settings *settings;
    struct store *store;
    struct topics *topics;
    /* Ends a transaction in a partition of __consumer_offsets. False for "try again later". */
    bool (*mark_offsets)(void *context, int32_t index, const struct marker *marker);
    void *context;
};

/* Returns at once. A worker reads the stored state, and calls are held until it has. */
struct txn_service *txn_service_open(const struct txn_service_options *options);
void txn_service_stop(struct txn_service *service, struct task *stopped);
void txn_service_free(struct txn_service *service);

struct txns *txn_service_coordinator(struct txn_service *service);

/* Appends a marker, whatever the coordinator knows. store_await tells when it is durable. */
enum kafka_error txn_service_mark(struct txn_service *service, struct txn_partition target,
                                  const struct marker *marker);
