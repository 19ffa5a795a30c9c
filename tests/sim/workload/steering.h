/* Where in a cluster a simulated client goes. It takes a broker's word for who leads what, as a
 * real client would, so one that is out of date or shut out gets its share of requests. */
#pragma once

#include "sim/workload/actor.h"

/* Whether etcd has sealed the session of its broker, whatever that believes. */
bool machine_is_fenced(const struct world *world, const struct machine *machine);

/* A single broker is always in charge. */
bool machine_is_in_charge(const struct world *world, const struct machine *machine);

/* These give a machine that lets the actor in, or NULL. */
struct machine *steering_find_any(struct actor *actor);
struct machine *steering_find_controller(struct actor *actor);
struct machine *steering_find_for(struct actor *actor, enum api_key key, const void *request);
