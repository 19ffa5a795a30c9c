/* The checks of users.h. Each is judged, on a worker if that is costly, and then paced. */
#include "auth/user_table.h"
#include "base/map.h"

#include <stdio.h>

/* With this many failures ahead of it, a login is refused whether it is right or wrong. */
enum { QUEUED_FAILURE_COUNT_MAX = 50 };

static struct executor *executor_of(const struct login *login) {
    return login->users->host->executor;
}

static void admit(struct login *login, struct bytes name) {
    login->error.code = ERR_NONE;
    snprintf(login->principal, sizeof login->principal, PRINCIPAL_PREFIX "%.*s", (int)name.size,
             (const char *)name.data);
}

static void refuse_name(struct login *login, bool exists) {
    error_fill(&login->error, ERR_DENIED,
               exists ? "the password of %s is wrong" : "there is no user %s with this mechanism",
               QUOTED(login->name));
}

static void finish(struct login *login) {
    bool is_accepted = login->error.code == ERR_NONE;
    atomic_fetch_add(is_accepted ? &login->users->success_count : &login->users->failure_count, 1);
    if (!is_accepted) login->principal[0] = '\0';
    executor_post(executor_of(login), login->done);
}

static void end_delay(struct task *task) {
    finish(CONTAINER_OF(task, struct login, delay.task));
}

/* When the verdict may be given. A failure's time runs from the start, which hides the work. */
static int64_t pace(struct login *login, int64_t now_us) {
    struct users *users = login->users;
    int64_t delay_us = (int64_t)users->settings->login_failure_delay_ms * 1000;
    bool has_failed = login->error.code != ERR_NONE;
    /* A token cannot be guessed, and a stale one should not hold up its neighbours. */
    if (login->kind == CREDENTIAL_TOKEN || users->paces_us == NULL) {
        return login->began_us + (has_failed ? delay_us : 0);
    }
    unsigned hashes[] = {map_hash(login->host, strlen(login->host)),
                         map_hash(login->name.data, login->name.size)};
    LOCK_SCOPE(&users->mutex);
    int64_t *free_us = &users->paces_us[map_hash(hashes, sizeof hashes) % LOGIN_PACE_COUNT];
    if (delay_us > 0 && *free_us - now_us > QUEUED_FAILURE_COUNT_MAX * delay_us) {
        error_fill(&login->error, ERR_DENIED, "too many logins of %s from this address have failed",
                   QUOTED(login->name));
        return now_us + delay_us;
    }
    if (has_failed) *free_us = MAX(*free_us, login->began_us) + delay_us;
    return *free_us;
}

/* Even a success must not come early, or hanging up would be a way round the pace. */
static void finish_cancelled(struct login *login) {
    if (login->error.code == ERR_NONE) {
        error_fill(&login->error, ERR_DENIED, "the connection ended before the verdict");
    }
    finish(login);
}

static void conclude(struct login *login) {
    if (login->error.code != ERR_NONE) login->error.code = ERR_DENIED;
    int64_t now_us = clock_now_us(login->users->host->clock);
    int64_t due_us = pace(login, now_us);
    if (due_us <= now_us) {
        finish(login);
    } else if (login->is_cancelled) {
        finish_cancelled(login);
    } else {
        login->delay.task = task_on(login->done->place, end_delay);
        executor_set_timer(executor_of(login), &login->delay, due_us);
    }
}

static struct digest fingerprint(const struct login *login) {
    const struct users *users = login->users;
    return digest_hmac(DIGEST_SHA256, bytes_at(users->memory_secret, sizeof users->memory_secret),
                       login->secret);
}

static bool is_known_password(const struct login *login) {
    struct digest given = fingerprint(login);
    struct user_entry entry;
    return user_table_get(login->users, login->name, &entry) &&
           digest_equal(&given, &entry.known_password);
}

static void judge_password(struct login *login) {
    struct user decoy;
    user_table_decoy(login->users, login->name, SCRAM_HASH_COUNT, &decoy);
    struct user_entry entry;
    bool exists = user_table_get(login->users, login->name, &entry);
    struct digest given = fingerprint(login);
    bool is_right = digest_equal(&given, &entry.known_password) ||
                    user_accepts_password(exists ? &entry.user : &decoy, login->secret);
    if (!is_right || !exists) {
        refuse_name(login, exists);
        return;
    }
    user_table_remember(login->users, &entry, &given);
    admit(login, login->name);
}

/* The decoy is made either way, so that the time is the same. */
static bool find_verifier(struct users *users, struct bytes name, enum scram_hash hash,
                          struct verifier *out) {
    struct user decoy;
    user_table_decoy(users, name, hash, &decoy);
    struct user_entry entry;
    bool exists = user_table_get(users, name, &entry) && entry.user.verifiers[hash].iterations > 0;
    *out = exists ? entry.user.verifiers[hash] : decoy.verifiers[hash];
    return exists;
}

struct verifier users_challenge(struct users *users, struct bytes name, enum scram_hash hash) {
    struct verifier verifier;
    find_verifier(users, name, hash, &verifier);
    verifier.stored_key = verifier.server_key = (struct digest){0};
    return verifier;
}

static void judge_proof(struct login *login) {
    struct verifier verifier;
    bool exists = find_verifier(login->users, login->name, login->hash, &verifier);
    bool is_right = verifier_accepts_proof(&verifier, login->hash, login->transcript, login->secret,
                                           &login->signature);
    if (is_right && exists) {
        admit(login, login->name);
    } else {
        refuse_name(login, exists);
    }
}

static void judge_token(struct login *login) {
    struct users *users = login->users;
    AUTO(key_set) *keys = token_keys_current(users->token_keys);
    struct jwt_claims claims;
    if (!jwt_verify(login->secret, keys, &users->settings->tokens,
                    clock_wall_ms(users->host->clock), &claims, &login->error)) {
        return;
    }
    admit(login, bytes_of(claims.subject));
    login->expiry_wall_ms = claims.expiry_wall_ms;
}

static void queue_for_worker(struct login *login);

static void on_fresh_keys(struct task *task) {
    struct login *login = CONTAINER_OF(task, struct login, work);
    if (login->is_cancelled) {
        conclude(login);
    } else {
        queue_for_worker(login);
    }
}

static void on_judged(struct task *task) {
    struct login *login = CONTAINER_OF(task, struct login, work);
    bool has_waited = login->keys.task != NULL;
    if (login->error.code != ERR_NOT_FOUND || has_waited || login->is_cancelled) {
        conclude(login);
        return;
    }
    login->work.run = on_fresh_keys;
    login->keys.task = &login->work;
    token_keys_refresh(login->users->token_keys, &login->keys);
}

static void judge_on_worker(struct task *task) {
    struct login *login = CONTAINER_OF(task, struct login, work);
    if (login->kind == CREDENTIAL_TOKEN) {
        judge_token(login);
    } else {
        judge_password(login);
    }
    budget_release(&login->users->turns, 1);
    login->work = task_on(login->done->place, on_judged);
    executor_post(executor_of(login), &login->work);
}

static void queue_for_worker(struct login *login) {
    login->work = task_on(TASK_ON_WORKER, judge_on_worker);
    login->turn = (struct budget_claim){.bytes = 1, .granted = &login->work};
    if (budget_acquire(&login->users->turns, &login->turn)) {
        executor_post(executor_of(login), &login->work);
    }
}

/* False if it needs a worker. */
static bool judge_at_once(struct login *login) {
    struct users *users = login->users;
    if (!users->settings->needs_login) {
        error_fill(&login->error, ERR_DENIED, "no listener needs a login");
    } else if (login->kind == CREDENTIAL_TOKEN) {
        if (users->token_keys != NULL) return false;
        error_fill(&login->error, ERR_DENIED, "OAUTHBEARER is not in sasl.enabled.mechanisms");
    } else if (login->kind == CREDENTIAL_PROOF) {
        judge_proof(login);
    } else if (login->name.size > USER_NAME_BYTES_MAX || !user_password_is_valid(login->secret)) {
        error_fill(&login->error, ERR_DENIED, "no user can have such a name or password");
    } else if (is_known_password(login)) {
        admit(login, login->name);
    } else {
        return false;
    }
    return true;
}

void users_check(struct users *users, struct login *login) {
    login->users = users;
    login->began_us = clock_now_us(users->host->clock);
    if (bytes_is_null(login->name)) login->name = BYTES_LITERAL("");
    if (judge_at_once(login)) {
        conclude(login);
    } else {
        queue_for_worker(login);
    }
}

void users_cancel_check(struct login *login) {
    struct users *users = login->users;
    login->is_cancelled = true;
    bool was_waiting =
        timer_is_set(&login->delay) || budget_cancel(&users->turns, &login->turn) ||
        (login->keys.task != NULL && token_keys_cancel(users->token_keys, &login->keys));
    if (!was_waiting) return;
    executor_cancel_timer(executor_of(login), &login->delay);
    if (login->error.code != ERR_NONE) login->error.code = ERR_DENIED;
    finish_cancelled(login);
}
