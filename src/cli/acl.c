/* `varve acl`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/table.h"
#include "cli/terminal.h"

static const char *const operations[] = {
    "all",
    "read",
    "write",
    "create",
    "delete",
    "alter",
    "describe",
    "describe_configs",
    "alter_configs",
    "cluster_action",
    "idempotent_write",
    NULL,
};

/* What --producer and --consumer allow on each kind of resource. Describe is implied. */
static const struct resource {
    const char *flag, *type;
    const char *producer_operation, *consumer_operation;
} resources[] = {
    {"--topic", "topic", "write", "read"},
    {"--group", "group", NULL, "read"},
    {"--transactional-id", "transactional_id", "write", NULL},
    {"--cluster", "cluster", NULL, NULL},
};

#define RESOURCE_FLAGS CHOICES("--topic", "--group", "--transactional-id", "--cluster")

static const char *principal_of(struct invocation *call, const char *typed) {
    if (typed == NULL || strchr(typed, ':') != NULL) return typed;
    return arena_format(&call->arena, "User:%s", typed);
}

static void show_acls(struct invocation *call, const json_t *acls) {
    AUTO(table) table =
        table_of("PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST");
    static const char *const fields[] = {"principal",     "permission",    "operation",
                                         "resource_type", "resource_name", "pattern_type",
                                         "host"};
    ITEMS_EACH(acl, acls) {
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            table_bytes(&table, field_bytes(acl, fields[i]));
        }
    }
    table_print_or(&table, "No ACLs were found.");
}

static void show_change(struct invocation *call, const struct outcome *outcome, const char *verb) {
    const json_t *acls = json_object_get(outcome->reply, "acls");
    int64_t count = (int64_t)json_array_size(acls);
    bool has_table = count > 0 && !outcome->is_repeat;
    terminal_print("%s %s ACL%s%s", verb, COUNT_TEXT(count), plural(count), has_table ? ":" : ".");
    if (has_table) show_acls(call, acls);
}

static void show_created(struct invocation *call, const struct outcome *outcome) {
    show_change(call, outcome, outcome->is_plan ? "This would add" : "Added");
}

static void show_deleted(struct invocation *call, const struct outcome *outcome) {
    show_change(call, outcome, outcome->is_plan ? "This would delete" : "Deleted");
}

static void add_acls(struct invocation *call, const struct resource *resource, const char *name,
                     const char *operation, json_t *acls) {
    bool has_name = strcmp(resource->type, "cluster") != 0;
    const char *host = invocation_text(call, "--host");
    INVOCATION_EACH(principal, call, "--principal") {
        json_t *acl =
            json_pack("{ss ss* ss ss ss* ss ss}", "resource_type", resource->type, "resource_name",
                      has_name ? name : NULL, "pattern_type",
                      has_name && invocation_has(call, "--prefix") ? "prefixed" : "literal",
                      "principal", principal_of(call, principal->text), "host", host, "operation",
                      operation, "permission", invocation_has(call, "--deny") ? "deny" : "allow");
        json_array_append_new(acls, acl);
    }
}

static bool add_resource(struct invocation *call, const struct resource *resource, const char *name,
                         json_t *acls, struct error *err) {
    if (!terminal_is_utf8(bytes_of(name))) {
        return error_set(err, ERR_INVALID, "%s: %s is not UTF-8", resource->flag,
                         QUOTED(bytes_of(name)));
    }
    size_t count = json_array_size(acls);
    INVOCATION_EACH(each, call, "--operation") add_acls(call, resource, name, each->text, acls);
    if (invocation_has(call, "--producer") && resource->producer_operation != NULL) {
        add_acls(call, resource, name, resource->producer_operation, acls);
    }
    if (invocation_has(call, "--consumer") && resource->consumer_operation != NULL) {
        add_acls(call, resource, name, resource->consumer_operation, acls);
    }
    return json_array_size(acls) > count ||
           error_set(err, ERR_INVALID, "say what may be done with %s: give --operation%s%s",
                     resource->flag, resource->producer_operation == NULL ? "" : " or --producer",
                     resource->consumer_operation == NULL ? "" : " or --consumer");
}

static bool run_create(struct invocation *call, struct error *err) {
    json_t *acls = client_keep(call, json_array());
    for (const struct resource *each = resources; each < resources + COUNT_OF(resources); each++) {
        INVOCATION_EACH(name, call, each->flag) {
            if (!add_resource(call, each, name->text, acls, err)) return false;
        }
    }
    if (json_array_size(acls) == 0) return invocation_exactly_one(call, RESOURCE_FLAGS, err);
    json_t *body = client_keep(call, json_pack("{sO}", "acls", acls));
    return change_run(call, &(struct change){"POST", "/v1/acls", body, show_created}, err);
}

static const struct parameter create_parameters[] = {
    {"--principal", "NAME", "Who it is for: a user's name, User:NAME, or User:* for all.",
     .completes = COMPLETE_USER, .is_required = true, .is_repeated = true},
    {"--topic", "NAME", "A topic, or * for all.", 't', .completes = COMPLETE_TOPIC,
     .is_repeated = true},
    {"--group", "NAME", "A group, or * for all.", 'g', .completes = COMPLETE_GROUP,
     .is_repeated = true},
    {"--transactional-id", "NAME", "A transactional id, or * for all.",
     .completes = COMPLETE_TRANSACTION, .is_repeated = true},
    {"--cluster", NULL, "The broker as a whole."},
    {"--prefix", NULL, "Cover every name that starts with one of those."},
    {"--operation", "NAME", "What may be done.", 'o', VALUE_CHOICE, .choices = operations,
     .is_repeated = true},
    {"--producer", NULL, "What a producer needs: write, on topics and transactional ids."},
    {"--consumer", NULL, "What a consumer needs: read, on topics and groups."},
    {"--host", "ADDRESS", "Only from this address or CIDR range."},
    {"--deny", NULL, "Deny it. A denial wins over any ACL that allows."},
    PARAMETER_DRY_RUN,
    {0},
};

static const struct command create_command = {
    "create",
    "Allow or deny operations",
    .details = "It adds an ACL for each principal, resource and operation. To allow read, write, "
               "delete or alter also allows describe.",
    .examples = "varve acl create --principal shop --topic orders --producer\n"
                "varve acl create --principal billing --topic orders --group billing --consumer\n"
                "varve acl create --principal team-a --topic team-a. --prefix --operation all\n",
    .parameters = create_parameters,
    .run = run_create,
};

static bool filter_path(struct invocation *call, const char **out, struct error *err) {
    if (!invocation_at_most_one(call, RESOURCE_FLAGS, err)) return false;
    const char *path = "/v1/acls";
    for (const struct resource *each = resources; each < resources + COUNT_OF(resources); each++) {
        if (!invocation_has(call, each->flag)) continue;
        path = client_query(call, path, "resource_type", each->type);
        if (strcmp(each->type, "cluster") == 0) continue;
        path = client_query(call, path, "resource_name", invocation_text(call, each->flag));
    }
    const char *principal = principal_of(call, invocation_text(call, "--principal"));
    path = client_query(call, path, "principal", principal);
    path = client_query(call, path, "pattern_type", invocation_text(call, "--pattern"));
    path = client_query(call, path, "operation", invocation_text(call, "--operation"));
    path = client_query(call, path, "permission", invocation_text(call, "--permission"));
    *out = client_query(call, path, "host", invocation_text(call, "--host"));
    return true;
}

#define FILTER_PARAMETERS                                                                          \
    {"--principal", "NAME", "Only this principal's.", .completes = COMPLETE_USER},                 \
        {"--topic", "NAME", "Only those with this topic name.", 't', .completes = COMPLETE_TOPIC}, \
        {"--group", "NAME", "Only those with this group name.", 'g', .completes = COMPLETE_GROUP}, \
        {"--transactional-id", "NAME", "Only those with this transactional id.",                   \
         .completes = COMPLETE_TRANSACTION},                                                       \
        {"--cluster", NULL, "Only those on the cluster."},                                         \
        {"--pattern", "KIND", "Only this kind of name. `match` finds all that apply to the name.", \
         .type = VALUE_CHOICE, .choices = CHOICES("literal", "prefixed", "match")},                \
        {"--operation", "NAME", "Only this operation.", 'o', VALUE_CHOICE, .choices = operations}, \
        {"--permission", "KIND", "Only this permission.", .type = VALUE_CHOICE,                    \
         .choices = CHOICES("allow", "deny")},                                                     \
    {                                                                                              \
        "--host", "ADDRESS", "Only those with this host."                                          \
    }

static bool run_list(struct invocation *call, struct error *err) {
    const char *path = NULL;
    json_t *acls = NULL;
    return filter_path(call, &path, err) && client_list(call, path, &acls, err) &&
           report(call, acls, show_acls);
}

static const struct parameter list_parameters[] = {FILTER_PARAMETERS, {0}};

static const struct command list_command = {
    "list",
    "List ACLs",
    .examples = "varve acl list --principal billing\n"
                "# All that bear on a topic, also by a prefix or *\n"
                "varve acl list --topic orders --pattern match\n",
    .parameters = list_parameters,
    .run = run_list,
};

static const char *ask_to_delete(struct invocation *call, const json_t *plan) {
    return json_array_size(json_object_get(plan, "acls")) == 0 ? NULL : "Go ahead?";
}

static bool run_delete(struct invocation *call, struct error *err) {
    const char *path = NULL;
    if (!filter_path(call, &path, err)) return false;
    if (invocation_has(call, "--all")) path = client_query(call, path, "all", "true");
    if (strchr(path, '?') == NULL) {
        return error_set(err, ERR_INVALID, "give a filter, such as --principal NAME, or --all");
    }
    struct change change = {"DELETE", path, NULL, show_deleted, ask_to_delete};
    change.is_void_unless_asked = true;
    return change_run(call, &change, err);
}

static const struct parameter delete_parameters[] = {
    FILTER_PARAMETERS,
    {"--all", NULL, "Delete every ACL, if there is no filter."},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

static const struct command delete_command = {
    "delete",
    "Delete the ACLs that pass a filter",
    .examples = "varve acl delete --principal billing\n"
                "varve acl delete --principal shop --topic orders --operation write\n",
    .parameters = delete_parameters,
    .run = run_delete,
};

const struct command acl_command = {
    "acl",
    "Say who may do what",
    .details = "ACLs apply once the broker runs with authorizer.enable=true.",
    .children = COMMANDS(&list_command, &create_command, &delete_command),
};
