/* The broker's ways to share a consumer group's partitions among its members.
 *
 * A1: Each partition of a subscribed topic goes to exactly one member that subscribes to it.
 * A2: `uniform` moves a partition only to a member that has at least two fewer, and stops when no
 *     such move is left.
 * A3: `range` gives members with the same topics the same partition numbers of each. */
#pragma once

#include "group/group.h"

const char *assignor_name(enum group_assignor assignor); /* NULL for ASSIGNOR_UNSET. */
enum group_assignor assignor_find(struct bytes name);    /* ASSIGNOR_UNSET if it is unknown. */

/* The one that most members name. */
enum group_assignor assignor_vote(const struct group *group);

/* Reads each member's `topics` and `target`. Gives new targets in the order of the members' table,
 * for the caller to take. */
struct partition_set *assignor_run(enum group_assignor assignor, const struct group *group,
                                   struct arena *arena);
