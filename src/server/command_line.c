#include "server/command_line.h"

#include "base/nearest_name.h"
#include "base/setting.h"

enum flag_kind {
    FLAG_CONFIG,
    FLAG_SETTING,
    FLAG_ASSIGNMENT,
    FLAG_RESTORE,
    FLAG_READ_ONLY,
    FLAG_HELP,
    FLAG_VERSION,
};

struct flag {
    const char *name;
    const char *value_name; /* NULL if it takes none. */
    enum flag_kind kind;
    const char *setting;
    const char *help;
};

static const struct flag flags[] = {
    {"--config", "FILE", FLAG_CONFIG, NULL, "Read KEY=VALUE lines from a file."},
    {"--data-dir", "DIR", FLAG_SETTING, "log.dirs", "Where to keep the data."},
    {"--listen", "HOST:PORT", FLAG_SETTING, "listeners", "Where clients connect."},
    {"--advertise", "HOST:PORT", FLAG_SETTING, "advertised.listeners",
     "The address that clients are told to use."},
    {"--admin", "HOST:PORT|off", FLAG_SETTING, "admin.listener",
     "Where to serve the admin API, the console and /metrics."},
    {"--set", "KEY=VALUE", FLAG_ASSIGNMENT, NULL, "Give any setting. May be repeated."},
    {"--restore", NULL, FLAG_RESTORE, NULL,
     "If the data directory is empty, take over bucket.url from its latest restore point."},
    {"--read-only", NULL, FLAG_READ_ONLY, NULL,
     "With --restore: claim and change nothing in the bucket, for a drill."},
    {"--help", NULL, FLAG_HELP, NULL, "Show this text."},
    {"--version", NULL, FLAG_VERSION, NULL, "Show the version."},
};

struct given_flag {
    const struct flag *flag;
    const char *value;
};

struct given_flags {
    ARRAY_FIELDS(struct given_flag);
};

static void given_flags_cleanup(struct given_flags *given) {
    ARRAY_DEINIT(given);
}

static bool find_flag(struct bytes name, const struct flag **out, struct error *err) {
    if (bytes_equal(name, BYTES_LITERAL("-h"))) name = BYTES_LITERAL("--help");
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        *out = &flags[i];
        if (bytes_equal(name, bytes_of(flags[i].name))) return true;
        nearest_name_offer(&nearest, flags[i].name);
    }
    if (name.size == 0 || name.data[0] != '-' || nearest.name == NULL) {
        return error_set(err, ERR_INVALID, "unexpected argument %s. See varved --help",
                         QUOTED(name));
    }
    return error_set(err, ERR_INVALID, "unknown flag %s. Did you mean %s? See varved --help",
                     QUOTED(name), nearest.name);
}

/* A value follows its flag after "=", or as the next argument. */
static bool split(char *const *arguments, struct given_flags *out, struct error *err) {
    for (char *const *next = arguments + 1; *next != NULL; next++) {
        size_t name_bytes = strcspn(*next, "=");
        const struct flag *flag = NULL;
        if (!find_flag(bytes_at(*next, name_bytes), &flag, err)) return false;
        const char *value = (*next)[name_bytes] == '=' ? *next + name_bytes + 1 : NULL;
        if (flag->value_name == NULL && value != NULL) {
            return error_set(err, ERR_INVALID, "%s takes no value", flag->name);
        }
        if (flag->value_name != NULL && value == NULL) {
            if (next[1] == NULL || strncmp(next[1], "--", 2) == 0) {
                return error_set(err, ERR_INVALID, "%s needs a value: %s %s", flag->name,
                                 flag->name, flag->value_name);
            }
            value = *++next;
        }
        *ARRAY_PUSH(out) = (struct given_flag){flag, value};
    }
    return true;
}

static bool apply(const struct given_flag *given, struct broker_settings *settings,
                  struct error *err) {
    const struct flag *flag = given->flag;
    if (flag->kind != FLAG_SETTING && flag->kind != FLAG_ASSIGNMENT) return true;
    bool is_applied = flag->kind == FLAG_SETTING
                          ? broker_settings_set(settings, flag->setting, given->value, err)
                          : broker_settings_assign(settings, given->value, err);
    return is_applied || error_wrap(err, "%s", flag->name);
}

static bool is_given(const struct given_flags *given, enum flag_kind kind) {
    ARRAY_EACH(each, given) {
        if (each->flag->kind == kind) return true;
    }
    return false;
}

static bool choose_restore(const struct given_flags *given, struct broker_settings *settings,
                           struct error *err) {
    bool is_read_only = is_given(given, FLAG_READ_ONLY);
    if (!is_given(given, FLAG_RESTORE)) {
        return !is_read_only || error_set(err, ERR_INVALID, "--read-only needs --restore");
    }
    settings->restore_mode = is_read_only ? RESTORE_READ_ONLY : RESTORE_TAKE_OVER;
    return settings->bucket_url != NULL ||
           error_set(err, ERR_INVALID, "--restore needs a bucket: give --set bucket.url=URL");
}

bool command_line_read(char *const *arguments, char *const *environment,
                       struct broker_settings *settings, enum command *out, struct error *err) {
    AUTO(given_flags) given = {0};
    if (arguments[0] != NULL && !split(arguments, &given, err)) return false;
    *out = COMMAND_RUN;
    ARRAY_EACH(each, &given) {
        if (each->flag->kind == FLAG_HELP) *out = COMMAND_HELP;
        if (each->flag->kind == FLAG_VERSION) *out = COMMAND_VERSION;
    }
    if (*out != COMMAND_RUN) return true;

    ARRAY_EACH(each, &given) {
        if (each->flag->kind != FLAG_CONFIG) continue;
        if (!broker_settings_read_file(settings, each->value, err)) return false;
    }
    if (!broker_settings_read_environment(settings, environment, err)) return false;
    ARRAY_EACH(each, &given) {
        if (!apply(each, settings, err)) return false;
    }
    return broker_settings_finish(settings, err) && choose_restore(&given, settings, err);
}

void command_line_write_help(struct writer *out) {
    writer_format(out, "Usage: varved [FLAG]...\n\nRuns a Kafka-compatible broker.\n\nFlags:\n");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        const struct flag *flag = &flags[i];
        AUTO_FREE char *usage =
            mem_format("%s %s", flag->name, flag->value_name == NULL ? "" : flag->value_name);
        writer_format(out, "  %-24s%s", usage, flag->help);
        if (flag->setting != NULL) writer_format(out, " Sets %s.", flag->setting);
        writer_u8(out, '\n');
    }
    writer_format(out, "\nFlags beat variables such as VARVE_NUM_PARTITIONS, which beat the file.\n"
                       "\nSettings:\n");
    broker_settings_write_help(out);
}
