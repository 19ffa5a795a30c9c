/* An intrusive, doubly linked list. A zeroed list is empty, and a list may be moved by value.
 * Get from a link to its owner with CONTAINER_OF. */
#pragma once

#include "base/check.h"

struct link {
    struct link *previous, *next;
    bool is_listed;
};

struct list {
    struct link *first, *last;
    size_t count;
};

/* The body may remove `link`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `link` is declared here.
#define LIST_EACH(each, list)                                                                      \
    for (struct link *each = (list)->first, *each##_next = NULL;                                   \
         each != NULL && (each##_next = each->next, true); each = each##_next)
// NOLINTEND(bugprone-macro-parentheses)

/* Puts `link` before `next`, or last if that is NULL. */
static inline void list_insert(struct list *list, struct link *link, struct link *next) {
    CHECK(!link->is_listed);
    struct link *previous = next == NULL ? list->last : next->previous;
    *link = (struct link){.previous = previous, .next = next, .is_listed = true};
    *(previous == NULL ? &list->first : &previous->next) = link;
    *(next == NULL ? &list->last : &next->previous) = link;
    list->count++;
}

static inline void list_append(struct list *list, struct link *link) {
    list_insert(list, link, NULL);
}

static inline void list_remove(struct list *list, struct link *link) {
    CHECK(link->is_listed);
    *(link == list->first ? &list->first : &link->previous->next) = link->next;
    *(link == list->last ? &list->last : &link->next->previous) = link->previous;
    *link = (struct link){0};
    list->count--;
}

/* Removes and returns the first link, or NULL. */
static inline struct link *list_pop(struct list *list) {
    struct link *link = list->first;
    if (link != NULL) list_remove(list, link);
    return link;
}
