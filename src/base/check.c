#include "base/check.h"

#include "base/logger.h"

#include <stdlib.h>

void check_failed(const char *file, int line, const char *condition) {
    logger_set_level(LOGGER_ERROR); /* The last words are never silenced. */
    logger_write_unlimited(LOGGER_ERROR, "internal error at %s:%d: expected %s", file, line,
                           condition);
    abort();
}
