/* Opens and stops all that a broker is, apart from its sockets. `varved` and the simulator both
 * use it. The order is: new, start, serve pipelines, leave, close them all, stop, free. */
#pragma once

#include "api/services.h"
#include "base/writer.h"

struct broker;

struct broker_options {
    struct host host;
    const struct broker_settings *settings; /* Must outlive the broker. */
    size_t open_files_max;                  /* Of blobs and their key indexes. */
    struct bucket *bucket; /* Taken. NULL for the one that bucket.url names, if any. */

    /* For a cluster. See cluster_options. */
    struct bucket *urgent_bucket;
    struct etcd *etcd;
    struct network *network;
    const int *listener_ports;
    const char *admin_url;
};

struct broker *broker_new(const struct broker_options *options);

/* Recovers the data directory and opens each module, on workers. Then posts `done`. */
void broker_start(struct broker *broker, struct task *done);

/* After `done`: whether the start worked. Stop and free the broker either way. */
MUST_USE bool broker_check_started(const struct broker *broker, struct error *err);

/* In a cluster, hands its partitions to the others while it still serves. Then posts `left`. */
void broker_leave(struct broker *broker, struct task *left);

/* After `left`: whether other brokers now serve all that this one did. */
bool broker_is_relieved(const struct broker *broker);

/* Every pipeline must be closed. Stops what was started in reverse order: coordinators and
 * background jobs, topics, the store. Then posts `stopped`. */
void broker_stop(struct broker *broker, struct task *stopped);

void broker_free(struct broker *broker);

/* These need a broker that has started and is not stopping. Any thread may call. */
struct dispatcher *broker_dispatcher(struct broker *broker);
const struct services *broker_services(const struct broker *broker);
void broker_write_metrics(struct broker *broker, struct writer *page);
