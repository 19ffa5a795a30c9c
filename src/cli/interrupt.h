/* Lets a command finish tidily on the first SIGINT or SIGTERM. The second ends it at once. */
#pragma once

#include <stdbool.h>

/* It also ignores SIGPIPE, so that a reader who leaves shows as a failed write. */
void interrupt_watch(void);

bool interrupt_has_come(void);
