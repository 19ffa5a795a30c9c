/* Counts the connections of each address against max.connections.per.ip. Any thread may call. */
#pragma once

#include "catalog/settings.h"
#include "os/socket.h"

struct address_limits;

/* Fails on an override that is not ADDRESS:COUNT. */
MUST_USE bool address_limits_new(const struct broker_settings *settings,
                                 struct address_limits **out, struct error *err);
void address_limits_free(struct address_limits *limits);

/* Fails with ERR_LIMIT, and then counts nothing. */
MUST_USE bool address_limits_enter(struct address_limits *limits, const char *host,
                                   struct error *err);
void address_limits_leave(struct address_limits *limits, const char *host);
