/* The machine itself: event loops and workers, the file system, the clock and random numbers. */
#pragma once

#include "os/host.h"

struct real_host_options {
    int loop_count;       /* 0 for one a core that this process may use. */
    int worker_count_max; /* Ordinary tasks that run at once. 0 for the default. */
};

/* Threads inherit the caller's signal mask. */
MUST_USE bool real_host_open(const struct real_host_options *options, struct host *out,
                             struct error *err);

/* Waits for the tasks that are running or queued, which must post no others. Call it from a thread
 * that is not the host's own. */
void real_host_close(struct host *host);

/* From now on, a halt for ERR_CONFLICT runs the program afresh in this process, with these
 * arguments, which are borrowed. After a later NULL, it ends the process with success. */
void real_host_restart_with(struct host *host, char *const *arguments);

/* For the sockets of one loop. Call it, and use the result, only on that loop. */
struct event_base *real_host_event_base(const struct host *host, int loop);

/* These three need no opening or closing. */
struct disk *real_disk(void);
struct clock *real_clock(void);
struct random *real_random(void);
