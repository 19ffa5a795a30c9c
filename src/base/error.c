#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *err, const char *cause) {
    size_t used = strlen(err->text);
    (void)snprintf(err->text + used, sizeof err->text - used, ": %s", cause);
}

static enum error_code code_of_errno(int number) {
    switch (number) {
    case ENOSPC:
    case EDQUOT: return ERR_NO_SPACE;
    case ENOENT: return ERR_NOT_FOUND;
    case EEXIST: return ERR_EXISTS;
    case EADDRINUSE: return ERR_BUSY;
    default: return ERR_IO;
    }
}

void error_fill(struct error *err, enum error_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    err->code = code;
    (void)vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
}

void error_fill_errno(struct error *err, int number, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    err->code = code_of_errno(number);
    (void)vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
    char cause[128];
    append_cause(err, strerror_r(number, cause, sizeof cause));
}

void error_prefix(struct error *err, const char *format, ...) {
    struct error cause = *err;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
    append_cause(err, cause.text);
}
