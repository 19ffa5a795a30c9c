/* Writes the manifests of the logs that this broker leads: at a checkpoint, when a log is new, and
 * when it goes to another broker. One of these runs at a time. They block, on an urgent worker.
 *
 * K1: A manifest is written only once all that it shows is durable in the stream. So the manifests
 *     and the stream together are always a prefix of what was accepted, across all logs.
 * K2: A log refuses changes before its last manifest is made, and is never led again at that epoch.
 */
#pragma once

#include "cluster/lending.h"
#include "store/shared.h"

struct keeper {
    struct store_keeper base;
    struct session *session; /* Fill in these. */
    struct lending *lending;
    struct journal *stream;
    /* Runs before a log refuses changes, for whoever must stop using it first. It may block. */
    void (*resign)(void *context, struct partition *partition);
    void *context;

    struct budget turn;
    atomic_uint_fast64_t given_count;
};

void keeper_init(struct keeper *keeper);
void keeper_deinit(struct keeper *keeper);

MUST_USE bool keeper_checkpoint(struct keeper *keeper, struct error *err);

/* See topics_cluster. Logs that have records stay here, and the others are spread. */
MUST_USE bool keeper_place(struct keeper *keeper, struct partition_list partitions,
                           struct error *err);

/* Passes over a log that this broker does not lead at that epoch. A session of 0 is nobody. Once a
 * log refuses changes, this tries until it has worked. */
MUST_USE bool keeper_give(struct keeper *keeper, const struct peer_moves *moves, struct error *err);
