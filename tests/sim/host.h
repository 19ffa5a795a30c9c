/* A whole simulated machine. Give `sim->host` to the code under test.
 *
 * A crash only takes an image of the disk. The code under test goes on, over a disk that no longer
 * counts, so that it can be stopped in the usual way and leaks are found:
 *
 *     sim_host_crash(sim);               // Or executor_halt, or disk.faults.crashing_call.
 *     ...stop and free everything, and believe nothing that it says meanwhile...
 *     sim_host_reboot(sim, SIM_POWER_CUT);
 *     ...open it again...
 */
#pragma once

#include "os/host.h"
#include "sim/disk.h"
#include "sim/executor.h"

struct sim_host {
    struct host host;
    struct sim_executor executor; /* With the clock. */
    struct sim_disk disk;
    bool has_crashed;
    struct error halt_cause; /* Its code is ERR_NONE unless executor_halt caused the crash. */

    struct random random;
    struct prng prng;
    struct sim_volume *image;
    struct sim_faults image_faults;
};

enum sim_reboot {
    SIM_PROCESS_KILL, /* The page cache stays, unsynced, for a later power cut to lose. */
    SIM_POWER_CUT,
};

struct sim_host *sim_host_new(uint64_t seed, int loop_count);

/* Fails the test if a file is open, a task posted or a timer set. */
void sim_host_free(struct sim_host *sim);
static inline void sim_host_cleanup(struct sim_host **sim) {
    sim_host_free(*sim);
}

/* Until the reboot, the disk has no faults and later crashes do nothing. */
void sim_host_crash(struct sim_host *sim);

/* Goes back to the image, if there was a crash. Everything must have stopped, as for the free. */
void sim_host_reboot(struct sim_host *sim, enum sim_reboot kind);

/* Runs tasks until none is ready or under way. It waits for no timer. */
void sim_host_run_until_idle(struct sim_host *sim);
void sim_host_run_for(struct sim_host *sim, int64_t duration_ms);

/* Evaluates `condition` between steps. Yields false if it did not come true in time. */
#define SIM_RUN_WITHIN(sim, limit_ms, condition)                                                   \
    ({                                                                                             \
        int64_t deadline_us_ = (sim)->executor.now_us + (int64_t)(limit_ms)*1000;                  \
        bool is_met_ = (condition);                                                                \
        while (!is_met_ && (sim)->executor.now_us < deadline_us_) {                                \
            sim_executor_step(&(sim)->executor, deadline_us_);                                     \
            is_met_ = (condition);                                                                 \
        }                                                                                          \
        is_met_;                                                                                   \
    })

/* Fails the test after ten simulated minutes. */
#define SIM_RUN_UNTIL(sim, condition)                                                              \
    (SIM_RUN_WITHIN(sim, 600000, condition) ? (void)0 : test_fail("never saw %s", #condition))

/* A task for a completion: pass `sim_signal_task(&done, place)`, then run until `done.has_run`. */
struct sim_signal {
    struct task task;
    bool has_run;
};

struct task *sim_signal_task(struct sim_signal *signal, int place);
