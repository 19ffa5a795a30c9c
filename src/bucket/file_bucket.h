/* A bucket in a directory. A key is a path in it; the last part of a key has a dot, and no other
 * part has. The directory is made by the first PUT. */
#pragma once

#include "bucket/bucket.h"
#include "os/host.h"

/* Does no I/O. `dir` has no "/" at its end. */
struct bucket *file_bucket_new(struct host host, const char *dir);
