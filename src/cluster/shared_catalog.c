#include "cluster/shared_catalog.h"

#include "base/reader.h"
#include "os/wait.h"

#include <stdio.h>

enum {
    PIECE_BYTES = 128 * KIB,
    PAGE_PIECE_COUNT = 32,
    RUN_BYTES_MIN = 64 * KIB,
    COMMIT_COST_BYTES = 256
};

static struct shared_catalog *self(struct catalog *catalog) {
    return CONTAINER_OF(catalog, struct shared_catalog, catalog);
}

static const char *piece_key(uint64_t number, size_t index, struct key *out) {
    (void)snprintf(out->text, sizeof out->text, "%s/%08zx", LOG_KEY(KEY_COMMIT, number), index);
    return out->text;
}

size_t catalog_piece_count(struct bytes commit) {
    return (commit.size + PIECE_BYTES - 1) / PIECE_BYTES;
}

/* A piece begins with the count of all, since a controller that failed may have left more. */
void plan_put_catalog_piece(struct etcd_plan *plan, struct bytes commit, size_t index,
                            uint64_t start, uint64_t number) {
    size_t count = catalog_piece_count(commit);
    struct bytes rest = bytes_from(commit, index * PIECE_BYTES);
    AUTO(writer) value = {0};
    writer_u32(&value, (uint32_t)count);
    writer_bytes(&value, bytes_slice(rest, 0, MIN(rest.size, PIECE_BYTES)));
    plan_put(plan, piece_key(number, index, &(struct key){{0}}), writer_result(&value));
    if (index + 1 < count) return;
    writer_clear(&value);
    writer_format(&value, "%s %s", LOG_KEY("", start), LOG_KEY("", number + 1));
    plan_put(plan, KEY_CATALOG, writer_result(&value));
    if (start == number && start > 0) plan_delete(plan, KEY_COMMIT, LOG_KEY(KEY_COMMIT, start));
}

static bool put_commit(struct shared_catalog *catalog, struct bytes commit, uint64_t start,
                       struct error *err) {
    size_t count = catalog_piece_count(commit);
    for (size_t i = 0; i < count; i++) {
        AUTO(etcd_plan) plan = {0};
        plan_put_catalog_piece(&plan, commit, i, start, catalog->end);
        if (!session_commit(catalog->session, &plan, err)) return false;
        if (i + 1 == count) session_catch_up(catalog->session, &plan);
    }
    if (start == catalog->end) catalog->run_bytes = 0;
    catalog->run_bytes += commit.size + COMMIT_COST_BYTES;
    catalog->start = start;
    catalog->end++;
    return true;
}

static bool commit(struct catalog *base, const struct catalog_write *writes, size_t count,
                   struct error *err) {
    struct shared_catalog *catalog = self(base);
    if (base->is_followed) {
        return error_set(err, ERR_UNAVAILABLE, "another broker is the controller");
    }
    AUTO(writer) encoded = {0};
    catalog_commit_encode(writes, count, &encoded);
    if (!put_commit(catalog, writer_result(&encoded), catalog->start, err)) return false;
    CHECK(catalog_table_apply(&catalog->table, writer_result(&encoded), err));
    AUTO(arena) arena = {0};
    struct catalog_writes own = catalog_table_take_change(&catalog->table, &arena);
    catalog_writes_cleanup(&own); /* Its caller knows them already. */
    if (catalog->run_bytes < 2 * catalog->table.size_bytes + RUN_BYTES_MIN) return true;
    writer_clear(&encoded);
    catalog_table_encode(&catalog->table, &encoded);
    struct error unused; /* Only a session that is lost fails. */
    (void)!put_commit(catalog, writer_result(&encoded), catalog->end, &unused);
    return true;
}

static bool load(struct catalog *base, struct arena *arena, struct catalog_content *out,
                 struct error *err) {
    *out = (struct catalog_content){self(base)->session->facts.cluster_id, UINT64_MAX};
    catalog_table_read(&self(base)->table, NULL, arena, out);
    return true;
}

static bool load_records(struct catalog *base, const char *kind, struct arena *arena,
                         struct catalog_records *out, struct error *err) {
    struct catalog_content content;
    catalog_table_read(&self(base)->table, kind, arena, &content);
    *out = content.records;
    return true;
}

struct reading {
    struct shared_catalog *catalog;
    uint64_t start, number;
    size_t index;
    struct writer commit;
};

static void reading_cleanup(struct reading *reading) {
    writer_deinit(&reading->commit);
}

static bool take_piece(struct reading *reading, const struct etcd_pair *piece, struct error *err) {
    struct shared_catalog *catalog = reading->catalog;
    if (strcmp(piece->key, piece_key(reading->number, reading->index, &(struct key){{0}})) != 0) {
        return true;
    }
    struct reader in = reader_of(piece->value);
    size_t count = reader_u32(&in);
    writer_bytes(&reading->commit, reader_bytes(&in, reader_left(&in)));
    if (++reading->index < count) return true;
    if (!catalog_table_apply(&catalog->table, writer_result(&reading->commit), err)) {
        return error_wrap(err, "the catalog in etcd, at %s", piece->key);
    }
    if (reading->number == reading->start) catalog->run_bytes = 0;
    catalog->run_bytes += reading->commit.size + COMMIT_COST_BYTES;
    catalog->start = reading->start;
    catalog->end = ++reading->number;
    reading->index = 0;
    writer_clear(&reading->commit);
    return true;
}

static bool parse_head(const char *text, uint64_t *start, uint64_t *end, struct error *err) {
    if (text == NULL) return true;
    const char *space = strchr(text, ' ');
    AUTO_FREE char *first = mem_format("%.*s", space == NULL ? 0 : (int)(space - text), text);
    return (space != NULL && key_parse(first, "", start) && key_parse(space + 1, "", end)) ||
           error_set(err, ERR_DAMAGED, "the key " KEY_CATALOG " in etcd is damaged");
}

static bool read_commits(struct shared_catalog *catalog, struct error *err) {
    struct session *session = catalog->session;
    AUTO(etcd_plan) head = {0};
    plan_get(&head, KEY_CATALOG);
    AUTO(reading) reading = {catalog};
    uint64_t end = 0;
    if (!plan_run(&head, session->host, session->etcd, err) ||
        !parse_head(operation_text(&head.then.items[0]), &reading.start, &end, err)) {
        return false;
    }
    reading.number = MAX(catalog->end, reading.start);
    if (reading.number >= end) return true;
    AUTO(etcd_scan) scan = {session->host,
                            session->etcd,
                            LOG_KEY(KEY_COMMIT, reading.number),
                            LOG_KEY(KEY_COMMIT, end),
                            PAGE_PIECE_COUNT,
                            head.request.revision};
    while (etcd_scan_next(&scan, err)) {
        ARRAY_EACH(piece, &scan.page) {
            if (!take_piece(&reading, piece, err)) return false;
        }
    }
    return !scan.has_failed &&
           (reading.number == end ||
            error_set(err, ERR_DAMAGED, "the catalog in etcd lacks commit %" PRIx64,
                      reading.number));
}

static bool catch_up_in_turn(struct shared_catalog *catalog, struct error *err) {
    if (!read_commits(catalog, err)) return false;
    AUTO(arena) arena = {0};
    AUTO(catalog_writes) writes = catalog_table_take_change(&catalog->table, &arena);
    if (writes.count == 0 || catalog->listener == NULL ||
        catalog->listener->hear(catalog->listener, writes, err)) {
        return true;
    }
    if (err->code != ERR_UNSUPPORTED) err->code = ERR_DAMAGED;
    return error_wrap(err, "the catalog in etcd");
}

bool shared_catalog_catch_up(struct shared_catalog *catalog, struct error *err) {
    wait_for_unit(&catalog->catalog.turns, catalog->session->host.clock);
    bool is_current = catch_up_in_turn(catalog, err);
    catalog_end_turn(&catalog->catalog);
    return is_current;
}

void shared_catalog_init(struct shared_catalog *catalog, struct session *session) {
    static const struct catalog_functions functions = {load, load_records, commit};
    *catalog =
        (struct shared_catalog){{&functions, "the catalog in etcd", .is_followed = true}, session};
    budget_init(&catalog->catalog.turns, session->host.executor, 1);
}

void shared_catalog_deinit(struct shared_catalog *catalog) {
    catalog_table_cleanup(&catalog->table);
    budget_deinit(&catalog->catalog.turns);
}
