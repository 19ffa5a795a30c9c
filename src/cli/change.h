/* The steps that all commands share: a listing, and a change with its --dry-run, its question and
 * its --json. Also the parts of a request's body that come from flags. */
#pragma once

#include "cli/client.h"

/* Prints `value` as JSON if that was asked for, and else with `show`. Returns true. */
bool report(struct invocation *call, const json_t *value,
            void (*show)(struct invocation *call, const json_t *value));

struct outcome {
    const json_t *reply;
    bool is_plan;   /* Nothing has been changed yet. */
    bool is_repeat; /* The plan has just been shown, so its details may be left out. */
};

struct change {
    const char *method;
    const char *path;
    const json_t *body;
    void (*show)(struct invocation *call, const struct outcome *outcome);
    /* What to ask, given the reply to a dry run, or NULL if nothing would be lost. A change that
     * never loses anything has no such function. */
    const char *(*question)(struct invocation *call, const json_t *plan);
    /* A plan that needs no question changes nothing. The change is then not sent, since by now it
     * might do what nobody was asked about. */
    bool is_void_unless_asked;
};

MUST_USE bool change_run(struct invocation *call, const struct change *change, struct error *err);

/* An empty object that lives as long as the invocation. */
json_t *body_new(struct invocation *call);

/* Each adds a field if `parameter` was given, as true, a number or a string according to its kind.
 * A list takes every use of the parameter, and splits text at commas. */
void body_add(json_t *body, const char *field, const struct invocation *call,
              const char *parameter);
void body_add_list(json_t *body, const char *field, const struct invocation *call,
                   const char *parameter);

/* Says on standard error which instant a TIME was taken for, if it was given. */
void note_time(const struct invocation *call, const char *flag);

#define PARAMETER_PARTITIONS                                                                       \
    {                                                                                              \
        "--partition", "P", "Only this partition.", 'p', VALUE_NUMBER, .most = INT32_MAX,          \
                                                                       .is_repeated = true         \
    }
#define PARAMETER_PART_OF_NAME                                                                     \
    { "TEXT", .help = "List only names that contain this.", .is_optional = true }
#define TIME_HELP                                                                                  \
    "TIME is RFC 3339 (2030-01-31T14:05:00Z), a local date and time (\"2030-01-31 14:05\"), "      \
    "epoch milliseconds, or a time ago (-15m)."
