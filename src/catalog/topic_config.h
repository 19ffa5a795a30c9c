/* A topic's configuration, under Kafka's keys. Each key takes the topic's own value, else the
 * broker's, else its default. All of Kafka's keys are accepted; those with an effect have a field
 * here. */
#pragma once

#include "base/setting.h"

enum cleanup_policy { CLEANUP_COMPACT = 1, CLEANUP_DELETE = 2 };
enum topic_timestamps { TOPIC_CREATE_TIME, TOPIC_LOG_APPEND_TIME };
enum topic_compression {
    TOPIC_COMPRESSION_UNCOMPRESSED, /* These five have the numbers of Kafka's codecs. */
    TOPIC_COMPRESSION_GZIP,
    TOPIC_COMPRESSION_SNAPPY,
    TOPIC_COMPRESSION_LZ4,
    TOPIC_COMPRESSION_ZSTD,
    TOPIC_COMPRESSION_PRODUCER,
};

/* The values in effect. Plain data, without pointers. */
struct topic_config {
    unsigned cleanup_policy; /* Bits of enum cleanup_policy. */
    int64_t retention_ms;    /* Negative for no limit, as is the next. */
    int64_t retention_bytes;
    int32_t segment_bytes;
    int64_t segment_ms;
    int64_t delete_retention_ms;
    double min_cleanable_dirty_ratio;
    int64_t min_compaction_lag_ms;
    int64_t max_compaction_lag_ms;
    int32_t max_message_bytes;
    int32_t max_decompressed_message_bytes;
    enum topic_timestamps timestamp_type;
    int64_t timestamp_before_max_ms;
    int64_t timestamp_after_max_ms;
    enum topic_compression compression_type;
    bool is_remote_storage_enabled;
    bool is_remote_copy_disabled;
    int64_t local_retention_ms; /* -2 for the same as `retention_ms`; likewise the next. */
    int64_t local_retention_bytes;
};

/* The age at which a blob ends. Only one that has ended can be compacted. */
static inline int64_t topic_roll_ms(const struct topic_config *config) {
    if (!(config->cleanup_policy & CLEANUP_COMPACT)) return config->segment_ms;
    return MIN(config->segment_ms, config->max_compaction_lag_ms);
}

struct topic_key {
    struct setting setting;
    const char *broker_name; /* The broker's setting that gives its default, or NULL. */
};

extern const struct topic_key topic_keys[];
extern const size_t topic_key_count;

const struct topic_key *topic_key_find(struct bytes name); /* Or NULL. */

/* The values that a topic sets itself. Each key appears once. */
struct config_entry {
    const char *name;
    const char *value;
};

struct config_entries {
    struct config_entry *items;
    size_t count;
};

const char *config_entries_find(struct config_entries entries, const char *name); /* Or NULL. */

/* Borrows both strings. A NULL value removes the entry. `items` must have room for a new one. */
void config_entries_put(struct config_entries *entries, const char *name, const char *value);

/* Kafka's numbers. APPEND and SUBTRACT work on the items of a list. */
enum config_operation { CONFIG_SET, CONFIG_DELETE, CONFIG_APPEND, CONFIG_SUBTRACT };

struct config_edit {
    enum config_operation operation;
    struct bytes name;
    struct bytes value;
};

struct config_edits {
    struct config_edit *items;
    size_t count;
};

struct broker_settings;

/* Gives the entries that `edits` make of `base`, copied to `arena`. Fails with ERR_INVALID. */
MUST_USE bool config_entries_edit(struct config_entries base, struct config_edits edits,
                                  const struct broker_settings *settings, struct arena *arena,
                                  struct config_entries *out, struct error *err);

/* Lays `entries` over `defaults`. Fails with ERR_INVALID on an unknown key or a bad value. */
MUST_USE bool topic_config_resolve(const struct topic_config *defaults,
                                   struct config_entries entries, struct topic_config *out,
                                   struct error *err);

/* Fails with ERR_INVALID if the values contradict each other. */
MUST_USE bool topic_config_check(const struct topic_config *config, struct error *err);
