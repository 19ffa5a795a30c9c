/* Who asks, and by which request: what ACLs judge and the audit log records. All is borrowed. */
#pragma once

#include "base/bytes.h"

struct requester {
    const char *principal;  /* See principal.h. */
    const char *host;       /* The client's address. */
    struct bytes client_id; /* May be null. */
    const char *action;     /* Such as "DeleteTopics" or "DELETE /v1/topics/{topic}". */
};
