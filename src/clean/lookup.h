/* The latest committed record of a key in a compacted topic: what a read_committed consumer of all
 * its partitions would be left with. It searches the key indexes, and first builds those that are
 * missing, so one look-up may take as long as a scan. Those that need neither that nor the bucket
 * never wait for it. Any thread may call. */
#pragma once

#include "partition/topics.h"
#include "wire/record.h"

struct lookups;

enum {
    LOOKUP_ANY_PARTITION = -1,
    LOOKUP_WAITING_COUNT_MAX = 1024,
};

/* Zero it, and fill in the first four fields. It, and what it borrows, must stay until `done`. */
struct lookup {
    struct topic *topic;
    struct bytes key;  /* May be empty, but not null. */
    int32_t partition; /* Or LOOKUP_ANY_PARTITION, since the producer's partitioner is not known. */
    struct task *done;

    /* ERR_NONE if the search worked, whatever it found. ERR_INVALID if the topic is not compacted
     * or lacks the partition, ERR_LIMIT if too many wait, ERR_STOPPING, or why a read failed. */
    struct error outcome;
    bool is_found;           /* Also for a tombstone, whose value is null. */
    int32_t found_partition; /* Of several, the one with the latest append, and then timestamp. */
    int32_t holder_count;    /* How many partitions have the key. */
    struct record record;    /* Valid until lookup_deinit. */

    struct arena arena; /* The rest is private. */
    struct link link;
    uint64_t luck;
};

void lookups_submit(struct lookups *lookups, struct lookup *lookup);
void lookup_deinit(struct lookup *lookup);

/* Both outlive it. */
struct lookups_options {
    const struct broker_settings *settings;
    struct store *store;
};

struct lookups *lookups_new(const struct lookups_options *options);

/* Both end the look-ups that are under way, and refuse later ones. */
void lookups_interrupt(struct lookups *lookups);
void lookups_stop(struct lookups *lookups, struct task *stopped);
void lookups_free(struct lookups *lookups);
