#include "base/map.h"

#include <sys/auxv.h>
#include <xxhash.h>

unsigned map_hash(const void *key, size_t size) {
    /* The kernel gives each process random bytes. They are hashed, as libc also uses them. */
    static _Thread_local uint64_t seed;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the address is given.
    if (seed == 0) seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
    return (unsigned)XXH3_64bits_withSeed(key, size, seed);
}
