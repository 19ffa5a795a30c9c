/* The process's diagnostic log: one line an event, on standard error. Any thread may write, under
 * any lock. What is not printable is replaced, so a line stays a line. Pass users' text through
 * QUOTED.
 *
 * G1: Each kind of message, as told by its format and level, has a rate limit of its own. So a
 *     flood of one kind hides no other.
 * G2: Every line that is dropped is counted, and a later line says how many were. */
#pragma once

#include "base/check.h"

struct writer;

enum logger_level { LOGGER_DEBUG, LOGGER_INFO, LOGGER_WARN, LOGGER_ERROR, LOGGER_OFF };
enum logger_format { LOGGER_TEXT, LOGGER_JSON };

struct logger_options {
    enum logger_level level;
    enum logger_format format;
    int32_t lines_per_minute_max; /* Of each kind, above LOGGER_DEBUG. 0 for no limit. */
};

/* At first it is LOGGER_INFO, as text, with no limit. */
void logger_configure(const struct logger_options *options);
void logger_set_level(enum logger_level level);

/* Keeps lines back until logger_configure, for the time when the settings are still being read. */
void logger_hold(void);

PRINTF_LIKE(2) void logger_write(enum logger_level level, const char *format, ...);

/* For a line that no flood may hide. */
PRINTF_LIKE(2) void logger_write_unlimited(enum logger_level level, const char *format, ...);

#define logger_debug(...) logger_write(LOGGER_DEBUG, __VA_ARGS__)
#define logger_info(...) logger_write(LOGGER_INFO, __VA_ARGS__)
#define logger_warn(...) logger_write(LOGGER_WARN, __VA_ARGS__)
#define logger_error(...) logger_write(LOGGER_ERROR, __VA_ARGS__)

/* Says how many lines of each kind were dropped since the last call. Call it every few seconds, and
 * at the end. */
void logger_report_dropped(void);

void logger_write_metrics(struct writer *page);
