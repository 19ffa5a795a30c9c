#include "cluster/garbage.h"

#include "cluster/follower.h"
#include "cluster/founding.h"
#include "cluster/manifests.h"
#include "os/wait.h"
#include "store/stored_log.h"

#include <stdlib.h>

enum { PAGE_KEY_COUNT = 5000, PACKS_AT_ONCE = 16, COPY_PATIENCE_MS = 10000, POLL_US = 2000 };

struct search {
    struct keeper *keeper;
    struct session *session;
    struct garbage *found; /* At first, all that is listed. */
    struct nodes settled;
    struct object_names packs; /* That manifests name. */
    int64_t revision;
    struct arena arena;
};

static void search_cleanup(struct search *search) {
    ARRAY_DEINIT(&search->packs);
    arena_deinit(&search->arena);
}

void garbage_cleanup(struct garbage *garbage) {
    ARRAY_DEINIT(&garbage->blobs);
    ARRAY_DEINIT(&garbage->packs);
    ARRAY_DEINIT(&garbage->frames);
}

static void note_key(void *context, const char *key) {
    struct search *search = context;
    struct blob_object object = {0};
    struct object_name name;
    if (object_parse_key(search->session->facts.cluster_id, key, &object.blob_id,
                         &object.generation)) {
        *ARRAY_PUSH(&search->found->blobs) = object;
    } else if (object_name_parse(key, PACK_FOLDER, &name)) {
        *ARRAY_PUSH(&search->found->packs) = name;
    } else if (object_name_parse(key, FRAME_FOLDER, &name)) {
        *ARRAY_PUSH(&search->found->frames) = name;
    }
}

static bool list_all(struct search *search, struct error *err) {
    struct session *session = search->session;
    struct transfers from = {session->host, session->bucket};
    struct object_key blobs = object_folder(session->facts.cluster_id);
    return transfers_list(from, blobs.text, note_key, search, err) &&
           transfers_list(from, PACK_FOLDER, note_key, search, err) &&
           transfers_list(from, FRAME_FOLDER, note_key, search, err);
}

static bool settle_all(struct search *search, bool is_erasure, struct error *err) {
    search->settled = layout_nodes(&search->session->layout, &search->arena);
    size_t count = search->settled.count;
    struct peer_call *calls = ARENA_ARRAY(&search->arena, struct peer_call, count);
    struct peer_settling request = {is_erasure};
    for (size_t i = 0; i < count; i++) {
        calls[i] = (struct peer_call){PEER_SETTLE, search->settled.items[i].session, &request,
                                      ARENA_NEW(&search->arena, struct peer_numbers)};
    }
    return peers_call_all(search->keeper->lending->peers, calls, count, &search->arena, err);
}

/* A session that has joined since the listing has nothing in it, but is not told apart. */
static bool fix_revision(struct search *search, struct error *err) {
    AUTO(etcd_plan) plan = {0};
    AUTO(layout_content) content = {0};
    plan_get_sessions(&plan);
    if (!session_read(search->session, &plan, err) || !plan_read_sessions(&plan, &content, err)) {
        return false;
    }
    search->revision = plan.request.revision;
    struct nodes nodes = layout_content_nodes(&content, &search->arena);
    bool is_steady = nodes_find(nodes, search->session->number) != NULL;
    ARRAY_EACH(node, &nodes) {
        is_steady &=
            node->standing != STANDING_SEALED && nodes_find(search->settled, node->session) != NULL;
    }
    if (!is_steady) return error_set(err, ERR_UNAVAILABLE, "brokers have come or gone meanwhile");
    struct object_names *frames = &search->found->frames;
    size_t count = 0;
    ARRAY_EACH(frame, frames) {
        if (nodes_find(nodes, frame->session) == NULL) frames->items[count++] = *frame;
    }
    frames->count = count;
    return true;
}

/* A copy that was asked for before the revision may name what its log has dropped by then. */
static bool spare_own(struct search *search, struct error *err) {
    struct lending *lending = search->keeper->lending;
    struct clock *clock = search->session->host.clock;
    for (int64_t end_ms = clock_now_ms(clock) + COPY_PATIENCE_MS; lending->copying_count > 0;) {
        if (clock_now_ms(clock) >= end_ms) {
            return error_set(err, ERR_UNAVAILABLE, "logs are being copied");
        }
        clock_sleep_us(clock, POLL_US);
    }
    struct blob_objects *blobs = &search->found->blobs;
    size_t count = 0;
    ARRAY_EACH(object, blobs) {
        if (!blob_table_is_in_use(store_blobs(lending->store), object->blob_id)) {
            blobs->items[count++] = *object;
        }
    }
    blobs->count = count;
    return true;
}

static void spare_blobs(struct blob_objects *blobs, const struct blob_objects *kept) {
    size_t count = 0;
    ARRAY_EACH(object, blobs) {
        if (!blob_objects_include(kept, object->blob_id, object->generation)) {
            blobs->items[count++] = *object;
        }
    }
    blobs->count = count;
}

static bool read_manifest_keys(struct search *search, struct manifests *out, struct error *err) {
    struct session *session = search->session;
    AUTO(etcd_scan) scan = {session->host,  session->etcd,   KEY_MANIFEST, FOLDER_END(KEY_MANIFEST),
                            PAGE_KEY_COUNT, search->revision};
    while (etcd_scan_next(&scan, err)) {
        ARRAY_EACH(pair, &scan.page) {
            struct manifest *manifest = ARRAY_PUSH(out);
            if (!key_parse(pair->key, KEY_MANIFEST, &manifest->log_id) ||
                !object_name_parse((const char *)pair->value.data, "", &manifest->pack)) {
                return error_set(err, ERR_DAMAGED, "the key %s in etcd is damaged",
                                 QUOTED(bytes_of(pair->key)));
            }
            *ARRAY_PUSH(&search->packs) = manifest->pack;
        }
    }
    return !scan.has_failed;
}

/* A few packs at a time, so that it never has all manifests in memory. */
static bool spare_manifests(struct search *search, struct error *err) {
    AUTO(manifests) all = {0};
    if (!read_manifest_keys(search, &all, err)) return false;
    manifests_sort(&all);
    for (size_t next = 0; next < all.count;) {
        AUTO(manifests) some = {0};
        for (size_t pack_count = 0; next < all.count; next++) {
            pack_count += some.count == 0 || object_name_compare(&all.items[next].pack,
                                                                 &all.items[next - 1].pack) != 0;
            if (pack_count > PACKS_AT_ONCE) break;
            *ARRAY_PUSH(&some) = all.items[next];
        }
        struct blob_objects kept = {0};
        bool is_read = manifests_get(&some, search->session, err);
        ARRAY_EACH(manifest, &some) {
            is_read = is_read && image_list_objects(manifest->image, &kept, err);
        }
        blob_objects_sort(&kept);
        spare_blobs(&search->found->blobs, &kept);
        ARRAY_DEINIT(&kept);
        if (!is_read) return false;
    }
    struct object_names *named = &search->packs;
    if (named->count == 0) return true;
    qsort(named->items, named->count, sizeof *named->items, object_name_compare);
    size_t count = 0;
    ARRAY_EACH(pack, &search->found->packs) {
        if (bsearch(pack, named->items, named->count, sizeof *pack, object_name_compare) != NULL) {
            continue;
        }
        search->found->packs.items[count++] = *pack;
    }
    search->found->packs.count = count;
    return true;
}

static bool search_all(struct search *search, bool is_erasure, struct error *err) {
    struct keeper *keeper = search->keeper;
    if (!list_all(search, err) || !settle_all(search, is_erasure, err)) return false;
    /* The turn keeps a copy of its own from being published between these two steps. */
    wait_for_unit(&keeper->turn, search->session->host.clock);
    bool is_fixed = fix_revision(search, err) && spare_own(search, err);
    budget_release(&keeper->turn, 1);
    return is_fixed && spare_manifests(search, err);
}

bool garbage_find(struct keeper *keeper, const struct blob_objects *kept, bool is_erasure,
                  struct garbage *out, struct error *err) {
    AUTO(search) search = {keeper, keeper->session, out};
    if (!search_all(&search, is_erasure, err) || keeper->session->is_lost) {
        garbage_cleanup(out);
        if (keeper->session->is_lost) error_fill(err, ERR_STOPPING, "the broker is stopping");
        return false;
    }
    spare_blobs(&out->blobs, kept);
    return true;
}

bool garbage_delete(struct garbage *garbage, struct session *session, uint64_t *count,
                    struct error *err) {
    AUTO(arena) arena = {0};
    struct bucket_keys keys = {ARENA_ARRAY(
        &arena, const char *, garbage->blobs.count + garbage->packs.count + garbage->frames.count)};
    ARRAY_EACH(object, &garbage->blobs) {
        struct object_key key =
            object_key(session->facts.cluster_id, object->blob_id, object->generation);
        keys.items[keys.count++] = arena_format(&arena, "%s", key.text);
    }
    ARRAY_EACH(name, &garbage->packs) {
        keys.items[keys.count++] = arena_format(&arena, "%s", OBJECT_NAME(PACK_FOLDER, *name));
    }
    ARRAY_EACH(name, &garbage->frames) {
        keys.items[keys.count++] = arena_format(&arena, "%s", OBJECT_NAME(FRAME_FOLDER, *name));
    }
    if (keys.count > 0 &&
        (!founding_check_claim(session, err) ||
         !transfers_delete((struct transfers){session->host, session->bucket}, keys, err))) {
        return false;
    }
    *count += keys.count;
    garbage_cleanup(garbage);
    return true;
}
