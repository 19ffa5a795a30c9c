/* `varve user`. */
#include "cli/change.h"
#include "cli/commands.h"
#include "cli/field.h"
#include "cli/table.h"
#include "cli/terminal.h"

static void show_users(struct invocation *call, const json_t *users) {
    AUTO(table) table = table_of("USER", "MECHANISMS");
    ITEMS_EACH(user, users) {
        AUTO(writer) mechanisms = {0};
        FIELD_EACH(each, user, "credentials") {
            writer_format(&mechanisms, "%s%s", mechanisms.size == 0 ? "" : ", ",
                          field_text(each, "mechanism"));
        }
        table_bytes(&table, field_bytes(user, "name"));
        table_bytes(&table, writer_result(&mechanisms));
    }
    table_print_or(&table, "No users were found. Make one with `varve user create NAME`.");
}

static bool run_list(struct invocation *call, struct error *err) {
    const char *path = client_query(call, "/v1/users", "contains", invocation_text(call, "TEXT"));
    json_t *users = NULL;
    return client_list(call, path, &users, err) && report(call, users, show_users);
}

static const struct parameter list_parameters[] = {PARAMETER_PART_OF_NAME, {0}};

static const struct command list_command = {
    "list",
    "List the users that have a password",
    .examples = "varve user list\n",
    .parameters = list_parameters,
    .run = run_list,
};

static bool read_new_password(struct invocation *call, const char **out, struct error *err) {
    if (!access_read_secret(call, "--new-password-file", "VARVE_NEW_PASSWORD", out, err)) {
        return false;
    }
    if (*out == NULL) {
        const char *prompt =
            arena_format(&call->arena, "New password of %s", invocation_text(call, "NAME"));
        const char *again = NULL;
        if (!terminal_ask_secret(prompt, &call->arena, out, err) ||
            !terminal_ask_secret("The same again", &call->arena, &again, err)) {
            return error_wrap(err,
                              "no password was given in VARVE_NEW_PASSWORD or --new-password-file");
        }
        if (strcmp(*out, again) != 0) {
            return error_set(err, ERR_INVALID, "the two passwords differ");
        }
    }
    if (**out == '\0') return error_set(err, ERR_INVALID, "the password is empty");
    return terminal_is_utf8(bytes_of(*out)) ||
           error_set(err, ERR_INVALID, "the password is not UTF-8");
}

static const char *name_of(struct invocation *call, const struct outcome *outcome) {
    return terminal_safe(field_bytes(json_object_get(outcome->reply, "user"), "name"),
                         &call->arena);
}

static void show_stored(struct invocation *call, const struct outcome *outcome) {
    const char *verb = outcome->is_plan ? "This would create" : "Created";
    if (field_is_true(outcome->reply, "existed")) {
        verb = outcome->is_plan ? "This would change the password of" : "Changed the password of";
    }
    terminal_print("%s user %s.", verb, name_of(call, outcome));
}

/* A dry run tells this before anyone has typed a password twice. */
static bool find_user(struct invocation *call, bool *exists, struct error *err) {
    const char *path =
        client_query(call, client_path(call, "users", "NAME", ""), "dry_run", "true");
    AUTO_JSON json_t *body = json_pack("{ss}", "password", "only for a dry run");
    json_t *plan = NULL;
    if (!client_send(call, "PUT", path, body, &plan, err)) return false;
    *exists = field_is_true(plan, "existed");
    return true;
}

static bool store_password(struct invocation *call, struct error *err) {
    const char *password = NULL;
    if (!read_new_password(call, &password, err)) return false;
    json_t *body = client_keep(call, json_pack("{ss}", "password", password));
    const char *path = client_path(call, "users", "NAME", "");
    return change_run(call, &(struct change){"PUT", path, body, show_stored}, err);
}

static bool run_create(struct invocation *call, struct error *err) {
    bool exists = false;
    if (!find_user(call, &exists, err)) return false;
    if (!exists) return store_password(call, err);
    return error_set(err, ERR_EXISTS,
                     "user %s already exists. `varve user alter` changes its password",
                     QUOTED(bytes_of(invocation_text(call, "NAME"))));
}

static bool run_alter(struct invocation *call, struct error *err) {
    bool exists = false;
    if (!find_user(call, &exists, err)) return false;
    if (exists) return store_password(call, err);
    return error_set(err, ERR_NOT_FOUND, "there is no user %s. `varve user list` shows them",
                     QUOTED(bytes_of(invocation_text(call, "NAME"))));
}

static const struct parameter store_parameters[] = {
    {"NAME", .help = "The user's name.", .completes = COMPLETE_USER},
    {"--new-password-file", "FILE",
     "Holds the password, or is - for standard input. Default: VARVE_NEW_PASSWORD, or a prompt.",
     .completes = COMPLETE_FILE},
    PARAMETER_DRY_RUN,
    {0},
};

static const struct command create_command = {
    "create",
    "Create a user",
    .details = "With ACLs on, a new user may do nothing until `varve acl create` allows it.",
    .examples = "varve user create billing\n"
                "varve user create billing --new-password-file /run/secrets/billing\n",
    .parameters = store_parameters,
    .run = run_create,
};

static const struct command alter_command = {
    "alter",
    "Change a user's password",
    .examples = "varve user alter billing\n",
    .parameters = store_parameters,
    .run = run_alter,
};

static void show_deleted(struct invocation *call, const struct outcome *outcome) {
    terminal_print("%s user %s. Its ACLs stay.", outcome->is_plan ? "This would delete" : "Deleted",
                   name_of(call, outcome));
}

static const char *ask_to_delete(struct invocation *call, const json_t *plan) {
    return "Delete it?";
}

static bool run_delete(struct invocation *call, struct error *err) {
    const char *path = client_path(call, "users", "NAME", "");
    return change_run(call, &(struct change){"DELETE", path, NULL, show_deleted, ask_to_delete},
                      err);
}

static const struct parameter delete_parameters[] = {
    {"NAME", .help = "The user's name.", .completes = COMPLETE_USER},
    PARAMETER_DRY_RUN,
    PARAMETER_YES,
    {0},
};

static const struct command delete_command = {
    "delete",
    "Delete a user",
    .examples = "varve user delete billing\n"
                "varve acl delete --principal billing\n",
    .parameters = delete_parameters,
    .run = run_delete,
};

static void show_caller(struct invocation *call, const json_t *caller) {
    AUTO(table) facts = {0};
    table_fact(&facts, "Principal", "%s", field_text(caller, "principal"));
    table_fact(&facts, "Super user", field_is_true(caller, "super_user") ? "yes" : "no");
    table_fact(&facts, "Logins", field_is_true(caller, "login_required") ? "required" : "off");
    table_fact(&facts, "ACLs", field_is_true(caller, "acls_enabled") ? "on" : "off");
    table_print(&facts);
}

static bool run_whoami(struct invocation *call, struct error *err) {
    json_t *caller = NULL;
    return client_get(call, "/v1/whoami", &caller, err) && report(call, caller, show_caller);
}

static const struct command whoami_command = {
    "whoami",
    "Show who the broker takes you for",
    .examples = "varve --user billing user whoami\n",
    .run = run_whoami,
};

const struct command user_command = {
    "user",
    "Manage users and their passwords",
    .children =
        COMMANDS(&list_command, &create_command, &alter_command, &delete_command, &whoami_command),
};
