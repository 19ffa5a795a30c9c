#include "cluster/archive.h"

#include "base/logger.h"
#include "cluster/founding.h"
#include "history/capture.h"
#include "history/restore_drafts.h"
#include "os/wait.h"
#include "tier/point_source.h"

enum { RETRY_MS = 5000, SWEEP_MS_MIN = 1000, ERASURE_TRY_COUNT = 10, ERASURE_RETRY_US = 300000 };

static int64_t now_ms(const struct archive *archive) {
    return clock_now_ms(archive->session->host.clock);
}

static bool make_draft(struct archive *archive, struct point_draft *draft, struct error *err) {
    struct session *session = archive->session;
    struct lending *lending = archive->keeper->lending;
    struct wait wait;
    struct capture capture = {session->host, lending->store,   archive->topics,
                              NULL,          wait_task(&wait), archive->reach};
    capture_begin(&capture);
    wait_for(&wait, session->host.clock);
    bool is_captured = capture.outcome.code == ERR_NONE;
    if (is_captured) {
        restore_draft_fill(draft, &capture);
    } else {
        *err = capture.outcome;
    }
    capture_deinit(&capture);
    AUTO(blob_list) blobs = {0};
    ARRAY_EACH(each, &draft->blobs) {
        if (!blob_is_uploaded(each->blob)) *ARRAY_PUSH(&blobs) = each->blob;
    }
    return is_captured && lending_secure(lending, &blobs, session->bucket, err);
}

/* The number is drawn last, so a controller that was deposed before then writes no point. */
static bool draw_number(struct session *session, struct point_record *record, struct error *err) {
    AUTO(etcd_plan) reading = {0};
    plan_get(&reading, KEY_POINTS);
    plan_get(&reading, KEY_SESSIONS);
    uint64_t count = 0;
    uint64_t next_session = 0;
    if (!session_read(session, &reading, err) ||
        !operation_number(&reading.then.items[0], &count, err) ||
        !operation_number(&reading.then.items[1], &next_session, err)) {
        return false;
    }
    record->generation = (uint64_t)session->facts.claim_generation + count;
    record->incarnation = (uint32_t)next_session;
    AUTO(etcd_plan) plan = {0};
    plan_put(&plan, KEY_POINTS, NUMBER_TEXT(count + 1));
    return session_commit(session, &plan, err);
}

struct older_points {
    uint64_t end;
    struct bucket_keys keys;
    struct arena arena;
};

static void note_point(void *context, const char *key) {
    struct older_points *older = context;
    uint64_t generation = 0;
    if (!point_parse_key(key, &generation) || generation >= older->end) return;
    *ARRAY_PUSH(&older->keys) = arena_format(&older->arena, "%s", key);
}

static bool delete_points_below(struct session *session, uint64_t end, struct error *err) {
    struct transfers bucket = {session->host, session->bucket};
    struct older_points older = {end};
    bool are_deleted = transfers_list(bucket, POINT_FOLDER, note_point, &older, err) &&
                       (older.keys.count == 0 || (founding_check_claim(session, err) &&
                                                  transfers_delete(bucket, older.keys, err)));
    ARRAY_DEINIT(&older.keys);
    arena_deinit(&older.arena);
    return are_deleted;
}

static bool put_point(struct archive *archive, struct point_record *record, struct error *err) {
    struct session *session = archive->session;
    AUTO(writer) content = {0};
    point_record_encode(record, &content);
    struct object_key key = point_key(record->generation);
    if (!founding_check_claim(session, err) ||
        !transfers_put((struct transfers){session->host, session->bucket}, key.text,
                       writer_result(&content), err)) {
        return false;
    }
    archive->point_count++;
    LOCK_SCOPE(&archive->mutex);
    archive->status.wall_ms = record->wall_ms;
    archive->status.object_count = record->objects.count;
    archive->status.data_bytes = point_record_data_bytes(record);
    archive->status.metadata_bytes = content.size;
    return true;
}

static bool replace_point(struct archive *archive, struct error *err) {
    struct session *session = archive->session;
    bool is_enabled = session->settings->bucket_restore_point_interval_ms >= 0;
    AUTO(point_draft) draft = {0};
    if (is_enabled && !make_draft(archive, &draft, err)) return false;
    AUTO(point_record) record = {session->facts.cluster_id, .wall_ms = draft.wall_ms,
                                 .epoch_max = MAX(draft.epoch_max, session->facts.epoch_floor),
                                 .state = writer_result(&draft.state)};
    ARRAY_EACH(each, &draft.blobs) *ARRAY_PUSH(&record.objects) = blob_object(each->blob);
    blob_objects_sort(&record.objects);
    if (!draw_number(session, &record, err)) return false;
    archive->has_point = false; /* A PUT that fails may work all the same. */
    if ((is_enabled && !put_point(archive, &record, err)) ||
        !delete_points_below(session, record.generation, err)) {
        return false;
    }
    archive->has_point = true;
    ARRAY_DEINIT(&archive->point_objects);
    archive->point_objects = TAKE(record.objects);
    return true;
}

static bool write_point(struct archive *archive, struct error *err) {
    int64_t interval_ms = archive->session->settings->bucket_restore_point_interval_ms;
    mutex_lock(&archive->mutex);
    archive->status.is_writing = interval_ms >= 0;
    mutex_unlock(&archive->mutex);
    bool is_written = replace_point(archive, err);
    int64_t wait_ms = interval_ms < 0 ? INT64_MAX / 4000
                                      : MIN(MAX(interval_ms, SESSION_RETRY_MS), INT64_MAX / 4000);
    archive->point_due_ms = now_ms(archive) + (is_written ? wait_ms : MIN(wait_ms, RETRY_MS));
    LOCK_SCOPE(&archive->mutex);
    struct point_status *status = &archive->status;
    if (!is_written && err->code != status->failure.code && err->code != ERR_STOPPING) {
        logger_warn("no restore point yet: %s", err->text);
    }
    status->is_writing = false;
    status->failure = is_written ? (struct error){0} : *err;
    return is_written;
}

static bool delete_garbage(struct archive *archive, struct error *err) {
    uint64_t count = 0;
    bool is_deleted = garbage_delete(&archive->garbage, archive->session, &count, err);
    archive->deleted_count += count;
    return is_deleted;
}

static bool find_garbage(struct archive *archive, bool is_erasure, struct error *err) {
    garbage_cleanup(&archive->garbage);
    return garbage_find(archive->keeper, &archive->point_objects, is_erasure, &archive->garbage,
                        err);
}

/* What it finds waits for the next sweep, so that readers have finished with it. */
static void sweep(struct archive *archive) {
    struct error err;
    bool has_worked = delete_garbage(archive, &err) && find_garbage(archive, false, &err);
    int64_t wait_ms = MAX(archive->session->settings->bucket_sweep_grace_ms, SWEEP_MS_MIN);
    archive->sweep_due_ms = now_ms(archive) + (has_worked ? wait_ms : MIN(wait_ms, 6 * RETRY_MS));
    if (!has_worked && err.code != ERR_STOPPING) {
        logger_info("the sweep of the bucket is put off: %s", err.text);
    }
}

/* Brokers that come or go upset a try, but not for long. */
static bool erase(struct archive *archive, struct error *err) {
    for (int count = 1;; count++) {
        if (write_point(archive, err) && find_garbage(archive, true, err) &&
            delete_garbage(archive, err)) {
            return true;
        }
        if (count == ERASURE_TRY_COUNT || peers_are_interrupted(archive->keeper->lending->peers)) {
            return false;
        }
        clock_sleep_us(archive->session->host.clock, ERASURE_RETRY_US);
    }
}

static void answer(struct archive *archive, struct list *requests, const struct error *outcome) {
    for (struct link *link; (link = list_pop(requests)) != NULL;) {
        struct tier_request *request = CONTAINER_OF(link, struct tier_request, link);
        request->outcome = outcome != NULL ? *outcome : (struct error){0};
        executor_post(archive->session->host.executor, request->done);
    }
}

static void run(void *context) {
    struct archive *archive = context;
    struct session *session = archive->session;
    if (topics_catalog(archive->topics)->is_followed) return;
    mutex_lock(&archive->mutex);
    struct list writes = TAKE(archive->writes);
    struct list erasures = TAKE(archive->erasures);
    mutex_unlock(&archive->mutex);
    bool is_in_service = !session->is_leaving && !session->is_lost;
    struct error err;
    if (erasures.count > 0) answer(archive, &erasures, erase(archive, &err) ? NULL : &err);
    if (writes.count > 0 || (is_in_service && now_ms(archive) >= archive->point_due_ms)) {
        answer(archive, &writes, write_point(archive, &err) ? NULL : &err);
    }
    if (!is_in_service) return;
    if (archive->sweep_due_ms == 0) {
        archive->sweep_due_ms = now_ms(archive) + session->settings->bucket_sweep_grace_ms;
    }
    if (archive->has_point && now_ms(archive) >= archive->sweep_due_ms) sweep(archive);
    job_request_at(
        &archive->job,
        MIN(archive->point_due_ms, archive->has_point ? archive->sweep_due_ms : INT64_MAX) * 1000);
}

static void enqueue(struct archive *archive, struct list *list, struct tier_request *request) {
    LOCK_SCOPE(&archive->mutex);
    if (archive->is_stopped || topics_catalog(archive->topics)->is_followed) {
        error_fill(&request->outcome, archive->is_stopped ? ERR_STOPPING : ERR_UNAVAILABLE,
                   "this broker is not the controller");
    } else if (list == &archive->writes && !archive->status.is_enabled) {
        error_fill(&request->outcome, ERR_INVALID,
                   "restore points are turned off by bucket.restore.point.interval.ms");
    } else {
        list_append(list, &request->link);
        job_request(&archive->job);
        return;
    }
    executor_post(archive->session->host.executor, request->done);
}

void archive_write_point(struct archive *archive, struct tier_request *request) {
    enqueue(archive, &archive->writes, request);
}

void archive_erase(struct archive *archive, struct tier_request *request) {
    enqueue(archive, &archive->erasures, request);
}

struct point_status archive_point_status(struct archive *archive) {
    LOCK_SCOPE(&archive->mutex);
    struct point_status status = archive->status;
    status.restored_wall_ms = archive->session->facts.restored_wall_ms;
    return status;
}

void archive_init(struct archive *archive, struct keeper *keeper) {
    struct session *session = keeper->session;
    int64_t interval_ms = session->settings->bucket_restore_point_interval_ms;
    *archive = (struct archive){
        keeper, session, .status = {.is_enabled = interval_ms >= 0, .interval_ms = interval_ms}};
    mutex_init(&archive->mutex, RANK_BLOB);
    job_init_on_worker(&archive->job, session->host, run, archive);
}

void archive_stop(struct archive *archive) {
    wait_for_stop(&archive->job);
    struct error cause;
    error_fill(&cause, ERR_STOPPING, "the broker is stopping");
    LOCK_SCOPE(&archive->mutex);
    archive->is_stopped = true;
    answer(archive, &archive->writes, &cause);
    answer(archive, &archive->erasures, &cause);
}

void archive_deinit(struct archive *archive) {
    ARRAY_DEINIT(&archive->point_objects);
    garbage_cleanup(&archive->garbage);
    job_deinit(&archive->job);
    mutex_deinit(&archive->mutex);
}
