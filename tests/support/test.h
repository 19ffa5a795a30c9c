/* What every C test includes: cmocka, seeds, and assertions on `struct error`. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* TEST_SEED, or else a fixed one in the short form and a fresh one in the long.
 * The first call prints it. */
uint64_t test_seed(void);

/* Picks by TEST_FULL, which asks for the long form of each suite. */
int test_size(int short_form, int long_form);

/* A small, seeded generator. Any state is valid. */
struct prng {
    uint64_t state;
};

uint64_t prng_next(struct prng *prng);
int64_t prng_between(struct prng *prng, int64_t least, int64_t most); /* Both included. */
size_t prng_index(struct prng *prng, size_t count);
bool prng_chance(struct prng *prng, int percent);
void prng_fill(struct prng *prng, void *out, size_t size);

/* Unlike cmocka's, this is known not to return, which the analyser needs. */
_Noreturn PRINTF_LIKE(3) void test_fail_at(const char *file, int line, const char *format, ...);
#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define require(condition) ((condition) ? (void)0 : test_fail("expected %s", #condition))

/* `call` names its error `&err`, which these declare. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct error err = {0};                                                                    \
        if (!(call)) test_fail("%s failed: %s", #call, err.text);                                  \
    } while (0)

#define assert_fails(call, expected_code, expected_text)                                           \
    do {                                                                                           \
        struct error err = {0};                                                                    \
        if (call) test_fail("%s did not fail", #call);                                             \
        if (err.code != (expected_code) || strstr(err.text, expected_text) == NULL) {              \
            test_fail("%s failed with code %d: %s", #call, err.code, err.text);                    \
        }                                                                                          \
    } while (0)

#define assert_bytes_equal(a, b) require(bytes_equal(a, b))
