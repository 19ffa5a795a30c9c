/* Calls between simulated brokers, with every fault that os/network.h allows. A crashed broker is
 * not heard, and hears nothing. */
#pragma once

#include "os/network.h"
#include "sim/link.h"

enum { SIM_PORT_COUNT = 8 };

struct sim_network {
    struct sim_link_faults faults;
    uint64_t call_count, lost_reply_count;

    struct prng prng;
    struct sim_port *ports[SIM_PORT_COUNT];
};

/* For one broker, which closes it. `port` is below SIM_PORT_COUNT, and not in use. */
struct network *sim_network_open(struct sim_network *network, const struct sim_link *link,
                                 int port);
