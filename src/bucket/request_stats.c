#include "bucket/request_stats.h"

static const char *const kinds[] = {
    [BUCKET_PUT] = "put", [BUCKET_GET] = "get", [BUCKET_LIST] = "list", [BUCKET_DELETE] = "delete"};

void request_stats_add(struct request_stats *stats, enum bucket_verb verb, uint64_t bytes,
                       int64_t duration_us, enum error_code outcome) {
    struct verb_stats *own = &stats->verbs[verb];
    own->request_count++;
    own->failure_count +=
        outcome != ERR_NONE && outcome != ERR_NOT_FOUND && outcome != ERR_STOPPING;
    own->bytes += bytes;
    histogram_add(&own->durations, duration_us);
}

static void write_counter(const struct request_stats *stats, size_t field_pos, const char *name,
                          const char *help, struct writer *page) {
    metrics_describe(page, name, METRIC_COUNTER, help);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const atomic_uint_fast64_t *count =
            (const void *)((const char *)&stats->verbs[i] + field_pos);
        metrics_sample(page, name, METRIC_LABEL("kind", kinds[i]), (double)*count);
    }
}

void request_stats_write(const struct request_stats *stats, struct writer *page) {
    write_counter(stats, offsetof(struct verb_stats, request_count), "varve_bucket_requests_total",
                  "Requests to the bucket. Each try, and each part of an upload, counts.", page);
    write_counter(stats, offsetof(struct verb_stats, failure_count),
                  "varve_bucket_request_failures_total", "Requests to the bucket that failed.",
                  page);
    write_counter(stats, offsetof(struct verb_stats, bytes), "varve_bucket_bytes_total",
                  "Bytes in the bodies of requests to the bucket, and of its replies.", page);
    const char *name = "varve_bucket_request_seconds";
    metrics_describe(page, name, METRIC_HISTOGRAM, "How long requests to the bucket took.");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        metrics_histogram(page, name, METRIC_LABEL("kind", kinds[i]), &stats->verbs[i].durations);
    }
}
