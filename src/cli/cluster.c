/* `varve cluster`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/terminal.h"

#include <string.h>
#include <time.h>

enum { DRAIN_POLL_MS = 100 };

static void show_status(struct invocation *call, const json_t *cluster) {
    AUTO(table) facts = {0};
    table_fact(&facts, "Cluster", "%s", field_text(cluster, "cluster_id"));
    if (field_is_true(cluster, "enabled")) {
        table_fact(&facts, "Format", "%" PRId64, field_number(cluster, "format"));
        table_fact(&facts, "Without a leader", "%" PRId64,
                   field_number(cluster, "leaderless_count"));
    } else {
        table_fact(&facts, "Mode", "%s", "a single broker");
    }
    if (field_is_true(cluster, "isolated")) {
        table_fact(&facts, "Warning", "%s", "this broker is cut off from etcd, so this may be old");
    }
    table_print(&facts);
    terminal_print("%s", "");

    AUTO(table) table =
        table_of(">BROKER", "STATE", "ADDRESS", "RACK", ">PARTITIONS", ">COORDINATORS", "VERSION");
    FIELD_EACH(broker, cluster, "brokers") {
        table_number(&table, field_number(broker, "node_id"));
        table_format(&table, "%s%s", field_text(broker, "state"),
                     field_is_true(broker, "controller") ? ", controller" : "");
        const json_t *listener = json_array_get(json_object_get(broker, "listeners"), 0);
        table_text(&table, field_text(listener, "address"));
        table_text(&table, field_text(broker, "rack"));
        table_number(&table, field_number(broker, "partition_count"));
        table_number(&table, field_number(broker, "coordinator_count"));
        table_text(&table, field_text(broker, "version"));
    }
    table_print(&table);
}

static bool run_status(struct invocation *call, struct error *err) {
    json_t *cluster = NULL;
    return client_get(call, "/v1/cluster", &cluster, err) && report(call, cluster, show_status);
}

static const struct command status_command = {
    "status",
    "Show the brokers, and what each leads",
    .examples = "varve cluster status\n",
    .run = run_status,
};

static int64_t broker_id(const struct invocation *call) {
    return invocation_number(call, "BROKER", 0);
}

/* NULL if it has left. */
static const json_t *find_broker(const json_t *cluster, int64_t node_id) {
    FIELD_EACH(broker, cluster, "brokers") {
        if (field_number(broker, "node_id") == node_id) return broker;
    }
    return NULL;
}

static int64_t led_count(const json_t *broker) {
    if (broker == NULL) return 0;
    return field_number(broker, "partition_count") + field_number(broker, "coordinator_count");
}

static bool await_drain(struct invocation *call, json_t *reply, struct error *err) {
    AUTO(progress) progress = {.label = "Draining", .unit = PROGRESS_TIME};
    for (;;) {
        json_t *cluster = NULL;
        if (!client_get(call, "/v1/cluster", &cluster, err)) return false;
        json_object_set(reply, "cluster", cluster);
        client_release_last(call);
        const json_t *broker = find_broker(cluster, broker_id(call));
        if (led_count(broker) == 0) return true;
        if (strcmp(field_text(broker, "state"), "serving") == 0) {
            return error_set(err, ERR_CONFLICT, "the drain was undone, or the broker restarted");
        }
        progress_show(&progress, 0);
        (void)nanosleep(&(struct timespec){.tv_nsec = DRAIN_POLL_MS * 1000000L}, NULL);
    }
}

static void show_drain(struct invocation *call, const json_t *reply) {
    int64_t id = broker_id(call);
    int64_t count = led_count(find_broker(json_object_get(reply, "cluster"), id));
    bool is_plan = field_is_true(reply, "dry_run");
    if (invocation_has(call, "--undo")) {
        terminal_print("Broker %" PRId64 " %s partitions again.", id,
                       is_plan ? "would take" : "takes");
    } else if (count == 0 && !is_plan) {
        terminal_print("Broker %" PRId64 " is drained, and leads nothing.", id);
    } else {
        terminal_print("Broker %" PRId64 " %s on the %" PRId64 " logs that it leads.", id,
                       is_plan ? "would pass" : "is passing", count);
    }
}

static bool run_drain(struct invocation *call, struct error *err) {
    bool is_undo = invocation_has(call, "--undo");
    bool is_plan = invocation_has(call, "--dry-run");
    const char *path = arena_format(&call->arena, "/v1/cluster/brokers/%" PRId64 "/drain%s",
                                    broker_id(call), is_plan ? "?dry_run=true" : "");
    json_t *reply = NULL;
    if (!client_send(call, is_undo ? "DELETE" : "POST", path, NULL, &reply, err)) return false;
    bool waits = !is_undo && !is_plan && !invocation_has(call, "--no-wait");
    return (!waits || await_drain(call, reply, err)) && report(call, reply, show_drain);
}

static const struct parameter drain_parameters[] = {
    {"BROKER", .help = "Its node id.", .type = VALUE_NUMBER, .most = INT32_MAX},
    {"--undo", .help = "Let it lead partitions again."},
    {"--no-wait", .help = "Return before its partitions have moved."},
    PARAMETER_DRY_RUN,
    {0},
};

static const struct command drain_command = {
    "drain",
    "Move a broker's partitions and coordinators to the others",
    .details = "No data is copied. The broker stays empty until it restarts, or until --undo.",
    .examples = "varve cluster drain 2\n"
                "varve cluster drain 2 --undo\n",
    .parameters = drain_parameters,
    .run = run_drain,
};

static bool raises_format(const json_t *reply) {
    return field_number(reply, "after") > field_number(reply, "before");
}

static void show_upgrade(struct invocation *call, const struct outcome *outcome) {
    int64_t after = field_number(outcome->reply, "after");
    if (raises_format(outcome->reply)) {
        terminal_print("%s the cluster's format to %" PRId64 ".",
                       outcome->is_plan ? "This would raise" : "Raised", after);
    } else {
        terminal_print("The format stays %" PRId64 ", the highest that every broker knows.", after);
    }
}

static const char *ask_to_upgrade(struct invocation *call, const json_t *plan) {
    return raises_format(plan) ? "Older releases can then no longer join. Go on?" : NULL;
}

static bool run_upgrade(struct invocation *call, struct error *err) {
    struct change change = {"POST", "/v1/cluster/upgrade", body_new(call), show_upgrade,
                            ask_to_upgrade};
    change.is_void_unless_asked = true;
    return change_run(call, &change, err);
}

static const struct parameter upgrade_parameters[] = {PARAMETER_DRY_RUN, PARAMETER_YES, {0}};

static const struct command upgrade_command = {
    "upgrade",
    "Raise the cluster's format, once every broker runs a new release",
    .examples = "varve cluster upgrade\n",
    .parameters = upgrade_parameters,
    .run = run_upgrade,
};

const struct command cluster_command = {
    "cluster",
    "See and drain the brokers of a cluster",
    .children = COMMANDS(&status_command, &drain_command, &upgrade_command),
};
