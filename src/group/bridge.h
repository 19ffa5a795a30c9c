/* Classic members inside a consumer group, and the change of a live group from one type to the
 * other. To such a member the broker is the leader, and its member epoch is the generation. */
#pragma once

#include "group/group.h"

/* Whether a consumer in a classic group joined owning partitions that it was then not assigned. */
bool bridge_is_revoking(struct step *step, const struct group *group, const struct member *member);

/* Turns a classic group that has members into a consumer group, or refuses and changes nothing.
 * The caller must then raise the group's epoch, which stores it and brings a whole target. */
enum kafka_error bridge_upgrade(struct step *step, struct group *group, struct group_call *call);

/* Turns it back, if it has members and all of them are classic. */
bool bridge_try_downgrade(struct step *step, struct group *group);

/* These follow the checks that both types of group share. */
enum kafka_error bridge_join(struct step *step, struct group *group, struct group_call *call);
enum kafka_error bridge_sync(struct step *step, struct group *group, struct member *member,
                             struct group_call *call);
enum kafka_error bridge_heartbeat(struct step *step, struct group *group, struct member *member);
