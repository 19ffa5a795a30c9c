/* Creates, grows, reconfigures and deletes topics. No change that was acknowledged or seen may be
 * undone, and none may happen unasked. */
#pragma once

#include "sim/workload/ledger.h"

/* Both try until it is done. The new topic has no limit on its retention. */
struct known_topic *topics_create_plain(struct actor *actor);
void topics_delete(struct actor *actor, struct known_topic *topic);
