#include "auth/authorizer.h"

#include "auth/acl_record.h"
#include "auth/acl_table.h"
#include "auth/audit.h"
#include "auth/users.h"
#include "base/metrics.h"

#include <xxhash.h>

/* Beyond each ACL once. Many wide filters would otherwise make a huge answer. */
enum { EXTRA_MATCH_COUNT_MAX = 100000 };

struct authorizer {
    struct authorizer_options options;
    ARRAY(struct bytes) super_users; /* Borrowed from the settings. */
    struct mutex mutex;              /* RANK_LEAF. Guards the fields below. */
    struct acl_table *table;         /* Replaced only within the catalog's turn. */
    uint64_t version;
};

static void read_super_users(struct authorizer *authorizer) {
    const char *rest = authorizer->options.settings->super_users ?: "";
    while (*rest != 0) {
        size_t size = strcspn(rest, ";");
        *ARRAY_PUSH(&authorizer->super_users) = setting_trim(bytes_at(rest, size));
        rest += size + (rest[size] != 0);
    }
}

static bool load_table(struct catalog *catalog, struct acl_table **out, struct error *err) {
    AUTO(arena) arena = {0};
    struct catalog_records records;
    if (!catalog_load_records(catalog, ACL_RECORD_KIND, &arena, &records, err)) return false;
    struct acls acls = {ARENA_ARRAY(&arena, struct acl, records.count)};
    ARRAY_EACH(record, &records) {
        if (!acl_record_decode(record, &acls.items[acls.count++], err)) {
            return error_wrap(err, "%s: an ACL", catalog->location);
        }
    }
    *out = acl_table_new(acls);
    return true;
}

/* Takes `table`. */
static void set_table(struct authorizer *authorizer, struct acl_table *table) {
    AUTO(acl_table) *retired = NULL;
    LOCK_SCOPE(&authorizer->mutex);
    retired = authorizer->table;
    authorizer->table = table;
    authorizer->version++;
}

bool authorizer_reload(struct authorizer *authorizer, struct error *err) {
    struct acl_table *table = NULL;
    if (!load_table(authorizer->options.catalog, &table, err)) return false;
    set_table(authorizer, table);
    return true;
}

bool authorizer_open(const struct authorizer_options *options, struct authorizer **out,
                     struct error *err) {
    struct acl_table *table = NULL;
    if (!load_table(options->catalog, &table, err)) return false;
    struct authorizer *authorizer = MEM_NEW(struct authorizer);
    authorizer->options = *options;
    authorizer->table = table;
    mutex_init(&authorizer->mutex, RANK_LEAF);
    read_super_users(authorizer);
    *out = authorizer;
    return true;
}

void authorizer_close(struct authorizer *authorizer) {
    if (authorizer == NULL) return;
    acl_table_unref(authorizer->table);
    ARRAY_DEINIT(&authorizer->super_users);
    mutex_deinit(&authorizer->mutex);
    mem_free(authorizer);
}

static struct acl_table *current_table(struct authorizer *authorizer) {
    LOCK_SCOPE(&authorizer->mutex);
    return acl_table_ref(authorizer->table);
}

void authorizer_write_metrics(struct authorizer *authorizer, struct writer *page) {
    AUTO(acl_table) *table = current_table(authorizer);
    metrics_gauge(page, "varve_acls", "ACLs.", (double)acl_table_all(table).count);
}

static bool is_super(const struct authorizer *authorizer, const char *principal) {
    struct bytes text = bytes_of(principal);
    ARRAY_EACH(user, &authorizer->super_users) {
        if (bytes_equal(*user, text)) return true;
    }
    struct users *users = authorizer->options.users;
    return users != NULL && users_is_super(users, principal);
}

struct rights rights_of(struct authorizer *authorizer, const struct requester *requester) {
    struct rights rights = {*requester, authorizer};
    if (authorizer == NULL || is_super(authorizer, requester->principal)) return rights;
    LOCK_SCOPE(&authorizer->mutex);
    rights.table = acl_table_ref(authorizer->table);
    rights.version = authorizer->version;
    return rights;
}

void rights_cleanup(struct rights *rights) {
    acl_table_unref(TAKE(rights->table));
    rights->authorizer = NULL;
}

static struct acl_question question_of(const struct rights *rights, enum acl_operation operation,
                                       enum acl_resource resource) {
    CHECK(operation > ACL_ALL && resource >= ACL_TOPIC && resource <= ACL_USER);
    return (struct acl_question){bytes_of(rights->requester.principal), rights->requester.host,
                                 operation, resource};
}

bool rights_allow(const struct rights *rights, enum acl_operation operation,
                  enum acl_resource resource, struct bytes name) {
    if (rights_are_total(rights)) return true;
    struct acl_question question = question_of(rights, operation, resource);
    enum acl_verdict verdict = acl_table_judge(rights->table, &question, name);
    return verdict == ACL_GRANTED || (verdict == ACL_UNGOVERNED &&
                                      rights->authorizer->options.settings->is_open_without_acls);
}

bool rights_require(const struct rights *rights, enum acl_operation operation,
                    enum acl_resource resource, struct bytes name) {
    if (rights_allow(rights, operation, resource, name)) return true;
    audit_denial(rights->authorizer->options.audit, &rights->requester,
                 (struct audit_event){resource, name, operation});
    return false;
}

bool rights_allow_some(const struct rights *rights, enum acl_operation operation,
                       enum acl_resource resource) {
    /* No ACL can name the empty name, so it stands for those that have none of their own. */
    if (rights_allow(rights, operation, resource, BYTES_LITERAL(""))) return true;
    struct acl_question question = question_of(rights, operation, resource);
    return acl_table_grants_some(rights->table, &question);
}

int32_t rights_operations(const struct rights *rights, enum acl_resource resource,
                          struct bytes name) {
    enum { COMMON = 1 << ACL_DESCRIBE | 1 << ACL_DESCRIBE_CONFIGS | 1 << ACL_ALTER_CONFIGS };
    static const int32_t known[ACL_USER + 1] = {
        [ACL_TOPIC] = COMMON | 1 << ACL_READ | 1 << ACL_WRITE | 1 << ACL_CREATE | 1 << ACL_DELETE |
                      1 << ACL_ALTER,
        [ACL_GROUP] = COMMON | 1 << ACL_READ | 1 << ACL_DELETE,
        [ACL_CLUSTER] = COMMON | 1 << ACL_CREATE | 1 << ACL_ALTER | 1 << ACL_CLUSTER_ACTION |
                        1 << ACL_IDEMPOTENT_WRITE,
        [ACL_TRANSACTIONAL_ID] = 1 << ACL_DESCRIBE | 1 << ACL_WRITE | 1 << ACL_TWO_PHASE_COMMIT,
    };
    int32_t allowed = 0;
    for (enum acl_operation operation = ACL_READ; operation <= ACL_TWO_PHASE_COMMIT; operation++) {
        int32_t bit = known[resource] & (1 << operation);
        if (bit != 0 && rights_allow(rights, operation, resource, name)) allowed |= bit;
    }
    return allowed;
}

uint64_t rights_stamp(const struct rights *rights) {
    if (rights_are_total(rights)) return 0;
    const struct requester *requester = &rights->requester;
    uint64_t stamp =
        XXH3_64bits_withSeed(requester->principal, strlen(requester->principal), rights->version);
    if (acl_table_names_hosts(rights->table)) {
        stamp = XXH3_64bits_withSeed(requester->host, strlen(requester->host), stamp);
    }
    return stamp | 1;
}

static struct acls copy_matches(const struct acl_table *table, const struct acl *filter,
                                struct arena *arena) {
    struct acls candidates = acl_table_narrow(table, filter);
    size_t count = 0;
    ARRAY_EACH(acl, &candidates) count += acl_passes(acl, filter);
    struct acls copies = {ARENA_ARRAY(arena, struct acl, count)};
    ARRAY_EACH(acl, &candidates) {
        if (copies.count == count) break;
        if (!acl_passes(acl, filter)) continue;
        struct acl *copy = &copies.items[copies.count++];
        *copy = *acl;
        copy->name = arena_copy(arena, acl->name);
        copy->principal = arena_copy(arena, acl->principal);
        copy->host = arena_copy(arena, acl->host);
    }
    return copies;
}

struct acls authorizer_list(struct authorizer *authorizer, const struct acl *filter,
                            struct arena *arena) {
    AUTO(acl_table) *table = current_table(authorizer);
    return copy_matches(table, filter, arena);
}

static void refuse(struct acl_changes *changes, struct acl_change *change, enum kafka_error code,
                   const char *message) {
    change->error = code;
    change->message = arena_format(changes->arena, "%s", message);
    change->removed = (struct acls){0};
}

/* Both plans give the ACLs that are to be added or removed, maybe with repeats. */
static struct acls plan_additions(struct acl_changes *changes, const struct acl_table *table,
                                  struct arena *scratch) {
    size_t count_max = (size_t)changes->authorizer->options.settings->acl_count_max;
    struct acls added = {ARENA_ARRAY(scratch, struct acl, changes->count)};
    ARRAY_EACH(change, changes) {
        struct error err;
        if (!acl_check(&change->acl, &err)) {
            refuse(changes, change, KAFKA_INVALID_REQUEST, err.text);
        } else if (acl_table_has(table, &change->acl)) {
            continue;
        } else if (acl_table_all(table).count + added.count >= count_max) {
            refuse(changes, change, KAFKA_POLICY_VIOLATION, "the broker has max.acls ACLs");
        } else {
            added.items[added.count++] = change->acl;
        }
    }
    return added;
}

static struct acls plan_removals(struct acl_changes *changes, const struct acl_table *table,
                                 struct arena *scratch) {
    size_t count = 0;
    ARRAY_EACH(change, changes) {
        struct error err;
        if (!acl_check_filter(&change->acl, &err)) {
            refuse(changes, change, KAFKA_INVALID_REQUEST, err.text);
        } else if (count > acl_table_all(table).count + EXTRA_MATCH_COUNT_MAX) {
            refuse(changes, change, KAFKA_POLICY_VIOLATION,
                   "the filters before this one match the same ACLs too many times");
        } else {
            change->removed = copy_matches(table, &change->acl, changes->arena);
            count += change->removed.count;
        }
    }
    struct acls removed = {ARENA_ARRAY(scratch, struct acl, count)};
    ARRAY_EACH(change, changes) {
        ARRAY_EACH(acl, &change->removed) removed.items[removed.count++] = *acl;
    }
    return removed;
}

static bool store(const struct acl_changes *changes, struct acls changed, struct arena *scratch,
                  struct error *err) {
    struct catalog_write *writes = ARENA_ARRAY(scratch, struct catalog_write, changed.count);
    for (size_t i = 0; i < changed.count; i++) {
        writes[i].kind = changes->kind == ACLS_ADD ? CATALOG_PUT_RECORD : CATALOG_DROP_RECORD;
        writes[i].record = acl_record_encode(&changed.items[i], scratch);
    }
    return catalog_commit(changes->authorizer->options.catalog, writes, changed.count, err);
}

static void publish(const struct acl_changes *changes, const struct acl_table *before,
                    const struct acl_table *changed, struct arena *scratch) {
    struct acls old = acl_table_all(before);
    struct acls added = changes->kind == ACLS_ADD ? acl_table_all(changed) : (struct acls){0};
    struct acls all = {ARENA_ARRAY(scratch, struct acl, old.count + added.count)};
    ARRAY_EACH(acl, &old) {
        if (!acl_table_has(changed, acl)) all.items[all.count++] = *acl;
    }
    ARRAY_EACH(acl, &added) all.items[all.count++] = *acl;
    set_table(changes->authorizer, acl_table_new(all));
}

static void record(const struct acl_changes *changes, const struct acl *acl) {
    AUTO_FREE char *detail = mem_format(
        "%s ACL: %s %s to %s from %s, %s", changes->kind == ACLS_ADD ? "added" : "removed",
        acl_permission_names[acl->permission], acl_operation_names[acl->operation],
        QUOTED(acl->principal), QUOTED(acl->host), acl_pattern_names[acl->pattern]);
    audit_change(changes->authorizer->options.audit, &changes->requester,
                 (struct audit_event){acl->resource, acl->name, .detail = detail});
}

static void apply(struct acl_changes *changes) {
    AUTO(arena) scratch = {0};
    AUTO(acl_table) *before = current_table(changes->authorizer);
    struct acls planned = changes->kind == ACLS_ADD ? plan_additions(changes, before, &scratch)
                                                    : plan_removals(changes, before, &scratch);
    if (planned.count == 0 || changes->is_dry_run) return;
    AUTO(acl_table) *changed = acl_table_new(planned);
    struct acls distinct = acl_table_all(changed);
    struct error err;
    if (store(changes, distinct, &scratch, &err)) {
        publish(changes, before, changed, &scratch);
        ARRAY_EACH(acl, &distinct) record(changes, acl);
        return;
    }
    logger_error("cannot change ACLs: %s", err.text);
    ARRAY_EACH(change, changes) {
        if (change->error != KAFKA_NONE) continue;
        refuse(changes, change, KAFKA_STORAGE_ERROR, catalog_failure_message(&err));
    }
}

static void use_turn(struct task *task) {
    struct acl_changes *changes = CONTAINER_OF(task, struct acl_changes, work);
    struct catalog *catalog = changes->authorizer->options.catalog;
    apply(changes);
    catalog_end_turn(catalog);
    executor_post(catalog->turns.executor, changes->done);
}

void authorizer_change(struct authorizer *authorizer, struct acl_changes *changes) {
    changes->authorizer = authorizer;
    changes->work = (struct task){use_turn, TASK_ON_WORKER, .is_urgent = true};
    catalog_take_turn(authorizer->options.catalog, &changes->turn, &changes->work);
}
