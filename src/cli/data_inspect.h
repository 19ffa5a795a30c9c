/* `varve data inspect`: the logs of a directory, or one log, one blob or the journal in full. */
#pragma once

#include "cli/command.h"
#include "repair/image.h"

MUST_USE bool data_inspect(struct invocation *call, struct image *image, struct error *err);
