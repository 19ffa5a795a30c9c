/* The commands that make a topic or change its settings: create, fork, undelete and alter. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/configs.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static const char *sized_name(struct invocation *call, const json_t *reply) {
    int64_t count = field_number(reply, "partition_count");
    return arena_format(&call->arena, "%s, with %s partition%s", field_text(reply, "name"),
                        COUNT_TEXT(count), plural(count));
}

static void show_created(struct invocation *call, const struct outcome *outcome) {
    terminal_print("%s topic %s.", outcome->is_plan ? "This would create" : "Created",
                   sized_name(call, outcome->reply));
}

static bool run_create(struct invocation *call, struct error *err) {
    json_t *body = body_new(call);
    json_t *config = body_new(call);
    if (invocation_has(call, "--compact")) {
        json_object_set_new(config, "cleanup.policy", json_string("compact"));
    }
    if (!configs_read(call, "--config", config, err)) return false;
    json_object_set(body, "config", config);
    body_add(body, "partition_count", call, "--partitions");
    INVOCATION_EACH(each, call, "TOPIC") {
        json_object_set_new(body, "name", json_string(each->text));
        if (change_run(call, &(struct change){"POST", "/v1/topics", body, show_created}, err)) {
            continue;
        }
        if (err->code != ERR_EXISTS || !invocation_has(call, "--if-not-exists")) return false;
        terminal_note("Topic %s already exists, and stays as it is.", each->text);
    }
    return true;
}

static const struct parameter create_parameters[] = {
    {"TOPIC", .help = "A name of letters, digits, dots, underscores and dashes.",
     .is_repeated = true},
    {"--partitions", "N", "Default: the broker's num.partitions.", 'p', VALUE_NUMBER, 1, INT32_MAX},
    {"--config", "KEY=VALUE", "A setting. Sizes and durations may have units.", 'c',
     .is_repeated = true},
    {"--compact", NULL, "Keep the latest value of each key: cleanup.policy=compact."},
    {"--if-not-exists", NULL, "Do not fail if the topic exists."},
    PARAMETER_DRY_RUN,
    {0},
};

const struct command topic_create_command = {
    "create",
    "Create topics",
    .examples = "varve topic create orders --partitions 6\n"
                "varve topic create logs -c retention.ms=3d -c retention.bytes=10GiB\n"
                "varve topic create accounts --compact\n",
    .parameters = create_parameters,
    .run = run_create,
};

static void show_forked(struct invocation *call, const struct outcome *outcome) {
    terminal_print("%s %s as %s.", outcome->is_plan ? "This would fork" : "Forked",
                   invocation_text(call, "SOURCE"), sized_name(call, outcome->reply));
}

static bool run_fork(struct invocation *call, struct error *err) {
    if (!invocation_at_most_one(call, CHOICES("--snapshot", "--at"), err)) return false;
    note_time(call, "--at");
    json_t *body = body_new(call);
    body_add(body, "name", call, "NAME");
    body_add(body, "snapshot", call, "--snapshot");
    body_add(body, "at_ms", call, "--at");
    const char *path = client_path(call, "topics", "SOURCE", "/fork");
    return change_run(call, &(struct change){"POST", path, body, show_forked}, err);
}

static const struct parameter fork_parameters[] = {
    {"SOURCE", .help = "The topic to fork.", .completes = COMPLETE_TOPIC},
    {"NAME", .help = "The new topic's name."},
    {"--snapshot", "NAME", "Fork it as it is in this snapshot.", .completes = COMPLETE_SNAPSHOT},
    {"--at", "TIME", "Fork it as it was then, by the broker's clock.", .type = VALUE_TIME},
    PARAMETER_DRY_RUN,
    {0},
};

const struct command topic_fork_command = {
    "fork",
    "Make a writable copy of a topic, without copying data",
    .details = "The fork has the same records at the same offsets. Either topic can be changed or "
               "deleted without the other noticing.\n" TIME_HELP,
    .examples = "varve topic fork orders orders-test\n"
                "varve topic fork orders orders-before --at -1h\n"
                "varve topic fork orders orders-v1 --snapshot before-deploy\n",
    .parameters = fork_parameters,
    .run = run_fork,
};

static void show_undeleted(struct invocation *call, const struct outcome *outcome) {
    const char *old_name = invocation_text(call, "TOPIC");
    bool is_renamed = strcmp(old_name, field_text(outcome->reply, "name")) != 0;
    terminal_print("%s back topic %s%s%s.", outcome->is_plan ? "This would bring" : "Brought",
                   is_renamed ? old_name : "", is_renamed ? " as " : "",
                   sized_name(call, outcome->reply));
    const char *groups = field_join(outcome->reply, "groups", &call->arena);
    if (groups[0] != '\0') terminal_print("With it come the offsets of: %s.", groups);
}

static bool run_undelete(struct invocation *call, struct error *err) {
    json_t *body = body_new(call);
    body_add(body, "name", call, "--as");
    const char *path = client_path(call, "topics", "TOPIC", "/undelete");
    if (change_run(call, &(struct change){"POST", path, body, show_undeleted}, err)) return true;
    if (err->code != ERR_EXISTS || strstr(err->text, "--as") != NULL) return false;
    struct error refusal = *err;
    return error_set(err, ERR_EXISTS, "%s\nGive it another name with --as.", refusal.text);
}

static const struct parameter undelete_parameters[] = {
    {"TOPIC", .help = "The name that it had."},
    {"--as", "NAME", "Give it this name, for when the old one is in use again."},
    PARAMETER_DRY_RUN,
    {0},
};

const struct command topic_undelete_command = {
    "undelete",
    "Bring back a deleted topic",
    .details = "It returns with its settings and group offsets, under a new topic id. "
               "`varve topic list --deleted` shows which topics are still kept.",
    .examples = "varve topic undelete orders\n"
                "varve topic undelete orders --as orders-old\n",
    .parameters = undelete_parameters,
    .run = run_undelete,
};

static void show_grown(struct invocation *call, const struct outcome *outcome) {
    terminal_print("Topic %s %s %s partitions. Some keys %s to other partitions than before.",
                   field_text(outcome->reply, "name"), outcome->is_plan ? "would have" : "now has",
                   COUNT_TEXT(field_number(outcome->reply, "partition_count")),
                   outcome->is_plan ? "would go" : "will go");
}

static void show_altered(struct invocation *call, const struct outcome *outcome) {
    const char *topic = invocation_text(call, "TOPIC");
    AUTO(table) table = table_of("KEY", "BEFORE", "AFTER");
    FIELD_EACH(each, outcome->reply, "changes") {
        const char *name = field_text(each, "name");
        table_text(&table, name);
        table_text(&table, configs_value_text(name, field_text(each, "before"), &call->arena));
        table_text(&table, configs_value_text(name, field_text(each, "after"), &call->arena));
    }
    if (table.cells.count == 0) {
        terminal_print("Topic %s already has those values.", topic);
        return;
    }
    terminal_print("%s the settings of %s%s", outcome->is_plan ? "This would change" : "Changed",
                   topic, outcome->is_repeat ? "." : ":");
    if (!outcome->is_repeat) table_print(&table);
    if (outcome->is_repeat || !field_is_true(outcome->reply, "discards_data")) return;
    const json_t *removal = json_object_get(outcome->reply, "removal");
    int64_t count = field_number(removal, "offset_count");
    if (count > 0) {
        terminal_print("Retention %s %s offset%s (%s) at once.",
                       outcome->is_plan ? "would remove" : "removes", COUNT_TEXT(count),
                       plural(count), SIZE_TEXT(field_number(removal, "size_bytes")));
    }
    terminal_warn("With these settings, the topic discards records that it kept before.");
    int64_t undo_ms = field_number(outcome->reply, "undo_ms");
    if (undo_ms > 0) {
        terminal_print("A snapshot keeps them for %s: see `varve snapshot list --topic %s`.",
                       DURATION_TEXT(undo_ms), topic);
    }
}

static const char *ask_to_alter(struct invocation *call, const json_t *plan) {
    return field_is_true(plan, "discards_data") ? "Change the settings?" : NULL;
}

static bool run_alter(struct invocation *call, struct error *err) {
    json_t *config = body_new(call);
    INVOCATION_EACH(each, call, "--unset") json_object_set_new(config, each->text, json_null());
    if (!configs_read(call, "--config", config, err)) return false;
    bool has_config = json_object_size(config) > 0;
    bool grows = invocation_has(call, "--partitions");
    if (!has_config && !grows) {
        return error_set(err, ERR_INVALID,
                         "give --config KEY=VALUE, --unset KEY or --partitions N");
    }
    json_t *growth = body_new(call);
    body_add(growth, "partition_count", call, "--partitions");
    struct change grow = {"POST", client_path(call, "topics", "TOPIC", "/grow"), growth,
                          show_grown};
    struct change alter = {"PATCH", client_path(call, "topics", "TOPIC", "/config"),
                           client_keep(call, json_pack("{sO}", "config", config)), show_altered,
                           ask_to_alter};
    /* They are two requests, so a count that would be refused must stop the first. */
    json_t *plan = NULL;
    const char *trial = client_query(call, grow.path, "dry_run", "true");
    if (has_config && grows && !client_send(call, "POST", trial, growth, &plan, err)) return false;
    return (!has_config || change_run(call, &alter, err)) &&
           (!grows || change_run(call, &grow, err));
}

static const struct parameter alter_parameters[] = {
    PARAMETER_TOPIC,
    {"--config", "KEY=VALUE", "Set a key. Sizes and durations may have units.", 'c',
     .is_repeated = true},
    {"--unset", "KEY", "Take a key back to its default.", .is_repeated = true},
    {"--partitions", "N", "Add partitions, up to this total.", 'p', VALUE_NUMBER, 1, INT32_MAX},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

const struct command topic_alter_command = {
    "alter",
    "Change a topic's settings, or add partitions",
    .details = "It asks first if the change discards data, as a shorter retention does. "
               "`varve topic describe TOPIC --all` lists the keys.",
    .examples = "varve topic alter logs -c retention.ms=30d -c max.message.bytes=4MiB\n"
                "varve topic alter logs --unset retention.bytes\n"
                "varve topic alter orders --partitions 12\n",
    .parameters = alter_parameters,
    .run = run_alter,
};
