/* Tells a reader which of its partitions have changed, at a cost that does not grow with those
 * that have not. A change is a new durable view, or the partition's drop. One thread at a time may
 * use a set and its watches.
 *
 * To miss nothing: start the watch (or pop it), then look at the partition, then park. */
#pragma once

#include "base/mutex.h"
#include "os/executor.h"

struct partition;

struct watch_set {
    struct mutex mutex;  /* RANK_LEAF. Guards the fields below, and watches' `changed_link`. */
    struct list changed; /* In order of first change. */
    struct task *parked;
    bool is_nudged;
};

/* Embed it, zeroed, and find the owner with CONTAINER_OF. It must not move while it is started. */
struct watch {
    struct watch_set *set;
    struct partition *partition; /* Owned reference. NULL unless started. */
    struct link partition_link;
    struct link changed_link;
};

void watch_set_init(struct watch_set *set);
void watch_set_deinit(struct watch_set *set); /* After its watches have stopped. */

/* The next watch that has fired since it was started or last popped, or NULL. */
struct watch *watch_set_pop(struct watch_set *set);

/* Has `task` posted, once, at the next change. False, and does not, if there is one to pop. */
MUST_USE bool watch_set_park(struct watch_set *set, struct task *task);

/* Withdraws the parked task. False if it is too late: the task will run. */
MUST_USE bool watch_set_unpark(struct watch_set *set);

/* Wakes the set for some other reason: posts the parked task, or else makes the next park fail. Any
 * thread may call. */
void watch_set_nudge(struct watch_set *set, struct executor *executor);

void watch_start(struct watch *watch, struct watch_set *set, struct partition *partition);
void watch_stop(struct watch *watch); /* Does nothing unless started. */

/* These two are for the partition, under its lock. Firing marks each watch, and adds parked tasks
 * to `wake`. */
void watches_fire_locked(const struct list *watches, struct list *wake);
void watch_forget_change(struct watch *watch);
