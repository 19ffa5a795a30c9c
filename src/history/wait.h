/* What history's operations wait for, as os/wait.h does. All of these block. */
#pragma once

#include "os/wait.h"
#include "partition/topics.h"

/* Until every change accepted so far is synced. */
void wait_for_sync(struct store *store);

/* The caller ends the turn. */
void wait_for_turn(struct topics *topics, struct clock *clock);

/* Submits the changes, and fails as the first of them does. The caller deinits them. */
MUST_USE bool wait_for_changes(struct topics *topics, struct clock *clock,
                               struct topic_changes *changes, struct error *err);
