/* Turns what the members of a consumer group ask for, by name and by regex, into topics.
 *
 * Where calls have screens, a member's regex is matched only during its own heartbeats, and only
 * against the topics that it may know of. So not even the time of a match tells of another. */
#pragma once

#include "group/group.h"

/* Whether `member`, or a new one if NULL, can have this regex within GROUP_REGEX_COUNT_MAX. */
bool subscription_has_room(const struct group *group, const struct member *member,
                           struct bytes regex);

/* Fails with ERR_INVALID if it is malformed, or too costly on the topics that exist. */
MUST_USE bool subscription_check_regex(struct step *step, struct bytes regex, struct error *err);

/* Gives the member its own sorted copy of the names. True if that changed them. */
bool subscription_set_names(struct member *member, const struct bytes *names, size_t count);

/* In the member's own call: brings `screened` up to date. True if that changed its topics. */
bool subscription_screen(struct step *step, struct group *group, struct member *member);

/* Until its next heartbeat, a member that was replayed keeps the topics of its target. */
void subscription_assume_screened(struct step *step, struct member *member);

/* Fill `topics`, of one member or of all. */
void subscription_resolve(struct step *step, struct group *group, struct member *member);
void subscription_resolve_all(struct step *step, struct group *group);

/* Changes with any member's topics or their partition counts. */
int64_t subscription_hash(const struct group *group);
