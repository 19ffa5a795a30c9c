/* The broker's settings and the configuration of topics. */
#include "admin/configs.h"

#include "admin/handlers.h"
#include "admin/relay.h"
#include "admin/removal.h"
#include "catalog/description.h"
#include "clean/retention.h"
#include "os/latch.h"
#include "partition/partition.h"

static const char *type_name(enum setting_type type) {
    switch (type) {
    case SETTING_BOOLEAN: return "boolean";
    case SETTING_INT:
    case SETTING_LONG: return "integer";
    case SETTING_DOUBLE: return "number";
    case SETTING_CHOICES:
    case SETTING_LIST: return "list";
    case SETTING_STRING:
    case SETTING_CHOICE: break;
    }
    return "string";
}

/* `own` is the source that counts as set here. */
static json_t *description_json(struct description description, enum config_source own) {
    static const char *const sources[] = {[CONFIG_FROM_TOPIC] = "topic",
                                          [CONFIG_FROM_BROKER] = "broker",
                                          [CONFIG_FROM_DEFAULT] = "default"};
    const struct setting *setting = &description.setting;
    const struct config_value *value = &description.values[0];
    json_t *choices = json_array();
    for (const char *const *choice = setting->choices; choice != NULL && *choice; choice++) {
        reply_append(choices, reply_string(*choice));
    }
    AUTO(writer) allowed = {0};
    setting_write_allowed(setting, &allowed);
    return REPLY_OBJECT({"name", reply_string(setting->name)}, {"value", reply_string(value->text)},
                        {"default", reply_string(description.values[value->source == own].text)},
                        {"source", reply_string(sources[value->source])},
                        {"type", reply_string(type_name(setting->type))}, {"choices", choices},
                        {"allowed", reply_text(writer_result(&allowed))},
                        {"secret", json_boolean(setting->is_secret)},
                        {"help", reply_string(setting->help ?: "")});
}

bool admin_get_broker_config(struct admin_call *call) {
    if (!admin_check_input(call)) return false;
    json_t *items = json_array();
    for (size_t i = 0; i < broker_setting_count(); i++) {
        struct description description = describe_broker_setting(i, call->services->settings);
        reply_append(items, description_json(description, CONFIG_FROM_BROKER));
    }
    return admin_reply(call, REPLY_OBJECT({"items", items}));
}

static bool describe_keys(struct admin_call *call, struct config_entries entries) {
    if (!admin_check_input(call)) return false;
    json_t *items = json_array();
    for (size_t i = 0; i < topic_key_count; i++) {
        struct description description =
            describe_topic_key(&topic_keys[i], entries, call->services->settings);
        reply_append(items, description_json(description, CONFIG_FROM_TOPIC));
    }
    return admin_reply(call, REPLY_OBJECT({"items", items}));
}

bool admin_get_topic_defaults(struct admin_call *call) {
    return describe_keys(call, (struct config_entries){0});
}

bool admin_get_topic_config(struct admin_call *call) {
    return describe_keys(call, call->topic->entries);
}

static bool read_edit(struct admin_call *call, struct bytes name, json_t *value,
                      struct config_edit *out) {
    const char *field = arena_format(&call->arena, "config.%.128s", (const char *)name.data);
    const struct topic_key *key = topic_key_find(name);
    if (key == NULL) {
        struct nearest_name nearest = {name};
        for (size_t i = 0; i < topic_key_count; i++) {
            nearest_name_offer(&nearest, topic_keys[i].setting.name);
        }
        admin_note_failure(call, FAULT_INVALID, field, "unknown topic config %s", QUOTED(name));
        return admin_suggest(call, &nearest);
    }
    *out = (struct config_edit){CONFIG_DELETE, name};
    if (json_is_null(value)) return true;
    if (json_is_object(value) || json_is_array(value)) {
        return admin_fail(call, FAULT_INVALID, field, "%s must be a string, a number or a boolean",
                          field);
    }
    out->operation = CONFIG_SET;
    out->value = bytes_at(json_string_value(value), json_string_length(value));
    if (!json_is_string(value)) {
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        out->value = arena_copy(&call->arena, bytes_of(text));
    }
    struct error err;
    return setting_parse(&key->setting, out->value, NULL, NULL, &err) ||
           admin_fail_with(call, field, &err);
}

struct config_edits admin_read_config(struct admin_call *call) {
    json_t *config = input_value(&call->body, "config");
    if (config != NULL && !json_is_object(config)) {
        admin_note_failure(call, FAULT_INVALID, "config", "config must be an object");
    }
    struct config_edits edits = {ARENA_ARRAY(&call->arena, struct config_edit, topic_key_count)};
    for (void *each = json_object_iter(config); each != NULL && call->failure.fault == FAULT_NONE;
         each = json_object_iter_next(config, each)) {
        struct bytes name = bytes_at(json_object_iter_key(each), json_object_iter_key_len(each));
        struct config_edit edit;
        if (read_edit(call, name, json_object_iter_value(each), &edit)) {
            edits.items[edits.count++] = edit;
        }
    }
    return edits;
}

static json_t *changes_json(struct admin_call *call, const struct topic_change *change,
                            struct writer *summary) {
    const struct broker_settings *settings = call->services->settings;
    json_t *changes = json_array();
    ARRAY_EACH(edit, &change->edits) {
        const struct topic_key *key = topic_key_find(edit->name);
        const char *before = describe_topic_key(key, call->topic->entries, settings).values[0].text;
        const char *after =
            describe_topic_key(key, change->topic->entries, settings).values[0].text;
        writer_format(summary, "%s%s=%s", summary->size > 0 ? " " : "", key->setting.name,
                      after ?: "");
        reply_append(changes, REPLY_OBJECT({"name", reply_string(key->setting.name)},
                                           {"before", reply_string(before)},
                                           {"after", reply_string(after)}));
    }
    writer_u8(summary, 0);
    return changes;
}

/* What the next pass of retention will take. */
static json_t *plan_retention(struct admin_call *call, const struct topic_change *change) {
    json_t *removal = removal_reply_new(call);
    for (int32_t index = 0; index < call->topic->partition_count; index++) {
        AUTO(view) view = partition_view(call->topic->partitions[index]);
        removal_reply_add_prefix(
            removal, index, &view,
            retention_plan(&view, &change->topic->config, admin_wall_ms(call)));
    }
    if (change->discards_data) removal_reply_set_undo(removal, call, change->undo);
    return removal;
}

static bool reply_altered(struct admin_call *call, const struct topic_change *change) {
    if (!relay_check(call, "config", change->error, bytes_of(change->message))) return false;
    AUTO(writer) summary = {0};
    json_t *changes = changes_json(call, change, &summary);
    json_t *removal = plan_retention(call, change);
    admin_audit(call, ACL_TOPIC, call->name, (const char *)summary.data);
    return admin_reply(
        call, REPLY_OBJECT({"dry_run", json_boolean(call->is_dry_run)}, {"changes", changes},
                           {"discards_data", json_boolean(change->discards_data)},
                           {"undo_ms", json_incref(json_object_get(removal, "undo_ms"))},
                           {"removal", removal}));
}

/* It goes to the registry, since Kafka's answer would not tell what the change discards. */
bool admin_alter_topic_config(struct admin_call *call) {
    input_required(&call->body, "config");
    struct topic_change change = {
        .kind = TOPIC_EDIT_CONFIG, .name = call->name, .edits = admin_read_config(call)};
    if (!admin_check_input(call)) return false;
    struct latch latch;
    struct topic_changes changes = {&change, 1, call->is_dry_run, latch_init(&latch)};
    topics_change(call->services->topics, &changes);
    latch_wait(&latch);
    bool is_altered = reply_altered(call, &change);
    topic_changes_deinit(&changes);
    return is_altered;
}
