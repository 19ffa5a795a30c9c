#include "catalog/security_settings.h"

static bool check_tls(const struct broker_settings *settings, struct error *err) {
    const struct tls_options *tls = &settings->tls;
    const char *user = settings->is_admin_tls ? "admin.listener" : NULL;
    ARRAY_EACH(listener, &settings->listeners) {
        if (listener->has_tls) user = listener->name;
    }
    if (user != NULL && (tls->certificate_file == NULL || tls->key_file == NULL)) {
        return error_set(err, ERR_INVALID,
                         "%s uses TLS: set ssl.certificate.location and ssl.key.location to PEM "
                         "files",
                         user);
    }
    if (user != NULL && settings->tls_client_auth != TLS_CLIENT_AUTH_NONE && tls->ca_file == NULL) {
        return error_set(err, ERR_INVALID,
                         "ssl.client.auth needs ssl.ca.location: the authorities that may sign "
                         "clients' certificates");
    }
    return true;
}

static bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The URL is not quoted, as a wrong one may hold a password. */
static bool check_keys_url(const char *url, struct error *err) {
    if (url == NULL) return error_set(err, ERR_INVALID, "OAUTHBEARER needs it");
    if (has_prefix(url, "file:/") && (!has_prefix(url, "file://") || url[7] == '/')) return true;
    if (!has_prefix(url, "https://") && !has_prefix(url, "http://")) {
        return error_set(err, ERR_INVALID, "it must start with file:///, https:// or http://");
    }
    const char *authority = strstr(url, "//") + 2;
    if (memchr(authority, '@', strcspn(authority, "/?#")) != NULL) {
        return error_set(err, ERR_INVALID, "it must not hold a user or a password");
    }
    return true;
}

static bool check_logins(struct broker_settings *settings, struct error *err) {
    const char *url = settings->tokens.keys_url;
    if (url != NULL && broker_settings_given(settings, "sasl.enabled.mechanisms") == NULL) {
        settings->sasl_mechanisms |= 1U << SASL_OAUTHBEARER;
    }
    if (settings->has_sasl && settings->sasl_mechanisms == 0) {
        return error_set(err, ERR_INVALID, "a listener uses SASL: set sasl.enabled.mechanisms");
    }
    bool needs_url = url != NULL || (settings->sasl_mechanisms & (1U << SASL_OAUTHBEARER));
    if (needs_url && !check_keys_url(url, err)) {
        return error_wrap(err, "sasl.oauthbearer.jwks.endpoint.url");
    }
    const char *user = settings->bootstrap_user;
    const char *colon = user == NULL ? NULL : strchr(user, ':');
    if (user != NULL && (colon == NULL || colon == user || colon[1] == '\0')) {
        return error_set(err, ERR_INVALID, "bootstrap.user must be NAME:PASSWORD");
    }
    return true;
}

bool security_settings_finish(struct broker_settings *settings, struct error *err) {
    bool needs_certificate = settings->tls_client_auth == TLS_CLIENT_AUTH_REQUIRED;
    ARRAY_EACH(listener, &settings->listeners) {
        settings->has_sasl |= listener->has_sasl;
        settings->needs_login |= listener->has_sasl || (listener->has_tls && needs_certificate);
    }
    return check_tls(settings, err) && check_logins(settings, err);
}
