/* The set's side of watching. Starting and stopping need the partition's lock, and are with it. */
#include "partition/watch.h"

void watch_set_init(struct watch_set *set) {
    *set = (struct watch_set){0};
    mutex_init(&set->mutex, RANK_LEAF);
}

void watch_set_deinit(struct watch_set *set) {
    CHECK(set->changed.count == 0 && set->parked == NULL);
    mutex_deinit(&set->mutex);
}

struct watch *watch_set_pop(struct watch_set *set) {
    LOCK_SCOPE(&set->mutex);
    struct link *link = list_pop(&set->changed);
    return link == NULL ? NULL : CONTAINER_OF(link, struct watch, changed_link);
}

bool watch_set_park(struct watch_set *set, struct task *task) {
    LOCK_SCOPE(&set->mutex);
    CHECK(set->parked == NULL);
    if (TAKE(set->is_nudged) || set->changed.count > 0) return false;
    set->parked = task;
    return true;
}

bool watch_set_unpark(struct watch_set *set) {
    LOCK_SCOPE(&set->mutex);
    return TAKE(set->parked) != NULL;
}

void watch_set_nudge(struct watch_set *set, struct executor *executor) {
    LOCK_SCOPE(&set->mutex);
    set->is_nudged = set->parked == NULL;
    if (set->parked != NULL) executor_post(executor, TAKE(set->parked));
}

void watches_fire_locked(const struct list *watches, struct list *wake) {
    LIST_EACH(link, watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, partition_link);
        struct watch_set *set = watch->set;
        LOCK_SCOPE(&set->mutex);
        if (!watch->changed_link.is_listed) list_append(&set->changed, &watch->changed_link);
        if (set->parked != NULL) list_append(wake, &TAKE(set->parked)->link);
    }
}

void watch_forget_change(struct watch *watch) {
    LOCK_SCOPE(&watch->set->mutex);
    if (watch->changed_link.is_listed) list_remove(&watch->set->changed, &watch->changed_link);
}
