/* What goes wrong in a simulated cluster. Each fault strikes at a random moment, whatever else is
 * wrong then, and ends by itself. */
#pragma once

#include "sim/workload/fleet.h"

struct cluster_faults {
    struct fleet *fleet;
    int64_t wall_offset_ms; /* Before any jump. */
    int64_t cut_until_ms[MACHINE_COUNT_MAX][SERVICE_COUNT];
    int64_t ill_until_ms[SERVICE_COUNT];
    int64_t delay_us_max[SERVICE_COUNT]; /* While it is well. */
};

void cluster_faults_init(struct cluster_faults *faults, struct fleet *fleet);

void cluster_faults_strike(struct cluster_faults *faults);

/* Ends those that are due by then. */
void cluster_faults_heal(struct cluster_faults *faults, int64_t until_ms);
