/* Loads a shared library when it is first needed. Linking libcurl and OpenSSL would cost every
 * broker about 6 MiB and 12 ms at its start, whether or not it uses them. */
#pragma once

#include "base/error.h"

struct library_symbol {
    const char *name;
    void *target; /* The function pointer to fill. */
};

/* The library stays loaded until the process ends. Fails with ERR_UNSUPPORTED. */
MUST_USE bool library_load(const char *name, const struct library_symbol *symbols, size_t count,
                           struct error *err);
