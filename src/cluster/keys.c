#include "cluster/keys.h"

#include <stdio.h>

enum { SESSION_DIGITS = 8, NUMBER_DIGITS = 16 };

const char *key_of_session(const char *folder, uint32_t session, struct key *out) {
    (void)snprintf(out->text, sizeof out->text, "%s%08" PRIx32, folder, session);
    return out->text;
}

const char *key_of_number(const char *folder, uint64_t number, struct key *out) {
    (void)snprintf(out->text, sizeof out->text, "%s%016" PRIx64, folder, number);
    return out->text;
}

const char *key_after_folder(const char *folder, struct key *out) {
    (void)snprintf(out->text, sizeof out->text, "%s", folder);
    out->text[strlen(out->text) - 1]++;
    return out->text;
}

/* Reads digits up to `end`, and returns what follows that. NULL if there are too few or many. */
static const char *read_number(const char *text, char end, size_t digit_count, uint64_t *out) {
    *out = 0;
    for (size_t i = 0; text != NULL && i < digit_count; i++) {
        bool is_digit = text[i] >= '0' && text[i] <= '9';
        if (!is_digit && (text[i] < 'a' || text[i] > 'f')) return NULL;
        *out = *out << 4 | (uint64_t)(is_digit ? text[i] - '0' : text[i] - 'a' + 10);
    }
    return text != NULL && text[digit_count] == end ? text + digit_count + 1 : NULL;
}

static const char *skip(const char *text, const char *folder) {
    return text != NULL && strncmp(text, folder, strlen(folder)) == 0 ? text + strlen(folder)
                                                                      : NULL;
}

bool key_parse(const char *text, const char *folder, uint64_t *number) {
    text = skip(text, folder);
    return read_number(text, '\0', SESSION_DIGITS, number) != NULL ||
           read_number(text, '\0', NUMBER_DIGITS, number) != NULL;
}

const char *owner_format(struct owner owner, struct key *out) {
    (void)snprintf(out->text, sizeof out->text, "%08" PRIx32 " %08" PRIx32, owner.session,
                   (uint32_t)owner.epoch);
    return out->text;
}

bool owner_parse(const char *text, struct owner *out) {
    uint64_t session = 0;
    uint64_t epoch = 0;
    text =
        read_number(read_number(text, ' ', SESSION_DIGITS, &session), '\0', SESSION_DIGITS, &epoch);
    *out = (struct owner){(uint32_t)session, (int32_t)epoch};
    return text != NULL && epoch < INT32_MAX;
}

const char *object_name_format(const char *folder, struct object_name name, struct key *out) {
    (void)snprintf(out->text, sizeof out->text, "%s%08" PRIx32 "/%016" PRIx64, folder, name.session,
                   name.number);
    return out->text;
}

bool object_name_parse(const char *text, const char *folder, struct object_name *out) {
    uint64_t session = 0;
    text = read_number(skip(text, folder), '/', SESSION_DIGITS, &session);
    out->session = (uint32_t)session;
    return read_number(text, '\0', NUMBER_DIGITS, &out->number) != NULL;
}

int object_name_compare(const void *left, const void *right) {
    const struct object_name *a = left;
    const struct object_name *b = right;
    if (a->session != b->session) return a->session < b->session ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}
