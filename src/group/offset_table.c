#include "group/offset_table.h"

/* With the spare room of its array. */
enum { TOPIC_BYTES = sizeof(struct offset_topic) + 4 * sizeof(struct offset) };

/* Both searches give the place where the item is, or would go. */
static bool search_topic(const struct offset_table *table, struct bytes name, size_t *out) {
    size_t start = 0;
    for (size_t end = table->count; start < end;) {
        size_t middle = start + (end - start) / 2;
        if (bytes_compare(table->items[middle].name, name) < 0) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    *out = start;
    return start < table->count && bytes_equal(table->items[start].name, name);
}

static bool search_partition(const struct offset_topic *topic, int32_t partition, size_t *out) {
    size_t start = 0;
    for (size_t end = topic->count; start < end;) {
        size_t middle = start + (end - start) / 2;
        if (topic->items[middle].partition < partition) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    *out = start;
    return start < topic->count && topic->items[start].partition == partition;
}

static void topic_deinit(struct offset_topic *topic) {
    ARRAY_EACH(offset, topic) bytes_free(&offset->metadata);
    ARRAY_DEINIT(topic);
    bytes_free(&topic->name);
}

void offset_table_deinit(struct offset_table *table) {
    ARRAY_EACH(topic, table) topic_deinit(topic);
    ARRAY_DEINIT(table);
    table->offset_count = table->size_bytes = 0;
}

const struct offset *offset_table_find(const struct offset_table *table, struct bytes topic,
                                       int32_t partition) {
    size_t i = 0;
    size_t j = 0;
    if (!search_topic(table, topic, &i)) return NULL;
    return search_partition(&table->items[i], partition, &j) ? &table->items[i].items[j] : NULL;
}

bool offset_table_put(struct offset_table *table, struct bytes topic, const struct offset *offset) {
    size_t i = 0;
    size_t j = 0;
    if (!search_topic(table, topic, &i)) {
        ARRAY_INSERT(table, i)->name = bytes_copy(topic);
        table->size_bytes += TOPIC_BYTES + topic.size;
    }
    struct offset_topic *offsets = &table->items[i];
    bool is_new = !search_partition(offsets, offset->partition, &j);
    struct offset *stored = is_new ? ARRAY_INSERT(offsets, j) : &offsets->items[j];
    table->size_bytes += (is_new ? sizeof *stored : 0) + offset->metadata.size;
    table->size_bytes -= stored->metadata.size;
    bytes_free(&stored->metadata);
    *stored = *offset;
    stored->metadata = offset->metadata.size > 0 ? bytes_copy(offset->metadata) : bytes_of(NULL);
    table->offset_count += is_new;
    return is_new;
}

bool offset_table_remove(struct offset_table *table, struct bytes topic, int32_t partition) {
    size_t i = 0;
    size_t j = 0;
    if (!search_topic(table, topic, &i)) return false;
    struct offset_topic *offsets = &table->items[i];
    if (!search_partition(offsets, partition, &j)) return false;
    table->size_bytes -= sizeof(struct offset) + offsets->items[j].metadata.size;
    bytes_free(&offsets->items[j].metadata);
    ARRAY_REMOVE(offsets, j, 1);
    table->offset_count--;
    if (offsets->count == 0) {
        table->size_bytes -= TOPIC_BYTES + offsets->name.size;
        topic_deinit(offsets);
        ARRAY_REMOVE(table, i, 1);
    }
    return true;
}
