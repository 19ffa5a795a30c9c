/* The content of a PUT that is in memory. */
#pragma once

#include "bucket/bucket.h"

struct memory_source {
    struct bucket_source source;
    struct bytes bytes; /* Borrowed until the request has ended. */
};

struct memory_source memory_source_of(struct bytes bytes);
