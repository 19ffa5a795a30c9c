/* Resolves a host name on a thread of its own, since the system's resolver can block for many
 * seconds and cannot be cancelled. One thread owns a lookup. */
#pragma once

#include "base/error.h"

struct addrinfo;
struct name_lookup;

MUST_USE bool name_lookup_start(const char *host, int port, struct name_lookup **out,
                                struct error *err);

/* Becomes readable once the lookup has ended. */
int name_lookup_fd(const struct name_lookup *lookup);
bool name_lookup_has_ended(const struct name_lookup *lookup);

/* After the end. Lends one of the name's addresses, which any number as `choice` picks. */
MUST_USE bool name_lookup_pick(const struct name_lookup *lookup, uint64_t choice,
                               const struct addrinfo **out, struct error *err);

/* At any time, and without waiting. Takes NULL. */
void name_lookup_release(struct name_lookup *lookup);
