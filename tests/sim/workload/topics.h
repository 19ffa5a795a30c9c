/* Creates, grows, reconfigures and deletes topics. No change that was acknowledged or seen may be
 * undone, and none may happen unasked. */
#pragma once

#include "sim/workload/ledger.h"

/* An actor for the very end. Once all topics are deleted, no file may still hold their records. */
void topics_delete_all(struct actor *actor);
