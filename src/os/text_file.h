/* Small files that the operator provides, such as settings and tokens. They may be read-only. */
#pragma once

#include "base/error.h"

/* Blocks. `*out` is the whole text with a NUL, for mem_free. Refuses more than 1 MiB, and
 * UTF-16. */
MUST_USE bool text_file_read(const char *path, char **out, struct error *err);
