#include "base/mutex.h"

static _Thread_local unsigned held_ranks; /* One bit a rank. */

void mutex_init(struct mutex *mutex, enum mutex_rank rank) {
    CHECK(pthread_mutex_init(&mutex->native, NULL) == 0);
    mutex->rank = rank;
}

void mutex_deinit(struct mutex *mutex) {
    CHECK(pthread_mutex_destroy(&mutex->native) == 0);
}

struct mutex *mutex_lock(struct mutex *mutex) {
    if (VARVE_SLOW_CHECKS) {
        CHECK(mutex->rank > 0 && held_ranks >> mutex->rank == 0);
        held_ranks |= 1U << mutex->rank;
    }
    CHECK(pthread_mutex_lock(&mutex->native) == 0);
    return mutex;
}

void mutex_unlock(struct mutex *mutex) {
    if (VARVE_SLOW_CHECKS) held_ranks &= ~(1U << mutex->rank);
    CHECK(pthread_mutex_unlock(&mutex->native) == 0);
}

void mutex_check_none_held(void) {
    CHECK_SLOW(held_ranks == 0);
}
