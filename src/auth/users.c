#include "auth/user_table.h"
#include "base/envelope.h"
#include "base/metrics.h"

#define SECRET_RECORD_KIND "decoy"

static const struct envelope secret_envelope = {"VDCY", 1};

static bool load_users(struct users *users, struct error *err) {
    AUTO(arena) arena = {0};
    struct catalog_records records;
    if (!catalog_load_records(users->catalog, USER_RECORD_KIND, &arena, &records, err)) {
        return false;
    }
    ARRAY_EACH(record, &records) {
        struct user user;
        if (!user_decode(record->key, record->value, &user, err)) {
            return error_wrap(err, "user %s in %s", QUOTED(record->key), users->catalog->location);
        }
        user_table_put(users, &user);
    }
    return true;
}

bool users_follow(struct users *users, const struct catalog_write *write, struct error *err) {
    const struct catalog_record *record = &write->record;
    if (strcmp(record->kind, USER_RECORD_KIND) != 0) return true;
    struct user user;
    if (write->kind == CATALOG_DROP_RECORD) {
        user_table_remove(users, record->key);
    } else if (user_decode(record->key, record->value, &user, err)) {
        user_table_put(users, &user);
    } else {
        return error_wrap(err, "user %s", QUOTED(record->key));
    }
    return true;
}

static bool load_decoy_secret(struct users *users, struct bytes shared, struct error *err) {
    if (shared.size == sizeof users->decoy_secret) {
        memcpy(users->decoy_secret, shared.data, shared.size);
        return true;
    }
    AUTO(arena) arena = {0};
    struct catalog_records records;
    if (!catalog_load_records(users->catalog, SECRET_RECORD_KIND, &arena, &records, err)) {
        return false;
    }
    if (records.count > 0) {
        struct reader in;
        if (!envelope_open(&secret_envelope, records.items[0].value, &in, err)) return false;
        reader_copy(&in, users->decoy_secret, sizeof users->decoy_secret);
        return envelope_close(&in, err);
    }
    random_fill(users->host->random, users->decoy_secret, sizeof users->decoy_secret);
    AUTO(writer) value = {0};
    size_t start_pos = envelope_begin(&secret_envelope, &value);
    writer_bytes(&value, bytes_at(users->decoy_secret, sizeof users->decoy_secret));
    envelope_end(start_pos, &value);
    struct catalog_write write = {
        .kind = CATALOG_PUT_RECORD,
        .record = {SECRET_RECORD_KIND, BYTES_LITERAL("secret"), writer_result(&value)},
    };
    return catalog_commit(users->catalog, &write, 1, err);
}

/* A stored password is kept, or else a restart would bring back one that has been retired. */
static bool bootstrap(struct users *users, const char *text, struct error *err) {
    const char *colon = strchr(text, ':');
    struct user_edit edit = {USER_SET_PASSWORD, bytes_at(text, (size_t)(colon - text)),
                             bytes_of(colon + 1)};
    struct user_entry entry;
    if (!user_table_get(users, edit.name, &entry)) {
        if (!user_edit_apply(users, &edit, err)) return false;
        CHECK(user_table_get(users, edit.name, &entry));
    } else if (!user_accepts_password(&entry.user, edit.password)) {
        logger_warn("bootstrap.user: %s keeps its stored password, which differs. Change it with "
                    "`varve user`, or bootstrap another name",
                    QUOTED(edit.name));
    }
    if (entry.user.is_super) return true;
    entry.user.is_super = true;
    if (!user_store(users, &entry.user, err)) return false;
    logger_info("bootstrap.user made %s a super user", QUOTED(edit.name));
    return true;
}

static void warn_of_mistakes(struct users *users) {
    const struct broker_settings *settings = users->settings;
    if (settings->has_sasl && users->token_keys == NULL && user_table_count(users) == 0 &&
        !users->catalog->is_followed) {
        logger_warn("a listener uses SASL, but there is no user: set bootstrap.user=NAME:PASSWORD");
    }
    if (users->token_keys == NULL) return;
    if (settings->tokens.issuer == NULL) {
        logger_warn("tokens of any issuer that uses these keys are accepted: set "
                    "sasl.oauthbearer.expected.issuer");
    }
    if (strncmp(settings->tokens.keys_url, "http:", strlen("http:")) == 0) {
        logger_warn("the tokens' keys come without TLS: whoever can alter them can log in");
    }
}

static bool load(struct users *users, struct bytes decoy_secret, struct error *err) {
    const struct broker_settings *settings = users->settings;
    if (!load_users(users, err)) return false;
    if (settings->bootstrap_user != NULL && !users->catalog->is_followed &&
        (!digest_load(err) || !bootstrap(users, settings->bootstrap_user, err))) {
        return error_wrap(err, "bootstrap.user");
    }
    if (!settings->needs_login) return true;
    if (!digest_load(err) || !load_decoy_secret(users, decoy_secret, err)) {
        return error_wrap(err, "logins");
    }
    random_fill(users->host->random, users->memory_secret, sizeof users->memory_secret);
    users->paces_us = mem_alloc_array(LOGIN_PACE_COUNT, sizeof *users->paces_us);
    if ((settings->sasl_mechanisms & (1U << SASL_OAUTHBEARER)) &&
        !token_keys_open(users->host, &settings->tokens, &users->token_keys, err)) {
        return error_wrap(err, "sasl.oauthbearer.jwks.endpoint.url");
    }
    warn_of_mistakes(users);
    return true;
}

bool users_open(const struct users_options *options, struct users **out, struct error *err) {
    struct users *users = MEM_NEW(struct users);
    *users = (struct users){options->host, options->settings, options->catalog};
    struct executor *executor = options->host->executor;
    budget_init(&users->turns, executor, (size_t)MAX(executor->loop_count / 2, 1));
    mutex_init(&users->mutex, RANK_LEAF);
    if (!load(users, options->decoy_secret, err)) {
        users_close(users);
        return false;
    }
    *out = users;
    return true;
}

void users_stop(struct users *users, struct task *stopped) {
    if (users->token_keys == NULL) {
        executor_post(users->host->executor, stopped);
    } else {
        token_keys_stop(users->token_keys, stopped);
    }
}

void users_close(struct users *users) {
    if (users == NULL) return;
    token_keys_close(users->token_keys);
    ARRAY_EACH(entry, &users->entries) mem_free(*entry);
    ARRAY_DEINIT(&users->entries);
    mem_free(users->paces_us);
    budget_deinit(&users->turns);
    mutex_deinit(&users->mutex);
    mem_free(users);
}

void users_refresh_keys(struct users *users) {
    if (users->token_keys != NULL) token_keys_refresh(users->token_keys, NULL);
}

void users_write_metrics(struct users *users, struct writer *page) {
    metrics_gauge(page, "varve_users", "Stored users.", (double)user_table_count(users));
    metrics_describe(page, "varve_logins_total", METRIC_COUNTER,
                     "Checks of a password, a SCRAM proof or a token, by result.");
    metrics_sample(page, "varve_logins_total", METRIC_LABEL("result", "accepted"),
                   (double)users->success_count);
    metrics_sample(page, "varve_logins_total", METRIC_LABEL("result", "refused"),
                   (double)users->failure_count);
}
