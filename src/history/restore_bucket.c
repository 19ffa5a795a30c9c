#include "history/restore_bucket.h"

#include "blob/spool.h"
#include "bucket/memory_source.h"

enum {
    POLL_US = 250,
    ROOT_PIECE_BYTES = 4 * 1024 * 1024,
    PIECE_BLOCK_COUNT = 128,
    PIECE_COUNT_MAX = 16, /* Downloaded at once. */
};

struct exchange {
    struct bucket_request request;
    struct task done;
    atomic_bool has_ended;
};

static void note_end(struct task *task) {
    CONTAINER_OF(task, struct exchange, done)->has_ended = true;
}

static void begin(const struct restore_bucket *bucket, struct exchange *exchange) {
    exchange->done = task_on(0, note_end);
    exchange->request.done = &exchange->done;
    bucket_submit(bucket->bucket, &exchange->request);
}

static bool await(const struct restore_bucket *bucket, struct exchange *exchange,
                  struct error *err) {
    while (!exchange->has_ended) clock_sleep_us(bucket->host.clock, POLL_US);
    if (exchange->request.error.code == ERR_NONE) return true;
    *err = exchange->request.error;
    return error_wrap(err, "bucket %s", bucket->bucket->url);
}

static void note_key(const char *key, struct restore_listing *out) {
    struct claim claim;
    uint64_t generation = 0;
    if (claim_parse_key(key, &claim)) {
        out->has_claims = true;
        if (!generation_begins_era(claim.generation)) generation = claim.generation;
    } else if (point_parse_key(key, &generation)) {
        out->point_generation = MAX(out->point_generation, generation);
    } else {
        return;
    }
    out->served_era = MAX(out->served_era, generation_era(generation));
}

static bool list_folder(const struct restore_bucket *from, const char *folder,
                        struct restore_listing *out, struct error *err) {
    AUTO(arena) arena = {0};
    for (const char *after = NULL;;) {
        struct bucket_keys keys = {0};
        struct exchange exchange = {
            {.verb = BUCKET_LIST, .key = folder, .list = {after, &arena, &keys}}};
        begin(from, &exchange);
        bool is_listed = await(from, &exchange, err);
        ARRAY_EACH(key, &keys) {
            note_key(*key, out);
            after = *key;
        }
        ARRAY_DEINIT(&keys);
        if (!is_listed || !exchange.request.list.has_more) return is_listed;
    }
}

bool restore_bucket_list(const struct restore_bucket *from, struct restore_listing *out,
                         struct error *err) {
    *out = (struct restore_listing){0};
    return list_folder(from, CLAIM_FOLDER, out, err) && list_folder(from, POINT_FOLDER, out, err);
}

bool restore_bucket_get(const struct restore_bucket *from, const char *key, struct writer *out,
                        struct error *err) {
    writer_clear(out);
    for (;;) {
        size_t pos = out->size;
        struct exchange exchange = {
            {.verb = BUCKET_GET,
             .key = key,
             .get = {pos, ROOT_PIECE_BYTES, writer_extend(out, ROOT_PIECE_BYTES)}}};
        begin(from, &exchange);
        if (!await(from, &exchange, err)) return false;
        out->size = pos + exchange.request.get.read_bytes;
        if (exchange.request.get.read_bytes < ROOT_PIECE_BYTES) return true;
    }
}

bool restore_bucket_put(const struct restore_bucket *to, const char *key, struct bytes content,
                        struct error *err) {
    struct memory_source memory = memory_source_of(content);
    struct exchange exchange = {{.verb = BUCKET_PUT, .key = key, .put.source = &memory.source}};
    begin(to, &exchange);
    return await(to, &exchange, err);
}

/* Some blocks of an object, on their way to the disk. */
struct piece {
    struct exchange exchange;
    const struct blob_object *object;
    uint64_t first_block;
    struct object_key key;
};

struct download {
    const struct restore_bucket *from;
    const char *dir;
    struct piece pieces[PIECE_COUNT_MAX];
    size_t count;
};

/* Writes what the piece has of one of the blob's files. */
static bool write_part(const struct download *download, const struct piece *piece,
                       enum spool_kind kind, struct error *err) {
    const struct blob_object *object = piece->object;
    uint64_t file_pos = OBJECT_HEADER_BYTES + (kind == SPOOL_DATA ? 0 : object->data_bytes);
    uint64_t file_end = file_pos + (kind == SPOOL_DATA ? object->data_bytes : object->index_bytes);
    uint64_t piece_pos = piece->first_block * OBJECT_BLOCK_BYTES;
    uint64_t pos = MAX(file_pos, piece_pos);
    uint64_t end = MIN(file_end, piece_pos + (uint64_t)PIECE_BLOCK_COUNT * OBJECT_BLOCK_BYTES);
    if (pos >= end) return true;

    AUTO_FREE uint8_t *content = mem_alloc_raw(end - pos);
    object_copy_content(piece->exchange.request.get.out, pos - piece_pos, content, end - pos);
    AUTO_FREE char *path = spool_path(&(struct spool_dir){download->dir}, object->blob_id, kind);
    AUTO(file) *file = NULL;
    return disk_open(download->from->host.disk, path, FILE_CREATE, &file, err) &&
           file_write(file, pos - file_pos, bytes_at(content, end - pos), err) &&
           (end < file_end || file_sync(file, err));
}

static bool store_piece(const struct download *download, const struct piece *piece,
                        struct error *err) {
    const struct bucket_request *request = &piece->exchange.request;
    bool is_sound = request->get.read_bytes == request->get.size
                        ? object_check_blocks(piece->object, piece->first_block,
                                              bytes_at(request->get.out, request->get.size), err)
                        : error_set(err, ERR_DAMAGED, "it ends early");
    if (!is_sound) return error_wrap(err, "bucket %s", download->from->bucket->url);
    return write_part(download, piece, SPOOL_DATA, err) &&
           write_part(download, piece, SPOOL_INDEX, err);
}

/* Waits for all that have begun, even after a failure. */
static bool finish_pieces(struct download *download, struct error *err) {
    bool has_worked = true;
    for (size_t i = 0; i < download->count; i++) {
        struct piece *piece = &download->pieces[i];
        struct error failure;
        if (!await(download->from, &piece->exchange, &failure) ||
            (has_worked && !store_piece(download, piece, &failure))) {
            *err = failure;
            has_worked = error_wrap(err, "download %s", piece->key.text);
        }
        mem_free(piece->exchange.request.get.out);
    }
    download->count = 0;
    return has_worked;
}

bool restore_bucket_download(const struct restore_bucket *from, struct uuid cluster_id,
                             const struct blob_objects *objects, const char *dir,
                             struct error *err) {
    const uint64_t piece_bytes = (uint64_t)PIECE_BLOCK_COUNT * OBJECT_STORED_BLOCK_BYTES;
    AUTO_FREE struct download *download = MEM_NEW(struct download);
    download->from = from;
    download->dir = dir;
    ARRAY_EACH(object, objects) {
        for (uint64_t pos = 0; pos < object_stored_bytes(object); pos += piece_bytes) {
            if (download->count == PIECE_COUNT_MAX && !finish_pieces(download, err)) return false;
            struct piece *piece = &download->pieces[download->count++];
            size_t size = MIN(piece_bytes, object_stored_bytes(object) - pos);
            *piece = (struct piece){
                {{.verb = BUCKET_GET,
                  .key = piece->key.text,
                  .get = {pos, size, mem_alloc_raw(size)}}},
                object,
                pos / OBJECT_STORED_BLOCK_BYTES,
                object_key(cluster_id, object->blob_id, object->generation),
            };
            begin(from, &piece->exchange);
        }
    }
    return finish_pieces(download, err) && disk_sync_dir(from->host.disk, dir, err);
}
