#include "sim/etcd_store.h"

enum { REQUEST_BYTES_MAX = 1536 * 1024 };

struct stored_value {
    int64_t revision;
    struct bytes value; /* Null after a deletion. */
    int64_t lease_id;
};

struct stored_key {
    const char *name;
    ARRAY(struct stored_value) values;
};

struct stored_change {
    const char *key;
    struct stored_value value;
};

struct stored_lease {
    int64_t lease_s;
    int64_t end_ms; /* 0 once it has run out. */
};

static size_t find_index(const struct etcd_store *store, const char *name) {
    size_t low = 0;
    for (size_t high = store->keys.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(store->keys.items[middle]->name, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool is_in_range(const char *name, const char *key, const char *end) {
    return end == NULL ? strcmp(name, key) == 0 : strcmp(name, key) >= 0 && strcmp(name, end) < 0;
}

/* NULL past the end of the range. */
static struct stored_key *key_at(const struct etcd_store *store, size_t index, const char *key,
                                 const char *end) {
    bool is_there =
        index < store->keys.count && is_in_range(store->keys.items[index]->name, key, end);
    return is_there ? store->keys.items[index] : NULL;
}

/* NULL if it was absent then. */
static const struct stored_value *value_at(const struct stored_key *key, int64_t revision) {
    for (size_t i = key == NULL ? 0 : key->values.count; i-- > 0;) {
        const struct stored_value *each = &key->values.items[i];
        if (each->revision <= revision) return bytes_is_null(each->value) ? NULL : each;
    }
    return NULL;
}

static const struct stored_value *find_value(const struct etcd_store *store, const char *name) {
    return value_at(key_at(store, find_index(store, name), name, NULL), INT64_MAX);
}

bool etcd_store_has(const struct etcd_store *store, const char *key) {
    return find_value(store, key) != NULL;
}

/* The change belongs to the next revision, which end_revision then makes the store's. */
static void change(struct etcd_store *store, struct stored_key *key, struct bytes value,
                   int64_t lease_id) {
    struct stored_value next = {store->revision + 1, value, lease_id};
    *ARRAY_PUSH(&key->values) = next;
    *ARRAY_PUSH(&store->changes) = (struct stored_change){key->name, next};
}

static void end_revision(struct etcd_store *store) {
    if (store->changes.count == 0) return;
    store->revision = store->changes.items[store->changes.count - 1].value.revision;
}

static struct stored_lease *find_lease(struct etcd_store *store, int64_t id) {
    bool is_known = id > 0 && (size_t)id <= store->leases.count;
    return is_known && store->leases.items[id - 1].end_ms != 0 ? &store->leases.items[id - 1]
                                                               : NULL;
}

static void end_leases(struct etcd_store *store, int64_t until_ms) {
    for (int64_t id = 1; (size_t)id <= store->leases.count; id++) {
        struct stored_lease *lease = find_lease(store, id);
        if (lease == NULL || lease->end_ms > until_ms) continue;
        lease->end_ms = 0;
        ARRAY_EACH(key, &store->keys) {
            const struct stored_value *value = value_at(*key, INT64_MAX);
            if (value != NULL && value->lease_id == id) change(store, *key, (struct bytes){0}, 0);
        }
        end_revision(store);
    }
}

void etcd_store_advance(struct etcd_store *store, int64_t now_ms) {
    store->now_ms = now_ms;
    end_leases(store, now_ms);
}

void etcd_store_expire_leases(struct etcd_store *store) {
    end_leases(store, INT64_MAX);
}

static void renew(const struct etcd_store *store, struct stored_lease *lease) {
    lease->end_ms = store->now_ms + lease->lease_s * 1000;
}

void etcd_store_renew_leases(struct etcd_store *store) {
    ARRAY_EACH(lease, &store->leases) {
        if (lease->end_ms != 0) renew(store, lease);
    }
}

static bool is_below(struct bytes left, struct bytes right) {
    size_t size = MIN(left.size, right.size);
    int order = size == 0 ? 0 : memcmp(left.data, right.data, size);
    return order < 0 || (order == 0 && left.size < right.size);
}

static bool holds(const struct etcd_store *store, const struct etcd_condition *condition) {
    const struct stored_value *found = find_value(store, condition->key);
    switch (condition->test) {
    case ETCD_EXISTS: return found != NULL;
    case ETCD_IS_ABSENT: return found == NULL;
    case ETCD_EQUALS: return found != NULL && bytes_equal(found->value, condition->value);
    case ETCD_IS_BELOW: return found != NULL && is_below(found->value, condition->value);
    case ETCD_WAS_PUT_AT: return (found == NULL ? 0 : found->revision) == condition->revision;
    }
    return false;
}

static bool check_shape(struct etcd_operations operations, size_t *size_bytes, struct error *err) {
    if (operations.count > ETCD_OPERATION_COUNT_MAX)
        return error_set(err, ERR_INVALID, "too many operations");
    ARRAY_EACH(each, &operations) {
        *size_bytes += strlen(each->key) + each->value.size;
        if (each->action != ETCD_PUT) continue;
        ARRAY_EACH(other, &operations) {
            if (other == each || other->action == ETCD_GET) continue;
            if (is_in_range(each->key, other->key, other->action == ETCD_PUT ? NULL : other->end))
                return error_set(err, ERR_INVALID, "%s is written twice", each->key);
        }
    }
    return true;
}

static bool check_txn(const struct etcd_txn *txn, struct error *err) {
    size_t size_bytes = 0;
    if (txn->conditions.count > ETCD_OPERATION_COUNT_MAX)
        return error_set(err, ERR_INVALID, "too many conditions");
    return check_shape(txn->then, &size_bytes, err) &&
           check_shape(txn->otherwise, &size_bytes, err) &&
           (size_bytes < REQUEST_BYTES_MAX || error_set(err, ERR_INVALID, "it is too large"));
}

static bool check_leases(struct etcd_store *store, struct etcd_operations operations,
                         struct error *err) {
    ARRAY_EACH(each, &operations) {
        if (each->action == ETCD_PUT && each->lease_id != 0 && !find_lease(store, each->lease_id))
            return error_set(err, ERR_NOT_FOUND, "no such lease");
    }
    return true;
}

static bool check_revision(const struct etcd_store *store, int64_t revision, int64_t least,
                           struct error *err) {
    if (revision > store->revision) return error_set(err, ERR_UNAVAILABLE, "a future revision");
    return revision >= least || error_set(err, ERR_CONFLICT, "the revision has been compacted");
}

static bool check_reads(const struct etcd_store *store, struct etcd_operations operations,
                        struct error *err) {
    ARRAY_EACH(each, &operations) {
        if (each->action != ETCD_GET || each->revision == 0) continue;
        if (!check_revision(store, each->revision, store->compacted_revision, err)) return false;
    }
    return true;
}

static struct etcd_pair copy_pair(const char *key, const struct stored_value *value,
                                  struct arena *arena) {
    return (struct etcd_pair){arena_format(arena, "%s", key), arena_copy(arena, value->value),
                              value->revision};
}

static void get(const struct etcd_store *store, struct etcd_operation *operation,
                struct arena *arena) {
    size_t first = find_index(store, operation->key);
    size_t end = first;
    while (key_at(store, end, operation->key, operation->end) != NULL) end++;
    operation->pairs = (struct etcd_pairs){ARENA_ARRAY(arena, struct etcd_pair, end - first)};
    operation->has_more = false;
    for (size_t i = first; i < end; i++) {
        const struct stored_key *key = store->keys.items[i];
        const struct stored_value *value =
            value_at(key, operation->revision == 0 ? INT64_MAX : operation->revision);
        if (value == NULL) continue;
        operation->has_more =
            operation->limit > 0 && operation->pairs.count == (size_t)operation->limit;
        if (operation->has_more) return;
        operation->pairs.items[operation->pairs.count++] = copy_pair(key->name, value, arena);
    }
}

static void put(struct etcd_store *store, const struct etcd_operation *operation) {
    size_t index = find_index(store, operation->key);
    if (key_at(store, index, operation->key, NULL) == NULL) {
        struct stored_key *key = ARENA_NEW(&store->arena, struct stored_key);
        key->name = arena_format(&store->arena, "%s", operation->key);
        *ARRAY_INSERT(&store->keys, index) = key;
    }
    struct bytes value = bytes_is_null(operation->value) ? BYTES_LITERAL("") : operation->value;
    change(store, store->keys.items[index], arena_copy(&store->arena, value), operation->lease_id);
}

static void delete_range(struct etcd_store *store, const struct etcd_operation *operation) {
    struct stored_key *key = NULL;
    for (size_t i = find_index(store, operation->key);
         (key = key_at(store, i, operation->key, operation->end)) != NULL; i++) {
        if (value_at(key, INT64_MAX) != NULL) change(store, key, (struct bytes){0}, 0);
    }
}

static bool transact(struct etcd_store *store, struct etcd_request *request, struct error *err) {
    struct etcd_txn *txn = request->txn;
    bool all_hold = true;
    ARRAY_EACH(condition, &txn->conditions) all_hold &= holds(store, condition);
    struct etcd_operations chosen = all_hold ? txn->then : txn->otherwise;
    if (!check_txn(txn, err) || !check_leases(store, chosen, err) ||
        !check_reads(store, chosen, err)) {
        return false;
    }
    ARRAY_EACH(each, &chosen) {
        switch (each->action) {
        case ETCD_GET: get(store, each, request->arena); break;
        case ETCD_PUT: put(store, each); break;
        case ETCD_DELETE: delete_range(store, each); break;
        }
    }
    end_revision(store);
    txn->has_succeeded = all_hold;
    request->revision = store->revision;
    return true;
}

static bool watch(const struct etcd_store *store, struct etcd_request *request, struct error *err) {
    if (request->revision + 1 < store->compacted_revision)
        return error_set(err, ERR_CONFLICT, "the revision has been compacted");
    size_t first = store->changes.count;
    while (first > 0 && store->changes.items[first - 1].value.revision > request->revision) first--;
    request->events = (struct etcd_pairs){0};
    for (size_t i = first; i < store->changes.count; i++) {
        const struct stored_change *each = &store->changes.items[i];
        /* Most releases of etcd lose a deletion at the very revision that was compacted. */
        bool is_lost =
            each->value.revision == store->compacted_revision && bytes_is_null(each->value.value);
        if (is_lost || !is_in_range(each->key, request->key, request->end)) continue;
        if (request->events.count == 0)
            request->events.items =
                ARENA_ARRAY(request->arena, struct etcd_pair, store->changes.count - i);
        request->events.items[request->events.count++] =
            copy_pair(each->key, &each->value, request->arena);
    }
    return true;
}

static bool serve(struct etcd_store *store, struct etcd_request *request, struct error *err) {
    struct stored_lease *lease = NULL;
    switch (request->verb) {
    case ETCD_TXN: return transact(store, request, err);
    case ETCD_WATCH: return watch(store, request, err);
    case ETCD_GRANT:
        lease = ARRAY_PUSH(&store->leases);
        lease->lease_s = request->lease_s = MAX(request->lease_s, store->lease_s_min);
        request->lease_id = (int64_t)store->leases.count;
        renew(store, lease);
        return true;
    case ETCD_KEEP_ALIVE:
        lease = find_lease(store, request->lease_id);
        if (lease != NULL) renew(store, lease);
        return lease != NULL || error_set(err, ERR_NOT_FOUND, "the lease expired");
    case ETCD_COMPACT:
        if (!check_revision(store, request->revision, store->compacted_revision + 1, err))
            return false;
        store->compacted_revision = request->revision;
        return true;
    }
    return false;
}

void etcd_store_serve(struct etcd_store *store, struct etcd_request *request) {
    if (serve(store, request, &request->error)) request->error.code = ERR_NONE;
}

void etcd_store_init(struct etcd_store *store) {
    *store = (struct etcd_store){.lease_s_min = 2, .revision = 1};
}

void etcd_store_deinit(struct etcd_store *store) {
    ARRAY_EACH(key, &store->keys) ARRAY_DEINIT(&(*key)->values);
    ARRAY_DEINIT(&store->keys);
    ARRAY_DEINIT(&store->changes);
    ARRAY_DEINIT(&store->leases);
    arena_deinit(&store->arena);
}
