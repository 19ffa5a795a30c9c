/* Shows that this data directory, and no other or older one, is the bucket's writer. A round lists
 * the claims, stores the next one in a checkpoint, writes it, and lists again. It is won if the
 * bucket then holds no later claim than our last but our own. Only the tier's job may call.
 *
 * C1: Of two rounds that overlap, at most one is won, since each writes before it lists.
 * C2: A directory that knows a claim holds all that was stored before that claim was drawn. So
 *     once a round is won, a copy that lacks those objects or deletions can win none. */
#pragma once

#include "bucket/memory_source.h"
#include "tier/backoff.h"
#include "tier/call.h"
#include "tier/claim_record.h"

enum claim_step {
    CLAIM_IDLE,
    CLAIM_LOOKING,
    CLAIM_SAVING,
    CLAIM_WRITING,
    CLAIM_CHECKING,
    CLAIM_WITHDRAWING,
};

struct claims {
    uint64_t generation;     /* The latest that was won in this run, or 0. */
    bool is_lost;            /* The bucket was another's at the latest look. */
    struct error failure;    /* Of the latest round. */
    uint64_t round_count;    /* That have ended. */
    struct claim_list stale; /* To be deleted, by whoever takes them. */

    struct claim_record record; /* The rest is private. */
    uint64_t wanted_generation;
    enum claim_step step;
    struct claim next; /* Kept for another try, unless it is withdrawn. */
    struct claim_list listed;
    struct pages pages;
    struct call call;
    struct object_key key;
    const char *key_text;
    struct bucket_keys withdrawn;
    struct memory_source memory;
    struct writer content;
    struct backoff backoff;
};

/* Fails if the stored record is damaged. Release it either way. */
MUST_USE bool claims_init(struct claims *claims, struct store *store, struct error *err);
void claims_deinit(struct claims *claims);

/* Whether an earlier run has won a round in the bucket of this URL. */
bool claims_were_won(const struct claims *claims, const char *url);

/* Whether the data directory came from a read-only restore, and so may never claim the bucket. */
static inline bool claims_are_barred(const struct claims *claims) {
    return claims->record.url != NULL && claims->record.drawn == 0;
}

/* A round of this generation or above covers all that has happened so far. */
static inline uint64_t claims_next_generation(const struct claims *claims) {
    return claims->record.drawn + 1;
}

/* Whether such a round has been won. If not, asks for one. */
bool claims_reach(struct claims *claims, uint64_t generation);

/* Lets the next round begin at once, for someone who waits. */
void claims_hurry(struct claims *claims);

void claims_advance(struct claims *claims, const struct tier_context *context);
void claims_begin_if_wanted(struct claims *claims, const struct tier_context *context);

/* For a stop. True once no request is open. */
bool claims_drain(struct claims *claims);
