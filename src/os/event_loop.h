/* One thread that runs tasks, timers and libevent's callbacks. Part of the real executor. */
#pragma once

#include "os/clock.h"
#include "os/executor.h"

/* The poller, its signal pipe, a wake-up and a timer. */
enum { EVENT_LOOP_DESCRIPTOR_COUNT = 5 };

struct event_loop;

MUST_USE bool event_loop_open(struct clock *clock, int index, struct event_loop **out,
                              struct error *err);

/* Runs the tasks that are queued, then ends the thread. Timers that are set never run. */
void event_loop_stop(struct event_loop *loop);
void event_loop_close(struct event_loop *loop); /* After the stop. */

/* Empties `tasks`. Any thread may call. */
void event_loop_post(struct event_loop *loop, struct list *tasks);

/* Only on the loop's own thread. */
void event_loop_set_timer(struct event_loop *loop, struct timer *timer, int64_t due_us);
void event_loop_cancel_timer(struct event_loop *loop, struct timer *timer);
struct event_base *event_loop_base(struct event_loop *loop);
