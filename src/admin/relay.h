/* Has a Kafka handler serve a request for the caller, as if a client with the same login had sent
 * it. So both ways in share one set of rules, ACL checks, metrics and audit lines. */
#pragma once

#include "admin/call.h"
#include "wire/api_keys.h"
#include "wire/messages.h"

struct partition;

/* A broker is named by its session in the cluster, or by this. */
#define RELAY_HERE UINT32_MAX

struct relay_brokers {
    uint32_t *items;
    size_t count;
};

uint32_t relay_leader(const struct admin_call *call, struct partition *partition);

/* The same for a partition of the call's topic, once that broker serves it. One that is moving is
 * waited for, since a write that is refused cannot safely be sent again. */
MUST_USE bool relay_await_leader(struct admin_call *call, int32_t index, uint32_t *out);

struct relay_brokers relay_list_brokers(struct admin_call *call);

/* Blocks until the handler has answered. `response` is then in the call's arena. */
MUST_USE bool relay_request_to(struct admin_call *call, uint32_t broker, enum api_key key,
                               int version, const void *request, void *response);

MUST_USE static inline bool relay_request(struct admin_call *call, enum api_key key, int version,
                                          const void *request, void *response) {
    return relay_request_to(call, RELAY_HERE, key, version, request, response);
}

/* The numbers are FindCoordinator's. */
enum relay_coordinator { RELAY_GROUP, RELAY_TRANSACTION };

/* The same, to the coordinator of what the path names. */
MUST_USE bool relay_to_coordinator(struct admin_call *call, enum relay_coordinator kind,
                                   enum api_key key, int version, const void *request,
                                   void *response);

/* True for KAFKA_NONE. Otherwise fails the call, with `message` unless that is empty. */
MUST_USE bool relay_check(struct admin_call *call, const char *field, int code,
                          struct bytes message);
