/* One SQLite database on a `struct disk`. Calls block, as the disk's do. One thread at a time may
 * use it, and the caller sees to it that no other process opens the file.
 *
 * Q1: A commit that succeeds is durable. One that fails is not applied, now or after a crash.
 *     Where that cannot be known, the executor halts.
 * Q2: What an opened database shows is durable.
 * Q3: A database appears whole, with its schema and first rows, or not at all.
 * Q4: After any failure no transaction is open: it has been rolled back.
 * Q5: On a full disk, a commit that adds no page and fits the log's file works at its second try.
 *
 * A full disk is ERR_NO_SPACE, and corruption ERR_DAMAGED. Errors name the path. */
#pragma once

#include "os/disk.h"
#include "os/executor.h"

struct database;

struct database_options {
    struct disk *disk;
    struct executor *executor;
    const char *path;       /* In a directory that exists. SQLite adds `path`-wal. */
    uint32_t magic;         /* A file with another is ERR_DAMAGED. */
    int32_t format_version; /* From 1. A file with a newer one is ERR_UNSUPPORTED. */

    /* The statements that make a missing database. If NULL, a missing one is ERR_NOT_FOUND. */
    const char *schema;
    /* May be NULL. Adds the first rows of a new database, inside the schema's transaction. */
    bool (*populate)(struct database *database, void *context, struct error *err);
    void *context;
};

MUST_USE bool database_open(const struct database_options *options, struct database **out,
                            struct error *err);
void database_close(struct database *database);
static inline void database_cleanup(struct database **database) {
    database_close(*database);
}

/* True if database_open has just created it. */
bool database_is_new(const struct database *database);

/* A parameter of a statement. Null bytes are bound as empty. */
struct sql_value {
    enum { SQL_KIND_INT, SQL_KIND_TEXT, SQL_KIND_BLOB } kind;
    int64_t number;
    struct bytes bytes;
};

struct sql_values {
    const struct sql_value *items;
    size_t count;
};

#define SQL_INT(value) ((struct sql_value){.kind = SQL_KIND_INT, .number = (int64_t)(value)})
#define SQL_TEXT(value) ((struct sql_value){.kind = SQL_KIND_TEXT, .bytes = (value)})
#define SQL_BLOB(value) ((struct sql_value){.kind = SQL_KIND_BLOB, .bytes = (value)})
#define SQL_NO_VALUES ((struct sql_values){0})
#define SQL_VALUES(...)                                                                            \
    ((struct sql_values){(struct sql_value[]){__VA_ARGS__},                                        \
                         sizeof((struct sql_value[]){__VA_ARGS__}) / sizeof(struct sql_value)})

/* Runs one statement, which commits by itself outside a transaction:
 *     database_run(database, "DELETE FROM logs WHERE id = ?", SQL_VALUES(SQL_INT(id)), err)
 * `sql` must be a string constant, here and below: its compiled form is kept by its address. */
MUST_USE bool database_run(struct database *database, const char *sql, struct sql_values values,
                           struct error *err);

MUST_USE bool database_begin(struct database *database, struct error *err);
MUST_USE bool database_commit(struct database *database, struct error *err);

/* The result of a query. Failure is sticky, and ends the rows:
 *     AUTO(rows) rows = database_query(database, "SELECT id FROM logs", SQL_NO_VALUES);
 *     while (rows_next(&rows)) use(rows_int(&rows, 0));
 *     return rows_check(&rows, err);
 * The values' bytes must outlive it. Reach its end, or release it, before a commit. */
struct rows {
    struct database *database;
    struct sqlite3_stmt *statement; /* NULL after the last row. */
    struct error failure;
};

struct rows database_query(struct database *database, const char *sql, struct sql_values values);
void rows_cleanup(struct rows *rows);

MUST_USE bool rows_next(struct rows *rows);
MUST_USE bool rows_check(const struct rows *rows, struct error *err);

/* Columns count from 0. The bytes, of a text or a blob, are valid until the next row. */
int64_t rows_int(struct rows *rows, int column);
struct bytes rows_bytes(struct rows *rows, int column);
