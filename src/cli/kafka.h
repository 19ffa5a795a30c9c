/* A librdkafka client of one topic. The admin API tells it which listener to use, and it logs in as
 * the admin client does. Call kafka_configure, then kafka_set, then kafka_open. */
#pragma once

#include "cli/command.h"

#include <librdkafka/rdkafka.h>

struct kafka {
    rd_kafka_conf_t *config; /* Until it is opened. Its opaque pointer is this struct. */
    rd_kafka_t *handle;
    rd_kafka_topic_t *topic;
    const char *topic_name;
    int32_t partition_count;
    const char *address;
    const char *token;
    int timeout_ms;
    bool is_open;
    bool is_down;
    struct error failure; /* The first that no retry would mend. */
    char last_complaint[256];
};

#define PARAMETER_LISTENER                                                                         \
    {                                                                                              \
        "--listener", "NAME",                                                                      \
            "Which of the broker's listeners to use. Default: one that suits the login."           \
    }
#define PARAMETER_BROKERS                                                                          \
    { "--brokers", "HOST:PORT", "Connect here, and leave the admin port alone.", 'b' }
#define PARAMETER_PROPERTY                                                                         \
    { "--property", "KEY=VALUE", "Any setting of librdkafka.", 'X', .is_repeated = true }

MUST_USE bool kafka_configure(struct invocation *call, struct kafka *kafka, struct error *err);

/* For settings of our own. The user's --property overrides them. */
void kafka_set(struct kafka *kafka, const char *name, const char *value);

/* Connects, and learns the topic's partitions. A producer may create the topic. */
MUST_USE bool kafka_open(struct invocation *call, struct kafka *kafka, rd_kafka_type_t type,
                         const char *topic, struct error *err);

/* Fails if `failure` is set. */
MUST_USE bool kafka_check(const struct kafka *kafka, struct error *err);

/* Fails unless the topic has that partition. */
MUST_USE bool kafka_check_partition(const struct kafka *kafka, int64_t partition,
                                    struct error *err);

/* Fills `err` from a code of librdkafka's, and returns false. */
bool kafka_fail(const struct kafka *kafka, rd_kafka_resp_err_t code, struct error *err);

void kafka_cleanup(struct kafka *kafka);
