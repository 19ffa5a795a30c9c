#include "catalog/description.h"

static void add_value(struct description *description, const char *name, const char *text,
                      enum config_source source) {
    if (text == NULL && source != CONFIG_FROM_DEFAULT) return;
    description->values[description->value_count++] = (struct config_value){name, text, source};
}

struct description describe_topic_key(const struct topic_key *key, struct config_entries entries,
                                      const struct broker_settings *settings) {
    struct description description = {.setting = key->setting};
    const char *name = key->setting.name;
    add_value(&description, name, config_entries_find(entries, name), CONFIG_FROM_TOPIC);
    if (key->broker_name != NULL) {
        name = key->broker_name;
        add_value(&description, name, broker_settings_given(settings, name), CONFIG_FROM_BROKER);
    }
    bool is_on_for_bucket =
        settings->bucket_url != NULL && strcmp(name, "remote.storage.enable") == 0;
    add_value(&description, name, is_on_for_bucket ? "true" : key->setting.default_text,
              CONFIG_FROM_DEFAULT);
    return description;
}

struct description describe_broker_setting(size_t index, const struct broker_settings *settings) {
    struct description description = {.setting = broker_setting_at(index)};
    const char *name = description.setting.name;
    add_value(&description, name, broker_settings_given(settings, name), CONFIG_FROM_BROKER);
    add_value(&description, name, description.setting.default_text, CONFIG_FROM_DEFAULT);
    if (description.setting.is_secret) description.values[0].text = NULL;
    return description;
}
