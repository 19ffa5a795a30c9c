#include "catalog/listeners.h"

#include <ctype.h>
#include <strings.h>

enum { HOST_BYTES_MAX = 253, LISTENER_COUNT_MAX = 16 };

struct protocol {
    const char *name;
    bool has_tls, has_sasl;
};

static const struct protocol protocols[] = {
    {"PLAINTEXT", false, false},
    {"SSL", true, false},
    {"SASL_PLAINTEXT", false, true},
    {"SASL_SSL", true, true},
};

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

/* Listeners that share a name and a port are one to clients, such as one for IPv4 and one for IPv6.
 * An address without a name is for the listener at the same `index` of its list. */
static bool advertise(struct broker_settings *settings, struct bytes text, size_t index,
                      bool *is_advertised, struct error *err) {
    const char *name = NULL;
    struct endpoint endpoint;
    if (!parse_listener(text, &settings->arena, &name, &endpoint, err)) return false;
    if (strcmp(endpoint.host, "0.0.0.0") == 0 || strcmp(endpoint.host, "::") == 0) {
        return error_set(err, ERR_INVALID,
                         "clients cannot connect to %s: give a name or address of this machine",
                         endpoint.host);
    }
    if (name == NULL && index >= settings->listeners.count) {
        return error_set(err, ERR_INVALID, "it has more addresses than there are listeners");
    }
    const struct listener_setting *target = name == NULL ? &settings->listeners.items[index] : NULL;
    ARRAY_EACH(listener, &settings->listeners) {
        if (strcasecmp(listener->name, name != NULL ? name : target->name) != 0) continue;
        if (target == NULL) target = listener;
        if (listener->bound.port == target->bound.port) {
            listener->advertised = endpoint;
        } else if (name != NULL) {
            return error_set(err, ERR_INVALID, "two listeners are named %s: rename one", name);
        }
    }
    if (target == NULL) return error_set(err, ERR_INVALID, "listeners has none named %s", name);
    is_advertised += target - settings->listeners.items;
    if (*is_advertised) return error_set(err, ERR_INVALID, "it has two for %s", target->name);
    *is_advertised = true;
    return true;
}

static bool parse_advertised(struct broker_settings *settings, struct error *err) {
    bool is_advertised[LISTENER_COUNT_MAX] = {0};
    struct setting_items items = setting_items_of(bytes_of(settings->advertised_listeners_text));
    size_t index = 0;
    for (struct bytes item; setting_items_next(&items, &item); index++) {
        if (!advertise(settings, item, index, is_advertised, err)) return false;
    }
    return true;
}

static bool equals_ignoring_case(struct bytes text, const char *word) {
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static const struct protocol *find_protocol(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        if (equals_ignoring_case(name, protocols[i].name)) return &protocols[i];
    }
    return NULL;
}

/* Leaves `out` alone if the map does not have the name. */
static bool look_up_protocol(const char *map, const char *name, const struct protocol **out,
                             struct error *err) {
    bool is_found = false;
    struct setting_items items = setting_items_of(bytes_of(map));
    for (struct bytes item; setting_items_next(&items, &item);) {
        const uint8_t *colon = memchr(item.data, ':', item.size);
        size_t size = colon == NULL ? 0 : (size_t)(colon - item.data);
        const struct protocol *protocol =
            size == 0 ? NULL : find_protocol(setting_trim(bytes_from(item, size + 1)));
        if (protocol == NULL) {
            return error_set(err, ERR_INVALID,
                             "%s is not a name, a colon, and PLAINTEXT, SSL, SASL_PLAINTEXT or "
                             "SASL_SSL",
                             QUOTED(item));
        }
        if (!equals_ignoring_case(setting_trim(bytes_slice(item, 0, size)), name)) continue;
        if (is_found) return error_set(err, ERR_INVALID, "it has %s twice", name);
        is_found = true;
        *out = protocol;
    }
    return true;
}

/* A name without a protocol is plain text only if nothing hints that it was meant to be secure. */
static bool choose_protocols(struct broker_settings *settings, struct error *err) {
    bool has_hint = settings->protocol_map_text != NULL || settings->tls.certificate_file != NULL ||
                    settings->bootstrap_user != NULL || settings->tokens.keys_url != NULL;
    ARRAY_EACH(listener, &settings->listeners) {
        const char *name = listener->name;
        has_hint |= strcasestr(name, "SSL") || strcasestr(name, "TLS") || strcasestr(name, "SASL");
    }
    ARRAY_EACH(listener, &settings->listeners) {
        const char *name = listener->name;
        const struct protocol *protocol = find_protocol(bytes_of(name));
        if (!look_up_protocol(settings->protocol_map_text, name, &protocol, err)) return false;
        if (protocol == NULL && has_hint) {
            return error_set(err, ERR_INVALID,
                             "the listener %s has no protocol: add %s:SASL_SSL, or else SSL, "
                             "SASL_PLAINTEXT or PLAINTEXT",
                             name, name);
        }
        listener->has_tls = protocol != NULL && protocol->has_tls;
        listener->has_sasl = protocol != NULL && protocol->has_sasl;
    }
    return true;
}

static bool parse_admin(struct broker_settings *settings, struct error *err) {
    settings->has_admin = strcasecmp(settings->admin_text, "off") != 0;
    if (!settings->has_admin) return true;
    const char *scheme = NULL;
    if (!parse_listener(bytes_of(settings->admin_text), &settings->arena, &scheme, &settings->admin,
                        err)) {
        return false;
    }
    settings->is_admin_tls = scheme != NULL && strcasecmp(scheme, "https") == 0;
    return scheme == NULL || settings->is_admin_tls || strcasecmp(scheme, "http") == 0 ||
           error_set(err, ERR_INVALID, "%s is neither http nor https", scheme);
}

static bool parse_peer_listener(struct broker_settings *settings, struct error *err) {
    const char *text = settings->peer_listener_text;
    settings->peer_listener = (struct endpoint){settings->listeners.items[0].bound.host};
    return text == NULL || text[0] == '\0' ||
           parse_endpoint(bytes_of(text), &settings->arena, &settings->peer_listener, err);
}

bool listeners_derive(struct broker_settings *settings, struct error *err) {
    if (!parse_bound(settings, err)) return error_wrap(err, "listeners");
    if (!parse_advertised(settings, err)) return error_wrap(err, "advertised.listeners");
    if (!choose_protocols(settings, err)) return error_wrap(err, "listener.security.protocol.map");
    if (!parse_admin(settings, err)) return error_wrap(err, "admin.listener");
    return parse_peer_listener(settings, err) || error_wrap(err, "cluster.peer.listener");
}
