/* All that a broker gets from the machine, real or simulated. */
#pragma once

#include "os/clock.h"
#include "os/disk.h"
#include "os/executor.h"
#include "os/random.h"

struct host {
    struct executor *executor;
    struct disk *disk;
    struct clock *clock;
    struct random *random;
};
