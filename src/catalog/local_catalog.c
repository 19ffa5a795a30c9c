#include "catalog/local_catalog.h"

#include "base/crc32c.h"
#include "base/reader.h"
#include "os/database.h"

enum { CATALOG_MAGIC = 0x56727643 /* "VrvC" */, CATALOG_FORMAT = 1 };

/* SQLite has no checksums, and a binding that is lost or changed would cost a log. So each row
 * carries a CRC, and the number of rows is kept apart. */
static const char schema[] =
    "CREATE TABLE cluster (id BLOB NOT NULL, topic_count INTEGER NOT NULL,"
    "                      log_id_max INTEGER NOT NULL);"
    "CREATE TABLE topics (name TEXT PRIMARY KEY, body BLOB NOT NULL, crc INTEGER NOT NULL);";

struct local_catalog {
    struct catalog catalog;
    struct database *database;
};

static struct database *database_of(struct catalog *catalog) {
    return CONTAINER_OF(catalog, struct local_catalog, catalog)->database;
}

static void write_text(struct writer *out, const char *text) {
    writer_u32(out, (uint32_t)strlen(text));
    writer_bytes(out, bytes_of(text));
}

static const char *read_text(struct reader *in, struct arena *arena) {
    size_t size = reader_count(in, 1);
    return (const char *)arena_copy(arena, reader_bytes(in, size)).data;
}

static void encode_body(const struct catalog_topic *topic, struct writer *out) {
    writer_bytes(out, bytes_at(topic->id.bytes, sizeof topic->id.bytes));
    writer_u32(out, (uint32_t)topic->entries.count);
    ARRAY_EACH(entry, &topic->entries) {
        write_text(out, entry->name);
        write_text(out, entry->value);
    }
    writer_u32(out, (uint32_t)topic->partition_count);
    for (int32_t i = 0; i < topic->partition_count; i++) writer_u64(out, topic->log_ids[i]);
}

static void decode_body(struct reader *in, struct arena *arena, struct catalog_topic *out) {
    reader_copy(in, out->id.bytes, sizeof out->id.bytes);
    out->entries.count = reader_count(in, 2 * sizeof(uint32_t));
    out->entries.items = ARENA_ARRAY(arena, struct config_entry, out->entries.count);
    ARRAY_EACH(entry, &out->entries) {
        entry->name = read_text(in, arena);
        entry->value = read_text(in, arena);
    }
    size_t count = reader_count(in, sizeof(uint64_t));
    uint64_t *log_ids = ARENA_ARRAY(arena, uint64_t, count);
    for (size_t i = 0; i < count; i++) log_ids[i] = reader_u64(in);
    out->log_ids = log_ids;
    out->partition_count = (int32_t)count;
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

static bool load_topic(struct rows *rows, struct arena *arena, struct catalog_topic *out) {
    struct bytes name = arena_copy(arena, rows_bytes(rows, 0));
    struct bytes body = rows_bytes(rows, 1);
    struct reader in = reader_of(body);
    out->name = (const char *)name.data;
    if (crc32c_extend(crc32c(name), body) != rows_int(rows, 2)) return false;
    decode_body(&in, arena, out);
    return reader_ok(&in);
}

static bool load(struct catalog *catalog, struct arena *arena, struct catalog_content *out,
                 struct error *err) {
    int64_t topic_count = 0;
    if (!load_cluster(catalog, out, &topic_count, err)) return false;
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

static bool apply_write(struct database *database, const struct catalog_write *write,
                        struct error *err) {
    struct bytes name = bytes_of(write->topic.name);
    if (write->kind == CATALOG_REMOVE) {
        return database_run(database, "DELETE FROM topics WHERE name = ?",
                            SQL_VALUES(SQL_TEXT(name)), err);
    }
    AUTO(writer) out = {0};
    encode_body(&write->topic, &out);
    struct bytes body = writer_result(&out);
    uint32_t crc = crc32c_extend(crc32c(name), body);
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
    if (!database_begin(database, err)) return false;
    for (const struct catalog_write *write = writes; write < writes + count; write++) {
        if (!apply_write(database, write, err)) return false;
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
    mem_free(catalog->location);
    mem_free(CONTAINER_OF(catalog, struct local_catalog, catalog));
}

static bool populate(struct database *database, void *context, struct error *err) {
    const struct uuid *id = context;
    return database_run(database, "INSERT INTO cluster VALUES (?, 0, 0)",
                        SQL_VALUES(SQL_BLOB(bytes_at(id->bytes, sizeof id->bytes))), err);
}

bool local_catalog_open(const struct local_catalog_options *options, struct catalog **out,
                        struct error *err) {
    static const struct catalog_functions functions = {load, commit, close_catalog};
    struct local_catalog *local = MEM_NEW(struct local_catalog);
    local->catalog = (struct catalog){&functions, mem_format("%s/catalog.db", options->dir)};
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
