#include "base/logger.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LINE_BYTES_MAX = 2048 };

static _Atomic enum logger_level level_min = LOGGER_INFO;

void logger_set_level(enum logger_level level) {
    level_min = level;
}

static size_t format_prefix(char *line, enum logger_level level) {
    static const char *const names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    struct timespec now;
    struct tm calendar;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t used = strftime(line, LINE_BYTES_MAX, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    return used + (size_t)snprintf(line + used, LINE_BYTES_MAX - used, ".%03ldZ %-5s ",
                                   now.tv_nsec / 1000000, names[level]);
}

void logger_write(enum logger_level level, const char *format, ...) {
    if (level < level_min || level >= LOGGER_OFF) return;
    char line[LINE_BYTES_MAX];
    size_t used = format_prefix(line, level);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    for (; line[used] != 0; used++) {
        if ((uint8_t)line[used] < ' ' || line[used] == 0x7f) line[used] = '?';
    }
    line[used++] = '\n';
    /* One write keeps lines from different threads apart. Its failure cannot be reported. */
    if (write(STDERR_FILENO, line, used) < 0) return;
}
