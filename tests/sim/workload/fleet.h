/* The machines of a simulated cluster, and what they share. Each has an executor, a disk and clocks
 * of its own. Clients, etcd and the bucket keep the time of `world->sim`. A machine whose broker
 * has ended starts another. This runs outside the executors. */
#pragma once

#include "sim/etcd.h"
#include "sim/network.h"
#include "sim/workload/world.h"

enum life {
    LIFE_DOWN,
    LIFE_STARTING,
    LIFE_SERVING,
    LIFE_LEAVING,
    LIFE_CLOSING, /* Its connections. */
    LIFE_STOPPING,
    LIFE_STOPPED,
};

enum service { SERVICE_ETCD, SERVICE_BUCKET, SERVICE_PEERS, SERVICE_COUNT };

struct member {
    struct machine *machine;
    enum life life;
    struct sim_link links[SERVICE_COUNT]; /* Faults may change these, and the next four. */
    int64_t down_until_ms, paused_until_ms;
    bool is_clock_paused; /* So it does not know that it was paused. */
    bool loses_disk;

    int64_t clock_lag_us;
    int64_t life_since_ms;
    struct sim_signal signal;
    struct task draining;
    bool is_draining;
};

struct fleet {
    struct world *world;
    struct sim_network network;
    struct member members[MACHINE_COUNT_MAX];
};

/* Gives the world its machines, etcd and the bucket. */
void fleet_init(struct fleet *fleet, struct world *world);
void fleet_deinit(struct fleet *fleet); /* Kills the brokers that are left. */

void fleet_run_for(struct fleet *fleet, int64_t duration_ms);

/* These do nothing unless it is serving. The first is SIGTERM. The second is undone by the next. */
void member_stop(struct fleet *fleet, struct member *member);
void member_toggle_drain(struct member *member);
