#include "admin/screen.h"

#include <arpa/inet.h>
#include <strings.h>

static bool is_name(const char *name, struct bytes other) {
    return other.size > 0 && strlen(name) == other.size &&
           strncasecmp(name, (const char *)other.data, other.size) == 0;
}

/* Takes off the port, the brackets of an address, and the root's dot. */
static char *name_of(const char *host, struct arena *arena) {
    bool has_brackets = host[0] == '[';
    char *name = arena_format(arena, "%s", host + has_brackets);
    size_t size = strcspn(name, has_brackets ? "]" : ":");
    name[size - (size > 0 && name[size - 1] == '.')] = 0;
    return name;
}

static bool is_configured(const struct broker_settings *settings, const char *name) {
    struct setting_items items = setting_items_of(bytes_of(settings->admin_allowed_hosts));
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (is_name(name, item) || is_name("*", item)) return true;
    }
    ARRAY_EACH(listener, &settings->listeners) {
        if (is_name(name, bytes_of(listener->advertised.host))) return true;
    }
    return is_name(name, bytes_of(settings->admin.host));
}

static bool is_trusted(const struct screen *screen, const char *name) {
    uint8_t address[16];
    if (inet_pton(AF_INET, name, address) == 1 || inet_pton(AF_INET6, name, address) == 1) {
        return true;
    }
    const char *dot = strrchr(name, '.');
    if (strcasecmp(dot == NULL ? name : dot + 1, "localhost") == 0) return true;
    /* Containers reach each other by such names, and nobody can register one. */
    if (dot == NULL && !screen->is_loopback) return true;
    return is_name(name, bytes_of(screen->machine_name)) || is_configured(screen->settings, name);
}

bool screen_check_host(const struct screen *screen, const struct evkeyvalq *headers,
                       struct admin_call *call) {
    /* A browser always sends a Host, and keeps its logins apart by it. */
    const char *host = evhttp_find_header(headers, "Host");
    if (host == NULL || screen->settings->needs_login) return true;
    const char *name = name_of(host, &call->arena);
    return is_trusted(screen, name) ||
           admin_fail(call, FAULT_DENIED, "Host",
                      "%s is not known as a name of this broker. If it is one, add it to "
                      "admin.allowed.hosts",
                      QUOTED(bytes_of(name)));
}

static bool is_own_origin(const struct screen *screen, const char *origin, const char *host) {
    /* A proxy in front may have added TLS, but none takes it away. */
    const char *schemes[] = {"https://", screen->settings->is_admin_tls ? NULL : "http://", NULL};
    for (const char **scheme = schemes; host != NULL && *scheme != NULL; scheme++) {
        size_t size = strlen(*scheme);
        if (strncmp(origin, *scheme, size) == 0 && strcasecmp(origin + size, host) == 0) {
            return true;
        }
    }
    return false;
}

bool screen_check_origin(const struct screen *screen, const struct evkeyvalq *headers,
                         struct admin_call *call) {
    const char *origin = evhttp_find_header(headers, "Origin");
    if (origin != NULL && !is_own_origin(screen, origin, evhttp_find_header(headers, "Host"))) {
        return admin_fail(call, FAULT_DENIED, "Origin",
                          "a page from %s may not use this API. A proxy must pass the Host on",
                          QUOTED(bytes_of(origin)));
    }
    const char *site = evhttp_find_header(headers, "Sec-Fetch-Site");
    return site == NULL || strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0 ||
           admin_fail(call, FAULT_DENIED, "Sec-Fetch-Site", "another site may not use this API");
}
