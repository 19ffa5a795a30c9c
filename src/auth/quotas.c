#include "auth/quotas.h"

#include "auth/audit.h"
#include "auth/principal.h"
#include "auth/quota_table.h"
#include "base/map.h"
#include "base/metrics.h"

#include <math.h>
#include <xxhash.h>

enum { QUOTA_COUNT_MAX = 100000, METER_COUNT_MAX = 100000 };

const char *const quota_kind_names[QUOTA_KIND_COUNT] = {"producer_byte_rate", "consumer_byte_rate"};

/* Clients share a meter as far as their quota leaves a side out. Hashes keep it small. */
struct meter_key {
    uint64_t kind, user_hash, client_hash;
};

/* A leaky bucket. An empty one is as good as none. */
struct meter {
    struct meter_key key;
    double level_bytes;
    double rate;
    int64_t updated_us;
    struct link link;
    UT_hash_handle hh;
};

struct quotas {
    struct quotas_options options;
    double burst_seconds;
    atomic_bool has_any;
    atomic_uint_fast64_t throttled_totals[QUOTA_KIND_COUNT], throttle_ms_totals[QUOTA_KIND_COUNT];

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    /* Replaced only within the catalog's turn, whose holder may so read it without the lock. */
    struct quota_list table;
    struct arena arena;
    uint64_t seed;
    struct meter *meters;
    struct list meters_by_use; /* Longest unused first. */
};

static void publish(struct quotas *quotas, struct quota_list list) {
    AUTO(arena) arena = {0};
    struct quota_list table = quota_table_copy(list, &arena);
    uint64_t seed = table.count > 0 ? random_u64(quotas->options.host->random) : 0;
    LOCK_SCOPE(&quotas->mutex);
    struct arena retired = quotas->arena;
    quotas->arena = arena;
    arena = retired;
    quotas->table = table;
    if (quotas->seed == 0) quotas->seed = seed;
    quotas->has_any = table.count > 0;
}

static bool load(struct catalog *catalog, struct arena *arena, struct quota_list *out,
                 struct error *err) {
    struct catalog_records records;
    if (!catalog_load_records(catalog, QUOTA_RECORD_KIND, arena, &records, err)) return false;
    *out = (struct quota_list){ARENA_ARRAY(arena, struct quota, records.count)};
    ARRAY_EACH(record, &records) {
        if (!quota_record_decode(record, &out->items[out->count++], err)) {
            return error_wrap(err, "%s: a quota", catalog->location);
        }
    }
    return true;
}

bool quotas_reload(struct quotas *quotas, struct error *err) {
    AUTO(arena) arena = {0};
    struct quota_list stored;
    if (!load(quotas->options.catalog, &arena, &stored, err)) return false;
    publish(quotas, stored);
    return true;
}

bool quotas_open(const struct quotas_options *options, struct quotas **out, struct error *err) {
    AUTO(arena) arena = {0};
    struct quota_list stored;
    if (!load(options->catalog, &arena, &stored, err)) return false;
    const struct broker_settings *settings = options->settings;
    struct quotas *quotas = MEM_NEW(struct quotas);
    quotas->options = *options;
    quotas->burst_seconds = MAX(settings->quota_window_count - 1, 1);
    quotas->burst_seconds *= settings->quota_window_seconds;
    mutex_init(&quotas->mutex, RANK_LEAF);
    publish(quotas, stored);
    *out = quotas;
    return true;
}

static void remove_meter_locked(struct quotas *quotas, struct meter *meter) {
    CHECK(quotas->meters != NULL);
    HASH_DEL(quotas->meters, meter);
    list_remove(&quotas->meters_by_use, &meter->link);
    mem_free(meter);
}

void quotas_close(struct quotas *quotas) {
    if (quotas == NULL) return;
    while (quotas->meters != NULL) remove_meter_locked(quotas, quotas->meters);
    arena_deinit(&quotas->arena);
    mutex_deinit(&quotas->mutex);
    mem_free(quotas);
}

struct quota_list quotas_list(struct quotas *quotas, struct arena *arena) {
    LOCK_SCOPE(&quotas->mutex);
    return quota_table_copy(quotas->table, arena);
}

static double level_at(const struct meter *meter, int64_t now_us) {
    return fmax(0, meter->level_bytes - meter->rate * (double)(now_us - meter->updated_us) / 1e6);
}

/* A new meter first retires up to two, so that their number also falls. */
static struct meter *need_meter_locked(struct quotas *quotas, struct meter_key key,
                                       int64_t now_us) {
    struct meter *meter = NULL;
    MAP_FIND(quotas->meters, &key, meter);
    if (meter != NULL) {
        list_remove(&quotas->meters_by_use, &meter->link);
    } else {
        for (int i = 0; i < 2 && quotas->meters_by_use.count > 0; i++) {
            struct meter *oldest = CONTAINER_OF(quotas->meters_by_use.first, struct meter, link);
            if (quotas->meters_by_use.count < METER_COUNT_MAX && level_at(oldest, now_us) > 0) {
                break;
            }
            remove_meter_locked(quotas, oldest);
        }
        meter = MEM_NEW(struct meter);
        meter->key = key;
        MAP_ADD(quotas->meters, key, meter);
    }
    list_append(&quotas->meters_by_use, &meter->link);
    return meter;
}

static uint64_t hash_side_locked(const struct quotas *quotas, const struct quota_name *side,
                                 struct bytes text) {
    return side->form == QUOTA_ABSENT ? 0
                                      : XXH3_64bits_withSeed(text.data, text.size, quotas->seed);
}

struct quota_verdict quotas_charge(struct quotas *quotas, enum quota_kind kind,
                                   const char *principal, struct bytes client_id, size_t bytes) {
    struct quota_verdict verdict = {.burst_bytes = SIZE_MAX};
    if (!atomic_load_explicit(&quotas->has_any, memory_order_relaxed)) return verdict;
    struct bytes user = bytes_of(principal_name(principal));
    LOCK_SCOPE(&quotas->mutex);
    const struct quota *quota = quota_table_match(quotas->table, kind, user, client_id);
    if (quota == NULL) return verdict;

    struct meter_key key = {kind, hash_side_locked(quotas, &quota->entity.user, user),
                            hash_side_locked(quotas, &quota->entity.client_id, client_id)};
    int64_t now_us = clock_now_us(quotas->options.host->clock);
    struct meter *meter = need_meter_locked(quotas, key, now_us);
    meter->level_bytes = level_at(meter, now_us) + (double)bytes;
    meter->rate = quota->rates[kind];
    meter->updated_us = now_us;

    double burst_bytes = meter->rate * quotas->burst_seconds;
    double excess_ms = 1000 * (meter->level_bytes - burst_bytes) / meter->rate;
    verdict.burst_bytes = (size_t)fmin(burst_bytes, INT32_MAX);
    verdict.throttle_ms = (int32_t)fmin(fmax(ceil(excess_ms), 0), INT32_MAX);
    if (verdict.throttle_ms > 0 && bytes > 0) {
        quotas->throttled_totals[kind]++;
        quotas->throttle_ms_totals[kind] += (uint64_t)verdict.throttle_ms;
    }
    return verdict;
}

static const char *find_fault(const struct quota_change *change) {
    const struct quota_entity *entity = &change->entity;
    if (entity->user.form == QUOTA_ABSENT && entity->client_id.form == QUOTA_ABSENT) {
        return "a quota needs a user, a client id or both";
    }
    if (MAX(entity->user.text.size, entity->client_id.text.size) > QUOTA_NAME_BYTES_MAX) {
        return "a name is longer than 2048 bytes";
    }
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        double rate = change->edits[kind].rate;
        bool is_valid = rate >= 1 && rate <= 0x1p63 && rate == floor(rate);
        if (change->edits[kind].action == QUOTA_SET && !is_valid) {
            return "a rate must be a whole number of bytes a second, from 1 to 2^63";
        }
    }
    return NULL;
}

/* The quotas as the changes so far leave them: the table's, in its order, and then new ones. */
struct plan {
    struct quota_list all;
    size_t sorted_count;
};

static struct quota *find_planned(const struct plan *plan, const struct quota_entity *entity) {
    struct quota *found =
        quota_table_find((struct quota_list){plan->all.items, plan->sorted_count}, entity);
    for (size_t i = plan->sorted_count; found == NULL && i < plan->all.count; i++) {
        if (quota_entity_compare(&plan->all.items[i].entity, entity) != 0) continue;
        found = &plan->all.items[i];
    }
    return found;
}

/* True if the change alters a quota. */
static bool decide(struct plan *plan, struct quota_change *change) {
    change->message = find_fault(change);
    if (change->message != NULL) {
        change->error = KAFKA_INVALID_REQUEST;
        return false;
    }
    struct quota *known = find_planned(plan, &change->entity);
    struct quota quota = known != NULL ? *known : (struct quota){change->entity};
    bool is_changed = false;
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        double rate = quota.rates[kind];
        if (change->edits[kind].action == QUOTA_SET) rate = change->edits[kind].rate;
        if (change->edits[kind].action == QUOTA_REMOVE) rate = 0;
        is_changed |= rate != quota.rates[kind];
        change->rates[kind] = quota.rates[kind] = rate;
    }
    if (is_changed && known == NULL && plan->all.count >= QUOTA_COUNT_MAX) {
        change->error = KAFKA_POLICY_VIOLATION;
        change->message = "the broker has its limit of 100000 quotas";
        return false;
    }
    if (is_changed) *(known ?: &plan->all.items[plan->all.count++]) = quota;
    return is_changed;
}

static void describe_side(const char *side, const struct quota_name *name, struct writer *out) {
    if (name->form == QUOTA_DEFAULT) writer_format(out, " default %s", side);
    if (name->form == QUOTA_NAMED) writer_format(out, " %s %s", side, QUOTED(name->text));
}

static void record(const struct quota_changes *changes, const struct quota *quota) {
    AUTO(writer) detail = {0};
    writer_format(&detail, "quota of");
    describe_side("user", &quota->entity.user, &detail);
    describe_side("client id", &quota->entity.client_id, &detail);
    writer_format(&detail, ":%s", quota_is_empty(quota) ? " none" : "");
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        if (quota->rates[kind] == 0) continue;
        writer_format(&detail, " %s=%.0f", quota_kind_names[kind], quota->rates[kind]);
    }
    writer_u8(&detail, 0);
    audit_change(
        changes->quotas->options.audit, &changes->requester,
        (struct audit_event){ACL_CLUSTER, ACL_CLUSTER_NAME, .detail = (const char *)detail.data});
}

static bool store(struct quotas *quotas, struct quota_list changed, struct arena *scratch,
                  struct error *err) {
    struct catalog_write *writes = ARENA_ARRAY(scratch, struct catalog_write, changed.count);
    for (size_t i = 0; i < changed.count; i++) {
        const struct quota *quota = &changed.items[i];
        writes[i].kind = quota_is_empty(quota) ? CATALOG_DROP_RECORD : CATALOG_PUT_RECORD;
        writes[i].record = quota_record_encode(quota, scratch);
    }
    return catalog_commit(quotas->options.catalog, writes, changed.count, err);
}

static void apply(struct quota_changes *changes) {
    struct quotas *quotas = changes->quotas;
    AUTO(arena) scratch = {0};
    size_t count = quotas->table.count;
    struct plan plan = {{ARENA_ARRAY(&scratch, struct quota, count + changes->count), count},
                        count};
    mem_copy(plan.all.items, quotas->table.items, count * sizeof(struct quota));
    struct quota_list changed = {ARENA_ARRAY(&scratch, struct quota, changes->count)};
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE || !decide(&plan, change)) continue;
        changed.items[changed.count++] = (struct quota){
            change->entity, {change->rates[QUOTA_PRODUCE], change->rates[QUOTA_FETCH]}};
    }
    if (changed.count == 0 || changes->is_dry_run) return;
    struct error err;
    if (store(quotas, changed, &scratch, &err)) {
        publish(quotas, plan.all);
        ARRAY_EACH(quota, &changed) record(changes, quota);
        return;
    }
    logger_error("cannot change quotas: %s", err.text);
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        change->error = KAFKA_STORAGE_ERROR;
        change->message = catalog_failure_message(&err);
    }
}

static void use_turn(struct task *task) {
    struct quota_changes *changes = CONTAINER_OF(task, struct quota_changes, work);
    const struct quotas_options *options = &changes->quotas->options;
    apply(changes);
    catalog_end_turn(options->catalog);
    executor_post(options->host->executor, changes->done);
}

void quotas_change(struct quotas *quotas, struct quota_changes *changes) {
    changes->quotas = quotas;
    changes->work = (struct task){use_turn, TASK_ON_WORKER, .is_urgent = true};
    catalog_take_turn(quotas->options.catalog, &changes->turn, &changes->work);
}

void quotas_write_metrics(struct quotas *quotas, struct writer *page) {
    static const char *const kinds[QUOTA_KIND_COUNT] = {"produce", "fetch"};
    metrics_describe(page, "varve_throttled_requests_total", METRIC_COUNTER,
                     "Requests that took a client past its quota.");
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        metrics_sample(page, "varve_throttled_requests_total", METRIC_LABEL("kind", kinds[kind]),
                       (double)quotas->throttled_totals[kind]);
    }
    metrics_describe(page, "varve_throttle_seconds_total", METRIC_COUNTER,
                     "The waits that those requests were given.");
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        metrics_sample(page, "varve_throttle_seconds_total", METRIC_LABEL("kind", kinds[kind]),
                       (double)quotas->throttle_ms_totals[kind] / 1000);
    }
}
