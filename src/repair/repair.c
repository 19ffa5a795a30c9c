/* Stores the image as a directory that has just stopped cleanly: all of it in a new checkpoint, and
 * no journal. */
#include "blob/blob.h"
#include "catalog/local_catalog.h"
#include "repair/internal.h"
#include "repair/swap.h"
#include "store/sqlite_checkpoints.h"

bool image_check_repairable(const struct image *image, struct error *err) {
    if (image->options.bucket != NULL || image->options.is_bucket_lost) return true;
    bool needs_bucket = image->is_checkpoint_damaged && image->bucket_url != NULL;
    MAP_EACH(blob, image->blobs) {
        if (blob->object.generation == 0) continue;
        needs_bucket |= image->is_checkpoint_damaged || blob->states[ON_DISK] == BLOB_DAMAGED ||
                        (image->may_lack_ends && !blob->was_used);
    }
    return !needs_bucket ||
           error_set(err, ERR_INVALID,
                     "the bucket (%s) may have what is damaged here. Give the broker's settings "
                     "with --config or --set, or pass --bucket-lost if it is gone for good",
                     image->bucket_url ?: "its URL is not recorded");
}

/* As recovery does. No extent of the old checkpoint reaches these bytes with other content. */
static bool write_tails(struct image *image, const struct image_blob *blob, enum spool_kind kind,
                        struct error *err) {
    const struct tails *tails = &blob->tails[kind];
    if (tails->count == 0 && !blob->has_file[kind]) return true;
    bool is_new = image_is_new_id(image, blob->handle.id);
    AUTO_FREE char *path =
        mem_format("%s/blobs/%016" PRIx64 "%s%s", image->options.dir, blob->handle.id,
                   image_spool_suffix(kind), is_new ? STAGED_SUFFIX : "");
    AUTO(file) *file = NULL;
    if (!disk_open(image->options.host.disk, path, FILE_CREATE, &file, err)) return false;
    ARRAY_EACH(tail, tails) {
        if (!file_write(file, tail->pos, tail->bytes, err)) return false;
    }
    return file_sync(file, err);
}

static bool keep_files(struct swap *swap, const struct image_blob *blob, struct error *err) {
    return swap_set_aside(swap, image_blob_name(swap->image, blob, ".data"), err) &&
           swap_set_aside(swap, image_blob_name(swap->image, blob, ".index"), err);
}

/* The broker deletes an object that it no longer knows, so what is left of it is copied here. */
static bool keep_object(struct swap *swap, const struct image_blob *blob, struct error *err) {
    enum { PIECE_BYTES = 4 * 1024 * 1024 };
    struct image *image = swap->image;
    AUTO_FREE char *suffix = mem_format(".blob.kept-%" PRIu32 STAGED_SUFFIX, swap->number);
    const char *path = image_path(image, image_blob_name(image, blob, suffix));
    AUTO_FREE uint8_t *piece = mem_alloc_raw(PIECE_BYTES);
    AUTO(file) *file = NULL;
    for (uint64_t pos = 0;; pos += PIECE_BYTES) {
        size_t size = 0;
        if (!image_read_object(image, &blob->object, pos, piece, PIECE_BYTES, &size, err)) {
            return false;
        }
        if (size == 0) return file == NULL || file_sync(file, err);
        if (file == NULL && !disk_open(image->options.host.disk, path, FILE_CREATE, &file, err)) {
            return false;
        }
        if (!file_write(file, pos, bytes_at(piece, size), err)) return false;
    }
}

static bool repair_blob(struct swap *swap, struct image_blob *blob, struct error *err) {
    struct image *image = swap->image;
    enum blob_state local = blob->states[ON_DISK];
    enum blob_state remote = blob->states[IN_BUCKET];
    bool is_rebuilt = local != BLOB_SOUND && (remote == BLOB_ABSENT || remote == BLOB_DAMAGED);
    if (is_rebuilt) {
        if (remote == BLOB_DAMAGED && !keep_object(swap, blob, err)) return false;
        if (!image_rebuild_blob(image, blob, err) || !keep_files(swap, blob, err)) return false;
    } else if (local == BLOB_DAMAGED) {
        if (!keep_files(swap, blob, err)) return false; /* Which evicts it. */
    } else if (local == BLOB_SOUND && blob->has_grown) {
        if (!write_tails(image, blob, SPOOL_DATA, err)) return false;
        if (!write_tails(image, blob, SPOOL_INDEX, err)) return false;
    }
    if (remote == BLOB_DAMAGED) blob->object.generation = 0; /* The broker uploads it again. */
    return !(is_rebuilt || blob->has_damaged_keys) ||
           swap_set_aside(swap, image_blob_name(image, blob, BLOB_KEYS_SUFFIX), err);
}

struct checkpoint {
    struct log_rows logs;
    struct bucket_rows bucket;
    struct checkpoints *file;
};

static void checkpoint_cleanup(struct checkpoint *checkpoint) {
    ARRAY_DEINIT(&checkpoint->logs);
    ARRAY_DEINIT(&checkpoint->bucket.objects);
    checkpoints_close(checkpoint->file);
}

static bool stage_checkpoint(struct swap *swap, struct error *err) {
    struct image *image = swap->image;
    struct store_facts facts = image->facts;
    facts.incarnation = image->incarnation + 1;
    facts.position = (struct journal_position){.seq = facts.position.seq};
    ARRAY_EACH(record, &image->records) facts.position.seq = MAX(facts.position.seq, record->seq);
    AUTO(checkpoint) checkpoint = {0};
    AUTO(writer) state = {0};
    int32_t epoch = facts.epoch_floor;
    MAP_EACH(log, image->logs) {
        epoch = MAX(epoch, log_state_epoch(&log->state));
        facts.position.seq = MAX(facts.position.seq, log->state.applied_seq);
        writer_clear(&state);
        log_state_encode(&log->state, &state);
        *ARRAY_PUSH(&checkpoint.logs) =
            (struct log_row){log->id, arena_copy(&image->arena, writer_result(&state))};
    }
    if (image->may_lack_ends || !image->has_facts) facts.epoch_floor = epoch + 1;
    if (!image->options.is_bucket_lost) {
        checkpoint.bucket.claims = image->claims;
        MAP_EACH(blob, image->blobs) {
            if (blob->object.generation == 0) continue;
            *ARRAY_PUSH(&checkpoint.bucket.objects) = (struct object_row){blob->object};
        }
    }
    return sqlite_checkpoints_open(image->options.host,
                                   image_path(image, "checkpoint.db" STAGED_SUFFIX), &facts,
                                   &checkpoint.file, err) &&
           checkpoints_commit(checkpoint.file, &facts, &checkpoint.logs, &checkpoint.bucket, err) &&
           swap_set_aside(swap, "checkpoint.db", err) &&
           swap_set_aside(swap, "checkpoint.db-wal", err);
}

static bool stage_catalog(struct swap *swap, struct error *err) {
    struct image *image = swap->image;
    const struct catalog_content *content = &image->catalog;
    struct catalog_write *writes = ARENA_ARRAY(&image->arena, struct catalog_write,
                                               content->topics.count + content->records.count);
    size_t count = 0;
    ARRAY_EACH(topic, &content->topics) {
        writes[count++] = (struct catalog_write){CATALOG_ADD, *topic};
    }
    ARRAY_EACH(record, &content->records) {
        writes[count++] = (struct catalog_write){CATALOG_PUT_RECORD, .record = *record};
    }
    struct local_catalog_options options = {&image->options.host, image->options.dir,
                                            image->facts.cluster_id, STAGED_SUFFIX};
    AUTO(catalog) *catalog = NULL;
    return local_catalog_open(&options, &catalog, err) &&
           catalog_commit(catalog, writes, count, err) && swap_set_aside(swap, "catalog.db", err) &&
           swap_set_aside(swap, "catalog.db-wal", err);
}

static bool retire_journal(struct swap *swap, struct error *err) {
    struct image *image = swap->image;
    struct disk_names names;
    if (!image_list(image, "journal", &names, err)) return false;
    ARRAY_EACH(name, &names) {
        bool is_ours = strcmp(*name, "pool") == 0 || strspn(*name, "0123456789") == strlen(*name);
        if (is_ours &&
            !swap_set_aside(swap, arena_format(&image->arena, "journal/%s", *name), err)) {
            return false;
        }
    }
    return true;
}

static bool stage(struct swap *swap, struct bytes report, struct error *err) {
    struct image *image = swap->image;
    MAP_EACH(blob, image->blobs) {
        if (blob->uses.count > 0 && !repair_blob(swap, blob, err)) return false;
    }
    const char *report_name = arena_format(&image->arena, "repair-%" PRIu32 ".txt", swap->number);
    return stage_checkpoint(swap, err) &&
           (!image->is_catalog_changed || stage_catalog(swap, err)) && retire_journal(swap, err) &&
           swap_stage(swap, report_name, report, err);
}

bool image_repair(struct image *image, struct bytes report, uint32_t *number, struct error *err) {
    AUTO(swap) swap = {0};
    if (!image_check_repairable(image, err) || !swap_begin(&swap, image, err)) return false;
    *number = swap.number;
    if (stage(&swap, report, err)) return swap_commit(&swap, err);
    /* The cause may be a full disk, which the staged files must not leave fuller. */
    AUTO(swap) sweep = {0};
    struct error ignored;
    (void)!swap_begin(&sweep, image, &ignored);
    return error_wrap(err, "nothing was replaced");
}
