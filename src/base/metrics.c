#include "base/metrics.h"

#include <stdio.h>

static const int64_t bucket_bounds_us[HISTOGRAM_BUCKET_COUNT] = {
    50,    100,    250,    500,    1000,    2500,    5000,    10000,   25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000};

void histogram_add(struct histogram *histogram, int64_t duration_us) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BUCKET_COUNT && duration_us > bucket_bounds_us[bucket]) bucket++;
    atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum_us, (uint64_t)MAX(duration_us, 0),
                              memory_order_relaxed);
}

void metrics_describe(struct writer *page, const char *name, enum metric_kind kind,
                      const char *help) {
    static const char *const kinds[] = {"counter", "gauge", "histogram"};
    writer_format(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kinds[kind]);
}

/* The format needs valid UTF-8 and has no escape for other bytes, so these become "%XX". */
static void write_label(struct writer *page, const struct metric_label *label) {
    writer_format(page, "%s=\"", label->name);
    for (size_t i = 0; i < label->value.size; i++) {
        uint8_t byte = label->value.data[i];
        if (byte < ' ' || byte > '~' || byte == '%') {
            writer_format(page, "%%%02X", byte);
            continue;
        }
        if (byte == '"' || byte == '\\') writer_u8(page, '\\');
        writer_u8(page, byte);
    }
    writer_u8(page, '"');
}

/* Writes what follows a sample's name. `bound` is a histogram's `le` label, or NULL. */
static void finish_sample(struct writer *page, struct metric_labels labels, const char *bound,
                          double value) {
    size_t count = labels.count + (bound != NULL);
    for (size_t i = 0; i < count; i++) {
        writer_u8(page, i == 0 ? '{' : ',');
        write_label(page, i < labels.count ? &labels.items[i]
                                           : &(struct metric_label){"le", bytes_of(bound)});
    }
    writer_format(page, "%s %.16g\n", count > 0 ? "}" : "", value);
}

void metrics_sample(struct writer *page, const char *name, struct metric_labels labels,
                    double value) {
    writer_format(page, "%s", name);
    finish_sample(page, labels, NULL, value);
}

void metrics_histogram(struct writer *page, const char *name, struct metric_labels labels,
                       const struct histogram *histogram) {
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= HISTOGRAM_BUCKET_COUNT; bucket++) {
        char bound[32] = "+Inf";
        if (bucket < HISTOGRAM_BUCKET_COUNT) {
            (void)snprintf(bound, sizeof bound, "%g", (double)bucket_bounds_us[bucket] / 1e6);
        }
        count += histogram->counts[bucket];
        writer_format(page, "%s_bucket", name);
        finish_sample(page, labels, bound, (double)count);
    }
    writer_format(page, "%s_sum", name);
    finish_sample(page, labels, NULL, (double)histogram->sum_us / 1e6);
    writer_format(page, "%s_count", name);
    finish_sample(page, labels, NULL, (double)count);
}

void metrics_counter(struct writer *page, const char *name, const char *help, double value) {
    metrics_describe(page, name, METRIC_COUNTER, help);
    metrics_sample(page, name, METRIC_NO_LABELS, value);
}

void metrics_gauge(struct writer *page, const char *name, const char *help, double value) {
    metrics_describe(page, name, METRIC_GAUGE, help);
    metrics_sample(page, name, METRIC_NO_LABELS, value);
}
