/* Private to the registry: decides whether a change is allowed, and what comes of it. No I/O. */
#pragma once

#include "partition/topic_table.h"

struct topic_rules {
    const struct broker_settings *settings;
    const struct topic_table *table;
    struct random *random;
};

/* New references. `after` has its partition count, but no partitions yet. If nothing is to change,
 * both are the same topic. */
struct topic_step {
    struct topic *before, *after;
};

void topic_step_deinit(struct topic_step *step);

/* On a refusal, `why` has the message and `out` is empty. */
enum kafka_error topic_rules_decide(const struct topic_rules *rules,
                                    const struct topic_change *change, struct topic_step *out,
                                    struct error *why);
