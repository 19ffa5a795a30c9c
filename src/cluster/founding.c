#include "cluster/founding.h"

#include "base/logger.h"
#include "cluster/manifests.h"
#include "cluster/shared_catalog.h"
#include "history/restore_source.h"
#include "store/store.h"

#include <stdlib.h>

enum {
    FOUNDING_LEASE_S = 15,
    SLOW_BUCKET_BYTES_PER_S = 512 * KIB,
    TXN_LOG_COUNT = ETCD_OPERATION_COUNT_MAX / 2,
};

struct founder {
    struct session *session;
    int64_t lease_id;
    int64_t revision; /* At which it took the key. */
    struct peer_facts facts;
    uint8_t secrets[2][CLUSTER_SECRET_BYTES];
};

static bool run_as_founder(struct founder *founder, struct etcd_plan *plan, struct error *err) {
    struct session *session = founder->session;
    struct etcd_request renewal = {ETCD_KEEP_ALIVE, .lease_id = founder->lease_id};
    plan_require(plan, ETCD_WAS_PUT_AT, KEY_FOUNDING, PLAN_NO_VALUE);
    plan->conditions.items[plan->conditions.count - 1].revision = founder->revision;
    bool has_run = etcd_run(session->host, session->etcd, &renewal, err) &&
                   plan_run(plan, session->host, session->etcd, err);
    if (has_run ? plan->txn.has_succeeded : err->code != ERR_NOT_FOUND) return has_run;
    return error_set(err, ERR_BUSY, "the founding of the cluster was interrupted");
}

/* The lease is not renewed while a restore point is read again and put as manifests. */
static bool take_key(struct founder *founder, const struct found_point *point, struct error *err) {
    struct session *session = founder->session;
    int64_t transfer_s = (int64_t)(2 * point->content.size / SLOW_BUCKET_BYTES_PER_S);
    struct etcd_request grant = {ETCD_GRANT, .lease_s = FOUNDING_LEASE_S + transfer_s};
    if (!etcd_run(session->host, session->etcd, &grant, err)) return false;
    AUTO(etcd_plan) plan = {0};
    plan_require(&plan, ETCD_IS_ABSENT, KEY_FOUNDING, PLAN_NO_VALUE);
    plan_require(&plan, ETCD_IS_ABSENT, KEY_FACTS, PLAN_NO_VALUE);
    plan_put(&plan, KEY_FOUNDING, BYTES_LITERAL(""))->lease_id = grant.lease_id;
    static const char *const left_over[] = {KEY_WATCHED, KEY_MANIFEST, KEY_COMMIT};
    for (size_t i = 0; i < COUNT_OF(left_over); i++) {
        plan_delete(&plan, left_over[i], FOLDER_END(left_over[i]));
    }
    if (!plan_run(&plan, session->host, session->etcd, err)) return false;
    founder->lease_id = grant.lease_id;
    founder->revision = plan.request.revision;
    return plan.txn.has_succeeded ||
           error_set(err, ERR_BUSY, "another broker is founding the cluster");
}

struct collector {
    struct blob_resolver resolver;
    const struct blob_objects *known;
    struct blob_objects objects;
    bool lacks_one;
};

static void free_handle(struct blob_handle *handle) {
    mem_free(handle);
}

static struct blob_handle *collect(struct blob_resolver *resolver, uint64_t id) {
    struct collector *collector = CONTAINER_OF(resolver, struct collector, resolver);
    const struct blob_object *object = blob_objects_find(collector->known, id);
    if (object != NULL) *ARRAY_PUSH(&collector->objects) = *object;
    collector->lacks_one |= object == NULL;
    struct blob_handle *handle = MEM_NEW(struct blob_handle);
    *handle = (struct blob_handle){.id = id, .release = free_handle};
    refcount_init(&handle->refs);
    return handle;
}

static bool add_manifest(struct manifests *manifests, const struct found_point *point,
                         struct log_row row, int32_t epoch, struct error *err) {
    struct collector collector = {{collect}, &point->record.objects};
    AUTO(log_state) state = {0};
    bool is_read = log_state_decode(row.state, &collector.resolver, &state, err) &&
                   (!collector.lacks_one || error_set(err, ERR_DAMAGED, "it lacks an object"));
    blob_objects_sort(&collector.objects);
    AUTO(writer) image = {0};
    image_encode(row.state, &collector.objects, &image);
    ARRAY_DEINIT(&collector.objects);
    *ARRAY_PUSH(manifests) =
        (struct manifest){row.id, arena_copy(&manifests->arena, writer_result(&image)),
                          .is_new = true, .next.epoch = epoch};
    return is_read || error_wrap(err, "log %" PRIx64 " of the restore point", row.id);
}

static bool install_logs(struct founder *founder, const struct found_point *point,
                         struct error *err) {
    struct session *session = founder->session;
    AUTO(manifests) manifests = {0};
    ARRAY_EACH(row, &point->state.logs) {
        if (!add_manifest(&manifests, point, *row, founder->facts.epoch_floor, err)) return false;
    }
    /* A try that failed may have put packs under the same number, with the same era's content. */
    session->pack_count = random_u64(session->host.random) >> 1;
    uint32_t writer = (uint32_t)founder->facts.first_session - 1;
    if (!manifests_put(&manifests, session, writer, session->bucket, err)) return false;
    session->pack_count = 0;
    for (size_t done = 0; done < manifests.count;) {
        AUTO(etcd_plan) plan = {0};
        for (size_t end = MIN(done + TXN_LOG_COUNT, manifests.count); done < end; done++) {
            plan_put_manifest(&plan, &manifests.items[done]);
        }
        if (!run_as_founder(founder, &plan, err)) return false;
    }
    return true;
}

static bool install_catalog(struct founder *founder, const struct catalog_content *content,
                            struct error *err) {
    AUTO(catalog_writes) writes = {0};
    ARRAY_EACH(topic, &content->topics) {
        *ARRAY_PUSH(&writes) = (struct catalog_write){CATALOG_ADD, *topic};
    }
    ARRAY_EACH(record, &content->records) {
        *ARRAY_PUSH(&writes) = (struct catalog_write){CATALOG_PUT_RECORD, .record = *record};
    }
    AUTO(writer) encoded = {0};
    catalog_commit_encode(writes.items, writes.count, &encoded);
    struct bytes commit = writer_result(&encoded);
    for (size_t i = 0; i < catalog_piece_count(commit); i++) {
        AUTO(etcd_plan) plan = {0};
        plan_put_catalog_piece(&plan, commit, i, 0, 0);
        if (!run_as_founder(founder, &plan, err)) return false;
    }
    return true;
}

static bool restore(struct founder *founder, struct found_point *point, struct error *err) {
    struct session *session = founder->session;
    const struct restore_bucket from = {session->host, session->bucket};
    struct claim era;
    struct store_facts chosen;
    if (!found_point_claim(point, &from, &era, err) ||
        !found_point_choose_facts(point, session->host.random, &chosen, err)) {
        return false;
    }
    struct peer_facts *facts = &founder->facts;
    facts->cluster_id = chosen.cluster_id;
    facts->claim_generation = (int64_t)era.generation + 1;
    facts->first_session = (int32_t)chosen.incarnation + 1;
    facts->epoch_floor = chosen.epoch_floor;
    facts->restored_wall_ms = point->record.wall_ms;
    return install_logs(founder, point, err) &&
           install_catalog(founder, &point->state.catalog, err);
}

static bool check_bucket(struct session *session, struct found_point *point, struct error *err) {
    const struct restore_bucket from = {session->host, session->bucket};
    if (session->settings->restore_mode != RESTORE_NONE) {
        return found_point_read(point, &from, err) || err->code == ERR_NOT_FOUND;
    }
    struct restore_listing listing;
    if (!restore_bucket_list(&from, &listing, err)) return false;
    if (!listing.has_claims && listing.point_generation == 0) return true;
    return error_set(
        err, ERR_EXISTS,
        "etcd has no cluster under %s, but bucket %s has been used. To take it over from "
        "its latest restore point, start with --restore. A new cluster needs a "
        "bucket.url of its own",
        session->settings->etcd.prefix, session->bucket->url);
}

static bool found(struct session *session, struct error *err) {
    struct random *random = session->host.random;
    struct founder founder = {session};
    AUTO(found_point) point = {0};
    if (!check_bucket(session, &point, err) || !take_key(&founder, &point, err)) return false;
    random_fill(random, founder.secrets, sizeof founder.secrets);
    founder.facts = (struct peer_facts){
        .cluster_id = random_uuid(random),
        .bucket_url = bytes_of(session->bucket->url),
        .claim_generation = 1,
        .first_session = 1,
        .peer_secret = bytes_at(founder.secrets[0], CLUSTER_SECRET_BYTES),
        .decoy_secret = bytes_at(founder.secrets[1], CLUSTER_SECRET_BYTES),
    };
    founder.facts.claim_token = (int64_t)random_u64(random);
    founder.facts.key_seed = (int64_t)random_u64(random);
    bool is_restore = session->settings->restore_mode != RESTORE_NONE;
    if (is_restore && !restore(&founder, &point, err)) return false;

    AUTO(writer) facts = {0};
    facts_encode(&founder.facts, &facts);
    AUTO(etcd_plan) plan = {0};
    plan_put(&plan, KEY_FACTS, writer_result(&facts));
    plan_put(&plan, KEY_FORMAT, NUMBER_TEXT(CLUSTER_FORMAT));
    plan_put(&plan, KEY_SESSIONS, NUMBER_TEXT((uint64_t)founder.facts.first_session));
    plan_put(&plan, KEY_POINTS, NUMBER_TEXT(0));
    plan_delete(&plan, KEY_CLAIMED, NULL);
    plan_delete(&plan, KEY_FOUNDING, NULL);
    if (!run_as_founder(&founder, &plan, err)) return false;
    logger_info("founded cluster %s in etcd", UUID_TEXT(founder.facts.cluster_id));
    if (is_restore) {
        restore_log_outcome(&(struct restore_bucket){session->host, session->bucket},
                            point.record.wall_ms);
    }
    return true;
}

struct claim_survey {
    struct claim own;
    bool has_own, has_rival;
};

static void note_claim(void *context, const char *key) {
    struct claim_survey *survey = context;
    struct claim claim;
    if (!claim_parse_key(key, &claim)) return;
    if (claim_equal(claim, survey->own)) {
        survey->has_own = true;
    } else {
        survey->has_rival |= claim.generation >= survey->own.generation;
    }
}

static bool survey_claims(struct session *session, struct claim_survey *out, struct error *err) {
    *out = (struct claim_survey){
        {(uint64_t)session->facts.claim_generation, (uint64_t)session->facts.claim_token}};
    return transfers_list((struct transfers){session->host, session->bucket}, CLAIM_FOLDER,
                          note_claim, out, err);
}

bool founding_check_claim(struct session *session, struct error *err) {
    struct claim_survey survey;
    if (!survey_claims(session, &survey, err)) return false;
    if (survey.has_rival) {
        return error_set(err, ERR_CONFLICT,
                         "bucket %s has been taken over by another broker or cluster",
                         session->bucket->url);
    }
    return survey.has_own ||
           error_set(err, ERR_CONFLICT,
                     "bucket %s is not the one that the cluster keeps its data in: check "
                     "bucket.endpoint and bucket.region",
                     session->bucket->url);
}

static bool put_claim(struct session *session, struct error *err) {
    struct claim_survey survey;
    if (!survey_claims(session, &survey, err)) return false;
    AUTO(writer) content = {0};
    claim_encode(survey.own, session->facts.cluster_id, 0, &content);
    AUTO(etcd_plan) plan = {0};
    plan_put(&plan, KEY_CLAIMED, BYTES_LITERAL(""));
    struct object_key key = claim_key(survey.own);
    return (survey.has_rival || transfers_put((struct transfers){session->host, session->bucket},
                                              key.text, writer_result(&content), err)) &&
           founding_check_claim(session, err) && plan_run(&plan, session->host, session->etcd, err);
}

enum { GOT_FACTS, GOT_FORMAT, GOT_CLAIMED, GOT_FOUNDING };

static bool accept_facts(struct session *session, const struct etcd_operation *got,
                         struct error *err) {
    uint64_t format = 0;
    if (!operation_number(&got[GOT_FORMAT], &format, err)) return false;
    if (format > CLUSTER_FORMAT) {
        return error_set(err, ERR_UNSUPPORTED,
                         "the cluster has format %" PRIu64
                         ", and this release knows only up to %d. "
                         "Run the release of its other brokers",
                         format, CLUSTER_FORMAT);
    }
    if (!facts_decode(got[GOT_FACTS].pairs.items[0].value, &session->arena, &session->facts, err)) {
        return error_wrap(err, "the key %s" KEY_FACTS " in etcd", session->settings->etcd.prefix);
    }
    if (!bytes_equal(session->facts.bucket_url, bytes_of(session->bucket->url))) {
        return error_set(err, ERR_INVALID, "bucket.url is %s, but the cluster keeps its data in %s",
                         session->bucket->url, QUOTED(session->facts.bucket_url));
    }
    return got[GOT_CLAIMED].pairs.count > 0 ? founding_check_claim(session, err)
                                            : put_claim(session, err);
}

bool founding_find_cluster(struct session *session, struct error *err) {
    struct error refusal = {0};
    for (;;) {
        AUTO(etcd_plan) plan = {0};
        plan_get(&plan, KEY_FACTS);
        plan_get(&plan, KEY_FORMAT);
        plan_get(&plan, KEY_CLAIMED);
        plan_get(&plan, KEY_FOUNDING);
        if (!plan_run(&plan, session->host, session->etcd, err)) return false;
        if (plan.then.items[GOT_FACTS].pairs.count > 0) {
            return accept_facts(session, plan.then.items, err);
        }
        if (plan.then.items[GOT_FOUNDING].pairs.count > 0) {
            return error_set(err, ERR_BUSY, "another broker is founding the cluster");
        }
        if (refusal.code != ERR_NONE) {
            *err = refusal;
            return false;
        }
        if (found(session, err)) continue;
        if (err->code != ERR_EXISTS) return false;
        refusal = *err; /* It stands unless another broker has founded it just now. */
    }
}
