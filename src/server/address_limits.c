#include "server/address_limits.h"

#include "base/map.h"
#include "base/mutex.h"

#include <stdio.h>

struct address {
    char host[INET6_ADDRSTRLEN];
    bool is_override; /* Otherwise it is listed only while it has connections. */
    int32_t count, count_max;
    UT_hash_handle hh;
};

struct address_limits {
    int32_t count_max;
    struct mutex mutex; /* RANK_LEAF. Guards the table. */
    struct address *addresses;
};

static struct address *find_or_add(struct address_limits *limits, const char *host) {
    struct address *address = NULL;
    HASH_FIND_STR(limits->addresses, host, address);
    if (address != NULL) return address;
    address = MEM_NEW(struct address);
    snprintf(address->host, sizeof address->host, "%s", host);
    address->count_max = limits->count_max;
    HASH_ADD_STR(limits->addresses, host, address);
    return address;
}

static void remove_if_unused(struct address_limits *limits, struct address *address) {
    if (address->count > 0 || address->is_override) return;
    HASH_DEL(limits->addresses, address);
    mem_free(address);
}

static bool add_override(struct address_limits *limits, struct bytes item, struct error *err) {
    static const struct setting count_setting = {"the count", SETTING_INT, .most = INT32_MAX};
    const uint8_t *colon = item.size == 0 ? NULL : memrchr(item.data, ':', item.size);
    size_t size = colon == NULL ? 0 : (size_t)(colon - item.data);
    size_t bracket = size > 2 && item.data[0] == '[' && item.data[size - 1] == ']';
    AUTO_FREE char *host =
        mem_format("%.*s", (int)(size - 2 * bracket), (const char *)item.data + bracket);
    struct socket_address parsed;
    if (!socket_parse_address(host, &parsed)) {
        return error_set(err, ERR_INVALID, "%s is not ADDRESS:COUNT, such as 10.0.0.7:500",
                         QUOTED(item));
    }
    struct address *address = find_or_add(limits, parsed.host);
    address->is_override = true;
    return setting_parse(&count_setting, bytes_from(item, size + 1), NULL, &address->count_max,
                         err);
}

bool address_limits_new(const struct broker_settings *settings, struct address_limits **out,
                        struct error *err) {
    struct address_limits *limits = MEM_NEW(struct address_limits);
    limits->count_max = settings->address_connection_count_max;
    mutex_init(&limits->mutex, RANK_LEAF);
    struct setting_items items = setting_items_of(bytes_of(settings->address_connection_overrides));
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (add_override(limits, item, err)) continue;
        address_limits_free(limits);
        return error_wrap(err, "max.connections.per.ip.overrides");
    }
    *out = limits;
    return true;
}

void address_limits_free(struct address_limits *limits) {
    if (limits == NULL) return;
    struct address *address = limits->addresses;
    HASH_CLEAR(hh, limits->addresses);
    while (address != NULL) {
        struct address *next = address->hh.next;
        mem_free(address);
        address = next;
    }
    mutex_deinit(&limits->mutex);
    mem_free(limits);
}

bool address_limits_enter(struct address_limits *limits, const char *host, struct error *err) {
    LOCK_SCOPE(&limits->mutex);
    struct address *address = find_or_add(limits, host);
    if (address->count < address->count_max) {
        address->count++;
        return true;
    }
    error_fill(err, ERR_LIMIT, "its address has the %" PRId32 " connections that %s allows",
               address->count_max,
               address->is_override ? "max.connections.per.ip.overrides"
                                    : "max.connections.per.ip");
    remove_if_unused(limits, address);
    return false;
}

void address_limits_leave(struct address_limits *limits, const char *host) {
    LOCK_SCOPE(&limits->mutex);
    struct address *address = find_or_add(limits, host);
    CHECK(address->count > 0);
    address->count--;
    remove_if_unused(limits, address);
}
