/* Lets straight code on an urgent worker wait for a task, by polling. History's operations are
 * rare, and have too many steps to read well as callbacks. All of these block. */
#pragma once

#include "partition/topics.h"

#include <stdatomic.h>

struct txns;

struct wait {
    struct task task;
    atomic_bool has_run;
};

struct task *wait_task(struct wait *wait); /* To be posted once. */
void wait_for(struct wait *wait, struct clock *clock);

/* Until every change accepted so far is synced. */
void wait_for_sync(struct store *store);

/* The caller ends the turn. */
void wait_for_turn(struct topics *topics, struct clock *clock);

/* Submits the changes, and fails as the first of them does. The caller deinits them. */
MUST_USE bool wait_for_changes(struct topics *topics, struct clock *clock,
                               struct topic_changes *changes, struct error *err);

/* Holds new decisions, and waits until no transaction has only some of its markers. Unless it
 * fails, with ERR_UNAVAILABLE, the caller calls txns_resume. */
MUST_USE bool wait_for_txns(struct txns *txns, struct clock *clock, struct error *err);
