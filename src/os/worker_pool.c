#include "os/worker_pool.h"

#include "base/logger.h"
#include "base/mem.h"
#include "base/mutex.h"

#include <errno.h>
#include <semaphore.h>

enum { URGENT_THREAD_COUNT_MAX = 32 };

struct worker {
    struct worker_pool *pool;
    pthread_t thread;
    sem_t wake;
    struct link link, idle_link;
};

struct worker_pool {
    size_t ordinary_max;
    struct mutex mutex; /* RANK_EXECUTOR. Guards the fields below. */
    struct list urgent, ordinary;
    size_t ordinary_running_count;
    struct list workers, idle_workers;
    bool is_stopping;
};

static _Thread_local const struct task *running_task; /* Only compared: it may have been freed. */

static struct task *take_task_locked(struct worker_pool *pool) {
    if (pool->urgent.count > 0) return CONTAINER_OF(list_pop(&pool->urgent), struct task, link);
    if (pool->ordinary.count == 0 || pool->ordinary_running_count == pool->ordinary_max) {
        return NULL;
    }
    pool->ordinary_running_count++;
    return CONTAINER_OF(list_pop(&pool->ordinary), struct task, link);
}

static void *run_thread(void *context) {
    struct worker *worker = context;
    struct worker_pool *pool = worker->pool;
    pthread_setname_np(pthread_self(), "worker");
    mutex_lock(&pool->mutex);
    for (;;) {
        struct task *task = take_task_locked(pool);
        if (task != NULL) {
            bool is_ordinary = !task->is_urgent;
            mutex_unlock(&pool->mutex);
            running_task = task;
            task->run(task);
            mutex_lock(&pool->mutex);
            pool->ordinary_running_count -= is_ordinary;
        } else if (pool->is_stopping) {
            break;
        } else {
            list_insert(&pool->idle_workers, &worker->idle_link, pool->idle_workers.first);
            mutex_unlock(&pool->mutex);
            while (sem_wait(&worker->wake) != 0) CHECK(errno == EINTR);
            mutex_lock(&pool->mutex);
        }
    }
    mutex_unlock(&pool->mutex);
    return NULL;
}

static void free_worker(struct worker *worker) {
    sem_destroy(&worker->wake);
    mem_free(worker);
}

/* If the system refuses another thread, those that exist do the work. */
static void start_worker_locked(struct worker_pool *pool) {
    if (pool->workers.count == pool->ordinary_max + URGENT_THREAD_COUNT_MAX) return;
    struct worker *worker = MEM_NEW(struct worker);
    worker->pool = pool;
    CHECK(sem_init(&worker->wake, 0, 0) == 0);
    if (pthread_create(&worker->thread, NULL, run_thread, worker) == 0) {
        list_append(&pool->workers, &worker->link);
        return;
    }
    free_worker(worker);
    if (pool->workers.count == 0) logger_error("cannot start a thread: raise `ulimit -u`");
    CHECK(pool->workers.count > 0);
}

static void wake_workers(struct list *workers) {
    while (workers->count > 0) {
        sem_post(&CONTAINER_OF(list_pop(workers), struct worker, idle_link)->wake);
    }
}

void worker_pool_post(struct worker_pool *pool, struct list *tasks) {
    struct list woken = {0};
    mutex_lock(&pool->mutex);
    while (tasks->count > 0) {
        struct task *task = CONTAINER_OF(list_pop(tasks), struct task, link);
        list_append(task->is_urgent ? &pool->urgent : &pool->ordinary, &task->link);
        size_t ordinary_count = pool->ordinary_running_count + pool->ordinary.count;
        if (!task->is_urgent && ordinary_count > pool->ordinary_max) continue;
        /* A job posts itself again as its last act, so its thread is about to be free. */
        if (task->is_urgent && task == running_task) continue;
        if (pool->idle_workers.count > 0) {
            list_append(&woken, list_pop(&pool->idle_workers));
        } else {
            start_worker_locked(pool);
        }
    }
    mutex_unlock(&pool->mutex);
    wake_workers(&woken);
}

struct worker_pool *worker_pool_new(size_t ordinary_max) {
    CHECK(ordinary_max > 0);
    struct worker_pool *pool = MEM_NEW(struct worker_pool);
    pool->ordinary_max = ordinary_max;
    mutex_init(&pool->mutex, RANK_EXECUTOR);
    return pool;
}

static struct worker *take_worker(struct worker_pool *pool) {
    LOCK_SCOPE(&pool->mutex);
    struct link *link = list_pop(&pool->workers);
    return link == NULL ? NULL : CONTAINER_OF(link, struct worker, link);
}

void worker_pool_stop(struct worker_pool *pool) {
    mutex_lock(&pool->mutex);
    pool->is_stopping = true;
    struct list idle = TAKE(pool->idle_workers);
    mutex_unlock(&pool->mutex);
    wake_workers(&idle);
    for (struct worker *worker = take_worker(pool); worker != NULL; worker = take_worker(pool)) {
        CHECK(pthread_join(worker->thread, NULL) == 0);
        free_worker(worker);
    }
}

void worker_pool_free(struct worker_pool *pool) {
    CHECK(pool->workers.count == 0);
    mutex_deinit(&pool->mutex);
    mem_free(pool);
}
