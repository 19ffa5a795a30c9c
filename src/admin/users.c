/* The caller, and the users that have a password. */
#include "auth/users.h"
#include "admin/handlers.h"
#include "admin/paging.h"
#include "auth/user_record.h"
#include "os/latch.h"

bool admin_get_caller(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    bool has_acls = call->services->authorizer != NULL;
    json_t *reply =
        REPLY_OBJECT({"principal", reply_string(call->rights.requester.principal)},
                     {"login_required", json_boolean(call->services->settings->needs_login)},
                     {"acls_enabled", json_boolean(has_acls)},
                     {"super_user", json_boolean(has_acls && rights_are_total(&call->rights))});
    return admin_reply(call, reply);
}

static json_t *user_json(const struct user_info *user) {
    json_t *credentials = json_array();
    for (int hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        if (user->iterations[hash] == 0) continue;
        reply_append(credentials,
                     REPLY_OBJECT({"mechanism", reply_string(scram_mechanism_name(hash))},
                                  {"iterations", json_integer(user->iterations[hash])}));
    }
    return REPLY_OBJECT({"name", reply_string(user->name)},
                        {"ref", reply_ref(bytes_of(user->name))},
                        {"bootstrap", json_boolean(user->is_super)}, {"credentials", credentials});
}

static json_t *describe_row(struct admin_call *call, const struct paging_row *row) {
    return user_json(row->item);
}

bool admin_list_users(struct admin_call *call) {
    AUTO(paging) paging = paging_read_filtered(call);
    if (!admin_check_input(call)) return false;
    struct user_infos users = users_list(call->services->users, &call->arena);
    ARRAY_EACH(user, &users) paging_add(&paging, 0, bytes_of(user->name), user);
    return paging_reply(&paging, describe_row);
}

static bool submit(struct admin_call *call, struct user_edit edit) {
    if (call->is_dry_run) return true;
    struct latch latch;
    edit.name = call->name;
    edit.done = latch_init(&latch);
    users_edit(call->services->users, &edit);
    latch_wait(&latch);
    if (edit.error.code != ERR_NONE) return admin_fail_with(call, NULL, &edit.error);
    admin_audit(call, ACL_USER, call->name, NULL);
    return true;
}

static bool reply_changed(struct admin_call *call, const struct user_info *user, bool existed) {
    return admin_reply(call,
                       REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)},
                                    {"existed", json_boolean(existed)}, {"user", user_json(user)}));
}

bool admin_put_user(struct admin_call *call) {
    struct bytes password = input_text(&call->body, input_required(&call->body, "password"));
    if (!admin_check_input(call)) return false;
    if (password.size == 0 || password.size > USER_PASSWORD_BYTES_MAX) {
        return admin_fail(call, FAULT_INVALID, "password", "password must have 1 to %d bytes",
                          USER_PASSWORD_BYTES_MAX);
    }
    struct error err;
    if (!user_check_name(call->name, &err)) return admin_fail_with(call, "user", &err);
    struct users *users = call->services->users;
    struct user_info user;
    bool existed = users_find(users, call->name, &call->arena, &user);
    if (!submit(call, (struct user_edit){USER_SET_PASSWORD, .password = password})) return false;
    if (!users_find(users, call->name, &call->arena, &user)) {
        user = (struct user_info){(const char *)call->name.data};
    }
    return reply_changed(call, &user, existed);
}

bool admin_delete_user(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    struct user_info user;
    if (users_find(call->services->users, call->name, &call->arena, &user)) {
        return submit(call, (struct user_edit){USER_DELETE}) && reply_changed(call, &user, true);
    }
    admin_note_failure(call, FAULT_NOT_FOUND, NULL, "user %s does not exist", QUOTED(call->name));
    struct user_infos users = users_list(call->services->users, &call->arena);
    struct nearest_name nearest = {call->name};
    ARRAY_EACH(each, &users) nearest_name_offer(&nearest, each->name);
    return admin_suggest(call, &nearest);
}
