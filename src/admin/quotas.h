/* Holds the admin port's reads and produces to the caller's quotas. */
#pragma once

#include "admin/call.h"
#include "auth/quotas.h"

/* Fails while the caller is over its quota. A client's connection would be made to wait instead. */
MUST_USE bool admin_check_quota(struct admin_call *call, enum quota_kind kind);

/* Counts what has been read for the caller. The Kafka handler counts what it produces. */
void admin_charge_reading(const struct admin_call *call, size_t size_bytes);
