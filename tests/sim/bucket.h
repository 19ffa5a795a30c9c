/* An object store in memory, with every fault that bucket/bucket.h allows. It outlives the brokers
 * that connect to it, and ignores what a crashed one asks. It fails the test if a name is used
 * again: for other content, or after its deletion. */
#pragma once

#include "bucket/bucket.h"
#include "sim/link.h"

enum { SIM_BUCKET_LATE_MS_MAX = 100 };

/* Zeroed is a bucket that works at once. A test may change these at any time. */
struct sim_bucket_faults {
    int64_t delay_ms_max;
    int64_t get_delay_ms;    /* On top of that. */
    int failure_percent;     /* Of those, some take effect all the same, now or later. */
    enum error_code refusal; /* Every request fails with this. */
    bool is_stalled;         /* Requests neither work nor fail. */
    bool stalls_puts;        /* Of blobs only, after they have taken effect. */
};

struct sim_object {
    char *key;
    struct bytes content; /* Null if it is not there. May be changed in place, or cut short. */
    uint32_t crc;         /* As it was put. */
    bool was_deleted;
};

struct sim_bucket {
    struct sim_bucket_faults faults;
    const char *url;
    size_t page_keys_max;
    bool has_several_writers; /* Then one may put again what another has deleted. */
    /* If set, it is told of a put with other content, and the test goes on. */
    struct {
        void (*note)(void *context, const char *key);
        void *context;
    } rewrite;
    uint64_t request_counts[BUCKET_DELETE + 1];
    uint64_t got_bytes, failure_count;
    int open_count; /* Of requests. */

    struct sim_host *sim;
    struct sim_link link; /* From that. */
    struct prng prng;
    ARRAY(struct sim_object) objects; /* By key. */
    ARRAY(struct late_effect *) late;
};

struct sim_bucket *sim_bucket_new(struct sim_host *sim, uint64_t seed);
void sim_bucket_free(struct sim_bucket *bucket);

/* For one broker, which closes it. The second is for one on another machine. */
struct bucket *sim_bucket_connect(struct sim_bucket *bucket);
struct bucket *sim_bucket_connect_by(struct sim_bucket *bucket, const struct sim_link *link);

/* These look at the objects whose key begins with `prefix`. */
size_t sim_bucket_count(struct sim_bucket *bucket, const char *prefix);
struct sim_object *sim_bucket_object(struct sim_bucket *bucket, const char *prefix, size_t index);

/* Behind the broker's back. */
void sim_bucket_put(struct sim_bucket *bucket, const char *key, struct bytes content);
