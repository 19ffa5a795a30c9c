#include "tier/points.h"

#include "base/logger.h"
#include "store/store.h"

#define WORK "writing a restore point"

/* Then the draft is given up, since it keeps retention from freeing the disk. */
enum { UPLOAD_TRY_COUNT_MAX = 3 };

void points_init(struct points *points, const struct point_status *status,
                 uint64_t inherited_generation) {
    *points = (struct points){
        .status = *status,
        .due_ms = status->is_enabled || inherited_generation > 0 ? 0 : INT64_MAX,
        .inherited_generation = inherited_generation,
    };
}

static void drop_draft(struct points *points) {
    point_draft_cleanup(&points->draft);
    points->draft = (struct point_draft){0};
}

static void drop_attempt(struct points *points) {
    drop_draft(points);
    point_record_cleanup(&points->record);
    writer_deinit(&points->content);
    points->content = (struct writer){0};
    ARRAY_DEINIT(&points->stale);
    pages_deinit(&points->pages);
}

void points_deinit(struct points *points) {
    drop_attempt(points);
    ARRAY_DEINIT(&points->held);
}

uint64_t points_request(struct points *points) {
    points->is_hurried = true;
    return points->drafted_count + 1;
}

static void end_attempt(struct points *points) {
    drop_attempt(points);
    points->step = POINT_IDLE;
    points->status.is_writing = false;
    points->ended_count = points->drafted_count;
    points->release_count++;
}

static void fail(struct points *points, const struct tier_context *context,
                 const struct error *cause) {
    points->status.failure = *cause;
    points->due_ms = 0;
    backoff_fail(&points->backoff, context, WORK, cause);
    end_attempt(points);
}

static void succeed(struct points *points) {
    points->status.failure = (struct error){0};
    if (!points->status.is_enabled) points->inherited_generation = 0;
    backoff_succeed(&points->backoff, WORK);
    end_attempt(points);
}

/* A new claim gives the root its name, and shows that the bucket works and is still ours before any
 * blob is ended for it. The first attempt of a run makes do with the claim of the start. */
static void begin_attempt(struct points *points, const struct tier_context *context,
                          struct claims *claims) {
    int64_t interval_ms = points->status.is_enabled ? points->status.interval_ms : INT64_MAX;
    points->due_ms = context->now_ms + MIN(interval_ms, INT64_MAX - context->now_ms);
    points->wanted_generation = points->drafted_count == 0 ? 1 : claims_next_generation(claims);
    points->seen_failure_count = claims->backoff.total_count;
    points->step = POINT_CLAIMING;
    points->status.is_writing = points->status.is_enabled;
}

static void note_drafted(struct task *task) {
    struct points *points = CONTAINER_OF(task, struct points, drafted);
    struct job *job = points->job;
    points->has_drafted = true;
    job_request(job);
}

static void list_roots(struct points *points, const struct tier_context *context) {
    points->step = POINT_LISTING;
    pages_begin(&points->pages, context, POINT_FOLDER);
}

static void await_claim(struct points *points, const struct tier_context *context,
                        struct claims *claims) {
    bool is_claimed = claims_reach(claims, points->wanted_generation);
    if (!is_claimed && claims->backoff.total_count == points->seen_failure_count) {
        if (points->is_hurried) claims_hurry(claims);
        return;
    }
    points->drafted_count++;
    points->is_hurried = false;
    points->record = (struct point_record){.generation = claims->generation};
    if (!is_claimed) {
        fail(points, context, &claims->backoff.cause);
    } else if (!points->status.is_enabled) {
        list_roots(points, context);
    } else {
        points->step = POINT_DRAFTING;
        points->job = context->job;
        points->drafted = task_on(0, note_drafted);
        points->draft.done = &points->drafted;
        points->source->begin_draft(points->source, &points->draft);
    }
}

static bool collect_draft(struct points *points, const struct tier_context *context,
                          const struct uploads *uploads) {
    if (!atomic_exchange(&points->has_drafted, false)) return false;
    if (points->draft.outcome.code != ERR_NONE) {
        fail(points, context, &points->draft.outcome);
        return false;
    }
    struct aged_blobs *blobs = &points->draft.blobs;
    size_t count = 0;
    ARRAY_EACH(each, blobs) {
        if (blob_is_uploaded(each->blob)) {
            *ARRAY_PUSH(&points->record.objects) = blob_object(each->blob);
            blob_handle_unref(&each->blob->handle);
        } else {
            blobs->items[count++] = *each;
        }
    }
    blobs->count = count;
    aged_blobs_sort(blobs);
    points->seen_failure_count = uploads->backoff.total_count;
    points->step = POINT_UPLOADING;
    return count > 0;
}

static void write_root(struct points *points, const struct tier_context *context) {
    struct point_record *record = &points->record;
    record->cluster_id = store_cluster_id(context->store);
    record->wall_ms = points->draft.wall_ms;
    record->incarnation = store_incarnation(context->store);
    record->epoch_max = points->draft.epoch_max;
    record->state = writer_result(&points->draft.state);
    blob_objects_sort(&record->objects);
    point_record_encode(record, &points->content);
    drop_draft(points);

    /* From now on it may be the latest root, even if the request fails. */
    ARRAY_EACH(object, &record->objects) *ARRAY_PUSH(&points->held) = *object;
    blob_objects_sort(&points->held);
    points->memory = memory_source_of(writer_result(&points->content));
    points->key = point_key(record->generation);
    points->step = POINT_WRITING;
    call_begin(&points->call, context,
               &(struct bucket_request){.verb = BUCKET_PUT,
                                        .key = points->key.text,
                                        .put.source = &points->memory.source});
}

static void await_uploads(struct points *points, const struct tier_context *context,
                          const struct claims *claims, const struct uploads *uploads) {
    struct aged_blobs *blobs = &points->draft.blobs;
    while (blobs->count > 0 && blob_is_uploaded(blobs->items[blobs->count - 1].blob)) {
        struct blob *blob = blobs->items[--blobs->count].blob;
        *ARRAY_PUSH(&points->record.objects) = blob_object(blob);
        blob_handle_unref(&blob->handle);
        points->seen_failure_count = uploads->backoff.total_count;
    }
    if (claims->is_lost) {
        fail(points, context, &claims->failure);
    } else if (blobs->count == 0) {
        write_root(points, context);
    } else if (uploads->backoff.total_count - points->seen_failure_count >=
               UPLOAD_TRY_COUNT_MAX * MIN(blobs->count, UPLOAD_COUNT_MAX)) {
        fail(points, context, &uploads->backoff.cause);
    }
}

static void collect_root(struct points *points, const struct tier_context *context) {
    if (!call_collect(&points->call)) return;
    if (call_has_failed(&points->call)) {
        fail(points, context, &points->call.request.error);
        return;
    }
    struct point_status *status = &points->status;
    status->wall_ms = points->record.wall_ms;
    status->object_count = points->record.objects.count;
    status->data_bytes = point_record_data_bytes(&points->record);
    status->metadata_bytes = points->content.size;
    ARRAY_DEINIT(&points->held);
    points->held = TAKE(points->record.objects);
    points->inherited_generation = 0;
    points->written_count++;
    points->release_count++;
    logger_debug("wrote restore point %s, of %" PRIu64 " objects", points->key.text,
                 status->object_count);
    list_roots(points, context);
}

/* An earlier root that is left is never used, and the next attempt finds it again. */
static void fail_to_tidy(struct points *points, const struct tier_context *context,
                         const struct call *call) {
    if (points->status.is_enabled) {
        succeed(points);
    } else {
        fail(points, context, &call->request.error);
    }
}

static void continue_listing(struct points *points, const struct tier_context *context) {
    ARRAY_DEINIT(&points->stale);
    points->step = POINT_LISTING;
    if (!pages_continue(&points->pages, context)) succeed(points);
}

static void collect_listing(struct points *points, const struct tier_context *context) {
    if (!call_collect(&points->pages.call)) return;
    if (call_has_failed(&points->pages.call)) {
        fail_to_tidy(points, context, &points->pages.call);
        return;
    }
    ARRAY_EACH(key, &points->pages.keys) {
        uint64_t generation = 0;
        if (point_parse_key(*key, &generation) && generation < points->record.generation) {
            *ARRAY_PUSH(&points->stale) = *key;
        }
    }
    if (points->stale.count == 0) {
        continue_listing(points, context);
        return;
    }
    points->step = POINT_DELETING;
    call_begin(&points->call, context,
               &(struct bucket_request){.verb = BUCKET_DELETE, .delete.keys = &points->stale});
}

static void collect_deletion(struct points *points, const struct tier_context *context) {
    if (!call_collect(&points->call)) return;
    if (call_has_failed(&points->call)) {
        fail_to_tidy(points, context, &points->call);
    } else {
        continue_listing(points, context);
    }
}

static bool is_due(const struct points *points, const struct tier_context *context) {
    return points->source != NULL &&
           (points->is_hurried ||
            (context->now_ms >= points->due_ms && backoff_is_due(&points->backoff, context)));
}

bool points_advance(struct points *points, const struct tier_context *context,
                    struct claims *claims, const struct uploads *uploads) {
    bool has_new_blobs = false;
    switch (points->step) {
    case POINT_IDLE:
        if (!is_due(points, context)) break;
        begin_attempt(points, context, claims);
        await_claim(points, context, claims);
        break;
    case POINT_CLAIMING: await_claim(points, context, claims); break;
    case POINT_DRAFTING:
        has_new_blobs = collect_draft(points, context, uploads);
        if (points->step == POINT_UPLOADING) await_uploads(points, context, claims, uploads);
        break;
    case POINT_UPLOADING: await_uploads(points, context, claims, uploads); break;
    case POINT_WRITING: collect_root(points, context); break;
    case POINT_LISTING: collect_listing(points, context); break;
    case POINT_DELETING: collect_deletion(points, context); break;
    }
    /* The next attempt waits for another run, so that the end of this one is seen. */
    if (points->step == POINT_IDLE && is_due(points, context)) job_request(context->job);
    return has_new_blobs;
}

void points_list_waiting(const struct points *points, struct aged_blobs *out) {
    if (points->step != POINT_UPLOADING) return;
    ARRAY_EACH(each, &points->draft.blobs) {
        if (!blob_is_uploaded(each->blob)) aged_blobs_add_copy(out, each);
    }
}

bool points_hold(const struct points *points, uint64_t blob_id, uint64_t generation) {
    return points_hold_all(points) || generation <= points->inherited_generation ||
           blob_objects_include(&points->held, blob_id, generation);
}

bool points_leave_source(struct points *points) {
    if (points->step == POINT_DRAFTING && !atomic_exchange(&points->has_drafted, false)) {
        return false;
    }
    points->source = NULL;
    if (points->step < POINT_WRITING) end_attempt(points);
    return true;
}

bool points_drain(struct points *points) {
    (void)call_collect(&points->call);
    (void)call_collect(&points->pages.call);
    return points_leave_source(points) && !points->call.is_open && !points->pages.call.is_open;
}
