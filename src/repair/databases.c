/* The catalog and the checkpoint: through SQLite if they are sound, and else row by row. */
#include "catalog/local_catalog.h"
#include "os/database.h"
#include "repair/database_pages.h"
#include "repair/internal.h"
#include "repair/shadow_disk.h"
#include "store/sqlite_checkpoints.h"

enum {
    VERSION_POS = 60,
    MAGIC_POS = 68,
    LIKELY_VERSION_MAX = 100, /* No CRC covers a database's version, so a higher one is damage. */
};

struct source {
    struct image *image;
    const char *name;
    struct arena arena;
    struct bytes content, wal;
    bool is_damaged;
};

static void source_cleanup(struct source *source) {
    shadow_disk_reset(source->image->shadow.disk);
    arena_deinit(&source->arena);
}

static uint32_t header_field(const struct source *source, size_t pos) {
    struct reader in = reader_of(source->content);
    reader_bytes(&in, pos);
    return reader_u32(&in);
}

static bool source_load(struct source *source, struct error *err) {
    struct image *image = source->image;
    const char *wal_name = arena_format(&image->arena, "%s-wal", source->name);
    struct disk *disk = image->shadow.disk;
    if (!shadow_disk_load(disk, image_path(image, source->name), &source->arena, &source->content,
                          err) ||
        !shadow_disk_load(disk, image_path(image, wal_name), &source->arena, &source->wal, err)) {
        return false;
    }
    uint64_t pos = 0;
    source->is_damaged = database_wal_is_damaged(source->wal, &pos);
    if (source->is_damaged) image_add_damage(image, wal_name, (int64_t)pos, "bad checksum");
    return true;
}

/* Takes SQLite's refusal for damage, unless the cause is a newer format. */
static bool source_refuse(struct source *source, struct error *err) {
    bool is_of_header =
        strstr(err->text, "has format ") != NULL && strstr(err->text, "has format version") == NULL;
    if (err->code == ERR_UNSUPPORTED && is_of_header &&
        header_field(source, VERSION_POS) <= LIKELY_VERSION_MAX) {
        return false;
    }
    const char *path = image_path(source->image, source->name);
    const char *cause = err->text;
    if (strncmp(cause, path, strlen(path)) == 0) cause += strlen(path);
    image_add_refusal(source->image, source->name, -1, cause);
    source->is_damaged = true;
    return true;
}

/* Finds what would fail only a later write, such as a broken list of free pages. */
static bool check_structure(const struct source *source, struct error *err) {
    struct image *image = source->image;
    struct database_options options = {
        .disk = image->shadow.disk,
        .executor = image->shadow.executor,
        .path = image_path(image, source->name),
        .magic = header_field(source, MAGIC_POS),
        .format_version = INT32_MAX,
    };
    AUTO(database) *database = NULL;
    if (!database_open(&options, &database, err) || !database_begin(database, err)) return false;
    AUTO(rows) rows = database_query(database, "PRAGMA integrity_check(1)", SQL_NO_VALUES);
    if (!rows_next(&rows)) return rows_check(&rows, err);
    struct bytes verdict = rows_bytes(&rows, 0);
    return bytes_equal(verdict, BYTES_LITERAL("ok")) ||
           error_set(err, ERR_DAMAGED, "SQLite finds %s", QUOTED(verdict));
}

static bool read_catalog(struct image *image, struct error *err) {
    AUTO(catalog) *catalog = NULL;
    return local_catalog_open(&(struct local_catalog_options){&image->shadow, image->options.dir},
                              &catalog, err) &&
           catalog_load(catalog, &image->arena, &image->catalog, err);
}

static bool has_topic(const struct catalog_content *content, const struct catalog_topic *topic) {
    ARRAY_EACH(other, &content->topics) {
        if (strcmp(other->name, topic->name) == 0 || uuid_equal(other->id, topic->id)) return true;
    }
    return false;
}

static void salvage_catalog(const struct source *source) {
    struct image *image = source->image;
    struct catalog_content *content = &image->catalog;
    AUTO(page_rows) rows = database_pages_read(source->content, source->wal);
    *content = (struct catalog_content){
        .topics.items = ARENA_ARRAY(&image->arena, struct catalog_topic, rows.count),
        .records.items = ARENA_ARRAY(&image->arena, struct catalog_record, rows.count),
    };
    int64_t expected_record_count = -1;
    ARRAY_EACH(row, &rows) {
        struct bytes first = row->columns[0].bytes;
        struct bytes second = row->columns[1].bytes;
        struct catalog_topic topic;
        if (bytes_is_null(second) && first.size == sizeof content->cluster_id.bytes) {
            memcpy(content->cluster_id.bytes, first.data, first.size);
            expected_record_count = row->columns[3].number;
        } else if (bytes_is_null(first) || bytes_is_null(second)) {
            continue;
        } else if (row->column_count == 3) {
            if (local_catalog_decode_topic(first, second, row->columns[2].number, &image->arena,
                                           &topic) &&
                !has_topic(content, &topic)) {
                content->topics.items[content->topics.count++] = topic;
            }
        } else if (local_catalog_record_crc(first, second, row->columns[2].bytes) ==
                   row->columns[3].number) {
            content->records.items[content->records.count++] =
                (struct catalog_record){(const char *)arena_copy(&image->arena, first).data,
                                        arena_copy(&image->arena, second),
                                        arena_copy(&image->arena, row->columns[2].bytes)};
        }
    }
    if ((int64_t)content->records.count != expected_record_count) {
        image_add_note(image,
                       "Users, ACLs, quotas or snapshots may be lost with the catalog's rows: "
                       "check them before clients connect.");
    }
}

bool image_load_catalog(struct image *image, struct error *err) {
    AUTO(source) source = {image, "catalog.db"};
    if (!source_load(&source, err)) return false;
    if (!source.is_damaged && !(read_catalog(image, err) && check_structure(&source, err)) &&
        !source_refuse(&source, err)) {
        return false;
    }
    if (source.is_damaged) salvage_catalog(&source);
    image->is_catalog_damaged = image->is_catalog_changed = source.is_damaged;
    return true;
}

struct checkpoint_reader {
    struct log_row_reader reader;
    struct image *image;
};

static struct image *image_of(struct log_row_reader *reader) {
    return CONTAINER_OF(reader, struct checkpoint_reader, reader)->image;
}

static bool read_log(struct log_row_reader *reader, struct log_row row, struct error *err) {
    struct image *image = image_of(reader);
    AUTO(log_state) state = {0};
    if (!log_state_decode(row.state, &image->resolver, &state, err)) return false;
    if (state.id != row.id || image_find_log(image, row.id) != NULL) {
        return error_set(err, ERR_DAMAGED, "its row holds log %" PRIu64, state.id);
    }
    image_put_log(image, &state);
    return true;
}

static void read_object(struct log_row_reader *reader, const struct blob_object *object) {
    struct image_blob *blob = image_blob(image_of(reader), object->blob_id);
    if (object->generation > blob->object.generation) blob->object = *object;
}

static void read_claims(struct log_row_reader *reader, struct bytes claims) {
    image_of(reader)->claims = arena_copy(&image_of(reader)->arena, claims);
}

static bool read_checkpoint(struct image *image, struct log_row_reader *reader, struct error *err) {
    struct checkpoints *checkpoints = NULL;
    image->has_facts = sqlite_checkpoints_open(image->shadow, image_path(image, "checkpoint.db"),
                                               NULL, &checkpoints, err) &&
                       checkpoints_load(checkpoints, &image->facts, reader, err);
    checkpoints_close(checkpoints);
    return image->has_facts &&
           (bytes_is_null(image->claims) || envelope_has_good_crc(image->claims) ||
            error_set(err, ERR_DAMAGED, "the row of claims has a bad CRC"));
}

/* `row` has a good CRC, so it is what some release wrote. Of two rows for a log the later wins. */
static bool salvage_checkpoint_row(struct log_row_reader *reader, struct bytes row,
                                   struct error *err) {
    struct image *image = image_of(reader);
    struct bytes magic = bytes_slice(row, 0, 4);
    if (bytes_equal(magic, BYTES_LITERAL("VRVR"))) read_claims(reader, row);
    if (bytes_equal(magic, BYTES_LITERAL("VRVS"))) {
        struct store_facts facts;
        if (!sqlite_checkpoints_decode_facts(row, &facts, err)) return false;
        if (!image->has_facts || facts.position.seq > image->facts.position.seq) {
            image->facts = facts;
        }
        image->has_facts = true;
    }
    if (bytes_equal(magic, BYTES_LITERAL("VRVW"))) {
        struct blob_object object;
        if (!sqlite_checkpoints_decode_object(row, &object, err)) return false;
        read_object(reader, &object);
    }
    if (bytes_equal(magic, BYTES_LITERAL("VRVL"))) {
        AUTO(log_state) state = {0};
        if (!log_state_decode(row, &image->resolver, &state, err)) return false;
        const struct image_log *known = image_find_log(image, state.id);
        if (known == NULL || known->state.applied_seq < state.applied_seq) {
            image_put_log(image, &state);
        }
    }
    return true;
}

static bool salvage_checkpoint(const struct source *source, struct log_row_reader *reader,
                               struct error *err) {
    struct image *image = source->image;
    if (!bytes_is_null(image->claims) && !envelope_has_good_crc(image->claims)) {
        image->claims = (struct bytes){0};
    }
    AUTO(page_rows) rows = database_pages_read(source->content, source->wal);
    ARRAY_EACH(row, &rows) {
        struct bytes bytes = row->columns[1].bytes;
        if (!envelope_has_good_crc(bytes) || salvage_checkpoint_row(reader, bytes, err)) continue;
        if (err->code == ERR_UNSUPPORTED) return error_wrap(err, "%s", source->name);
    }
    if (image->has_facts) return true;
    struct random *random = image->options.host.random;
    image->facts = (struct store_facts){.cluster_id = image->catalog.cluster_id};
    if (uuid_is_zero(image->facts.cluster_id)) image->facts.cluster_id = random_uuid(random);
    image->facts.secret = (uint32_t)random_u64(random);
    image->facts.key_seed = random_u64(random);
    return journal_find_secret(image->shadow.disk, image_path(image, "journal"),
                               &image->facts.secret, err);
}

bool image_load_checkpoint(struct image *image, struct error *err) {
    AUTO(source) source = {image, "checkpoint.db"};
    struct checkpoint_reader reader = {{read_log, read_object, read_claims}, image};
    if (!source_load(&source, err)) return false;
    if (!source.is_damaged &&
        !(read_checkpoint(image, &reader.reader, err) && check_structure(&source, err)) &&
        !source_refuse(&source, err)) {
        return false;
    }
    image->is_checkpoint_damaged = source.is_damaged;
    return !source.is_damaged || salvage_checkpoint(&source, &reader.reader, err);
}
