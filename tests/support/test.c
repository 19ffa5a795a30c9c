#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

static bool is_full(void) {
    const char *full = getenv("TEST_FULL");
    return full != NULL && strcmp(full, "1") == 0;
}

uint64_t test_seed(void) {
    static bool is_chosen;
    static uint64_t seed;
    if (is_chosen) return seed;
    const char *given = getenv("TEST_SEED");
    if (given != NULL) {
        seed = strtoull(given, NULL, 10);
    } else if (!is_full()) {
        seed = 1;
    } else {
        uint32_t fresh = 0;
        CHECK(getrandom(&fresh, sizeof fresh, 0) == sizeof fresh);
        seed = fresh;
    }
    is_chosen = true;
    (void)fprintf(stderr, "TEST_SEED=%" PRIu64 "\n", seed);
    return seed;
}

int test_size(int short_form, int long_form) {
    return is_full() ? long_form : short_form;
}

/* SplitMix64. */
uint64_t prng_next(struct prng *prng) {
    uint64_t value = prng->state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

int64_t prng_between(struct prng *prng, int64_t least, int64_t most) {
    CHECK(least <= most);
    return least + (int64_t)(prng_next(prng) % ((uint64_t)(most - least) + 1));
}

size_t prng_index(struct prng *prng, size_t count) {
    CHECK(count > 0);
    return prng_next(prng) % count;
}

bool prng_chance(struct prng *prng, int percent) {
    return prng_between(prng, 0, 99) < percent;
}

void prng_fill(struct prng *prng, void *out, size_t size) {
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t value = prng_next(prng);
        memcpy((uint8_t *)out + done, &value, MIN(size - done, sizeof value));
    }
}

void test_fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}
