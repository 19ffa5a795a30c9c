/* Prometheus's text format. There is no registry: a module keeps its own counters and has a
 * `_write_metrics` function, which the metrics page calls. Names start with `varve_`. */
#pragma once

#include "base/writer.h"

#include <stdatomic.h>

enum metric_kind { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM };

enum { METRIC_LABEL_BYTES_MAX = 256 }; /* The rest of a longer value is shown as its hash. */

struct metric_label {
    const char *name;
    struct bytes value; /* Any bytes. They are escaped. */
};

struct metric_labels {
    const struct metric_label *items;
    size_t count;
};

#define METRIC_NO_LABELS ((struct metric_labels){0})
#define METRIC_LABEL(name, text)                                                                   \
    ((struct metric_labels){&(struct metric_label){name, bytes_of(text)}, 1})

enum { HISTOGRAM_BUCKET_COUNT = 17 };

extern const int64_t histogram_bounds_us[HISTOGRAM_BUCKET_COUNT]; /* The most in each bucket. */

/* Durations from 50 us to 10 s. Zeroed is empty. Any thread may add to it. */
struct histogram {
    atomic_uint_fast64_t counts[HISTOGRAM_BUCKET_COUNT + 1];
    atomic_uint_fast64_t sum_us;
};

void histogram_add(struct histogram *histogram, int64_t duration_us);

/* Comes once, before all samples of `name`. */
void metrics_describe(struct writer *page, const char *name, enum metric_kind kind,
                      const char *help);
void metrics_sample(struct writer *page, const char *name, struct metric_labels labels,
                    double value);
void metrics_histogram(struct writer *page, const char *name, struct metric_labels labels,
                       const struct histogram *histogram); /* In seconds. */

/* For many samples that differ only in one label, a number from 0 on. The first gives the `head`
 * that they share, in `buffer`. */
struct bytes metrics_begin_series(struct writer *buffer, const char *name,
                                  struct metric_labels labels, const char *number_label);
void metrics_series_sample(struct writer *page, struct bytes head, int32_t number, double value);

/* A description and its only sample. */
void metrics_counter(struct writer *page, const char *name, const char *help, double value);
void metrics_gauge(struct writer *page, const char *name, const char *help, double value);
