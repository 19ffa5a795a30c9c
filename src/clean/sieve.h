/* Kafka's rules for what stays of each batch, apart from which records have been superseded. A
 * sieve is shown a log's batches in order. It does no I/O.
 *
 * W1: A marker stays, with its aborted range, while any batch of its transaction does.
 * W2: A tombstone or marker goes only after a horizon that an earlier round gave it.
 * W3: A live producer's last batch stays, even if empty.
 * W4: So does the batch that ends at the last stable offset, or consumers would never get there.
 *     Its tombstones or marker stay too, as some clients go astray if the last is empty. */
#pragma once

#include "log/producers.h"
#include "log/view.h"

/* What the rules need to know of a batch. */
struct batch_note {
    struct offset_range offsets;
    int64_t producer_id;
    int64_t horizon_ms; /* If `attributes` says that it has one. */
    uint16_t attributes;
    bool is_empty;
    bool has_tombstone;
    bool has_null_key;
};

/* The caller adds what only the records show. */
struct batch_note batch_note_of(const struct batch_header *header);

/* A sieve need not be shown the other batches. */
bool batch_note_matters(const struct batch_note *note);

struct numbers {
    ARRAY_FIELDS(int64_t);
};

/* What is fixed for a round. */
struct sieve_rules {
    struct offset_range offsets; /* From the log's start to the end of the range. */
    int64_t stable_offset;
    int64_t wall_ms;
    struct aborted_ranges aborted; /* By producer, and then by offset. */
    struct numbers last_batches;   /* The base offsets, ascending, of those of W3. */
};

struct sieve_rules sieve_rules_of(const struct view *view, int64_t end_offset,
                                  const struct producer_states *producers, int64_t wall_ms);
void sieve_rules_cleanup(struct sieve_rules *rules);

/* For a record of a transactional batch. */
bool sieve_rules_is_aborted(const struct sieve_rules *rules, int64_t producer_id, int64_t offset);

struct sieve {
    const struct sieve_rules *rules;
    struct numbers open; /* Producers with a batch that stays and whose marker is yet to come. */
    int64_t due_wall_ms; /* The earliest horizon of what stays, or INT64_MAX. */
};

struct sieve sieve_of(const struct sieve_rules *rules);
struct sieve sieve_copy(const struct sieve *sieve);
void sieve_cleanup(struct sieve *sieve);

enum batch_fate {
    BATCH_UNTOUCHED, /* A marker that is still needed. */
    BATCH_FILTERED,  /* Its tombstones, or its marker, stay and must have a horizon. */
    BATCH_EXPIRED,   /* They go. */
    BATCH_EMPTIED,   /* All of its records go. */
};

enum batch_fate sieve_judge(const struct sieve *sieve, const struct batch_note *note);
bool sieve_keeps_empty(const struct sieve *sieve, const struct batch_note *note);

/* Whether the batch is worth a rewrite, even if none of its records has been superseded. */
bool sieve_would_change(const struct sieve *sieve, const struct batch_note *note);

/* Tells of a batch that stays, as it is afterwards. */
void sieve_keep(struct sieve *sieve, const struct batch_note *note);
