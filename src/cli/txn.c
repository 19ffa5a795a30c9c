/* `varve txn`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

#define PARAMETER_ID                                                                               \
    { "ID", .help = "The transactional id.", .completes = COMPLETE_TRANSACTION }

static int64_t open_ms(const struct invocation *call, const json_t *txn) {
    if (field_is_null(txn, "started_ms")) return -1;
    return MAX(call->wall_ms - field_number(txn, "started_ms"), 0);
}

static void show_transactions(struct invocation *call, const json_t *transactions) {
    AUTO(table) table = table_of("ID", "STATE", ">PRODUCER", ">EPOCH", ">OPEN FOR", "TOPICS");
    ITEMS_EACH(txn, transactions) {
        table_bytes(&table, field_bytes(txn, "name"));
        table_text(&table, field_text(txn, "state"));
        table_number(&table, field_number(txn, "producer_id"));
        table_number(&table, field_number(txn, "producer_epoch"));
        table_duration(&table, open_ms(call, txn));
        AUTO(writer) topics = {0};
        FIELD_EACH(each, txn, "topics") {
            writer_format(&topics, "%s%s", topics.size == 0 ? "" : ", ", field_text(each, "topic"));
        }
        table_bytes(&table, writer_result(&topics));
    }
    table_print_or(&table, "No transactions were found.");
}

static bool run_list(struct invocation *call, struct error *err) {
    const char *path = "/v1/transactions";
    path = client_query(call, path, "contains", invocation_text(call, "TEXT"));
    path = client_query(call, path, "state", invocation_text(call, "--state"));
    json_t *items = NULL;
    return client_list(call, path, &items, err) && report(call, items, show_transactions);
}

static const struct parameter list_parameters[] = {
    PARAMETER_PART_OF_NAME,
    {"--state", "STATE", "List only those in this state.", .type = VALUE_CHOICE,
     .choices = CHOICES("Ongoing", "Empty", "PrepareCommit", "PrepareAbort", "CompleteCommit",
                        "CompleteAbort")},
    {0},
};

static const struct command list_command = {
    "list",
    "List transactional ids",
    .examples = "# Find what holds consumers back\n"
                "varve txn list --state ongoing\n",
    .parameters = list_parameters,
    .run = run_list,
};

static void print_partitions(struct invocation *call, const json_t *txn) {
    AUTO(table) table = table_of("TOPIC", "PARTITIONS");
    FIELD_EACH(each, txn, "topics") {
        table_text(&table, field_text(each, "topic"));
        table_text(&table, field_join(each, "partitions", &call->arena));
    }
    if (table.cells.count > 0) table_print(&table);
}

static void show_transaction(struct invocation *call, const json_t *txn) {
    AUTO(table) facts = {0};
    table_text(&facts, "Id");
    table_bytes(&facts, field_bytes(txn, "name"));
    table_fact(&facts, "State", "%s", field_text(txn, "state"));
    table_fact(&facts, "Producer", "%" PRId64 ", epoch %" PRId64, field_number(txn, "producer_id"),
               field_number(txn, "producer_epoch"));
    table_fact(&facts, "Timeout", "%s", DURATION_TEXT(field_number(txn, "timeout_ms")));
    if (open_ms(call, txn) >= 0) {
        table_fact(&facts, "Began", "%s, %s ago", TIME_TEXT(field_number(txn, "started_ms")),
                   DURATION_TEXT(open_ms(call, txn)));
    }
    table_print(&facts);
    if (json_array_size(json_object_get(txn, "topics")) > 0) terminal_print("%s", "");
    print_partitions(call, txn);
}

static bool run_describe(struct invocation *call, struct error *err) {
    json_t *txn = NULL;
    return client_get(call, client_path(call, "transactions", "ID", ""), &txn, err) &&
           report(call, txn, show_transaction);
}

static const struct parameter describe_parameters[] = {PARAMETER_ID, {0}};

static const struct command describe_command = {
    "describe",
    "Show a transaction's state and partitions",
    .examples = "varve txn describe payments-1\n",
    .parameters = describe_parameters,
    .run = run_describe,
};

static void show_aborted(struct invocation *call, const struct outcome *outcome) {
    const json_t *txn = json_object_get(outcome->reply, "transaction");
    terminal_print("%s the transaction of %s, open for %s, and %s its producer.",
                   outcome->is_plan ? "This would abort" : "Aborted",
                   terminal_safe(field_bytes(txn, "name"), &call->arena),
                   DURATION_TEXT(MAX(open_ms(call, txn), 0)),
                   outcome->is_plan ? "fence" : "fenced");
    if (!outcome->is_repeat) print_partitions(call, txn);
}

static const char *ask_to_abort(struct invocation *call, const json_t *plan) {
    return "Abort it?";
}

static bool run_abort(struct invocation *call, struct error *err) {
    const char *path = client_path(call, "transactions", "ID", "/abort");
    struct change change = {"POST", path, body_new(call), show_aborted, ask_to_abort};
    return change_run(call, &change, err);
}

static const struct parameter abort_parameters[] = {
    PARAMETER_ID, PARAMETER_DRY_RUN, PARAMETER_YES, {0}};

static const struct command abort_command = {
    "abort",
    "Abort an open transaction, and fence its producer",
    .details = "Its records never reach consumers that read committed records, and they can go on.",
    .examples = "varve txn abort payments-1\n",
    .parameters = abort_parameters,
    .run = run_abort,
};

const struct command txn_command = {
    "txn",
    "See and abort transactions",
    .children = COMMANDS(&list_command, &describe_command, &abort_command),
};
