#include "base/check.h"

#include "base/logger.h"

#include <stdlib.h>

void check_failed(const char *file, int line, const char *condition) {
    logger_error("internal error at %s:%d: expected %s", file, line, condition);
    abort();
}
