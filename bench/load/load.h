/* What all parts of the load program share: the shape of a workload, and how it is driven.
 * The program has no way to recover. Any error ends it with a message and exit status 1, since a
 * figure from a run with errors would mislead. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LOAD_SETTING_COUNT_MAX = 32 };

/* Texts of the form KEY=VALUE. */
struct load_settings {
    const char *items[LOAD_SETTING_COUNT_MAX];
    size_t count;
};

struct load_shape {
    const char *bootstrap;
    const char *topic;
    uint32_t partition_count;
    uint32_t producer_count;
    uint32_t consumer_count; /* Each reads every record. In the groups pattern, each is a group. */
    uint32_t record_bytes;
    uint32_t write_record_count; /* Records that a waiting producer sends before it waits. */
    uint32_t records_per_second; /* Of all producers together, where the rate is fixed. */
    struct load_settings client_settings;
    struct load_settings topic_settings;
    bool compressible; /* Values are text, not random bytes. */
    bool delete_topic; /* At the end, once all of it has been read back. */
};

/* A way to load a broker. `open` does all the set-up, so that a step holds only the work to be
 * measured. A step prints one line of JSON. `close` proves that no record was lost. */
struct load_pattern {
    const char *name;
    void *(*open)(const struct load_shape *shape);
    void (*step)(void *state, const char *verb, uint64_t amount);
    void (*close)(void *state);
};

extern const struct load_pattern bulk_pattern;
extern const struct load_pattern groups_pattern;
extern const struct load_pattern keyed_pattern;
extern const struct load_pattern paced_pattern;
extern const struct load_pattern waiting_pattern;
extern const struct load_pattern transaction_pattern;

#define LOAD_NS_PER_MS UINT64_C(1000000)
#define LOAD_NS_PER_S UINT64_C(1000000000)

/* How long the program waits for a broker that makes no progress. */
enum { LOAD_TIMEOUT_MS = 120000 };

_Noreturn void load_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

uint64_t load_now_ns(void);
double load_seconds_since(uint64_t start_ns);
void load_sleep_until(uint64_t deadline_ns);

/* A SplitMix64 generator: any state is valid, and near states give unrelated values. */
uint64_t load_random(uint64_t *state);
