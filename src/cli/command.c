#include "cli/command.h"

#include "base/writer.h"

const char *invocation_title(struct invocation *call) {
    const char *title = call->path[0]->name;
    for (size_t i = 1; i < call->depth; i++) {
        title = arena_format(&call->arena, "%s %s", title, call->path[i]->name);
    }
    return title;
}

const struct argument *invocation_next(const struct invocation *call, const char *name,
                                       const struct argument *previous) {
    size_t start = previous == NULL ? 0 : (size_t)(previous - call->arguments.items) + 1;
    for (size_t i = start; i < call->arguments.count; i++) {
        const struct argument *argument = &call->arguments.items[i];
        if (strcmp(argument->parameter->name, name) == 0) return argument;
    }
    return NULL;
}

bool invocation_has(const struct invocation *call, const char *name) {
    return invocation_next(call, name, NULL) != NULL;
}

const char *invocation_text(const struct invocation *call, const char *name) {
    const struct argument *argument = invocation_next(call, name, NULL);
    return argument == NULL ? NULL : argument->text;
}

int64_t invocation_number(const struct invocation *call, const char *name, int64_t otherwise) {
    const struct argument *argument = invocation_next(call, name, NULL);
    return argument == NULL ? otherwise : argument->number;
}

bool invocation_at_most_one(const struct invocation *call, const char *const *names,
                            struct error *err) {
    const char *first = NULL;
    for (; *names != NULL; names++) {
        if (!invocation_has(call, *names)) continue;
        if (first != NULL) {
            return error_set(err, ERR_INVALID, "give %s or %s, but not both", first, *names);
        }
        first = *names;
    }
    return true;
}

bool invocation_exactly_one(const struct invocation *call, const char *const *names,
                            struct error *err) {
    AUTO(writer) list = {0};
    for (size_t i = 0; names[i] != NULL; i++) {
        if (invocation_has(call, names[i])) return invocation_at_most_one(call, names, err);
        writer_format(&list, "%s%s", i == 0 ? "" : names[i + 1] == NULL ? " or " : ", ", names[i]);
    }
    writer_u8(&list, '\0');
    return error_set(err, ERR_INVALID, "give one of %s", (const char *)list.data);
}

enum exit_status exit_status_of(enum error_code code) {
    switch (code) {
    case ERR_DAMAGED: return EXIT_ANSWER_IS_NO;
    case ERR_INVALID:
    case ERR_LIMIT: return EXIT_BAD_INPUT;
    case ERR_UNAVAILABLE:
    case ERR_STOPPING: return EXIT_UNREACHABLE;
    case ERR_NOT_FOUND: return EXIT_NOT_FOUND;
    case ERR_DENIED: return EXIT_DENIED;
    case ERR_EXISTS:
    case ERR_CONFLICT:
    case ERR_BUSY: return EXIT_CONFLICT;
    default: return EXIT_FAILED;
    }
}
