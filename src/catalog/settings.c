#include "catalog/settings.h"

#include "base/nearest_name.h"
#include "catalog/listeners.h"
#include "catalog/security_settings.h"

#include <ctype.h>
#include <stdlib.h>

enum { MINUTE_MS = 60 * 1000, HOUR_MS = 60 * MINUTE_MS };

static const char variable_prefix[] = "VARVE_";

void broker_settings_init(struct broker_settings *settings) {
    *settings = (struct broker_settings){0};
    size_t count = broker_setting_count();
    settings->given.items = ARENA_ARRAY(&settings->arena, struct config_entry, count);
    for (size_t i = 0; i < count; i++) {
        struct setting setting = broker_setting_at(i);
        struct error err;
        CHECK(setting.default_text == NULL ||
              setting_parse(&setting, bytes_of(setting.default_text), &settings->arena, settings,
                            &err));
    }
}

void broker_settings_deinit(struct broker_settings *settings) {
    arena_deinit(&settings->arena);
}

const char *broker_settings_given(const struct broker_settings *settings, const char *name) {
    return config_entries_find(settings->given, name);
}

static bool find_setting(struct bytes name, struct setting *out, struct error *err) {
    size_t count = broker_setting_count();
    for (size_t i = 0; i < count; i++) {
        *out = broker_setting_at(i);
        if (bytes_equal(name, bytes_of(out->name))) return true;
    }
    const struct topic_key *key = topic_key_find(name);
    if (key != NULL && key->broker_name != NULL) {
        return error_set(err, ERR_NOT_FOUND, "%s is a topic config: the broker's setting is %s",
                         key->setting.name, key->broker_name);
    }
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < count; i++) nearest_name_offer(&nearest, broker_setting_at(i).name);
    return error_set(err, ERR_NOT_FOUND, "unknown setting %s: the nearest is %s", QUOTED(name),
                     nearest.name);
}

static bool store_value(struct broker_settings *settings, struct bytes name, struct bytes value,
                        struct error *err) {
    struct setting setting;
    if (!find_setting(name, &setting, err) ||
        !setting_parse(&setting, value, &settings->arena, settings, err)) {
        return false;
    }
    const char *text = setting_normalize(&setting, value, &settings->arena);
    config_entries_put(&settings->given, setting.name, text);
    return true;
}

bool broker_settings_set(struct broker_settings *settings, const char *name, const char *value,
                         struct error *err) {
    return store_value(settings, bytes_of(name), bytes_of(value), err);
}

bool broker_settings_assign(struct broker_settings *settings, const char *assignment,
                            struct error *err) {
    const char *equals = strchr(assignment, '=');
    if (equals == NULL) {
        /* Only the start is quoted, as a secret may follow. */
        struct bytes start = bytes_at(assignment, strcspn(assignment, " :"));
        return error_set(err, ERR_INVALID, "%s is not KEY=VALUE", QUOTED(start));
    }
    struct bytes name = setting_trim(bytes_at(assignment, (size_t)(equals - assignment)));
    return store_value(settings, name, bytes_of(equals + 1), err);
}

/* The `varve` command reads these, and is often run from the same shell. */
static bool is_for_command_line(const char *name) {
    static const char *const names[] = {"url",   "user",    "password",  "new.password",
                                        "token", "ca.file", "cert.file", "key.file"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) return true;
    }
    return false;
}

bool broker_settings_read_environment(struct broker_settings *settings, char *const *environment,
                                      struct error *err) {
    settings->s3.environment = environment;
    size_t prefix_size = strlen(variable_prefix);
    for (; *environment != NULL; environment++) {
        const char *equals = strchr(*environment, '=');
        if (equals == NULL || strncmp(*environment, variable_prefix, prefix_size) != 0) continue;
        struct bytes variable = bytes_at(*environment, (size_t)(equals - *environment));
        AUTO_FREE char *name =
            mem_format("%.*s", (int)(variable.size - prefix_size), *environment + prefix_size);
        for (char *c = name; *c != '\0'; c++) *c = (char)(*c == '_' ? '.' : tolower((uint8_t)*c));
        if (broker_settings_set(settings, name, equals + 1, err)) continue;
        if (err->code != ERR_NOT_FOUND) return error_wrap(err, "variable %s", QUOTED(variable));
        if (is_for_command_line(name)) continue;
        logger_warn("ignoring variable %s: %s", QUOTED(variable), err->text);
    }
    return true;
}

/* Lets a setting in a coarser unit stand in for `name`, unless that is set. */
static bool derive_ms(struct broker_settings *settings, const char *name, const char *coarse_name,
                      int64_t unit_ms, struct error *err) {
    const char *coarse = broker_settings_given(settings, coarse_name);
    if (coarse == NULL || broker_settings_given(settings, name) != NULL) return true;
    int64_t count = strtoll(coarse, NULL, 10);
    AUTO_FREE char *text = mem_format("%" PRId64, count < 0 ? -1 : count * unit_ms);
    return broker_settings_set(settings, name, text, err);
}

/* An empty text stands for none, so that a variable can undo a line of the file. */
static void drop_empty_texts(struct broker_settings *settings) {
    const char **texts[] = {
        &settings->protocol_map_text,
        &settings->tls.certificate_file,
        &settings->tls.key_file,
        &settings->tls.key_password,
        &settings->tls.ca_file,
        &settings->bootstrap_user,
        &settings->tokens.keys_url,
        &settings->tokens.keys_ca_file,
        &settings->tokens.issuer,
        &settings->tokens.audiences,
        &settings->bucket_url,
        &settings->etcd.urls,
        &settings->etcd.user,
        &settings->etcd.password,
        &settings->etcd.ca_file,
        &settings->etcd.key_file,
        &settings->etcd.certificate_file,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*texts[i] != NULL && **texts[i] == '\0') *texts[i] = NULL;
    }
}

static bool check_cluster(const struct broker_settings *settings, struct error *err) {
    if (!settings_have_cluster(settings)) return true;
    if (settings->bucket_url == NULL) {
        return error_set(err, ERR_INVALID,
                         "cluster.etcd needs bucket.url, since a cluster keeps its data there");
    }
    if (strncmp(settings->bucket_url, "file:", strlen("file:")) == 0) {
        return error_set(err, ERR_INVALID,
                         "a file:// bucket.url is for a single broker: a cluster needs S3");
    }
    return settings->durability == DURABILITY_FSYNC ||
           error_set(err, ERR_INVALID,
                     "durability=os is for a single broker: a cluster acknowledges a write once "
                     "the bucket has it");
}

bool broker_settings_finish(struct broker_settings *settings, struct error *err) {
    drop_empty_texts(settings);
    if (!derive_ms(settings, "log.retention.ms", "log.retention.minutes", MINUTE_MS, err) ||
        !derive_ms(settings, "log.retention.ms", "log.retention.hours", HOUR_MS, err) ||
        !derive_ms(settings, "log.roll.ms", "log.roll.hours", HOUR_MS, err) ||
        !listeners_derive(settings, err) || !security_settings_finish(settings, err)) {
        return false;
    }
    if (settings->topic_defaults.retention_ms == 0) {
        return error_set(err, ERR_INVALID,
                         "a log.retention.ms, .minutes or .hours of 0 would delete all records: "
                         "use -1 to keep them for ever");
    }
    if (settings->group_min_session_timeout_ms > settings->group_max_session_timeout_ms) {
        return error_set(err, ERR_INVALID,
                         "group.min.session.timeout.ms is above group.max.session.timeout.ms");
    }
    if (settings->consumer_heartbeat_interval_ms >= settings->consumer_session_timeout_ms) {
        return error_set(err, ERR_INVALID,
                         "group.consumer.heartbeat.interval.ms must be below "
                         "group.consumer.session.timeout.ms");
    }
    if (settings->default_partition_count > settings->partition_count_max) {
        return error_set(err, ERR_INVALID, "num.partitions is above max.partitions");
    }
    if (!check_cluster(settings, err)) return false;
    settings->topic_defaults.is_remote_storage_enabled = settings->bucket_url != NULL;
    return topic_config_check(&settings->topic_defaults, err) ||
           error_wrap(err, "the defaults for topics");
}
