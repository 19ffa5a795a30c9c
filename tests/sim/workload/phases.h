/* The course of a run, as far as it is the same for one broker and for several. */
#pragma once

#include "sim/workload/world.h"

/* Makes the ledger, and starts the auditor and the features. The list ends with NULL, and must last
 * for the run. */
void features_start(struct world *world, const struct feature *const *features);

/* A phase goes on until each actor has done what it asks. One that takes too long fails the run. */
void phase_begin(struct world *world, enum phase phase);
bool phase_goes_on(struct world *world);
