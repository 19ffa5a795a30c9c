#include "auth/quota_table.h"

#include "base/envelope.h"

#include <stdlib.h>

static const struct envelope envelope = {"VrvQ", 1};

static int compare_names(const struct quota_name *a, const struct quota_name *b) {
    if (a->form != b->form) return (int)a->form - (int)b->form;
    return a->form == QUOTA_NAMED ? bytes_compare(a->text, b->text) : 0;
}

int quota_entity_compare(const struct quota_entity *a, const struct quota_entity *b) {
    return compare_names(&a->user, &b->user) ?: compare_names(&a->client_id, &b->client_id);
}

/* A quota starts with its entity. */
static int compare_quotas(const void *a, const void *b) {
    return quota_entity_compare(a, b);
}

static void copy_name(struct quota_name *name, struct arena *arena) {
    struct bytes text = bytes_is_null(name->text) ? BYTES_LITERAL("") : name->text;
    name->text = name->form == QUOTA_NAMED ? arena_copy(arena, text) : bytes_of(NULL);
}

struct quota_list quota_table_copy(struct quota_list quotas, struct arena *arena) {
    struct quota_list copy = {ARENA_ARRAY(arena, struct quota, quotas.count)};
    ARRAY_EACH(quota, &quotas) {
        if (quota_is_empty(quota)) continue;
        struct quota *kept = &copy.items[copy.count++];
        *kept = *quota;
        copy_name(&kept->entity.user, arena);
        copy_name(&kept->entity.client_id, arena);
    }
    qsort(copy.items, copy.count, sizeof *copy.items, compare_quotas);
    return copy;
}

struct quota *quota_table_find(struct quota_list table, const struct quota_entity *entity) {
    return bsearch(entity, table.items, table.count, sizeof *table.items, compare_quotas);
}

const struct quota *quota_table_match(struct quota_list table, enum quota_kind kind,
                                      struct bytes user, struct bytes client_id) {
    /* The user counts first. On each side a name beats the default, and that beats none. */
    for (int user_form = QUOTA_NAMED; user_form >= QUOTA_ABSENT; user_form--) {
        for (int client_form = QUOTA_NAMED; client_form >= QUOTA_ABSENT; client_form--) {
            struct quota_entity entity = {{user_form, user}, {client_form, client_id}};
            const struct quota *quota = quota_table_find(table, &entity);
            if (quota != NULL && quota->rates[kind] > 0) return quota;
        }
    }
    return NULL;
}

static void write_name(struct writer *out, const struct quota_name *name) {
    writer_u8(out, (uint8_t)name->form);
    if (name->form != QUOTA_NAMED) return;
    writer_u16(out, (uint16_t)name->text.size);
    writer_bytes(out, name->text);
}

static struct quota_name read_name(struct reader *in) {
    struct quota_name name = {reader_u8(in)};
    if (name.form > QUOTA_NAMED) reader_fail(in, "a name has an unknown form");
    if (name.form != QUOTA_NAMED) return name;
    size_t size = reader_u16(in);
    name.text = reader_bytes(in, size);
    return name;
}

struct catalog_record quota_record_encode(const struct quota *quota, struct arena *arena) {
    AUTO(writer) key = {0};
    write_name(&key, &quota->entity.user);
    write_name(&key, &quota->entity.client_id);
    AUTO(writer) value = {0};
    size_t start_pos = envelope_begin(&envelope, &value);
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        writer_u64(&value, (uint64_t)quota->rates[kind]);
    }
    envelope_end(start_pos, &value);
    return (struct catalog_record){QUOTA_RECORD_KIND, arena_copy(arena, writer_result(&key)),
                                   arena_copy(arena, writer_result(&value))};
}

bool quota_record_decode(const struct catalog_record *record, struct quota *out,
                         struct error *err) {
    struct reader value;
    if (!envelope_open(&envelope, record->value, &value, err)) return false;
    for (int kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        out->rates[kind] = (double)reader_u64(&value);
    }
    struct reader key = reader_of(record->key);
    out->entity.user = read_name(&key);
    out->entity.client_id = read_name(&key);
    return envelope_close(&value, err) && envelope_close(&key, err);
}
