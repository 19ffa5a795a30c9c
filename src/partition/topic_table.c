#include "partition/topic_table.h"

#include "base/map.h"

struct topic_slot {
    struct topic *topic;
    struct uuid id;
    UT_hash_handle by_name, by_id;
    uint8_t key[]; /* The name, with "_" for ".". */
};

static void make_key(struct bytes name, uint8_t *out) {
    for (size_t i = 0; i < name.size; i++) out[i] = name.data[i] == '.' ? '_' : name.data[i];
}

bool topic_names_collide(struct bytes a, struct bytes b) {
    CHECK(a.size <= TOPIC_NAME_BYTES_MAX && b.size <= TOPIC_NAME_BYTES_MAX);
    uint8_t keys[2][TOPIC_NAME_BYTES_MAX];
    make_key(a, keys[0]);
    make_key(b, keys[1]);
    return bytes_equal(bytes_at(keys[0], a.size), bytes_at(keys[1], b.size));
}

static struct topic_slot *find_slot(const struct topic_table *table, struct uuid id) {
    struct topic_slot *slot = NULL;
    HASH_FIND(by_id, table->by_id, &id, sizeof id, slot);
    return slot;
}

static struct topic_slot *add_slot(struct topic_table *table, const struct topic *topic) {
    struct bytes name = bytes_of(topic->name);
    struct topic_slot *slot = mem_alloc(sizeof *slot + name.size);
    slot->id = topic->id;
    make_key(name, slot->key);
    HASH_ADD_KEYPTR(by_name, table->by_name, slot->key, name.size, slot);
    HASH_ADD(by_id, table->by_id, id, sizeof slot->id, slot);
    return slot;
}

static void remove_slot(struct topic_table *table, struct topic_slot *slot) {
    CHECK(table->by_name != NULL && table->by_id != NULL);
    HASH_DELETE(by_name, table->by_name, slot);
    HASH_DELETE(by_id, table->by_id, slot);
    mem_free(slot);
}

static int64_t counted_partitions(const struct topic *topic) {
    return topic == NULL || topic->is_internal ? 0 : topic->partition_count;
}

void topic_table_replace(struct topic_table *table, struct topic *before, struct topic *after) {
    CHECK(before != NULL || after != NULL);
    struct topic_slot *slot =
        before == NULL ? add_slot(table, after) : find_slot(table, before->id);
    CHECK(slot != NULL && slot->topic == before);
    table->partition_count += counted_partitions(after) - counted_partitions(before);
    if (after == NULL) {
        remove_slot(table, slot);
    } else {
        slot->topic = topic_ref(after);
    }
    topic_unref(before);
}

void topic_table_deinit(struct topic_table *table) {
    while (table->by_id != NULL) topic_table_replace(table, table->by_id->topic, NULL);
}

struct topic *topic_table_find_colliding(const struct topic_table *table, struct bytes name) {
    if (name.size == 0 || name.size > TOPIC_NAME_BYTES_MAX) return NULL;
    uint8_t key[TOPIC_NAME_BYTES_MAX];
    make_key(name, key);
    struct topic_slot *slot = NULL;
    HASH_FIND(by_name, table->by_name, key, name.size, slot);
    return slot == NULL ? NULL : slot->topic;
}

struct topic *topic_table_find(const struct topic_table *table, struct bytes name) {
    struct topic *topic = topic_table_find_colliding(table, name);
    return topic != NULL && memcmp(topic->name, name.data, name.size) == 0 ? topic : NULL;
}

struct topic *topic_table_find_id(const struct topic_table *table, struct uuid id) {
    struct topic_slot *slot = find_slot(table, id);
    return slot == NULL ? NULL : slot->topic;
}

size_t topic_table_count(const struct topic_table *table) {
    return HASH_CNT(by_id, table->by_id);
}

struct topic_list topic_table_list(const struct topic_table *table) {
    struct topic_list list = {0};
    for (struct topic_slot *slot = table->by_id; slot != NULL; slot = slot->by_id.next) {
        *ARRAY_PUSH(&list) = topic_ref(slot->topic);
    }
    return list;
}
