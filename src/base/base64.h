/* Base64, as in RFC 4648. Both functions append to `out`. */
#pragma once

#include "base/writer.h"

/* In the standard alphabet, with padding. */
void base64_encode(struct bytes bytes, struct writer *out);

/* Takes the standard and the URL-safe alphabet, with or without padding, and nothing else. */
MUST_USE bool base64_decode(struct bytes text, struct writer *out);
