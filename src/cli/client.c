#include "cli/client.h"

#include "cli/field.h"
#include "cli/progress.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

#include <ctype.h>
#include <curl/curl.h>

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000,
    READ_TIMEOUT_MS = 60 * 1000, /* Other requests, such as a purge, take as long as they need. */
    HURRIED_TIMEOUT_MS = 3 * 1000,
    REPLY_BYTES_MAX = 1024 * MIB,
};

struct client {
    struct access access;
    bool has_access;
    bool is_hurried;
    CURL *curl; /* Kept, so that requests share a connection. */
    struct curl_slist *headers;
    char failure[CURL_ERROR_SIZE];
    json_t *kept;
};

static struct client *client_of(struct invocation *call) {
    if (call->client == NULL) {
        call->client = ARENA_NEW(&call->arena, struct client);
        call->client->kept = json_array();
    }
    return call->client;
}

void client_close(struct invocation *call) {
    struct client *client = TAKE(call->client);
    if (client == NULL) return;
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
    json_decref(client->kept);
}

void client_hurry(struct invocation *call) {
    client_of(call)->is_hurried = true;
}

json_t *client_keep(struct invocation *call, json_t *value) {
    CHECK(json_array_append_new(client_of(call)->kept, value) == 0);
    return value;
}

void client_release_last(struct invocation *call) {
    json_t *kept = client_of(call)->kept;
    CHECK(json_array_remove(kept, json_array_size(kept) - 1) == 0);
}

bool client_access(struct invocation *call, const struct access **out, struct error *err) {
    struct client *client = client_of(call);
    *out = &client->access;
    if (client->has_access) return true;
    client->has_access = access_read(call, &client->access, err) &&
                         (client->is_hurried || access_ask_password(call, &client->access, err));
    return client->has_access;
}

static const char *percent_encode(const char *text, struct arena *arena) {
    AUTO(writer) out = {0};
    for (const uint8_t *next = (const uint8_t *)text; *next != '\0'; next++) {
        bool is_plain = *next < 0x80 && (isalnum(*next) || strchr("-._~", *next) != NULL);
        writer_format(&out, is_plain ? "%c" : "%%%02X", *next);
    }
    return terminal_safe(writer_result(&out), arena);
}

const char *client_path_of(struct invocation *call, const char *collection, const char *name,
                           const char *rest) {
    bool is_only_dots = strlen(name) <= 2 && name[strspn(name, ".")] == '\0';
    return arena_format(&call->arena, "/v1/%s/%s%s%s", collection, is_only_dots ? "@" : "",
                        percent_encode(name, &call->arena), rest);
}

const char *client_path(struct invocation *call, const char *collection, const char *operand,
                        const char *rest) {
    return client_path_of(call, collection, invocation_text(call, operand), rest);
}

const char *client_query(struct invocation *call, const char *path, const char *name,
                         const char *value) {
    if (value == NULL) return path;
    return arena_format(&call->arena, "%s%c%s=%s", path, strchr(path, '?') == NULL ? '?' : '&',
                        name, percent_encode(value, &call->arena));
}

static size_t on_data(char *data, size_t unit, size_t size, void *context) {
    struct writer *reply = context;
    if (reply->size + size > REPLY_BYTES_MAX) return 0;
    writer_bytes(reply, bytes_at(data, size));
    return size;
}

static int on_tick(void *progress, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    progress_show(progress, 0);
    return 0;
}

static void open_curl(struct client *client) {
    const struct access *access = &client->access;
    CURL *curl = client->curl = curl_easy_init();
    CHECK(curl != NULL);
    client->headers = curl_slist_append(NULL, "Content-Type: application/json");
    client->headers = curl_slist_append(client->headers, "Expect:");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "varve/" VARVE_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* Records take no proxy either. */
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->failure);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)client->is_hurried);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, access->cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, access->key_file);
    if (access->ca_file != NULL) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, access->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (access->token != NULL) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, access->token);
    } else if (access->user != NULL && access->password != NULL) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, access->user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, access->password);
    }
    bool is_exposed = strncmp(access->url, "http:", 5) == 0 && !access_is_loopback(access->host);
    if (is_exposed && !client->is_hurried && (access->token != NULL || access->user != NULL)) {
        terminal_warn("The login goes to %s without TLS.", access->url);
    }
}

static bool fail_in_transport(const struct client *client, CURLcode code, bool may_have_changed,
                              struct error *err) {
    const char *url = client->access.url;
    const char *cause = client->failure[0] != '\0' ? client->failure : curl_easy_strerror(code);
    long number = 0;
    curl_easy_getinfo(client->curl, CURLINFO_OS_ERRNO, &number);
    if (code == CURLE_COULDNT_CONNECT && number != 0) cause = strerror((int)number);
    curl_off_t connected_us = 0;
    curl_easy_getinfo(client->curl, CURLINFO_PRETRANSFER_TIME_T, &connected_us);

    const char *advice = "Is this the admin port, and not the one for Kafka clients? "
                         "If it serves TLS, use https://.";
    if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE) {
        return error_set(err, ERR_INVALID, "%s", cause);
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION) {
        advice = "Give the certificate of its authority with --ca-file, and use a host name that "
                 "the broker's certificate lists.";
    } else if (strstr(cause, "alert") != NULL && strstr(cause, "certificate") != NULL) {
        advice = "Give a certificate that the broker trusts, with --cert-file and --key-file.";
    } else if (code == CURLE_SSL_CONNECT_ERROR) {
        advice = "If the admin port does not serve TLS, use http://.";
    } else if (connected_us == 0) {
        advice = "Start it with `varved`, or give its admin address with --url or VARVE_URL.";
    } else if (may_have_changed) {
        advice = "The change may or may not have been made. Check before you try again.";
    } else if (code == CURLE_OPERATION_TIMEDOUT) {
        advice = "It accepts connections but does not answer. See its log, or raise --timeout.";
    }
    return error_set(err, ERR_UNAVAILABLE, "cannot reach the broker at %s: %s.\n%s", url, cause,
                     advice);
}

static bool fail_as_refused(const struct access *access, long status, const json_t *reply,
                            struct error *err) {
    static const struct {
        const char *name;
        enum error_code code;
    } codes[] = {
        {"invalid", ERR_INVALID},         {"login_required", ERR_DENIED},
        {"denied", ERR_DENIED},           {"not_found", ERR_NOT_FOUND},
        {"exists", ERR_EXISTS},           {"conflict", ERR_CONFLICT},
        {"too_large", ERR_LIMIT},         {"limit", ERR_LIMIT},
        {"disabled", ERR_UNSUPPORTED},    {"throttled", ERR_DENIED},
        {"unavailable", ERR_UNAVAILABLE},
    };
    const json_t *refusal = json_object_get(reply, "error");
    if (field_is_null(refusal, "message")) {
        return error_set(err, ERR_UNAVAILABLE,
                         "%s answered with HTTP status %ld, and not as Varve's admin API does.\n"
                         "Check --url or VARVE_URL. If the port serves TLS, use https://.",
                         access->url, status);
    }
    enum error_code code = ERR_IO;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (strcmp(codes[i].name, field_text(refusal, "code")) == 0) code = codes[i].code;
    }
    if (status == 401 && access->user == NULL && access->token == NULL) {
        return error_set(err, code,
                         "the broker at %s needs a login.\nGive --user or VARVE_USER. The password "
                         "comes from VARVE_PASSWORD, --password-file or a prompt.",
                         access->url);
    }
    AUTO(arena) arena = {0};
    return error_set(err, code, "%s", terminal_safe(field_bytes(refusal, "message"), &arena));
}

bool client_send(struct invocation *call, const char *method, const char *path, const json_t *body,
                 json_t **out, struct error *err) {
    const struct access *access = NULL;
    if (!client_access(call, &access, err)) return false;
    struct client *client = call->client;
    if (client->curl == NULL) open_curl(client);
    CURL *curl = client->curl;

    bool is_read = strcmp(method, "GET") == 0;
    int64_t timeout_ms = client->is_hurried ? HURRIED_TIMEOUT_MS : is_read ? READ_TIMEOUT_MS : 0;
    AUTO(progress) progress = {.label = "Waiting for the broker"};
    AUTO(writer) received = {0};
    AUTO_FREE char *text = body == NULL ? NULL : json_dumps(body, JSON_COMPACT);
    AUTO_FREE char *url = mem_format("%s%s", access->url, path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    if (text != NULL) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    /* libcurl sends a request again if a reused connection drops, so a change takes a new one. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)!is_read);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)invocation_number(call, "--timeout", timeout_ms));
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &received);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &progress);
    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK) {
        bool is_change = !is_read && strstr(path, "dry_run=true") == NULL;
        return fail_in_transport(client, code, is_change, err);
    }

    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    AUTO_JSON json_t *reply =
        json_loadb((const char *)received.data, received.size, JSON_ALLOW_NUL, NULL);
    if (status != 200 || !json_is_object(reply)) return fail_as_refused(access, status, reply, err);
    *out = client_keep(call, TAKE(reply));
    return true;
}

bool client_get(struct invocation *call, const char *path, json_t **out, struct error *err) {
    return client_send(call, "GET", path, NULL, out, err);
}

bool client_list(struct invocation *call, const char *path, json_t **out, struct error *err) {
    path = client_query(call, path, "limit", "5000");
    *out = client_keep(call, json_array());
    const char *cursor = NULL;
    do {
        json_t *page = NULL;
        if (!client_get(call, client_query(call, path, "cursor", cursor), &page, err)) return false;
        json_array_extend(*out, json_object_get(page, "items"));
        cursor = json_string_value(json_object_get(page, "next"));
    } while (cursor != NULL);
    return true;
}
