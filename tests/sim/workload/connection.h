/* Stands for a socket: it carries frames between a client and a real pipeline, on one of the
 * loops. From the instant of a crash it delivers nothing. */
#pragma once

#include "api/pipeline.h"
#include "sim/workload/world.h"

struct connection {
    uint64_t opened_at;
    bool is_closing;
    struct writer outgoing; /* Frames that the broker has yet to take, each after its size. */
    struct writer incoming; /* Likewise, those that the client has yet to take. */

    struct world *world;
    struct machine *machine;
    struct connection **owner;
    void (*on_change)(void *context);
    void *context;
    size_t outgoing_pos;
    struct pipeline *pipeline;
    struct task pump;
    struct task closed;
    struct timer delay;
    struct link link;
};

/* Sets `*owner`, and clears it once the connection has closed and its requests have ended.
 * `on_change` is called then, and when bytes come in. */
void connection_open(struct world *world, struct machine *machine, struct connection **owner,
                     void (*on_change)(void *), void *context);

void connection_send(struct connection *connection, struct bytes frame);

/* Moves the next whole reply into `arena`. Null if there is none. */
struct bytes connection_take_reply(struct connection *connection, struct arena *arena);

void connection_close(struct connection *connection);
void connections_close_all(struct world *world);
void connections_close_to(struct world *world, const struct machine *machine);

/* Closes it, and clears `*owner` at once. */
void connection_abandon(struct connection *connection);

/* What a server does when it begins to stop. */
void connections_hurry(struct world *world);

/* Delivers a frame after a delay, on a connection that its client has given up. */
void connection_send_late(struct world *world, struct machine *machine, struct bytes frame,
                          int64_t delay_ms);

/* True if a request that was sent before this time may still take effect. */
bool connections_predate(const struct world *world, uint64_t at);
