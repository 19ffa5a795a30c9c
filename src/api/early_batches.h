/* In a cluster a producer may hear of a partition before its leader does. This remembers the
 * batches that were refused for that, so that the one behind cannot overtake their retry once the
 * partition is there. Any thread may call, under no lock. */
#pragma once

#include "os/clock.h"
#include "partition/topics.h"

/* A batch of a Produce request. Of the topic's name and id, it has the one that its version has. */
struct addressed_batch {
    struct bytes topic_name;
    struct uuid topic_id;
    int32_t index;
    struct bytes batch;
};

struct early_batches;

struct early_batches *early_batches_new(struct clock *clock);
void early_batches_free(struct early_batches *early);

void early_batches_note(struct early_batches *early, const struct addressed_batch *refused);

/* Tells the partition of a refused batch that `sent` follows, now that its topic is known. */
void early_batches_pass_on(struct early_batches *early, const struct addressed_batch *sent,
                           const struct topic *topic);
