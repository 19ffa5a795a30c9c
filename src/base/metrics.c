#include "base/metrics.h"

#include "base/utf8.h"

#include <stdio.h>
#include <xxhash.h>

const int64_t histogram_bounds_us[HISTOGRAM_BUCKET_COUNT] = {
    50,    100,    250,    500,    1000,    2500,    5000,    10000,   25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000};

void histogram_add(struct histogram *histogram, int64_t duration_us) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BUCKET_COUNT && duration_us > histogram_bounds_us[bucket]) bucket++;
    atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum_us, (uint64_t)MAX(duration_us, 0),
                              memory_order_relaxed);
}

void metrics_describe(struct writer *page, const char *name, enum metric_kind kind,
                      const char *help) {
    static const char *const kinds[] = {"counter", "gauge", "histogram"};
    writer_format(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kinds[kind]);
}

/* The format needs valid UTF-8 and has no escape for other bytes, so these become "%XX". A long
 * value is cut, and ends in a hash that keeps it apart from others. */
static void write_label(struct writer *page, const struct metric_label *label) {
    writer_bytes(page, bytes_of(label->name));
    writer_bytes(page, BYTES_LITERAL("=\""));
    struct bytes rest = label->value;
    for (size_t start = page->size; rest.size > 0 && page->size - start < METRIC_LABEL_BYTES_MAX;) {
        size_t size = rest.data[0] == '%' ? 0 : utf8_printable_bytes(rest);
        if (size == 0) writer_format(page, "%%%02X", rest.data[0]);
        if (rest.data[0] == '"' || rest.data[0] == '\\') writer_u8(page, '\\');
        writer_bytes(page, bytes_slice(rest, 0, size));
        rest = bytes_from(rest, MAX(size, 1));
    }
    if (rest.size > 0) {
        XXH128_hash_t hash = XXH3_128bits(rest.data, rest.size);
        writer_format(page, "%%~%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    }
    writer_u8(page, '"');
}

static void write_digits(struct writer *page, uint64_t number) {
    uint8_t digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (uint8_t)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    writer_bytes(page, bytes_at(digits + start, sizeof digits - start));
}

/* Most values are whole, and printf would take most of a large page's time. */
static void write_value(struct writer *page, double value) {
    writer_u8(page, ' ');
    if (value >= 0 && value < 1e15 && value == (double)(uint64_t)value) {
        write_digits(page, (uint64_t)value);
    } else {
        writer_format(page, "%.16g", value);
    }
    writer_u8(page, '\n');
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
    if (count > 0) writer_u8(page, '}');
    write_value(page, value);
}

void metrics_sample(struct writer *page, const char *name, struct metric_labels labels,
                    double value) {
    writer_bytes(page, bytes_of(name));
    finish_sample(page, labels, NULL, value);
}

struct bytes metrics_begin_series(struct writer *buffer, const char *name,
                                  struct metric_labels labels, const char *number_label) {
    writer_clear(buffer);
    writer_bytes(buffer, bytes_of(name));
    writer_u8(buffer, '{');
    ARRAY_EACH(label, &labels) {
        write_label(buffer, label);
        writer_u8(buffer, ',');
    }
    writer_bytes(buffer, bytes_of(number_label));
    writer_bytes(buffer, BYTES_LITERAL("=\""));
    return writer_result(buffer);
}

void metrics_series_sample(struct writer *page, struct bytes head, int32_t number, double value) {
    writer_bytes(page, head);
    write_digits(page, (uint64_t)number);
    writer_bytes(page, BYTES_LITERAL("\"}"));
    write_value(page, value);
}

void metrics_histogram(struct writer *page, const char *name, struct metric_labels labels,
                       const struct histogram *histogram) {
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= HISTOGRAM_BUCKET_COUNT; bucket++) {
        char bound[32] = "+Inf";
        if (bucket < HISTOGRAM_BUCKET_COUNT) {
            (void)snprintf(bound, sizeof bound, "%g", (double)histogram_bounds_us[bucket] / 1e6);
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
