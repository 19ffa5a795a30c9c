#include "tier/claims.h"

#include "blob/blob_table.h"
#include "store/stored_log.h"

#define WORK "claiming the bucket"

bool claims_init(struct claims *claims, struct store *store, struct error *err) {
    *claims = (struct claims){.wanted_generation = 1};
    return claim_record_decode(store_claims(store), &claims->record, err) ||
           error_wrap(err, "the claims in checkpoint.db");
}

void claims_deinit(struct claims *claims) {
    claim_record_deinit(&claims->record);
    pages_deinit(&claims->pages);
    writer_deinit(&claims->content);
    ARRAY_DEINIT(&claims->listed);
    ARRAY_DEINIT(&claims->stale);
}

static bool has_url(const struct claim_record *record, const char *url) {
    return record->url != NULL && strcmp(record->url, url) == 0;
}

bool claims_were_won(const struct claims *claims, const char *url) {
    return !generation_begins_era(claims->record.won.generation) && has_url(&claims->record, url);
}

bool claims_reach(struct claims *claims, uint64_t generation) {
    claims->wanted_generation = MAX(claims->wanted_generation, generation);
    return claims->generation >= MAX(generation, 1) && !claims->is_lost;
}

void claims_hurry(struct claims *claims) {
    claims->backoff.due_ms = 0;
}

/* The cause is in `failure`. */
static void fail(struct claims *claims, const struct tier_context *context) {
    claims->step = CLAIM_IDLE;
    claims->round_count++;
    backoff_fail(&claims->backoff, context, WORK, &claims->failure);
}

static void fail_call(struct claims *claims, const struct tier_context *context,
                      const struct call *call) {
    claims->failure = call->request.error;
    error_prefix(&claims->failure, "bucket %s", context->bucket->url);
    fail(claims, context);
}

static void list_claims(struct claims *claims, const struct tier_context *context,
                        enum claim_step step) {
    claims->step = step;
    claims->listed.count = 0;
    pages_begin(&claims->pages, context, CLAIM_FOLDER);
}

/* True once `listed` is complete. */
static bool collect_listing(struct claims *claims, const struct tier_context *context) {
    if (!call_collect(&claims->pages.call)) return false;
    if (call_has_failed(&claims->pages.call)) {
        fail_call(claims, context, &claims->pages.call);
        return false;
    }
    ARRAY_EACH(key, &claims->pages.keys) {
        struct claim claim;
        if (claim_parse_key(*key, &claim)) *ARRAY_PUSH(&claims->listed) = claim;
    }
    return !pages_continue(&claims->pages, context);
}

static bool lists_own(const struct claims *claims) {
    ARRAY_EACH(claim, &claims->listed) {
        if (claim_record_knows(&claims->record, *claim)) return true;
    }
    return false;
}

/* A stranger's claim at or below our last is one that lost to it. */
static bool check_rivals(struct claims *claims, const struct tier_context *context) {
    uint64_t won = claims->record.won.generation;
    uint64_t beaten = lists_own(claims) ? won : 0;
    ARRAY_EACH(claim, &claims->listed) {
        if (claim->generation <= beaten || claim_record_knows(&claims->record, *claim)) continue;
        struct object_key key = claim_key(*claim);
        if (won > 0 && generation_era(claim->generation) > generation_era(won)) {
            return error_set(&claims->failure, ERR_CONFLICT,
                             "bucket %s belongs to another broker, which was restored from it (its "
                             "claim is %s); this data directory can no longer use it",
                             context->bucket->url, key.text);
        }
        return error_set(&claims->failure, ERR_CONFLICT,
                         "bucket %s belongs to another broker, or to a later state of this data "
                         "directory (its claim is %s); each data directory needs a bucket.url of "
                         "its own, and --restore needs an empty directory",
                         context->bucket->url, key.text);
    }
    return true;
}

/* The bucket is new to us, or has been emptied. It will do if nothing was only in the old one. */
static bool start_afresh(struct claims *claims, const struct tier_context *context) {
    struct claim_record *record = &claims->record;
    const char *url = context->bucket->url;
    if (claims->generation > 0) {
        return error_set(&claims->failure, ERR_CONFLICT,
                         "this broker's claim has gone from bucket %s, so its objects may have too",
                         url);
    }
    size_t evicted_count = blob_table_forget_objects(store_blobs(context->store));
    if (evicted_count > 0) {
        return error_set(
            &claims->failure, ERR_CONFLICT,
            "%zu blobs are only in the bucket that was at %s, and %s is not that "
            "bucket: it lacks this broker's claim. Check bucket.url and bucket.endpoint",
            evicted_count, record->url ?: "an unknown URL", url);
    }
    record->won = (struct claim){0};
    if (!has_url(record, url)) record->tried.count = 0;
    return true;
}

static void store_record(struct claims *claims, const struct tier_context *context,
                         struct job *job) {
    AUTO(writer) out = {0};
    claim_record_encode(&claims->record, &out);
    store_set_claims(context->store, writer_result(&out), job);
}

static void save_next(struct claims *claims, const struct tier_context *context) {
    struct claim_record *record = &claims->record;
    if (!check_rivals(claims, context) || (!lists_own(claims) && !start_afresh(claims, context))) {
        claims->is_lost = true;
        fail(claims, context);
        return;
    }
    mem_free(record->url);
    record->url = mem_strdup(context->bucket->url);
    if (claims->next.generation == 0) {
        claims->next = (struct claim){++record->drawn, random_u64(context->random)};
        *ARRAY_PUSH(&record->tried) = claims->next;
    }
    claims->step = CLAIM_SAVING;
    store_record(claims, context, context->job);
}

static void write_next(struct claims *claims, const struct tier_context *context) {
    writer_clear(&claims->content);
    claim_encode(claims->next, store_cluster_id(context->store), store_incarnation(context->store),
                 &claims->content);
    claims->memory = memory_source_of(writer_result(&claims->content));
    claims->key = claim_key(claims->next);
    claims->step = CLAIM_WRITING;
    call_begin(&claims->call, context,
               &(struct bucket_request){.verb = BUCKET_PUT,
                                        .key = claims->key.text,
                                        .put.source = &claims->memory.source});
}

/* So that the rival is not kept out for ever. */
static void withdraw(struct claims *claims, const struct tier_context *context) {
    claims->is_lost = true;
    claims->next = (struct claim){0};
    claims->key_text = claims->key.text;
    claims->withdrawn = (struct bucket_keys){&claims->key_text, 1};
    claims->step = CLAIM_WITHDRAWING;
    call_begin(&claims->call, context,
               &(struct bucket_request){.verb = BUCKET_DELETE, .delete.keys = &claims->withdrawn});
}

static void win(struct claims *claims, const struct tier_context *context) {
    bool is_first = claims->record.won.generation == 0;
    claims->record.won = TAKE(claims->next);
    claims->record.tried.count = 0;
    store_record(claims, context, is_first ? context->job : NULL);
    claims->stale.count = 0;
    ARRAY_EACH(claim, &claims->listed) {
        if (!claim_equal(*claim, claims->record.won)) *ARRAY_PUSH(&claims->stale) = *claim;
    }
    claims->generation = claims->record.won.generation;
    claims->is_lost = false;
    claims->failure.code = ERR_NONE;
    claims->step = CLAIM_IDLE;
    claims->round_count++;
    backoff_succeed(&claims->backoff, WORK);
    claims->backoff.due_ms = context->now_ms + context->tick_ms / 2; /* Each costs a checkpoint. */
}

static void judge(struct claims *claims, const struct tier_context *context) {
    if (!check_rivals(claims, context)) {
        withdraw(claims, context);
        return;
    }
    ARRAY_EACH(claim, &claims->listed) {
        if (!claim_equal(*claim, claims->next)) continue;
        win(claims, context);
        return;
    }
    error_fill(&claims->failure, ERR_UNAVAILABLE,
               "bucket %s does not list an object that was just written to it",
               context->bucket->url);
    fail(claims, context);
}

static void await_checkpoint(struct claims *claims, const struct tier_context *context) {
    enum error_code code = store_checkpoint_failure(context->store);
    if (store_has_saved_claims(context->store)) {
        write_next(claims, context);
    } else if (code != ERR_NONE) {
        error_fill(&claims->failure, code, "the claim cannot be stored in the data directory");
        fail(claims, context);
    }
}

void claims_advance(struct claims *claims, const struct tier_context *context) {
    switch (claims->step) {
    case CLAIM_IDLE: break;
    case CLAIM_LOOKING:
        if (collect_listing(claims, context)) save_next(claims, context);
        break;
    case CLAIM_SAVING: await_checkpoint(claims, context); break;
    case CLAIM_WRITING:
        if (!call_collect(&claims->call)) break;
        if (call_has_failed(&claims->call)) {
            fail_call(claims, context, &claims->call);
        } else {
            list_claims(claims, context, CLAIM_CHECKING);
        }
        break;
    case CLAIM_CHECKING:
        if (collect_listing(claims, context)) judge(claims, context);
        break;
    case CLAIM_WITHDRAWING:
        if (call_collect(&claims->call)) fail(claims, context);
        break;
    }
}

void claims_begin_if_wanted(struct claims *claims, const struct tier_context *context) {
    bool is_wanted = claims->generation < claims->wanted_generation || claims->is_lost;
    if (claims->step == CLAIM_IDLE && is_wanted && backoff_is_due(&claims->backoff, context)) {
        list_claims(claims, context, CLAIM_LOOKING);
    }
}

bool claims_drain(struct claims *claims) {
    (void)call_collect(&claims->call);
    (void)call_collect(&claims->pages.call);
    return !claims->call.is_open && !claims->pages.call.is_open;
}
