#include "bucket/s3/xml.h"

#include "base/setting.h"

#include <expat.h>

enum { DEPTH_MAX = 16, NODE_COUNT_MAX = 100000 };

struct level {
    struct xml *node, *last_child;
};

struct builder {
    XML_Parser parser;
    struct arena *arena;
    struct level levels[DEPTH_MAX + 1]; /* The first stands above the root. */
    size_t depth;
    size_t node_count;
    struct writer text; /* Since the last tag. */
    const char *refusal;
};

static void refuse(struct builder *builder, const char *reason) {
    builder->refusal = reason;
    XML_StopParser(builder->parser, XML_FALSE);
}

static void open_element(void *context, const char *name, const char **attributes) {
    struct builder *builder = context;
    if (builder->depth == DEPTH_MAX || ++builder->node_count > NODE_COUNT_MAX) {
        refuse(builder, "it is too deep or too large");
        return;
    }
    const char *colon = strchr(name, ':');
    struct xml *node = ARENA_NEW(builder->arena, struct xml);
    node->name = arena_format(builder->arena, "%s", colon == NULL ? name : colon + 1);
    node->text = "";
    struct level *parent = &builder->levels[builder->depth];
    *(parent->last_child == NULL ? &parent->node->first_child : &parent->last_child->next) = node;
    parent->last_child = node;
    builder->levels[++builder->depth] = (struct level){.node = node};
    writer_clear(&builder->text);
}

static void close_element(void *context, const char *name) {
    struct builder *builder = context;
    if (builder->refusal != NULL) return;
    struct xml *node = builder->levels[builder->depth--].node;
    if (node->first_child == NULL && builder->text.size > 0) {
        node->text = (const char *)arena_copy(builder->arena, writer_result(&builder->text)).data;
    }
}

static void add_text(void *context, const char *text, int size) {
    struct builder *builder = context;
    writer_bytes(&builder->text, bytes_at(text, (size_t)size));
}

static void refuse_dtd(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset) {
    refuse(context, "it has a DTD");
}

bool xml_parse(struct bytes document, struct arena *arena, const struct xml **out,
               struct error *err) {
    /* S3 keeps a slow reply alive with spaces, which may come before the declaration. */
    document = setting_trim(document);
    struct xml above = {0};
    struct builder builder = {XML_ParserCreate(NULL), arena, {{.node = &above}}};
    CHECK(builder.parser != NULL && document.size <= INT32_MAX);
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, open_element, close_element);
    XML_SetCharacterDataHandler(builder.parser, add_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, refuse_dtd);
    const char *data = document.size == 0 ? "" : (const char *)document.data;
    bool is_parsed = XML_Parse(builder.parser, data, (int)document.size, XML_TRUE) == XML_STATUS_OK;
    if (!is_parsed) {
        error_fill(err, ERR_UNAVAILABLE, "the reply is not the XML that was expected: %s",
                   builder.refusal ?: XML_ErrorString(XML_GetErrorCode(builder.parser)));
    }
    XML_ParserFree(builder.parser);
    writer_deinit(&builder.text);
    *out = is_parsed ? above.first_child : NULL;
    return is_parsed;
}

const struct xml *xml_child(const struct xml *parent, const char *name) {
    const struct xml *child = parent == NULL ? NULL : parent->first_child;
    while (child != NULL && !xml_is(child, name)) child = child->next;
    return child;
}

const char *xml_child_text(const struct xml *parent, const char *name) {
    const struct xml *child = xml_child(parent, name);
    return child == NULL ? NULL : child->text;
}

void xml_write_element(struct writer *out, const char *name, const char *text) {
    writer_format(out, "<%s>", name);
    for (; *text != '\0'; text++) {
        if (strchr("<>&\r\n\t", *text) != NULL) {
            writer_format(out, "&#%d;", *text);
        } else {
            writer_u8(out, (uint8_t)*text);
        }
    }
    writer_format(out, "</%s>", name);
}
