#include "support/cut.h"

#include "partition/draft.h"
#include "store/stored_log.h"

static bool cut_now(struct cut *cut, struct error *err) {
    AUTO(log_state) draft = {0};
    if (!partition_copy(cut->partition, COPY_AND_FREEZE, &draft, err)) return false;
    AUTO(view) view = log_state_view(&draft);
    struct offset_range offsets = {MAX(cut->offsets.start, view.bounds.start), cut->offsets.end};
    if (offsets.start >= offsets.end) return true;
    if (offsets.end > view.bounds.stable) {
        return error_set(err, ERR_CONFLICT, "a transaction is open");
    }
    AUTO(crossings) crossings = {0};
    if (!crossings_find(&view, offsets.start, INT32_MAX, &crossings, err) ||
        !draft_cut(&draft, partition_store(cut->partition), offsets, &crossings, err)) {
        return false;
    }
    AUTO(log_state) current = {0};
    if (!partition_copy(cut->partition, COPY_ONLY, &current, err)) return false;
    if (version_compaction(current.version).cut_count !=
        version_compaction(draft.version).cut_count) {
        return error_set(err, ERR_CONFLICT, "another cut came between");
    }
    return partition_replace(cut->partition, &draft, START_KEPT, err);
}

static void finish(struct task *task) {
    struct cut *cut = CONTAINER_OF(task, struct cut, step);
    struct executor *executor = store_host(partition_store(cut->partition)).executor;
    partition_unref(TAKE(cut->partition));
    executor_post(executor, cut->done);
}

static void run(struct task *task) {
    struct cut *cut = CONTAINER_OF(task, struct cut, step);
    partition_hold_compaction(cut->partition);
    if (cut_now(cut, &cut->outcome)) cut->outcome = (struct error){0};
    partition_release_compaction(cut->partition);
    cut->step = task_on(TASK_ON_WORKER, finish);
    store_await(partition_store(cut->partition), &cut->step);
}

void partition_cut(struct partition *partition, struct cut *cut) {
    cut->partition = partition_ref(partition);
    cut->offsets.end = MIN(cut->offsets.end, partition_bounds(partition).end);
    cut->step = task_on(TASK_ON_WORKER, run);
    executor_post(store_host(partition_store(partition)).executor, &cut->step);
}
