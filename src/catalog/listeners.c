#include "catalog/listeners.h"

#include <ctype.h>
#include <strings.h>

enum { HOST_BYTES_MAX = 253, LISTENER_COUNT_MAX = 16 };

static bool is_host(struct bytes host, const char *punctuation) {
    for (size_t i = 0; i < host.size; i++) {
        if (!isalnum(host.data[i]) && strchr(punctuation, host.data[i]) == NULL) return false;
    }
    return host.size <= HOST_BYTES_MAX;
}

static bool parse_endpoint(struct bytes text, struct arena *arena, struct endpoint *out,
                           struct error *err) {
    static const struct setting port_setting = {"the port", SETTING_INT, .most = UINT16_MAX};
    const uint8_t *colon = memrchr(text.data, ':', text.size);
    size_t host_size = colon == NULL ? 0 : (size_t)(colon - text.data);
    struct bytes host = bytes_slice(text, 0, host_size);
    bool has_brackets = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    if (has_brackets) host = bytes_slice(host, 1, host.size - 2);
    if (colon == NULL || !is_host(host, has_brackets ? ":.%-_" : ".-_")) {
        return error_set(err, ERR_INVALID,
                         "%s is not HOST:PORT, such as localhost:9092 or [::1]:9092", QUOTED(text));
    }
    int32_t port = 0;
    if (!setting_parse(&port_setting, bytes_from(text, host_size + 1), NULL, &port, err)) {
        return false;
    }
    *out = (struct endpoint){(const char *)arena_copy(arena, host).data, (uint16_t)port};
    return true;
}

/* Gives a NULL name if the text has none. */
static bool parse_listener(struct bytes text, struct arena *arena, const char **name,
                           struct endpoint *endpoint, struct error *err) {
    const uint8_t *separator = memmem(text.data, text.size, "://", 3);
    *name = NULL;
    if (separator == NULL) return parse_endpoint(text, arena, endpoint, err);
    struct bytes prefix = bytes_slice(text, 0, (size_t)(separator - text.data));
    *name = (const char *)arena_copy(arena, prefix).data;
    if (prefix.size == 0 || !is_host(prefix, "-_")) {
        return error_set(err, ERR_INVALID, "%s is not a listener's name", QUOTED(prefix));
    }
    if (strcasestr(*name, "SSL") || strcasestr(*name, "TLS") || strcasestr(*name, "SASL")) {
        return error_set(err, ERR_INVALID,
                         "%s asks for TLS or SASL, which this release lacks: use PLAINTEXT", *name);
    }
    return parse_endpoint(bytes_from(text, prefix.size + 3), arena, endpoint, err);
}

static bool parse_bound(struct broker_settings *settings, struct error *err) {
    settings->listeners.count = 0;
    settings->listeners.items =
        ARENA_ARRAY(&settings->arena, struct listener_setting, LISTENER_COUNT_MAX);
    struct setting_items items = setting_items_of(bytes_of(settings->listeners_text));
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (settings->listeners.count == LISTENER_COUNT_MAX) {
            return error_set(err, ERR_INVALID, "at most %d are allowed", LISTENER_COUNT_MAX);
        }
        struct listener_setting *listener = &settings->listeners.items[settings->listeners.count++];
        if (!parse_listener(item, &settings->arena, &listener->name, &listener->bound, err)) {
            return false;
        }
        if (listener->name == NULL) listener->name = "PLAINTEXT";
        listener->advertised = listener->bound;
    }
    return settings->listeners.count > 0 || error_set(err, ERR_INVALID, "give at least one");
}

static bool advertise(struct broker_settings *settings, struct bytes text, struct error *err) {
    const char *name = NULL;
    struct endpoint endpoint;
    if (!parse_listener(text, &settings->arena, &name, &endpoint, err)) return false;
    if (strcmp(endpoint.host, "0.0.0.0") == 0 || strcmp(endpoint.host, "::") == 0) {
        return error_set(err, ERR_INVALID,
                         "clients cannot connect to %s: give a name or address of this machine",
                         endpoint.host);
    }
    if (name == NULL) name = settings->listeners.items[0].name;
    bool is_used = false;
    ARRAY_EACH(listener, &settings->listeners) {
        if (strcasecmp(listener->name, name) != 0) continue;
        listener->advertised = endpoint;
        is_used = true;
    }
    return is_used || error_set(err, ERR_INVALID, "listeners has none named %s", name);
}

bool listeners_derive(struct broker_settings *settings, struct error *err) {
    if (!parse_bound(settings, err)) return error_wrap(err, "listeners");
    struct setting_items items = setting_items_of(bytes_of(settings->advertised_listeners_text));
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (!advertise(settings, item, err)) return error_wrap(err, "advertised.listeners");
    }
    settings->has_admin = strcasecmp(settings->admin_text, "off") != 0;
    return !settings->has_admin ||
           parse_endpoint(bytes_of(settings->admin_text), &settings->arena, &settings->admin,
                          err) ||
           error_wrap(err, "admin.listener");
}
