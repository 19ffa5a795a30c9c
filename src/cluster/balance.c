#include "cluster/balance.h"

#include "base/mem.h"

#include <string.h>

struct spread {
    struct balanced_log *logs; /* Of the topic at hand. */
    size_t log_count;
    int broker_count;
    size_t *own, *total; /* By broker: of that topic, and of all. */
    size_t *cursors;     /* By broker: it has none of the topic's logs before this. */
};

/* Turns to the topic that begins at `logs`. */
static void turn_to(struct spread *spread, struct balanced_log *logs,
                    const struct balanced_log *end) {
    memset(spread->own, 0, (size_t)spread->broker_count * sizeof *spread->own);
    memset(spread->cursors, 0, (size_t)spread->broker_count * sizeof *spread->cursors);
    spread->logs = logs;
    spread->log_count = 0;
    for (const struct balanced_log *log = logs; log < end && log->topic == logs->topic; log++) {
        spread->log_count++;
        if (log->broker != BALANCE_NOBODY) spread->own[log->broker]++;
    }
}

static bool has_fewer(const struct spread *spread, int a, int b) {
    return spread->own[a] != spread->own[b] ? spread->own[a] < spread->own[b]
                                            : spread->total[a] < spread->total[b];
}

static int find_emptiest(const struct spread *spread) {
    int found = 0;
    for (int i = 1; i < spread->broker_count; i++) found = has_fewer(spread, i, found) ? i : found;
    return found;
}

static int find_fullest(const struct spread *spread) {
    int found = 0;
    for (int i = 1; i < spread->broker_count; i++) found = has_fewer(spread, found, i) ? i : found;
    return found;
}

static void put(struct spread *spread, size_t index, int broker) {
    spread->logs[index].broker = broker;
    spread->own[broker]++;
    spread->total[broker]++;
    spread->cursors[broker] = MIN(spread->cursors[broker], index);
}

static void move_one(struct spread *spread, int from, int to) {
    while (spread->logs[spread->cursors[from]].broker != from) spread->cursors[from]++;
    spread->own[from]--;
    spread->total[from]--;
    put(spread, spread->cursors[from], to);
}

static void place_homeless(struct spread *spread) {
    for (size_t i = 0; i < spread->log_count; i++) {
        if (spread->logs[i].broker == BALANCE_NOBODY) put(spread, i, find_emptiest(spread));
    }
}

static bool level_topic(struct spread *spread) {
    for (bool has_moved = false;; has_moved = true) {
        int from = find_fullest(spread);
        int to = find_emptiest(spread);
        size_t lead = spread->own[from] - spread->own[to];
        if (lead == 0 || (lead == 1 && spread->total[from] <= spread->total[to] + 1)) {
            return has_moved;
        }
        move_one(spread, from, to);
    }
}

void balance(struct balanced_log *logs, size_t log_count, int broker_count) {
    AUTO_FREE size_t *counts = mem_alloc_array(3 * (size_t)broker_count, sizeof *counts);
    struct spread spread = {
        NULL, 0, broker_count, counts, counts + broker_count, counts + 2 * (size_t)broker_count};
    for (size_t i = 0; i < log_count; i++) {
        if (logs[i].broker != BALANCE_NOBODY) spread.total[logs[i].broker]++;
    }
    for (size_t done = 0; done < log_count; done += spread.log_count) {
        turn_to(&spread, logs + done, logs + log_count);
        place_homeless(&spread);
    }
    for (bool has_moved = true; TAKE(has_moved);) {
        for (size_t done = 0; done < log_count; done += spread.log_count) {
            turn_to(&spread, logs + done, logs + log_count);
            has_moved |= level_topic(&spread);
        }
    }
}
