/* A whole broker on a simulated machine, with a small data directory that has some of everything:
 * several blobs, indexes, transactions, a cut, snapshots, a fork, and a journal to replay. */
#pragma once

#include "api/broker.h"
#include "sim/host.h"

#define SAMPLE_DIR "/data"

struct sample_broker {
    struct sim_host *sim;
    struct broker_settings settings; /* May be changed while it is stopped. */
    struct broker *broker;           /* NULL while it is stopped. */
};

/* Its disk is a copy of `volume`, or empty if that is NULL. It is not started. */
struct sample_broker *sample_broker_new(uint64_t seed, struct sim_volume *volume);
void sample_broker_cleanup(struct sample_broker **sample);

MUST_USE bool sample_broker_start(struct sample_broker *sample, struct error *err);
void sample_broker_stop(struct sample_broker *sample);

/* Fills the empty directory, and leaves the broker running. The topics are "plain", "mixed" and
 * "fork". The last few commits go to "scratch", since damage to those looks like a torn write. */
void sample_broker_fill(struct sample_broker *sample);

/* For a running broker. Both wait until it is durable. */
void sample_broker_create_topic(struct sample_broker *sample, const char *name,
                                int32_t partition_count);
void sample_broker_append(struct sample_broker *sample, const char *topic, int32_t partition);

/* Kills a running broker. Gives a copy of what it leaves, for sim_volume_free. */
struct sim_volume *sample_broker_kill(struct sample_broker *sample);

struct sample_batch {
    int64_t start, end;
    uint32_t crc;
};

struct sample_log {
    const char *topic, *snapshot; /* The second is "" for a topic's own. */
    int32_t partition;
    int64_t end;
    ARRAY_FIELDS(struct sample_batch); /* Those with a client's records. */
};

struct sample_logs {
    ARRAY_FIELDS(struct sample_log);
    struct arena arena;
};

/* Reads every log of a running broker: whole, from each batch's offset, and by time. */
MUST_USE bool sample_broker_read(struct sample_broker *sample, struct sample_logs *out,
                                 struct error *err);
void sample_logs_cleanup(struct sample_logs *logs);

/* Damages the file of that index, modulo their number, and gives its path. `kind`, `pos` and `size`
 * may be any numbers too. */
const char *sample_broker_damage(struct sample_broker *sample, size_t file_index, unsigned kind,
                                 uint32_t pos, uint32_t size);
