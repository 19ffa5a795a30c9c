/* Reads all partitions of a workload's topic and checks each record against the ledger.
 * It joins no group and is told its offsets, so it sends only Fetch requests while it reads. It
 * sees only committed records. One thread at a time may use it. */
#pragma once

#include "ledger.h"

struct consumer;

struct consumer *consumer_open(const struct load_shape *shape, struct ledger *ledger);
void consumer_close(struct consumer *consumer);

/* The consumer fetches only between these two calls. It starts where it last stopped. */
void consumer_start(struct consumer *consumer);
void consumer_stop(struct consumer *consumer);

/* Reads `count` more records, or fails the program when they do not come. If `latencies_ns` is not
 * NULL, it receives each record's time from sending to receipt. */
void consumer_read(struct consumer *consumer, uint64_t count, uint64_t *latencies_ns);

/* Reads all that the ledger has issued and the consumer has not seen, and returns their number.
 * No producer may be running. */
uint64_t consumer_catch_up(struct consumer *consumer);
