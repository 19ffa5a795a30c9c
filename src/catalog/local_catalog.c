#include "catalog/local_catalog.h"

#include "base/crc32c.h"
#include "catalog/topic_body.h"
#include "os/database.h"

#include <stdlib.h>

enum { CATALOG_MAGIC = 0x56727643 /* "VrvC" */, CATALOG_FORMAT = 2 };

/* SQLite has no checksums, and a binding that is lost or changed would cost a log. So each row
 * carries a CRC, and the number of rows is kept apart. */
#define CREATE_RECORDS                                                                             \
    "CREATE TABLE records (kind TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL,"            \
    "                      crc INTEGER NOT NULL, PRIMARY KEY (kind, key));"
static const char schema[] = CREATE_RECORDS
    "CREATE TABLE cluster (id BLOB NOT NULL, topic_count INTEGER NOT NULL,"
    "                      log_id_max INTEGER NOT NULL, record_count INTEGER NOT NULL);"
    "CREATE TABLE topics (name TEXT PRIMARY KEY, body BLOB NOT NULL, crc INTEGER NOT NULL);";

struct local_catalog {
    struct catalog catalog;
    struct database *database;
};

static struct database *database_of(struct catalog *catalog) {
    return CONTAINER_OF(catalog, struct local_catalog, catalog)->database;
}

static bool load_cluster(struct catalog *catalog, struct catalog_content *out, int64_t *topic_count,
                         struct error *err) {
    AUTO(rows)
    rows = database_query(database_of(catalog), "SELECT id, topic_count, log_id_max FROM cluster",
                          SQL_NO_VALUES);
    if (!rows_next(&rows) || rows_bytes(&rows, 0).size != sizeof out->cluster_id.bytes) {
        return rows_check(&rows, err) &&
               error_set(err, ERR_DAMAGED, "%s has no cluster id", catalog->location);
    }
    memcpy(out->cluster_id.bytes, rows_bytes(&rows, 0).data, sizeof out->cluster_id.bytes);
    *topic_count = rows_int(&rows, 1);
    out->log_id_max = (uint64_t)rows_int(&rows, 2);
    return true;
}

static uint32_t topic_crc(struct bytes name, struct bytes body) {
    return crc32c_extend(crc32c(name), body);
}

bool local_catalog_decode_topic(struct bytes name, struct bytes body, int64_t crc,
                                struct arena *arena, struct catalog_topic *out) {
    struct reader in = reader_of(body);
    out->name = (const char *)arena_copy(arena, name).data;
    if (topic_crc(name, body) != crc) return false;
    topic_body_decode(&in, arena, out);
    return reader_ok(&in);
}

static bool load_topic(struct rows *rows, struct arena *arena, struct catalog_topic *out) {
    return local_catalog_decode_topic(rows_bytes(rows, 0), rows_bytes(rows, 1), rows_int(rows, 2),
                                      arena, out);
}

static bool read_number(struct database *database, const char *sql, struct sql_values values,
                        int64_t *out, struct error *err) {
    AUTO(rows) rows = database_query(database, sql, values);
    *out = rows_next(&rows) ? rows_int(&rows, 0) : 0;
    return rows_check(&rows, err);
}

static bool read_format(struct database *database, int64_t *out, struct error *err) {
    return read_number(database, "PRAGMA user_version", SQL_NO_VALUES, out, err);
}

uint32_t local_catalog_record_crc(struct bytes kind, struct bytes key, struct bytes value) {
    uint8_t sizes[2 * sizeof(uint32_t)];
    struct writer out = writer_over(sizes, sizeof sizes);
    writer_u32(&out, (uint32_t)kind.size);
    writer_u32(&out, (uint32_t)key.size);
    uint32_t crc = crc32c_extend(crc32c(bytes_at(sizes, sizeof sizes)), kind);
    return crc32c_extend(crc32c_extend(crc, key), value);
}

static int compare_records(const void *left, const void *right) {
    const struct catalog_record *a = left;
    const struct catalog_record *b = right;
    return strcmp(a->kind, b->kind) ?: bytes_compare(a->key, b->key);
}

/* A NULL kind stands for all. Every row is checked, since a damaged one may have lost its kind. */
static bool load_records(struct catalog *catalog, const char *kind, struct arena *arena,
                         struct catalog_records *out, struct error *err) {
    struct database *database = database_of(catalog);
    int64_t format = 0;
    int64_t expected_count = 0;
    *out = (struct catalog_records){0};
    if (!read_format(database, &format, err)) return false;
    if (format == 1) return true;
    if (!read_number(database, "SELECT record_count FROM cluster", SQL_NO_VALUES, &expected_count,
                     err)) {
        return false;
    }
    AUTO(rows)
    rows = database_query(database, "SELECT kind, key, value, crc FROM records", SQL_NO_VALUES);
    ARRAY(struct catalog_record) found = {0};
    int64_t intact_count = 0;
    while (rows_next(&rows)) {
        struct bytes row_kind = rows_bytes(&rows, 0);
        struct bytes key = rows_bytes(&rows, 1);
        struct bytes value = rows_bytes(&rows, 2);
        intact_count += local_catalog_record_crc(row_kind, key, value) == rows_int(&rows, 3);
        if (kind != NULL && !bytes_equal(row_kind, bytes_of(kind))) continue;
        *ARRAY_PUSH(&found) =
            (struct catalog_record){(const char *)arena_copy(arena, row_kind).data,
                                    arena_copy(arena, key), arena_copy(arena, value)};
    }
    out->count = found.count;
    out->items = ARENA_ARRAY(arena, struct catalog_record, found.count);
    mem_copy(out->items, found.items, found.count * sizeof *found.items);
    ARRAY_DEINIT(&found);
    qsort(out->items, out->count, sizeof *out->items, compare_records);
    if (!rows_check(&rows, err)) return false;
    if (intact_count == expected_count) return true;
    return error_set(err, ERR_DAMAGED,
                     "%s has %" PRId64 " intact records, but should have %" PRId64,
                     catalog->location, intact_count, expected_count);
}

static bool load(struct catalog *catalog, struct arena *arena, struct catalog_content *out,
                 struct error *err) {
    int64_t topic_count = 0;
    if (!load_cluster(catalog, out, &topic_count, err) ||
        !load_records(catalog, NULL, arena, &out->records, err)) {
        return false;
    }
    AUTO(rows)
    rows =
        database_query(database_of(catalog), "SELECT name, body, crc FROM topics", SQL_NO_VALUES);
    ARRAY(struct catalog_topic) topics = {0};
    bool is_intact = true;
    while (is_intact && rows_next(&rows)) is_intact = load_topic(&rows, arena, ARRAY_PUSH(&topics));
    out->topics.count = topics.count;
    out->topics.items = ARENA_ARRAY(arena, struct catalog_topic, topics.count);
    mem_copy(out->topics.items, topics.items, topics.count * sizeof *topics.items);
    ARRAY_DEINIT(&topics);
    if (!rows_check(&rows, err)) return false;
    if (!is_intact) {
        return error_set(err, ERR_DAMAGED, "%s: the row of topic %s is damaged", catalog->location,
                         QUOTED(bytes_of(out->topics.items[out->topics.count - 1].name)));
    }
    if ((int64_t)out->topics.count != topic_count) {
        return error_set(err, ERR_DAMAGED, "%s has %zu topics, but should have %" PRId64,
                         catalog->location, out->topics.count, topic_count);
    }
    return true;
}

/* Format 1 has no records. It is upgraded with the first one, so a start needs no free space, and a
 * release that would ignore an ACL or a snapshot refuses the catalog. */
static bool upgrade(struct database *database, struct error *err) {
    int64_t format = 0;
    if (!read_format(database, &format, err)) return false;
    if (format > 1) return true;
    return database_run(database, CREATE_RECORDS, SQL_NO_VALUES, err) &&
           database_run(database,
                        "ALTER TABLE cluster ADD COLUMN record_count INTEGER NOT NULL DEFAULT 0",
                        SQL_NO_VALUES, err) &&
           database_run(database, "PRAGMA user_version = 2", SQL_NO_VALUES, err);
}

static bool write_record(struct database *database, const struct catalog_write *write,
                         struct error *err) {
    const struct catalog_record *record = &write->record;
    struct bytes kind = bytes_of(record->kind);
    bool is_put = write->kind == CATALOG_PUT_RECORD;
    if (!database_run(database, "DELETE FROM records WHERE kind = ? AND key = ?",
                      SQL_VALUES(SQL_TEXT(kind), SQL_BLOB(record->key)), err) ||
        !database_run(database, "UPDATE cluster SET record_count = record_count - changes() + ?",
                      SQL_VALUES(SQL_INT(is_put)), err)) {
        return false;
    }
    if (!is_put) return true;
    return database_run(
        database, "INSERT INTO records VALUES (?, ?, ?, ?)",
        SQL_VALUES(SQL_TEXT(kind), SQL_BLOB(record->key), SQL_BLOB(record->value),
                   SQL_INT(local_catalog_record_crc(kind, record->key, record->value))),
        err);
}

static bool write_topic(struct database *database, const struct catalog_write *write,
                        struct error *err) {
    struct bytes name = bytes_of(write->topic.name);
    if (write->kind == CATALOG_REMOVE) {
        return database_run(database, "DELETE FROM topics WHERE name = ?",
                            SQL_VALUES(SQL_TEXT(name)), err);
    }
    AUTO(writer) out = {0};
    topic_body_encode(&write->topic, &out);
    struct bytes body = writer_result(&out);
    uint32_t crc = topic_crc(name, body);
    const char *sql = write->kind == CATALOG_ADD
                          ? "INSERT INTO topics (body, crc, name) VALUES (?, ?, ?)"
                          : "UPDATE topics SET body = ?, crc = ? WHERE name = ?";
    return database_run(database, sql, SQL_VALUES(SQL_BLOB(body), SQL_INT(crc), SQL_TEXT(name)),
                        err);
}

static bool commit(struct catalog *catalog, const struct catalog_write *writes, size_t count,
                   struct error *err) {
    struct database *database = database_of(catalog);
    int64_t added_count = 0;
    uint64_t log_id_max = 0;
    bool is_upgraded = false;
    if (!database_begin(database, err)) return false;
    for (const struct catalog_write *write = writes; write < writes + count; write++) {
        if (write->kind == CATALOG_PUT_RECORD || write->kind == CATALOG_DROP_RECORD) {
            is_upgraded = is_upgraded || upgrade(database, err);
            if (!is_upgraded || !write_record(database, write, err)) return false;
            continue;
        }
        if (!write_topic(database, write, err)) return false;
        added_count += (write->kind == CATALOG_ADD) - (write->kind == CATALOG_REMOVE);
        for (int32_t i = 0; i < write->topic.partition_count; i++) {
            log_id_max = MAX(log_id_max, write->topic.log_ids[i]);
        }
    }
    return database_run(database,
                        "UPDATE cluster SET topic_count = topic_count + ?,"
                        "                   log_id_max = max(log_id_max, ?)",
                        SQL_VALUES(SQL_INT(added_count), SQL_INT(log_id_max)), err) &&
           database_commit(database, err);
}

static void close_catalog(struct catalog *catalog) {
    database_close(database_of(catalog));
    budget_deinit(&catalog->turns);
    mem_free(catalog->location);
    mem_free(CONTAINER_OF(catalog, struct local_catalog, catalog));
}

static bool populate(struct database *database, void *context, struct error *err) {
    const struct uuid *id = context;
    return database_run(database, "INSERT INTO cluster VALUES (?, 0, 0, 0)",
                        SQL_VALUES(SQL_BLOB(bytes_at(id->bytes, sizeof id->bytes))), err);
}

bool local_catalog_open(const struct local_catalog_options *options, struct catalog **out,
                        struct error *err) {
    static const struct catalog_functions functions = {load, load_records, commit, close_catalog};
    struct local_catalog *local = MEM_NEW(struct local_catalog);
    local->catalog = (struct catalog){
        &functions, mem_format("%s/catalog.db%s", options->dir, options->suffix ?: "")};
    budget_init(&local->catalog.turns, options->host->executor, 1);
    AUTO(catalog) *catalog = &local->catalog;
    struct uuid cluster_id = options->new_cluster_id;
    struct database_options database_options = {
        .disk = options->host->disk,
        .executor = options->host->executor,
        .path = catalog->location,
        .magic = CATALOG_MAGIC,
        .format_version = CATALOG_FORMAT,
        .schema = uuid_is_zero(cluster_id) ? NULL : schema,
        .populate = populate,
        .context = &cluster_id,
    };
    if (!database_open(&database_options, &local->database, err)) return false;
    *out = TAKE(catalog);
    return true;
}
