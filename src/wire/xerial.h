/* The framing that Java puts around snappy: this header, then blocks that each have an int32
 * size. */
#pragma once

#include "base/bytes.h"

#define XERIAL_MAGIC BYTES_LITERAL("\x82SNAPPY\0")

/* The header has two int32 after the magic: its version, and the oldest that can read it. */
enum { XERIAL_VERSION = 1 };
