/* Brings what other brokers hold within sight, for operators. On a single broker all is here
 * already. These block, and are for a thread that may. */
#pragma once

#include "api/services.h"
#include "group/lag.h"

struct topic;

/* Each is for one topic, or for all if that is NULL. After the first, bounds and footprints are
 * current, as far as their leaders answer. After the second, so are views, for some seconds. */
void afar_summarize(const struct services *services, const struct topic *topic);
MUST_USE bool afar_mirror(const struct services *services, const struct topic *topic,
                          struct error *err);

/* The first measures the group `id`, if it exists, or every group if `id` is null. The second has
 * all that this broker coordinates. Groups that are not loaded are left out. An offset shows once
 * it is accepted, a moment before it is durable. */
MUST_USE bool afar_measure_lags(const struct services *services, struct bytes id,
                                struct group_lags *out, struct error *err);
struct group_lags afar_measure_own_lags(const struct services *services);
