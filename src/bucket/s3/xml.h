/* The small XML documents of S3 and STS, as trees. Attributes are dropped. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/writer.h"

struct xml {
    const char *name; /* Without a namespace's prefix. */
    const char *text; /* Empty if it has children. */
    const struct xml *first_child, *next;
};

/* Fails with ERR_UNAVAILABLE, as for a reply that was cut. Refuses a DTD, and deep nesting. */
MUST_USE bool xml_parse(struct bytes document, struct arena *arena, const struct xml **out,
                        struct error *err);

/* The first child of that name, or its text. They give NULL if there is none, or no `parent`. */
const struct xml *xml_child(const struct xml *parent, const char *name);
const char *xml_child_text(const struct xml *parent, const char *name);

static inline bool xml_is(const struct xml *node, const char *name) {
    return node != NULL && strcmp(node->name, name) == 0;
}

/* Appends <name>text</name>, with the text escaped. */
void xml_write_element(struct writer *out, const char *name, const char *text);
