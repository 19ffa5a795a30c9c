/* The process's diagnostic log: one line an event, on standard error. Any thread may write.
 * Control characters are replaced, so a line stays a line. Pass users' text through QUOTED. */
#pragma once

#include "base/check.h"

enum logger_level { LOGGER_DEBUG, LOGGER_INFO, LOGGER_WARN, LOGGER_ERROR, LOGGER_OFF };

void logger_set_level(enum logger_level level); /* LOGGER_INFO at first. */
PRINTF_LIKE(2) void logger_write(enum logger_level level, const char *format, ...);

#define logger_debug(...) logger_write(LOGGER_DEBUG, __VA_ARGS__)
#define logger_info(...) logger_write(LOGGER_INFO, __VA_ARGS__)
#define logger_warn(...) logger_write(LOGGER_WARN, __VA_ARGS__)
#define logger_error(...) logger_write(LOGGER_ERROR, __VA_ARGS__)
