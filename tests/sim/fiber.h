/* A function with a stack of its own, which can pause and be resumed on the same thread. It lets
 * simulated workers and clients block without threads, so that one seed gives one order. */
#pragma once

#include "base/check.h"

struct fiber;

/* `run` starts at the first resume. */
struct fiber *fiber_new(void (*run)(void *context), void *context);

/* Runs the fiber until it pauses. Returns false, and frees it, if it has ended instead. */
MUST_USE bool fiber_resume(struct fiber *fiber);

/* Only the fiber itself may call. */
void fiber_pause(struct fiber *fiber);
