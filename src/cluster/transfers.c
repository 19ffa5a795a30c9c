#include "cluster/transfers.h"

#include "blob/object_source.h"
#include "bucket/memory_source.h"
#include "os/wait.h"

#include <stdlib.h>

enum {
    WINDOW_COUNT = 32,
    FIRST_PIECE_BYTES = 128 * KIB, /* The size of an object is not known ahead. */
    PIECE_BYTES = 8 * MIB,
};

struct slot {
    struct bucket_request request;
    struct wait wait;
    bool is_open;
    struct object_source source;
    struct object_key key;
};

static void begin(struct transfers transfers, struct slot *slot, struct bucket_request request) {
    slot->request = request;
    slot->request.done = wait_task(&slot->wait);
    slot->is_open = true;
    bucket_submit(transfers.bucket, &slot->request);
}

static bool await(struct transfers transfers, struct slot *slot, struct error *err) {
    wait_for(&slot->wait, transfers.host.clock);
    slot->is_open = false;
    if (slot->request.error.code != ERR_NONE) *err = slot->request.error;
    return slot->request.error.code == ERR_NONE;
}

static bool run(struct transfers transfers, struct slot *slot, struct bucket_request request,
                struct error *err) {
    begin(transfers, slot, request);
    return await(transfers, slot, err);
}

bool transfers_put(struct transfers to, const char *key, struct bytes content, struct error *err) {
    struct memory_source memory = memory_source_of(content);
    return run(to, &(struct slot){0},
               (struct bucket_request){BUCKET_PUT, key, .put.source = &memory.source}, err);
}

void downloads_add(struct downloads *downloads, const char *key) {
    ARRAY_PUSH(downloads)->key = arena_format(&downloads->arena, "%s", key);
}

void downloads_cleanup(struct downloads *downloads) {
    ARRAY_EACH(each, downloads) writer_deinit(&each->content);
    ARRAY_DEINIT(downloads);
    arena_deinit(&downloads->arena);
}

static struct bucket_request next_piece(struct download *download, size_t size) {
    size_t pos = download->content.size;
    return (struct bucket_request){BUCKET_GET, download->key,
                                   .get = {pos, size, writer_extend(&download->content, size)}};
}

static bool finish_download(struct transfers from, struct slot *slot, struct download *download,
                            struct error *err) {
    for (bool is_read = await(from, slot, err); is_read;) {
        size_t unused_bytes = slot->request.get.size - slot->request.get.read_bytes;
        download->content.size -= unused_bytes;
        if (unused_bytes > 0) return true;
        is_read = run(from, slot, next_piece(download, PIECE_BYTES), err);
    }
    if (err->code == ERR_NOT_FOUND) err->code = ERR_DAMAGED;
    return false;
}

bool transfers_get(struct transfers from, struct downloads *downloads, struct error *err) {
    AUTO_FREE struct slot *slots = mem_alloc_array(WINDOW_COUNT, sizeof *slots);
    bool has_worked = true;
    for (size_t i = 0; i < downloads->count + WINDOW_COUNT; i++) {
        struct slot *slot = &slots[i % WINDOW_COUNT];
        if (slot->is_open) {
            has_worked &= finish_download(from, slot, &downloads->items[i - WINDOW_COUNT], err);
        }
        if (!has_worked || i >= downloads->count) continue;
        begin(from, slot, next_piece(&downloads->items[i], FIRST_PIECE_BYTES));
    }
    return has_worked;
}

bool transfers_list(struct transfers from, const char *folder,
                    void (*visit)(void *context, const char *key), void *context,
                    struct error *err) {
    AUTO_FREE char *after = NULL;
    for (;;) {
        AUTO(arena) arena = {0};
        struct bucket_keys keys = {0};
        struct slot slot = {0};
        bool is_listed =
            run(from, &slot,
                (struct bucket_request){BUCKET_LIST, folder, .list = {after, &arena, &keys}}, err);
        ARRAY_EACH(key, &keys) visit(context, *key);
        if (keys.count > 0) {
            mem_free(after);
            after = mem_strdup(keys.items[keys.count - 1]);
        }
        ARRAY_DEINIT(&keys);
        if (!is_listed || !slot.request.list.has_more) return is_listed;
    }
}

bool transfers_delete(struct transfers from, struct bucket_keys keys, struct error *err) {
    for (size_t done = 0; done < keys.count; done += BUCKET_PAGE_KEYS_MAX) {
        struct bucket_keys page = {keys.items + done, MIN(keys.count - done, BUCKET_PAGE_KEYS_MAX)};
        if (!run(from, &(struct slot){0}, (struct bucket_request){BUCKET_DELETE, .delete = {&page}},
                 err)) {
            return false;
        }
    }
    return true;
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = (*(struct blob *const *)left)->handle.id;
    uint64_t b = (*(struct blob *const *)right)->handle.id;
    return (a > b) - (a < b);
}

void blob_list_sort(struct blob_list *list) {
    if (list->count > 1) qsort(list->items, list->count, ARRAY_ITEM_BYTES(list), compare_ids);
    size_t count = 0;
    ARRAY_EACH(blob, list) {
        if (count == 0 || list->items[count - 1] != *blob) list->items[count++] = *blob;
    }
    list->count = count;
}

/* Its object may exist already, so a blob without its data must never take that name. */
static bool open_source(struct slot *slot, struct blob *blob, uint64_t generation,
                        struct error *err) {
    bool is_here = !blob_is_evicted(blob);
    if (is_here && !object_source_init(&slot->source, blob, generation, err)) return false;
    return (is_here && slot->source.object.data_bytes > 0) ||
           error_set(err, ERR_DAMAGED, "blob %016" PRIx64 " has no data on this disk",
                     blob->handle.id);
}

bool transfers_upload(struct transfers to, struct blob_table *table, struct uuid cluster_id,
                      uint64_t generation, struct blob_list blobs, struct error *err) {
    AUTO_FREE struct slot *slots = mem_alloc_array(WINDOW_COUNT, sizeof *slots);
    bool has_worked = true;
    for (size_t i = 0; i < blobs.count + WINDOW_COUNT; i++) {
        struct slot *slot = &slots[i % WINDOW_COUNT];
        if (slot->is_open && await(to, slot, err)) {
            blob_table_note_upload(table, slot->source.blob, &slot->source.object);
        } else if (slot->request.error.code != ERR_NONE) {
            has_worked = false;
        }
        if (!has_worked || i >= blobs.count || blob_is_uploaded(blobs.items[i])) continue;
        has_worked = open_source(slot, blobs.items[i], generation, err);
        if (!has_worked) continue;
        slot->key = object_key(cluster_id, blobs.items[i]->handle.id, generation);
        begin(to, slot,
              (struct bucket_request){BUCKET_PUT, slot->key.text,
                                      .put.source = &slot->source.source});
    }
    return has_worked;
}
