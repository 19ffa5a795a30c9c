#include "cluster/catalog_table.h"

#include "base/envelope.h"
#include "base/map.h"
#include "base/sized.h"
#include "catalog/topic_body.h"

#include <stdlib.h>

static const struct envelope COMMIT_ENVELOPE = {"VCCA", 1};

/* A name is a record's kind, a NUL and its key. A topic has the empty kind. */
struct catalog_entry {
    struct bytes name;
    struct bytes value;   /* Null if it is dropped. */
    struct bytes earlier; /* While it is touched: the value before that, or null. */
    bool is_touched;
    UT_hash_handle hh;
};

static void remove_entry(struct catalog_table *table, struct catalog_entry *entry) {
    CHECK(table->entries != NULL);
    HASH_DEL(table->entries, entry);
    bytes_free(&entry->name);
    bytes_free(&entry->value);
    bytes_free(&entry->earlier);
    mem_free(entry);
}

void catalog_table_cleanup(struct catalog_table *table) {
    while (table->entries != NULL) remove_entry(table, table->entries);
    ARRAY_DEINIT(&table->touched);
}

static void write_entry(const char *kind, struct bytes key, struct bytes value,
                        struct writer *out) {
    writer_u32(out, (uint32_t)(strlen(kind) + 1 + key.size));
    writer_bytes(out, bytes_at(kind, strlen(kind) + 1));
    writer_bytes(out, key);
    writer_u8(out, !bytes_is_null(value));
    sized_write(out, value);
}

void catalog_commit_encode(const struct catalog_write *writes, size_t count, struct writer *out) {
    size_t start_pos = envelope_begin(&COMMIT_ENVELOPE, out);
    writer_u8(out, false);
    for (const struct catalog_write *write = writes; write < writes + count; write++) {
        const struct catalog_record *record = &write->record;
        AUTO(writer) body = {0};
        if (write->kind == CATALOG_PUT_RECORD) {
            write_entry(record->kind, record->key,
                        record->value.size > 0 ? record->value : BYTES_LITERAL(""), out);
        } else if (write->kind == CATALOG_DROP_RECORD) {
            write_entry(record->kind, record->key, (struct bytes){0}, out);
        } else {
            if (write->kind != CATALOG_REMOVE) topic_body_encode(&write->topic, &body);
            write_entry("", bytes_of(write->topic.name), bytes_at(body.data, body.size), out);
        }
    }
    envelope_end(start_pos, out);
}

static const char *kind_of(const struct catalog_entry *entry) {
    return (const char *)entry->name.data;
}

static struct bytes key_of(const struct catalog_entry *entry) {
    return bytes_from(entry->name, strlen(kind_of(entry)) + 1);
}

void catalog_table_encode(const struct catalog_table *table, struct writer *out) {
    size_t start_pos = envelope_begin(&COMMIT_ENVELOPE, out);
    writer_u8(out, true);
    for (const struct catalog_entry *each = table->entries; each != NULL; each = each->hh.next) {
        if (!bytes_is_null(each->value)) write_entry(kind_of(each), key_of(each), each->value, out);
    }
    envelope_end(start_pos, out);
}

static void set_value(struct catalog_table *table, struct catalog_entry *entry,
                      struct bytes value) {
    if (!bytes_is_null(entry->value)) table->size_bytes -= entry->name.size + entry->value.size;
    if (!bytes_is_null(value)) table->size_bytes += entry->name.size + value.size;
    if (!entry->is_touched) {
        entry->is_touched = true;
        entry->earlier = TAKE(entry->value);
        *ARRAY_PUSH(&table->touched) = entry;
    }
    bytes_free(&entry->value);
    entry->value = bytes_copy(value);
}

static struct catalog_topic read_topic(struct reader *in, struct bytes name, struct arena *arena) {
    struct catalog_topic topic = {(const char *)arena_copy(arena, name).data};
    topic_body_decode(in, arena, &topic);
    return topic;
}

static bool is_topic_body(struct bytes value) {
    AUTO(arena) arena = {0};
    struct reader in = reader_of(value);
    return read_topic(&in, BYTES_LITERAL(""), &arena).partition_count > 0 && reader_ok(&in);
}

static void apply_entry(struct catalog_table *table, struct reader *in) {
    struct bytes name = sized_read(in);
    bool is_put = reader_u8(in) != 0;
    struct bytes value = sized_read(in);
    if (!reader_ok(in) || bytes_is_null(name) || memchr(name.data, 0, name.size) == NULL ||
        (is_put && name.data[0] == 0 && !is_topic_body(value))) {
        reader_fail(in, "an entry is malformed");
        return;
    }
    struct catalog_entry *entry = NULL;
    HASH_FIND(hh, table->entries, name.data, name.size, entry);
    if (entry == NULL) {
        entry = MEM_NEW(struct catalog_entry);
        entry->name = bytes_copy(name);
        HASH_ADD_KEYPTR(hh, table->entries, entry->name.data, entry->name.size, entry);
    }
    set_value(table, entry, is_put ? value : (struct bytes){0});
}

bool catalog_table_apply(struct catalog_table *table, struct bytes commit, struct error *err) {
    struct reader in;
    if (!envelope_open(&COMMIT_ENVELOPE, commit, &in, err)) return false;
    bool is_whole = reader_u8(&in) != 0;
    for (struct catalog_entry *each = table->entries; is_whole && each != NULL;
         each = each->hh.next) {
        set_value(table, each, (struct bytes){0});
    }
    while (reader_left(&in) > 0) apply_entry(table, &in);
    return envelope_close(&in, err);
}

static struct catalog_topic topic_of(const struct catalog_entry *entry, struct arena *arena) {
    struct reader in = reader_of(entry->value);
    return read_topic(&in, key_of(entry), arena);
}

static struct catalog_record record_of(const struct catalog_entry *entry, struct arena *arena) {
    return (struct catalog_record){arena_format(arena, "%s", kind_of(entry)),
                                   arena_copy(arena, key_of(entry)),
                                   arena_copy(arena, entry->value)};
}

static bool is_topic(const struct catalog_entry *entry) {
    return kind_of(entry)[0] == '\0';
}

/* A topic's body begins with its id. */
static bool is_same_topic(const struct catalog_entry *entry) {
    return !bytes_is_null(entry->earlier) && !bytes_is_null(entry->value) &&
           memcmp(entry->earlier.data, entry->value.data, sizeof(struct uuid)) == 0;
}

static bool has_changed(const struct catalog_entry *entry) {
    return bytes_is_null(entry->earlier) != bytes_is_null(entry->value) ||
           !bytes_equal(entry->earlier, entry->value);
}

struct catalog_writes catalog_table_take_change(struct catalog_table *table, struct arena *arena) {
    struct catalog_writes writes = {0};
    ARRAY_EACH(each, &table->touched) {
        if (!is_topic(*each) || bytes_is_null((*each)->earlier) || is_same_topic(*each)) continue;
        const char *name = (const char *)arena_copy(arena, key_of(*each)).data;
        *ARRAY_PUSH(&writes) = (struct catalog_write){CATALOG_REMOVE, {name}};
    }
    ARRAY_EACH(each, &table->touched) {
        struct catalog_entry *entry = *each;
        bool is_put = !bytes_is_null(entry->value);
        if (has_changed(entry) && !is_topic(entry)) {
            *ARRAY_PUSH(&writes) =
                (struct catalog_write){is_put ? CATALOG_PUT_RECORD : CATALOG_DROP_RECORD,
                                       .record = record_of(entry, arena)};
        } else if (has_changed(entry) && is_put) {
            *ARRAY_PUSH(&writes) = (struct catalog_write){
                is_same_topic(entry) ? CATALOG_REPLACE : CATALOG_ADD, topic_of(entry, arena)};
        }
        entry->is_touched = false;
        bytes_free(&entry->earlier);
        if (!is_put) remove_entry(table, entry);
    }
    ARRAY_DEINIT(&table->touched);
    return writes;
}

static int compare_records(const void *left, const void *right) {
    const struct catalog_record *a = left;
    const struct catalog_record *b = right;
    return strcmp(a->kind, b->kind) ?: bytes_compare(a->key, b->key);
}

void catalog_table_read(const struct catalog_table *table, const char *kind, struct arena *arena,
                        struct catalog_content *out) {
    size_t count = HASH_COUNT(table->entries);
    out->topics.items = ARENA_ARRAY(arena, struct catalog_topic, kind == NULL ? count : 0);
    out->records.items = ARENA_ARRAY(arena, struct catalog_record, count);
    out->topics.count = out->records.count = 0;
    for (const struct catalog_entry *each = table->entries; each != NULL; each = each->hh.next) {
        if (bytes_is_null(each->value) || (kind != NULL && strcmp(kind, kind_of(each)) != 0)) {
            continue;
        }
        if (is_topic(each)) {
            out->topics.items[out->topics.count++] = topic_of(each, arena);
        } else {
            out->records.items[out->records.count++] = record_of(each, arena);
        }
    }
    qsort(out->records.items, out->records.count, sizeof *out->records.items, compare_records);
}
