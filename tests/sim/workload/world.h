/* What the parts of one simulation share. To cover a new feature of the broker, write a file with
 * a `struct feature`, and list it in simulation.c and cluster_simulation.c. */
#pragma once

#include "api/broker.h"
#include "sim/bucket.h"
#include "sim/host.h"
#include "sim/workload/simulation.h"

#define SIM_DATA_DIR "/data"

struct actor;

enum phase {
    PHASE_FAULTS,
    PHASE_CALM,   /* No more faults. Every actor must make progress. */
    PHASE_ENDING, /* Actors finish their rounds and end. */
    PHASE_FINAL,  /* Only the auditor is left, so nothing may stay undecided. */
    PHASE_OVER,
};

enum access {
    ACCESS_NONE,
    ACCESS_AUDITOR, /* It looks at what survived before others can change it. */
    ACCESS_ALL,
};

enum { MACHINE_COUNT_MAX = 4 };

/* Where a broker runs. */
struct machine {
    struct sim_host *sim;
    struct broker *broker; /* Or NULL. */
    enum access access;
    int connection_count;
    int borrow_count; /* Of calls that bypass the protocol. The broker stops only after them. */
    uint32_t session; /* In a cluster, once it has started. */
};

struct world {
    struct plan plan;
    struct outcome outcome;
    struct sim_host *sim; /* The clients', and a single broker's too. */
    struct prng prng;
    struct arena arena; /* Lasts for the run. */
    struct broker_settings settings;
    bool is_traced;

    struct sim_bucket *bucket; /* Or NULL, as is the next. */
    struct sim_etcd *etcd;
    struct machine machines[MACHINE_COUNT_MAX];
    size_t machine_count;
    struct list connections;
    struct list actors;

    const struct feature *const *features;
    enum phase phase;
    int64_t phase_began_ms;
    bool is_audit_due;
    bool has_had_disk_faults;
    bool has_had_bucket_faults;
    bool is_damaged; /* A stored byte was changed on purpose. */
    bool has_clock_jumped;
    bool has_lease_misled; /* One may have ended before its holder's clock said so. */
    int64_t wall_ms_max;   /* Before the latest jump. */

    /* Logical time, in the fields that end in `_at`. It orders requests and replies, so that a
     * reply is only held to what was known when its request was sent. */
    uint64_t tick;
    uint64_t durable_at; /* What was known before this survives even a loss. */
    int loss_count;      /* Of crashes that may lose acknowledged appends, by durability=os. */

    struct ledger *ledger;
    struct commits *commits;
};

/* Any hook may be NULL. */
struct feature {
    void (*start)(struct world *world); /* Starts its actors. */
    /* Checks what the broker holds, after each start. False to be asked again. */
    bool (*audit)(struct actor *auditor);
    /* An actor that runs alone at the very end. These go in the reverse order of the list. */
    void (*conclude)(struct actor *actor);
};

extern const struct feature tiering_feature, topics_feature, producers_feature, consumers_feature,
    removals_feature, commits_feature, classic_groups_feature, transactions_feature,
    consumer_groups_feature, history_feature, full_disk_feature;

/* Has the brokers use `world->bucket`, evict at once and cache next to nothing. */
void tiering_choose_settings(struct world *world);

static inline uint64_t world_tick(struct world *world) {
    return ++world->tick;
}

static inline int64_t world_now_ms(const struct world *world) {
    return world->sim->executor.now_us / 1000;
}

static inline bool world_has_failed(const struct world *world) {
    return world->outcome.violation[0] != 0;
}

/* Keeps the first violation, and the run winds down. */
PRINTF_LIKE(2) void world_fail(struct world *world, const char *format, ...);
#define EXPECT(world, condition, ...) ((condition) ? (void)0 : world_fail(world, __VA_ARGS__))

/* For a failure that the broker reports itself. It is a violation unless the world is damaged. */
PRINTF_LIKE(2) void world_note_report(struct world *world, const char *format, ...);

PRINTF_LIKE(2) void world_trace(const struct world *world, const char *format, ...);

/* Sets up all but the broker, the ledger and the actors. Sizes and intervals are tiny, so that a
 * short run has checkpoints, new blobs and waits for memory. */
void world_init(struct world *world, const struct plan *plan);
void world_deinit(struct world *world);

/* Changes what an operator might between two starts. */
void world_vary_settings(struct world *world);
