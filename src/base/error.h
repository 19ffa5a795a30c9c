/* The one error type: a code to branch on, and text for people. */
#pragma once

#include "base/check.h"

enum error_code {
    ERR_NONE,
    ERR_INVALID, /* Bad input from a client, flag or setting. */
    ERR_NOT_FOUND,
    ERR_EXISTS,
    ERR_CONFLICT,    /* The state that the operation rests on has changed. */
    ERR_LIMIT,       /* Past a stated limit. */
    ERR_NO_SPACE,    /* The disk is full. Nothing was changed. */
    ERR_IO,          /* A system call failed. */
    ERR_DAMAGED,     /* Stored bytes are not what was written. */
    ERR_UNSUPPORTED, /* For example a newer format. */
    ERR_BUSY,        /* Someone else holds it: a lock, a port. */
    ERR_WOULD_BLOCK, /* Not in memory. Try again on a worker. */
    ERR_STOPPING,
    ERR_DENIED,      /* Another system refuses our credentials. */
    ERR_UNAVAILABLE, /* Another system cannot be reached, or is failing. It may work later. */
    ERR_PENDING,     /* It is being downloaded. Try again when woken. */
};

enum { ERROR_TEXT_BYTES = 508 };

struct error {
    enum error_code code;
    char text[ERROR_TEXT_BYTES];
};

PRINTF_LIKE(3) void error_fill(struct error *err, enum error_code code, const char *format, ...);
PRINTF_LIKE(3) void error_fill_errno(struct error *err, int number, const char *format, ...);
PRINTF_LIKE(2) void error_prefix(struct error *err, const char *format, ...);

static inline bool error_failed(void) {
    return false;
}

/* All three yield false, so that `return error_set(...)` fails the caller. They are macros so that
 * the compiler and the analyser see that. error_errno derives the code from `number` and appends
 * its text. error_wrap puts context in front. */
#define error_set(err, code, ...) (error_fill(err, code, __VA_ARGS__), error_failed())
#define error_errno(err, number, ...) (error_fill_errno(err, number, __VA_ARGS__), error_failed())
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_failed())
