/* Writes a shard's state as records of __consumer_offsets, in Kafka's layout. The records of one
 * step form one batch, and so are kept or lost together, unless the step allows a cut. */
#pragma once

#include "group/group.h"

/* The int16 that starts a key. */
enum record_kind {
    RECORD_OLD_OFFSET = 0,
    RECORD_OFFSET = 1,
    RECORD_CLASSIC_GROUP = 2,
    RECORD_CONSUMER_EPOCH = 3,
    RECORD_CONSUMER_MEMBER = 5,
    RECORD_CONSUMER_TARGET_EPOCH = 6,
    RECORD_CONSUMER_TARGET = 7,
    RECORD_CONSUMER_CURRENT = 8,
};

/* Starts a new batch here if this one has grown large. */
void records_allow_cut(struct step *step);
void records_finish(struct step *step);

void records_put_offset(struct step *step, const struct group *group, struct bytes topic,
                        const struct offset *offset);
void records_drop_offset(struct step *step, const struct group *group, struct bytes topic,
                         int32_t partition);

void records_put_classic(struct step *step, struct group *group);
void records_put_epoch(struct step *step, const struct group *group);
void records_put_target_epoch(struct step *step, const struct group *group);
void records_put_member(struct step *step, const struct group *group, const struct member *member);
void records_put_target(struct step *step, const struct group *group, const struct member *member);
void records_put_current(struct step *step, const struct group *group, const struct member *member);

/* All three records of a consumer group's member. */
void records_drop_member(struct step *step, const struct group *group, const struct member *member);

/* Whatever is stored of the group in its present type, apart from offsets. */
void records_drop_group(struct step *step, const struct group *group);
