/* Assertions, and the few language extensions that all code uses. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define KIB ((int64_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, field)                                                         \
    ((type *)(void *)((char *)(pointer)-offsetof(type, field)))

/* These may evaluate an argument twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* `AUTO(version) *v` or `AUTO(view) v` is released by version_cleanup or view_cleanup at the end of
 * its scope. TAKE moves a value out of a variable and leaves it zeroed. */
#define AUTO(name) __attribute__((cleanup(name##_cleanup))) struct name
#define TAKE(variable)                                                                             \
    ({                                                                                             \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = (__typeof__(variable)){0};                                                    \
        taken_;                                                                                    \
    })

_Noreturn void check_failed(const char *file, int line, const char *condition);

/* States an invariant, in every build. Never use it on bytes from outside. */
#define CHECK(condition)                                                                           \
    (__builtin_expect(!!(condition), 1) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

#ifndef VARVE_SLOW_CHECKS
#define VARVE_SLOW_CHECKS 0
#endif

/* For checks that walk a whole structure. Only test builds run them. */
#define CHECK_SLOW(condition) CHECK(!VARVE_SLOW_CHECKS || (condition))
