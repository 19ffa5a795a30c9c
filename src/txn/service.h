/* The transaction coordinator at work. Its backend is the local store, with the state in
 * __transaction_state. On a single broker all logs share one ordered journal, so a decision, its
 * markers and its completion need no wait between them, and take one sync. In a cluster each waits
 * for the one before, and a courier carries the markers. Any thread may call. */
#pragma once

#include "partition/topics.h"
#include "txn/coordinator.h"

struct txn_courier;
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
    struct txn_courier *courier; /* NULL unless in a cluster. */
};

/* Returns at once. A worker reads the stored state, and calls are held until it has. */
struct txn_service *txn_service_open(const struct txn_service_options *options);
void txn_service_stop(struct txn_service *service, struct task *stopped);
void txn_service_free(struct txn_service *service);

struct txns *txn_service_coordinator(struct txn_service *service);

/* For a cluster, whose coordinators are the leaders of that topic. The caller fills in only `done`.
 * `arena` must last until that runs. */
void txn_service_create_topic(struct txn_service *service, struct arena *arena,
                              struct topic_changes *changes);

/* Appends a marker, whatever the coordinator knows. store_await tells when it is durable. */
enum kafka_error txn_service_mark(struct txn_service *service, struct txn_partition target,
                                  const struct marker *marker);

/* The same for an operator's marker, whose coordinator epoch cannot be trusted. */
enum kafka_error txn_service_mark_by_hand(struct txn_service *service, struct txn_partition target,
                                          const struct marker *marker);

/* As txns_admit. In a cluster, the admission does not keep markers away. So take a guard from the
 * partition first, and if the append is refused for it, ask again. */
MUST_USE bool txn_service_admit(struct txn_service *service, struct txn_call *call);

/* In a cluster: after the broker has adopted partitions of __transaction_state, and before it gives
 * one up. */
void txn_service_prepare(struct txn_service *service);
void txn_service_resign(struct txn_service *service, int32_t index);
