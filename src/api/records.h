/* The requests that write, read and trim records, and what their handlers share. */
#pragma once

#include "api/request.h"
#include "api/services.h"
#include "base/writer.h"
#include "log/view.h"
#include "partition/topics.h"

void handle_produce(const struct services *services, struct request *request);
void handle_fetch(const struct services *services, struct request *request);
void handle_list_offsets(const struct services *services, struct request *request);
void handle_offset_for_leader_epoch(const struct services *services, struct request *request);
void handle_delete_records(const struct services *services, struct request *request);

/* Zeroed at first. Any thread may use it. */
struct record_traffic {
    atomic_uint_fast64_t produced_records, produced_bytes, fetched_bytes, failed_reads;
    atomic_int_fast64_t failure_logged_ms;
};

void record_traffic_write_metrics(const struct record_traffic *traffic, struct writer *page);

/* Handlers keep state for each partition that a request names. If `count` is past the limit for
 * that, disconnects and returns false. */
MUST_USE bool records_check_count(const struct services *services, struct request *request,
                                  size_t count);

/* Whether this broker leads the log, under the epoch that a client believes in. */
enum kafka_error records_check_leader(int32_t sent_epoch, struct log_bounds bounds);

/* Logs a failed read, at most once a second since clients retry, and returns the answer. */
enum kafka_error records_report_failure(const struct services *services, struct bytes topic,
                                        int32_t index, const struct error *err);
