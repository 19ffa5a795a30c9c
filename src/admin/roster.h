/* Groups and their members, in one form for both protocols. It holds only the groups and topics
 * that the caller may describe. */
#pragma once

#include "admin/call.h"
#include "group/lag.h"
#include "wire/messages.h"

struct roster_group {
    const struct list_groups_response_group *listed;
    struct group_lag lag; /* Zero if it has just come or gone. */
};

struct roster {
    ARRAY_FIELDS(struct roster_group);
    struct group_lags lags;
};

/* Measures the lag of the group `id` only, or of all if that is null. */
MUST_USE bool roster_read(struct admin_call *call, struct bytes id, struct roster *out);
void roster_cleanup(struct roster *roster);

/* The group that the path names, or NULL. The second then fails the call. */
const struct roster_group *roster_find(const struct admin_call *call, const struct roster *roster);
const struct roster_group *roster_require(struct admin_call *call, const struct roster *roster);

/* Fails if the group has members. It is for dry runs: the coordinator has the last word. */
MUST_USE bool roster_check_idle(struct admin_call *call, const struct roster_group *group);

struct roster_member {
    struct bytes id, instance_id, client_id, host;
    struct consumer_protocol_assignment assignment;
};

struct roster_members {
    struct roster_member *items;
    size_t count;
    struct bytes assignor;
};

MUST_USE bool roster_read_members(struct admin_call *call, const struct roster_group *group,
                                  struct roster_members *out);
