/* Tells text that is safe to show from other bytes. */
#pragma once

#include "base/bytes.h"

/* The size of the character that begins `text`. It is 0 if that is not valid UTF-8, or is a control
 * character, a line separator, or a mark that reorders what follows. */
size_t utf8_printable_bytes(struct bytes text);
