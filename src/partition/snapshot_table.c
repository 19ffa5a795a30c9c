#include "partition/snapshot_table.h"

#include "base/map.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { NAMED_TOPIC_BYTES_MAX = 200 };

struct snapshot_slot {
    struct snapshot *snapshot;
    UT_hash_handle hh;
};

static struct snapshot_slot *find_slot(const struct snapshot_table *table, struct bytes name) {
    struct snapshot_slot *slot = NULL;
    if (name.size > 0 && name.size <= SNAPSHOT_NAME_BYTES_MAX) {
        HASH_FIND(hh, table->slots, name.data, name.size, slot);
    }
    return slot;
}

void snapshot_table_add(struct snapshot_table *table, struct snapshot *snapshot) {
    struct snapshot_slot *slot = MEM_NEW(struct snapshot_slot);
    slot->snapshot = snapshot_ref(snapshot);
    HASH_ADD_KEYPTR(hh, table->slots, snapshot->name, strlen(snapshot->name), slot);
    table->last_number = MAX(table->last_number, snapshot->number);
}

static void remove_slot(struct snapshot_table *table, struct snapshot_slot *slot) {
    CHECK(slot != NULL && table->slots != NULL);
    HASH_DEL(table->slots, slot);
    snapshot_unref(slot->snapshot);
    mem_free(slot);
}

void snapshot_table_remove(struct snapshot_table *table, const struct snapshot *snapshot) {
    remove_slot(table, find_slot(table, bytes_of(snapshot->name)));
}

void snapshot_table_deinit(struct snapshot_table *table) {
    while (table->slots != NULL) remove_slot(table, table->slots);
}

struct snapshot *snapshot_table_find(const struct snapshot_table *table, struct bytes name) {
    struct snapshot_slot *slot = find_slot(table, name);
    return slot == NULL ? NULL : slot->snapshot;
}

struct snapshot_list snapshot_table_list(const struct snapshot_table *table) {
    struct snapshot_list list = {0};
    for (struct snapshot_slot *slot = table->slots; slot != NULL; slot = slot->hh.next) {
        *ARRAY_PUSH(&list) = snapshot_ref(slot->snapshot);
    }
    return list;
}

static int compare_numbers(const void *left, const void *right) {
    uint64_t a = (*(struct snapshot *const *)left)->number;
    uint64_t b = (*(struct snapshot *const *)right)->number;
    return (a > b) - (a < b);
}

void snapshot_list_sort(struct snapshot_list *list) {
    if (list->count > 1) qsort(list->items, list->count, ARRAY_ITEM_BYTES(list), compare_numbers);
}

/* As auto-20260301T140500Z-delete-orders. */
static char *auto_name(const struct snapshot *snapshot) {
    time_t seconds = snapshot->created_wall_ms / 1000;
    struct tm utc = {0};
    gmtime_r(&seconds, &utc);
    char when[24] = "";
    (void)strftime(when, sizeof when, "%Y%m%dT%H%M%SZ", &utc);
    if (!snapshot_kind_is_undo(snapshot->kind)) return mem_format(SNAPSHOT_AUTO_PREFIX "%s", when);
    return mem_format(SNAPSHOT_AUTO_PREFIX "%s-%s-%.*s", when, snapshot_kind_name(snapshot->kind),
                      NAMED_TOPIC_BYTES_MAX, snapshot->topics.items[0].topic->name);
}

void snapshot_table_prepare(struct snapshot_table *table, struct snapshot *snapshot) {
    snapshot->number = ++table->last_number;
    if (snapshot->name != NULL) return;
    AUTO_FREE char *stem = auto_name(snapshot);
    char name[SNAPSHOT_NAME_BYTES_MAX + 1];
    (void)snprintf(name, sizeof name, "%s", stem);
    for (int i = 2; find_slot(table, bytes_of(name)) != NULL; i++) {
        (void)snprintf(name, sizeof name, "%s-%d", stem, i);
    }
    snapshot->name = arena_format(&snapshot->arena, "%s", name);
}
