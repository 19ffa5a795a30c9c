#include "bucket/s3/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define NAME_CHARACTERS LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-._"

enum { BUCKET_BYTES_MAX = 255, PREFIX_BYTES_MAX = 768, PORT_MAX = 65535 };

static bool is_made_of(const char *text, const char *characters) {
    return text[strspn(text, characters)] == '\0';
}

static const char *encode(const char *text, const char *kept, struct arena *arena) {
    char *out = arena_alloc(arena, strlen(text) + 1, 3);
    for (char *next = out; *text != '\0'; text++) {
        if (strchr(kept, *text) != NULL) {
            *next++ = *text;
        } else {
            next += sprintf(next, "%%%02X", (uint8_t)*text);
        }
    }
    return out;
}

const char *s3_encode_path(const char *text, struct arena *arena) {
    return encode(text, NAME_CHARACTERS "~/", arena);
}

const char *s3_encode_value(const char *text, struct arena *arena) {
    return encode(text, NAME_CHARACTERS "~", arena);
}

const char *s3_decode_key(const char *text, struct arena *arena) {
    char *out = arena_alloc(arena, strlen(text) + 1, 1);
    for (char *next = out; *text != '\0'; text++) {
        if (text[0] == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2])) {
            *next++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *next++ = (char)(*text == '+' ? ' ' : *text);
        }
    }
    return out;
}

static char *without_final_slashes(const char *text, struct arena *arena) {
    size_t size = strlen(text);
    while (size > 0 && text[size - 1] == '/') size--;
    return arena_format(arena, "%.*s", (int)size, text);
}

/* Cuts off a port that is the scheme's own, as clients do in the Host header. */
static bool check_host(char *host, long default_port) {
    size_t size = strspn(host, NAME_CHARACTERS);
    if (host[0] == '[') {
        size = 1 + strspn(host + 1, DIGITS "abcdefABCDEF:.");
        if (host[size++] != ']') return false;
    }
    if (size == 0 || host[size] == '\0') return size > 0;
    long port = strtol(host + size + 1, NULL, 10);
    if (host[size] != ':' || !is_made_of(host + size + 1, DIGITS) || port < 1 || port > PORT_MAX) {
        return false;
    }
    if (port == default_port) host[size] = '\0';
    return true;
}

bool s3_endpoint_parse(const char *url, struct arena *arena, struct s3_endpoint *out,
                       struct error *err) {
    if (strpbrk(url, "@?") != NULL) {
        return error_set(err, ERR_INVALID, "it must hold no user, password or query");
    }
    bool is_secure = strncasecmp(url, "https://", 8) == 0;
    if (!is_secure && strncasecmp(url, "http://", 7) != 0) {
        return error_set(err, ERR_INVALID, "%s must start with https:// or http://",
                         QUOTED(bytes_of(url)));
    }
    const char *rest = url + (is_secure ? 8 : 7);
    size_t host_bytes = strcspn(rest, "/");
    char *host = arena_format(arena, "%.*s", (int)host_bytes, rest);
    const char *path = without_final_slashes(rest + host_bytes, arena);
    if (!check_host(host, is_secure ? 443 : 80) || !is_made_of(path, NAME_CHARACTERS "~/")) {
        return error_set(err, ERR_INVALID, "%s is not like https://HOST or https://HOST:PORT",
                         QUOTED(bytes_of(url)));
    }
    *out = (struct s3_endpoint){is_secure ? "https" : "http", host, path};
    return true;
}

const char *s3_aws_endpoint(const char *service, const char *region, struct arena *arena) {
    return arena_format(arena, "https://%s.%s.amazonaws.com%s", service, region,
                        strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
}

/* Stores and proxies disagree on what an empty, "." or ".." segment means. */
static bool is_plain_prefix(const char *prefix, struct arena *arena) {
    for (const char *c = prefix; *c != '\0'; c++) {
        if (iscntrl((uint8_t)*c)) return false;
    }
    const char *path = arena_format(arena, "/%s", prefix);
    return strstr(path, "//") == NULL && strstr(path, "/./") == NULL &&
           strstr(path, "/../") == NULL && strlen(prefix) <= PREFIX_BYTES_MAX;
}

static bool parse_url(const char *url, struct arena *arena, struct s3_address *out,
                      struct error *err) {
    if (strncmp(url, "s3://", 5) != 0) {
        return error_set(err, ERR_INVALID, "it must start with s3://");
    }
    const char *rest = url + 5;
    size_t name_bytes = strcspn(rest, "/");
    out->bucket = arena_format(arena, "%.*s", (int)name_bytes, rest);
    if (strpbrk(out->bucket, ":@") != NULL || strchr(rest, '?') != NULL) {
        return error_set(err, ERR_INVALID,
                         "it must be like s3://BUCKET/PREFIX: a host goes in bucket.endpoint, and "
                         "keys in bucket.access.key.id and bucket.secret.access.key");
    }
    if (name_bytes == 0 || name_bytes > BUCKET_BYTES_MAX || !isalnum((uint8_t)rest[0]) ||
        !is_made_of(out->bucket, NAME_CHARACTERS)) {
        return error_set(err, ERR_INVALID, "%s is not a bucket's name",
                         QUOTED(bytes_of(out->bucket)));
    }
    const char *prefix = without_final_slashes(rest + name_bytes, arena);
    out->prefix = prefix[0] == '\0' ? "" : arena_format(arena, "%s/", prefix + 1);
    if (is_plain_prefix(out->prefix, arena)) return true;
    return error_set(err, ERR_INVALID,
                     "the prefix must be at most %d bytes, without control characters and without "
                     "empty, \".\" or \"..\" parts",
                     PREFIX_BYTES_MAX);
}

static bool is_numeric(const char *host) {
    return host[0] == '[' || is_made_of(host, DIGITS ".:");
}

/* A name with a dot would not match AWS's wildcard certificate. */
static bool suits_virtual_host(const struct s3_address *address) {
    return strstr(address->root.host, ".amazonaws.com") != NULL &&
           is_made_of(address->bucket, LOWER_CASE DIGITS "-");
}

bool s3_address_parse(const char *url, const struct s3_options *options, struct arena *arena,
                      struct s3_address *out, struct error *err) {
    if (!parse_url(url, arena, out, err)) return error_wrap(err, "bucket.url");
    const char *region = s3_option(options, options->region, "AWS_REGION");
    out->region = s3_option(options, region, "AWS_DEFAULT_REGION") ?: "us-east-1";
    if (!is_made_of(out->region, NAME_CHARACTERS)) {
        return error_set(err, ERR_INVALID, "bucket.region: %s is not a name such as eu-west-1",
                         QUOTED(bytes_of(out->region)));
    }
    const char *endpoint = s3_option(options, options->endpoint, "AWS_ENDPOINT_URL_S3");
    endpoint = s3_option(options, endpoint, "AWS_ENDPOINT_URL")
                   ?: s3_aws_endpoint("s3", out->region, arena);
    if (!s3_endpoint_parse(endpoint, arena, &out->root, err)) {
        return error_wrap(err, "bucket.endpoint");
    }
    if (options->addressing == S3_ADDRESSING_PATH ||
        (options->addressing == S3_ADDRESSING_AUTO && !suits_virtual_host(out))) {
        out->root.path = arena_format(arena, "%s/%s", out->root.path, out->bucket);
        return true;
    }
    if (is_numeric(out->root.host)) {
        return error_set(err, ERR_INVALID,
                         "bucket.addressing=virtual needs a host's name in bucket.endpoint, not an "
                         "IP address");
    }
    out->root.host = arena_format(arena, "%s.%s", out->bucket, out->root.host);
    return true;
}
