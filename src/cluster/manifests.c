#include "cluster/manifests.h"

#include <stdlib.h>

enum {
    PACK_BYTES = 2 * MIB, /* Whoever needs one manifest gets its whole pack. */
    TXN_LOG_COUNT = (ETCD_OPERATION_COUNT_MAX - 4) / 2,
    PACKS_AT_ONCE = 32,
};

void manifests_cleanup(struct manifests *manifests) {
    ARRAY_DEINIT(manifests);
    arena_deinit(&manifests->arena);
}

bool manifests_put(struct manifests *manifests, struct session *session, uint32_t writer,
                   struct bucket *bucket, struct error *err) {
    for (size_t next = 0; next < manifests->count;) {
        struct object_name name = {writer, ++session->pack_count};
        AUTO(pack) pack = {0};
        for (size_t size = 0; next < manifests->count && size < PACK_BYTES; next++) {
            struct manifest *manifest = &manifests->items[next];
            if (bytes_is_null(manifest->image)) continue;
            *ARRAY_PUSH(&pack) = (struct packed_image){manifest->log_id, manifest->image};
            manifest->pack = name;
            size += manifest->image.size;
        }
        AUTO(writer) content = {0};
        pack_encode(&pack, &content);
        if (pack.count > 0 &&
            !transfers_put((struct transfers){session->host, bucket},
                           OBJECT_NAME(PACK_FOLDER, name), writer_result(&content), err)) {
            return false;
        }
    }
    return true;
}

static bool changes_owner(const struct manifest *manifest) {
    return manifest->is_new || manifest->next.session != manifest->owner.session ||
           manifest->next.epoch != manifest->owner.epoch;
}

void plan_put_manifest(struct etcd_plan *plan, const struct manifest *manifest) {
    if (manifest->pack.session != 0) {
        plan_put(plan, LOG_KEY(KEY_MANIFEST, manifest->log_id),
                 bytes_of(OBJECT_NAME("", manifest->pack)));
    }
    if (changes_owner(manifest)) {
        plan_put(plan, LOG_KEY(KEY_OWNER, manifest->log_id), OWNER_TEXT(manifest->next));
    }
}

/* Keeps in `last` the latest commit that has changed an owner. */
static bool commit_some(const struct manifest *items, size_t count, struct session *session,
                        struct etcd_plan *last, struct error *err) {
    AUTO(etcd_plan) plan = {0};
    bool is_watched = false;
    for (const struct manifest *each = items; each < items + count; each++) {
        if (!each->is_new) {
            plan_require(&plan, ETCD_EQUALS, LOG_KEY(KEY_OWNER, each->log_id),
                         OWNER_TEXT(each->owner));
        }
        plan_put_manifest(&plan, each);
        is_watched |= changes_owner(each);
    }
    if (!session_commit(session, &plan, err)) return false;
    if (is_watched) last->request.revision = plan.request.revision;
    return true;
}

bool manifests_commit(const struct manifests *manifests, struct session *session,
                      struct error *err) {
    struct etcd_plan last = {0};
    for (size_t done = 0; done < manifests->count; done += TXN_LOG_COUNT) {
        const struct manifest *items = manifests->items + done;
        size_t count = MIN(manifests->count - done, TXN_LOG_COUNT);
        if (commit_some(items, count, session, &last, err)) continue;
        for (size_t i = 0; i < count && err->code == ERR_CONFLICT; i++) {
            if (commit_some(items + i, 1, session, &last, err)) err->code = ERR_CONFLICT;
        }
        if (err->code != ERR_CONFLICT) return false;
    }
    session_catch_up(session, &last);
    return true;
}

static bool read_location(const struct etcd_operation got[2], struct manifest *out,
                          struct error *err) {
    const char *owner = operation_text(&got[0]);
    const char *pack = operation_text(&got[1]);
    out->owner = (struct owner){0};
    out->pack = (struct object_name){0};
    return ((owner == NULL || owner_parse(owner, &out->owner)) &&
            (pack == NULL || object_name_parse(pack, "", &out->pack))) ||
           error_set(err, ERR_DAMAGED, "the keys of log %" PRIx64 " in etcd are damaged",
                     out->log_id);
}

bool manifests_locate(struct manifests *manifests, struct session *session, struct error *err) {
    for (size_t done = 0; done < manifests->count; done += TXN_LOG_COUNT) {
        struct manifest *items = manifests->items + done;
        size_t count = MIN(manifests->count - done, TXN_LOG_COUNT);
        AUTO(etcd_plan) plan = {0};
        for (size_t i = 0; i < count; i++) {
            plan_get(&plan, LOG_KEY(KEY_OWNER, items[i].log_id));
            plan_get(&plan, LOG_KEY(KEY_MANIFEST, items[i].log_id));
        }
        if (!session_read(session, &plan, err)) return false;
        for (size_t i = 0; i < count; i++) {
            if (!read_location(&plan.then.items[2 * i], &items[i], err)) return false;
        }
    }
    return true;
}

static int compare_packs(const void *left, const void *right) {
    const struct manifest *a = left;
    const struct manifest *b = right;
    return object_name_compare(&a->pack, &b->pack);
}

void manifests_sort(struct manifests *manifests) {
    if (manifests->count > 1) {
        qsort(manifests->items, manifests->count, sizeof *manifests->items, compare_packs);
    }
}

/* How many from `first` on are in one pack. */
static size_t count_run(const struct manifests *manifests, size_t first) {
    size_t end = first + 1;
    while (end < manifests->count &&
           compare_packs(&manifests->items[end], &manifests->items[first]) == 0) {
        end++;
    }
    return end - first;
}

static bool unpack(struct manifests *manifests, size_t first, struct download *download,
                   struct error *err) {
    AUTO(pack) pack = {0};
    if (!pack_decode(writer_result(&download->content), &pack, err)) return false;
    size_t end = first + count_run(manifests, first);
    for (struct manifest *each = manifests->items + first; each < manifests->items + end; each++) {
        each->image = arena_copy(&manifests->arena, pack_find(&pack, each->log_id));
        if (bytes_is_null(each->image)) {
            return error_set(err, ERR_DAMAGED, "it lacks log %" PRIx64, each->log_id);
        }
    }
    return true;
}

bool manifests_get(struct manifests *manifests, struct session *session, struct error *err) {
    if (manifests->count == 0) return true;
    manifests_sort(manifests);
    size_t next = manifests->items[0].pack.session == 0 ? count_run(manifests, 0) : 0;
    while (next < manifests->count) {
        AUTO(downloads) downloads = {0};
        for (size_t i = next; i < manifests->count && downloads.count < PACKS_AT_ONCE;
             i += count_run(manifests, i)) {
            downloads_add(&downloads, OBJECT_NAME(PACK_FOLDER, manifests->items[i].pack));
        }
        if (!transfers_get((struct transfers){session->host, session->urgent_bucket}, &downloads,
                           err)) {
            return false;
        }
        ARRAY_EACH(download, &downloads) {
            if (!unpack(manifests, next, download, err)) {
                return error_wrap(err, "%s/%s", session->bucket->url, download->key);
            }
            next += count_run(manifests, next);
        }
    }
    return true;
}

bool manifest_decode(const struct manifest *manifest, struct blob_table *table,
                     struct log_state *out, struct error *err) {
    if (bytes_is_null(manifest->image)) {
        log_state_init(out, manifest->log_id, manifest->owner.epoch);
        return true;
    }
    AUTO(log_state) state = {0};
    if (!image_decode(manifest->image, table, &state, err)) {
        return error_wrap(err, "log %" PRIx64 " in %s", manifest->log_id,
                          OBJECT_NAME(PACK_FOLDER, manifest->pack));
    }
    if (state.id != manifest->log_id || log_state_epoch(&state) > manifest->owner.epoch) {
        return error_set(err, ERR_DAMAGED, "the manifest of log %" PRIx64 " does not fit its owner",
                         manifest->log_id);
    }
    *out = TAKE(state);
    return true;
}
