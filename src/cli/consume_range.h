/* Turns the flags of `varve topic consume` into a range of offsets for each partition. */
#pragma once

#include "cli/consumer.h"

/* What can be judged before connecting. */
MUST_USE bool consume_range_check(const struct invocation *call, struct error *err);

/* Sets the `readings` of an open consumer. */
MUST_USE bool consume_range_find(struct invocation *call, struct consumer *consumer,
                                 struct error *err);
