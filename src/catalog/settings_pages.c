/* Writes the table of settings out for people: as --help, and as docs/settings.md. */
#include "catalog/settings.h"

enum { HELP_COLUMNS = 80, HELP_INDENT = 6 };

static const char reference_start[] =
    "# Settings\n"
    "\n"
    "<!-- Generated from the tables in src/catalog. Run settings_test with UPDATE_DOCS=1. -->\n"
    "\n"
    "`varved` needs no settings. Where Kafka has a name for one, Varve uses that name and\n"
    "meaning. Settings are read at the start, from three places. The first that has one wins:\n"
    "\n"
    "1. Flags: `--set num.partitions=4`. `--data-dir` is short for `log.dirs`, `--listen` for\n"
    "   `listeners`, `--advertise` for `advertised.listeners` and `--admin` for `admin.listener`.\n"
    "2. Variables: `VARVE_NUM_PARTITIONS=4`.\n"
    "3. The file named by `--config`: UTF-8 lines such as `num.partitions = 4`. A comment starts\n"
    "   with `#` or `;`. A value may be in quotes. Of two lines with one key, the later counts.\n"
    "\n"
    "A bad value or an unknown key stops the start. An unknown variable is only a warning.\n"
    "\n"
    "## The broker\n"
    "\n"
    "A setting whose name ends in `.bytes` also takes sizes such as `256MiB`.\n"
    "\n"
    "| Setting | Default | Allowed | Meaning |\n"
    "|---|---|---|---|\n";

static const char reference_topics[] =
    "\n"
    "## Topics\n"
    "\n"
    "Give a topic its own values when you create it, or later with `kafka-configs.sh` or any\n"
    "admin client. They take effect at once. A topic without one takes the broker's setting.\n"
    "\n"
    "| Topic config | Broker's setting | Default | Allowed | Meaning |\n"
    "|---|---|---|---|---|\n";

static void write_wrapped(struct writer *out, const char *text) {
    while (*text != '\0') {
        size_t size = strlen(text);
        if (size > HELP_COLUMNS - HELP_INDENT) {
            const char *space = memrchr(text, ' ', HELP_COLUMNS - HELP_INDENT + 1);
            if (space != NULL) size = (size_t)(space - text);
        }
        writer_format(out, "%*s%.*s\n", HELP_INDENT, "", (int)size, text);
        text += size + (text[size] == ' ');
    }
}

void broker_settings_write_help(struct writer *out) {
    for (size_t i = 0; i < broker_setting_count(); i++) {
        struct setting setting = broker_setting_at(i);
        writer_format(out, "  %s=%s\n", setting.name, setting.default_text ?: "");
        write_wrapped(out, setting.help);
    }
}

static void write_cells(struct writer *out, struct setting setting) {
    if (setting.default_text == NULL || setting.default_text[0] == '\0') {
        writer_format(out, "none | ");
    } else {
        writer_format(out, "`%s` | ", setting.default_text);
    }
    setting.has_units = false; /* The page says it once. */
    setting_write_allowed(&setting, out);
    writer_format(out, " | %s |\n", setting.help);
}

void broker_settings_write_reference(struct writer *out) {
    writer_format(out, "%s", reference_start);
    for (size_t i = 0; i < broker_setting_own_count(); i++) {
        struct setting setting = broker_setting_at(i);
        writer_format(out, "| `%s` | ", setting.name);
        write_cells(out, setting);
    }
    writer_format(out, "%s", reference_topics);
    for (const struct topic_key *key = topic_keys; key < topic_keys + topic_key_count; key++) {
        writer_format(out, "| `%s` | ", key->setting.name);
        if (key->broker_name != NULL) writer_format(out, "`%s` ", key->broker_name);
        writer_format(out, "| ");
        write_cells(out, key->setting);
    }
}
