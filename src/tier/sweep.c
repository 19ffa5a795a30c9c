#include "tier/sweep.h"

#include "blob/blob_table.h"
#include "store/stored_log.h"
#include "tier/points.h"

#define DELETING "deleting from the bucket"
#define LISTING "listing the bucket"

void sweep_init(struct sweep *sweep, struct uuid cluster_id, int64_t grace_ms,
                const struct points *points) {
    *sweep =
        (struct sweep){.grace_ms = grace_ms, .points = points, .folder = object_folder(cluster_id)};
}

static void drop_keys(struct sweep *sweep) {
    arena_deinit(&sweep->arena);
    sweep->arena = (struct arena){0};
    ARRAY_DEINIT(&sweep->keys);
}

void sweep_deinit(struct sweep *sweep) {
    drop_keys(sweep);
    ARRAY_DEINIT(&sweep->garbage);
    ARRAY_DEINIT(&sweep->held);
    pages_deinit(&sweep->pages);
}

static void schedule(struct sweep *sweep, const struct tier_context *context) {
    sweep->ripe_generation = TAKE(sweep->fresh_generation);
    sweep->due_ms = context->now_ms + sweep->grace_ms;
}

void sweep_suspect(struct sweep *sweep, const struct tier_context *context, uint64_t generation) {
    sweep->fresh_generation = MAX(sweep->fresh_generation, generation);
    if (sweep->ripe_generation == 0) schedule(sweep, context);
}

uint64_t sweep_hurry(struct sweep *sweep, uint64_t generation) {
    sweep->hurried_generation = generation;
    return ++sweep->hurry_count;
}

static void discard(struct sweep *sweep, const struct claims *claims, uint64_t blob_id,
                    uint64_t generation) {
    struct discards *list =
        points_hold(sweep->points, blob_id, generation) ? &sweep->held : &sweep->garbage;
    *ARRAY_PUSH(list) = (struct discard){blob_id, generation, claims_next_generation(claims)};
}

static void review_held(struct sweep *sweep, const struct claims *claims) {
    if (sweep->seen_release_count == sweep->points->release_count) return;
    sweep->seen_release_count = sweep->points->release_count;
    struct discards held = TAKE(sweep->held);
    ARRAY_EACH(each, &held) discard(sweep, claims, each->blob_id, each->generation);
    ARRAY_DEINIT(&held);
}

static void judge_page(struct sweep *sweep, const struct tier_context *context,
                       const struct claims *claims, const struct uploads *uploads) {
    ARRAY_EACH(key, &sweep->pages.keys) {
        uint64_t id = 0;
        uint64_t generation = 0;
        if (object_parse_key(store_cluster_id(context->store), *key, &id, &generation) &&
            generation <= sweep->listing.generation && !uploads_include(uploads, id, generation) &&
            !blob_table_has_object(store_blobs(context->store), id, generation)) {
            discard(sweep, claims, id, generation);
        }
    }
}

static void begin_listing(struct sweep *sweep, const struct tier_context *context,
                          struct claims *claims) {
    bool is_due = sweep->ripe_generation > 0 && context->now_ms >= sweep->due_ms;
    uint64_t generation = is_due ? sweep->ripe_generation : 0;
    if (sweep->hurried_count < sweep->hurry_count) {
        generation = MAX(generation, sweep->hurried_generation);
    }
    if (generation == 0 || !claims_reach(claims, generation + 1)) return;
    sweep->listing.generation = generation;
    sweep->listing.hurry_count = sweep->hurry_count;
    sweep->listing.was_due = is_due;
    pages_begin(&sweep->pages, context, sweep->folder.text);
}

static void advance_listing(struct sweep *sweep, const struct tier_context *context,
                            struct claims *claims, const struct uploads *uploads) {
    struct call *call = &sweep->pages.call;
    if (call_collect(call)) {
        if (call_has_failed(call)) {
            backoff_fail(&sweep->list_backoff, context, LISTING, &call->request.error);
            return;
        }
        backoff_succeed(&sweep->list_backoff, LISTING);
        judge_page(sweep, context, claims, uploads);
        if (pages_continue(&sweep->pages, context)) return;
        sweep->hurried_count = sweep->listing.hurry_count;
        if (sweep->listing.was_due) schedule(sweep, context);
    }
    if (!call->is_open && backoff_is_due(&sweep->list_backoff, context)) {
        begin_listing(sweep, context, claims);
    }
}

static void add_key(struct sweep *sweep, struct object_key key) {
    *ARRAY_PUSH(&sweep->keys) = arena_format(&sweep->arena, "%s", key.text);
}

static void begin_deletion(struct sweep *sweep, const struct tier_context *context,
                           struct claims *claims) {
    struct uuid cluster_id = store_cluster_id(context->store);
    ARRAY_EACH(garbage, &sweep->garbage) {
        if (sweep->keys.count == BUCKET_PAGE_KEYS_MAX) break;
        if (!claims_reach(claims, garbage->safe_generation)) break;
        add_key(sweep, object_key(cluster_id, garbage->blob_id, garbage->generation));
    }
    sweep->deleting_count = sweep->keys.count;
    /* One that is not deleted now is found again by the next round. */
    while (claims->stale.count > 0 && sweep->keys.count < BUCKET_PAGE_KEYS_MAX &&
           claims_reach(claims, 0)) {
        add_key(sweep, claim_key(claims->stale.items[--claims->stale.count]));
    }
    if (sweep->keys.count == 0) return;
    call_begin(&sweep->deletion, context,
               &(struct bucket_request){.verb = BUCKET_DELETE, .delete.keys = &sweep->keys});
}

static void finish_deletion(struct sweep *sweep, const struct tier_context *context) {
    drop_keys(sweep);
    if (call_has_failed(&sweep->deletion)) {
        backoff_fail(&sweep->delete_backoff, context, DELETING, &sweep->deletion.request.error);
        return;
    }
    backoff_succeed(&sweep->delete_backoff, DELETING);
    sweep->deleted_count += sweep->deleting_count;
    if (sweep->deleting_count == sweep->garbage.count) {
        ARRAY_DEINIT(&sweep->garbage);
    } else {
        ARRAY_REMOVE(&sweep->garbage, 0, sweep->deleting_count);
    }
}

void sweep_advance(struct sweep *sweep, const struct tier_context *context, struct claims *claims,
                   const struct uploads *uploads) {
    struct object_rows dead = blob_table_take_dead_objects(store_blobs(context->store));
    ARRAY_EACH(row, &dead) discard(sweep, claims, row->object.blob_id, row->object.generation);
    ARRAY_DEINIT(&dead);

    review_held(sweep, claims);
    advance_listing(sweep, context, claims, uploads);
    if (call_collect(&sweep->deletion)) finish_deletion(sweep, context);
    if (!sweep->deletion.is_open && backoff_is_due(&sweep->delete_backoff, context)) {
        begin_deletion(sweep, context, claims);
    }
}

bool sweep_drain(struct sweep *sweep) {
    (void)call_collect(&sweep->deletion);
    (void)call_collect(&sweep->pages.call);
    return !sweep->deletion.is_open && !sweep->pages.call.is_open;
}
