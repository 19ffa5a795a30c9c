#include "store/sqlite_checkpoints.h"

#include "base/envelope.h"
#include "os/database.h"

enum { MAGIC = 0x56525653 /* "VRVS" */, FORMAT_VERSION = 1 };

static const struct envelope FACTS_ENVELOPE = {"VRVS", 1};
static const struct envelope OBJECT_ENVELOPE = {"VRVW", 1};

static const char SCHEMA[] = "CREATE TABLE store (id INTEGER PRIMARY KEY, facts BLOB NOT NULL);"
                             "CREATE TABLE logs (id INTEGER PRIMARY KEY, state BLOB NOT NULL);"
                             "CREATE TABLE objects (id INTEGER PRIMARY KEY, object BLOB NOT NULL);"
                             "CREATE TABLE claims (id INTEGER PRIMARY KEY, claims BLOB NOT NULL);";

struct sqlite_checkpoints {
    struct checkpoints checkpoints;
    struct database *database;
    char *path;
};

static struct sqlite_checkpoints *self(struct checkpoints *checkpoints) {
    return CONTAINER_OF(checkpoints, struct sqlite_checkpoints, checkpoints);
}

static bool put_facts(struct database *database, const struct store_facts *facts,
                      struct error *err) {
    AUTO(writer) out = {0};
    size_t start_pos = envelope_begin(&FACTS_ENVELOPE, &out);
    writer_bytes(&out, bytes_at(facts->cluster_id.bytes, sizeof facts->cluster_id.bytes));
    writer_u32(&out, facts->secret);
    writer_u64(&out, facts->key_seed);
    writer_u32(&out, facts->incarnation);
    writer_i32(&out, facts->epoch_floor);
    writer_u8(&out, facts->may_lose_acks);
    writer_u64(&out, facts->position.seq);
    writer_u64(&out, facts->position.use);
    writer_u64(&out, facts->position.pos);
    writer_u64(&out, facts->position.frame_count);
    envelope_end(start_pos, &out);
    return database_run(database, "INSERT OR REPLACE INTO store VALUES (1, ?)",
                        SQL_VALUES(SQL_BLOB(writer_result(&out))), err);
}

bool sqlite_checkpoints_decode_facts(struct bytes bytes, struct store_facts *facts,
                                     struct error *err) {
    struct reader in;
    if (!envelope_open(&FACTS_ENVELOPE, bytes, &in, err)) return false;
    reader_copy(&in, facts->cluster_id.bytes, sizeof facts->cluster_id.bytes);
    facts->secret = reader_u32(&in);
    facts->key_seed = reader_u64(&in);
    facts->incarnation = reader_u32(&in);
    facts->epoch_floor = reader_i32(&in);
    facts->may_lose_acks = reader_u8(&in) != 0;
    facts->position.seq = reader_u64(&in);
    facts->position.use = reader_u64(&in);
    facts->position.pos = reader_u64(&in);
    facts->position.frame_count = reader_u64(&in);
    return envelope_close(&in, err);
}

static bool load_facts(struct sqlite_checkpoints *checkpoints, struct store_facts *facts,
                       struct error *err) {
    AUTO(rows) rows =
        database_query(checkpoints->database, "SELECT facts FROM store", SQL_NO_VALUES);
    struct bytes bytes = rows_next(&rows) ? rows_bytes(&rows, 0) : (struct bytes){0};
    if (!rows_check(&rows, err)) return false;
    return sqlite_checkpoints_decode_facts(bytes, facts, err) ||
           error_wrap(err, "%s: first row", checkpoints->path);
}

bool sqlite_checkpoints_decode_object(struct bytes bytes, struct blob_object *object,
                                      struct error *err) {
    struct reader in;
    if (!envelope_open(&OBJECT_ENVELOPE, bytes, &in, err)) return false;
    object->blob_id = reader_u64(&in);
    object->generation = reader_u64(&in);
    object->data_bytes = reader_u64(&in);
    object->index_bytes = reader_u64(&in);
    return envelope_close(&in, err);
}

static bool load_bucket_rows(struct sqlite_checkpoints *checkpoints, struct log_row_reader *reader,
                             struct error *err) {
    struct database *database = checkpoints->database;
    AUTO(rows) objects = database_query(database, "SELECT object FROM objects", SQL_NO_VALUES);
    while (rows_next(&objects)) {
        struct blob_object object;
        if (!sqlite_checkpoints_decode_object(rows_bytes(&objects, 0), &object, err)) {
            return error_wrap(err, "%s: a row of objects", checkpoints->path);
        }
        reader->read_object(reader, &object);
    }
    if (!rows_check(&objects, err)) return false;
    AUTO(rows) claims = database_query(database, "SELECT claims FROM claims", SQL_NO_VALUES);
    while (rows_next(&claims)) reader->read_claims(reader, rows_bytes(&claims, 0));
    return rows_check(&claims, err);
}

static bool load(struct checkpoints *base, struct store_facts *facts, struct log_row_reader *reader,
                 struct error *err) {
    struct sqlite_checkpoints *checkpoints = self(base);
    if (!load_facts(checkpoints, facts, err)) return false;
    AUTO(rows) rows =
        database_query(checkpoints->database, "SELECT id, state FROM logs", SQL_NO_VALUES);
    while (rows_next(&rows)) {
        struct log_row row = {.id = (uint64_t)rows_int(&rows, 0)};
        row.state = rows_bytes(&rows, 1);
        if (!reader->read(reader, row, err)) {
            return error_wrap(err, "%s: log %" PRIu64, checkpoints->path, row.id);
        }
    }
    return rows_check(&rows, err) && load_bucket_rows(checkpoints, reader, err);
}

static bool put_object(struct database *database, const struct object_row *row, struct error *err) {
    const struct blob_object *object = &row->object;
    if (row->is_gone) {
        return database_run(database, "DELETE FROM objects WHERE id = ?",
                            SQL_VALUES(SQL_INT(object->blob_id)), err);
    }
    AUTO(writer) out = {0};
    size_t start_pos = envelope_begin(&OBJECT_ENVELOPE, &out);
    writer_u64(&out, object->blob_id);
    writer_u64(&out, object->generation);
    writer_u64(&out, object->data_bytes);
    writer_u64(&out, object->index_bytes);
    envelope_end(start_pos, &out);
    return database_run(database, "INSERT OR REPLACE INTO objects VALUES (?, ?)",
                        SQL_VALUES(SQL_INT(object->blob_id), SQL_BLOB(writer_result(&out))), err);
}

static bool put_bucket_rows(struct database *database, const struct bucket_rows *rows,
                            struct error *err) {
    ARRAY_EACH(row, &rows->objects) {
        if (!put_object(database, row, err)) return false;
    }
    return bytes_is_null(rows->claims) ||
           database_run(database, "INSERT OR REPLACE INTO claims VALUES (1, ?)",
                        SQL_VALUES(SQL_BLOB(rows->claims)), err);
}

static bool put_row(struct database *database, const struct log_row *row, struct error *err) {
    if (bytes_is_null(row->state)) {
        return database_run(database, "DELETE FROM logs WHERE id = ?", SQL_VALUES(SQL_INT(row->id)),
                            err);
    }
    return database_run(database, "INSERT OR REPLACE INTO logs VALUES (?, ?)",
                        SQL_VALUES(SQL_INT(row->id), SQL_BLOB(row->state)), err);
}

static bool commit(struct checkpoints *base, const struct store_facts *facts,
                   const struct log_rows *rows, const struct bucket_rows *bucket_rows,
                   struct error *err) {
    struct database *database = self(base)->database;
    if (!database_begin(database, err)) return false;
    ARRAY_EACH(row, rows) {
        if (!put_row(database, row, err)) return false;
    }
    return put_bucket_rows(database, bucket_rows, err) && put_facts(database, facts, err) &&
           database_commit(database, err);
}

static void close_checkpoints(struct checkpoints *base) {
    struct sqlite_checkpoints *checkpoints = self(base);
    database_close(checkpoints->database);
    mem_free(checkpoints->path);
    mem_free(checkpoints);
}

static const struct checkpoints_functions FUNCTIONS = {load, commit, close_checkpoints};

static bool populate(struct database *database, void *first, struct error *err) {
    return put_facts(database, first, err);
}

bool sqlite_checkpoints_open(struct host host, const char *path, const struct store_facts *first,
                             struct checkpoints **out, struct error *err) {
    struct database_options options = {
        .disk = host.disk,
        .executor = host.executor,
        .path = path,
        .magic = MAGIC,
        .format_version = FORMAT_VERSION,
        .schema = first == NULL ? NULL : SCHEMA,
        .populate = populate,
        .context = (void *)first,
    };
    struct database *database = NULL;
    if (!database_open(&options, &database, err)) return false;
    struct sqlite_checkpoints *checkpoints = MEM_NEW(struct sqlite_checkpoints);
    *checkpoints = (struct sqlite_checkpoints){{&FUNCTIONS}, database, mem_strdup(path)};
    *out = &checkpoints->checkpoints;
    return true;
}
