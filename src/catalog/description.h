/* Says what value a setting or a topic's key has, and where that comes from. */
#pragma once

#include "catalog/settings.h"

/* Kafka's numbers. */
enum config_source { CONFIG_FROM_TOPIC = 1, CONFIG_FROM_BROKER = 4, CONFIG_FROM_DEFAULT = 5 };

struct config_value {
    const char *name;
    const char *text; /* NULL for a setting that has no default. */
    enum config_source source;
};

/* Its strings are borrowed from the entries and the settings. */
struct description {
    struct setting setting;
    struct config_value values[3]; /* The one in effect, then those that it overrides. */
    size_t value_count;
};

struct description describe_topic_key(const struct topic_key *key, struct config_entries entries,
                                      const struct broker_settings *settings);

/* `index` is below broker_setting_count(). */
struct description describe_broker_setting(size_t index, const struct broker_settings *settings);
