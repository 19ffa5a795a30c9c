/* `varve broker`. */
#include "base/nearest_name.h"
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/configs.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static void add_moment(struct table *facts, const char *name, int64_t wall_ms, int64_t now_ms) {
    table_fact(facts, name, "%s, %s ago", TIME_TEXT(wall_ms),
               DURATION_TEXT(MAX(now_ms - wall_ms, 0)));
}

static void add_bucket(struct table *facts, const json_t *broker) {
    if (field_is_null(broker, "bucket_url")) return;
    table_fact(facts, "Bucket", "%s%s", field_text(broker, "bucket_url"),
               field_is_true(broker, "read_only") ? " (read-only)" : "");
    const json_t *point = json_object_get(broker, "restore_point");
    int64_t now_ms = field_number(broker, "now_ms");
    if (!field_is_null(point, "taken_ms")) {
        add_moment(facts, "Restore point", field_number(point, "taken_ms"), now_ms);
    } else if (json_is_object(point)) {
        table_fact(facts, "Restore point", field_is_true(point, "enabled") ? "none yet" : "off");
    }
    if (!field_is_null(point, "restored_from_ms")) {
        add_moment(facts, "Restored from", field_number(point, "restored_from_ms"), now_ms);
    }
}

static void add_traffic(struct table *facts, const json_t *stats) {
    if (!json_is_object(stats)) return;
    table_fact(facts, "Memory", "%s", SIZE_TEXT(field_number(stats, "resident_bytes")));
    table_fact(facts, "Connections", "%s", COUNT_TEXT(field_number(stats, "connection_count")));
    int64_t count = field_number(stats, "produced_records");
    table_fact(facts, "Since the start", "%s record%s in (%s), %s out", COUNT_TEXT(count),
               plural(count), SIZE_TEXT(field_number(stats, "produced_bytes")),
               SIZE_TEXT(field_number(stats, "fetched_bytes")));
}

static void show_status(struct invocation *call, const json_t *broker) {
    AUTO(table) facts = {0};
    if (call->status == EXIT_DONE) table_fact(&facts, "Health", "ok");
    FIELD_EACH(problem, broker, "problems") {
        table_text(&facts, "Problem");
        table_text(&facts, json_string_value(problem));
    }
    table_fact(&facts, "Version", "%s", field_text(broker, "version"));
    table_fact(&facts, "Cluster", "%s, node %" PRId64, field_text(broker, "cluster_id"),
               field_number(broker, "node_id"));
    add_moment(&facts, "Started", field_number(broker, "started_ms"),
               field_number(broker, "now_ms"));
    FIELD_EACH(listener, broker, "listeners") {
        const char *name = field_text(listener, "name");
        const char *protocol = field_text(listener, "protocol");
        bool is_named = strcmp(name, protocol) != 0;
        table_fact(&facts, "Listener", "%s://%s%s%s", name, field_text(listener, "address"),
                   is_named ? ", " : "", is_named ? protocol : "");
    }
    int64_t count = field_number(broker, "partition_count");
    table_fact(&facts, "Topics", "%s, with %s partition%s and %s",
               COUNT_TEXT(field_number(broker, "topic_count")), COUNT_TEXT(count), plural(count),
               SIZE_TEXT(field_number(broker, "size_bytes")));
    table_fact(&facts, "Data", "%s", field_text(broker, "data_dir"));
    table_fact(&facts, "Durability", "%s", field_text(broker, "durability"));
    table_fact(&facts, "Disk", "%s free of %s", SIZE_TEXT(field_number(broker, "disk_free_bytes")),
               SIZE_TEXT(field_number(broker, "disk_size_bytes")));
    add_bucket(&facts, broker);
    add_traffic(&facts, json_object_get(broker, "stats"));
    table_print(&facts);
}

/* It is null if the caller may not see it, or the broker has none. */
static bool add_part(struct invocation *call, json_t *broker, const char *name, const char *path,
                     struct error *err) {
    json_t *part = json_null();
    bool is_read = client_get(call, path, &part, err);
    json_object_set(broker, name, part);
    return is_read || err->code != ERR_UNAVAILABLE;
}

static bool run_status(struct invocation *call, struct error *err) {
    json_t *broker = NULL;
    if (!client_get(call, "/v1/broker", &broker, err) ||
        !add_part(call, broker, "stats", "/v1/broker/stats", err) ||
        !add_part(call, broker, "restore_point", "/v1/restore-point", err)) {
        return false;
    }
    if (json_array_size(json_object_get(broker, "problems")) > 0) call->status = EXIT_ANSWER_IS_NO;
    return report(call, broker, show_status);
}

static const struct command status_command = {
    "status",
    "Show the broker's health, addresses and use of the disk",
    .details =
        "It exits with 1 if the broker reports a problem, and with 3 if it cannot be reached.",
    .examples = "varve broker status\n"
                "varve --url https://broker.example.com:9644 --user admin broker status\n",
    .run = run_status,
};

static void show_config(struct invocation *call, const json_t *items) {
    if (json_array_size(items) != 1 || !invocation_has(call, "KEY")) {
        configs_print(call, items);
        return;
    }
    const json_t *item = json_array_get(items, 0);
    const char *name = field_text(item, "name");
    const char *value = configs_value_text(name, field_text(item, "value"), &call->arena);
    AUTO(table) facts = {0};
    table_fact(&facts, "Key", "%s", name);
    table_fact(&facts, "Value", "%s", field_is_true(item, "secret") ? "(secret)" : value);
    table_fact(&facts, "Default", "%s",
               configs_value_text(name, field_text(item, "default"), &call->arena));
    table_fact(&facts, "Allowed", "%s", field_text(item, "allowed"));
    table_fact(&facts, "Meaning", "%s", field_text(item, "help"));
    table_print(&facts);
}

static bool run_config(struct invocation *call, struct error *err) {
    json_t *reply = NULL;
    if (!client_get(call, "/v1/broker/config", &reply, err)) return false;
    const char *key = invocation_text(call, "KEY");
    struct nearest_name nearest = {.wanted = bytes_of(key)};
    json_t *shown = client_keep(call, json_array());
    FIELD_EACH(item, reply, "items") {
        const char *name = field_text(item, "name");
        if (key != NULL && strcmp(name, key) == 0) {
            return report(call, client_keep(call, json_pack("[O]", item)), show_config);
        }
        if (key != NULL) nearest_name_offer(&nearest, name);
        bool is_default = strcmp(field_text(item, "source"), "default") == 0;
        if (is_default && invocation_has(call, "--changed")) continue;
        if (key == NULL || strstr(name, key) != NULL) json_array_append(shown, item);
    }
    if (json_array_size(shown) == 0 && nearest.name != NULL && !invocation_has(call, "--changed")) {
        return error_set(err, ERR_NOT_FOUND, "there is no setting %s. Did you mean %s?",
                         QUOTED(nearest.wanted), nearest.name);
    }
    return report(call, shown, show_config);
}

static const struct parameter config_parameters[] = {
    {"KEY", .help = "A key to explain, or a part of the keys to list.", .is_optional = true},
    {"--changed", NULL, "Leave out the settings that have their defaults."},
    {0},
};

static const struct command config_command = {
    "config",
    "Show the broker's settings",
    .details = "To change one, restart varved with --set KEY=VALUE or another config file.",
    .examples = "varve broker config --changed\n"
                "varve broker config retention\n"
                "varve broker config memory.bytes\n",
    .parameters = config_parameters,
    .run = run_config,
};

static void show_restore_point(struct invocation *call, const json_t *point) {
    int64_t count = field_number(point, "object_count");
    terminal_print("The bucket has a restore point as of %s, with %s in %s object%s.",
                   TIME_TEXT(field_number(point, "taken_ms")),
                   SIZE_TEXT(field_number(point, "size_bytes")), COUNT_TEXT(count), plural(count));
}

static bool run_restore_point(struct invocation *call, struct error *err) {
    json_t *point = NULL;
    return client_send(call, "POST", "/v1/restore-point", body_new(call), &point, err) &&
           report(call, point, show_restore_point);
}

static const struct command restore_point_command = {
    "restore-point",
    "Write a restore point to the bucket now",
    .details =
        "It returns once `varved --restore` could bring back all that has been acknowledged. "
        "`varve broker status` shows the age of the latest one.",
    .examples = "varve broker restore-point\n",
    .run = run_restore_point,
};

const struct command broker_command = {
    "broker",
    "See the broker's health and settings",
    .children = COMMANDS(&status_command, &config_command, &restore_point_command),
};
