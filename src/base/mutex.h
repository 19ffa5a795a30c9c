/* Ranked locks. A thread may only take a lock that is listed below all those it holds; test builds
 * check it. Under a lock, do no I/O and call no callback. */
#pragma once

#include "base/check.h"

#include <pthread.h>

enum mutex_rank {
    RANK_TXN = 1, /* The transaction coordinator. */
    RANK_GROUP,   /* The group coordinator. */
    RANK_FETCH_SESSION,
    RANK_TOPICS, /* The table from names to topics. */
    RANK_PARTITION,
    RANK_STORE,
    RANK_JOURNAL,
    RANK_BLOB,
    RANK_BLOB_TABLE,
    RANK_LEAF, /* Guards its own fields, and at most posts a task. */
    RANK_BUDGET,
    RANK_EXECUTOR,
};

struct mutex {
    pthread_mutex_t native;
    enum mutex_rank rank;
};

void mutex_init(struct mutex *mutex, enum mutex_rank rank);
void mutex_deinit(struct mutex *mutex);
struct mutex *mutex_lock(struct mutex *mutex); /* Returns its argument. */
void mutex_unlock(struct mutex *mutex);

/* In test builds, aborts if this thread holds a lock. Called before I/O. */
void mutex_check_none_held(void);

static inline void mutex_scope_end(struct mutex **mutex) {
    mutex_unlock(*mutex);
}

/* Holds the lock to the end of the enclosing block. */
#define LOCK_SCOPE(mutex_pointer)                                                                  \
    __attribute__((cleanup(mutex_scope_end), unused)) struct mutex *MUTEX_SCOPE_NAME(__LINE__) =   \
        mutex_lock(mutex_pointer)
#define MUTEX_SCOPE_NAME(line) MUTEX_SCOPE_JOIN(line)
#define MUTEX_SCOPE_JOIN(line) held_at_##line
