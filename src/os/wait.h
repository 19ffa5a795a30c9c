/* Lets straight code on an urgent worker wait for a task, by polling. It is for rare work with too
 * many steps to read well as callbacks. */
#pragma once

#include "os/budget.h"
#include "os/job.h"

#include <stdatomic.h>

struct wait {
    struct task task;
    atomic_bool has_run;
};

struct task *wait_task(struct wait *wait); /* To be posted once. */
void wait_for(struct wait *wait, struct clock *clock);

void wait_for_stop(struct job *job); /* Stops the job. */

/* Takes one unit of `turns`, which the caller releases. */
void wait_for_unit(struct budget *turns, struct clock *clock);
