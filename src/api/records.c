#include "api/records.h"

#include "base/logger.h"
#include "base/metrics.h"

#define DAMAGE_ADVICE ". Stop the broker, and run `varve data repair` on its directory"

enum { NAMED_PARTITIONS_LIMIT_MIN = 100000, FAILURE_LOG_INTERVAL_MS = 1000 };

void record_traffic_write_metrics(const struct record_traffic *traffic, struct writer *page) {
    metrics_counter(page, "varve_produced_records_total", "Records accepted from producers.",
                    (double)traffic->produced_records);
    metrics_counter(page, "varve_produced_bytes_total", "Bytes of batches accepted from producers.",
                    (double)traffic->produced_bytes);
    metrics_counter(page, "varve_fetched_bytes_total", "Bytes of batches read for consumers.",
                    (double)traffic->fetched_bytes);
    metrics_counter(page, "varve_failed_reads_total",
                    "Reads for clients that met damage or a disk error.",
                    (double)traffic->failed_reads);
}

bool records_check_count(const struct services *services, struct request *request, size_t count) {
    size_t limit = (size_t)MAX(services->settings->partition_count_max, NAMED_PARTITIONS_LIMIT_MIN);
    if (count <= limit) return true;
    request_disconnect(request, "a request names %zu partitions, and the limit is %zu", count,
                       limit);
    return false;
}

enum kafka_error records_check_leader(int32_t sent_epoch, struct log_bounds bounds) {
    if (bounds.is_away) return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (sent_epoch == -1 || sent_epoch == bounds.leader_epoch) return KAFKA_NONE;
    return sent_epoch < bounds.leader_epoch ? KAFKA_FENCED_LEADER_EPOCH
                                            : KAFKA_UNKNOWN_LEADER_EPOCH;
}

enum kafka_error records_report_failure(const struct services *services, struct bytes topic,
                                        int32_t index, const struct error *err) {
    struct record_traffic *traffic = services->traffic;
    traffic->failed_reads++;
    int64_t now_ms = clock_now_ms(services->host.clock);
    int_fast64_t logged_ms = traffic->failure_logged_ms;
    if ((logged_ms == 0 || now_ms - logged_ms >= FAILURE_LOG_INTERVAL_MS) &&
        atomic_compare_exchange_strong(&traffic->failure_logged_ms, &logged_ms, now_ms)) {
        logger_error("cannot read partition %d of topic %s: %s%s", index, QUOTED(topic), err->text,
                     err->code == ERR_DAMAGED && services->cluster == NULL ? DAMAGE_ADVICE : "");
    }
    return err->code == ERR_DAMAGED ? KAFKA_CORRUPT_MESSAGE : KAFKA_STORAGE_ERROR;
}
