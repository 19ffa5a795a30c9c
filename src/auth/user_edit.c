/* Checks and stores the edits of users, each within the catalog's turn. */
#include "auth/user_table.h"

static bool set_password(struct users *users, struct bytes password, struct user *user,
                         struct error *err) {
    if (!user_password_is_valid(password)) {
        return error_set(err, ERR_INVALID, "a password must have 1 to %d bytes, and no NUL",
                         USER_PASSWORD_BYTES_MAX);
    }
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        uint8_t salt[USER_SALT_BYTES];
        random_fill(users->host->random, salt, sizeof salt);
        user->verifiers[hash] =
            verifier_of_password(hash, password, bytes_at(salt, sizeof salt), SCRAM_ITERATIONS_MIN);
    }
    return true;
}

static bool change_verifier(const struct verifier_change *change, enum scram_hash hash,
                            struct verifier *verifier, struct error *err) {
    if (change->action == VERIFIER_KEEP) return true;
    if (change->action == VERIFIER_DROP) {
        return TAKE(*verifier).iterations > 0 ||
               error_set(err, ERR_NOT_FOUND, "the user has no %s credential",
                         scram_mechanism_name(hash));
    }
    if (change->iterations < SCRAM_ITERATIONS_MIN || change->iterations > SCRAM_ITERATIONS_MAX) {
        return error_set(err, ERR_INVALID, "the iterations must be from %d to %d",
                         SCRAM_ITERATIONS_MIN, SCRAM_ITERATIONS_MAX);
    }
    size_t size = digest_size(scram_digest_kind(hash));
    if (change->salt.size == 0 || change->salt.size > SCRAM_SALT_BYTES_MAX ||
        change->salted_password.size != size) {
        return error_set(err, ERR_INVALID,
                         "the salt must have 1 to %d bytes, and the salted password %zu",
                         SCRAM_SALT_BYTES_MAX, size);
    }
    *verifier = verifier_of_salted(hash, change->salted_password, change->salt, change->iterations);
    return true;
}

static bool change(struct users *users, const struct user_edit *edit, struct user *user,
                   struct error *err) {
    switch (edit->kind) {
    case USER_SET_PASSWORD: return set_password(users, edit->password, user, err);
    case USER_DELETE: memset(user->verifiers, 0, sizeof user->verifiers); break;
    case USER_CHANGE_VERIFIERS:
        for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
            if (!change_verifier(&edit->verifiers[hash], hash, &user->verifiers[hash], err)) {
                return false;
            }
        }
        break;
    }
    return true;
}

static bool has_verifier(const struct user *user) {
    return user->verifiers[SCRAM_SHA_256].iterations > 0 ||
           user->verifiers[SCRAM_SHA_512].iterations > 0;
}

bool user_store(struct users *users, const struct user *user, struct error *err) {
    AUTO(writer) value = {0};
    user_encode(user, &value);
    struct catalog_write write = {
        .kind = has_verifier(user) ? CATALOG_PUT_RECORD : CATALOG_DROP_RECORD,
        .record = {USER_RECORD_KIND, bytes_of(user->name), writer_result(&value)},
    };
    if (!catalog_commit(users->catalog, &write, 1, err)) return false;
    if (has_verifier(user)) {
        user_table_put(users, user);
    } else {
        user_table_remove(users, bytes_of(user->name));
    }
    return true;
}

bool user_edit_apply(struct users *users, struct user_edit *edit, struct error *err) {
    if (!user_check_name(edit->name, err) || !digest_load(err)) return false;
    struct user_entry entry;
    bool exists = user_table_get(users, edit->name, &entry);
    struct user *user = &entry.user;
    memcpy(user->name, edit->name.data, edit->name.size);
    if (!change(users, edit, user, err)) return false;
    if (!exists && !has_verifier(user)) {
        return error_set(err, ERR_NOT_FOUND, "there is no user %s", QUOTED(edit->name));
    }
    if (!exists && user_table_count(users) >= USER_COUNT_MAX) {
        return error_set(err, ERR_LIMIT, "there may be at most %d users", USER_COUNT_MAX);
    }
    return user_store(users, user, err);
}

static void apply_in_turn(struct task *task) {
    struct user_edit *edit = CONTAINER_OF(task, struct user_edit, work);
    struct users *users = edit->users;
    if (user_edit_apply(users, edit, &edit->error)) edit->error.code = ERR_NONE;
    catalog_end_turn(users->catalog);
    executor_post(users->host->executor, edit->done);
}

void users_edit(struct users *users, struct user_edit *edit) {
    edit->users = users;
    edit->work = (struct task){.run = apply_in_turn, .place = TASK_ON_WORKER, .is_urgent = true};
    catalog_take_turn(users->catalog, &edit->turn, &edit->work);
}
