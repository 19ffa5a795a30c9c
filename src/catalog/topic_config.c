#include "catalog/topic_config.h"

#include "base/nearest_name.h"
#include "catalog/description.h"

const struct topic_key *topic_key_find(struct bytes name) {
    for (size_t i = 0; i < topic_key_count; i++) {
        if (bytes_equal(name, bytes_of(topic_keys[i].setting.name))) return &topic_keys[i];
    }
    return NULL;
}

static bool find_key(struct bytes name, const struct topic_key **out, struct error *err) {
    *out = topic_key_find(name);
    if (*out != NULL) return true;
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < topic_key_count; i++) {
        nearest_name_offer(&nearest, topic_keys[i].setting.name);
    }
    return error_set(err, ERR_INVALID, "unknown topic config %s: the nearest is %s", QUOTED(name),
                     nearest.name);
}

const char *config_entries_find(struct config_entries entries, const char *name) {
    ARRAY_EACH(entry, &entries) {
        if (strcmp(entry->name, name) == 0) return entry->value;
    }
    return NULL;
}

void config_entries_put(struct config_entries *entries, const char *name, const char *value) {
    size_t index = 0;
    while (index < entries->count && strcmp(entries->items[index].name, name) != 0) index++;
    if (value != NULL) {
        entries->items[index] = (struct config_entry){name, value};
        entries->count = MAX(entries->count, index + 1);
    } else if (index < entries->count) {
        ARRAY_REMOVE(entries, index, 1);
    }
}

static bool list_has(struct bytes list, struct bytes wanted) {
    struct setting_items items = setting_items_of(list);
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (bytes_equal(item, wanted)) return true;
    }
    return false;
}

/* Adds the items of `list` that are in neither `excluded` nor `out`. */
static void add_items(struct writer *out, struct bytes list, struct bytes excluded) {
    struct setting_items items = setting_items_of(list);
    for (struct bytes item; setting_items_next(&items, &item);) {
        if (item.size == 0 || list_has(excluded, item) || list_has(writer_result(out), item)) {
            continue;
        }
        if (out->size > 0) writer_u8(out, ',');
        writer_bytes(out, item);
    }
}

/* Gives the key's new value, or NULL for none. `current` is the value in effect. */
static bool apply_edit(const struct setting *setting, const struct config_edit *edit,
                       const char *current, struct arena *arena, const char **out,
                       struct error *err) {
    *out = NULL;
    if (edit->operation == CONFIG_DELETE) return true;
    struct bytes value = edit->value;
    AUTO(writer) list = {0};
    if (edit->operation != CONFIG_SET && !bytes_is_null(value)) {
        if (setting->type != SETTING_LIST && setting->type != SETTING_CHOICES) {
            return error_set(err, ERR_INVALID, "%s is not a list, so it can only be set or deleted",
                             setting->name);
        }
        bool is_append = edit->operation == CONFIG_APPEND;
        add_items(&list, bytes_of(current), is_append ? (struct bytes){0} : value);
        if (is_append) add_items(&list, value, (struct bytes){0});
        value = list.size == 0 ? BYTES_LITERAL("") : writer_result(&list);
    }
    if (!setting_parse(setting, value, NULL, NULL, err)) return false;
    *out = setting_normalize(setting, value, arena);
    return true;
}

bool config_entries_edit(struct config_entries base, struct config_edits edits,
                         const struct broker_settings *settings, struct arena *arena,
                         struct config_entries *out, struct error *err) {
    size_t count_max = MIN(base.count + edits.count, topic_key_count);
    if (count_max == 0) { /* As for most topics, whose arena then stays empty. */
        *out = (struct config_entries){0};
        return true;
    }
    struct config_entries entries = {ARENA_ARRAY(arena, struct config_entry, count_max), 0};
    const struct topic_key *key = NULL;
    ARRAY_EACH(entry, &base) {
        if (!find_key(bytes_of(entry->name), &key, err)) return false;
        config_entries_put(&entries, key->setting.name, entry->value);
    }
    AUTO(arena) scratch = {0}; /* Values that later edits replace must not stay in `arena`. */
    ARRAY_EACH(edit, &edits) {
        if (edit->operation == CONFIG_DELETE && topic_key_find(edit->name) == NULL) continue;
        if (!find_key(edit->name, &key, err)) return false;
        const char *current = describe_topic_key(key, entries, settings).values[0].text;
        const char *value = NULL;
        if (!apply_edit(&key->setting, edit, current, &scratch, &value, err)) return false;
        config_entries_put(&entries, key->setting.name, value);
    }
    ARRAY_EACH(entry, &entries) entry->value = arena_format(arena, "%s", entry->value);
    *out = entries;
    return true;
}

bool topic_config_resolve(const struct topic_config *defaults, struct config_entries entries,
                          struct topic_config *out, struct error *err) {
    *out = *defaults;
    ARRAY_EACH(entry, &entries) {
        const struct topic_key *key = NULL;
        if (!find_key(bytes_of(entry->name), &key, err) ||
            !setting_parse(&key->setting, bytes_of(entry->value), NULL, out, err)) {
            return false;
        }
    }
    return true;
}

static bool exceeds_retention(int64_t local, int64_t whole) {
    return whole >= 0 && (local == -1 || local > whole);
}

bool topic_config_check(const struct topic_config *config, struct error *err) {
    if (config->min_compaction_lag_ms > config->max_compaction_lag_ms) {
        return error_set(err, ERR_INVALID, "min.compaction.lag.ms is above max.compaction.lag.ms");
    }
    if (!config->is_remote_storage_enabled) return true;
    if (exceeds_retention(config->local_retention_ms, config->retention_ms)) {
        return error_set(err, ERR_INVALID, "local.retention.ms is above retention.ms");
    }
    if (exceeds_retention(config->local_retention_bytes, config->retention_bytes)) {
        return error_set(err, ERR_INVALID, "local.retention.bytes is above retention.bytes");
    }
    return true;
}
