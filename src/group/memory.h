/* Counts what groups take against group.memory.bytes. A step measures a group again after it may
 * have changed it, so the count cannot drift, and one step may pass the limit. */
#pragma once

#include "group/group.h"

/* The last tenth is kept for the groups and members that exist, so that they go on working. */
enum room { ROOM_TO_ADD, ROOM_TO_GROW };

bool shard_has_room(const struct shard *shard, enum room room);

void group_count_members(struct shard *shard, struct group *group); /* Visits each. */
void group_count_offsets(struct shard *shard, struct group *group); /* And the group itself. */
void group_uncount(struct shard *shard, struct group *group);
