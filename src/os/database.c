#include "os/database.h"

#include "base/array.h"
#include "os/database_vfs.h"

enum { REWRITE_BYTES = 64 * KIB };

/* The log is folded into the file at 1 MiB, and cut back to 2 MiB after a larger transaction. */
static const char serving_pragmas[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                      "PRAGMA wal_autocheckpoint = 256;"
                                      "PRAGMA journal_size_limit = 2097152;"
                                      "PRAGMA cache_size = -256; PRAGMA cell_size_check = ON;"
                                      "PRAGMA secure_delete = OFF;";

struct compiled {
    const char *sql;
    sqlite3_stmt *statement;
};

struct database {
    char *path;
    bool is_new;
    bool is_serving;
    struct database_vfs vfs;
    sqlite3 *connection;
    ARRAY(struct compiled) statements;
};

static enum error_code error_code_of(int code) {
    switch (code & 0xff) {
    case SQLITE_FULL: return ERR_NO_SPACE;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: return ERR_DAMAGED;
    case SQLITE_CONSTRAINT: return ERR_EXISTS;
    case SQLITE_TOOBIG: return ERR_LIMIT;
    default: return ERR_IO;
    }
}

/* Moves the log into the file. If that fails, as on a full disk, the log still has everything. */
static void fold_wal(struct database *database, int mode) {
    (void)sqlite3_wal_checkpoint_v2(database->connection, NULL, mode, NULL, NULL);
    database->vfs.failure.code = ERR_NONE;
}

static void roll_back(struct database *database) {
    if (database->connection == NULL || sqlite3_get_autocommit(database->connection)) return;
    /* The transaction ends even if this reports a failure. */
    (void)sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    if (!sqlite3_get_autocommit(database->connection)) {
        struct error err;
        error_fill(&err, ERR_IO, "%s: cannot roll back", database->path);
        executor_halt(database->vfs.executor, &err);
    }
}

/* Turns SQLite's result into ours, and upholds Q4. */
static bool check(struct database *database, int code, struct error *err) {
    struct error *disk_failure = &database->vfs.failure;
    bool has_disk_failure = TAKE(disk_failure->code) != ERR_NONE;
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return true;
    const char *cause = sqlite3_errmsg(database->connection);
    if (has_disk_failure) {
        error_fill(err, error_code_of(code), "%s", disk_failure->text);
    } else {
        error_fill(err, error_code_of(code), "%s: %s", database->path, cause);
    }
    /* SQLite allocates after it has synced a commit, so this one may have been applied. */
    if (code == SQLITE_NOMEM) executor_halt(database->vfs.executor, err);
    roll_back(database);
    if (err->code == ERR_NO_SPACE && database->is_serving) {
        /* The next try can then write the log from its start, in space that it has already. */
        fold_wal(database, SQLITE_CHECKPOINT_RESTART);
    }
    return false;
}

static bool run_script(struct database *database, const char *script, struct error *err) {
    return check(database, sqlite3_exec(database->connection, script, NULL, NULL, NULL), err);
}

static int compile(struct database *database, const char *sql, sqlite3_stmt **out) {
    ARRAY_EACH(known, &database->statements) {
        if (known->sql == sql && !sqlite3_stmt_busy(known->statement)) {
            *out = known->statement;
            return SQLITE_OK;
        }
    }
    int code =
        sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, out, NULL);
    if (code == SQLITE_OK) *ARRAY_PUSH(&database->statements) = (struct compiled){sql, *out};
    return code;
}

static int bind_value(sqlite3_stmt *statement, int number, const struct sql_value *value) {
    const char *data = bytes_is_null(value->bytes) ? "" : (const char *)value->bytes.data;
    size_t size = value->bytes.size;
    switch (value->kind) {
    case SQL_KIND_INT: return sqlite3_bind_int64(statement, number, value->number);
    case SQL_KIND_TEXT:
        return sqlite3_bind_text64(statement, number, data, size, SQLITE_STATIC, SQLITE_UTF8);
    case SQL_KIND_BLOB: return sqlite3_bind_blob64(statement, number, data, size, SQLITE_STATIC);
    }
    return SQLITE_MISUSE;
}

struct rows database_query(struct database *database, const char *sql, struct sql_values values) {
    struct rows rows = {.database = database};
    int code = compile(database, sql, &rows.statement);
    CHECK(code != SQLITE_OK || sqlite3_bind_parameter_count(rows.statement) == (int)values.count);
    for (size_t i = 0; i < values.count && code == SQLITE_OK; i++) {
        code = bind_value(rows.statement, (int)i + 1, &values.items[i]);
    }
    if (!check(database, code, &rows.failure)) rows_cleanup(&rows);
    return rows;
}

void rows_cleanup(struct rows *rows) {
    if (rows->statement == NULL) return;
    (void)sqlite3_reset(rows->statement); /* It only repeats the last step's result. */
    (void)sqlite3_clear_bindings(TAKE(rows->statement));
}

bool rows_next(struct rows *rows) {
    if (rows->statement == NULL) return false;
    int code = sqlite3_step(rows->statement);
    if (check(rows->database, code, &rows->failure) && code == SQLITE_ROW) return true;
    rows_cleanup(rows);
    return false;
}

bool rows_check(const struct rows *rows, struct error *err) {
    if (rows->failure.code == ERR_NONE) return true;
    *err = rows->failure;
    return false;
}

int64_t rows_int(struct rows *rows, int column) {
    return sqlite3_column_int64(rows->statement, column);
}

struct bytes rows_bytes(struct rows *rows, int column) {
    const void *data = sqlite3_column_blob(rows->statement, column);
    if (data == NULL) return BYTES_LITERAL("");
    return bytes_at(data, (size_t)sqlite3_column_bytes(rows->statement, column));
}

bool database_run(struct database *database, const char *sql, struct sql_values values,
                  struct error *err) {
    AUTO(rows) rows = database_query(database, sql, values);
    while (rows_next(&rows)) continue;
    return rows_check(&rows, err);
}

bool database_begin(struct database *database, struct error *err) {
    return database_run(database, "BEGIN IMMEDIATE", SQL_NO_VALUES, err);
}

bool database_commit(struct database *database, struct error *err) {
    return database_run(database, "COMMIT", SQL_NO_VALUES, err);
}

static bool attach(struct database *database, const char *path, struct error *err) {
    /* SQLite would take a name that starts with "file:" for a URI. */
    AUTO_FREE char *name = mem_format("%s%s", strncmp(path, "file:", 5) == 0 ? "./" : "", path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    int code = sqlite3_open_v2(name, &database->connection, flags, database->vfs.name);
    if (code == SQLITE_OK) {
        code = sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    }
    return check(database, code, err) &&
           run_script(database, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY", err);
}

static void detach(struct database *database) {
    ARRAY_EACH(known, &database->statements) (void)sqlite3_finalize(known->statement);
    ARRAY_DEINIT(&database->statements);
    CHECK(sqlite3_close(TAKE(database->connection)) == SQLITE_OK);
}

/* Builds the file under another name, where it needs no journal and a single sync. */
static bool create(struct database *database, const struct database_options *options,
                   struct error *err) {
    AUTO_FREE char *draft_path = mem_format("%s.new", options->path);
    AUTO_FREE char *start = mem_format(
        "PRAGMA page_size = %d; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; BEGIN;"
        "PRAGMA application_id = %" PRId32 "; PRAGMA user_version = %" PRId32,
        DATABASE_PAGE_BYTES, (int32_t)options->magic, options->format_version);
    AUTO(file) *draft = NULL;
    if (!disk_open(options->disk, draft_path, FILE_CREATE, &draft, err) ||
        !file_truncate(draft, 0, err) || !attach(database, draft_path, err) ||
        !run_script(database, start, err) || !run_script(database, options->schema, err) ||
        (options->populate != NULL && !options->populate(database, options->context, err)) ||
        !database_commit(database, err) ||
        !run_script(database, "PRAGMA journal_mode = WAL", err)) {
        return false;
    }
    detach(database);
    database_vfs_sync(&database->vfs, draft);
    database->is_new = true;
    return disk_rename(options->disk, draft_path, options->path, err);
}

/* Gives -1 for a missing file. */
static bool measure(struct disk *disk, const char *path, int64_t *out, struct error *err) {
    AUTO(file) *file = NULL;
    uint64_t size = 0;
    *out = -1;
    if (!disk_open(disk, path, FILE_EXISTING, &file, err)) return err->code == ERR_NOT_FOUND;
    if (!file_size(file, &size, err)) return false;
    *out = (int64_t)size;
    return true;
}

/* After a failed sync, pages can be read that no sync will ever write. A commit on top of them
 * would be lost with them in a power cut. Writing them again makes the next sync take them. */
static bool write_again(struct file *file, uint64_t size, struct error *err) {
    AUTO_FREE uint8_t *buffer = mem_alloc_raw(REWRITE_BYTES);
    for (uint64_t pos = 0; pos < size; pos += REWRITE_BYTES) {
        size_t read_bytes = 0;
        if (!file_read(file, pos, buffer, REWRITE_BYTES, &read_bytes, err) ||
            !file_write(file, pos, bytes_at(buffer, read_bytes), err)) {
            return false;
        }
    }
    return true;
}

/* Leaves both files in place and durable. A process that was killed may have left either its last
 * commit or the files' names in the page cache only. */
static bool prepare_files(struct database *database, const struct database_options *options,
                          struct error *err) {
    AUTO_FREE char *wal_path = mem_format("%s-wal", options->path);
    int64_t size = 0;
    int64_t wal_size = 0;
    if (!measure(options->disk, options->path, &size, err) ||
        !measure(options->disk, wal_path, &wal_size, err)) {
        return false;
    }
    if (size < 0 && wal_size > 0) {
        return error_set(err, ERR_DAMAGED, "%s is missing, but its -wal file is there",
                         options->path);
    }
    if (size < 0 && options->schema == NULL) {
        return error_set(err, ERR_NOT_FOUND, "%s is missing", options->path);
    }
    if (size >= 0 && size < DATABASE_PAGE_BYTES) {
        return error_set(err, ERR_DAMAGED, "%s is cut short, at %" PRId64 " bytes", options->path,
                         size);
    }
    if (size < 0 && !create(database, options, err)) return false;
    AUTO(file) *wal = NULL;
    if (!disk_open(options->disk, wal_path, FILE_CREATE, &wal, err)) return false;
    if (wal_size > 0) {
        if (!write_again(wal, (uint64_t)wal_size, err)) return false;
        database_vfs_sync(&database->vfs, wal);
    }
    database_vfs_sync_parent(&database->vfs, options->path);
    return true;
}

static bool read_number(struct database *database, const char *sql, int64_t *out,
                        struct error *err) {
    AUTO(rows) rows = database_query(database, sql, SQL_NO_VALUES);
    *out = rows_next(&rows) ? rows_int(&rows, 0) : 0;
    return rows_check(&rows, err);
}

static bool check_format(struct database *database, const struct database_options *options,
                         struct error *err) {
    int64_t magic = 0;
    int64_t version = 0;
    if (!read_number(database, "PRAGMA application_id", &magic, err) ||
        !read_number(database, "PRAGMA user_version", &version, err)) {
        return false;
    }
    if ((uint32_t)magic != options->magic || version < 1) {
        return error_set(err, ERR_DAMAGED, "%s is another kind of database", options->path);
    }
    if (version > options->format_version) {
        return error_set(err, ERR_UNSUPPORTED,
                         "%s has format %" PRId64 ", and this release reads up to %" PRId32
                         ": run the newer release that wrote it",
                         options->path, version, options->format_version);
    }
    return true;
}

bool database_open(const struct database_options *options, struct database **out,
                   struct error *err) {
    CHECK(options->format_version >= 1);
    AUTO(database) *database = MEM_NEW(struct database);
    database->path = mem_strdup(options->path);
    database_vfs_init(&database->vfs, options->disk, options->executor);
    if (!prepare_files(database, options, err) || !attach(database, options->path, err) ||
        !check_format(database, options, err) || !run_script(database, serving_pragmas, err)) {
        return false;
    }
    /* So that new commits never mix with the remains of a torn one. */
    fold_wal(database, SQLITE_CHECKPOINT_TRUNCATE);
    database->is_serving = true;
    *out = TAKE(database);
    return true;
}

void database_close(struct database *database) {
    if (database == NULL) return;
    if (database->is_serving) {
        roll_back(database);
        fold_wal(database, SQLITE_CHECKPOINT_TRUNCATE);
    }
    detach(database);
    database_vfs_deinit(&database->vfs);
    mem_free(database->path);
    mem_free(database);
}

bool database_is_new(const struct database *database) {
    return database->is_new;
}
