/* Calls between the brokers of a cluster: some bytes go to an address, and some come back. Only
 * those who know the secret can call or answer. Any thread may call, under no lock.
 *
 * W1: A call that fails may have been served all the same, or may yet be.
 * W2: Calls may be served in any order, and none is served twice. */
#pragma once

#include "base/writer.h"
#include "os/executor.h"

enum { NETWORK_MESSAGE_BYTES_MAX = 256 * MIB };

/* It and what it borrows must stay in place until `done` runs. */
struct network_call {
    const char *host;
    int port;
    struct bytes request;
    int64_t timeout_ms;
    struct task *done;

    struct error error;  /* Out: ERR_NONE, ERR_UNAVAILABLE or ERR_STOPPING. */
    struct writer reply; /* Out. The caller releases it. */

    struct link link; /* The rest is the network's. */
    uint64_t id;
    int64_t due_ms;
};

/* A call as the one who is called sees it. The network owns it. */
struct network_visit {
    struct bytes request;
    struct writer reply;
};

struct network_receiver {
    /* Runs on any thread, and must not block. Each visit must get one network_answer. */
    void (*receive)(struct network_receiver *receiver, struct network_visit *visit);
};

struct network {
    const struct network_functions *functions;
    int port; /* That it is called at. */
};

struct network_functions {
    bool (*start)(struct network *network, struct bytes secret, struct network_receiver *receiver,
                  struct error *err);
    void (*call)(struct network *network, struct network_call *call);
    void (*answer)(struct network *network, struct network_visit *visit);
    void (*cut)(struct network *network, const char *host, int port);
    void (*close)(struct network *network);
};

/* Before any call. Blocks. */
MUST_USE static inline bool network_start(struct network *network, struct bytes secret,
                                          struct network_receiver *receiver, struct error *err) {
    return network->functions->start(network, secret, receiver, err);
}

static inline void network_call(struct network *network, struct network_call *call) {
    network->functions->call(network, call);
}

/* Sends the visit's reply, and frees it. */
static inline void network_answer(struct network *network, struct network_visit *visit) {
    network->functions->answer(network, visit);
}

/* Fails the open calls to a broker that is known to be gone. */
static inline void network_cut(struct network *network, const char *host, int port) {
    network->functions->cut(network, host, port);
}

/* Once every call has ended. The receiver must answer at once by then. Blocks. */
static inline void network_close(struct network *network) {
    if (network != NULL) network->functions->close(network);
}
