/* Opens librdkafka clients with the settings that every workload shares, and makes the topic. */
#pragma once

#include "load.h"

#include <librdkafka/rdkafka.h>

/* Opens a client that fails the program on any error, a failed delivery included. Nobody needs to
 * poll it. Each of `tunings` is a list of KEY=VALUE texts that ends in NULL, and so does `tunings`.
 * The shape's own settings come last, and win. */
rd_kafka_t *client_open(const struct load_shape *shape, rd_kafka_type_t type,
                        const char *const *const *tunings);

/* Returns a handle of the shape's topic, once the client knows a leader for every partition. */
rd_kafka_topic_t *client_open_topic(const struct load_shape *shape, rd_kafka_t *client);

/* Creates the topic with the shape's settings, and waits until every partition serves. */
void client_create_topic(const struct load_shape *shape);

/* Returns how many records have left the start of the topic's partitions. */
uint64_t client_count_expired(const struct load_shape *shape, rd_kafka_t *client);

/* Replaces the topic's configs with a list of KEY=VALUE texts that ends in NULL. */
void client_configure_topic(const struct load_shape *shape, const char *const *configs);
void client_delete_topic(const struct load_shape *shape);
