/* A simulated client. It is straight code on a fiber, with one connection:
 *
 *     while (actor_next_round(actor)) {
 *         struct metadata_response *reply = actor_call(actor, API_METADATA, 12, &request);
 *         if (reply == NULL) continue; // The outcome is unknown.
 *
 * A1: An actor runs alone between its waits. Sending never waits, so whatever it has just checked
 *     still holds when its request leaves.
 * A2: It connects again only once the requests of its last connection have ended, or
 *     their broker is fenced.
 * A3: In a cluster, a request that has none ahead of it goes where steering.h says. */
#pragma once

#include "sim/workload/connection.h"
#include "wire/apis.h"
#include "wire/messages.h"

struct actor {
    struct world *world;
    const char *name;
    void *context;
    struct prng prng;
    struct arena arena;       /* For requests and replies. Each round begins with it empty. */
    int pause_ms_max;         /* Between rounds. */
    int progress_count;       /* The actor adds to it whenever it has got something done. */
    int64_t excused_until_ms; /* It waits for something that may rightly take so long. */
    bool is_auditor;
    uint64_t sent_at; /* Of the latest request. */
    int64_t sent_ms;

    struct machine *borrowed; /* Whose broker it calls directly, between the two calls below. */

    struct connection *connection;
    bool has_posted; /* In this round, a request that has no reply. */
    int32_t sent_count, received_count;
    struct fiber *fiber;
    void (*run)(struct actor *actor);
    struct task resume;
    struct timer timer;
    struct link link;
};

/* It is freed when `run` returns. */
struct actor *actor_start(struct world *world, const char *name, void (*run)(struct actor *actor),
                          void *context);

/* For a reboot, which needs the executor empty. */
void actors_suspend(struct world *world);
void actors_wake(struct world *world);

void actor_wake(struct actor *actor);
void actor_wait(struct actor *actor); /* Until woken, or sooner. */
void actor_sleep(struct actor *actor, int64_t duration_ms);

/* Waits until it is connected. False if the run is over. */
MUST_USE bool actor_connect(struct actor *actor);

/* Both pause and connect. A new round also empties the arena, and is refused when actors must end.
 */
MUST_USE bool actor_retry(struct actor *actor);
MUST_USE bool actor_next_round(struct actor *actor);

/* For calls that bypass the protocol. The first is false if no broker is in charge just now. */
MUST_USE bool actor_borrow_broker(struct actor *actor);
void actor_return_broker(struct actor *actor);

static inline const struct services *actor_services(const struct actor *actor) {
    return broker_services(actor->borrowed->broker);
}

/* Any version from `least` to `most` that the broker serves. */
int actor_version(struct actor *actor, enum api_key key, int least, int most);

/* A reply is the API's response struct, in the arena. It is NULL if the connection has gone. */
void actor_send(struct actor *actor, enum api_key key, int version, const void *request);
void *actor_receive(struct actor *actor, enum api_key key, int version);
void *actor_call(struct actor *actor, enum api_key key, int version, const void *request);

/* For a request without a reply. */
void actor_post(struct actor *actor, enum api_key key, int version, const void *request);

/* The request arrives much later, as from a connection that timed out. */
void actor_send_late(struct actor *actor, enum api_key key, int version, const void *request);

/* True for KAFKA_NONE. An error is a violation unless a client would simply try again. */
bool actor_accepts(struct actor *actor, const char *what, int error);

static inline bool actor_chance(struct actor *actor, int percent) {
    return prng_chance(&actor->prng, percent);
}

static inline int64_t actor_between(struct actor *actor, int64_t least, int64_t most) {
    return prng_between(&actor->prng, least, most);
}

/* Gives an array of a request its items, and yields the first. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): part of a name.
#define FILL(actor, array, type, item_count)                                                       \
    ((array).count = (item_count), (array).items = type##_array(&(actor)->arena, item_count))
