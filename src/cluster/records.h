/* The cluster's facts and its members, as etcd holds them. No I/O. */
#pragma once

#include "wire/messages.h"

enum { CLUSTER_SECRET_BYTES = 32 };

void facts_encode(const struct peer_facts *facts, struct writer *out);
void member_encode(const struct peer_member *member, struct writer *out);

/* All of the result is in the arena, and its texts have a NUL after their end. */
MUST_USE bool facts_decode(struct bytes value, struct arena *arena, struct peer_facts *out,
                           struct error *err);
MUST_USE bool member_decode(struct bytes value, struct arena *arena, struct peer_member *out,
                            struct error *err);
