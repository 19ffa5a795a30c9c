#include "cli/access.h"

#include "cli/terminal.h"
#include "os/text_file.h"

#include <curl/curl.h>
#include <errno.h>
#include <unistd.h>

#define DEFAULT_PORT "9644"

/* The flag's value, else that of a variable that is not empty, else NULL. */
static const char *flag_or_variable(const struct invocation *call, const char *flag,
                                    const char *variable) {
    if (invocation_has(call, flag)) return invocation_text(call, flag);
    const char *value = getenv(variable);
    return value == NULL || value[0] == '\0' ? NULL : value;
}

bool access_read_secret(struct invocation *call, const char *flag, const char *variable,
                        const char **out, struct error *err) {
    const char *path = invocation_text(call, flag);
    *out = flag_or_variable(call, flag, variable);
    if (path == NULL) return true;
    AUTO_FREE char *text = NULL;
    if (!text_file_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &text, err)) {
        err->code = ERR_INVALID;
        return error_wrap(err, "%s", flag);
    }
    const char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    size_t size = strcspn(line, "\r\n");
    if (size == 0 || line[size + strspn(line + size, "\r\n")] != '\0') {
        return error_set(err, ERR_INVALID, "%s: %s must hold one line of text", flag, path);
    }
    *out = arena_format(&call->arena, "%.*s", (int)size, line);
    return true;
}

bool access_is_loopback(const char *host) {
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (strncmp(host, "127.", 4) == 0 && host[strspn(host, "0123456789.")] == '\0');
}

static const char *url_part(CURLU *url, CURLUPart part, struct arena *arena) {
    char *text = NULL;
    if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return NULL;
    const char *copy = arena_format(arena, "%s", text);
    curl_free(text);
    return copy;
}

static void url_cleanup(CURLU **url) {
    curl_url_cleanup(*url);
}

static bool read_url(const char *typed, struct arena *arena, struct access *out,
                     struct error *err) {
    if (strchr(typed, '@') != NULL) {
        return error_set(err, ERR_INVALID,
                         "the URL may not hold a login. Use --user, with VARVE_PASSWORD or "
                         "--password-file");
    }
    bool has_scheme = strstr(typed, "://") != NULL;
    __attribute__((cleanup(url_cleanup))) CURLU *url = curl_url();
    const char *whole = arena_format(arena, "%s%s", has_scheme ? "" : "http://", typed);
    bool is_valid = typed[0] != '\0' && curl_url_set(url, CURLUPART_URL, whole, 0) == CURLUE_OK &&
                    strpbrk(typed, "?#") == NULL;
    const char *scheme = is_valid ? url_part(url, CURLUPART_SCHEME, arena) : "";
    if (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) {
        return error_set(
            err, ERR_INVALID,
            "%s is not the URL of an admin port, such as http://127.0.0.1:" DEFAULT_PORT,
            QUOTED(bytes_of(typed)));
    }
    if (!has_scheme && url_part(url, CURLUPART_PORT, arena) == NULL) {
        curl_url_set(url, CURLUPART_PORT, DEFAULT_PORT, 0);
    }
    const char *text = url_part(url, CURLUPART_URL, arena);
    size_t size = strlen(text);
    out->url = arena_format(arena, "%.*s", (int)(size - (text[size - 1] == '/')), text);
    out->host = url_part(url, CURLUPART_HOST, arena);
    return true;
}

/* The libraries say little about a file that they cannot read. */
static bool find_file(const struct invocation *call, const char *flag, const char *variable,
                      const char **out, struct error *err) {
    *out = flag_or_variable(call, flag, variable);
    if (*out == NULL || access(*out, R_OK) == 0) return true;
    return error_set(err, ERR_INVALID, "%s: cannot read %s: %s", flag, *out, strerror(errno));
}

bool access_read(struct invocation *call, struct access *out, struct error *err) {
    const char *url = flag_or_variable(call, "--url", "VARVE_URL");
    if (!invocation_at_most_one(call, CHOICES("--user", "--token-file"), err) ||
        !read_url(url == NULL ? "127.0.0.1" : url, &call->arena, out, err) ||
        !access_read_secret(call, "--password-file", "VARVE_PASSWORD", &out->password, err) ||
        !access_read_secret(call, "--token-file", "VARVE_TOKEN", &out->token, err) ||
        !find_file(call, "--ca-file", "VARVE_CA_FILE", &out->ca_file, err) ||
        !find_file(call, "--cert-file", "VARVE_CERT_FILE", &out->cert_file, err) ||
        !find_file(call, "--key-file", "VARVE_KEY_FILE", &out->key_file, err)) {
        return false;
    }
    if (out->key_file == NULL) out->key_file = out->cert_file;
    if (!invocation_has(call, "--token-file")) {
        out->user = flag_or_variable(call, "--user", "VARVE_USER");
    }
    if (out->user != NULL) out->token = NULL;
    if (out->user == NULL && invocation_has(call, "--password-file")) {
        return error_set(err, ERR_INVALID, "--password-file needs --user");
    }
    for (const char *next = out->token; next != NULL && *next != '\0'; next++) {
        if (*next <= ' ' || *next > '~') {
            return error_set(err, ERR_INVALID, "the token is not a JWT");
        }
    }
    return true;
}

bool access_ask_password(struct invocation *call, struct access *access, struct error *err) {
    if (access->user == NULL || access->password != NULL) return true;
    const char *prompt = arena_format(&call->arena, "Password of %s", access->user);
    return terminal_ask_secret(prompt, &call->arena, &access->password, err) ||
           error_wrap(err, "no password was given in VARVE_PASSWORD or --password-file");
}
