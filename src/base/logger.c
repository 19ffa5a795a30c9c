#include "base/logger.h"

#include "base/metrics.h"
#include "base/utf8.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES_MAX = 1900,
    LINE_BYTES_MAX = 4096, /* A pipe takes this much in one piece. Escapes may double a message. */
    EXAMPLE_BYTES_MAX = 200,
    KIND_COUNT_MAX = 1024,
    HELD_COUNT_MAX = 100,
    MINUTE_MS = 60 * 1000,
};

/* A bucket that fills with each line and drains at the permitted rate. */
struct kind {
    const char *format; /* NULL for a free slot. */
    enum logger_level level;
    int64_t fill; /* A line is MINUTE_MS of it. */
    int64_t drained_ms;
    uint64_t dropped_count;
    char *example; /* The first of those. */
};

struct held_line {
    enum logger_level level;
    char *message;
};

static const char *const text_names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
static const char *const plain_names[] = {"debug", "info", "warn", "error"};

static _Atomic enum logger_level level_min = LOGGER_INFO;
static _Atomic enum logger_format line_format = LOGGER_TEXT;
static atomic_int lines_per_minute_max;
static atomic_uint_fast64_t written_counts[LOGGER_OFF], dropped_total;

/* Unranked, as lines are written under every other lock. It guards the rest. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kind kinds[KIND_COUNT_MAX];
static bool is_holding;
static size_t held_count;
static struct held_line held[HELD_COUNT_MAX];

static void add_message(struct writer *line, const char *message, enum logger_format format) {
    for (struct bytes rest = bytes_of(message); rest.size > 0;) {
        size_t size = utf8_printable_bytes(rest);
        bool is_special = rest.data[0] == '"' || rest.data[0] == '\\';
        if (is_special && format == LOGGER_JSON) writer_u8(line, '\\');
        writer_bytes(line, size == 0 ? BYTES_LITERAL("?") : bytes_slice(rest, 0, size));
        rest = bytes_from(rest, MAX(size, 1));
    }
}

/* It allocates nothing, since it also reports that memory has run out. */
static void put_line(enum logger_level level, const char *message, uint64_t dropped_count) {
    struct timespec now;
    struct tm calendar;
    char time[32];
    char part[128];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    enum logger_format format = line_format;
    if (format == LOGGER_TEXT) {
        snprintf(part, sizeof part, "%s.%03ldZ %-5s ", time, now.tv_nsec / 1000000,
                 text_names[level]);
    } else {
        snprintf(part, sizeof part, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":\"", time,
                 now.tv_nsec / 1000000, plain_names[level]);
    }
    char text[LINE_BYTES_MAX];
    struct writer line = writer_over(text, sizeof text);
    writer_bytes(&line, bytes_of(part));
    add_message(&line, message, format);
    if (format == LOGGER_JSON) {
        snprintf(part, sizeof part, "\",\"dropped\":%" PRIu64 "}", dropped_count);
        writer_bytes(&line, bytes_of(dropped_count > 0 ? part : "\"}"));
    }
    writer_u8(&line, '\n');
    written_counts[level]++;
    /* One write keeps lines from different threads apart. Its failure cannot be reported. */
    (void)!TEMP_FAILURE_RETRY(write(STDERR_FILENO, text, line.size));
}

/* NULL if the table is full. */
static struct kind *find_kind_locked(enum logger_level level, const char *format) {
    for (size_t i = 0; i < KIND_COUNT_MAX; i++) {
        struct kind *kind = &kinds[((uintptr_t)format + i) % KIND_COUNT_MAX];
        if (kind->format == NULL) *kind = (struct kind){.format = format, .level = level};
        if (kind->format == format && kind->level == level) return kind;
    }
    return NULL;
}

static bool admit_locked(struct kind *kind, int64_t rate, const char *message) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    int64_t drained = MIN(now_ms - kind->drained_ms, MINUTE_MS) * rate;
    kind->fill = MAX(kind->fill - drained, 0);
    kind->drained_ms = now_ms;
    if (kind->fill + MINUTE_MS <= rate * MINUTE_MS) {
        kind->fill += MINUTE_MS;
        return true;
    }
    if (kind->dropped_count++ == 0) kind->example = mem_format("%.*s", EXAMPLE_BYTES_MAX, message);
    dropped_total++;
    return false;
}

/* Whether to write it now. `format` is NULL if no limit applies. */
static bool admit(enum logger_level level, const char *format, const char *message) {
    int64_t rate = format == NULL || level == LOGGER_DEBUG ? 0 : lines_per_minute_max;
    bool is_admitted = true;
    pthread_mutex_lock(&mutex);
    if (is_holding && level < LOGGER_ERROR && held_count < HELD_COUNT_MAX) {
        held[held_count++] = (struct held_line){level, mem_strdup(message)};
        is_admitted = false;
    } else if (rate > 0) {
        struct kind *kind = find_kind_locked(level, format);
        is_admitted = kind == NULL || admit_locked(kind, rate, message);
    }
    pthread_mutex_unlock(&mutex);
    return is_admitted;
}

void logger_write(enum logger_level level, const char *format, ...) {
    if (level < level_min || level >= LOGGER_OFF) return;
    char message[MESSAGE_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (admit(level, format, message)) put_line(level, message, 0);
}

/* It takes no lock, so it also serves a failure inside the logger. */
void logger_write_unlimited(enum logger_level level, const char *format, ...) {
    if (level < level_min || level >= LOGGER_OFF) return;
    char message[MESSAGE_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    put_line(level, message, 0);
}

void logger_set_level(enum logger_level level) {
    level_min = level;
}

void logger_hold(void) {
    pthread_mutex_lock(&mutex);
    is_holding = true;
    pthread_mutex_unlock(&mutex);
}

void logger_configure(const struct logger_options *options) {
    level_min = options->level;
    line_format = options->format;
    lines_per_minute_max = options->lines_per_minute_max;
    pthread_mutex_lock(&mutex);
    is_holding = false;
    size_t count = TAKE(held_count);
    pthread_mutex_unlock(&mutex);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *message = TAKE(held[i].message);
        logger_write_unlimited(held[i].level, "%s", message);
    }
}

void logger_report_dropped(void) {
    for (size_t i = 0; i < KIND_COUNT_MAX && dropped_total > 0; i++) {
        pthread_mutex_lock(&mutex);
        enum logger_level level = kinds[i].level;
        uint64_t count = TAKE(kinds[i].dropped_count);
        AUTO_FREE char *example = TAKE(kinds[i].example);
        pthread_mutex_unlock(&mutex);
        if (count == 0) continue;
        AUTO_FREE char *message =
            mem_format("dropped %" PRIu64 " %s past log.rate.limit, such as: %s", count,
                       count == 1 ? "line" : "lines", example);
        put_line(level, message, count);
    }
}

void logger_write_metrics(struct writer *page) {
    const char *name = "varve_log_lines_total";
    metrics_describe(page, name, METRIC_COUNTER, "Lines written to standard error.");
    for (size_t i = 0; i < COUNT_OF(written_counts); i++) {
        metrics_sample(page, name, METRIC_LABEL("level", plain_names[i]),
                       (double)written_counts[i]);
    }
    metrics_counter(page, "varve_log_dropped_lines_total", "Lines dropped for log.rate.limit.",
                    (double)dropped_total);
}
