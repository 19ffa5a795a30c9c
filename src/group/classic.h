/* The classic protocol, in which a member leads and assigns. */
#pragma once

#include "group/group.h"

/* The rebalance, in classic.c. */

const char *classic_state_name(enum classic_state state);

/* Starts a rebalance unless one is gathering joins. Follow it with classic_try_complete. */
void classic_prepare(struct step *step, struct group *group, const char *reason);
void classic_try_complete(struct step *step, struct group *group);

/* Once the members have their assignments: stores the group and answers held syncs. */
void classic_stabilize(struct step *step, struct group *group);

/* Both answer a call that the member has held with `error`. */
void classic_release(struct step *step, struct group *group, struct member *member,
                     enum kafka_error error);
void classic_evict(struct step *step, struct group *group, struct member *member);

struct invitation *classic_find_invitation(const struct group *group, struct bytes id);
void classic_drop_invitation(struct group *group, struct invitation *invitation);

/* The protocol that most members prefer, among those that all have. Borrowed from a member. */
struct bytes classic_vote(const struct group *group);

void classic_fill_join(const struct group *group, const struct member *member,
                       struct group_call *call);
void classic_fill_sync(const struct group *group, const struct member *member,
                       struct group_call *call);

void classic_expire(struct step *step, struct group *group);

/* The requests, in classic_calls.c. `group` is NULL if it does not exist. A consumer group's
 * classic members are passed on to bridge.h. A call that they hold has `held_at` set. */

enum kafka_error classic_join(struct step *step, struct group *group, struct group_call *call);
enum kafka_error classic_sync(struct step *step, struct group *group, struct group_call *call);
enum kafka_error classic_heartbeat(struct step *step, struct group *group, struct group_call *call);
enum kafka_error classic_leave(struct step *step, struct group *group, struct group_call *call);

/* What bridge.c shares. The new id is in the call's arena. */
struct bytes classic_new_member_id(struct step *step, struct group_call *call);
bool classic_needs_known_id(const struct group_call *call);
bool classic_update_member(struct member *member, const struct group_call *call); /* If changed. */
