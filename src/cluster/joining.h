/* Makes a session: the next number, a node id, and a lease. Blocks, on an urgent worker. */
#pragma once

#include "cluster/session.h"

/* After founding_find_cluster. `member` has a `node_id` of -1 for any that is free. Starts the
 * session if it works. After ERR_UNAVAILABLE or ERR_BUSY, call again. */
MUST_USE bool joining_join(struct session *session, struct peer_member member, struct error *err);
