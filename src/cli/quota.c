/* `varve quota`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static const struct {
    const char *flag, *field;
} rates[] = {{"--produce", "producer_byte_rate"}, {"--consume", "consumer_byte_rate"}};

static void show_quotas(struct invocation *call, const json_t *quotas) {
    AUTO(table) table = table_of("USER", "CLIENT", ">PRODUCE", ">CONSUME");
    ITEMS_EACH(quota, quotas) {
        table_bytes(&table, field_bytes(quota, "user"));
        table_bytes(&table, field_bytes(quota, "client_id"));
        for (size_t i = 0; i < COUNT_OF(rates); i++) {
            int64_t rate = field_number(quota, rates[i].field);
            table_format(&table, "%s%s", rate < 0 ? "" : SIZE_TEXT(rate), rate < 0 ? "" : "/s");
        }
    }
    table_print_or(&table, "There are no quotas.");
}

static bool run_list(struct invocation *call, struct error *err) {
    json_t *quotas = NULL;
    return client_list(call, "/v1/quotas", &quotas, err) && report(call, quotas, show_quotas);
}

static const struct command list_command = {
    "list",
    "List quotas",
    .examples = "varve quota list\n",
    .run = run_list,
};

static void show_set(struct invocation *call, const struct outcome *outcome) {
    terminal_print(outcome->is_plan ? "The quota would be:" : "The quota is now:");
    AUTO_JSON json_t *quotas = json_pack("[O]", json_object_get(outcome->reply, "quota"));
    show_quotas(call, quotas);
}

static void show_deleted(struct invocation *call, const struct outcome *outcome) {
    terminal_print(outcome->is_plan ? "This would delete the quota." : "Deleted the quota.");
}

static bool read_entity(struct invocation *call, json_t *body, struct error *err) {
    body_add(body, "user", call, "--for-user");
    body_add(body, "client_id", call, "--for-client");
    return json_object_size(body) > 0 ||
           error_set(err, ERR_INVALID, "give --for-user, --for-client or both");
}

static bool read_rate(struct invocation *call, const char *text, json_t **out, struct error *err) {
    *out = json_null();
    if (strcmp(text, "none") == 0) return true;
    size_t size = strlen(text);
    if (size > 2 && strcmp(text + size - 2, "/s") == 0) size -= 2;
    int64_t rate = 0;
    if (!size_parse(arena_format(&call->arena, "%.*s", (int)size, text), &rate, err)) return false;
    *out = json_integer(rate);
    return true;
}

static bool run_set(struct invocation *call, struct error *err) {
    json_t *body = body_new(call);
    if (!read_entity(call, body, err)) return false;
    if (!invocation_has(call, "--produce") && !invocation_has(call, "--consume")) {
        return error_set(err, ERR_INVALID, "give --produce, --consume or both");
    }
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        const char *text = invocation_text(call, rates[i].flag);
        json_t *rate = NULL;
        if (text == NULL) continue;
        if (!read_rate(call, text, &rate, err)) return error_wrap(err, "%s", rates[i].flag);
        json_object_set_new(body, rates[i].field, rate);
    }
    return change_run(call, &(struct change){"PATCH", "/v1/quotas", body, show_set}, err);
}

#define ENTITY_PARAMETERS                                                                          \
    {"--for-user", "NAME", "A user, or '<default>' for each that has no quota of its own.",        \
     .completes = COMPLETE_USER},                                                                  \
    {                                                                                              \
        "--for-client", "ID", "A client id, or '<default>'."                                       \
    }

static const struct parameter set_parameters[] = {
    ENTITY_PARAMETERS,
    {"--produce", "SIZE", "The most that it may produce in a second, or none."},
    {"--consume", "SIZE", "The most that it may fetch in a second, or none."},
    PARAMETER_DRY_RUN,
    {0},
};

static const struct command set_command = {
    "set",
    "Set the byte rates of a user, a client id or a pair of them",
    .details = "A client that goes faster is slowed, and gets no error.",
    .examples = "varve quota set --for-user shop --produce 10MiB\n"
                "varve quota set --for-client '<default>' --consume 50MB/s\n",
    .parameters = set_parameters,
    .run = run_set,
};

static bool is_same_field(const json_t *a, const json_t *b, const char *name) {
    return field_is_null(a, name) == field_is_null(b, name) &&
           bytes_equal(field_bytes(a, name), field_bytes(b, name));
}

static bool run_delete(struct invocation *call, struct error *err) {
    json_t *body = body_new(call);
    json_t *quotas = NULL;
    if (!read_entity(call, body, err) || !client_list(call, "/v1/quotas", &quotas, err)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(rates); i++) json_object_set(body, rates[i].field, json_null());
    ITEMS_EACH(quota, quotas) {
        if (is_same_field(quota, body, "user") && is_same_field(quota, body, "client_id")) {
            return change_run(call, &(struct change){"PATCH", "/v1/quotas", body, show_deleted},
                              err);
        }
    }
    return error_set(err, ERR_NOT_FOUND, "there is no such quota. `varve quota list` shows them");
}

static const struct parameter delete_parameters[] = {ENTITY_PARAMETERS, PARAMETER_DRY_RUN, {0}};

static const struct command delete_command = {
    "delete",
    "Delete a quota",
    .examples = "varve quota delete --for-user shop\n",
    .parameters = delete_parameters,
    .run = run_delete,
};

const struct command quota_command = {
    "quota",
    "Limit how fast users and clients produce and consume",
    .children = COMMANDS(&list_command, &set_command, &delete_command),
};
