#include "cli/change.h"

#include "base/setting.h"
#include "cli/field.h"
#include "cli/quantity.h"
#include "cli/terminal.h"

bool report(struct invocation *call, const json_t *value,
            void (*show)(struct invocation *call, const json_t *value)) {
    if (call->is_json) {
        terminal_print_json(value);
    } else {
        show(call, value);
    }
    return true;
}

static void print_new_warnings(const json_t *reply, const json_t *plan) {
    FIELD_EACH(warning, reply, "warnings") {
        bool is_new = json_is_string(warning);
        FIELD_EACH(shown, plan, "warnings") is_new = is_new && !json_equal(shown, warning);
        if (is_new) terminal_warn("%s", json_string_value(warning));
    }
}

static bool ask(struct invocation *call, const struct change *change, const json_t *plan,
                const char *question, struct error *err) {
    /* The plan belongs with the question, wherever standard output goes. */
    terminal_print_to(stderr);
    change->show(call, &(struct outcome){plan, .is_plan = true});
    terminal_print_to(stdout);
    print_new_warnings(plan, NULL);
    return terminal_confirm(call, question, err);
}

bool change_run(struct invocation *call, const struct change *change, struct error *err) {
    const char *dry_path = client_query(call, change->path, "dry_run", "true");
    struct outcome outcome = {.is_plan = invocation_has(call, "--dry-run")};
    json_t *reply = NULL;
    bool is_void = false;
    if (change->question != NULL && !outcome.is_plan && !invocation_has(call, "--yes")) {
        if (!client_send(call, change->method, dry_path, change->body, &reply, err)) return false;
        const char *question = change->question(call, reply);
        if (question != NULL && !ask(call, change, reply, question, err)) return false;
        outcome.is_repeat = question != NULL;
        is_void = question == NULL && change->is_void_unless_asked;
    }
    const json_t *shown_plan = outcome.is_repeat ? reply : NULL;
    const char *path = outcome.is_plan ? dry_path : change->path;
    if (is_void) {
        json_object_set_new(reply, "dry_run", json_false());
    } else if (!client_send(call, change->method, path, change->body, &reply, err)) {
        return false;
    }
    if (call->is_json) {
        terminal_print_json(reply);
        return true;
    }
    outcome.reply = reply;
    change->show(call, &outcome);
    print_new_warnings(reply, shown_plan);
    if (outcome.is_plan) terminal_note("This was a dry run: nothing was changed.");
    return true;
}

json_t *body_new(struct invocation *call) {
    return client_keep(call, json_object());
}

static json_t *value_of(const struct argument *argument) {
    const struct parameter *parameter = argument->parameter;
    if (parameter_is_switch(parameter)) return json_true();
    bool is_text = parameter->type == VALUE_TEXT || parameter->type == VALUE_CHOICE;
    return is_text ? terminal_json_text(bytes_of(argument->text)) : json_integer(argument->number);
}

void body_add(json_t *body, const char *field, const struct invocation *call,
              const char *parameter) {
    const struct argument *argument = invocation_next(call, parameter, NULL);
    if (argument != NULL) json_object_set_new(body, field, value_of(argument));
}

static void add_once(json_t *list, json_t *value) {
    AUTO_JSON json_t *added = value;
    ITEMS_EACH(each, list) {
        if (json_equal(each, added)) return;
    }
    json_array_append(list, added);
}

void body_add_list(json_t *body, const char *field, const struct invocation *call,
                   const char *parameter) {
    if (!invocation_has(call, parameter)) return;
    json_t *list = json_array();
    INVOCATION_EACH(each, call, parameter) {
        struct setting_items items = setting_items_of(bytes_of(each->text));
        /* Blank text stays an item, as an empty list could be taken to mean "all". */
        if (each->parameter->type != VALUE_TEXT || !items.has_more) {
            add_once(list, value_of(each));
            continue;
        }
        for (struct bytes item; setting_items_next(&items, &item);) {
            add_once(list, terminal_json_text(item));
        }
    }
    json_object_set_new(body, field, list);
}

void note_time(const struct invocation *call, const char *flag) {
    const struct argument *time = invocation_next(call, flag, NULL);
    if (time == NULL) return;
    int64_t ago_ms = call->wall_ms - time->number;
    int64_t distance_s = (ago_ms < 0 ? -ago_ms : ago_ms) / 1000;
    terminal_note("%s is %s (%s %s).", flag, TIME_TEXT(time->number),
                  distance_s == 0 ? "under 1s" : DURATION_TEXT(distance_s * 1000),
                  ago_ms < 0 ? "from now" : "ago");
}
