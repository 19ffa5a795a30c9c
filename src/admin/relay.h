/* Has a Kafka handler serve a request for the caller, as if a client with the same login had sent
 * it. So both ways in share one set of rules, ACL checks, metrics and audit lines. */
#pragma once

#include "admin/call.h"
#include "wire/api_keys.h"
#include "wire/messages.h"

/* Blocks until the handler has answered. `response` is then in the call's arena. */
MUST_USE bool relay_request(struct admin_call *call, enum api_key key, int version,
                            const void *request, void *response);

/* True for KAFKA_NONE. Otherwise fails the call, with `message` unless that is empty. */
MUST_USE bool relay_check(struct admin_call *call, const char *field, int code,
                          struct bytes message);
