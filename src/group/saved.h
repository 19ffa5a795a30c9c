/* Moves committed offsets into snapshots, and back. */
#pragma once

#include "group/shard.h"
#include "partition/snapshot.h"

struct step;

enum offsets_mode {
    OFFSETS_CHECK,   /* Only tells whether the group has members. */
    OFFSETS_REPLACE, /* Does nothing if it has. */
    /* Keeps the offsets that are of the topic which has the name now. `topic` need not exist
     * yet. */
    OFFSETS_MISSING,
};

/* For one group. */
struct offsets_restore {
    enum offsets_mode mode;
    struct topic_facts topic;
    const struct saved_offset *items;
    size_t count; /* At least 1. */
    bool *has_members;
};

/* These two are for this folder. */
void saved_offsets_add(const struct shard *shard, struct snapshot *snapshot);
void saved_offsets_restore(struct step *step, const struct offsets_restore *restore);
