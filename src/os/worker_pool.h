/* Threads for tasks that block. Part of the real executor.
 *
 * W1: Threads start when they are first needed, and the one that slept last is woken first.
 * W2: At most `ordinary_max` ordinary tasks run at once. Urgent tasks have threads beyond those, so
 *     a flood of cold reads cannot hold up a commit. */
#pragma once

#include "os/executor.h"

struct worker_pool;

struct worker_pool *worker_pool_new(size_t ordinary_max);

/* Runs the tasks that are queued, then ends the threads. */
void worker_pool_stop(struct worker_pool *pool);
void worker_pool_free(struct worker_pool *pool); /* After the stop. */

/* Empties `tasks`. Any thread may call. */
void worker_pool_post(struct worker_pool *pool, struct list *tasks);
