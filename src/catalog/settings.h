/* The broker's settings. To add one, give it a field here and a row in settings_table.c, then
 * run `UPDATE_DOCS=1 settings_test` to rewrite docs/settings.md.
 *
 * Call _init, then the sources from weakest to strongest (file, environment, flags), then _finish.
 * From then on nothing changes, and any thread may read. Every failure is a message for the
 * operator that names the cause and the fix. */
#pragma once

#include "base/list.h"
#include "base/logger.h"
#include "bucket/s3/options.h"
#include "catalog/topic_config.h"
#include "etcd/options.h"
#include "os/tls.h"

enum durability { DURABILITY_FSYNC, DURABILITY_OS };
enum restore_mode { RESTORE_NONE, RESTORE_TAKE_OVER, RESTORE_READ_ONLY };
enum audit_target { AUDIT_TO_FILE, AUDIT_TO_STDERR, AUDIT_OFF };

enum sasl_mechanism {
    SASL_PLAIN,
    SASL_SCRAM_SHA_256,
    SASL_SCRAM_SHA_512,
    SASL_OAUTHBEARER,
    SASL_MECHANISM_COUNT,
};

extern const char *const sasl_mechanism_names[SASL_MECHANISM_COUNT + 1];

struct endpoint {
    const char *host; /* A name or an address, without brackets. Empty for every interface. */
    uint16_t port;    /* 0 for any free one. */
};

struct listener_setting {
    const char *name;
    struct endpoint bound;
    /* What clients are told. It is `bound` unless set, so the server must fill in an empty or
     * wildcard host, and a port of 0. */
    struct endpoint advertised;
    bool has_tls, has_sasl;
};

/* What a bearer token must be. Any of the texts but the claim's name may be NULL. */
struct token_settings {
    const char *keys_url, *keys_ca_file;
    int64_t keys_refresh_ms;
    const char *issuer, *audiences, *subject_claim;
    int32_t clock_skew_s;
};

struct broker_settings {
    int32_t node_id;
    const char *rack; /* Or NULL. */
    const char *data_dir;
    enum logger_level log_level;
    enum logger_format log_format;
    int32_t log_lines_per_minute_max;
    int32_t metrics_series_count_max;
    int64_t memory_bytes;

    /* The network. _finish derives `listeners`, `has_admin` and `admin` from the texts. */
    const char *listeners_text;
    const char *advertised_listeners_text;
    const char *admin_text;
    struct {
        struct listener_setting *items;
        size_t count; /* At least 1. */
    } listeners;
    bool has_admin;
    struct endpoint admin;
    const char *admin_allowed_hosts; /* Or NULL. */
    bool is_admin_open_to_all;
    int32_t network_thread_count; /* 0 for one a core. */
    int32_t io_thread_count;
    int32_t socket_request_max_bytes;
    int32_t socket_stall_timeout_ms;
    int64_t connections_max_idle_ms; /* Negative for no limit. */
    int32_t max_connections;
    int32_t address_connection_count_max;
    const char *address_connection_overrides; /* Or NULL. */

    /* TLS and logins. _finish derives `is_admin_tls`, `has_sasl` and `needs_login`. */
    const char *protocol_map_text;
    bool is_admin_tls;
    bool has_sasl;          /* On any listener. */
    bool needs_login;       /* Any listener has SASL, or requires a client's certificate. */
    struct tls_options tls; /* Its certificate is NULL if there is none. */
    enum tls_client_auth tls_client_auth;
    const char *tls_subject_rules;
    unsigned sasl_mechanisms; /* A bit for each. */
    struct token_settings tokens;
    const char *bootstrap_user; /* NAME:PASSWORD, or NULL. */
    int32_t login_frame_bytes_max;
    int32_t login_timeout_ms;
    int32_t login_failure_delay_ms;
    int64_t session_ms_max; /* 0 for no limit. */

    /* Storage. */
    enum durability durability;
    int64_t journal_bytes;
    int64_t journal_bypass_bytes;
    int64_t checkpoint_interval_ms;
    int64_t disk_reserve_bytes;
    int64_t retention_check_interval_ms;

    /* Compaction. */
    bool is_cleaner_enabled;
    int64_t cleaner_memory_bytes;
    int64_t cleaner_backoff_ms;
    double cleaner_bytes_per_second_max;

    /* Tiering. */
    const char *bucket_url; /* NULL for none. */
    int64_t bucket_upload_interval_ms;
    int64_t bucket_cache_bytes;
    int64_t bucket_sweep_grace_ms;
    int64_t bucket_restore_point_interval_ms; /* Negative for no restore points. */
    enum restore_mode restore_mode;           /* Only flags give it. */

    /* A cluster. _finish derives `peer_listener`. */
    struct etcd_options etcd; /* Its `urls` are NULL for a single broker. */
    int32_t cluster_lease_ms;
    int32_t cluster_stop_linger_ms;
    int32_t cluster_commit_interval_ms;
    int64_t cluster_join_timeout_ms;     /* Negative for no limit. */
    int64_t cluster_compact_interval_ms; /* Negative for never. */
    const char *peer_listener_text;      /* Or NULL. */
    struct endpoint peer_listener;

    /* History. */
    int64_t snapshot_interval_ms;  /* Not above 0 for none. */
    int64_t snapshot_retention_ms; /* Negative for ever. */
    int64_t snapshot_undo_ms;      /* 0 for no undo snapshots. */
    int32_t snapshot_partition_count_max;

    /* Topics. */
    bool can_auto_create_topics;
    bool can_delete_topics;
    int32_t default_partition_count;
    int32_t partition_count_max; /* Over all topics. */
    int32_t describe_partition_count_max;
    struct topic_config topic_defaults;
    struct list declared_topics; /* Of struct declared_topic. */

    /* Produce and fetch. */
    int64_t inflated_batch_bytes_max;
    int32_t fetch_max_bytes;
    int32_t fetch_session_count_max;
    int32_t producer_id_expiration_ms;
    int32_t producer_id_expiration_check_interval_ms;

    /* Groups. */
    int32_t group_initial_rebalance_delay_ms;
    int32_t group_min_session_timeout_ms;
    int32_t group_max_session_timeout_ms;
    int32_t group_max_size;
    int32_t consumer_session_timeout_ms;
    int32_t consumer_heartbeat_interval_ms;
    int32_t consumer_assignment_interval_ms;
    int32_t consumer_group_max_size;
    int32_t offset_metadata_max_bytes;
    int32_t offsets_retention_minutes;
    int64_t offsets_retention_check_interval_ms;
    int32_t offsets_topic_partition_count;
    int32_t offsets_topic_segment_bytes;

    /* Transactions. */
    int32_t transaction_topic_partition_count;
    int32_t transaction_topic_segment_bytes;
    int32_t transaction_max_timeout_ms;
    int32_t transactional_id_expiration_ms;

    /* ACLs, the audit log, quotas and limits. */
    bool has_authorizer;
    const char *super_users; /* Or NULL. */
    bool is_open_without_acls;
    enum audit_target audit_target;
    int64_t audit_bytes;
    int32_t quota_window_count;
    int32_t quota_window_seconds;
    int32_t acl_count_max;
    int32_t request_item_count_max;
    int32_t group_count_max;
    int64_t group_memory_bytes;
    int32_t producer_count_max;
    int32_t transactional_id_count_max;

    struct s3_options s3;

    /* Private. */
    struct arena arena;
    struct config_entries given; /* By any source. */
};

static inline bool settings_have_cluster(const struct broker_settings *settings) {
    return settings->etcd.urls != NULL;
}

void broker_settings_init(struct broker_settings *settings);
void broker_settings_deinit(struct broker_settings *settings);
static inline void broker_settings_cleanup(struct broker_settings *settings) {
    broker_settings_deinit(settings);
}

/* Reads KEY=VALUE lines, and the sections of catalog/declared_topics.h. An unknown key is an error.
 * The second takes the file's text, and overwrites it. */
MUST_USE bool broker_settings_read_file(struct broker_settings *settings, const char *path,
                                        struct error *err);
MUST_USE bool broker_settings_read_text(struct broker_settings *settings, const char *path,
                                        char *text, struct error *err);

/* Reads `environment`, which is laid out as `environ` is: VARVE_NUM_PARTITIONS gives
 * num.partitions. An unknown VARVE_ variable is logged as a warning. It is borrowed from then
 * on, for its AWS_ variables. */
MUST_USE bool broker_settings_read_environment(struct broker_settings *settings,
                                               char *const *environment, struct error *err);

/* For flags: --data-dir is log.dirs, --listen is listeners, --advertise is advertised.listeners
 * and --admin is admin.listener. _assign takes the KEY=VALUE of --set. */
MUST_USE bool broker_settings_set(struct broker_settings *settings, const char *name,
                                  const char *value, struct error *err);
MUST_USE bool broker_settings_assign(struct broker_settings *settings, const char *assignment,
                                     struct error *err);

/* Derives fields, and checks the settings against each other. */
MUST_USE bool broker_settings_finish(struct broker_settings *settings, struct error *err);

/* The plain text that a source gave for a setting, or NULL. */
const char *broker_settings_given(const struct broker_settings *settings, const char *name);

/* The table: the broker's own settings, then those that are defaults of topics' keys. */
size_t broker_setting_count(void);
size_t broker_setting_own_count(void);
struct setting broker_setting_at(size_t index);

/* Every setting, with its default and help: as plain text for --help, and as the reference page. */
void broker_settings_write_help(struct writer *out);
void broker_settings_write_reference(struct writer *out);
