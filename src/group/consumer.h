/* The consumer protocol (KIP-848), in which the broker assigns. A change raises the group's epoch;
 * a target is computed for that epoch; and each member moves to its target as it heartbeats. */
#pragma once

#include "group/group.h"

/* The epochs and assignments, in consumer.c. Each function writes the records of its changes. */

const char *consumer_state_name(const struct group *group);

/* Makes an empty group a consumer group. */
void consumer_start(struct step *step, struct group *group);

/* For a new member, or a change to what one subscribes to. */
void consumer_note_subscription(struct step *step, struct group *group, struct member *member);

/* Takes in changes to topics, and computes the target if it is due. */
void consumer_update_target(struct step *step, struct group *group);

/* Moves a member towards its target. `owned` is what it says that it has, or NULL if it does not
 * say. True if its assignment changed. */
bool consumer_reconcile(struct step *step, struct group *group, struct member *member,
                        const struct partition_set *owned);

/* Whether the member would get a partition of its target if it reconciled now. */
bool consumer_has_free_target(const struct group *group, const struct member *member);

/* Gives a static member's place, with its partitions, to a new id. The caller updates the member
 * and stores it with records_put_member. */
void consumer_replace(struct step *step, struct group *group, struct member *member,
                      struct bytes id);

/* A static member leaves for a while, and its partitions wait for it. */
void consumer_park(struct step *step, struct group *group, struct member *member);

void consumer_set_deadline(struct step *step, struct group *group, struct member *member);

/* Evict some members, then call the second, which may turn the group into a classic one. */
void consumer_evict(struct step *step, struct group *group, struct member *member);
void consumer_after_evictions(struct step *step, struct group *group);

void consumer_expire(struct step *step, struct group *group);

/* The first derives what is not stored. The second also takes in topics that changed meanwhile. */
void consumer_derive(struct step *step, struct group *group);
void consumer_resume(struct step *step, struct group *group);

/* The request, in consumer_calls.c. `group` is NULL if it does not exist. */
enum kafka_error consumer_heartbeat(struct step *step, struct group *group,
                                    struct group_call *call);
