/* Has the handlers serve one request that no connection has brought: for the admin port, or for
 * another broker of the cluster. */
#pragma once

#include "api/pipeline.h"
#include "base/writer.h"

/* Zero the rest. It, and what it borrows, must stay in place until `done` runs. */
struct inner_call {
    struct dispatcher *dispatcher;
    struct peer peer;
    struct bytes frame; /* A header and a body. */
    struct task *done;

    struct writer reply; /* Out: with its size before it. The caller releases it. */
    struct error failure;

    struct task begin; /* Private. */
    struct pipeline *pipeline;
};

void inner_call_begin(struct inner_call *call); /* From any thread. It runs on loop 0. */
