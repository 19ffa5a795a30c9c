/* The requests that show groups. `group` is NULL if it does not exist. */
#pragma once

#include "group/group.h"

enum kafka_error describe_classic(const struct group *group, struct group_call *call);
enum kafka_error describe_consumer(struct step *step, const struct group *group,
                                   struct group_call *call);
enum kafka_error describe_all(const struct shard *shard, struct group_call *call);
