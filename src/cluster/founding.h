/* Finds the cluster in etcd, or founds it: empty, or from the bucket's latest restore point. These
 * block, on an urgent worker. After ERR_UNAVAILABLE or ERR_BUSY, call again.
 *
 * U1: Only the holder of the `founding` key writes before there are facts, and the facts come last.
 * U2: The facts name a claim, which is in the bucket before any broker serves. So a bucket that
 *     lacks it is another, and one with a later era has been taken over. */
#pragma once

#include "cluster/session.h"

/* Sets the session's facts. */
MUST_USE bool founding_find_cluster(struct session *session, struct error *err);

/* Fails with ERR_CONFLICT if a restore has taken the bucket over. */
MUST_USE bool founding_check_claim(struct session *session, struct error *err);
